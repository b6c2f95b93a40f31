//! Finds where the clauses of a query start, and says where the body of each goes.

use super::lexemes::LexemeKind;
use super::tree::LayoutNode;

const JOIN_WORDS: &str = "left right full inner outer cross natural asof semi anti positional";
const CLAUSE_MACROS: [(&str, BodyPlace); 7] = [
    ("@with", BodyPlace::Beside),
    ("@join", BodyPlace::Join),
    ("@where", BodyPlace::Below),
    ("@group_by", BodyPlace::Below),
    ("@having", BodyPlace::Below),
    ("@order_by", BodyPlace::Below),
    ("@limit", BodyPlace::Beside),
];

/// Where what follows a clause's keywords goes.
#[derive(Clone, Copy)]
pub enum BodyPlace {
    Below,
    Beside,
    Ctes,
    Join,
    /// A whole query, as after UNION.
    Next,
}

pub struct ClauseStart {
    /// The position of the clause's first node.
    pub start: usize,
    pub keyword_count: usize,
    pub body: BodyPlace,
}

pub fn find_clauses(nodes: &[LayoutNode]) -> Vec<ClauseStart> {
    let mut clauses = Vec::new();
    let mut index = 0;
    while index < nodes.len() {
        if let Some((keyword_count, body)) = clause(nodes, index) {
            clauses.push(ClauseStart {
                start: index,
                keyword_count,
                body,
            });
            index += keyword_count;
        } else {
            index += 1;
        }
    }
    clauses
}

/// If a clause starts at `index`, the number of its keywords, and where its body goes.
fn clause(nodes: &[LayoutNode], index: usize) -> Option<(usize, BodyPlace)> {
    let (before, [LayoutNode::Leaf(first), rest @ ..]) = nodes.split_at(index) else {
        return None;
    };
    let is = |at: usize, texts: &str| rest.get(at).is_some_and(|node| node.is_any(texts));
    let count = |texts: &str| rest.iter().take_while(|node| node.is_any(texts)).count();
    let is_bracket =
        |at: usize| matches!(rest.get(at), Some(LayoutNode::Group(open, ..)) if open.is("("));
    let name = first.text.to_lowercase();
    if first.kind == LexemeKind::Macro {
        let (_, body) = CLAUSE_MACROS
            .iter()
            .find(|(known, _)| *known == name && is_bracket(0))?;
        return Some((2, *body));
    }
    if first.kind != LexemeKind::Word
        || ends_with(before, ".")
        || ends_with(before, "as") && !first.is_any("select with")
    {
        return None;
    }
    Some(match name.as_str() {
        "select" if is(0, "distinct") && is(1, "on") && is_bracket(2) => (4, BodyPlace::Below),
        "select" => (1 + count("distinct all"), BodyPlace::Below),
        "with" if before.is_empty() || ends_with(before, "as") => {
            (1 + count("recursive"), BodyPlace::Ctes)
        }
        "from" if !ends_with(before, "distinct delete") => (1, BodyPlace::Beside),
        "where" | "having" | "qualify" | "window" => (1, BodyPlace::Below),
        "values" if is_bracket(0) => (1, BodyPlace::Below),
        "group" | "order" if is(0, "by") => (2, BodyPlace::Below),
        "limit" | "offset" if !rest.is_empty() && !is(0, ", as from") => (1, BodyPlace::Beside),
        "union" | "intersect" | "except" if !ends_with(before, "*") => {
            (1 + count("all distinct by name"), BodyPlace::Next)
        }
        "join" => (1, BodyPlace::Join),
        _ if first.is_any(JOIN_WORDS) && is(count(JOIN_WORDS), "join") => {
            (2 + count(JOIN_WORDS), BodyPlace::Join)
        }
        _ => return None,
    })
}

pub fn is_query(nodes: &[LayoutNode]) -> bool {
    match nodes {
        [first, ..] if first.is_any("select with from") => true,
        [LayoutNode::Group(_, inside, _), next, ..] => {
            is_query(inside) && next.is_any("union intersect except")
        }
        _ => false,
    }
}

pub fn ends_with(nodes: &[LayoutNode], text: &str) -> bool {
    nodes.last().is_some_and(|node| node.is_any(text))
}
