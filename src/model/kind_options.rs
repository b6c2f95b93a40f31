//! Reads `kind NAME (options)`.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::csv_settings::csv_settings;
use super::header::{HeaderValue, Property};
use super::{Kind, MatchAction, Matched, Scd2};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::sql::{has_words, split, starts_with_word, written};
use crate::time::TimeFormat;

const KINDS: [&str; 10] = [
    "FULL",
    "VIEW",
    "EMBEDDED",
    "SEED",
    "INCREMENTAL_BY_TIME_RANGE",
    "INCREMENTAL_BY_UNIQUE_KEY",
    "INCREMENTAL_BY_PARTITION",
    "INCREMENTAL_UNMANAGED",
    "SCD_TYPE_2_BY_TIME",
    "SCD_TYPE_2_BY_COLUMN",
];

/// The options in `kind NAME (...)`. Reading the kind takes its own options out of `left`.
pub struct KindOptions<'t> {
    /// In capitals.
    pub kind: String,
    pub left: Vec<Property<'t>>,
    pub asked_for: Vec<&'static str>,
}

impl<'t> KindOptions<'t> {
    pub fn of(value: HeaderValue<'t>) -> Result<Self> {
        let (name, left) = value.call()?;
        Ok(Self {
            kind: name.to_uppercase(),
            left,
            asked_for: Vec::new(),
        })
    }

    /// `time_format` is the project's default.
    pub fn read_kind(&mut self, time_format: Option<&str>) -> Result<Kind> {
        Ok(match self.kind.clone().as_str() {
            "FULL" => Kind::Full,
            "MANAGED" => Kind::MaterializedView,
            "VIEW" if self.flag("materialized")? => Kind::MaterializedView,
            "VIEW" => Kind::View,
            "EMBEDDED" => Kind::Embedded,
            "SEED" => Kind::Seed {
                path: self.need("path", "'../seeds/file.csv'")?.text()?,
                content: Digest::default(),
                options: self
                    .take("csv_settings")
                    .map(csv_settings)
                    .transpose()?
                    .unwrap_or_default(),
            },
            "INCREMENTAL_BY_TIME_RANGE" => self.time_range(time_format)?,
            "INCREMENTAL_BY_UNIQUE_KEY" => Kind::UniqueKey {
                key: self.need("unique_key", "id")?.expressions()?,
                when_matched: self
                    .take("when_matched")
                    .map(when_matched)
                    .transpose()?
                    .unwrap_or_default(),
                merge_filter: self.take("merge_filter").map(|filter| written(filter.0)),
            },
            "INCREMENTAL_BY_PARTITION" => Kind::Partition,
            "INCREMENTAL_UNMANAGED" if self.flag("insert_overwrite")? => Kind::Partition,
            "INCREMENTAL_UNMANAGED" => Kind::Unmanaged,
            "SCD_TYPE_2" | "SCD_TYPE_2_BY_TIME" => {
                self.scd2(None, Some("updated_at"), "updated_at_as_valid_from")?
            }
            "SCD_TYPE_2_BY_COLUMN" => {
                let columns = self.need("columns", "[name, price]")?;
                let is_all = matches!(
                    columns.inside(),
                    [only] if only.token == Token::Mul || only.token.to_string() == "'*'"
                );
                let compared = if is_all {
                    Vec::new()
                } else {
                    columns.expressions()?
                };
                self.scd2(Some(compared), None, "execution_time_as_valid_from")?
            }
            other => {
                return Err(
                    Error::invalid(format!("the kind `{other}` is not supported"))
                        .suggest(other, KINDS)
                        .hint(format!("the kinds are {}", KINDS.join(", "))),
                );
            }
        })
    }

    fn time_range(&mut self, default_format: Option<&str>) -> Result<Kind> {
        // Files are always cut along the time column.
        self.flag("partition_by_time_column")?;
        let option = self.need("time_column", "order_date")?;
        let (column, written_format) = match option.items()[..] {
            [column] => (column, default_format.map(str::to_owned)),
            [column, format] => (column, Some(format.text()?)),
            _ => return Err(option.expected("one time column, or one with its format")),
        };
        let time_column = column.text()?;
        let format = match written_format {
            Some(text) => TimeFormat::read(&text).map_err(|error| error.at(option.span()))?,
            None => None,
        };
        Ok(Kind::TimeRange {
            time_column,
            format,
        })
    }

