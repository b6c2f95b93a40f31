//! Reads audits: their definitions, and the calls of them in a header.

use std::collections::BTreeMap;

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::built_in_audits::BuiltIn;
use super::file::{expand_header, read_header};
use super::header::{HeaderValue, Property, block, properties};
use super::{Audit, Defaults, Kind, Model};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::sql::{Fragment, macros, nesting, split, starts_with_word, tokenize, written};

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
        let tokens = tokenize(text, dialect.syntax())?;
        if tokens.is_empty() {
            return Err(Error::invalid("an audit has no name"));
        }
        let call = Self::read(HeaderValue(&tokens)).map_err(Error::unplaced)?;
        Ok(Self {
            span: Span::empty(),
            ..call
        })
    }

    /// A call from its parts. Each argument is a name and SQL.
    pub fn new(name: &str, arguments: &[(String, String)], dialect: Dialect) -> Result<Self> {
        let mut call = Self {
            name: name.trim().to_lowercase(),
            arguments: BTreeMap::new(),
            blocking: None,
            span: Span::empty(),
        };
        for (name, sql) in arguments {
            let name = name.to_lowercase();
            let tokens = tokenize(sql, dialect.syntax()).map_err(Error::unplaced)?;
            let value = match split(&tokens, &Token::Comma)[..] {
                [value] => value,
                [] => return Err(Error::invalid(format!("`{name}` has no value"))),
                // In brackets of the audit's own, `id, k` would be one struct, which is never NULL.
                _ => {
                    let error = Error::invalid(format!("`{name}` has several values"));
                    return Err(error.hint(format!("write them as a list: [{}]", sql.trim())));
                }
            };
            if !has_matching_brackets(value) {
                return Err(Error::invalid(format!(
                    "the brackets of `{name}` do not match"
                )));
            }
            if call.arguments.contains_key(&name) {
                return Err(Error::invalid(format!("`{name}` is given twice")));
            }
            call.set(name, HeaderValue(value))
                .map_err(Error::unplaced)?;
        }
        Ok(call)
    }

    fn set(&mut self, name: String, value: HeaderValue) -> Result<()> {
        if name == "blocking" {
            self.blocking = Some(value.flag()?);
        } else {
            self.arguments.insert(name, written(value.0));
        }
        Ok(())
    }

    pub(super) fn read(value: HeaderValue) -> Result<Self> {
        let (name, arguments) = value.call()?;
        let mut call = Self {
            name,
            arguments: BTreeMap::new(),
            blocking: None,
            span: value.span(),
        };
        for argument in arguments {
            call.set(argument.name, argument.value)?;
        }
        Ok(call)
    }

    /// `None` for an audit that is defined with `skip true`.
    pub fn resolve<'d>(
        self,
        definitions: impl Iterator<Item = &'d AuditDefinition> + Clone,
        dialect: Dialect,
    ) -> Result<Option<Audit>> {
        let Self {
            name,
            arguments,
            blocking,
            span,
        } = self;
        let line = span.start.line as usize;
        if let Some(defined) = definitions.clone().find(|defined| defined.name == name) {
            let blocking = blocking.unwrap_or(defined.blocking);
            let arguments = defined
                .defaults
                .clone()
                .into_iter()
                .chain(arguments)
                .collect();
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
            let known = definitions
                .map(|defined| defined.name.as_str())
                .chain(BuiltIn::names().map(|name| name as &str));
            return Err(
                Error::not_found(format!("there is no audit named `{name}`"))
                    .at(span)
                    .suggest(&name, known)
                    .hint(
                        "define it in audits/, as AUDIT (name ...); followed by a query for the \
                         rows that fail",
                    ),
            );
        };
        built_in.check(&arguments).map_err(|error| error.at(span))?;
        let blocking = blocking.unwrap_or(base == name);
        Ok(Some(Audit {
            name: base.to_owned(),
            blocking,
            dialect,
            arguments,
            query: None,
            line,
        }))
    }
}

impl AuditDefinition {
    pub fn read_file(file: &Fragment, dialect: Dialect) -> Result<Vec<Self>> {
        let tokens = file.tokens(dialect.syntax())?;
        let mut statements = split(&tokens, &Token::SemiColon).into_iter();
        let mut audits = Vec::new();
        while let Some(header) = statements.next() {
            audits.push(
                Self::read(file, header, &mut statements, dialect)
                    .map_err(|error| file.locate(error))?,
            );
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
        let here = HeaderValue(&header[..1]).span();
        let query = query_tokens(rest, following);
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
            audit.apply(&property, file, &header[..header.len() - rest.len()])?;
        }
        let says_blocking = properties(inside)?
            .into_iter()
            .find(|property| property.name == "blocking" && audit.blocking);
        if let Some(property) = says_blocking.filter(|_| audit.standalone.is_some()) {
            return Err(property.refuse("a standalone audit cannot block: no model waits for it"));
        }
        audit.standalone.take_if(|_| audit.skip);
        if audit.name.is_empty() {
            Err(Error::invalid("this audit has no name").at(here))
        } else {
            Ok(audit)
        }
    }

