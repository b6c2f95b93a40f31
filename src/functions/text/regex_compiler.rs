//! Compiles a regular expression in RE2's or PostgreSQL's syntax with the regex crate, and caches
//! it.

use std::cell::RefCell;
use std::rc::Rc;

use datafusion::common::Result;
use regex::{Regex, RegexBuilder};

use crate::dialect::RegexSyntax::{self, Postgres, Re2};
use crate::functions::kernel::failure;

const MOST_CACHED: usize = 32;

struct CachedRegex {
    pattern: String,
    flags: String,
    syntax: RegexSyntax,
    compiled: Rc<Regex>,
}

/// The compiled form of a pattern, from a small cache: nearly every call has the same pattern as
/// the last.
pub fn regex(pattern: &str, flags: &str, syntax: RegexSyntax) -> Result<Rc<Regex>> {
    thread_local!(static CACHE: RefCell<Vec<CachedRegex>> = const { RefCell::new(Vec::new()) });
    CACHE.with_borrow_mut(|cache| {
        let is_same = |entry: &&CachedRegex| {
            entry.pattern == pattern && entry.flags == flags && entry.syntax == syntax
        };
        if let Some(entry) = cache.iter().rev().find(is_same) {
            return Ok(entry.compiled.clone());
        }
        if cache.len() == MOST_CACHED {
            cache.remove(0);
        }
        let compiled = Rc::new(compile(pattern, flags, syntax)?);
        cache.push(CachedRegex {
            pattern: pattern.to_owned(),
            flags: flags.to_owned(),
            syntax,
            compiled: compiled.clone(),
        });
        Ok(compiled)
    })
}

/// The flag `=` is ours: the whole text must match.
fn compile(pattern: &str, flags: &str, syntax: RegexSyntax) -> Result<Regex> {
    let known = if syntax == Postgres {
        "=gicnmpwsxq"
    } else {
        "=gicnmpsl"
    };
    if let Some(flag) = flags.chars().find(|flag| !known.contains(*flag)) {
        return Err(failure(format!(
            "unknown regular expression option '{flag}'"
        )));
    }
    let source = if flags.contains(['l', 'q']) {
        regex::escape(pattern)
    } else {
        respell(pattern, syntax)
    };
    let source = if flags.contains('=') {
        format!(r"\A(?:{source})\z")
    } else {
        source
    };
    let built = RegexBuilder::new(&source)
        .case_insensitive(flags.rfind('i') > flags.rfind('c'))
        .dot_matches_new_line(if syntax == Postgres {
            !flags.contains(['n', 'm', 'p'])
        } else {
            flags.contains('s')
        })
        .multi_line(syntax == Postgres && flags.contains(['n', 'm', 'w']))
        .ignore_whitespace(flags.contains('x'))
        .build();
    built.map_err(|error| {
        let error = error.to_string();
        failure(format!(
            "cannot use the regular expression '{pattern}': {}",
            error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
        ))
    })
}

/// A pattern in the syntax of the regex crate, whose classes are Unicode and can nest.
fn respell(pattern: &str, syntax: RegexSyntax) -> String {
    let mut out = String::new();
    let mut in_class = false;
    let mut rest = pattern;
    while let Some(ch) = rest.chars().next() {
        let mut taken = ch.len_utf8();
        match ch {
            '\\' => {
                let next = rest[1..].chars().next();
                taken += next.map_or(0, char::len_utf8);
                out.push_str(match (next, syntax) {
                    (Some('d'), _) => "[0-9]",
                    (Some('D'), _) => "[^0-9]",
                    (Some('w'), Re2) => "[0-9A-Za-z_]",
                    (Some('W'), Re2) => "[^0-9A-Za-z_]",
                    (Some('s'), Re2) => r"[\t\n\f\r ]",
                    (Some('S'), Re2) => r"[^\t\n\f\r ]",
                    (Some('b'), Re2) => r"(?-u:\b)",
                    (Some('b'), Postgres) => r"\x08",
                    (Some('y'), Postgres) => r"\b",
                    (Some('Y'), Postgres) => r"\B",
                    (Some('m'), Postgres) => r"\b{start}",
                    (Some('M'), Postgres) => r"\b{end}",
                    (Some('Z'), Postgres) => r"\z",
                    (Some('<' | '>'), _) => &rest[1..taken],
                    _ => &rest[..taken],
                });
            }
            '[' if in_class && rest.starts_with("[:") && rest.contains(":]") => {
                taken = rest.find(":]").map_or(1, |end| end + 2);
                out.push_str(match (&rest[..taken], syntax) {
                    ("[:alpha:]", Postgres) => r"\p{Alphabetic}",
                    ("[:alnum:]", Postgres) => r"\p{Alphabetic}0-9",
                    ("[:upper:]", Postgres) => r"\p{Uppercase}",
                    ("[:lower:]", Postgres) => r"\p{Lowercase}",
                    (class, _) => class,
                });
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', ch]),
            '[' => {
                taken += ["^]", "]", "^"]
                    .iter()
                    .find(|start| rest[1..].starts_with(*start))
                    .map_or(0, |start| start.len());
                out.push_str(&rest[..taken]);
                in_class = true;
            }
            '{' if !in_class
                && !rest[1..].starts_with(|ch: char| ch.is_ascii_digit())
                && !out.ends_with(['p', 'P', 'x']) =>
            {
                out.push_str(r"\{")
            }
            _ => {
                in_class &= ch != ']';
                out.push(ch);
            }
        }
        rest = &rest[taken..];
    }
    out
}
