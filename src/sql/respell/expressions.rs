//! Respells single words and operators, such as `**` as `^` and `x -> x + 1` as `lambda x: x + 1`.
//!
//! The syntax tree has no field for DuckDB's `ASOF JOIN`, so it travels as a join marked `global`.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use crate::sql::token_runs::{is_one_operator, is_word, nesting};
use crate::sql::{Syntax, Tokens};

/// The functions whose second argument is a lambda, where `->` is not the JSON operator.
const TAKE_LAMBDAS: &str = "list_transform array_transform list_apply array_apply apply \
    list_filter array_filter filter list_reduce array_reduce reduce";

/// Words that other dialects reserve, and that are plain names in DuckDB and PostgreSQL.
const FOREIGN_KEYWORDS: [Keyword; 19] = {
    use Keyword::*;
    [
        APPLY, CLUSTER, CONNECT, DISTRIBUTE, DIV, GLOBAL, MATCH, MEMBER, MINUS, OPEN, OPERATOR,
        OUTPUT, PREWHERE, REGEXP, RLIKE, SETTINGS, SORT, TOP, XOR,
    ]
};

/// The words that end an item of a select list.
const AFTER_SELECT_LIST: [&str; 12] = [
    "from",
    "where",
    "group",
    "having",
    "qualify",
    "window",
    "order",
    "limit",
    "offset",
    "union",
    "intersect",
    "except",
];

#[derive(Default)]
struct OpenBracket {
    /// The word before the bracket, in lower case.
    function: String,
    /// Which argument we are in. A chained call starts at 1.
    argument: usize,
    is_map_type: bool,
    in_type: bool,
}

struct Respeller<'a> {
    rest: &'a [TokenWithSpan],
    out: Tokens,
    brackets: Vec<OpenBracket>,
    syntax: &'static Syntax,
}

#[recursive::recursive]
pub fn respell(tokens: &[TokenWithSpan], syntax: &'static Syntax) -> Tokens {
    let mut respeller = Respeller {
        rest: tokens,
        out: Vec::with_capacity(tokens.len()),
        brackets: Vec::new(),
        syntax,
    };
    while !respeller.rest.is_empty() {
        respeller.step();
    }
    respeller.out
}

