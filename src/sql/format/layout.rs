//! Chooses the line breaks: a line for each clause and each column, and more only where a line would be too long.

use super::Style;
use super::page::Page;
use super::pieces::{Kind, Piece};
use super::tree::{Node, is_header, nest};
use crate::error::Result;

const JOIN_WORDS: &str = "left right full inner outer cross natural asof semi anti positional";
const CLAUSE_MACROS: [(&str, Body); 7] = [
    ("@with", Body::Beside),
    ("@join", Body::Join),
    ("@where", Body::Below),
    ("@group_by", Body::Below),
    ("@having", Body::Below),
    ("@order_by", Body::Below),
    ("@limit", Body::Beside),
];

/// Where what follows a clause's keywords goes.
#[derive(Clone, Copy)]
enum Body {
    Below,
    Beside,
    Ctes,
    Join,
    /// A whole query, as after UNION.
    Next,
}

struct Layout<'a> {
    page: Page,
    style: &'a Style,
}

pub fn file(pieces: Vec<Piece>, style: &Style) -> Result<String> {
    let nodes = nest(pieces, style)?;
    let mut layout = Layout { page: Page::default(), style };
    let Some((end, nodes)) = nodes.split_last() else { return Ok(String::new()) };
    for mut statement in nodes.split_inclusive(|node| node.is_any(";")) {
        layout.page.paragraph();
        if let [Node::Leaf(keyword), Node::Group(open, properties, close), rest @ ..] = statement
            && is_header(keyword, open)
        {
            layout.page.put(keyword);
            layout.broken(open, close, |layout| layout.items(properties, Layout::property));
            statement = rest;
            if !matches!(rest, [only] if only.is_any(";")) {
                layout.page.paragraph();
            }
        }
        let (body, semicolon) = statement.split_at(statement.len() - usize::from(ends_with(statement, ";")));
        layout.query(body);
        layout.flat(semicolon);
    }
    layout.page.paragraph();
    layout.page.put(end.first());
    Ok(layout.page.finish())
}

