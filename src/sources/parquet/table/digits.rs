//! Whether an exact number keeps all its digits in another type.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Decimal128Type};

use crate::error::{Error, Result};
use crate::functions::types::type_name;
use crate::sources::numbers::{DECIMAL_DIGITS, DOUBLE_DIGITS};

/// A number in plain decimal notation, without its sign and the zeros that say nothing.
pub struct Numeral<'t> {
    pub whole: &'t str,
    pub fraction: &'t str,
}

impl<'t> Numeral<'t> {
    pub fn new(text: &'t str) -> Self {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        Self {
            whole: whole.trim_start_matches(['-', '0']),
            fraction: fraction.trim_end_matches('0'),
        }
    }

    /// Whether the nearest DOUBLE is written as this number.
    pub fn fits_double(&self) -> bool {
        let Self { whole, fraction } = *self;
        if whole.len() + fraction.len() <= DOUBLE_DIGITS {
            return true;
        }
        let Ok(nearest) = format!("0{whole}.{fraction}").parse::<f64>() else {
            return false;
        };
        let written = nearest.to_string();
        let written = Numeral::new(&written);
        (written.whole, written.fraction) == (whole, fraction)
    }

    fn fits(&self, of: &DataType) -> bool {
        match of {
            DataType::Decimal128(_, scale) => {
                let scale = scale.unsigned_abs().into();
                self.fraction.len() <= scale && self.whole.len() + scale <= DECIMAL_DIGITS
            }
            _ => self.fits_double(),
        }
    }
}

/// For the casts that would round in silence. The others fail by themselves.
pub fn require_exact(values: &ArrayRef, to: &DataType) -> Result<()> {
    use DataType::*;
    let may_round = match (values.data_type(), to) {
        (Decimal256(..), Float64 | Decimal128(..)) => true,
        (Int64 | UInt64, Float64) => has_long_numbers(&cast(values, &Decimal128(38, 0))?),
        (Decimal128(..), Float64) => has_long_numbers(values),
        _ => false,
    };
    if !may_round {
        return Ok(());
    }
    let texts = cast(values, &Utf8View)?;
    let mut texts = texts.as_string_view().iter().flatten();
    let Some(text) = texts.find(|text| !Numeral::new(text).fits(to)) else {
        return Ok(());
    };
    let message = format!("{text} would lose digits as a {}", type_name(to));
    Err(Error::invalid(message).hint(
        "if the files differ in this type, read them apart and cast; if the source has changed, \
         run `vulcan plan`",
    ))
}

fn has_long_numbers(decimals: &ArrayRef) -> bool {
    let units = decimals.as_primitive::<Decimal128Type>();
    [min(units), max(units)]
        .into_iter()
        .flatten()
        .any(|units| units.unsigned_abs() >= 10_u128.pow(DOUBLE_DIGITS as u32))
}
