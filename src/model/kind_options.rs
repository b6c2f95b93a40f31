//! Reads `kind NAME (options)`.

use std::collections::BTreeMap;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::header::{Property, Value, properties};
use super::{Kind, MatchAction, Matched, Scd2, Setting};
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

/// A kind's options. Those that are left once it has been read are not its own.
pub struct Options<'t> {
    /// In capitals.
    pub kind: String,
    pub left: Vec<Property<'t>>,
    pub asked_for: Vec<&'static str>,
}

impl<'t> Options<'t> {
    pub fn of(value: Value<'t>) -> Result<Self> {
        let (name, left) = value.call()?;
        Ok(Self { kind: name.to_uppercase(), left, asked_for: Vec::new() })
    }

    /// `time_format` is the project's default.
    pub fn read_kind(&mut self, time_format: Option<&str>) -> Result<Kind> {
        Ok(match self.kind.as_str() {
            "FULL" => Kind::Full,
            "MANAGED" => Kind::MaterializedView,
            "VIEW" => [Kind::View, Kind::MaterializedView][usize::from(self.flag("materialized")?)].clone(),
            "EMBEDDED" => Kind::Embedded,
            "SEED" => Kind::Seed {
                path: self.need("path", "'../seeds/file.csv'")?.text()?,
                content: Digest::default(),
                options: self.take("csv_settings").map(csv_settings).transpose()?.unwrap_or_default(),
            },
            "INCREMENTAL_BY_TIME_RANGE" => {
                // Files are always cut along the time column.
                self.flag("partition_by_time_column")?;
                let given = self.need("time_column", "order_date")?;
                let (column, format) = match given.items()[..] {
                    [column] => (column, time_format.map(str::to_owned)),
                    [column, format] => (column, Some(format.text()?)),
                    _ => return Err(given.expected("one time column, or one with its format")),
                };
                let format = format.map(|format| TimeFormat::read(&format).map_err(|error| error.at(given.span())));
                Kind::TimeRange { time_column: column.text()?, format: format.transpose()?.flatten() }
            }
            "INCREMENTAL_BY_UNIQUE_KEY" => Kind::UniqueKey {
                key: self.need("unique_key", "id")?.expressions()?,
                when_matched: self.take("when_matched").map(when_matched).transpose()?.unwrap_or_default(),
                merge_filter: self.take("merge_filter").map(|filter| written(filter.0)),
            },
            "INCREMENTAL_BY_PARTITION" => Kind::Partition,
            "INCREMENTAL_UNMANAGED" => {
                [Kind::Unmanaged, Kind::Partition][usize::from(self.flag("insert_overwrite")?)].clone()
            }
            "SCD_TYPE_2" | "SCD_TYPE_2_BY_TIME" => self.scd2(None, Some("updated_at"), "updated_at_as_valid_from")?,
            "SCD_TYPE_2_BY_COLUMN" => {
                let columns = self.need("columns", "[name, price]")?;
                let is_all =
                    matches!(columns.inside(), [only] if only.token == Token::Mul || only.token.to_string() == "'*'");
                let compared = if is_all { Vec::new() } else { columns.expressions()? };
                self.scd2(Some(compared), None, "execution_time_as_valid_from")?
            }
            other => {
                return Err(Error::invalid(format!("the kind `{other}` is not supported"))
                    .suggest(other, KINDS)
                    .hint(format!("the kinds are {}", KINDS.join(", "))));
            }
        })
    }

