//! Finds where in a template each token of its output was written, by rendering it once more with
//! marks.

use regex::{Regex, regex};
use sqlparser::tokenizer::{Location, Span};

use crate::sql::Tokens;

/// Private-use characters around a position in the template, which is carried through rendering.
const MARK: [char; 2] = ['\u{f8f0}', '\u{f8f1}'];

/// A tag, or the white space at the start of a line.
fn boundary_pattern() -> &'static Regex {
    regex!(r"(?s)(\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|\n)\s*")
}

/// Marks each place at which output can resume. No mark stands next to white space that a tag could
/// strip.
pub fn with_marks(template: &str, first_line: usize) -> String {
    let mut marked = String::new();
    let mut from = 0;
    let mut line = first_line;
    let mut column = 1;
    for boundary in boundary_pattern().find_iter(template) {
        let passed = &template[from..boundary.end()];
        let rest = &template[boundary.end()..];
        from = boundary.end();
        line += passed.matches('\n').count();
        column = passed
            .chars()
            .fold(column, |column, ch| if ch == '\n' { 1 } else { column + 1 });
        marked += passed;
        if !rest.is_empty() && !["{%", "{#", "{{-"].iter().any(|tag| rest.starts_with(tag)) {
            marked += &format!("{}{line}:{column}{}", MARK[0], MARK[1]);
        }
    }
    marked + &template[from..]
}

/// Rendered text, and for some places in it the place in the template.
pub struct Places {
    pub text: String,
    marks: Vec<(Location, Location)>,
    start: Location,
}

impl Places {
    /// `plain` and `marked` are what the template gives without and with marks.
    pub fn within(plain: String, marked: &str, start: Location) -> Self {
        Self::of(marked, start)
            .filter(|places| places.text == plain)
            .unwrap_or(Self {
                text: plain,
                marks: Vec::new(),
                start,
            })
    }

    fn of(marked: &str, start: Location) -> Option<Self> {
        let mut text = String::new();
        let mut marks = Vec::new();
        let mut here = Location::new(1, 1);
        for (index, piece) in marked.split(MARK).enumerate() {
            if index % 2 == 1 {
                let (line, column) = piece.split_once(':')?;
                marks.push((
                    here,
                    Location::new(line.parse().ok()?, column.parse().ok()?),
                ));
                continue;
            }
            text += piece;
            for ch in piece.chars() {
                here = if ch == '\n' {
                    Location::new(here.line + 1, 1)
                } else {
                    Location::new(here.line, here.column + 1)
                };
            }
        }
        Some(Self { text, marks, start })
    }

    /// The line of the template that gave this place of the text, if that is known.
    pub fn line_in_template(&self, at: Location) -> Option<u64> {
        self.mark_before(at).map(|(_, written)| written.line)
    }

    fn mark_before(&self, at: Location) -> Option<&(Location, Location)> {
        self.marks[..self.marks.partition_point(|(rendered, _)| *rendered <= at)].last()
    }

    /// Tokens that touch still touch afterwards, and no others, since macros and names depend on
    /// that.
    pub fn move_to_template(&self, mut tokens: Tokens) -> Tokens {
        let mut previous: Option<(Span, Span)> = None;
        for token in &mut tokens {
            let Span { start, end } = token.span;
            let mut moved = self
                .mark_before(start)
                .map_or(self.start, |(rendered, written)| {
                    let further = if rendered.line == start.line {
                        start.column - rendered.column
                    } else {
                        0
                    };
                    Location::new(written.line, written.column + further)
                });
            match previous {
                Some((was, is)) if was.end == start => moved = is.end,
                Some((_, is)) if is.end == moved => moved.column += 1,
                _ => {}
            }
            let width = if end.line == start.line {
                end.column - start.column
            } else {
                1
            };
            let span = moved.span_to(Location::new(moved.line, moved.column + width));
            previous = Some((token.span, span));
            token.span = span;
        }
        tokens
    }
}
