//! The options of the `read_*` functions, under DuckDB's names.

use std::collections::BTreeMap;

use encoding_rs::Encoding;

use crate::error::{Error, Result};
use crate::model::{Column, FileFormat, Setting};

const COMMON: [&str; 5] = [
    "union_by_name",
    "filename",
    "hive_partitioning",
    "hive_types",
    "compression",
];
const TEXT: [&str; 7] = [
    "columns",
    "dateformat",
    "timestampformat",
    "encoding",
    "ignore_errors",
    "auto_detect",
    "sample_size",
];
const CSV: [&str; 25] = [
    "skipinitialspace",
    "skip_blank_lines",
    "header",
    "delim",
    "sep",
    "delimiter",
    "quote",
    "escape",
    "comment",
    "skip",
    "nullstr",
    "all_varchar",
    "names",
    "column_names",
    "types",
    "dtypes",
    "column_types",
    "decimal_separator",
    "thousands",
    "null_padding",
    "units_row",
    "totals_row",
    "normalize_names",
    "parallel",
    "max_line_size",
];
const JSON: [&str; 3] = ["format", "records", "maximum_object_size"];

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub union_by_name: bool,
    pub filename: Option<String>,
    pub hive_partitioning: Option<bool>,
    /// Replace the header's names, in order.
    pub names: Vec<String>,
    pub types: Vec<Column>,
    /// `columns` gave every name and type.
    pub complete: bool,
    pub all_varchar: bool,
    pub normalize_names: bool,
    pub ignore_errors: bool,
    pub encoding: Option<&'static Encoding>,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub header: Option<bool>,
    pub delimiter: Option<u8>,
    /// `Some(None)` turns quoting off.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    pub skip: Option<u64>,
    pub nulls: Option<Vec<String>>,
    pub decimal: Option<char>,
    pub thousands: Option<char>,
    pub null_padding: bool,
    pub skip_initial_space: bool,
    /// Unless it is set, they are rows only in a file of one column.
    pub skip_blank_lines: Option<bool>,
    pub units_row: Option<bool>,
    pub totals_row: Option<bool>,
    /// Hints then speak of `csv_settings`.
    pub is_seed: bool,
    /// The expected columns are those of a plan. The table has them, with their types, whatever the
    /// files hold now.
    pub is_planned: bool,
}

impl ReadOptions {
    pub fn read(
        format: FileFormat,
        given: &BTreeMap<String, Setting>,
        parse_column: &dyn Fn(&str, &str) -> Result<Column>,
    ) -> Result<Self> {
        let known = match format {
            FileFormat::Parquet => COMMON[..4].to_vec(),
            FileFormat::Csv => [&COMMON[..], &TEXT, &CSV].concat(),
            FileFormat::Json => [&COMMON[..], &TEXT, &JSON].concat(),
        };
        let mut options = Self::default();
        for (name, setting) in given {
            if !known.contains(&name.as_str()) {
                return Err(Error::invalid(format!(
                    "{} has no option `{name}`",
                    format.function()
                ))
                .suggest(name, &known)
                .hint(format!("its options are {}", known.join(", "))));
            }
            options
                .set(name, setting, parse_column)
                .map_err(|error| error.context(format_args!("the option `{name}`")))?;
        }
        Ok(options)
    }

