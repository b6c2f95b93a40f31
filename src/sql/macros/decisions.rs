//! Whether a variable can decide what SQL the macros give, rather than only stand in it as a value.
//!
//! It is read from the text, not from a trial, so it holds for every value. In doubt it says yes.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Regex, regex};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::arguments::MacroCall;
use super::jinja::Block;
use super::{RoutineRole, Value, braced, helpers, jinja, mentioned, reach};

/// `{{ name }}`, as a date may be formatted, and `@name`. One that is glued to a word is part of a
/// name.
fn printed_pattern() -> &'static Regex {
    regex!(r"\W\{\{-?\s*\w+(\.\w+(\([^()]*\))?)*\s*-?\}\}|\W@\w+")
}

/// With these, what a template prints can come back as a value.
fn captures_pattern() -> &'static Regex {
    regex!(r"@(\w+)\s*\(|\bend(?:set|call|filter|macro)\b")
}

pub fn may_decide(
    tokens: &[TokenWithSpan],
    variables: &BTreeMap<String, Value>,
    is_variable: fn(&str) -> bool,
) -> bool {
    let reaches =
        |names: BTreeSet<String>| reach(names, variables).iter().any(|name| is_variable(name));
    let mut is_defined = false;
    let mut has_conditions = false;
    for (index, token) in tokens.iter().enumerate() {
        let rest = &tokens[index..];
        let decides = if let Some(block) = Block::of(&token.token) {
            has_conditions = true;
            let unprinted = printed_pattern().replace_all(block.text, " ");
            let is_helper = |name: regex::Match| {
                helpers::NAMES.contains(&name.as_str().to_lowercase().as_str())
            };
            let only_prints = captures_pattern()
                .captures_iter(block.text)
                .all(|found| found.get(1).is_some_and(is_helper));
            reaches(jinja::mentioned(if only_prints {
                &unprinted
            } else {
                block.text
            }))
        } else if let Some(call) = MacroCall::at(rest) {
            let is_python = variables.contains_key(&RoutineRole::Macro.key(&call.name));
            let computed = match (call.name.as_str(), &call.arguments[..]) {
                _ if is_python => &rest[..call.length],
                ("def", _) => {
                    is_defined |= reaches(mentioned(call.inside));
                    continue;
                }
                ("and" | "or" | "var" | "blueprint_var", _) => continue,
                (name, _) if helpers::NAMES.contains(&name) => continue,
                ("if" | "each" | "reduce", [first, ..]) => *first,
                _ => call.inside,
            };
            has_conditions = true;
            reaches(mentioned(computed))
        } else {
            let is_name = braced(rest).is_some()
                || matches!(&token.token, Token::Word(word) if word.value.contains('@'));
            is_name
                && reaches(mentioned(
                    &rest[..if token.token == Token::AtSign { 4 } else { 1 }],
                ))
        };
        if decides {
            return true;
        }
    }
    is_defined && has_conditions
}
