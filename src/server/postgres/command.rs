//! Tells a client's queries from the statements about its session.

use pgwire::error::PgWireResult;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::sql_error;
use crate::dialect::Dialect;
use crate::server::MAX_BODY_BYTES;
use crate::sql::{Fragment, spell, split};

const MAX_STATEMENTS: usize = 1000;
/// Answers asyncpg's walk through nested types, of which there are only arrays here.
const ARRAY_TYPES: &str = "SELECT oid, 'pg_catalog' AS ns, typname AS name, 'b'::bytea AS kind, \
    NULL AS basetype,
    typelem AS elemtype, NULL AS elemtype_name, ','::bytea AS elemdelim, NULL AS range_subtype, \
      NULL AS attrtypoids
    FROM pg_catalog.pg_type WHERE oid = ANY($1::oid[])";

#[derive(Clone, Debug)]
pub enum ClientCommand {
    /// Or any statement that is not known here, which the service then refuses.
    Query(String),
    Begin,
    /// With its tag.
    End(&'static str),
    /// `None` is the default.
    Set {
        name: String,
        value: Option<Vec<String>>,
        is_local: bool,
    },
    ResetAll(&'static str),
    Show(String),
    Deallocate(String),
    /// It has nothing to do where nothing is written.
    NoOp(&'static str),
}

pub fn parse(sql: &str) -> PgWireResult<Vec<ClientCommand>> {
    let text = Fragment::whole("query", sql);
    let too_long = |what: &str| sql_error("54000", format!("the SQL has more than {what}"));
    if sql.len() > MAX_BODY_BYTES {
        return Err(too_long("1 MiB"));
    }
    let tokens = text.tokens(Dialect::Postgres.syntax())?;
    let statements: Vec<_> = split(&tokens, &Token::SemiColon)
        .into_iter()
        .filter(|tokens| !tokens.is_empty())
        .collect();
    if statements.len() > MAX_STATEMENTS {
        return Err(too_long(&format!("{MAX_STATEMENTS} statements")));
    }
    let command = |tokens| {
        Ok(session_command(tokens)?
            .unwrap_or_else(|| ClientCommand::Query(text.part(tokens).text.trim().to_owned())))
    };
    statements.into_iter().map(command).collect()
}

fn session_command(tokens: &[TokenWithSpan]) -> PgWireResult<Option<ClientCommand>> {
    let words = words_of(tokens);
    let mut words: Vec<&str> = words.iter().map(String::as_str).collect();
    let is_local = words.starts_with(&["set", "local"]);
    if is_local || words.starts_with(&["set", "session"]) {
        words.remove(1);
    }
    let set = |name: &str, values: &[&str]| {
        let value = (!["default"].eq(values))
            .then(|| values.iter().map(|value| (*value).to_owned()).collect());
        ClientCommand::Set {
            name: name.to_lowercase(),
            value,
            is_local,
        }
    };

    Ok(Some(match &words[..] {
        ["begin", modes @ ..] | ["start", "transaction", modes @ ..] => {
            check_isolation_level(modes)?;
            ClientCommand::Begin
        }
        ["set", "transaction" | "characteristics", modes @ ..] => {
            check_isolation_level(modes)?;
            ClientCommand::NoOp("SET")
        }
        ["commit" | "end", ..] => ClientCommand::End("COMMIT"),
        ["rollback", rest @ ..] if rest.contains(&"to") => ClientCommand::NoOp("ROLLBACK"),
        ["rollback" | "abort", ..] => ClientCommand::End("ROLLBACK"),
        ["savepoint", _] => ClientCommand::NoOp("SAVEPOINT"),
        ["release", ..] => ClientCommand::NoOp("RELEASE"),
        ["set", "role", "none"] => ClientCommand::NoOp("SET"),
        ["close", "all"] => ClientCommand::NoOp("CLOSE CURSOR ALL"),
        ["unlisten", _] => ClientCommand::NoOp("UNLISTEN"),
        ["set", "time", "zone", values @ ..] => set("timezone", values),
        ["set", "names", values @ ..] => set("client_encoding", values),
        ["set", name, "to" | "=", values @ ..] => set(name, values),
        ["reset", "all"] => ClientCommand::ResetAll("RESET"),
        ["discard", "all"] => ClientCommand::ResetAll("DISCARD ALL"),
        ["reset", name] => set(name, &["default"]),
        ["show", "time", "zone"] => ClientCommand::Show("timezone".to_owned()),
        ["show", "transaction", "isolation", "level"] => {
            ClientCommand::Show("transaction_isolation".to_owned())
        }
        ["show", "all"] => ClientCommand::Query(
            "SELECT name, setting FROM pg_catalog.pg_settings ORDER BY 1".to_owned(),
        ),
        ["with", "recursive", "typeinfo_tree", ..] => ClientCommand::Query(ARRAY_TYPES.to_owned()),
        ["show", name] => ClientCommand::Show(name.to_lowercase()),
        ["deallocate", .., name] => ClientCommand::Deallocate((*name).to_owned()),
        ["declare" | "fetch" | "copy" | "prepare" | "explain", ..] => {
            let verb = words[0].to_uppercase();
            let message = format!("{verb} is not supported: send the query itself");
            return Err(sql_error("0A000", message));
        }
        _ => return Ok(None),
    }))
}

/// The tokens as text, without quotes and commas.
fn words_of(tokens: &[TokenWithSpan]) -> Vec<String> {
    let text = |token: &TokenWithSpan| match &token.token {
        Token::SingleQuotedString(text) => text.clone(),
        Token::Word(word) if word.quote_style.is_some() => word.value.clone(),
        other => spell(other),
    };
    tokens
        .iter()
        .filter(|token| token.token != Token::Comma)
        .map(text)
        .collect()
}

fn check_isolation_level(modes: &[&str]) -> PgWireResult<()> {
    if modes.contains(&"serializable") || modes.contains(&"repeatable") {
        return Err(sql_error(
            "0A000",
            "the only isolation level is READ COMMITTED: each query sees the last commit",
        ));
    }
    Ok(())
}