impl Layout<'_> {
    fn query(&mut self, nodes: &[Node]) {
        let margin = self.page.margin;
        let pad = self.style.pad;
        let mut starts = Vec::new();
        let mut index = 0;
        while index < nodes.len() {
            let found = clause(nodes, index);
            starts.extend(found.map(|(length, body)| (index, length, body)));
            index += found.map_or(1, |(length, _)| length);
        }
        let ends = starts.iter().map(|(start, ..)| *start).chain([nodes.len()]).collect::<Vec<_>>();
        self.expression(&nodes[..ends[0]]);
        for (&(start, length, place), end) in starts.iter().zip(&ends[1..]) {
            let (keywords, body) = nodes[start..*end].split_at(length);
            self.page.line(margin);
            self.sequence(keywords);
            match place {
                _ if body.is_empty() => {}
                Body::Below => {
                    self.page.line(margin + pad);
                    self.items(body, Self::expression);
                }
                Body::Beside if !self.fits(body) && body.iter().any(|node| node.is_any(",")) => {
                    self.page.line(margin + pad);
                    self.items(body, Self::expression);
                }
                Body::Beside => self.expression(body),
                Body::Ctes => body.split_inclusive(|node| node.is_any(",")).for_each(|cte| {
                    if cte[0].first().above.is_empty() {
                        self.page.margin = margin
                    } else {
                        self.page.line(margin)
                    }
                    self.sequence(cte);
                }),
                Body::Join => {
                    let condition = body.iter().position(|node| node.is_any("on using")).unwrap_or(body.len());
                    self.expression(&body[..condition]);
                    if condition < body.len() {
                        self.page.line(margin + pad);
                        self.expression(&body[condition..]);
                    }
                }
                Body::Next => {
                    self.page.line(margin);
                    self.expression(body);
                }
            }
        }
    }

    /// One item on each line, from the current one.
    fn items(&mut self, nodes: &[Node], item: fn(&mut Self, &[Node])) {
        let margin = self.page.margin;
        let mut rest = nodes;
        while let Some(comma) = rest.iter().position(|node| node.is_any(",")) {
            item(self, &rest[..comma]);
            let next = rest.get(comma + 1);
            if let Some(next) = next.filter(|next| self.style.leading_comma && !next.is_any(",")) {
                self.page.line(margin);
                self.page.introduce(next.first());
            }
            self.page.put(rest[comma].first());
            if !self.style.leading_comma {
                self.page.line(margin);
            }
            rest = &rest[comma + 1..];
        }
        item(self, rest);
    }

    fn property(&mut self, nodes: &[Node]) {
        match nodes {
            [name @ .., Node::Group(open, inside, close)] if nodes[0].is_any("kind columns") && !inside.is_empty() => {
                self.sequence(name);
                self.broken(open, close, |layout| layout.items(inside, Self::expression));
            }
            _ => self.expression(nodes),
        }
    }

    fn expression(&mut self, nodes: &[Node]) {
        if self.fits(nodes) {
            return self.flat(nodes);
        }
        let mut in_between = false;
        self.lines(nodes, |node| {
            if node.is_any("and") {
                !std::mem::take(&mut in_between)
            } else {
                in_between |= node.is_any("between");
                node.is_any("or")
            }
        });
    }

    /// Starts a line at each node but the first that `starts` picks.
    fn lines(&mut self, nodes: &[Node], mut starts: impl FnMut(&Node) -> bool) {
        let margin = self.page.margin;
        for (index, part) in nodes.chunk_by(|_, next| !starts(next)).enumerate() {
            if index > 0 {
                self.page.line(margin);
            }
            self.sequence(part);
        }
    }

    /// Fills the line, and breaks it before an operator or inside brackets.
    fn sequence(&mut self, nodes: &[Node]) {
        let margin = self.page.margin;
        let is_operator = |node: &Node| node.is_any("+ - || * / then") && node.first().spaced;
        for (index, part) in nodes
            .chunk_by(|last, next| !is_operator(next) || last.first().text.len() == 1 && is_operator(last))
            .enumerate()
        {
            if index > 0 && !self.fits(part) && self.page.column() > margin + self.style.max_text_width / 4 {
                self.page.line(margin + self.style.indent);
            }
            for (at, node) in part.iter().enumerate() {
                match node {
                    Node::Group(open, inside, close) if !self.fits(&part[at..=at]) => self.group(open, inside, close),
                    _ => self.flat(&part[at..=at]),
                }
            }
        }
    }

    fn group(&mut self, open: &Piece, inside: &[Node], close: &Piece) {
        if inside.is_empty() {
            return [open, close].into_iter().for_each(|piece| self.page.put(piece));
        }
        self.broken(open, close, |layout| {
            if open.is("case") {
                let margin = layout.page.margin;
                for arm in inside.chunk_by(|_, next| !next.is_any("when else")) {
                    layout.page.line(margin);
                    layout.expression(arm);
                }
            } else if is_query(inside) {
                layout.query(inside);
            } else if inside[0].is_any("partition order") {
                layout.lines(inside, |node| node.is_any("order rows range groups"));
            } else {
                layout.items(inside, Self::expression);
            }
        });
    }

    fn broken(&mut self, open: &Piece, close: &Piece, inside: impl FnOnce(&mut Self)) {
        let margin = self.page.margin;
        self.page.put(open);
        self.page.line(margin + self.style.indent);
        inside(self);
        self.page.margin = margin + self.style.indent;
        self.page.introduce(close);
        self.page.line(margin);
        self.page.put(close);
    }

    fn flat(&mut self, nodes: &[Node]) {
        for node in nodes {
            self.page.put(node.first());
            if let Node::Group(_, inside, close) = node {
                self.flat(inside);
                self.page.put(close);
            }
        }
    }

    /// Whether the nodes can stay on this line: they are short, and hold no query and no comment that ends a line.
    fn fits(&self, nodes: &[Node]) -> bool {
        let Some(first) = nodes.first().map(Node::first) else { return true };
        let starts_line = self.page.is_fresh() || !first.above.is_empty();
        let column = if starts_line { self.page.margin } else { self.page.column() };
        let room = self.style.max_text_width.saturating_sub(column) + usize::from(starts_line && first.spaced);
        Measure { room, is_first: true, has_ended: false }.nodes(nodes).is_some()
    }
}

