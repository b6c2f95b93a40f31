//! The text that is being laid out. It puts each comment where it belongs, whatever lines are asked
//! for.

use super::lexemes::Lexeme;

#[derive(Default)]
pub struct PageWriter {
    text: String,
    /// The indentation of the current line, or of the one that has been asked for.
    pub margin: usize,
    /// The line breaks to write before the next lexeme.
    breaks: usize,
    /// Comments that wait for the end of the line, so that a comma can come before them.
    behind: Vec<String>,
    /// Whether the next lexeme's comments have been written already.
    wrote_comments_above: bool,
}

impl PageWriter {
    pub fn line(&mut self, margin: usize) {
        self.margin = margin;
        self.breaks = self.breaks.max(1);
    }

    pub fn paragraph(&mut self) {
        self.margin = 0;
        self.breaks = 2;
    }

    /// The width of the line so far.
    pub fn column(&self) -> usize {
        let written = self
            .text
            .rsplit('\n')
            .next()
            .map_or(0, |line| line.chars().count());
        if self.is_at_line_start() {
            self.margin
        } else {
            written
        }
    }

    /// Whether the next lexeme starts a line.
    pub fn is_at_line_start(&self) -> bool {
        self.breaks > 0 || !self.behind.is_empty() || self.text.is_empty()
    }

    /// Writes the comments above a lexeme now, as a leading comma must stand below them.
    pub fn write_comments_above(&mut self, lexeme: &Lexeme) {
        for comment in &lexeme.above {
            self.line(self.margin);
            if comment.is_empty() {
                self.breaks = 2;
            } else {
                self.write(comment, false);
                self.line(self.margin);
            }
        }
        self.wrote_comments_above = true;
    }

    pub fn put(&mut self, lexeme: &Lexeme) {
        if !self.wrote_comments_above {
            self.write_comments_above(lexeme);
        }
        let is_separator = lexeme.is_any(", ;") && lexeme.inline.is_empty();
        self.wrote_comments_above &= lexeme.is(",") && self.breaks > 0;
        if !self.behind.is_empty() && !is_separator {
            self.line(self.margin);
        }
        for comment in &lexeme.inline {
            self.write(comment, true);
        }
        self.write(&lexeme.text, lexeme.spaced || !lexeme.inline.is_empty());
        self.behind.extend(lexeme.behind.iter().cloned());
    }

    pub fn finish(mut self) -> String {
        self.end_line();
        self.text.trim_end().to_owned()
    }

    fn write(&mut self, text: &str, spaced: bool) {
        if self.breaks > 0 && !self.text.is_empty() {
            self.end_line();
            self.text += &("\n".repeat(self.breaks) + &" ".repeat(self.margin));
        } else if spaced && !self.text.is_empty() {
            self.text.push(' ');
        }
        self.breaks = 0;
        self.text += text;
    }

    fn end_line(&mut self) {
        for comment in self.behind.drain(..) {
            self.text.push(' ');
            self.text += &comment;
        }
    }
}
