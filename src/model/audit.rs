//! Audits: queries that must return no row. A model keeps its audits whole, so `run` needs no `audits/` folder.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlparser::ast::Query;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::header::{Value, block, properties};
use super::{Bindings, Model, Window};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::sql::{Dialect, Fragment, canonical, macros, quote_name, quote_text, split, starts_with_word};

/// The schema under which an audit finds the rows that it is to check: `@this_model`.
pub const BATCH_SCHEMA: &str = "vulcan__batch";
const BUILT_IN: [&str; 2] = ["not_null", "unique_values"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub name: String,
    pub blocking: bool,
    pub dialect: Dialect,
    /// Canonical SQL, by name.
    pub arguments: BTreeMap<String, String>,
    /// A built-in audit has none: its query follows from its name and arguments.
    pub query: Option<Fragment>,
    /// The line of the model's file that asks for it.
    pub line: usize,
}

/// An audit as a model names it: `not_null(columns := (id))`.
#[derive(Clone)]
pub struct AuditCall {
    name: String,
    arguments: BTreeMap<String, String>,
    blocking: Option<bool>,
    pub span: Span,
}

/// `AUDIT (name ...); SELECT ...`
#[derive(Clone, Debug)]
pub struct AuditDefinition {
    pub name: String,
    pub query: Fragment,
    dialect: Dialect,
    blocking: bool,
    skip: bool,
    defaults: BTreeMap<String, String>,
}

impl AuditCall {
    pub fn read(value: Value) -> Result<Self> {
        let (name, given) = value.call()?;
        let mut call = Self { name, arguments: BTreeMap::new(), blocking: None, span: value.span() };
        for argument in given {
            match argument.name.as_str() {
                "blocking" => call.blocking = Some(argument.value.flag()?),
                _ => _ = call.arguments.insert(argument.name, argument_sql(argument.value.0)),
            }
        }
        Ok(call)
    }

    /// `None` for an audit that is defined with `skip true`.
    pub fn resolve<'d>(
        self,
        definitions: impl Iterator<Item = &'d AuditDefinition> + Clone,
        dialect: Dialect,
    ) -> Result<Option<Audit>> {
        let Self { name, arguments, blocking, span } = self;
        let line = span.start.line as usize;
        if let Some(defined) = definitions.clone().find(|defined| defined.name == name) {
            let blocking = blocking.unwrap_or(defined.blocking);
            let arguments = defined.defaults.clone().into_iter().chain(arguments).collect();
            let query = Some(defined.query.clone());
            return Ok((!defined.skip).then_some(Audit {
                name,
                blocking,
                dialect: defined.dialect,
                arguments,
                query,
                line,
            }));
        }
        let base = name.strip_suffix("_non_blocking").unwrap_or(&name);
        if !BUILT_IN.contains(&base) {
            let known = definitions.map(|defined| defined.name.as_str()).chain(BUILT_IN);
            return Err(Error::not_found(format!("there is no audit named `{name}`"))
                .at(span)
                .suggest(&name, known)
                .hint(format!("the built-in audits are {}; define others in audits/", BUILT_IN.join(" and "))));
        }
        let unknown = arguments.keys().find(|argument| !["columns", "condition"].contains(&argument.as_str()));
        let blocking = blocking.unwrap_or(base == name);
        let audit = Audit { name: base.to_owned(), blocking, dialect, arguments: arguments.clone(), query: None, line };
        let fault = match unknown {
            Some(unknown) => format!("{base} has no argument `{unknown}`"),
            None if audit.columns()?.is_empty() => format!("{base} needs `columns`"),
            None => return Ok(Some(audit)),
        };
        Err(Error::invalid(fault).at(span).hint(format!("write {base}(columns := (a, b))")))
    }
}

/// Canonical SQL, but with each macro kept in one piece.
fn argument_sql(tokens: &[TokenWithSpan]) -> String {
    let mut sql = String::new();
    for (index, token) in tokens.iter().enumerate() {
        if index > 0 && tokens[index - 1].token != Token::AtSign {
            sql.push(' ');
        }
        sql += &canonical(std::slice::from_ref(token));
    }
    sql
}

impl AuditDefinition {
    pub fn read_file(file: &Fragment, dialect: Dialect) -> Result<Vec<Self>> {
        let tokens = file.tokens(dialect)?;
        let mut statements = split(&tokens, &Token::SemiColon).into_iter();
        let mut audits = Vec::new();
        while let Some(header) = statements.next() {
            audits.push(Self::read(file, header, &mut statements, dialect).map_err(|error| file.locate(error))?);
        }
        Ok(audits)
    }

