//! Text that is declared to be a UUID, JSON or an ENUM gets the checks and the normal form that a
//! cast gives it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use crate::functions::json::{JsonStyle, open};
use crate::functions::kernel::{Kernel, KernelCall, cannot_convert};
use crate::functions::nested::selection::compact;
use crate::functions::nested::sort_keys;
use crate::functions::scalar::ScalarOutput;
use crate::functions::text::encodings;
use crate::model::Subtype;

pub fn is_checked(subtype: &Subtype) -> bool {
    match subtype {
        Subtype::Fields(fields) => fields.iter().any(is_checked),
        _ => matches!(
            subtype,
            Subtype::Uuid | Subtype::Json | Subtype::Jsonb | Subtype::Enum(_)
        ),
    }
}

pub fn checked(value: Expr, ty: DataType, subtype: Subtype) -> Expr {
    Kernel::Declared { subtype }.apply(vec![value], ty)
}

pub fn run_checked(call: &KernelCall, subtype: Subtype) -> Result<ArrayRef> {
    check(&call.args[0].values, &subtype)
}

pub fn check(values: &ArrayRef, subtype: &Subtype) -> Result<ArrayRef> {
    if is_checked(subtype) {
        map_leaves(values, subtype, &check_texts)
    } else {
        Ok(values.clone())
    }
}

/// The same lists, structs and maps, around what `change` makes of the values at their bottom.
pub fn map_leaves(
    values: &ArrayRef,
    subtype: &Subtype,
    change: &dyn Fn(&ArrayRef, &Subtype) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let field_for = |field: &FieldRef, values: &ArrayRef| {
        Arc::new(
            field
                .as_ref()
                .clone()
                .with_data_type(values.data_type().clone()),
        )
    };
    let nulls = values.nulls().cloned();
    Ok(match values.data_type() {
        DataType::List(item) => {
            let lists = compact(values.as_list())?;
            let items = map_leaves(lists.values(), subtype, change)?;
            Arc::new(ListArray::try_new(
                field_for(item, &items),
                lists.offsets().clone(),
                items,
                nulls,
            )?)
        }
        DataType::Struct(fields) => {
            let columns = values.as_struct().columns().iter().enumerate();
            let columns =
                columns.map(|(index, column)| map_leaves(column, subtype.field(index), change));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let fields = fields
                .iter()
                .zip(&columns)
                .map(|(field, column)| field_for(field, column));
            Arc::new(StructArray::try_new(fields.collect(), columns, nulls)?)
        }
        DataType::Map(entry, _) => {
            let maps = values.as_map();
            let entries = map_leaves(
                &(Arc::new(maps.entries().clone()) as ArrayRef),
                subtype,
                change,
            )?;
            let entry = field_for(entry, &entries);
            Arc::new(MapArray::try_new(
                entry,
                maps.offsets().clone(),
                entries.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        _ => change(values, subtype)?,
    })
}

fn check_texts(values: &ArrayRef, subtype: &Subtype) -> Result<ArrayRef> {
    let Some(texts) = values.as_string_view_opt() else {
        return Ok(values.clone());
    };
    let not_convertible =
        |text: &str| cannot_convert(format!("cannot convert '{text}' to {subtype}"));
    let rewritten = |rewrite: &dyn Fn(&str) -> Result<String>| {
        let mut texts = texts.iter();
        String::collect(values.len(), &mut |_| {
            texts.next().flatten().map(rewrite).transpose()
        })
    };
    match subtype {
        Subtype::Uuid => {
            return rewritten(&|text| encodings::uuid(text).ok_or_else(|| not_convertible(text)));
        }
        Subtype::Jsonb => return rewritten(&|text| JsonStyle::Normal.write(text)),
        Subtype::Json => texts
            .iter()
            .flatten()
            .try_for_each(|text| open(text).map(drop))?,
        Subtype::Enum(known) => {
            let known = sort_keys::positions(known);
            if let Some(text) = texts
                .iter()
                .flatten()
                .find(|text| !known.contains_key(*text))
            {
                return Err(not_convertible(text));
            }
        }
        _ => {}
    }
    Ok(values.clone())
}