    /// `header` is the `AUDIT (...)` in `file` that has the property.
    fn apply(
        &mut self,
        property: &Property,
        file: &Fragment,
        header: &[TokenWithSpan],
    ) -> Result<()> {
        match property.name.as_str() {
            "name" => self.name = property.value.text()?.to_lowercase(),
            "dialect" => self.dialect = property.value.parse()?,
            "blocking" => self.blocking = property.value.flag()?,
            "skip" => self.skip = property.value.flag()?,
            "defaults" => {
                let defaults = properties(property.value.inside())?.into_iter();
                self.defaults = defaults
                    .map(|default| (default.name, written(default.value.0)))
                    .collect();
            }
            "standalone" => self.standalone = property.value.flag()?.then(|| file.part(header)),
            "description" | "owner" | "tags" | "formatting" | "stamp" | "project" => {}
            "cron" | "cron_tz" | "interval_unit" | "start" | "end" | "depends_on" => {}
            _ => {
                return Err(property.unknown(
                    "an audit",
                    &[
                        "name",
                        "dialect",
                        "blocking",
                        "skip",
                        "defaults",
                        "standalone",
                    ],
                ));
            }
        }
        Ok(())
    }

    /// For a standalone audit, whose model has the failing rows as its own.
    pub(super) fn of_own_rows(&self, line: usize) -> Audit {
        let query = Some(Fragment {
            text: "SELECT * FROM @this_model".to_owned(),
            ..self.query.clone()
        });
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

/// An audit's query, with its `@DEF` statements in front. It starts with `rest`, which is what
/// follows the header without a semicolon. It is cut short where the next audit starts.
fn query_tokens<'t>(
    rest: &'t [TokenWithSpan],
    following: &mut impl Iterator<Item = &'t [TokenWithSpan]>,
) -> Vec<TokenWithSpan> {
    let mut query = Vec::new();
    let first = (!rest.is_empty()).then_some(rest);
    for statement in first.into_iter().chain(following) {
        if !starts_with_word(statement, "audit") {
            query.extend_from_slice(statement);
        }
        if !macros::is_call(statement, "def") {
            break;
        }
    }
    query
}

/// A standalone audit runs on a schedule of its own, so it becomes a model: a view of the rows that
/// fail it.
pub fn standalone_audit(
    audit: &AuditDefinition,
    header: &Fragment,
    defaults: &Defaults,
) -> Result<Model> {
    const SHARED: [&str; 9] = [
        "name",
        "cron",
        "cron_tz",
        "interval_unit",
        "start",
        "end",
        "owner",
        "tags",
        "depends_on",
    ];
    let tokens = header.tokens(audit.dialect.syntax())?;
    let given = split(block(&tokens, "AUDIT")?.0, &Token::Comma).into_iter();
    let given: Vec<_> = given
        .filter(|property| SHARED.iter().any(|name| starts_with_word(property, name)))
        .collect();
    let given = expand_header(&given, &defaults.variables, audit.dialect);
    let builder = given
        .and_then(|given| read_header(header, &given, tokens[0].span, defaults))
        .map_err(|error| header.locate(error))?;
    let Model {
        name,
        cron,
        unit,
        start,
        end,
        tags,
        depends_on,
        labels,
        ..
    } = builder.model;
    let gap = "\n".repeat(
        audit
            .query
            .line
            .saturating_sub(header.line + header.text.matches('\n').count()),
    );
    let definition = Fragment {
        text: format!("{};{gap}{}", header.text, audit.query.text),
        ..header.clone()
    };
    Ok(Model {
        query: Some(audit.query.clone()),
        variables: macros::used(
            macros::mentioned(&audit.query.tokens(audit.dialect.syntax())?),
            &defaults.variables,
        ),
        audits: vec![audit.of_own_rows(header.line)],
        cron,
        unit,
        start,
        end,
        tags,
        depends_on,
        labels,
        ..Model::new(name, Kind::Audit, audit.dialect, definition)
    })
}

fn has_matching_brackets(tokens: &[TokenWithSpan]) -> bool {
    let mut depth = 0;
    for token in tokens {
        depth += nesting(&token.token);
        if depth < 0 {
            return false;
        }
    }
    depth == 0
}
