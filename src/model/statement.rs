//! The statements of hooks, and those before and after a model's query.
//!
//! They can query, export, and keep plain tables of their own. A change to such a table is expressed as a query for
//! its new rows, made from the user's own tokens so that errors keep their place.

use std::collections::BTreeMap;

use sqlparser::ast::Query;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::header::{Value, properties};
use super::{DeclaredColumn, Format};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::sql::{Tokens, canonical, closing, has_words, is_any, parse_query, split, starts_query, tokenize, unplaced};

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
const SETTINGS_WITH_MEANING: [&str; 7] =
    ["timezone", "time", "search_path", "integer_division", "default_order", "default_null_order", "variable"];
const CONSTRAINTS: [&str; 8] = ["primary", "unique", "not", "null", "references", "check", "constraint", "foreign"];

pub enum Statement {
    Query(Box<Query>),
    Export {
        query: Box<Query>,
        path: String,
        format: Format,
        header: bool,
        delimiter: u8,
        /// It stands in another environment, and prod would write the same file.
        is_prods: bool,
    },
    Create {
        table: ModelName,
        contents: Contents,
        replace: bool,
        if_absent: bool,
        temporary: bool,
    },
    /// With no `columns`, the query fills the table's in order.
    Insert {
        table: ModelName,
        columns: Vec<String>,
        query: Box<Query>,
    },
    /// UPDATE and DELETE: `query` gives the rows that remain. Its last columns are the new values for `updated`.
    Rewrite {
        table: ModelName,
        query: Box<Query>,
        updated: Vec<String>,
    },
    Alter {
        table: ModelName,
        change: Alteration,
    },
    Drop {
        table: ModelName,
        if_exists: bool,
    },
    /// With its first words.
    Skipped(String),
}

pub enum Contents {
    Columns(Vec<DeclaredColumn>),
    Query(Box<Query>),
}

pub enum Alteration {
    AddColumn { column: DeclaredColumn, if_absent: bool },
    DropColumn { name: String, if_exists: bool },
}

impl Statement {
    pub fn read(tokens: &[TokenWithSpan], dialect: Dialect) -> Result<Self> {
        let start = tokens.first().map_or(sqlparser::tokenizer::Span::empty(), |token| token.span);
        Cursor { rest: tokens, dialect }.statement().map_err(|error| error.at(start))
    }

    /// The table that it creates, changes or drops.
    pub fn target(&self) -> Option<&ModelName> {
        match self {
            Self::Create { table, .. }
            | Self::Insert { table, .. }
            | Self::Rewrite { table, .. }
            | Self::Alter { table, .. }
            | Self::Drop { table, .. } => Some(table),
            Self::Query(_) | Self::Export { .. } | Self::Skipped(_) => None,
        }
    }

    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::Query(query)
            | Self::Export { query, .. }
            | Self::Create { contents: Contents::Query(query), .. }
            | Self::Insert { query, .. }
            | Self::Rewrite { query, .. } => Some(query),
            _ => None,
        }
    }
}

struct Cursor<'t> {
    rest: &'t [TokenWithSpan],
    dialect: Dialect,
}

