//! PostgreSQL's functions and types about its catalog, each written out as plain SQL.

use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query,
    SelectItem, SetExpr, Value, VisitMut, VisitorMut, visit_expressions_mut,
};
use sqlparser::tokenizer::Token;

use super::tables::{CLASS_OID, PAGE_BYTES};
use super::{CATALOG, DIALECT, PUBLIC, PgCatalog};
use crate::engine::{WIRE_TYPES, WireType};
use crate::error::{Code, Error, Result};
use crate::sql::{Tokens, parse_expression, quote_text, tokenize, word};

/// Each describes something that is not here.
const NULL_TEXT: &str = "pg_get_expr pg_get_constraintdef pg_get_indexdef pg_get_partkeydef \
    pg_get_ruledef pg_get_triggerdef pg_get_serial_sequence shobj_description \
    pg_tablespace_location";

/// Drops each `pg_catalog.`, and the default collation, neither of which changes a meaning here.
pub fn without_qualifiers(tokens: Tokens) -> Tokens {
    let is = |token: &Token, name: &str| {
        matches!(
            token,
            Token::Word(word) if word.value.eq_ignore_ascii_case(name)
        )
    };
    let mut kept = Tokens::new();
    for token in tokens {
        kept.push(token);
        match &kept[..] {
            [.., schema, dot] if dot.token == Token::Period && is(&schema.token, CATALOG) => {
                kept.truncate(kept.len() - 2)
            }
            [.., collate, name] if is(&collate.token, "collate") && is(&name.token, "default") => {
                kept.truncate(kept.len() - 2)
            }
            [.., name, open, operator, close]
                if is(&name.token, "operator")
                    && (&open.token, &close.token) == (&Token::LParen, &Token::RParen)
                    && word(operator).is_none() =>
            {
                let operator = operator.clone();
                kept.splice(kept.len() - 4.., [operator]);
            }
            _ => {}
        }
    }
    kept
}

struct Replacer<'c, 'a>(&'c PgCatalog<'a>);

impl VisitorMut for Replacer<'_, '_> {
    type Break = Error;

    /// A call keeps giving its name to its column.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let SetExpr::Select(select) = &mut *query.body else {
            return ControlFlow::Continue(());
        };
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Some((name, arguments)) = as_call(expr)
                && matches!(self.0.replacement_sql(&name, &arguments), Ok(Some(_)))
            {
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias: Ident::new(name),
                };
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let Some((name, arguments)) = as_call(expr) else {
            return ControlFlow::Continue(());
        };
        match self
            .0
            .replacement_sql(&name, &arguments)
            .and_then(|sql| sql.map(|sql| with_arguments(&sql, &arguments)).transpose())
        {
            Ok(Some(replacement)) => *expr = replacement,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

/// A cast to a type of the catalog counts as a call of the type's name.
fn as_call(expr: &Expr) -> Option<(String, Vec<Expr>)> {
    let unnamed = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    match expr {
        Expr::Identifier(Ident {
            value,
            quote_style: None,
            ..
        }) => {
            let name = value.to_lowercase();
            [
                "current_schema",
                "current_catalog",
                "current_user",
                "session_user",
            ]
            .contains(&&*name)
            .then_some((name, vec![]))
        }
        Expr::Function(call) => {
            let listed = if let FunctionArguments::List(list) = &call.args {
                &list.args[..]
            } else {
                &[]
            };
            let name = call.name.to_string().to_lowercase();
            let is_of_catalog = ["pg_", "current_", "has_", "to_reg"]
                .iter()
                .any(|start| name.starts_with(start))
                || name.ends_with("_description")
                || ["version", "format_type", "session_user", "user"].contains(&&*name);
            if !is_of_catalog {
                return None;
            }
            Some((name, listed.iter().map(unnamed).collect::<Option<_>>()?))
        }
        Expr::Cast {
            expr,
            data_type: data_type @ (DataType::Regclass | DataType::Custom(..) | DataType::Array(_)),
            ..
        } => Some((
            data_type.to_string().to_lowercase().replace('"', ""),
            vec![(**expr).clone()],
        )),
        _ => None,
    }
}

fn literal(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(value) => {
            if let Value::SingleQuotedString(text) = &value.value {
                Some(text)
            } else {
                None
            }
        }
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => literal(inner),
        _ => None,
    }
}

/// Types are not known yet, but this is how tools put a table's name together.
fn is_computed_text(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => is_computed_text(inner),
        _ => matches!(
            expr,
            Expr::Function(_)
                | Expr::BinaryOp {
                    op: BinaryOperator::StringConcat,
                    ..
                }
        ),
    }
}

