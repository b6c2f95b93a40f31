//! Knows a date dimension by its columns' names, since the facts that join it by key are chosen by its days.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;

const KEY_WORDS: [&str; 3] = ["id", "key", "sk"];
const TIME_WORDS: [&str; 9] = ["date", "day", "hour", "month", "period", "quarter", "time", "week", "year"];

/// The keys of each table in `schema` that one of `facts` is about, and whose keys all stand for a time.
pub fn date_keys(facts: &[Expr], schema: &DFSchema) -> Vec<Column> {
    let mut tables: Vec<_> = facts.iter().flat_map(Expr::column_refs).map(|column| &column.relation).collect();
    tables.sort();
    tables.dedup();
    let (columns, mut found) = (schema.columns(), Vec::new());
    for table in tables {
        let own = columns.iter().filter(|column| column.relation == *table);
        let keys: Vec<_> = own.filter_map(|column| Some((column, keyed_by(&column.name)?))).collect();
        if keys.iter().all(|(_, word)| TIME_WORDS.contains(&word.as_str())) {
            found.extend(keys.into_iter().map(|(column, _)| column.clone()));
        }
    }
    found
}

/// Facts that read a date dimension by its key only look it up.
pub fn is_date_dimension_read_by_key(table: &DFSchema, read_by: &HashSet<Column>) -> bool {
    let mut columns = table.columns().into_iter().zip(table.fields());
    let Some((day, _)) = columns.find(|(_, field)| *field.data_type() == DataType::Date32) else { return false };
    let keys = date_keys(&[day.into()], table);
    read_by.iter().all(|column| keys.contains(column))
}

/// What a key stands for: `date` in `d_date_sk`, `OrderDateKey` or `datekey`. `None` if the name is no key's.
fn keyed_by(name: &str) -> Option<String> {
    let (mut spaced, mut follows_small) = (String::new(), false);
    for letter in name.chars() {
        if letter.is_uppercase() && follows_small {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
        follows_small = letter.is_lowercase();
    }
    let mut words = spaced.rsplit(['_', ' ']);
    match words.next()? {
        last if KEY_WORDS.contains(&last) => Some(words.next().unwrap_or_default().to_owned()),
        last => last.strip_suffix("key").map(str::to_owned),
    }
}