    fn scd2(
        &mut self,
        compared: Option<Vec<String>>,
        updated_at: Option<&str>,
        at_change: &'static str,
    ) -> Result<Kind> {
        let mut name = |option| self.take(option).map(Value::column).transpose();
        let own_updated_at = name("updated_at_name")?;
        let valid_from = name("valid_from_name")?;
        let valid_to = name("valid_to_name")?;
        let time_type = self.take("time_data_type").map(|of| of.text().unwrap_or_else(|_| written(of.0)));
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

    fn take(&mut self, name: &'static str) -> Option<Value<'t>> {
        self.asked_for.push(name);
        self.left.iter().position(|option| option.name == name).map(|position| self.left.remove(position).value)
    }

    fn need(&mut self, name: &'static str, example: &str) -> Result<Value<'t>> {
        self.take(name).ok_or_else(|| {
            Error::invalid(format!("{} needs `{name}`", self.kind))
                .hint(format!("write kind {} ({name} {example})", self.kind))
        })
    }

    fn flag(&mut self, name: &'static str) -> Result<bool> {
        self.take(name).map_or(Ok(false), Value::flag)
    }
}

fn when_matched(value: Value) -> Result<Vec<Matched>> {
    let tokens = value.inside();
    let starts_clause =
        |at: &usize| ["when matched", "when not matched"].iter().any(|words| has_words(&tokens[*at..], words));
    let edges: Vec<usize> =
        [0].into_iter().chain((1..tokens.len()).filter(starts_clause)).chain([tokens.len()]).collect();
    edges.windows(2).map(|edges| matched(&tokens[edges[0]..edges[1]]).map_err(|error| error.at(value.span()))).collect()
}

fn matched(clause: &[TokenWithSpan]) -> Result<Matched> {
    let malformed = || {
        Error::invalid("expected WHEN MATCHED [AND condition] THEN UPDATE SET target.column = value, or THEN DELETE")
            .at(Value(clause).span())
    };
    let starts_action = |at: &usize| {
        ["then update", "then delete", "then do nothing"].iter().any(|words| has_words(&clause[*at..], words))
    };
    let then =
        (2..clause.len()).find(starts_action).filter(|_| has_words(clause, "when matched")).ok_or_else(malformed)?;
    let condition = match &clause[2..then] {
        [] => "true".to_owned(),
        [and, condition @ ..] if starts_with_word(std::slice::from_ref(and), "and") => written(condition),
        _ => return Err(malformed()),
    };
    let assignment = |tokens: &[TokenWithSpan]| {
        let sign =
            tokens.iter().position(|token| token.token == Token::Eq).filter(|sign| *sign > 0).ok_or_else(malformed)?;
        Ok((Value(&tokens[sign - 1..sign]).column()?, written(&tokens[sign + 1..])))
    };
    let action = &clause[then + 1..];
    let action = match written(action).as_str() {
        "delete" => MatchAction::Delete,
        "do nothing" => MatchAction::Set(Vec::new()),
        "update" | "update set *" | "update *" => MatchAction::SetAll,
        _ if has_words(action, "update set") => {
            MatchAction::Set(split(&action[2..], &Token::Comma).into_iter().map(assignment).collect::<Result<_>>()?)
        }
        _ => return Err(malformed()),
    };
    Ok(Matched { condition, action })
}

/// A seed's settings have pandas' names; the reader's have DuckDB's.
fn csv_settings(value: Value) -> Result<BTreeMap<String, Setting>> {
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
    // The reader finds these out, or already behaves so.
    const IMPLIED: [&str; 2] = ["doublequote", "lineterminator"];
    const PANDAS_NULLS: &str =
        "#N/A,#N/A N/A,#NA,-1.#IND,-1.#QNAN,-NaN,-nan,1.#IND,1.#QNAN,<NA>,N/A,NA,NULL,NaN,None,n/a,nan,null";
    let mut options = BTreeMap::new();
    let mut nulls = Vec::new();
    for setting in properties(value.inside())? {
        if setting.name == "keep_default_na" {
            let kept = if setting.value.flag()? { PANDAS_NULLS } else { "" };
            nulls.extend(kept.split(',').map(str::to_owned));
        }
        if IMPLIED.contains(&setting.name.as_str()) || setting.name == "keep_default_na" {
            continue;
        }
        let Some((_, name)) = NAMES.iter().find(|(pandas, duckdb)| [pandas, duckdb].contains(&&setting.name.as_str()))
        else {
            return Err(setting.unknown("csv_settings", &NAMES.map(|(pandas, _)| pandas)));
        };
        match *name {
            "nullstr" => nulls.extend(setting.value.items().into_iter().map(Value::text).collect::<Result<Vec<_>>>()?),
            _ => _ = options.insert((*name).to_owned(), Setting::Text(setting.value.text()?)),
        }
    }
    options.extend(
        (!nulls.is_empty()).then(|| ("nullstr".to_owned(), Setting::List([nulls, vec![String::new()]].concat()))),
    );
    Ok(options)
}
