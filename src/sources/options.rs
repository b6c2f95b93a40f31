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
        let value = OptionValue(setting);
        match name {
            "union_by_name" => self.union_by_name = value.flag()?,
            "filename" => self.filename = value.filename_column()?,
            "hive_partitioning" => self.hive_partitioning = Some(value.flag()?),
            "columns" => {
                let columns = value.typed_columns(parse_column)?;
                self.names = columns.iter().map(|column| column.name.clone()).collect();
                self.types.extend(columns);
                self.complete = true;
            }
            "types" | "dtypes" | "column_types" | "hive_types" => {
                self.types.extend(value.typed_columns(parse_column)?)
            }
            "names" | "column_names" => self.names = value.list()?,
            "all_varchar" => self.all_varchar = value.flag()?,
            "normalize_names" => self.normalize_names = value.flag()?,
            "ignore_errors" => self.ignore_errors = value.flag()?,
            "encoding" => self.encoding = Some(value.encoding()?),
            "dateformat" => self.date_format = Some(value.text()?),
            "timestampformat" => self.timestamp_format = Some(value.text()?),
            "header" => self.header = Some(value.flag()?),
            "delim" | "sep" | "delimiter" => self.delimiter = value.byte()?,
            "quote" => self.quote = Some(value.byte()?),
            "escape" => self.escape = value.byte()?,
            "comment" => self.comment = value.byte()?,
            "skip" => self.skip = Some(value.line_count()?),
            "nullstr" => self.nulls = Some(value.list()?),
            "decimal_separator" => {
                value.one_of(&[".", ","])?;
                self.decimal = value.text()?.chars().next();
            }
            "thousands" => self.thousands = value.text()?.chars().next(),
            "skipinitialspace" => self.skip_initial_space = value.flag()?,
            "skip_blank_lines" => self.skip_blank_lines = Some(value.flag()?),
            "null_padding" => self.null_padding = value.flag()?,
            "units_row" => self.units_row = Some(value.flag()?),
            "totals_row" => self.totals_row = Some(value.flag()?),
            // The readers tell these from the content, so any of the values is honoured.
            "compression" => value.one_of(&[
                "auto",
                "auto_detect",
                "gzip",
                "zstd",
                "none",
                "uncompressed",
            ])?,
            "format" => {
                value.one_of(&["auto", "array", "newline_delimited", "nd", "unstructured"])?
            }
            "records" => value.one_of(&["auto", "true"])?,
            // These bound DuckDB's sample and buffers. We read every value, and have no such
            // bounds.
            _ => {
                value.text()?;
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

/// The value of one option, to be read as what that option takes.
struct OptionValue<'s>(&'s Setting);

impl OptionValue<'_> {
    fn text(&self) -> Result<String> {
        match self.0 {
            Setting::Text(text) => Ok(text.clone()),
            _ => Err(Error::invalid("expected a single value")),
        }
    }

    fn flag(&self) -> Result<bool> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            other => Err(Error::invalid(format!(
                "expected true or false, found `{other}`"
            ))),
        }
    }

    fn list(&self) -> Result<Vec<String>> {
        match self.0 {
            Setting::List(items) => Ok(items.clone()),
            _ => Ok(vec![self.text()?]),
        }
    }

    /// `None` for the empty text.
    fn byte(&self) -> Result<Option<u8>> {
        match self.text()?.replace("\\t", "\t").as_bytes() {
            [] => Ok(None),
            [byte] => Ok(Some(*byte)),
            _ => Err(Error::invalid("expected one ASCII character")),
        }
    }

    fn line_count(&self) -> Result<u64> {
        self.text()?
            .parse()
            .map_err(|_| Error::invalid("expected a number of lines"))
    }

    fn typed_columns(
        &self,
        parse_column: &dyn Fn(&str, &str) -> Result<Column>,
    ) -> Result<Vec<Column>> {
        let Setting::Pairs(pairs) = self.0 else {
            return Err(Error::invalid(
                "expected names with types, as in {'id': 'BIGINT'}",
            ));
        };
        pairs
            .iter()
            .map(|(name, of)| parse_column(name, of))
            .collect()
    }

    fn one_of(&self, allowed: &[&str]) -> Result<()> {
        let given = self.text()?.to_lowercase();
        if allowed.contains(&given.as_str()) {
            return Ok(());
        }
        Err(Error::invalid(format!("`{given}` is not supported"))
            .hint(format!("use {}", allowed.join(", "))))
    }

    /// True names the column `filename`, and a text is its name.
    fn filename_column(&self) -> Result<Option<String>> {
        Ok(match self.flag() {
            Ok(is_on) => is_on.then(|| "filename".to_owned()),
            Err(_) => Some(self.text()?),
        })
    }

    fn encoding(&self) -> Result<&'static Encoding> {
        let label = self
            .text()?
            .to_lowercase()
            .replace("latin-1", "latin1")
            .replace("-sig", "")
            .replace('_', "-");
        Encoding::for_label(label.as_bytes())
            .ok_or_else(|| Error::invalid(format!("`{label}` is not a known encoding")))
    }
}
