//! The grammar of DuckDB and PostgreSQL, where sqlparser's differs: precedence, and forms that it
//! lacks.
//!
//! DuckDB's grammar descends from PostgreSQL's, so the two share their precedence.

use std::any::TypeId;

use sqlparser::ast::*;
use sqlparser::dialect::{DuckDbDialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token};

use crate::sql::Syntax;
use crate::sql::token_runs::{is_word, nesting};

type Parsed<T = Expr> = Result<T, ParserError>;

#[derive(Debug)]
pub struct Grammar(pub &'static Syntax);

/// Answers sqlparser's questions: those after `always` with yes, and the others by a rule of
/// `Syntax`.
macro_rules! supports {
    (always: $($always:ident),*; $($rule:ident: $($question:ident),*;)*) => {
        $(fn $always(&self) -> bool { true })*
        $($(fn $question(&self) -> bool { self.0.$rule })*)*
    };
}

impl sqlparser::dialect::Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        self.0.parser.type_id()
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        PostgreSqlDialect {}.is_identifier_start(ch)
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        PostgreSqlDialect {}.is_identifier_part(ch)
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        PostgreSqlDialect {}.is_reserved_for_identifier(keyword)
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        let starts_clause = [Keyword::WINDOW, Keyword::QUALIFY].contains(keyword);
        !starts_clause && DuckDbDialect {}.is_column_alias(keyword, parser)
    }

    // PostgreSQL has no `{key: value}`, but the options of `read_csv` need it.
    supports!(
        always: supports_filter_during_aggregation, supports_group_by_expr,
            supports_bitwise_shift_operators, supports_named_fn_args_with_assignment_operator,
            supports_dictionary_syntax, allow_extract_custom, allow_extract_single_quotes,
            supports_array_typedef_with_brackets, supports_notnull_operator,
            supports_comma_separated_trim, supports_select_expr_star,
            supports_window_clause_named_window_reference, supports_trailing_commas;
        nested_values: support_map_literal_syntax, supports_map_literal_with_angle_brackets;
        from_first: supports_from_first_select, supports_values_as_table_factor;
        column_selectors: supports_order_by_all, supports_select_wildcard_exclude,
            supports_select_wildcard_replace, supports_select_wildcard_rename;
        short_aggregate_modifiers: supports_window_function_null_treatment_arg;
        duckdb_operators: supports_factorial_operator;
        empty_select_list: supports_empty_projections;
    );

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            // A subscript is any expression up to its colon.
            Precedence::Colon => 1,
            other => PostgreSqlDialect {}.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        let precedence = match &parser.peek_token_ref().token {
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk => Precedence::PgOther,
            Token::DoubleTilde | Token::DoubleTildeAsterisk => Precedence::PgOther,
            Token::ExclamationMarkDoubleTilde | Token::ExclamationMarkDoubleTildeAsterisk => {
                Precedence::PgOther
            }
            word if is_word(word, "isnull") => Precedence::Is,
            word if self.0.duckdb_operators && is_word(word, "glob") => Precedence::Like,
            _ => return PostgreSqlDialect {}.get_next_precedence(parser),
        };
        Some(Ok(self.prec_value(precedence)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        if let Err(stopped) = super::limits::count_try() {
            return Some(Err(stopped));
        }
        let first = &parser.peek_token_ref().token;
        let second = &parser.peek_nth_token_ref(1).token;
        match first {
            Token::Minus => {
                parser.advance_token();
                // A sign binds tighter than `^`, so -2 ^ 2 is 4.
                let operand = parser.parse_subexpr(self.prec_value(Precedence::AtTz));
                Some(operand.map(|operand| Expr::UnaryOp {
                    op: UnaryOperator::Minus,
                    expr: Box::new(operand),
                }))
            }
            word if is_word(word, "interval")
                && !matches!(
                    second,
                    Token::SingleQuotedString(_) | Token::Number(..) | Token::LParen
                ) =>
            {
                Some(parser.parse_identifier().map(Expr::Identifier))
            }
            Token::LParen
                if self.0.from_first && is_word(second, "from")
                    || is_word(second, "values")
                        && parser.peek_nth_token_ref(2).token == Token::LParen =>
            {
                Some(subquery(parser).map(Expr::Subquery))
            }
            Token::LBracket if self.0.lambdas && is_comprehension(parser) => {
                Some(comprehension(parser))
            }
            word if self.0.lambdas
                && is_word(word, "lambda")
                && matches!(second, Token::Word(_)) =>
            {
                match parser.peek_nth_token_ref(2).token {
                    Token::Colon | Token::Comma => parser.maybe_parse(lambda).transpose(),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed> {
        self.infix(parser, left, precedence).transpose()
    }
}

impl Grammar {
    fn infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Parsed<Option<Expr>> {
        let left = || Box::new(left.clone());
        let op = match &parser.peek_token().token {
            Token::Overlap => BinaryOperator::PGOverlap,
            Token::CaretAt => BinaryOperator::PGStartsWith,
            word if is_word(word, "glob") => BinaryOperator::Custom("GLOB".to_owned()),
            word if is_word(word, "isnull") => {
                parser.advance_token();
                return Ok(Some(Expr::IsNull(left())));
            }
            // sqlparser would take all the rest, with any AND, as the right side.
            _ if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) => {
                return Ok(Some(Expr::IsDistinctFrom(
                    left(),
                    Box::new(parser.parse_subexpr(precedence)?),
                )));
            }
            _ if parser.parse_keywords(&[
                Keyword::IS,
                Keyword::NOT,
                Keyword::DISTINCT,
                Keyword::FROM,
            ]) =>
            {
                return Ok(Some(Expr::IsNotDistinctFrom(
                    left(),
                    Box::new(parser.parse_subexpr(precedence)?),
                )));
            }
            _ => return self.negatable(parser, &left, precedence),
        };
        parser.advance_token();
        Ok(Some(Expr::BinaryOp {
            left: left(),
            op,
            right: Box::new(parser.parse_subexpr(precedence)?),
        }))
    }

    /// `IN list`, `BETWEEN SYMMETRIC` and `LIKE ANY`, each with or without NOT.
    fn negatable(
        &self,
        parser: &mut Parser,
        left: &dyn Fn() -> Box<Expr>,
        precedence: u8,
    ) -> Parsed<Option<Expr>> {
        let negated = is_word(&parser.peek_token_ref().token, "not");
        let [first, second] =
            [0, 1].map(|ahead| parser.peek_nth_token(ahead + usize::from(negated)).token);
        let skip = |parser: &mut Parser, count: usize| {
            for _ in 0..count + usize::from(negated) {
                parser.advance_token();
            }
        };
        let test = if self.0.duckdb_operators && is_word(&first, "in") && second != Token::LParen {
            skip(parser, 1);
            Expr::BinaryOp {
                left: left(),
                op: BinaryOperator::Custom("IN".to_owned()),
                right: Box::new(parser.parse_subexpr(precedence)?),
            }
        } else if is_word(&first, "in")
            && second == Token::LParen
            && starts_with_subquery(parser, 2 + usize::from(negated))
        {
            skip(parser, 2);
            let list = parser.parse_comma_separated(Parser::parse_expr)?;
            parser.expect_token(&Token::RParen)?;
            Expr::InList {
                expr: left(),
                list,
                negated: false,
            }
        } else if is_word(&first, "between") && is_word(&second, "symmetric") {
            skip(parser, 2);
            between_symmetric(parser, left(), precedence)?
        } else if (is_word(&first, "like") || is_word(&first, "ilike"))
            && ["any", "some", "all"]
                .iter()
                .any(|word| is_word(&second, word))
        {
            skip(parser, 2);
            return quantified_like(parser, left(), like_operator(&first, negated), &second)
                .map(Some);
        } else {
            return Ok(None);
        };
        let test = Expr::Nested(Box::new(test));
        Ok(Some(if negated {
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr: Box::new(test),
            }
        } else {
            test
        }))
    }
}

/// Parses the bounds of `subject BETWEEN SYMMETRIC`, and tests them in either order.
fn between_symmetric(parser: &mut Parser, subject: Box<Expr>, precedence: u8) -> Parsed {
    let one = Box::new(parser.parse_subexpr(precedence)?);
    parser.expect_keyword_is(Keyword::AND)?;
    let other = Box::new(parser.parse_subexpr(precedence)?);
    let between = |expr, low, high| {
        Box::new(Expr::Between {
            expr,
            negated: false,
            low,
            high,
        })
    };
    Ok(Expr::BinaryOp {
        left: between(subject.clone(), one.clone(), other.clone()),
        op: BinaryOperator::Or,
        right: between(subject, other, one),
    })
}

/// `word` is LIKE or ILIKE.
fn like_operator(word: &Token, negated: bool) -> BinaryOperator {
    match (is_word(word, "like"), negated) {
        (true, false) => BinaryOperator::PGLikeMatch,
        (true, true) => BinaryOperator::PGNotLikeMatch,
        (false, false) => BinaryOperator::PGILikeMatch,
        (false, true) => BinaryOperator::PGNotILikeMatch,
    }
}

/// Parses the patterns after `left LIKE ANY`. `quantifier` is ANY, SOME or ALL.
fn quantified_like(
    parser: &mut Parser,
    left: Box<Expr>,
    compare_op: BinaryOperator,
    quantifier: &Token,
) -> Parsed {
    let right = Box::new(parser.parse_prefix()?);
    if is_word(quantifier, "all") {
        Ok(Expr::AllOp {
            left,
            compare_op,
            right,
        })
    } else {
        Ok(Expr::AnyOp {
            left,
            compare_op,
            right,
            is_some: false,
        })
    }
}

fn subquery(parser: &mut Parser) -> Parsed<Box<Query>> {
    parser.expect_token(&Token::LParen)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen)?;
    Ok(query)
}

fn lambda_of(names: &[Ident], body: Expr) -> Expr {
    let params = names
        .iter()
        .map(|name| LambdaFunctionParameter {
            name: name.clone(),
            data_type: None,
        })
        .collect();
    Expr::Lambda(LambdaFunction {
        params: OneOrManyWithParens::Many(params),
        body: Box::new(body),
        syntax: LambdaSyntax::Arrow,
    })
}

/// `lambda x, i: body`
fn lambda(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_token(&Token::Colon)?;
    Ok(lambda_of(&names, parser.parse_expr()?))
}

/// Whether something in parentheses and then a comma lie this far ahead. sqlparser would take that
/// for one query.
fn starts_with_subquery(parser: &Parser, ahead: usize) -> bool {
    let start = parser.index() + ahead;
    let mut depth = 0;
    let end = (start..).find(|index| {
        depth += nesting(&parser.token_at(*index).token);
        depth <= 0 || parser.token_at(*index).token == Token::EOF
    });
    is_word(&parser.token_at(start + 1).token, "select")
        && end.is_some_and(|end| end > start && parser.token_at(end + 1).token == Token::Comma)
}

fn is_comprehension(parser: &Parser) -> bool {
    let mut depth = 0;
    for index in parser.index() + 1.. {
        match &parser.token_at(index).token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace if depth > 0 => depth -= 1,
            Token::RBracket | Token::Comma if depth == 0 => break,
            Token::EOF => break,
            word if depth == 0 && is_word(word, "for") => return true,
            _ => {}
        }
    }
    false
}

