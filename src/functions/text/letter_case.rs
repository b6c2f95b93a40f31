//! `upper`, `lower` and `initcap`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use crate::dialect::Dialect;
use crate::functions::kernel::{Kernel, KernelCall};
use crate::functions::types::TEXT;

/// Both databases map one character to one, so `ß` never becomes `SS`.
fn recase(ch: char, upper: bool) -> char {
    if !upper {
        return ch.to_lowercase().next().unwrap_or(ch);
    }
    let mut capitals = ch.to_uppercase();
    if capitals.len() == 1 {
        capitals.next().unwrap_or(ch)
    } else {
        ch
    }
}

pub fn change_case(text: Expr, upper: bool, dialect: Dialect) -> Expr {
    Kernel::ChangeCase { upper, dialect }.apply(vec![text], TEXT)
}

pub fn run_change_case(call: &KernelCall, upper: bool, dialect: Dialect) -> Result<ArrayRef> {
    let capital_s = upper && dialect.rules().text.capital_sharp_s;
    let mut builder = StringViewBuilder::with_capacity(call.rows);
    let mut buffer = String::new();
    for text in call.args[0].values.as_string_view() {
        buffer.clear();
        match text {
            Some(text) if text.is_ascii() => {
                buffer.push_str(text);
                if upper {
                    buffer.make_ascii_uppercase()
                } else {
                    buffer.make_ascii_lowercase()
                }
            }
            _ => buffer.extend(text.unwrap_or_default().chars().map(|ch| {
                if capital_s && ch == 'ß' {
                    'ẞ'
                } else {
                    recase(ch, upper)
                }
            })),
        }
        builder.append_option(text.and(Some(&buffer)));
    }
    Ok(Arc::new(builder.finish()))
}

pub(super) fn initcap(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut in_word = false;
    for ch in text.chars() {
        out.push(recase(ch, !in_word));
        in_word = ch.is_alphanumeric();
    }
    out
}
