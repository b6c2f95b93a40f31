//! The form of SQL that fingerprints see: no layout, no comments, and no case where case means nothing.
//!
//! It is made from tokens, not from a syntax tree, so that a new parser cannot move a stored fingerprint.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::word;

pub fn canonical(tokens: &[TokenWithSpan]) -> String {
    let ends_list = |next: &TokenWithSpan| {
        matches!(next.token, Token::RParen | Token::RBracket)
            || word(next).is_some_and(|w| w.eq_ignore_ascii_case("from"))
    };
    let kept = tokens.iter().enumerate().filter(|(index, token)| match token.token {
        Token::Comma => !tokens.get(index + 1).is_some_and(ends_list),
        _ => token.token != Token::SemiColon,
    });
    kept.map(|(_, token)| spell(&token.token)).collect::<Vec<_>>().join(" ")
}

/// SQL that reads back as the same tokens, with each macro and each name that is joined from one kept in one piece.
pub fn written(tokens: &[TokenWithSpan]) -> String {
    let (mut sql, mut in_macro) = (String::new(), false);
    for (index, token) in tokens.iter().enumerate() {
        let previous = index.checked_sub(1).map(|index| &tokens[index]);
        let is_piece = |token: &TokenWithSpan| {
            matches!(token.token, Token::Word(_) | Token::Number(..) | Token::AtSign | Token::LBrace | Token::RBrace)
        };
        let is_joined = previous.is_some_and(|previous| {
            let touches = previous.span.end == token.span.start && token.span.start.line > 0;
            previous.token == Token::AtSign
                || (touches && is_piece(previous) && is_piece(token) && (in_macro || token.token == Token::AtSign))
        });
        in_macro = is_joined || token.token == Token::AtSign;
        sql.extend((previous.is_some() && !is_joined).then_some(' '));
        sql += &spell(&token.token);
    }
    sql
}

pub fn spell(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
        Token::Word(word) => quote_name(&word.value),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => quote_text(text),
        Token::DollarQuotedString(text) => quote_text(&text.value),
        other => other.to_string(),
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

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::{Dialect, tokenize};

    fn of(sql: &str) -> String {
        canonical(&tokenize(sql, Dialect::DuckDb).unwrap())
    }

    #[test]
    fn layout_comments_and_keyword_case_do_not_count() {
        assert_eq!(of("SELECT a,\n  B, -- why\nFROM t WHERE a != 1;"), of("/* x */ select a, b from t where a<>1"));
    }

    #[test]
    fn text_and_quoted_names_count_to_the_letter() {
        assert_ne!(of("SELECT 'A'"), of("SELECT 'a'"));
        assert_ne!(of("SELECT 1 AS \"A\""), of("SELECT 1 AS \"a\""));
        assert_ne!(of("SELECT 'a'' , ''b'"), of("SELECT 'a', 'b'"));
    }
}