struct Measure {
    room: usize,
    is_first: bool,
    has_ended: bool,
}

impl Measure {
    fn nodes(&mut self, nodes: &[Node]) -> Option<()> {
        nodes.iter().try_for_each(|node| match node {
            Node::Leaf(piece) => self.piece(piece),
            Node::Group(_, inside, _) if is_query(inside) => None,
            Node::Group(open, inside, close) => {
                self.piece(open).and_then(|()| self.nodes(inside)).and_then(|()| self.piece(close))
            }
        })
    }

    fn piece(&mut self, piece: &Piece) -> Option<()> {
        let starts_line = self.has_ended || !(std::mem::take(&mut self.is_first) || piece.above.is_empty());
        let comments: usize = piece.inline.iter().map(|comment| comment.chars().count() + 1).sum();
        self.room = self.room.checked_sub(comments + piece.text.chars().count() + usize::from(piece.spaced))?;
        self.has_ended = !piece.behind.is_empty();
        (!starts_line).then_some(())
    }
}

fn ends_with(nodes: &[Node], text: &str) -> bool {
    nodes.last().is_some_and(|node| node.is_any(text))
}

fn is_query(nodes: &[Node]) -> bool {
    match nodes {
        [first, ..] if first.is_any("select with from") => true,
        [Node::Group(_, inside, _), next, ..] => is_query(inside) && next.is_any("union intersect except"),
        _ => false,
    }
}

/// If a clause starts at `index`, the number of its keywords, and where its body goes.
fn clause(nodes: &[Node], index: usize) -> Option<(usize, Body)> {
    let (before, [Node::Leaf(first), rest @ ..]) = nodes.split_at(index) else { return None };
    let is = |at: usize, texts: &str| rest.get(at).is_some_and(|node| node.is_any(texts));
    let count = |texts: &str| rest.iter().take_while(|node| node.is_any(texts)).count();
    let is_bracket = |at: usize| matches!(rest.get(at), Some(Node::Group(open, ..)) if open.is("("));
    let name = first.text.to_lowercase();
    if first.kind == Kind::Macro {
        let (_, body) = CLAUSE_MACROS.iter().find(|(known, _)| *known == name && is_bracket(0))?;
        return Some((2, *body));
    }
    if first.kind != Kind::Word || ends_with(before, ".") || ends_with(before, "as") && !first.is_any("select with") {
        return None;
    }
    Some(match name.as_str() {
        "select" if is(0, "distinct") && is(1, "on") && is_bracket(2) => (4, Body::Below),
        "select" => (1 + count("distinct all"), Body::Below),
        "with" if before.is_empty() || ends_with(before, "as") => (1 + count("recursive"), Body::Ctes),
        "from" if !ends_with(before, "distinct delete") => (1, Body::Beside),
        "where" | "having" | "qualify" | "window" => (1, Body::Below),
        "values" if is_bracket(0) => (1, Body::Below),
        "group" | "order" if is(0, "by") => (2, Body::Below),
        "limit" | "offset" if !rest.is_empty() && !is(0, ", as from") => (1, Body::Beside),
        "union" | "intersect" | "except" if !ends_with(before, "*") => (1 + count("all distinct by name"), Body::Next),
        "join" => (1, Body::Join),
        _ if first.is_any(JOIN_WORDS) && is(count(JOIN_WORDS), "join") => (2 + count(JOIN_WORDS), Body::Join),
        _ => return None,
    })
}