    /// Reads the audit that starts with `header`, taking its query from `following`.
    pub(super) fn read<'t>(
        file: &Fragment,
        header: &'t [TokenWithSpan],
        following: &mut impl Iterator<Item = &'t [TokenWithSpan]>,
        dialect: Dialect,
    ) -> Result<Self> {
        let (inside, rest) = block(header, "AUDIT")?;
        let here = Value(&header[..1]).span();
        let query = Some(rest).filter(|rest| !rest.is_empty()).or_else(|| following.next());
        let query = query.filter(|query| !starts_with_word(query, "audit"));
        let query = file.part(query.ok_or_else(|| Error::invalid("this audit has no query").at(here))?);
        let mut audit =
            Self { name: String::new(), query, dialect, blocking: true, skip: false, defaults: BTreeMap::new() };
        for property in properties(inside)? {
            match property.name.as_str() {
                "name" => audit.name = property.value.text()?.to_lowercase(),
                "dialect" => audit.dialect = property.value.parse()?,
                "blocking" => audit.blocking = property.value.flag()?,
                "skip" => audit.skip = property.value.flag()?,
                "defaults" => {
                    let defaults = properties(property.value.inside())?.into_iter();
                    audit.defaults = defaults.map(|default| (default.name, argument_sql(default.value.0))).collect();
                }
                "standalone" if property.value.flag()? => {
                    return Err(property.refuse("standalone audits are not supported"));
                }
                "standalone" | "description" | "owner" | "tags" | "formatting" => {}
                _ => return Err(property.unknown("an audit", &["name", "dialect", "blocking", "skip", "defaults"])),
            }
        }
        if audit.name.is_empty() { Err(Error::invalid("this audit has no name").at(here)) } else { Ok(audit) }
    }
}

impl Audit {
    /// Rows that passed an audit with this digest need not be checked again.
    pub fn digest(&self, model: &Model) -> Result<Digest> {
        let mut hasher = Hasher::new("audit");
        hasher.text(&self.name).text(self.blocking.to_string()).text(self.dialect.to_string());
        for (name, sql) in &self.arguments {
            hasher.text(name).text(sql);
        }
        hasher.field(
            "query",
            self.query.as_ref().map(|query| query.tokens(self.dialect)).transpose()?.as_deref().map(canonical),
        );
        for name in self.mentioned()? {
            hasher.field(&name, model.variables.get(&name).map(macros::Value::sql));
        }
        Ok(hasher.finish())
    }

    /// The variables that the query or an argument may use.
    pub fn mentioned(&self) -> Result<Vec<String>> {
        let arguments = self.arguments.values().map(|sql| Fragment::whole("", sql));
        let fragments = self.query.iter().cloned().chain(arguments).filter(|fragment| fragment.text.contains('@'));
        let tokens = fragments.map(|fragment| fragment.tokens(self.dialect)).collect::<Result<Vec<_>>>()?;
        Ok(tokens.iter().flat_map(|tokens| macros::mentioned(tokens)).collect())
    }

    /// The columns of a plain `not_null`, which a file's statistics can pass without a query.
    pub fn not_null_columns(&self) -> Option<Vec<String>> {
        let columns = self.columns().ok().filter(|_| self.query.is_none() && self.name == "not_null")?;
        columns.iter().map(|sql| Value(&Fragment::whole("", sql).tokens(self.dialect).ok()?).text().ok()).collect()
    }

    /// The query for the failing rows. It reads the rows to check as `BATCH_SCHEMA.<table>`.
    pub fn render(&self, model: &Model, window: Window) -> Result<Query> {
        let this_model = format!("{BATCH_SCHEMA}.{}", quote_name(model.name.table()));
        let mut bindings = Bindings::of(model, window).with("this_model", macros::Value::Sql(this_model));
        for (name, sql) in &self.arguments {
            let tokens = bindings.expand(&Fragment::whole("", sql), self.dialect).map_err(Error::unplaced)?;
            bindings = bindings.with(name, macros::Value::Sql(argument_sql(&tokens)));
        }
        match &self.query {
            Some(query) => bindings.query(query, self.dialect),
            None => bindings.query(&Fragment::whole("", &self.built_in_query()?), self.dialect),
        }
    }

    /// Says that the error arose in this audit of `model`.
    pub fn locate(&self, model: &Model, error: Error) -> Error {
        let error = error.context(format_args!("audit {} on {}", self.name, model.name));
        match &self.query {
            Some(query) => query.locate(error),
            None => model.definition.locate(error.unplaced().at_line(self.line)),
        }
    }

    fn columns(&self) -> Result<Vec<String>> {
        let tokens =
            Fragment::whole("", self.arguments.get("columns").map_or("", String::as_str)).tokens(self.dialect)?;
        let items = if tokens.is_empty() { Vec::new() } else { Value(&tokens).items() };
        Ok(items.into_iter().map(|item| argument_sql(item.0)).collect())
    }

    fn built_in_query(&self) -> Result<String> {
        let condition = if self.arguments.contains_key("condition") { "(@condition)" } else { "TRUE" };
        let columns = self.columns()?;
        if self.name == "not_null" {
            let tests: Vec<String> = columns.iter().map(|column| format!("({column}) IS NULL")).collect();
            return Ok(format!("SELECT * FROM @this_model WHERE ({}) AND {condition}", tests.join(" OR ")));
        }
        let repeats = |column: &String| {
            format!(
                "SELECT {} AS \"column\", CAST({column} AS VARCHAR) AS \"value\", COUNT(*) AS \"rows\" \
                 FROM @this_model WHERE {condition} GROUP BY {column} HAVING COUNT(*) > 1",
                quote_text(column)
            )
        };
        Ok(columns.iter().map(repeats).collect::<Vec<_>>().join(" UNION ALL "))
    }
}
