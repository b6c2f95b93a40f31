//! Clauses that the parser lacks, respelled as the calls and names in `markers`.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::markers::*;
use crate::sql::token_runs::{closing, has_words, is_any, is_word, nesting, split, word};
use crate::sql::{SampleUnit, Syntax, Tokens};

type Slice<'t> = &'t [TokenWithSpan];

const AFTER_FROM: [&str; 5] = ["where", "group", "having", "window", "qualify"];

pub fn respell_clauses(tokens: Tokens, syntax: &'static Syntax) -> Tokens {
    let mut clauses = Clauses { out: Vec::with_capacity(tokens.len()), starts: Vec::new(), syntax };
    let mut rest = &tokens[..];
    while let Some(first) = rest.first() {
        let used = clauses.respell(rest).unwrap_or_else(|| {
            clauses.out.push(first.clone());
            match nesting(&first.token) {
                1 => clauses.starts.push(clauses.out.len()),
                -1 => _ = clauses.starts.pop(),
                _ => {}
            }
            1
        });
        rest = &rest[used..];
    }
    clauses.out
}

struct Clauses {
    out: Tokens,
    /// For each open bracket, where its inside starts in `out`.
    starts: Vec<usize>,
    syntax: &'static Syntax,
}

fn placed(tokens: impl IntoIterator<Item = Token>, span: Span) -> Tokens {
    tokens.into_iter().map(|token| TokenWithSpan::new(token, span)).collect()
}

fn name(text: &str) -> Token {
    Token::make_word(text, Some('"'))
}

fn call(function: &str, args: &[Tokens], span: Span) -> Tokens {
    let args = args.join(&TokenWithSpan::new(Token::Comma, span));
    [placed([name(function), Token::LParen], span), args, placed([Token::RParen], span)].concat()
}

/// What is inside the brackets that the tokens start with, and what follows them.
fn parenthesized(tokens: Slice) -> Option<(Slice, Slice)> {
    let end = closing(tokens).filter(|_| tokens[0].token == Token::LParen)?;
    Some((&tokens[1..end], &tokens[end + 1..]))
}

fn without_percent(tokens: Slice) -> Option<Slice> {
    tokens
        .split_last()
        .filter(|(last, _)| last.token == Token::Mod || is_word(&last.token, "percent"))
        .map(|(_, size)| size)
}

impl Clauses {
    /// How many tokens of `rest` it has taken, if they start with such a clause.
    fn respell(&mut self, rest: Slice) -> Option<usize> {
        let first = &rest[0];
        let span = rest[0].span;
        let second = rest.get(1).map_or(&Token::EOF, |token| &token.token);
        let before = self.out.last().map_or(&Token::EOF, |token| &token.token);
        if *before == Token::Period && first.token == Token::Mul && self.syntax.column_selectors {
            return self.star_with_test(rest);
        }
        if *before == Token::Period || is_word(before, "as") {
            return None;
        }
        if is_word(&first.token, "table") && matches!(second, Token::Word(_)) {
            let starts_query = matches!(before, Token::EOF | Token::LParen | Token::RParen)
                || ["union", "intersect", "except", "all", "distinct", "name"].iter().any(|word| is_word(before, word));
            let select = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
            return starts_query.then(|| self.out.extend(placed(select, span))).map(|()| 1);
        }
        if is_word(&first.token, "exclude") {
            return self.frame_exclusion(rest);
        }
        if is_word(&first.token, "tablesample") {
            let (sample, after) = self.sample(&rest[1..], span)?;
            self.out.extend(
                [vec![first.clone()], placed([Token::LParen], span), sample, placed([Token::RParen], span)].concat(),
            );
            return Some(rest.len() - after.len());
        }
        let Syntax { column_selectors, nested_values, from_first, query_samples, .. } = *self.syntax;
        let starts_item = matches!(before, Token::LParen | Token::LBracket | Token::Comma);
        match (&first.token, second) {
            (Token::Sharp, Token::Number(position, _)) if column_selectors => {
                self.out.push(TokenWithSpan::new(name(&format!("{POSITION}{position}")), span))
            }
            (Token::Mul, columns) if column_selectors && is_word(columns, "columns") && starts_item => {
                self.out.push(TokenWithSpan::new(name(UNPACKED_COLUMNS), span))
            }
            (Token::Minus, Token::Colon) if nested_values && *before == Token::Colon => {
                self.out.extend(placed([Token::Number(i32::MAX.to_string(), false), Token::Colon], span));
            }
            (Token::Mul, _)
                if column_selectors
                    && (starts_item || ["select", "distinct", "by"].iter().any(|word| is_word(before, word))) =>
            {
                return self.star_with_test(rest).or_else(|| self.star_as_key(first));
            }
            (values, Token::LParen)
                if from_first && is_word(values, "values") && (is_word(before, "from") || is_word(before, "join")) =>
            {
                return self.bare_values(rest);
            }
            _ if query_samples && has_words(rest, "using sample") => return self.using_sample(rest),
            (limit, _) if query_samples && is_word(limit, "limit") => return self.percent_limit(rest),
            (rename, Token::LParen) if column_selectors && is_word(rename, "rename") => return self.renames(rest),
            _ => return None,
        }
        Some(2)
    }