    fn scd2(
        &mut self,
        compared: Option<Vec<String>>,
        updated_at: Option<&str>,
        at_change: &'static str,
    ) -> Result<Kind> {
        let mut name = |option| self.take(option).map(HeaderValue::column).transpose();
        let own_updated_at = name("updated_at_name")?;
        let valid_from = name("valid_from_name")?;
        let valid_to = name("valid_to_name")?;
        let time_type = self
            .take("time_data_type")
            .map(|of| of.text().unwrap_or_else(|_| written(of.0)));
        Ok(Kind::Scd2(Box::new(Scd2 {
            key: self.need("unique_key", "id")?.expressions()?,
            compared,
            updated_at: own_updated_at.or(updated_at.map(str::to_owned)),
            valid_from: valid_from.unwrap_or("valid_from".to_owned()),
            valid_to: valid_to.unwrap_or("valid_to".to_owned()),
            time_type: time_type.map_or("timestamp".to_owned(), |of| of.to_lowercase()),
            closes_deleted: self.flag("invalidate_hard_deletes")?,
            starts_at_change: self.flag(at_change)?,
        })))
    }

    fn take(&mut self, name: &'static str) -> Option<HeaderValue<'t>> {
        self.asked_for.push(name);
        let position = self.left.iter().position(|option| option.name == name)?;
        Some(self.left.remove(position).value)
    }

    fn need(&mut self, name: &'static str, example: &str) -> Result<HeaderValue<'t>> {
        self.take(name).ok_or_else(|| {
            Error::invalid(format!("{} needs `{name}`", self.kind))
                .hint(format!("write kind {} ({name} {example})", self.kind))
        })
    }

    fn flag(&mut self, name: &'static str) -> Result<bool> {
        self.take(name).map_or(Ok(false), HeaderValue::flag)
    }
}

fn when_matched(value: HeaderValue) -> Result<Vec<Matched>> {
    let tokens = value.inside();
    let starts_clause = |rest: &[TokenWithSpan]| {
        has_words(rest, "when matched") || has_words(rest, "when not matched")
    };
    let mut clauses = Vec::new();
    let mut start = 0;
    for end in (1..tokens.len())
        .filter(|at| starts_clause(&tokens[*at..]))
        .chain([tokens.len()])
    {
        clauses.push(matched(&tokens[start..end]).map_err(|error| error.at(value.span()))?);
        start = end;
    }
    Ok(clauses)
}

fn matched(clause: &[TokenWithSpan]) -> Result<Matched> {
    let malformed = || {
        Error::invalid(
            "expected WHEN MATCHED [AND condition] THEN UPDATE SET target.column = value, or THEN \
             DELETE",
        )
        .at(HeaderValue(clause).span())
    };
    let starts_action = |at: &usize| {
        ["then update", "then delete", "then do nothing"]
            .iter()
            .any(|words| has_words(&clause[*at..], words))
    };
    if !has_words(clause, "when matched") {
        return Err(malformed());
    }
    let then = (2..clause.len())
        .find(starts_action)
        .ok_or_else(malformed)?;
    let condition = match &clause[2..then] {
        [] => "true".to_owned(),
        [and, condition @ ..] if starts_with_word(std::slice::from_ref(and), "and") => {
            written(condition)
        }
        _ => return Err(malformed()),
    };
    let assignment = |tokens: &[TokenWithSpan]| {
        let sign = tokens
            .iter()
            .position(|token| token.token == Token::Eq)
            .filter(|sign| *sign > 0)
            .ok_or_else(malformed)?;
        Ok((
            HeaderValue(&tokens[sign - 1..sign]).column()?,
            written(&tokens[sign + 1..]),
        ))
    };
    let action = &clause[then + 1..];
    let action = match written(action).as_str() {
        "delete" => MatchAction::Delete,
        "do nothing" => MatchAction::Set(Vec::new()),
        "update" | "update set *" | "update *" => MatchAction::SetAll,
        _ if has_words(action, "update set") => MatchAction::Set(
            split(&action[2..], &Token::Comma)
                .into_iter()
                .map(assignment)
                .collect::<Result<_>>()?,
        ),
        _ => return Err(malformed()),
    };
    Ok(Matched { condition, action })
}