impl Respeller<'_> {
    fn ahead(&self, count: usize) -> &Token {
        self.rest
            .get(count)
            .map_or(&Token::EOF, |token| &token.token)
    }

    fn behind(&self, count: usize) -> &Token {
        self.out
            .iter()
            .nth_back(count)
            .map_or(&Token::EOF, |token| &token.token)
    }

    /// Puts `tokens` in the place of the next `count`.
    fn replace(&mut self, count: usize, tokens: impl IntoIterator<Item = Token>) {
        let span = self.rest[0].span;
        self.out.extend(
            tokens
                .into_iter()
                .map(|token| TokenWithSpan::new(token, span)),
        );
        self.rest = &self.rest[count..];
    }

    fn keep(&mut self, count: usize) {
        self.out.extend_from_slice(&self.rest[..count]);
        self.rest = &self.rest[count..];
    }

    /// Takes the next token, or the few that belong together.
    fn step(&mut self) {
        let syntax = self.syntax;
        let starts_argument = matches!(self.behind(0), Token::LParen | Token::Comma);
        let bracket = self.brackets.last();
        if syntax.lambdas && starts_argument && bracket.is_some_and(takes_lambda) && self.lambda() {
            return;
        }
        match (self.ahead(0), self.ahead(1)) {
            (Token::LParen, Token::RParen) if syntax.nested_values && self.is_after_type() => {
                self.replace(2, [])
            }
            (Token::LParen | Token::LBracket | Token::LBrace, _) => self.open(),
            (Token::RParen | Token::RBracket | Token::RBrace, _) => match self.brackets.pop() {
                Some(OpenBracket {
                    is_map_type: true, ..
                }) => self.replace(1, [Token::Gt]),
                _ => self.keep(1),
            },
            (Token::Comma, _) => {
                if let Some(bracket) = self.brackets.last_mut() {
                    bracket.argument += 1;
                }
                self.keep(1);
            }
            (Token::Word(_), _) => self.word(),
            _ => self.operator_or_literal(),
        }
    }

    fn operator_or_literal(&mut self) {
        let syntax = self.syntax;
        let touching = matches!(self.rest, [one, other, ..] if is_one_operator(one, other));
        match (self.ahead(0), self.ahead(1)) {
            // Anywhere else, `a = 1` in a call is a comparison.
            (Token::Eq, _) if self.is_after_file_option() => self.replace(1, [Token::Assignment]),
            (Token::Mul, Token::Mul) if syntax.duckdb_operators && touching => {
                self.replace(2, [Token::Caret])
            }
            (Token::EscapedStringLiteral(text), _) if syntax.duckdb_literals => {
                self.replace(1, [Token::SingleQuotedString(text.clone())])
            }
            (Token::Placeholder(mark), next) if syntax.question_mark_operators && mark == "?" => {
                match next {
                    Token::Pipe if touching => self.replace(2, [Token::QuestionPipe]),
                    Token::Ampersand if touching => self.replace(2, [Token::QuestionAnd]),
                    _ => self.replace(1, [Token::Question]),
                }
            }
            _ => self.keep(1),
        }
    }

    /// Whether the name of an option ends here, as `header` in `read_csv('a.csv', header = true)`.
    fn is_after_file_option(&self) -> bool {
        let reads_file = self.brackets.last().is_some_and(|bracket| {
            bracket.function.starts_with("read_") || bracket.function == "parquet_scan"
        });
        reads_file
            && matches!(
                (self.behind(1), self.behind(0)),
                (Token::Comma, Token::Word(_))
            )
    }

    /// Takes a word. The first arm that fits wins.
    fn word(&mut self) {
        let syntax = self.syntax;
        match (self.ahead(0), self.ahead(1)) {
            // `x.trim()` has none of the grammar of `trim(...)`.
            (Token::Word(word), Token::LParen)
                if syntax.method_calls && *self.behind(0) == Token::Period =>
            {
                self.replace(1, [plain_name(word)]);
            }
            // The parser would take these for ODBC's literals.
            (Token::Word(key), Token::Colon)
                if syntax.nested_values
                    && *self.behind(0) == Token::LBrace
                    && ["d", "t", "ts"].contains(&&*key.value) =>
            {
                self.replace(1, [Token::make_word(&key.value, Some('"'))]);
            }
            // The parser would take these for aliases.
            (word, _)
                if syntax.duckdb_literals
                    && is_word(self.behind(1), "interval")
                    && let Some(unit) = singular_unit(word) =>
            {
                self.replace(1, [Token::make_keyword(unit)]);
            }
            (word, Token::LParen)
                if syntax.nested_values
                    && is_word(word, "row")
                    && self.is_type_after(self.behind(0)) =>
            {
                self.replace(1, [Token::make_keyword("STRUCT")]);
            }
            (word, next)
                if syntax.asof_joins && is_word(word, "positional") && is_word(next, "join") =>
            {
                // It would be taken for an alias.
                self.keep(1);
                self.replace(0, [Token::Period]);
            }
            (word, next) if syntax.asof_joins && is_word(word, "asof") && starts_join(next) => {
                self.replace(1, [Token::make_keyword("GLOBAL")]);
            }
            (Token::Word(word), _) if syntax.standard_clauses && self.is_foreign_keyword(word) => {
                self.replace(1, [plain_name(word)]);
            }
            // DuckDB itself refuses this, but SQLMesh takes it, so projects have it.
            _ if syntax.column_selectors && self.is_except_after_star() => {
                self.replace(1, [Token::make_keyword("EXCLUDE")]);
            }
            (word, next)
                if syntax.standard_clauses && is_word(word, "array") && self.is_after_type() =>
            {
                match next {
                    Token::LBracket => self.replace(1, []),
                    _ => self.replace(1, [Token::LBracket, Token::RBracket]),
                }
            }
            (word, Token::SingleQuotedString(_))
                if syntax.duckdb_literals
                    && let Some(digits) = timestamp_digits(word) =>
            {
                self.replace(1, timestamp_type(digits));
            }
            // A hint that changes no result.
            (word, Token::LParen) if syntax.materialized_hints && is_word(word, "materialized") => {
                self.out.pop_if(|before| is_word(&before.token, "not"));
                self.replace(1, []);
            }
            (Token::Word(_), Token::Colon)
                if syntax.prefix_aliases && self.starts_select_item() =>
            {
                self.prefix_alias()
            }
            (side, from)
                if syntax.standard_clauses && is_word(from, "from") && is_trim_side(side) =>
            {
                self.keep(1);
                self.replace(0, [Token::SingleQuotedString(" ".to_owned())]);
            }
            _ => self.keep(1),
        }
    }

    /// Whether this word is a keyword to the parser, and a name in this dialect.
    fn is_foreign_keyword(&self, word: &Word) -> bool {
        FOREIGN_KEYWORDS.contains(&word.keyword)
            || word.keyword == Keyword::VIEW && *self.behind(0) == Token::Comma
    }

    /// Whether the next tokens are the `EXCEPT (a)` of `* EXCEPT (a)`.
    fn is_except_after_star(&self) -> bool {
        is_word(self.ahead(0), "except")
            && *self.ahead(1) == Token::LParen
            && *self.behind(0) == Token::Mul
            && *self.ahead(2) != Token::LParen
            && !crate::sql::starts_query(&self.rest[2..])
    }

    fn is_type_after(&self, before: &Token) -> bool {
        self.starts_cast(before) || self.brackets.last().is_some_and(|bracket| bracket.in_type)
    }

    fn starts_cast(&self, token: &Token) -> bool {
        let in_cast = self
            .brackets
            .last()
            .is_some_and(|bracket| bracket.function.ends_with("cast"));
        *token == Token::DoubleColon || in_cast && is_word(token, "as")
    }

    /// Whether the type of a cast ends here, as `INT`, `DOUBLE PRECISION` or `DECIMAL(4, 2)`.
    fn is_after_type(&self) -> bool {
        let is_size = |token: &Token| {
            matches!(
                token,
                Token::Number(..) | Token::Comma | Token::LParen | Token::RParen
            )
        };
        let is_suffix = |token| {
            ["precision", "varying", "with", "without", "time", "zone"]
                .iter()
                .any(|word| is_word(token, word))
        };
        let mut name = match self.behind(0) {
            Token::RParen => (0..5)
                .take_while(|distance| is_size(self.behind(*distance)))
                .count(),
            _ => 0,
        };
        while is_suffix(self.behind(name))
            && matches!(self.behind(name + 1), Token::Word(word) if word.keyword != Keyword::AS)
        {
            name += 1;
        }
        matches!(self.behind(name), Token::Word(_)) && self.starts_cast(self.behind(name + 1))
    }

    fn open(&mut self) {
        let function = match (self.behind(0), self.ahead(0)) {
            (Token::Word(word), Token::LParen) => word.value.to_lowercase(),
            _ => String::new(),
        };
        let in_type = self.is_type_after(self.behind(1));
        let is_map_type = self.syntax.nested_values && in_type && function == "map";
        let bare_filter = self.syntax.short_aggregate_modifiers
            && function == "filter"
            && *self.behind(1) == Token::RParen
            && !is_word(self.ahead(1), "where");
        let argument = usize::from(*self.behind(1) == Token::Period);
        self.brackets.push(OpenBracket {
            in_type: in_type && matches!(&*function, "map" | "struct"),
            function,
            argument,
            is_map_type,
        });
        if is_map_type {
            self.replace(1, [Token::Lt]);
        } else if bare_filter {
            self.replace(1, [Token::LParen, Token::make_keyword("WHERE")]);
        } else {
            self.keep(1);
        }
    }

    /// Whether the nearest clause before here, at this depth, is a select list, and a new item of
    /// it starts.
    fn starts_select_item(&self) -> bool {
        let mut depth = 0;
        let clause = self
            .out
            .iter()
            .rev()
            .map(|token| &token.token)
            .find(|token| {
                depth -= nesting(token);
                depth < 0
                    || depth == 0
                        && AFTER_SELECT_LIST
                            .iter()
                            .chain(&["select"])
                            .any(|word| is_word(token, word))
            });
        let starts_item = *self.behind(0) == Token::Comma
            || is_word(self.behind(0), "select")
            || is_word(self.behind(0), "distinct");
        starts_item && clause.is_some_and(|clause| is_word(clause, "select"))
    }

    /// Turns `name: value` into `value AS name`.
    fn prefix_alias(&mut self) {
        let name = self.rest[0].clone();
        let value = &self.rest[2..];
        let mut depth = 0;
        let length = value.iter().position(|token| {
            depth += nesting(&token.token);
            let ends = matches!(token.token, Token::Comma | Token::SemiColon)
                || AFTER_SELECT_LIST
                    .iter()
                    .any(|word| is_word(&token.token, word));
            depth < 0 || depth == 0 && ends
        });
        let (value, rest) = value.split_at(length.unwrap_or(value.len()));
        self.out.extend(respell(value, self.syntax));
        self.out.extend([
            TokenWithSpan::new(Token::make_keyword("AS"), name.span),
            name,
        ]);
        self.rest = rest;
    }

    /// Turns `x ->` or `(x, i) ->` into `lambda x, i:`, if that is next.
    fn lambda(&mut self) -> bool {
        let wrapped = usize::from(*self.ahead(0) == Token::LParen);
        let names = match wrapped {
            0 => usize::from(matches!(self.ahead(0), Token::Word(_))),
            _ => self.rest[1..]
                .iter()
                .take_while(|token| matches!(token.token, Token::Word(_) | Token::Comma))
                .count(),
        };
        if names == 0 || *self.ahead(names + 2 * wrapped) != Token::Arrow {
            return false;
        }
        self.replace(wrapped, [Token::make_word("lambda", None)]);
        self.keep(names);
        self.replace(wrapped + 1, [Token::Colon]);
        true
    }
}

