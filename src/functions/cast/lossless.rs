//! A cast that refuses to change a value, for rows that come from Python.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, Float64Type, TimeUnit};

use super::to_text::to_text;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::{cast_array, to_canonical};
use crate::model::Type;

/// Arithmetic on floats leaves 0.1 + 0.2 a little off 0.3, which is no digit that a decimal would
/// lose.
const FLOAT_NOISE: f64 = 1e-12;

pub fn convert(original: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    let original = match original.data_type() {
        DataType::Dictionary(_, values) => cast(original, values)?,
        _ => original.clone(),
    };
    if original.logical_null_count() == original.len() {
        return Ok(arrow::array::new_null_array(&to.arrow(), original.len()));
    }
    let values = to_canonical(&original)?;
    if matches!(
        original.data_type(),
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_))
    ) {
        let back = cast(&values, original.data_type())?;
        let shown = cast(&original, &DataType::Utf8)?;
        refuse_first(
            distinct(&back, &original)?
                .iter()
                .map(|differs| differs == Some(true)),
            &shown,
            to,
        )?;
    }
    // A plain cast would drop an offset rather than apply it.
    let is_time_as_text =
        values.data_type() == &DataType::Utf8View && to.is_temporal() && *to != Type::TimestampNs;
    let values = if is_time_as_text {
        cast_to(&values, &Type::TimestampTz)?
    } else {
        values
    };
    let converted = cast_to(&values, to)?;
    require_same(&values, &converted)?;
    Ok(converted)
}

fn cast_to(values: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    cast_array(values, &to.arrow(), Dialect::DuckDb)
}

fn require_same(original: &ArrayRef, converted: &ArrayRef) -> Result<()> {
    let from = Type::of(original.data_type())?;
    let to = Type::of(converted.data_type())?;
    match (&from, &to) {
        (Type::List(_) | Type::Struct(_) | Type::Map(..), Type::Text) => {
            Err(Error::invalid(format!("it is {from}, not text"))
                .hint("write it with json.dumps, or declare that type"))
        }
        _ if from.fits(&to) || to == Type::Text => Ok(()),
        (Type::List(_), Type::List(_)) => {
            let [original, converted] = [original, converted].map(|lists| {
                let lists = lists.as_list::<i32>();
                let offsets = lists.value_offsets();
                lists.values().slice(
                    offsets[0] as usize,
                    (offsets[lists.len()] - offsets[0]) as usize,
                )
            });
            require_same(&original, &converted)
        }
        (Type::Struct(fields), Type::Struct(_)) => {
            let converted = converted.as_struct();
            for (field, values) in fields.iter().zip(original.as_struct().columns()) {
                let position = converted
                    .fields()
                    .iter()
                    .position(|other| other.name().eq_ignore_ascii_case(&field.name));
                let position = position
                    .ok_or_else(|| Error::invalid(format!("{to} has no field `{}`", field.name)))?;
                require_same(values, converted.column(position))?;
            }
            Ok(())
        }
        (Type::Map(..), Type::Map(..)) => {
            let [original, converted] = [original, converted].map(|maps| maps.as_map());
            require_same(original.keys(), converted.keys())
                .and(require_same(original.values(), converted.values()))
        }
        // To declare a float is to ask for the nearest one.
        (Type::Double | Type::Decimal(..) | Type::Text, Type::Float | Type::Double) => Ok(()),
        (Type::Float | Type::Double | Type::Text, Type::Decimal(..))
        | (Type::Text, Type::Int(_) | Type::UInt(_)) => {
            require_same_number(original, converted, &from, &to)
        }
        (Type::Text, _) => Ok(()),
        _ => {
            let differing = distinct(&cast_to(converted, &from)?, original)?;
            refuse_first(
                differing.iter().map(|differs| differs == Some(true)),
                original,
                &to,
            )
        }
    }
}

/// Compares the values as doubles, which may differ by the noise of floating-point arithmetic.
fn require_same_number(
    original: &ArrayRef,
    converted: &ArrayRef,
    from: &Type,
    to: &Type,
) -> Result<()> {
    let floats = |values| {
        Ok::<_, Error>(
            cast_to(values, &Type::Double)?
                .as_primitive::<Float64Type>()
                .clone(),
        )
    };
    let (precision, noise) = match from {
        Type::Text => (f64::EPSILON, 0.0),
        Type::Float => (f32::EPSILON.into(), 0.0),
        _ => (f64::EPSILON, FLOAT_NOISE),
    };
    let last_digit = if let Type::Decimal(_, scale) = to {
        10f64.powi(-i32::from(*scale))
    } else {
        1.0
    };
    let tolerance = |size: f64| {
        (noise * size.max(1.0))
            .min(last_digit / 100.0)
            .max(precision * size)
    };
    let before = floats(original)?;
    let after = floats(converted)?;
    let differs = |(before, after): (Option<f64>, Option<f64>)| {
        before
            .zip(after)
            .is_some_and(|(before, after)| (before - after).abs() > tolerance(before.abs()))
    };
    refuse_first(before.iter().zip(&after).map(differs), original, to)
}

fn refuse_first(
    mut differing: impl Iterator<Item = bool>,
    original: &ArrayRef,
    to: &Type,
) -> Result<()> {
    let Some(row) = differing.position(|differs| differs) else {
        return Ok(());
    };
    let value = to_text(&original.slice(row, 1))?;
    Err(
        Error::invalid(format!("{} would change as a {to}", value.value(0)))
            .hint("round it in the model, or declare a type that holds it"),
    )
}
