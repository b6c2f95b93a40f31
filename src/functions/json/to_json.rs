//! SQL values as JSON.

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use super::{JsonStyle, double, quote};
use crate::dialect::Dialect;
use crate::functions::cast::to_text;
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::scalar::{ScalarOutput, elements, read};
use crate::functions::types::{TEXT, is_row};
use crate::model::Subtype;

/// Each value as compact JSON. `subtype` says which of the texts in it are JSON already.
pub fn to_json(value: Expr, subtype: Subtype, dialect: Dialect) -> Expr {
    Kernel::ToJson { subtype, dialect }.apply(vec![value], TEXT)
}

pub fn kernel_name(subtype: &Subtype, dialect: Dialect) -> String {
    let holds = match subtype {
        Subtype::Json | Subtype::Jsonb => "nested_".to_owned(),
        Subtype::Fields(_) => format!("{subtype}_"),
        _ => String::new(),
    };
    format!("{dialect}_{holds}to_json")
}

pub fn run_to_json(call: &KernelCall, subtype: Subtype, dialect: Dialect) -> Result<ArrayRef> {
    let values = &call.args[0].values;
    String::collect(call.rows, &mut |row| {
        Ok((!to_text::is_null(values, row)).then(|| write(values, row, &subtype, dialect)))
    })
}

fn write(array: &ArrayRef, row: usize, subtype: &Subtype, dialect: Dialect) -> String {
    if to_text::is_null(array, row) {
        return "null".to_owned();
    }
    let rules = &dialect.rules().json;
    let plain = || to_text::value(array, row, dialect);
    match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            JsonStyle::Compact.array(
                &elements(lists, row)
                    .map(|index| write(lists.values(), index, subtype, dialect))
                    .collect::<Vec<_>>(),
            )
        }
        DataType::Struct(_) => write_struct(array.as_struct(), row, subtype, dialect),
        DataType::Map(..) => {
            let maps = array.as_map();
            let entries =
                maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
            let member = |index| {
                let key = to_text::value(maps.keys(), index, dialect);
                (key, write(maps.values(), index, subtype.field(1), dialect))
            };
            JsonStyle::Compact.object(entries.map(member).collect())
        }
        DataType::Timestamp(..) if rules.iso_timestamps => quote(
            &(plain().replacen(' ', "T", 1) + if plain().ends_with("+00") { ":00" } else { "" }),
        ),
        DataType::Utf8View if matches!(subtype, Subtype::Json | Subtype::Jsonb) => {
            if rules.keeps_text {
                plain()
            } else {
                JsonStyle::Compact
                    .write(&plain())
                    .unwrap_or_else(|_| quote(&plain()))
            }
        }
        DataType::Boolean => plain(),
        ty if ty.is_numeric() => match plain().parse::<f64>() {
            Ok(number) if !number.is_finite() => quote(&plain()),
            Ok(number)
                if rules.numbers_as_doubles
                    && (ty.is_floating() || matches!(ty, DataType::Decimal128(..=15, _))) =>
            {
                double(number)
            }
            _ => plain(),
        },
        _ => quote(&plain()),
    }
}

fn write_struct(structs: &StructArray, row: usize, subtype: &Subtype, dialect: Dialect) -> String {
    let fields = structs.fields();
    let name = |name: &String| {
        if !is_row(fields) {
            name.clone()
        } else if dialect.rules().json.row_fields_are_numbered {
            name.replace('#', "f")
        } else {
            String::new()
        }
    };
    let mut members = Vec::with_capacity(fields.len());
    for (index, (field, column)) in fields.iter().zip(structs.columns()).enumerate() {
        let value = write(column, row, subtype.field(index), dialect);
        members.push((name(field.name()), value));
    }
    JsonStyle::Compact.object(members)
}

/// An array or an object from lists of JSON values and of keys. `marks` are the opening, the colon,
/// the comma and the closing, with any spaces.
pub fn assemble(keys: Option<Expr>, values: Expr, marks: [&str; 4]) -> Expr {
    Kernel::AssembleJson {
        marks: marks.map(str::to_owned),
    }
    .apply([values].into_iter().chain(keys).collect(), TEXT)
}

pub fn run_assemble(call: &KernelCall, marks: [String; 4]) -> Result<ArrayRef> {
    let [open, colon, comma, close] = &marks;
    String::collect(call.rows, &mut |row| {
        let list = |operand| read::<Vec<Option<&str>>>(operand, row);
        let Some(values) = list(&call.args[0]) else {
            return Ok(None);
        };
        let mut parts: Vec<String> = values
            .into_iter()
            .map(|value| value.unwrap_or("null").to_owned())
            .collect();
        for (part, key) in parts
            .iter_mut()
            .zip(call.args.get(1).and_then(list).unwrap_or_default())
        {
            let key = key.ok_or_else(|| failure("the key of a JSON object cannot be NULL"))?;
            *part = format!("{}{colon}{part}", quote(key));
        }
        Ok(Some(format!("{open}{}{close}", parts.join(comma.as_str()))))
    })
}
