//! The form of SQL that fingerprints see: no layout, no comments, and no case where case means
//! nothing.
//!
//! It is made from tokens, not from a syntax tree, so that a new parser cannot move a stored
//! fingerprint. Operators are spelled by the tokenizer, and a test pins each.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::token_runs::{closing, is_one_operator, word};
use crate::name::ModelName;

pub fn canonical(tokens: &[TokenWithSpan]) -> String {
    let ends_list = |next: &TokenWithSpan| {
        matches!(next.token, Token::RParen | Token::RBracket)
            || word(next).is_some_and(|w| w.eq_ignore_ascii_case("from"))
    };
    let kept = spelled_tokens(tokens)
        .into_iter()
        .enumerate()
        .filter_map(|(index, spelled)| {
            let next = tokens.get(index + 1);
            match tokens[index].token {
                Token::SemiColon => None,
                Token::Comma if next.is_some_and(ends_list) => None,
                // `@ x` is an absolute value, and no variable.
                Token::AtSign
                    if !is_braced(&tokens[index..])
                        && !next.is_some_and(|next| touch(&tokens[index], next)) =>
                {
                    Some("@·".to_owned())
                }
                _ if spelled.continues_name => Some(format!("⁀{}", spelled.text)),
                _ => Some(spelled.text),
            }
        });
    kept.collect::<Vec<_>>().join(" ")
}

/// SQL that reads back as the same tokens, with each macro and each name that is joined from one
/// kept in one piece.
pub fn written(tokens: &[TokenWithSpan]) -> String {
    let mut sql = String::new();
    for (index, spelled) in spelled_tokens(tokens).into_iter().enumerate() {
        if let Some(previous) = tokens[..index].last() {
            let is_joined = spelled.continues_name
                || previous.token == Token::AtSign
                || (2..=3).any(|back| index >= back && is_braced(&tokens[index - back..]))
                || is_one_operator(previous, &tokens[index]);
            if !is_joined {
                sql.push(' ');
            }
        }
        sql += &spelled.text;
    }
    sql
}

struct SpelledToken {
    text: String,
    /// It makes one name with what stands before it, as in `total_@year` or `@{year}_usd`.
    continues_name: bool,
}

/// A word keeps its case in a macro's arguments and in a joined name, as it may end up within
/// quotes.
fn spelled_tokens(tokens: &[TokenWithSpan]) -> Vec<SpelledToken> {
    let joined = name_continuations(tokens);
    let mut spelled = Vec::with_capacity(tokens.len());
    // The end of the last macro call that has begun.
    let mut call_end = 0;
    for (index, token) in tokens.iter().enumerate() {
        if let [at, name, open, ..] = &tokens[index..]
            && index >= call_end
            && (&at.token, &open.token) == (&Token::AtSign, &Token::LParen)
            && word(name).is_some()
        {
            call_end =
                closing(&tokens[index + 2..]).map_or(tokens.len(), |close| index + 2 + close);
        }
        let names_variable = tokens[..index]
            .last()
            .is_some_and(|previous| previous.token == Token::AtSign);
        let keeps_case =
            !names_variable && (index < call_end || joined[index] || joined[index + 1]);
        let text = match word(token) {
            Some(word) if keeps_case => word.to_owned(),
            _ => spell(&token.token),
        };
        spelled.push(SpelledToken {
            text,
            continues_name: joined[index],
        });
    }
    spelled
}

/// For each token, whether it makes one name with the token before it. A last `false` stands for
/// the end.
fn name_continuations(tokens: &[TokenWithSpan]) -> Vec<bool> {
    let is_text =
        |token: &TokenWithSpan| word(token).is_some() || matches!(token.token, Token::Number(..));
    let mut joined = vec![false; tokens.len() + 1];
    for index in (1..tokens.len()).filter(|index| touch(&tokens[index - 1], &tokens[*index])) {
        let before = &tokens[..index];
        let token = &tokens[index];
        let after_bare_variable = match before {
            [.., at, name] => at.token == Token::AtSign && word(name).is_some(),
            _ => false,
        };
        let after_variable = after_bare_variable || index >= 4 && is_braced(&tokens[index - 4..]);
        let after_text = is_text(&tokens[index - 1]);
        joined[index] = match token.token {
            Token::AtSign => after_variable || after_text,
            _ => is_text(token) && (after_variable || after_text && joined[index - 1]),
        };
    }
    joined
}

fn touch(left: &TokenWithSpan, right: &TokenWithSpan) -> bool {
    left.span.end == right.span.start && right.span.start.line > 0
}