impl<'t> Cursor<'t> {
    fn statement(mut self) -> Result<Statement> {
        let changes_values = self.rest.iter().take(3).any(|token| is_any(token, &SETTINGS_WITH_MEANING));
        if let Some(skipped) = WITHOUT_MEANING
            .iter()
            .find(|words| self.at(words) && !(changes_values && ["set", "pragma"].contains(words)))
        {
            return Ok(Statement::Skipped(skipped.to_uppercase()));
        }
        if self.at_query() {
            return Ok(Statement::Query(self.query(&[self.rest])?));
        }
        if self.take("create") {
            return self.create();
        }
        if self.take("insert into") {
            let table = self.name()?.0;
            let has_list = self.at_bracket() && !Self { rest: &self.rest[1..], ..self }.at_query();
            let columns = if has_list {
                self.bracket()?.items().into_iter().map(Value::text).collect::<Result<_>>()?
            } else {
                Vec::new()
            };
            return Ok(Statement::Insert { table, columns, query: self.query(&[self.rest])? });
        }
        if self.take("delete from") || self.take("truncate table") || self.take("truncate") {
            let (table, name) = self.name()?;
            let alias = self.until(&["where"]);
            let condition = self.condition()?;
            let parts = [
                &self.sql("select * from")?,
                name,
                alias,
                &self.sql("where (")?,
                &condition,
                &self.sql(") is not true")?,
            ];
            return Ok(Statement::Rewrite { table, query: self.query(&parts)?, updated: Vec::new() });
        }
        if self.take("drop table") {
            let if_exists = self.take("if exists");
            let table = self.name()?.0;
            self.take("cascade");
            return self.end().map(|()| Statement::Drop { table, if_exists });
        }
        match () {
            () if self.take("update") => self.update(),
            () if self.take("alter table") => self.alter(),
            () if self.take("copy") => self.export(),
            () => Err(self.unsupported()),
        }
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
            let definitions = self.bracket()?.items().into_iter().filter(|item| !is_any(&item.0[0], &CONSTRAINTS));
            let columns = definitions.map(|item| column(item.0)).collect::<Result<_>>()?;
            self.end().map(|()| Contents::Columns(columns))?
        };
        Ok(Statement::Create { table, contents, replace, if_absent, temporary })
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
                [self.sql(", case when (")?, condition.clone(), self.sql(") then")?, assignment.value.0.to_vec()]
                    .concat(),
            );
            sql.extend([self.sql("else")?, vec![assignment.name_as_written.clone()], self.sql("end")?].concat());
        }
        let query = self.query(&[&sql, &self.sql("from")?, name, alias])?;
        Ok(Statement::Rewrite {
            table,
            query,
            updated: assignments.into_iter().map(|assignment| assignment.name).collect(),
        })
    }

    fn alter(mut self) -> Result<Statement> {
        let table = self.name()?.0;
        if ["owner to", "add constraint", "add primary key", "add unique", "add foreign key"]
            .iter()
            .any(|words| self.at(words))
        {
            return Ok(Statement::Skipped("ALTER TABLE for owners and constraints".to_owned()));
        }
        let change = if self.take("add column") || self.take("add") {
            Alteration::AddColumn { if_absent: self.take("if not exists"), column: column(self.rest)? }
        } else if (self.take("drop column") || self.take("drop")) && !self.rest.is_empty() {
            Alteration::DropColumn { if_exists: self.take("if exists"), name: Value(self.rest).text()? }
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
            (true, [TokenWithSpan { token: Token::SingleQuotedString(path), .. }, rest @ ..]) => {
                self.rest = rest;
                path.clone()
            }
            _ => return Err(self.expected("TO and a path in quotes")),
        };
        self.take("with");
        let mut options = BTreeMap::new();
        for option in if self.at_bracket() { self.bracket()?.items() } else { Vec::new() } {
            let value = if option.0.len() > 1 { Value(&option.0[1..]).text()? } else { "true".to_owned() };
            options.insert(Value(&option.0[..1]).text()?.to_lowercase(), value);
        }
        self.end()?;
        let format = match options.remove("format") {
            Some(name) => Format::of_path(&name)
                .ok_or_else(|| Error::invalid(format!("COPY writes parquet, csv or json, not `{name}`")))?,
            None => Format::of_path(&path).unwrap_or(Format::Csv),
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
            None => Ok(Statement::Export { query, path, format, header, delimiter, is_prods: false }),
        }
    }

    fn at(&self, words: &str) -> bool {
        has_words(self.rest, words)
    }

    fn at_bracket(&self) -> bool {
        self.rest.first().is_some_and(|token| token.token == Token::LParen)
    }

    fn at_query(&self) -> bool {
        self.at_bracket() || starts_query(self.rest)
    }

    fn take(&mut self, words: &str) -> bool {
        let found = self.at(words);
        self.advance(if found { words.split(' ').count() } else { 0 });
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
        while self.rest.get(length).is_some_and(|token| !is_any(token, words)) {
            length += closing(&self.rest[length..]).unwrap_or(0) + 1;
        }
        self.advance(length)
    }

    /// The condition after WHERE, which is TRUE if there is none.
    fn condition(&mut self) -> Result<Tokens> {
        if self.take("where") { Ok(self.rest.to_vec()) } else { self.end().and_then(|()| self.sql("true")) }
    }

    fn bracket(&mut self) -> Result<Value<'t>> {
        let close =
            closing(self.rest).filter(|_| self.at_bracket()).ok_or_else(|| self.expected("a list in brackets"))?;
        Ok(Value(self.advance(close + 1)))
    }

    fn name(&mut self) -> Result<(ModelName, &'t [TokenWithSpan])> {
        let dots = self.rest.iter().skip(1).step_by(2).take_while(|token| token.token == Token::Period).count();
        let parts = self.rest.iter().step_by(2).take(dots + 1).map(|token| match &token.token {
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
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected("the end of the statement")) }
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
            rest => Value(&rest[..1]).expected(what),
        }
    }

    fn unsupported(&self) -> Error {
        let start = canonical(&self.rest[..self.rest.len().min(2)]).to_uppercase();
        Error::invalid(format!("a statement with `{start}` is not supported")).hint(
            "a statement can be a query, COPY ... TO, or CREATE, INSERT, UPDATE, DELETE, ALTER or DROP on a table of its own",
        )
    }
}

/// `name TYPE`. Constraints after it are not enforced, but a default would change rows.
fn column(tokens: &[TokenWithSpan]) -> Result<DeclaredColumn> {
    if let Some(default) = tokens.iter().skip(1).find(|token| is_any(token, &["default", "generated"])) {
        return Err(Error::invalid("a column's default is not supported")
            .at(default.span)
            .hint("give the value in each INSERT"));
    }
    let type_length = tokens.iter().skip(1).take_while(|token| !is_any(token, &CONSTRAINTS)).count();
    if type_length == 0 || split(tokens, &Token::Comma).len() > 1 {
        return Err(Error::invalid("expected a column's name and type"));
    }
    Ok(DeclaredColumn { name: Value(&tokens[..1]).text()?, of: canonical(&tokens[1..=type_length]) })
}
