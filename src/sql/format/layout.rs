//! Chooses the line breaks: a line for each clause and each column, and more only where a line
//! would be too long.

use super::FormatStyle;
use super::clauses::{BodyPlace, ends_with, find_clauses, is_query};
use super::lexemes::Lexeme;
use super::page::PageWriter;
use super::tree::{LayoutNode, is_header, nest};
use crate::error::Result;

struct Formatter<'a> {
    page: PageWriter,
    style: &'a FormatStyle,
}

pub fn file(lexemes: Vec<Lexeme>, style: &FormatStyle) -> Result<String> {
    let nodes = nest(lexemes, style)?;
    let mut layout = Formatter {
        page: PageWriter::default(),
        style,
    };
    let Some((end, nodes)) = nodes.split_last() else {
        return Ok(String::new());
    };
    for mut statement in nodes.split_inclusive(|node| node.is_any(";")) {
        layout.page.paragraph();
        if let [
            LayoutNode::Leaf(keyword),
            LayoutNode::Group(open, properties, close),
            rest @ ..,
        ] = statement
            && is_header(keyword, open)
        {
            layout.page.put(keyword);
            layout.broken(open, close, |layout| {
                layout.items(properties, Formatter::property)
            });
            statement = rest;
            if !matches!(rest, [only] if only.is_any(";")) {
                layout.page.paragraph();
            }
        }
        let (body, semicolon) =
            statement.split_at(statement.len() - usize::from(ends_with(statement, ";")));
        layout.query(body);
        layout.flat(semicolon);
    }
    layout.page.paragraph();
    layout.page.put(end.first());
    Ok(layout.page.finish())
}

