//! Nests the pieces by their brackets, and settles each one's case and the space before it.

use super::pieces::{Kind, Piece};
use super::{Case, Style};
use crate::error::{Error, Result};

/// Words that an operand or a bracket follows.
const LEADING: &str = "select from where and or not in on as by having qualify join using when then else case between \
    like ilike is distinct all exists union intersect except with recursive over filter values limit offset lateral \
    window interval group materialized";
const OTHER_KEYWORDS: &str = "end null true false asc desc nulls order partition inner outer full cross left right \
    natural asof semi anti cast try_cast unbounded preceding following within create insert into drop alter delete";
const MAX_NESTING: usize = 200;

pub enum Node {
    Leaf(Piece),
    /// Brackets, or CASE and END.
    Group(Piece, Vec<Node>, Piece),
}

impl Node {
    pub fn first(&self) -> &Piece {
        let (Self::Leaf(first) | Self::Group(first, ..)) = self;
        first
    }

    pub fn is_any(&self, texts: &str) -> bool {
        matches!(self, Self::Leaf(piece) if piece.is_any(texts))
    }
}

/// Whether these start `MODEL (` or `AUDIT (`.
pub fn is_header(keyword: &Piece, open: &Piece) -> bool {
    keyword.is_any("model audit") && open.is("(")
}

pub fn nest(mut pieces: Vec<Piece>, style: &Style) -> Result<Vec<Node>> {
    dress(&mut pieces, style);
    let mut nodes: Vec<Node> = Vec::new();
    let mut outer: Vec<(Piece, Vec<Node>)> = Vec::new();
    let refuse = |piece: &Piece, why: &str| {
        Error::invalid(format!("this `{}` {why}", piece.text)).at(piece.at.span_to(piece.at))
    };
    for piece in pieces {
        if piece.is_any("( [ {") {
            if outer.len() == MAX_NESTING {
                return Err(refuse(&piece, "is nested too deep"));
            }
            outer.push((piece, std::mem::take(&mut nodes)));
        } else if piece.is_any(") ] }") {
            let (open, around) = outer.pop().ok_or_else(|| refuse(&piece, "closes nothing"))?;
            let inside = std::mem::replace(&mut nodes, around);
            nodes.push(Node::Group(open, inside, piece));
        } else if piece.is("end")
            && !nodes.last().is_some_and(|last| last.is_any(". , as"))
            && let Some(start) =
                nodes.iter().rposition(|node| node.is_any("case ;")).filter(|at| nodes[*at].is_any("case"))
        {
            let inside = nodes.split_off(start + 1);
            let case = nodes.remove(start).first().clone();
            nodes.push(Node::Group(case, inside, piece));
        } else {
            nodes.push(Node::Leaf(piece));
        }
    }
    outer.last().map_or(Ok(nodes), |(open, _)| Err(refuse(open, "is never closed")))
}

/// A header's words and a macro's arguments may be read as text, so they keep their case.
fn dress(pieces: &mut [Piece], style: &Style) {
    // The depth at which the header or the macro call that we are in began.
    let mut depth = 0usize;
    let mut header = None;
    let mut call = None;
    for index in 0..pieces.len() {
        let (before, rest) = pieces.split_at_mut(index);
        let [piece, after @ ..] = rest else { break };
        let last = before.last();
        let next = after.first();
        piece.spaced = last.is_some_and(|_| is_spaced(before, piece, header.map(|header| depth - header)));
        if piece.is_any("( [ {") {
            call = call.or(last.filter(|last| last.kind == Kind::Macro).map(|_| depth));
            depth += 1;
        } else if piece.is_any(") ] }") {
            depth = depth.saturating_sub(1);
            header = header.filter(|start| *start < depth);
            call = call.filter(|start| *start < depth);
        } else if last.is_none_or(|last| last.is(";")) && next.is_some_and(|next| is_header(piece, next)) {
            piece.text.make_ascii_uppercase();
            header = Some(depth);
        } else if piece.kind == Kind::Word && header.is_none() && call.is_none() {
            let is_name = last
                .is_some_and(|last| last.is(".") || last.is("as") && !piece.is_any("select with not materialized"))
                || next.is_some_and(|next| next.is("."));
            let is_called = next.is_some_and(|next| next.is("(") && next.touches);
            let case = match is_name {
                false if piece.is_any(LEADING) || piece.is_any(OTHER_KEYWORDS) => Some(Case::Upper),
                false if is_called => style.normalize_functions,
                _ => (style.normalize && !piece.text.to_uppercase().starts_with("ON_VIRTUAL_")).then_some(Case::Lower),
            };
            match case {
                Some(Case::Upper) => piece.text.make_ascii_uppercase(),
                Some(Case::Lower) => piece.text.make_ascii_lowercase(),
                None => {}
            }
        }
    }
}

/// `in_header` counts the brackets that are open in a header.
fn is_spaced(before: &[Piece], piece: &Piece, in_header: Option<usize>) -> bool {
    let [earlier @ .., last] = before else { return false };
    let wants_operand = |piece: &Piece| piece.is_any(LEADING) || piece.kind == Kind::Symbol && !piece.is_any(") ] }");
    if piece.is_any(", ; ) ] }") || last.is_any("( [ {") {
        false
    } else if last.is(",") {
        true
    } else if piece.is_any(". :") || last.is_any(". :") || last.text == "@" || piece.text.starts_with('.') {
        // `t.*` and `[1:2]` differ from `{'a': 1}`, and only their writer can tell.
        !piece.touches
    } else if piece.is("::") || last.is("::") {
        false
    } else if last.is_any("- + ~") && earlier.last().is_none_or(wants_operand) {
        piece.kind == Kind::Symbol && !piece.is("(")
    } else if piece.is_any("( [ {") {
        let is_property = in_header.is_some_and(|depth| depth <= 1) && last.kind == Kind::Word;
        is_property || wants_operand(last) || !piece.touches
    } else {
        true
    }
}