fn with_arguments(sql: &str, arguments: &[Expr]) -> Result<Expr> {
    let mut replacement = parse_expression(tokenize(sql, DIALECT.syntax())?, DIALECT.syntax())
        .map_err(Error::unplaced)?;
    let _: ControlFlow<()> = visit_expressions_mut(&mut replacement, |expr| {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
            && let Some(argument) = name[1..]
                .parse()
                .ok()
                .and_then(|number: usize| arguments.get(number - 1))
        {
            *expr = Expr::Nested(argument.clone().into());
        }
        ControlFlow::Continue(())
    });
    Ok(Expr::Nested(replacement.into()))
}

impl PgCatalog<'_> {
    pub(super) fn replace_functions(&self, query: &mut Query) -> Result<()> {
        query
            .visit(&mut Replacer(self))
            .break_value()
            .map_or(Ok(()), Err)
    }

    /// SQL in which `$1` and `$2` stand for the arguments.
    fn replacement_sql(&self, name: &str, arguments: &[Expr]) -> Result<Option<String>> {
        let text = |text: &str| format!("CAST({} AS TEXT)", quote_text(text));

        Ok(Some(
            match (name, arguments.first().and_then(literal), arguments.len()) {
                ("version", _, 0) => text(&format!(
                    "PostgreSQL 16.0 (vulcan {})",
                    env!("CARGO_PKG_VERSION")
                )),
                ("current_user" | "session_user" | "user" | "pg_get_userbyid", ..) => {
                    text(&self.client.user)
                }
                ("current_database" | "current_catalog", ..) => text(&self.client.database),
                ("current_schema", ..) => text(self.search_path().first().unwrap_or(&PUBLIC)),
                ("current_schemas", ..) => {
                    let path: Vec<String> =
                        self.search_path().into_iter().map(quote_text).collect();
                    format!("CAST(ARRAY[{}] AS TEXT[])", path.join(", "))
                }
                ("current_setting", Some(setting), _) => text(
                    &self
                        .setting(setting)
                        .ok_or_else(|| missing(Code::UnknownSetting, "setting", setting))?,
                ),
                ("pg_backend_pid", ..) => std::process::id().to_string(),
                ("pg_encoding_to_char", ..) => text("UTF8"),
                (
                    "pg_is_in_recovery" | "pg_relation_is_publishable" | "pg_is_other_temp_schema",
                    ..,
                ) => "false".to_owned(),
                ("pg_get_viewdef", ..) => text("-- A semantic model, defined in semantics/"),
                ("pg_my_temp_schema", ..) => "0".to_owned(),
                ("pg_table_is_visible", _, 1) => {
                    format!("$1 NOT IN ({})", self.hidden_oids().join(", "))
                }
                _ if name.starts_with("pg_") && name.ends_with("_is_visible") => "true".to_owned(),
                (_, _, count @ 1..) if name.starts_with("has_") && name.ends_with("_privilege") => {
                    format!("upper(${count}) ~ 'SELECT|USAGE|CONNECT'")
                }
                _ if NULL_TEXT.split(' ').any(|known| known == name) => {
                    "CAST(NULL AS TEXT)".to_owned()
                }
                _ => return self.lookup_sql(name, arguments),
            },
        ))
    }

    /// The same for the functions and casts that look up a table, a schema or a type.
    fn lookup_sql(&self, name: &str, arguments: &[Expr]) -> Result<Option<String>> {
        let oid = |found: Option<i32>| {
            found.map_or("CAST(NULL AS INTEGER)".to_owned(), |oid| oid.to_string())
        };
        Ok(Some(
            match (name, arguments.first().and_then(literal), arguments.len()) {
                ("obj_description", _, 1..) => description("0"),
                ("col_description", _, 2) => description("$2"),
                (
                    "pg_table_size" | "pg_relation_size" | "pg_total_relation_size",
                    Some(table),
                    1,
                ) => table_size(&self.require_table(table)?.to_string()),
                ("pg_table_size" | "pg_relation_size" | "pg_total_relation_size", _, 1) => {
                    table_size("$1")
                }
                ("pg_database_size", ..) => self.database_size().to_string(),
                ("pg_size_pretty", _, 1) => {
                    "CASE WHEN $1 < 10485760 THEN $1 / 1024 || ' kB' ELSE $1 / 1048576 || ' MB' END"
                        .to_owned()
                }
                ("format_type", _, 2) => type_name_with_modifier(),
                ("to_regclass", Some(table), 1) => oid(self.oid_of_table(table)),
                ("to_regtype", Some(name), 1) => oid(oid_of_type(name)),
                // As in PostgreSQL, a name gives an oid, and an oid shows as its name.
                ("regclass", Some(table), 1) => self.require_table(table)?.to_string(),
                ("regtype", Some(name), 1) => oid(Some(
                    oid_of_type(name).ok_or_else(|| missing(Code::NotFound, "type", name))?,
                )),
                ("regnamespace", Some(name), 1) => self
                    .listing()
                    .schemas
                    .get(name)
                    .ok_or_else(|| missing(Code::NotFound, "schema", name))?
                    .to_string(),
                ("regclass" | "to_regclass", _, 1)
                    if name == "to_regclass" || is_computed_text(&arguments[0]) =>
                {
                    self.oid_of_computed_name()
                }
                ("regclass", _, 1) => looked_up("pg_class", "relname", "$1"),
                ("regnamespace", _, 1) => looked_up("pg_namespace", "nspname", "$1"),
                ("regtype", _, 1) => type_name(),
                ("oid", _, 1) => "CAST($1 AS INTEGER)".to_owned(),
                ("oid[]", _, 1) => "CAST($1 AS INTEGER[])".to_owned(),
                ("regproc" | "char", _, 1) => "CAST($1 AS TEXT)".to_owned(),
                _ => return Ok(None),
            },
        ))
    }

    /// SQL for the oid of the table that the text `$1` names.
    fn oid_of_computed_name(&self) -> String {
        let arm = |table: &super::PgRelation| {
            format!(
                "WHEN {} THEN {} ",
                quote_text(&format!("{}.{}", table.schema, table.name)),
                table.oid
            )
        };
        let arms: String = self.listing().relations.iter().map(arm).collect();
        format!("CASE replace($1, '\"', '') {arms}WHEN NULL THEN 0 END")
    }

    fn database_size(&self) -> u64 {
        let relations = self.listing().relations.iter();
        relations.map(|table| table.bytes).sum()
    }

    fn require_table(&self, name: &str) -> Result<i32> {
        self.oid_of_table(name)
            .ok_or_else(|| missing(Code::UnknownTable, "table", name))
    }

    /// The oids of the tables that their bare name does not find, and 0, so that the list is never
    /// empty.
    fn hidden_oids(&self) -> Vec<String> {
        let path = self.search_path();
        let hidden = self.listing().relations.iter().filter(|relation| {
            !self.client.lists_all
                && self.schema_among(&path, &relation.name).as_ref() != Some(&relation.schema)
        });
        hidden
            .map(|relation| relation.oid)
            .chain([0])
            .map(|oid| oid.to_string())
            .collect()
    }

    fn oid_of_table(&self, written: &str) -> Option<i32> {
        let name = written.replace('"', "").to_lowercase();
        let (schema, table) = match name.rsplit_once('.') {
            Some((schema, table)) => (schema.to_owned(), table),
            None if name.starts_with(|ch: char| ch.is_ascii_digit()) => return name.parse().ok(),
            None => (self.schema_of(&name)?, &*name),
        };
        if schema == CATALOG {
            // Only tables and their columns have descriptions, so no other part of the catalog is
            // ever looked for.
            return Some(if table == "pg_class" { CLASS_OID } else { 0 });
        }
        let mut relations = self.listing().relations.iter();
        relations
            .find(|relation| relation.schema == schema && relation.name == table)
            .map(|relation| relation.oid)
    }
}

