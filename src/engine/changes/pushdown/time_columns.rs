//! Which columns stand for a time. A day is often held as a number or as text, so names count as well as types.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::logical_expr::Expr;

use crate::engine::changes::bounds::is_moment;

const TIME_WORDS: &str =
    "cal calendar date day ds dt fy holiday hour month mth period qtr quarter week wk year ym ymd yr yyyymm yyyymmdd";
const KEY_WORDS: [&str; 3] = ["id", "key", "sk"];

/// Those that `expr` reads.
pub fn times_in(expr: &Expr, schema: &DFSchema) -> Vec<Column> {
    let is_time = |column: &&Column| schema.qualified_field_from_column(column).is_ok_and(|(_, field)| is_time(field));
    expr.column_refs().into_iter().filter(is_time).cloned().collect()
}

/// Those of each table in `schema` that one of `facts` is about.
pub fn times_beside(facts: &[Expr], schema: &DFSchema) -> Vec<Column> {
    let tables: Vec<_> = facts.iter().flat_map(Expr::column_refs).map(|column| column.relation.as_ref()).collect();
    schema.iter().filter(|(table, field)| tables.contains(table) && is_time(field)).map(Column::from).collect()
}

/// Whether the table has nothing but a date, parts of it and flags, and is `read_by` none of its dates. Facts may have
/// several dates too, and would miss their late rows, so in doubt it is none.
pub fn is_date_dimension_read_by_key(table: &DFSchema, read_by: &HashSet<Column>) -> bool {
    let is_of_calendar = |field: &Field| match field.data_type() {
        DataType::Boolean => true,
        of => is_time(field) && (of.is_integer() || !of.is_numeric()),
    };
    let is_key = |column: &Column| table.field_from_column(column).is_ok_and(|field| !is_moment(field.data_type()));
    table.fields().iter().any(|field| *field.data_type() == DataType::Date32)
        && table.fields().iter().all(|field| is_of_calendar(field))
        && read_by.iter().all(is_key)
}

fn is_time(field: &Field) -> bool {
    is_moment(field.data_type()) || is_name_of_time(field.name())
}

/// As are `d_date_sk`, `OrderDateKey`, `dateid`, `time_id` and `fiscal_year`.
pub fn is_name_of_time(name: &str) -> bool {
    let (mut spaced, mut follows_small) = (String::new(), false);
    for letter in name.chars() {
        if letter.is_uppercase() && follows_small {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
        follows_small = letter.is_lowercase();
    }
    let is_time_word = |word: &str| TIME_WORDS.split(' ').any(|known| known == word);
    let stem = KEY_WORDS.iter().find_map(|key| spaced.strip_suffix(key));
    let keyed_by = stem.and_then(|stem| stem.trim_end_matches('_').rsplit('_').next());
    spaced.split(['_', ' ']).any(is_time_word)
        || spaced.ends_with("datekey")
        || keyed_by.is_some_and(|word| word == "time" || is_time_word(word))
}