/// `[body FOR x IN list IF test]`, as the list functions that it stands for.
fn comprehension(parser: &mut Parser) -> Parsed {
    let span = parser.expect_token(&Token::LBracket)?.span;
    let body = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::FOR)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_keyword_is(Keyword::IN)?;
    let mut list = parser.parse_expr()?;
    if parser.parse_keyword(Keyword::IF) {
        let test = parser.parse_expr()?;
        if names.len() > 1 {
            // The index counts the elements that are left out too.
            parser.expect_token(&Token::RBracket)?;
            let body = call("if", span, [test.clone(), body, Expr::value(Value::Null)]);
            let each = |body| {
                call(
                    "list_transform",
                    span,
                    [list.clone(), lambda_of(&names, body)],
                )
            };
            return Ok(call("list_where", span, [each(body), each(test)]));
        }
        list = call("list_filter", span, [list, lambda_of(&names, test)]);
    }
    parser.expect_token(&Token::RBracket)?;
    Ok(call(
        "list_transform",
        span,
        [list, lambda_of(&names, body)],
    ))
}

fn call(name: &str, span: Span, args: impl IntoIterator<Item = Expr>) -> Expr {
    let args = args
        .into_iter()
        .map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)))
        .collect();
    Expr::Function(Function {
        name: vec![Ident::with_span(span, name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
