//! Reads one statement from its tokens.

use std::collections::BTreeMap;

use sqlparser::ast::Query;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Alteration, Contents, Statement};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::header::{HeaderValue, properties};
use crate::model::{DeclaredColumn, FileFormat};
use crate::name::ModelName;
use crate::sql::{
    Tokens, canonical, closing, has_words, is_any, parse_query, split, starts_query, tokenize,
    unplaced,
};

/// Statements that mean nothing without a warehouse, by their first words.
const WITHOUT_MEANING: [&str; 25] = [
    "grant",
    "revoke",
    "analyze",
    "install",
    "force install",
    "load",
    "vacuum",
    "checkpoint",
    "comment on",
    "begin",
    "commit",
    "create index",
    "create unique index",
    "drop index",
    "create schema",
    "create extension",
    "create role",
    "create secret",
    "create or replace secret",
    "create persistent secret",
    "alter default privileges",
    "cluster",
    "reindex",
    "pragma",
    "set",
];
/// Settings that would change values, and so cannot be skipped.
const SETTINGS_WITH_MEANING: [&str; 7] = [
    "timezone",
    "time",
    "search_path",
    "integer_division",
    "default_order",
    "default_null_order",
    "variable",
];
const CONSTRAINTS: [&str; 8] = [
    "primary",
    "unique",
    "not",
    "null",
    "references",
    "check",
    "constraint",
    "foreign",
];

pub struct StatementReader<'t> {
    pub rest: &'t [TokenWithSpan],
    pub dialect: Dialect,
}

impl<'t> StatementReader<'t> {
    pub fn statement(mut self) -> Result<Statement> {
        if let Some(words) = self.words_without_meaning() {
            Ok(Statement::Skipped(words.to_uppercase()))
        } else if self.at_query() {
            Ok(Statement::Query(self.query(&[self.rest])?))
        } else if self.take("create") {
            self.create()
        } else if self.take("insert into") {
            self.insert()
        } else if self.take("delete from") || self.take("truncate table") || self.take("truncate") {
            self.delete()
        } else if self.take("drop table") {
            self.drop_table()
        } else if self.take("update") {
            self.update()
        } else if self.take("alter table") {
            self.alter()
        } else if self.take("copy") {
            self.export()
        } else {
            Err(self.unsupported())
        }
    }

