//! Nests the lexemes by their brackets, and settles each one's case and the space before it.

use super::lexemes::{Lexeme, LexemeKind};
use super::{FormatStyle, LetterCase};
use crate::error::{Error, Result};

/// Words that an operand or a bracket follows.
const LEADING: &str = "select from where and or not in on as by having qualify join using when \
    then else case between like ilike is distinct all exists union intersect except with recursive \
    over filter values limit offset lateral window interval group materialized";
const OTHER_KEYWORDS: &str = "end null true false asc desc nulls order partition inner outer full \
    cross left right natural asof semi anti cast try_cast unbounded preceding following within \
    create insert into drop alter delete";
const MAX_NESTING: usize = 200;

pub enum LayoutNode {
    Leaf(Lexeme),
    /// Brackets, or CASE and END.
    Group(Lexeme, Vec<LayoutNode>, Lexeme),
}

impl LayoutNode {
    pub fn first(&self) -> &Lexeme {
        let (Self::Leaf(first) | Self::Group(first, ..)) = self;
        first
    }

    pub fn is_any(&self, texts: &str) -> bool {
        matches!(self, Self::Leaf(lexeme) if lexeme.is_any(texts))
    }
}

/// Whether these start `MODEL (` or `AUDIT (`.
pub fn is_header(keyword: &Lexeme, open: &Lexeme) -> bool {
    keyword.is_any("model audit") && open.is("(")
}

pub fn nest(mut lexemes: Vec<Lexeme>, style: &FormatStyle) -> Result<Vec<LayoutNode>> {
    set_case_and_spacing(&mut lexemes, style);
    let mut nodes: Vec<LayoutNode> = Vec::new();
    let mut outer: Vec<(Lexeme, Vec<LayoutNode>)> = Vec::new();
    let refuse = |lexeme: &Lexeme, why: &str| {
        Error::invalid(format!("this `{}` {why}", lexeme.text)).at(lexeme.at.span_to(lexeme.at))
    };
    for lexeme in lexemes {
        if lexeme.is_any("( [ {") {
            if outer.len() == MAX_NESTING {
                return Err(refuse(&lexeme, "is nested too deep"));
            }
            outer.push((lexeme, std::mem::take(&mut nodes)));
        } else if lexeme.is_any(") ] }") {
            let (open, around) = outer
                .pop()
                .ok_or_else(|| refuse(&lexeme, "closes nothing"))?;
            let inside = std::mem::replace(&mut nodes, around);
            nodes.push(LayoutNode::Group(open, inside, lexeme));
        } else if lexeme.is("end")
            && !nodes.last().is_some_and(|last| last.is_any(". , as"))
            && let Some(start) = nodes.iter().rposition(|node| node.is_any("case ;"))
            && nodes[start].is_any("case")
        {
            let inside = nodes.split_off(start + 1);
            let case = nodes.remove(start).first().clone();
            nodes.push(LayoutNode::Group(case, inside, lexeme));
        } else {
            nodes.push(LayoutNode::Leaf(lexeme));
        }
    }
    match outer.last() {
        Some((open, _)) => Err(refuse(open, "is never closed")),
        None => Ok(nodes),
    }
}

/// A header's words and a macro's arguments may be read as text, so they keep their case.
fn set_case_and_spacing(lexemes: &mut [Lexeme], style: &FormatStyle) {
    let mut depth = 0usize;
    // The depths at which the header and the macro call that we are in began.
    let mut header = None;
    let mut call = None;
    for index in 0..lexemes.len() {
        let (before, rest) = lexemes.split_at_mut(index);
        let [lexeme, after @ ..] = rest else { break };
        let last = before.last();
        let next = after.first();
        lexeme.spaced = is_spaced(before, lexeme, header.map(|header| depth - header));
        if lexeme.is_any("( [ {") {
            if call.is_none() && last.is_some_and(|last| last.kind == LexemeKind::Macro) {
                call = Some(depth);
            }
            depth += 1;
        } else if lexeme.is_any(") ] }") {
            depth = depth.saturating_sub(1);
            header = header.filter(|start| *start < depth);
            call = call.filter(|start| *start < depth);
        } else if last.is_none_or(|last| last.is(";"))
            && next.is_some_and(|next| is_header(lexeme, next))
        {
            lexeme.text.make_ascii_uppercase();
            header = Some(depth);
        } else if lexeme.kind == LexemeKind::Word && header.is_none() && call.is_none() {
            match wanted_case(last, lexeme, next, style) {
                Some(LetterCase::Upper) => lexeme.text.make_ascii_uppercase(),
                Some(LetterCase::Lower) => lexeme.text.make_ascii_lowercase(),
                None => {}
            }
        }
    }
}

/// For an unquoted word. `None` if it stays as it is written.
fn wanted_case(
    last: Option<&Lexeme>,
    word: &Lexeme,
    next: Option<&Lexeme>,
    style: &FormatStyle,
) -> Option<LetterCase> {
    let is_name = last.is_some_and(|last| {
        last.is(".") || last.is("as") && !word.is_any("select with not materialized")
    }) || next.is_some_and(|next| next.is("."));
    let is_called = next.is_some_and(|next| next.is("(") && next.touches);
    if !is_name && (word.is_any(LEADING) || word.is_any(OTHER_KEYWORDS)) {
        Some(LetterCase::Upper)
    } else if !is_name && is_called {
        style.normalize_functions
    } else if style.normalize && !word.text.to_uppercase().starts_with("ON_VIRTUAL_") {
        Some(LetterCase::Lower)
    } else {
        None
    }
}

/// `in_header` counts the brackets that are open in a header.
fn is_spaced(before: &[Lexeme], lexeme: &Lexeme, in_header: Option<usize>) -> bool {
    let [earlier @ .., last] = before else {
        return false;
    };
    let wants_operand = |lexeme: &Lexeme| {
        lexeme.is_any(LEADING) || lexeme.kind == LexemeKind::Symbol && !lexeme.is_any(") ] }")
    };
    if lexeme.is_any(", ; ) ] }") || last.is_any("( [ {") {
        false
    } else if last.is(",") {
        true
    } else if lexeme.is_any(". :")
        || last.is_any(". :")
        || last.text == "@"
        || lexeme.text.starts_with('.')
    {
        // `t.*` and `[1:2]` differ from `{'a': 1}`, and only their writer can tell.
        !lexeme.touches
    } else if lexeme.is("::") || last.is("::") {
        false
    } else if last.is_any("- + ~") && earlier.last().is_none_or(wants_operand) {
        lexeme.kind == LexemeKind::Symbol && !lexeme.is("(")
    } else if lexeme.is_any("( [ {") {
        let is_property =
            in_header.is_some_and(|depth| depth <= 1) && last.kind == LexemeKind::Word;
        is_property || wants_operand(last) || !lexeme.touches
    } else {
        true
    }
}