    fn set(
        &mut self,
        name: &str,
        setting: &Setting,
        parse_column: &dyn Fn(&str, &str) -> Result<Column>,
    ) -> Result<()> {
        let text = || match setting {
            Setting::Text(text) => Ok(text.clone()),
            _ => Err(Error::invalid("expected a single value")),
        };
        let flag = || match text()?.to_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            other => Err(Error::invalid(format!(
                "expected true or false, found `{other}`"
            ))),
        };
        let list = || {
            if let Setting::List(items) = setting {
                Ok(items.clone())
            } else {
                text().map(|only| vec![only])
            }
        };
        let byte = || match text()?.replace("\\t", "\t").as_bytes() {
            [] => Ok(None),
            [byte] => Ok(Some(*byte)),
            _ => Err(Error::invalid("expected one ASCII character")),
        };
        let typed = || match setting {
            Setting::Pairs(pairs) => pairs
                .iter()
                .map(|(name, of)| parse_column(name, of))
                .collect(),
            _ => Err(Error::invalid(
                "expected names with types, as in {'id': 'BIGINT'}",
            )),
        };
        let one_of = |allowed: &[&str]| match text()?.to_lowercase() {
            given if allowed.contains(&given.as_str()) => Ok(()),
            given => Err(Error::invalid(format!("`{given}` is not supported"))
                .hint(format!("use {}", allowed.join(", ")))),
        };
        match name {
            "union_by_name" => self.union_by_name = flag()?,
            "filename" => {
                // True names the column `filename`, and a text is its name.
                self.filename = match flag() {
                    Ok(is_on) => is_on.then(|| "filename".to_owned()),
                    Err(_) => Some(text()?),
                }
            }
            "hive_partitioning" => self.hive_partitioning = Some(flag()?),
            "columns" => {
                let columns: Vec<Column> = typed()?;
                self.names = columns.iter().map(|column| column.name.clone()).collect();
                self.types.extend(columns);
                self.complete = true;
            }
            "types" | "dtypes" | "column_types" | "hive_types" => {
                self.types.extend::<Vec<Column>>(typed()?)
            }
            "names" | "column_names" => self.names = list()?,
            "all_varchar" => self.all_varchar = flag()?,
            "normalize_names" => self.normalize_names = flag()?,
            "ignore_errors" => self.ignore_errors = flag()?,
            "encoding" => {
                let label = text()?
                    .to_lowercase()
                    .replace("latin-1", "latin1")
                    .replace("-sig", "")
                    .replace('_', "-");
                let known = Encoding::for_label(label.as_bytes());
                self.encoding =
                    Some(known.ok_or_else(|| {
                        Error::invalid(format!("`{label}` is not a known encoding"))
                    })?);
            }
            "dateformat" => self.date_format = Some(text()?),
            "timestampformat" => self.timestamp_format = Some(text()?),
            "header" => self.header = Some(flag()?),
            "delim" | "sep" | "delimiter" => self.delimiter = byte()?,
            "quote" => self.quote = Some(byte()?),
            "escape" => self.escape = byte()?,
            "comment" => self.comment = byte()?,
            "skip" => {
                self.skip = Some(
                    text()?
                        .parse()
                        .map_err(|_| Error::invalid("expected a number of lines"))?,
                )
            }
            "nullstr" => self.nulls = Some(list()?),
            "decimal_separator" => self.decimal = one_of(&[".", ","]).and(text())?.chars().next(),
            "thousands" => self.thousands = text()?.chars().next(),
            "skipinitialspace" => self.skip_initial_space = flag()?,
            "skip_blank_lines" => self.skip_blank_lines = Some(flag()?),
            "null_padding" => self.null_padding = flag()?,
            "units_row" => self.units_row = Some(flag()?),
            "totals_row" => self.totals_row = Some(flag()?),
            // The readers tell these from the content, so any of the values is honoured.
            "compression" => one_of(&[
                "auto",
                "auto_detect",
                "gzip",
                "zstd",
                "none",
                "uncompressed",
            ])?,
            "format" => one_of(&["auto", "array", "newline_delimited", "nd", "unstructured"])?,
            "records" => one_of(&["auto", "true"])?,
            // These bound DuckDB's sample and buffers. We read every value, and have no such
            // bounds.
            _ => {
                text()?;
            }
        }
        Ok(())
    }

    /// How the user would write an option, for a hint.
    pub fn spell(&self, option: &str, value: &str) -> String {
        if !self.is_seed {
            return format!("add {option} = {value} to the call");
        }
        let name = match option {
            "decimal_separator" => "decimal",
            "skip" => "skiprows",
            other => other,
        };
        format!("add csv_settings ({name} = {value}) to the seed's kind")
    }
}
