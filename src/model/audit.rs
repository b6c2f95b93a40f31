//! Audits: queries that must return no row. A model keeps its audits whole, so `run` needs no `audits/` folder.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sqlparser::ast::Query;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::built_in_audits::BuiltIn;
use super::header::{Value, block, properties};
use super::{Bindings, Model, Window};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::sql::{Dialect, Fragment, canonical, macros, quote_name, split, starts_with_word, tokenize, written};

/// The schema under which an audit finds the rows that it is to check: `@this_model`.
pub const BATCH_SCHEMA: &str = "vulcan__batch";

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
    /// The header, if no model is needed to run it.
    pub standalone: Option<Fragment>,
    pub(super) dialect: Dialect,
    blocking: bool,
    skip: bool,
    defaults: BTreeMap<String, String>,
}

impl AuditCall {
    /// Reads a call that stands outside any model's file.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self> {
        let tokens = Some(tokenize(text, dialect)?).filter(|tokens| !tokens.is_empty());
        let call = Self::read(Value(&tokens.ok_or_else(|| Error::invalid("an audit has no name"))?));
        call.map(|call| Self { span: Span::empty(), ..call }).map_err(Error::unplaced)
    }

    pub(super) fn read(value: Value) -> Result<Self> {
        let (name, given) = value.call()?;
        let mut call = Self { name, arguments: BTreeMap::new(), blocking: None, span: value.span() };
        for argument in given {
            match argument.name.as_str() {
                "blocking" => call.blocking = Some(argument.value.flag()?),
                _ => _ = call.arguments.insert(argument.name, written(argument.value.0)),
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
        let Some(built_in) = BuiltIn::named(base) else {
            let known =
                definitions.map(|defined| defined.name.as_str()).chain(BuiltIn::names().map(|name| name as &str));
            return Err(Error::not_found(format!("there is no audit named `{name}`"))
                .at(span)
                .suggest(&name, known)
                .hint("define it in audits/, as AUDIT (name ...); followed by a query for the rows that fail"));
        };
        built_in.check(&arguments).map_err(|error| error.at(span))?;
        let blocking = blocking.unwrap_or(base == name);
        Ok(Some(Audit { name: base.to_owned(), blocking, dialect, arguments, query: None, line }))
    }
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
        // Its `@DEF` statements are kept in front of the query.
        let mut query: Vec<TokenWithSpan> = Vec::new();
        for statement in Some(rest).filter(|rest| !rest.is_empty()).into_iter().chain(following) {
            query.extend_from_slice(if starts_with_word(statement, "audit") { &[] } else { statement });
            if !macros::is_call(statement, "def") {
                break;
            }
        }
        if query.is_empty() {
            return Err(Error::invalid("this audit has no query").at(here));
        }
        let query = file.part(&query);
        let mut audit = Self {
            name: String::new(),
            query,
            standalone: None,
            dialect,
            blocking: true,
            skip: false,
            defaults: BTreeMap::new(),
        };
        for property in properties(inside)? {
            match property.name.as_str() {
                "name" => audit.name = property.value.text()?.to_lowercase(),
                "dialect" => audit.dialect = property.value.parse()?,
                "blocking" => audit.blocking = property.value.flag()?,
                "skip" => audit.skip = property.value.flag()?,
                "defaults" => {
                    let defaults = properties(property.value.inside())?.into_iter();
                    audit.defaults = defaults.map(|default| (default.name, written(default.value.0))).collect();
                }
                "standalone" => {
                    audit.standalone = property.value.flag()?.then(|| file.part(&header[..header.len() - rest.len()]))
                }
                "description" | "owner" | "tags" | "formatting" | "stamp" | "project" => {}
                "cron" | "cron_tz" | "interval_unit" | "start" | "end" | "depends_on" => {}
                _ => {
                    return Err(property
                        .unknown("an audit", &["name", "dialect", "blocking", "skip", "defaults", "standalone"]));
                }
            }
        }
        let says_blocking =
            properties(inside)?.into_iter().find(|property| property.name == "blocking" && audit.blocking);
        if let Some(property) = says_blocking.filter(|_| audit.standalone.is_some()) {
            return Err(property.refuse("a standalone audit cannot block: no model waits for it"));
        }
        audit.standalone.take_if(|_| audit.skip);
        if audit.name.is_empty() { Err(Error::invalid("this audit has no name").at(here)) } else { Ok(audit) }
    }

    /// For a standalone audit, whose model has the failing rows as its own.
    pub(super) fn of_own_rows(&self, line: usize) -> Audit {
        let query = Some(Fragment { text: "SELECT * FROM @this_model".to_owned(), ..self.query.clone() });
        Audit {
            name: self.name.clone(),
            blocking: false,
            dialect: self.dialect,
            arguments: BTreeMap::new(),
            query,
            line,
        }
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
        for local in &model.locals {
            hasher.text("local").text(canonical(&local.tokens(model.dialect)?));
        }
        for name in macros::reach(self.mentioned()?, &model.variables) {
            hasher.field(&name, model.variables.get(&name).map(macros::Value::sql));
        }
        Ok(hasher.finish())
    }

    /// The variables that the query or an argument may use.
    pub fn mentioned(&self) -> Result<BTreeSet<String>> {
        let arguments = self.arguments.values().map(|sql| Fragment::whole("", sql));
        let fragments =
            self.query.iter().cloned().chain(arguments).filter(|fragment| fragment.text.contains(['@', '{']));
        let tokens = fragments.map(|fragment| fragment.tokens(self.dialect)).collect::<Result<Vec<_>>>()?;
        Ok(tokens.iter().flat_map(|tokens| macros::mentioned(tokens)).collect())
    }

    /// Whether it may read a table other than the one that it checks.
    pub fn may_read_others(&self) -> bool {
        self.query.is_some() || self.arguments.values().any(|sql| sql.contains("from") || sql.contains('@'))
    }

    /// The columns of a plain `not_null`, which a file's statistics can pass without a query.
    pub fn not_null_columns(&self) -> Option<Vec<String>> {
        let columns = self.arguments.get("columns").filter(|_| self.query.is_none() && self.name == "not_null")?;
        let tokens = tokenize(columns, self.dialect).ok()?;
        let name = |item: Value| match item.0 {
            [TokenWithSpan { token: Token::Word(name), .. }] => Some(name.value.clone()),
            _ => None,
        };
        Value(&tokens).items().into_iter().map(name).collect()
    }

    /// The query for the failing rows. It reads the rows to check as `BATCH_SCHEMA.<table>`.
    pub fn render(&self, model: &Model, window: Window) -> Result<Query> {
        let this_model = format!("{BATCH_SCHEMA}.{}", quote_name(model.name.table()));
        let mut bindings =
            Bindings::of(model, window).at_stage("auditing").with("this_model", macros::Value::Sql(this_model));
        let built_in = self.query.is_none().then(|| BuiltIn::named(&self.name)).flatten();
        for (name, sql) in built_in.iter().flat_map(|built_in| built_in.defaults()) {
            bindings = bindings.with(name, macros::Value::Sql(sql.to_owned()));
        }
        for (name, sql) in &self.arguments {
            let tokens = bindings.expand(&Fragment::whole("", sql), self.dialect).map_err(Error::unplaced)?;
            bindings = bindings.with(name, macros::Value::of_tokens(&tokens));
        }
        let query =
            self.query.clone().or_else(|| built_in.map(|built_in| Fragment::whole("", &built_in.query(self.dialect))));
        bindings.query(
            &query.ok_or_else(|| Error::corrupt(format!("there is no built-in audit `{}`", self.name)))?,
            self.dialect,
        )
    }

    /// Says that the error arose in this audit of `model`.
    pub fn locate(&self, model: &Model, error: Error) -> Error {
        let error = error.context(format_args!("audit {} on {}", self.name, model.name));
        match &self.query {
            Some(query) => query.locate(error),
            None => model.definition.locate(error.unplaced().at_line(self.line)),
        }
    }
}
