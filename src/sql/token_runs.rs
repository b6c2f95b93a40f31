//! Questions about a run of tokens: its words, its brackets and its parts.

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

pub type TokenSlice<'t> = &'t [TokenWithSpan];

/// Splits at each `separator` that is outside all brackets. Empty parts are left out.
pub fn split<'t>(tokens: &'t [TokenWithSpan], separator: &Token) -> Vec<&'t [TokenWithSpan]> {
    let mut depth = 0usize;
    let parts = tokens.split(|token| {
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && token.token == *separator
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// The token's text, if it is an unquoted word.
pub fn word(token: &TokenWithSpan) -> Option<&str> {
    match &token.token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}

pub fn starts_with_word(tokens: &[TokenWithSpan], expected: &str) -> bool {
    tokens
        .first()
        .and_then(word)
        .is_some_and(|found| found.eq_ignore_ascii_case(expected))
}

/// The position of the bracket that closes the first token.
pub fn closing(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut depth = 0usize;
    tokens.iter().position(|token| {
        match token.token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0
    })
}

/// What stands inside `(...)`, `[...]` or `ARRAY[...]`, if that is all of the tokens.
pub fn bracketed(tokens: &[TokenWithSpan]) -> Option<&[TokenWithSpan]> {
    let tokens = if starts_with_word(tokens, "array") {
        &tokens[1..]
    } else {
        tokens
    };
    let opens = matches!(tokens.first()?.token, Token::LParen | Token::LBracket);
    (opens && closing(tokens)? == tokens.len() - 1).then(|| &tokens[1..tokens.len() - 1])
}

pub fn starts_query(tokens: &[TokenWithSpan]) -> bool {
    ["select", "with", "from", "values", "pivot", "unpivot"]
        .iter()
        .any(|word| starts_with_word(tokens, word))
        || starts_with_word(tokens, "table")
            && matches!(tokens.get(1).map(|name| &name.token), Some(Token::Word(_)))
}

pub fn span_of(tokens: &[TokenWithSpan]) -> Span {
    Span::union_iter(tokens.iter().map(|token| token.span))
}

/// Whether the tokens start with all of `words`, which has spaces between them.
pub fn has_words(tokens: &[TokenWithSpan], words: &str) -> bool {
    words
        .split(' ')
        .enumerate()
        .all(|(index, word)| starts_with_word(tokens.get(index..).unwrap_or_default(), word))
}

/// Whether `token` is `word`, unquoted.
pub fn is_word(token: &Token, word: &str) -> bool {
    match token {
        Token::Word(found) => found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word),
        _ => false,
    }
}

/// How a token changes the depth of brackets.
pub fn nesting(token: &Token) -> i32 {
    match token {
        Token::LParen | Token::LBracket | Token::LBrace => 1,
        Token::RParen | Token::RBracket | Token::RBrace => -1,
        _ => 0,
    }
}

/// Whether `token` is one of `words`, unquoted.
pub fn is_any(token: &TokenWithSpan, words: &[&str]) -> bool {
    words.iter().any(|word| is_word(&token.token, word))
}

/// `**`, `?|` and `?&` are two tokens each. In a variable's value, both have the variable's place.
pub fn is_one_operator(left: &TokenWithSpan, right: &TokenWithSpan) -> bool {
    (left.span.end == right.span.start || left.span == right.span)
        && match (&left.token, &right.token) {
            (Token::Mul, Token::Mul) => true,
            (Token::Placeholder(mark), Token::Pipe | Token::Ampersand) => mark == "?",
            _ => false,
        }
}