/// Whether the tokens start with `@{name}`.
fn is_braced(tokens: &[TokenWithSpan]) -> bool {
    let [at, open, name, close, ..] = tokens else {
        return false;
    };
    at.token == Token::AtSign
        && open.token == Token::LBrace
        && close.token == Token::RBrace
        && word(name).is_some()
}

pub fn spell(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
        Token::Word(word) => quote_name(&word.value),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => quote_text(text),
        Token::DollarQuotedString(text) => quote_text(&text.value),
        Token::NationalStringLiteral(text) => format!("N{}", quote_text(text)),
        Token::HexStringLiteral(text) => format!("X{}", quote_text(text)),
        Token::SingleQuotedByteStringLiteral(text) => format!("B{}", quote_text(text)),
        Token::UnicodeStringLiteral(text) => format!("U&{}", quote_text(text)),
        Token::Number(digits, is_long) => format!("{digits}{}", if *is_long { "L" } else { "" }),
        Token::Placeholder(text) => text.clone(),
        operator => operator.to_string(),
    }
}

/// A number of the config. Fingerprints hash this, so it is not left to serde_json's printer.
pub fn number_text(number: &serde_json::Number) -> String {
    match number.as_f64() {
        None => number.to_string(),
        Some(_) if !number.is_f64() => number.to_string(),
        Some(float) if float != 0.0 && !(1e-5..1e16).contains(&float.abs()) => format!("{float:e}"),
        Some(float) if float.fract() == 0.0 => format!("{float}.0"),
        Some(float) => float.to_string(),
    }
}

/// Lowers unquoted words, so that what the fingerprint ignores cannot show in a column's name.
pub fn fold_case(tokens: &mut [TokenWithSpan]) {
    for token in tokens {
        if let Token::Word(word) = &mut token.token
            && word.quote_style.is_none()
        {
            word.value.make_ascii_lowercase();
        }
    }
}

pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quote_table(name: &ModelName) -> String {
    name.as_str()
        .split('.')
        .map(quote_name)
        .collect::<Vec<_>>()
        .join(".")
}

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::tokenize;

    fn of(sql: &str) -> String {
        canonical(&tokenize(sql, &crate::sql::OWN_SYNTAX).unwrap())
    }

    #[test]
    fn layout_comments_and_keyword_case_do_not_count() {
        assert_eq!(
            of("SELECT a,\n  B, -- why\nFROM t WHERE a != 1;"),
            of("/* x */ select a, b from t where a<>1")
        );
    }

    #[test]
    fn text_and_quoted_names_count_to_the_letter() {
        assert_ne!(of("SELECT 'A'"), of("SELECT 'a'"));
        assert_ne!(of("SELECT 1 AS \"A\""), of("SELECT 1 AS \"a\""));
        assert_ne!(of("SELECT 'a'' , ''b'"), of("SELECT 'a', 'b'"));
    }

    #[test]
    fn case_counts_where_a_macro_can_put_it_into_quotes() {
        assert_ne!(of("@DEF(r, EU)"), of("@DEF(r, eu)"));
        assert_ne!(
            of("@EACH([EU], r -> '@{r}')"),
            of("@EACH([eu], r -> '@{r}')")
        );
        assert_ne!(of("SELECT 1 AS Total_@y"), of("SELECT 1 AS total_@y"));
        assert_eq!(
            of("SELECT @EACH([a], r -> @R) FROM T"),
            of("select @each([a], r -> @r) from t")
        );
    }

    #[test]
    fn a_space_counts_where_it_parts_a_name() {
        for parted in [
            "@{col} usd",
            "@{ col } usd",
            "total_ @y",
            "@a @b",
            "@{a} 1",
            "@ x",
            "@ 'a'",
        ] {
            let (left, right) = parted.rsplit_once(' ').unwrap();
            assert_ne!(of(parted), of(&format!("{left}{right}")));
        }
        assert_eq!(of("@{ a }_b + (@c)"), of("@{a}_b+( @c )"));
    }

    /// If one of these fails, the change would rebuild users' models.
    #[test]
    fn the_spelling_of_numbers_never_moves() {
        for text in [
            "7",
            "-7",
            "0.0",
            "0.1",
            "2.0",
            "-2.5",
            "0.00001",
            "1e-7",
            "1000000000000000.0",
            "1e21",
            "1.5e300",
        ] {
            assert_eq!(number_text(&text.parse().unwrap()), text);
        }
    }
}
