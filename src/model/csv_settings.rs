//! A seed's `csv_settings`. They have pandas' names, and the CSV reader's options have DuckDB's.

use std::collections::BTreeMap;

use super::Setting;
use super::header::{HeaderValue, properties};
use crate::error::Result;

/// pandas' name, and the reader's.
const NAMES: [(&str, &str); 14] = [
    ("skip_blank_lines", "skip_blank_lines"),
    ("skipinitialspace", "skipinitialspace"),
    ("delimiter", "delim"),
    ("quotechar", "quote"),
    ("escapechar", "escape"),
    ("encoding", "encoding"),
    ("na_values", "nullstr"),
    ("skiprows", "skip"),
    ("decimal", "decimal_separator"),
    ("thousands", "thousands"),
    ("dateformat", "dateformat"),
    ("timestampformat", "timestampformat"),
    ("units_row", "units_row"),
    ("totals_row", "totals_row"),
];
/// The reader finds these out, or already behaves so.
const IMPLIED: [&str; 2] = ["doublequote", "lineterminator"];
const PANDAS_NULLS: &str = "#N/A,#N/A N/A,#NA,-1.#IND,-1.#QNAN,-NaN,-nan,1.#IND,1.#QNAN,\
    <NA>,N/A,NA,NULL,NaN,None,n/a,nan,null";

pub fn csv_settings(value: HeaderValue) -> Result<BTreeMap<String, Setting>> {
    let mut options = BTreeMap::new();
    let mut nulls = Vec::new();
    for setting in properties(value.inside())? {
        let written = setting.name.as_str();
        if written == "keep_default_na" {
            let kept = if setting.value.flag()? {
                PANDAS_NULLS
            } else {
                ""
            };
            nulls.extend(kept.split(',').map(str::to_owned));
            continue;
        }
        if IMPLIED.contains(&written) {
            continue;
        }
        let Some(&(_, name)) = NAMES
            .iter()
            .find(|(pandas, ours)| *pandas == written || *ours == written)
        else {
            return Err(setting.unknown("csv_settings", &NAMES.map(|(pandas, _)| pandas)));
        };
        if name == "nullstr" {
            for item in setting.value.items() {
                nulls.push(item.text()?);
            }
        } else {
            options.insert(name.to_owned(), Setting::Text(setting.value.text()?));
        }
    }
    if !nulls.is_empty() {
        nulls.push(String::new());
        options.insert("nullstr".to_owned(), Setting::List(nulls));
    }
    Ok(options)
}