    fn frame_exclusion(&mut self, rest: Slice) -> Option<usize> {
        let what =
            ["current row", "group", "ties", "no others"].into_iter().find(|words| has_words(&rest[1..], words))?;
        let length = 1 + what.split(' ').count();
        let start = *self.starts.last()?;
        let ends_frame = is_any(self.out.last()?, &["row", "preceding", "following"]);
        if !ends_frame || rest.get(length)?.token != Token::RParen {
            return None;
        }
        let base = match &self.out[start].token {
            Token::Word(base) if base.keyword == Keyword::NoKeyword => Some(base.value.clone()),
            _ => None,
        };
        let marker =
            TokenWithSpan::new(name(&with_exclusion(what, base.as_deref().unwrap_or_default())), self.out[start].span);
        self.out.splice(start..start + usize::from(base.is_some()), [marker]);
        Some(length)
    }

    /// `10%`, `50 ROWS (reservoir, 42)` or `bernoulli (10%) REPEATABLE (42)`, and what follows it.
    fn sample<'t>(&self, tokens: Slice<'t>, span: Span) -> Option<(Tokens, Slice<'t>)> {
        let (mut method, mut seed, size, mut after);
        if let Some((inside, rest)) = parenthesized(tokens.get(usize::from(word(tokens.first()?).is_some())..)?) {
            method = word(&tokens[0]);
            seed = None;
            size = inside;
            after = rest;
        } else {
            let has_unit =
                tokens.get(1).is_some_and(|unit| unit.token == Token::Mod || is_any(unit, &["percent", "rows"]));
            method = None;
            seed = None;
            (size, after) = tokens.split_at(1 + usize::from(has_unit));
            if let Some((inside, rest)) = parenthesized(after) {
                let options = split(inside, &Token::Comma);
                method = Some(word(options.first()?.first()?)?);
                seed = options.get(1).copied();
                after = rest;
            }
        }
        if has_words(after, "repeatable") {
            let (inside, rest) = parenthesized(&after[1..])?;
            seed = Some(inside);
            after = rest;
        }
        let (size, unit) = match without_percent(size) {
            Some(size) => (size, "percent"),
            None if is_word(&size.last()?.token, "rows") => (&size[..size.len() - 1], "rows"),
            None => match self.syntax.sample_unit {
                SampleUnit::Rows => (size, "rows"),
                SampleUnit::Percent => (size, "percent"),
            },
        };
        let text = |text: &str| placed([Token::SingleQuotedString(text.to_lowercase())], span);
        let seed = seed.map_or_else(|| placed([Token::make_keyword("NULL")], span), <[_]>::to_vec);
        Some((call(SAMPLE, &[size.to_vec(), text(unit), text(method.unwrap_or_default()), seed], span), after))
    }

    /// It is written last, but applies to the rows of FROM.
    fn using_sample(&mut self, rest: Slice) -> Option<usize> {
        let (sample, after) = self.sample(&rest[2..], rest[0].span)?;
        let mut depth = 0;
        let mut end_of_from = self.out.len();
        for position in (self.starts.last().copied().unwrap_or(0)..self.out.len()).rev() {
            let token = &self.out[position];
            let before = &self.out[position.saturating_sub(1)];
            depth += nesting(&token.token);
            if depth != 0 || is_any(before, &["distinct", "within"]) {
                continue;
            }
            if is_word(&token.token, "from") {
                self.out
                    .splice(end_of_from..end_of_from, placed([Token::Comma], rest[0].span).into_iter().chain(sample));
                return Some(rest.len() - after.len());
            }
            if is_any(token, &AFTER_FROM) || is_word(&token.token, "select") {
                end_of_from = position;
            }
        }
        None
    }

    fn percent_limit(&mut self, rest: Slice) -> Option<usize> {
        let mut depth = 0;
        let end = rest.iter().position(|token| {
            depth += nesting(&token.token);
            depth < 0
                || depth == 0
                    && (token.token == Token::SemiColon || is_any(token, &["offset", "union", "except", "intersect"]))
        });
        let end = end.unwrap_or(rest.len());
        let share = without_percent(&rest[1..end]).filter(|share| !share.is_empty())?;
        self.out.push(rest[0].clone());
        self.out.extend(call(PERCENT, &[share.to_vec()], rest[0].span));
        Some(end)
    }

    /// `* LIKE 'a%'`, also after `t.` or `EXCLUDE (...)`, as the COLUMNS that it stands for.
    fn star_with_test(&mut self, rest: Slice) -> Option<usize> {
        let span = rest[0].span;
        let after_star = if has_words(&rest[1..], "exclude") { parenthesized(&rest[2..])?.1 } else { &rest[1..] };
        let tests = ["like", "ilike", "glob", "similar to", "not like", "not ilike", "not similar to"];
        let operator = tests.into_iter().find(|words| has_words(after_star, words))?;
        let end = 1 + operator.split(' ').count();
        let escape = if has_words(after_star.get(end..)?, "escape") { 2 } else { 0 };
        let test = after_star.get(..end + escape)?;

        let qualifiers = self.out.rchunks_exact(2).take_while(|pair| pair[1].token == Token::Period).count();
        let qualifier = self.out.split_off(self.out.len() - 2 * qualifiers);
        let star = &rest[..rest.len() - after_star.len()];
        let lambda = placed([Token::make_word("lambda", None), name("column"), Token::Colon, name("column")], span);
        self.out.extend(call("columns", &[[&qualifier, star].concat(), [&lambda, test].concat()], span));
        Some(star.len() + test.len())
    }

    /// `ORDER BY *`.
    fn star_as_key(&mut self, star: &TokenWithSpan) -> Option<usize> {
        if !is_word(&self.out.last()?.token, "by") {
            return None;
        }
        self.out.extend(call("columns", &[vec![star.clone()]], star.span));
        Some(1)
    }

    /// `FROM VALUES (1), (2)`, with the brackets that the parser needs.
    #[recursive::recursive]
    fn bare_values(&mut self, rest: Slice) -> Option<usize> {
        let mut after = parenthesized(&rest[1..])?.1;
        while let [comma, next @ ..] = after
            && comma.token == Token::Comma
            && let Some((_, after_row)) = parenthesized(next)
        {
            after = after_row;
        }
        let values = &rest[..rest.len() - after.len()];
        self.out.extend(placed([Token::LParen], rest[0].span));
        self.out.extend(respell_clauses(values.to_vec(), self.syntax));
        self.out.extend(placed([Token::RParen], rest[0].span));
        Some(values.len())
    }

    /// In `RENAME (t.old AS new)`, the qualified names as one word each.
    fn renames(&mut self, rest: Slice) -> Option<usize> {
        let (inside, after) = parenthesized(&rest[1..])?;
        let mut items = Vec::new();
        for item in split(inside, &Token::Comma) {
            let (old, new) =
                item.split_at_checked(item.len().checked_sub(2)?).filter(|(_, new)| is_word(&new[0].token, "as"))?;
            let parts = old
                .iter()
                .filter_map(|part| if let Token::Word(part) = &part.token { Some(&*part.value) } else { None });
            items.push(
                [placed([name(&parts.collect::<Vec<_>>().join(&QUALIFIER.to_string()))], item[0].span), new.to_vec()]
                    .concat(),
            );
        }
        self.out.push(rest[0].clone());
        self.out.extend(call("", &items, rest[0].span).into_iter().skip(1));
        Some(rest.len() - after.len())
    }
}