    /// The first words of a statement that can be skipped.
    fn words_without_meaning(&self) -> Option<&'static str> {
        let changes_values = self
            .rest
            .iter()
            .take(3)
            .any(|token| is_any(token, &SETTINGS_WITH_MEANING));
        let must_run = |words: &str| changes_values && ["set", "pragma"].contains(&words);
        WITHOUT_MEANING
            .into_iter()
            .find(|words| self.at(words) && !must_run(words))
    }

    fn insert(mut self) -> Result<Statement> {
        let table = self.name()?.0;
        let mut columns = Vec::new();
        if self.at_bracket()
            && !(Self {
                rest: &self.rest[1..],
                ..self
            })
            .at_query()
        {
            columns = self
                .bracket()?
                .items()
                .into_iter()
                .map(HeaderValue::text)
                .collect::<Result<_>>()?;
        }
        Ok(Statement::Insert {
            table,
            columns,
            query: self.query(&[self.rest])?,
        })
    }

    fn delete(mut self) -> Result<Statement> {
        let (table, name) = self.name()?;
        let alias = self.until(&["where"]);
        let condition = self.condition()?;
        let select = self.sql("select * from")?;
        let is_kept = [self.sql("where (")?, condition, self.sql(") is not true")?].concat();
        let query = self.query(&[&select, name, alias, &is_kept])?;
        Ok(Statement::Rewrite {
            table,
            query,
            updated: Vec::new(),
        })
    }

    fn drop_table(mut self) -> Result<Statement> {
        let if_exists = self.take("if exists");
        let table = self.name()?.0;
        self.take("cascade");
        self.end()?;
        Ok(Statement::Drop { table, if_exists })
    }

    fn create(mut self) -> Result<Statement> {
        let replace = self.take("or replace");
        let temporary = self.take("temporary") || self.take("temp");
        if !self.take("table") {
            return Err(self.unsupported());
        }
        let if_absent = self.take("if not exists");
        let table = self.name()?.0;
        let contents = if self.take("as") {
            Contents::Query(self.query(&[self.rest])?)
        } else {
            let definitions = self
                .bracket()?
                .items()
                .into_iter()
                .filter(|item| !is_any(&item.0[0], &CONSTRAINTS));
            let columns = definitions
                .map(|item| column(item.0))
                .collect::<Result<_>>()?;
            self.end()?;
            Contents::Columns(columns)
        };
        Ok(Statement::Create {
            table,
            contents,
            replace,
            if_absent,
            temporary,
        })
    }

    fn update(mut self) -> Result<Statement> {
        let (table, name) = self.name()?;
        let alias = self.until(&["set"]);
        if !self.take("set") {
            return Err(self.expected("SET"));
        }
        let assignments = properties(self.until(&["where", "from"]))?;
        let condition = self.condition()?;
        let mut sql = self.sql("select *")?;
        for assignment in &assignments {
            sql.extend(
                [
                    self.sql(", case when (")?,
                    condition.clone(),
                    self.sql(") then")?,
                    assignment.value.0.to_vec(),
                ]
                .concat(),
            );
            sql.extend(
                [
                    self.sql("else")?,
                    vec![assignment.name_as_written.clone()],
                    self.sql("end")?,
                ]
                .concat(),
            );
        }
        let query = self.query(&[&sql, &self.sql("from")?, name, alias])?;
        Ok(Statement::Rewrite {
            table,
            query,
            updated: assignments
                .into_iter()
                .map(|assignment| assignment.name)
                .collect(),
        })
    }

    fn alter(mut self) -> Result<Statement> {
        let table = self.name()?.0;
        if [
            "owner to",
            "add constraint",
            "add primary key",
            "add unique",
            "add foreign key",
        ]
        .iter()
        .any(|words| self.at(words))
        {
            return Ok(Statement::Skipped(
                "ALTER TABLE for owners and constraints".to_owned(),
            ));
        }
        let change = if self.take("add column") || self.take("add") {
            Alteration::AddColumn {
                if_absent: self.take("if not exists"),
                column: column(self.rest)?,
            }
        } else if (self.take("drop column") || self.take("drop")) && !self.rest.is_empty() {
            Alteration::DropColumn {
                if_exists: self.take("if exists"),
                name: HeaderValue(self.rest).text()?,
            }
        } else {
            return Err(self.expected("ADD COLUMN or DROP COLUMN"));
        };
        Ok(Statement::Alter { table, change })
    }

    fn export(mut self) -> Result<Statement> {
        let query = if self.at_bracket() {
            let inner = self.bracket()?.inside();
            self.query(&[inner])?
        } else {
            let name = self.name()?.1;
            self.query(&[&self.sql("select * from")?, name])?
        };
        let path = match (self.take("to"), self.rest) {
            (
                true,
                [
                    TokenWithSpan {
                        token: Token::SingleQuotedString(path),
                        ..
                    },
                    rest @ ..,
                ],
            ) => {
                self.rest = rest;
                path.clone()
            }
            _ => return Err(self.expected("TO and a path in quotes")),
        };
        self.take("with");
        let mut options = self.export_options()?;
        self.end()?;
        let format = match options.remove("format") {
            Some(name) => FileFormat::of_path(&name).ok_or_else(|| {
                Error::invalid(format!("COPY writes parquet, csv or json, not `{name}`"))
            })?,
            None => FileFormat::of_path(&path).unwrap_or(FileFormat::Csv),
        };
        let header = options
            .remove("header")
            .is_none_or(|value| !["false", "0", "off"].contains(&value.to_lowercase().as_str()));
        let delimiter = ["delimiter", "delim", "sep"]
            .iter()
            .find_map(|name| options.remove(*name))
            .map(|text| text.replace("\\t", "\t"));
        let delimiter = match delimiter.as_deref().unwrap_or(",").as_bytes() {
            [byte] => *byte,
            _ => return Err(Error::invalid("the delimiter must be one ASCII character")),
        };
        match options.keys().next() {
            Some(option) => Err(Error::invalid(format!("COPY has no option `{option}`"))
                .hint("its options are FORMAT, HEADER and DELIMITER")),
            None if path.ends_with(".gz") || path.contains("://") => {
                Err(Error::invalid("COPY writes local files, uncompressed"))
            }
            None => Ok(Statement::Export {
                query,
                path,
                format,
                header,
                delimiter,
                is_prods: false,
            }),
        }
    }

    /// `(FORMAT csv, HEADER)`, by lower-case names.
    fn export_options(&mut self) -> Result<BTreeMap<String, String>> {
        let mut options = BTreeMap::new();
        if !self.at_bracket() {
            return Ok(options);
        }
        for option in self.bracket()?.items() {
            let (name, value) = option.0.split_at(1);
            let value = if value.is_empty() {
                "true".to_owned()
            } else {
                HeaderValue(value).text()?
            };
            options.insert(HeaderValue(name).text()?.to_lowercase(), value);
        }
        Ok(options)
    }

    fn at(&self, words: &str) -> bool {
        has_words(self.rest, words)
    }

    fn at_bracket(&self) -> bool {
        self.rest
            .first()
            .is_some_and(|token| token.token == Token::LParen)
    }

    fn at_query(&self) -> bool {
        self.at_bracket() || starts_query(self.rest)
    }

    fn take(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            self.advance(words.split(' ').count());
        }
        found
    }

    fn advance(&mut self, count: usize) -> &'t [TokenWithSpan] {
        let (taken, rest) = self.rest.split_at(count.min(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Up to one of the words outside all brackets, or to the end.
    fn until(&mut self, words: &[&str]) -> &'t [TokenWithSpan] {
        let mut length = 0;
        while self
            .rest
            .get(length)
            .is_some_and(|token| !is_any(token, words))
        {
            length += closing(&self.rest[length..]).unwrap_or(0) + 1;
        }
        self.advance(length)
    }

    /// The condition after WHERE, which is TRUE if there is none.
    fn condition(&mut self) -> Result<Tokens> {
        if self.take("where") {
            return Ok(self.rest.to_vec());
        }
        self.end()?;
        self.sql("true")
    }

    fn bracket(&mut self) -> Result<HeaderValue<'t>> {
        let close = closing(self.rest)
            .filter(|_| self.at_bracket())
            .ok_or_else(|| self.expected("a list in brackets"))?;
        Ok(HeaderValue(self.advance(close + 1)))
    }

    fn name(&mut self) -> Result<(ModelName, &'t [TokenWithSpan])> {
        let dots = self
            .rest
            .iter()
            .skip(1)
            .step_by(2)
            .take_while(|token| token.token == Token::Period)
            .count();
        let parts = self
            .rest
            .iter()
            .step_by(2)
            .take(dots + 1)
            .map(|token| match &token.token {
                Token::Word(word) => Some(word.value.as_str()),
                _ => None,
            });
        let parts = parts
            .collect::<Option<Vec<_>>>()
            .filter(|parts| parts.len() > dots)
            .ok_or_else(|| self.expected("a table's name"))?;
        Ok((ModelName::from_parts(&parts)?, self.advance(dots * 2 + 1)))
    }

    fn end(&self) -> Result<()> {
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err(self.expected("the end of the statement"))
        }
    }

    /// Our own tokens, which have no place.
    fn sql(&self, text: &str) -> Result<Tokens> {
        tokenize(text, self.dialect.syntax()).map(unplaced)
    }

    fn query(&self, parts: &[&[TokenWithSpan]]) -> Result<Box<Query>> {
        parse_query(parts.concat(), self.dialect.syntax()).map(Box::new)
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest {
            [] => Error::invalid(format!("expected {what}, found nothing")),
            rest => HeaderValue(&rest[..1]).expected(what),
        }
    }

    fn unsupported(&self) -> Error {
        let start = canonical(&self.rest[..self.rest.len().min(2)]).to_uppercase();
        Error::invalid(format!("a statement with `{start}` is not supported")).hint(
            "a statement can be a query, COPY ... TO, or CREATE, INSERT, UPDATE, DELETE, ALTER or \
             DROP on a table of its own",
        )
    }
}

/// `name TYPE`. Constraints after it are not enforced, but a default would change rows.
fn column(tokens: &[TokenWithSpan]) -> Result<DeclaredColumn> {
    if let Some(default) = tokens
        .iter()
        .skip(1)
        .find(|token| is_any(token, &["default", "generated"]))
    {
        return Err(Error::invalid("a column's default is not supported")
            .at(default.span)
            .hint("give the value in each INSERT"));
    }
    let type_length = tokens
        .iter()
        .skip(1)
        .take_while(|token| !is_any(token, &CONSTRAINTS))
        .count();
    if type_length == 0 || split(tokens, &Token::Comma).len() > 1 {
        return Err(Error::invalid("expected a column's name and type"));
    }
    Ok(DeclaredColumn {
        name: HeaderValue(&tokens[..1]).text()?,
        of: canonical(&tokens[1..=type_length]),
    })
}