impl Formatter<'_> {
    fn query(&mut self, nodes: &[LayoutNode]) {
        let margin = self.page.margin;
        let clauses = find_clauses(nodes);
        let start_of = |position: usize| {
            clauses
                .get(position)
                .map_or(nodes.len(), |clause| clause.start)
        };
        self.expression(&nodes[..start_of(0)]);
        for (position, clause) in clauses.iter().enumerate() {
            let (keywords, body) =
                nodes[clause.start..start_of(position + 1)].split_at(clause.keyword_count);
            self.page.line(margin);
            self.sequence(keywords);
            if !body.is_empty() {
                self.clause_body(body, clause.body, margin);
            }
        }
    }

    /// `margin` is that of the clause's keywords.
    fn clause_body(&mut self, body: &[LayoutNode], place: BodyPlace, margin: usize) {
        let padded = margin + self.style.pad;
        match place {
            BodyPlace::Below => {
                self.page.line(padded);
                self.items(body, Self::expression);
            }
            BodyPlace::Beside if !self.fits(body) && body.iter().any(|node| node.is_any(",")) => {
                self.page.line(padded);
                self.items(body, Self::expression);
            }
            BodyPlace::Beside => self.expression(body),
            BodyPlace::Ctes => {
                for cte in body.split_inclusive(|node| node.is_any(",")) {
                    if cte[0].first().above.is_empty() {
                        self.page.margin = margin;
                    } else {
                        self.page.line(margin);
                    }
                    self.sequence(cte);
                }
            }
            BodyPlace::Join => {
                let condition = body
                    .iter()
                    .position(|node| node.is_any("on using"))
                    .unwrap_or(body.len());
                self.expression(&body[..condition]);
                if condition < body.len() {
                    self.page.line(padded);
                    self.expression(&body[condition..]);
                }
            }
            BodyPlace::Next => {
                self.page.line(margin);
                self.expression(body);
            }
        }
    }

    /// One item on each line, from the current one.
    fn items(&mut self, nodes: &[LayoutNode], item: fn(&mut Self, &[LayoutNode])) {
        let margin = self.page.margin;
        let mut rest = nodes;
        while let Some(comma) = rest.iter().position(|node| node.is_any(",")) {
            item(self, &rest[..comma]);
            if self.style.leading_comma
                && let Some(next) = rest.get(comma + 1)
                && !next.is_any(",")
            {
                self.page.line(margin);
                self.page.write_comments_above(next.first());
            }
            self.page.put(rest[comma].first());
            if !self.style.leading_comma {
                self.page.line(margin);
            }
            rest = &rest[comma + 1..];
        }
        item(self, rest);
    }

    fn property(&mut self, nodes: &[LayoutNode]) {
        match nodes {
            [name @ .., LayoutNode::Group(open, inside, close)]
                if nodes[0].is_any("kind columns") && !inside.is_empty() =>
            {
                self.sequence(name);
                self.broken(open, close, |layout| layout.items(inside, Self::expression));
            }
            _ => self.expression(nodes),
        }
    }

    fn expression(&mut self, nodes: &[LayoutNode]) {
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
    fn lines(&mut self, nodes: &[LayoutNode], mut starts: impl FnMut(&LayoutNode) -> bool) {
        let margin = self.page.margin;
        for (index, part) in nodes.chunk_by(|_, next| !starts(next)).enumerate() {
            if index > 0 {
                self.page.line(margin);
            }
            self.sequence(part);
        }
    }

    /// Fills the line, and breaks it before an operator or inside brackets.
    fn sequence(&mut self, nodes: &[LayoutNode]) {
        let margin = self.page.margin;
        let is_operator = |node: &LayoutNode| node.is_any("+ - || * / then") && node.first().spaced;
        let parts = nodes.chunk_by(|last, next| {
            !is_operator(next) || last.first().text.len() == 1 && is_operator(last)
        });
        for (index, part) in parts.enumerate() {
            if index > 0
                && !self.fits(part)
                && self.page.column() > margin + self.style.max_text_width / 4
            {
                self.page.line(margin + self.style.indent);
            }
            for (at, node) in part.iter().enumerate() {
                match node {
                    LayoutNode::Group(open, inside, close) if !self.fits(&part[at..=at]) => {
                        self.group(open, inside, close)
                    }
                    _ => self.flat(&part[at..=at]),
                }
            }
        }
    }

    fn group(&mut self, open: &Lexeme, inside: &[LayoutNode], close: &Lexeme) {
        if inside.is_empty() {
            self.page.put(open);
            self.page.put(close);
            return;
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

    /// Writes brackets with their inside on lines of its own.
    fn broken(&mut self, open: &Lexeme, close: &Lexeme, inside: impl FnOnce(&mut Self)) {
        let margin = self.page.margin;
        self.page.put(open);
        self.page.line(margin + self.style.indent);
        inside(self);
        self.page.margin = margin + self.style.indent;
        self.page.write_comments_above(close);
        self.page.line(margin);
        self.page.put(close);
    }

    /// Writes the nodes with no line breaks but those of comments.
    fn flat(&mut self, nodes: &[LayoutNode]) {
        for node in nodes {
            self.page.put(node.first());
            if let LayoutNode::Group(_, inside, close) = node {
                self.flat(inside);
                self.page.put(close);
            }
        }
    }

    /// Whether the nodes can stay on this line: they are short, and hold no query and no comment
    /// that ends a line.
    fn fits(&self, nodes: &[LayoutNode]) -> bool {
        let Some(first) = nodes.first().map(LayoutNode::first) else {
            return true;
        };
        let starts_line = self.page.is_at_line_start() || !first.above.is_empty();
        let column = if starts_line {
            self.page.margin
        } else {
            self.page.column()
        };
        let room = self.style.max_text_width.saturating_sub(column)
            + usize::from(starts_line && first.spaced);
        LineRoom {
            room,
            is_first: true,
            has_ended: false,
        }
        .takes_all(nodes)
    }
}

/// What is left of a line, as nodes are tried on it.
struct LineRoom {
    room: usize,
    is_first: bool,
    /// Whether a comment has ended the line.
    has_ended: bool,
}

impl LineRoom {
    fn takes_all(&mut self, nodes: &[LayoutNode]) -> bool {
        nodes.iter().all(|node| match node {
            LayoutNode::Leaf(lexeme) => self.takes(lexeme),
            LayoutNode::Group(open, inside, close) => {
                !is_query(inside) && self.takes(open) && self.takes_all(inside) && self.takes(close)
            }
        })
    }

    fn takes(&mut self, lexeme: &Lexeme) -> bool {
        let starts_line = self.has_ended || !self.is_first && !lexeme.above.is_empty();
        let comments: usize = lexeme
            .inline
            .iter()
            .map(|comment| comment.chars().count() + 1)
            .sum();
        let width = comments + lexeme.text.chars().count() + usize::from(lexeme.spaced);
        if starts_line || width > self.room {
            return false;
        }
        self.room -= width;
        self.is_first = false;
        self.has_ended = !lexeme.behind.is_empty();
        true
    }
}