fn missing(code: Code, what: &str, name: &str) -> Error {
    Error::new(code, format!("there is no {what} `{name}`"))
}

fn oid_of_type(name: &str) -> Option<i32> {
    let found = WIRE_TYPES
        .into_iter()
        .find(|(wire, _, spelled)| [wire.name(), spelled].contains(&&*name.to_lowercase()));
    found.map(|(wire, ..)| wire.oid() as i32)
}

fn type_name() -> String {
    let arm = |(one, array, name): (WireType, WireType, &str)| {
        format!(
            "WHEN {} THEN '{name}' WHEN {} THEN '{name}[]' ",
            one.oid(),
            array.oid()
        )
    };
    format!("CASE $1 {}END", WIRE_TYPES.map(arm).concat())
}

/// SQL for the name of the type `$1`, with the precision and scale that `$2` gives a NUMERIC.
fn type_name_with_modifier() -> String {
    format!(
        "CASE WHEN $1 = {} AND $2 >= 4 \
         THEN 'numeric(' || ($2 - 4) / 65536 || ',' || ($2 - 4) % 65536 || ')' ELSE {} END",
        WireType::NUMERIC.oid(),
        type_name()
    )
}

fn table_size(oid: &str) -> String {
    looked_up("pg_class", &format!("relpages * {PAGE_BYTES}"), oid)
}

/// Its names are odd, so that they cannot capture one in an argument.
fn looked_up(table: &str, value: &str, oid: &str) -> String {
    let rows = format!("(SELECT oid, {value} FROM {CATALOG}.{table})");
    format!(
        r##"(SELECT max("#value") FROM {rows} AS "#" ("#oid", "#value") WHERE "#oid" = {oid})"##
    )
}

fn description(position: &str) -> String {
    let columns = r##"("#oid", "#class", "#position", "#text")"##;
    format!(
        r##"(SELECT max("#text") FROM {CATALOG}.pg_description AS "#" {columns}
            WHERE "#oid" = $1 AND "#position" = {position})"##
    )
}
