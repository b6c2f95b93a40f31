//! Files outside the warehouse that a query reads, as named by `read_csv(...)` and its siblings.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Query, Spanned, TableFactor,
    UnaryOperator,
};

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::sql::{name_parts, visit_tables};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    Parquet,
    Csv,
    Json,
}

const FUNCTIONS: [(&str, FileFormat); 8] = [
    ("read_parquet", FileFormat::Parquet),
    ("read_csv", FileFormat::Csv),
    ("read_json", FileFormat::Json),
    ("parquet_scan", FileFormat::Parquet),
    ("read_csv_auto", FileFormat::Csv),
    ("read_json_auto", FileFormat::Json),
    ("read_ndjson", FileFormat::Json),
    ("read_ndjson_auto", FileFormat::Json),
];

pub(super) const EXTENSIONS: [(&str, FileFormat); 8] = [
    ("parquet", FileFormat::Parquet),
    ("pq", FileFormat::Parquet),
    ("csv", FileFormat::Csv),
    ("tsv", FileFormat::Csv),
    ("txt", FileFormat::Csv),
    ("json", FileFormat::Json),
    ("jsonl", FileFormat::Json),
    ("ndjson", FileFormat::Json),
];

impl FileFormat {
    /// By the extension. A bare extension, as `format: csv` has it, will do too.
    pub fn of_path(path: &str) -> Option<Self> {
        let lower = path.to_lowercase();
        let extension = lower
            .trim_end_matches(".gz")
            .trim_end_matches(".zst")
            .rsplit('.')
            .next()?;
        let (_, format) = EXTENSIONS.iter().find(|(known, _)| *known == extension)?;
        Some(*format)
    }

    pub fn function(self) -> &'static str {
        FUNCTIONS
            .iter()
            .find(|(_, format)| *format == self)
            .map_or("", |(name, _)| name)
    }
}

/// The value of a reader's option.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Text(String),
    List(Vec<String>),
    Pairs(Vec<(String, String)>),
}

impl Setting {
    pub fn add_to(&self, hasher: &mut Hasher) {
        match self {
            Self::Text(text) => {
                hasher.text(text);
            }
            Self::List(items) => {
                for item in items {
                    hasher.text("item").text(item);
                }
            }
            Self::Pairs(pairs) => {
                for (key, value) in pairs {
                    hasher.text("pair").text(key).text(value);
                }
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub format: FileFormat,
    /// Files or globs, relative to the project.
    pub paths: Vec<String>,
    pub options: BTreeMap<String, Setting>,
}

impl Source {
    /// A path with one of them is a glob.
    pub const WILDCARDS: [char; 3] = ['*', '?', '['];

    /// What stands for it in stored lineage.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::new("source");
        hasher.text(self.format.function());
        for path in &self.paths {
            hasher.text("path").text(path);
        }
        for (name, setting) in &self.options {
            setting.add_to(hasher.text("option").text(name));
        }
        hasher.finish()
    }

    /// Those that the query reads. A call with a fault is left out: binding it says what is wrong.
    pub fn all_in(query: &mut Query, dialect: Dialect) -> Vec<Self> {
        let mut sources = Vec::new();
        visit_tables(query, dialect.syntax(), &mut |table| match table {
            TableFactor::Table {
                name,
                args: Some(args),
                ..
            } => {
                let function = name_parts(name, dialect.syntax())
                    .pop()
                    .unwrap_or_default()
                    .to_lowercase();
                sources.extend(Self::from_call(&function, &args.args).ok());
            }
            TableFactor::Table { name, .. } => {
                let quoted = name
                    .0
                    .first()
                    .and_then(|part| part.as_ident())
                    .filter(|path| path.quote_style == Some('\''));
                if let Some(path) = quoted
                    && let Some(format) = FileFormat::of_path(&path.value)
                {
                    sources.push(Self {
                        format,
                        paths: vec![path.value.clone()],
                        options: BTreeMap::new(),
                    });
                }
            }
            _ => {}
        });
        sources
    }

    /// Whether the two differ only in the digits of their paths, as one dated path does between two
    /// days.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.format, &self.options) == (other.format, &other.options)
            && Self::are_like(&self.paths, &other.paths)
    }

    pub fn are_like(paths: &[String], others: &[String]) -> bool {
        let undated = |path: &String| path.replace(|ch: char| ch.is_ascii_digit(), "");
        paths.iter().map(undated).eq(others.iter().map(undated))
    }

    /// Which of a model's `planned` sources this is, at whatever time it was rendered. If they are
    /// known to hold it, the nearest path will do, as a path may also hold the name of a month.
    pub fn among<'p, T>(
        &self,
        planned: &'p [(Self, T)],
        is_there: impl FnOnce() -> bool,
    ) -> Option<&'p (Self, T)> {
        let same = planned.iter().find(|(known, _)| known == self);
        if let Some(found) = same.or_else(|| planned.iter().find(|(known, _)| known.is_like(self)))
        {
            return Some(found);
        }
        let own = self.to_string();
        let shared = |(known, _): &&(Self, T)| {
            let known = known.to_string();
            let start = own
                .bytes()
                .zip(known.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            start
                + own
                    .bytes()
                    .rev()
                    .zip(known.bytes().rev())
                    .take_while(|(a, b)| a == b)
                    .count()
        };
        planned
            .iter()
            .filter(|(known, _)| known.format == self.format)
            .max_by_key(shared)
            .filter(|_| is_there())
    }