fn singular_unit(word: &Token) -> Option<&'static str> {
    let units = [
        ("quarters", "QUARTER"),
        ("decades", "DECADE"),
        ("centuries", "CENTURY"),
        ("millennia", "MILLENNIUM"),
    ];
    units
        .into_iter()
        .find(|(plural, _)| is_word(word, plural))
        .map(|(_, unit)| unit)
}

fn timestamp_digits(word: &Token) -> Option<&'static str> {
    let types = [
        ("timestamp_s", "0"),
        ("timestamp_ms", "3"),
        ("timestamp_us", "6"),
        ("timestamp_ns", "9"),
    ];
    types
        .into_iter()
        .find(|(name, _)| is_word(word, name))
        .map(|(_, digits)| digits)
}

/// `TIMESTAMP(digits)`
fn timestamp_type(digits: &str) -> [Token; 4] {
    let name = Token::make_keyword("TIMESTAMP");
    let digits = Token::Number(digits.to_owned(), false);
    [name, Token::LParen, digits, Token::RParen]
}

/// The same word, which the parser will not take for a keyword.
fn plain_name(word: &Word) -> Token {
    Token::Word(Word {
        keyword: Keyword::NoKeyword,
        ..word.clone()
    })
}

fn starts_join(token: &Token) -> bool {
    let words = ["join", "left", "inner", "right", "full", "semi", "anti"];
    words.iter().any(|word| is_word(token, word))
}

fn is_trim_side(token: &Token) -> bool {
    let words = ["both", "leading", "trailing"];
    words.iter().any(|word| is_word(token, word))
}

fn takes_lambda(bracket: &OpenBracket) -> bool {
    ["columns", super::markers::UNPACKED_COLUMNS].contains(&&*bracket.function)
        || bracket.argument == 1
            && TAKE_LAMBDAS
                .split_ascii_whitespace()
                .any(|name| name == bracket.function)
}
