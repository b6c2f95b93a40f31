//! The SQL that we write for merges, audits and checks. It is parsed by `OWN_SYNTAX`, whatever the
//! model's dialect is.
//!
//! A user's expression, such as a key or a condition, stands in it as a placeholder. That is parsed
//! on its own by the user's dialect, and put into the syntax tree. The whole is then bound in that
//! dialect, so values compare as the model's do.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, Value, VisitMut, VisitorMut};

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::sql::{
    OWN_SYNTAX, Tokens, name_cast_columns, parse_expression, parse_query, tokenize, written,
};

const PLACEHOLDER_PREFIX: &str = "vulcan_sql_";

/// The placeholder for an expression in the user's dialect: a plain name, which holds the text in
/// hexadecimal.
pub fn user_sql(expression: &str) -> String {
    format!("{PLACEHOLDER_PREFIX}{}", hex::encode(expression))
}

fn expression_in(placeholder: &str) -> Option<String> {
    String::from_utf8(hex::decode(placeholder.strip_prefix(PLACEHOLDER_PREFIX)?).ok()?).ok()
}

/// How the user's expressions are read.
pub struct UserSql<'a> {
    pub dialect: Dialect,
    /// May expand macros.
    pub tokenize: &'a dyn Fn(&str) -> Result<Tokens>,
}

impl UserSql<'_> {
    /// Parses our own SQL, and fills in its placeholders.
    pub fn parse(self, sql: &str) -> Result<Query> {
        self.parse_tokens(tokenize(sql, &OWN_SYNTAX)?)
    }

    pub fn parse_tokens(mut self, tokens: Tokens) -> Result<Query> {
        let mut query = parse_query(tokens, &OWN_SYNTAX)?;
        if let ControlFlow::Break(error) = query.visit(&mut self) {
            return Err(error);
        }
        name_cast_columns(&mut query);
        Ok(query)
    }

    fn fill_in(&self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Identifier(name) if let Some(sql) = expression_in(&name.value) => {
                *expr = parse_expression((self.tokenize)(&sql)?, self.dialect.syntax())?;
            }
            // A macro has made a label of the placeholder.
            Expr::Value(literal)
                if let Value::SingleQuotedString(text) = &literal.value
                    && let Some(sql) = expression_in(text) =>
            {
                literal.value = Value::SingleQuotedString(label(&(self.tokenize)(&sql)?));
            }
            // `x IN (placeholder)`, where that was a query.
            Expr::InList {
                expr: value,
                list,
                negated,
            } if let [Expr::Subquery(query)] = &list[..] => {
                *expr = Expr::InSubquery {
                    expr: value.clone(),
                    subquery: query.clone(),
                    negated: *negated,
                };
            }
            _ => {}
        }
        Ok(())
    }
}

impl VisitorMut for UserSql<'_> {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match self.fill_in(expr) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        }
    }
}

fn label(tokens: &Tokens) -> String {
    match &tokens[..] {
        [only] if let sqlparser::tokenizer::Token::Word(word) = &only.token => word.value.clone(),
        _ => written(tokens),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(sql: &str, dialect: Dialect) -> Result<String> {
        let tokenize = |sql: &str| tokenize(sql, dialect.syntax());
        UserSql {
            dialect,
            tokenize: &tokenize,
        }
        .parse(sql)
        .map(|query| query.to_string())
    }

    #[test]
    fn our_sql_needs_nothing_of_the_dialect() {
        let sql = format!(
            "SELECT * EXCLUDE (a) FROM t WHERE {}",
            user_sql("j ? 'key'")
        );
        assert_eq!(
            parsed(&sql, Dialect::Postgres).unwrap(),
            "SELECT * EXCLUDE (a) FROM t WHERE j ? 'key'"
        );
    }

    #[test]
    fn a_users_expression_has_only_the_syntax_of_its_dialect() {
        let sql = format!("SELECT {}", user_sql("[x FOR x IN l]"));
        assert!(parsed(&sql, Dialect::DuckDb).is_ok());
        assert!(parsed(&sql, Dialect::Postgres).is_err());
    }

    #[test]
    fn a_users_expression_cannot_reach_into_our_sql() {
        let sql = format!("SELECT * FROM t WHERE ({}) AND b", user_sql("a) OR (TRUE"));
        assert!(parsed(&sql, Dialect::DuckDb).is_err());
    }
}