    /// Reads a call such as `read_csv('a.csv', delim = ';')`. With no `function`, the path gives
    /// the format.
    pub fn from_call(function: &str, arguments: &[FunctionArg]) -> Result<Self> {
        let mut paths = None;
        let mut options = BTreeMap::new();
        for argument in arguments {
            let (name, value) = named(argument)?;
            match (
                name,
                setting(value).map_err(|error| error.at(value.span()))?,
            ) {
                (Some(name), setting) => {
                    options.insert(name.to_lowercase(), setting);
                }
                (None, Setting::Text(path)) if paths.is_none() => paths = Some(vec![path]),
                (None, Setting::List(list)) if paths.is_none() && !list.is_empty() => {
                    paths = Some(list)
                }
                (None, _) => {
                    let error = Error::invalid(format!(
                        "{function} takes a path or a list of paths, then named options"
                    ));
                    return Err(error.at(value.span()));
                }
            }
        }
        let paths = paths.ok_or_else(|| Error::invalid(format!("{function} needs a path")))?;
        let format = if function.is_empty() {
            paths
                .first()
                .and_then(|path| FileFormat::of_path(path))
                .ok_or_else(|| {
                    Error::invalid(format!(
                        "cannot tell the format of `{}` from its name",
                        paths.join(", ")
                    ))
                    .hint("use read_parquet, read_csv or read_json")
                })?
        } else {
            FUNCTIONS
                .iter()
                .find(|(name, _)| *name == function)
                .map(|(_, format)| *format)
                .ok_or_else(|| {
                    Error::invalid(format!("the table function `{function}` is not supported"))
                        .hint("files are read by read_parquet, read_csv and read_json")
                })?
        };
        Ok(Self {
            format,
            paths,
            options,
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.paths.join(", "))
    }
}

fn named(argument: &FunctionArg) -> Result<(Option<&str>, &Expr)> {
    match argument {
        FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        }
        | FunctionArg::ExprNamed {
            name: Expr::Identifier(name),
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Ok((Some(&name.value), value)),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => match value {
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            } => match left.as_ref() {
                Expr::Identifier(name) => Ok((Some(&name.value), right)),
                _ => Ok((None, value)),
            },
            _ => Ok((None, value)),
        },
        other => {
            Err(Error::invalid(format!("`{other}` is not a path or an option")).at(other.span()))
        }
    }
}

fn setting(value: &Expr) -> Result<Setting> {
    Ok(match value {
        Expr::Array(list) => Setting::List(list.elem.iter().map(constant).collect::<Result<_>>()?),
        Expr::Dictionary(fields) => {
            let pair = |field: &ast::DictionaryField| {
                Ok((field.key.value.clone(), constant(&field.value)?))
            };
            Setting::Pairs(fields.iter().map(pair).collect::<Result<_>>()?)
        }
        _ => Setting::Text(constant(value)?),
    })
}

/// Files are found before the query runs, so only literals and their concatenations can name them.
fn constant(value: &Expr) -> Result<String> {
    match value {
        Expr::Value(literal) => Ok(literal
            .value
            .clone()
            .into_string()
            .unwrap_or_else(|| literal.value.to_string())),
        Expr::Identifier(word) => Ok(word.value.clone()),
        Expr::Nested(inner) => constant(inner),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => Ok(format!("-{}", constant(expr)?)),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::StringConcat,
            right,
        } => Ok(constant(left)? + &constant(right)?),
        other => Err(Error::invalid(format!("`{other}` is not a constant"))
            .hint("put a variable into a path as in 'data/@{start_ds}/*.csv'")),
    }
}
