//! The text that is being laid out. It puts each comment where it belongs, whatever lines are asked for.

use super::pieces::Piece;

#[derive(Default)]
pub struct Page {
    text: String,
    /// Of the current line, or of the one that has been asked for.
    pub margin: usize,
    /// The line breaks to write before the next piece.
    breaks: usize,
    /// Comments that wait for the end of the line, so that a comma can come before them.
    behind: Vec<String>,
    /// Whether the next piece's comments have been written already.
    is_introduced: bool,
}

impl Page {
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
        let written = self.text.rsplit('\n').next().map_or(0, |line| line.chars().count());
        if self.is_fresh() { self.margin } else { written }
    }

    /// Whether the next piece starts a line.
    pub fn is_fresh(&self) -> bool {
        self.breaks > 0 || !self.behind.is_empty() || self.text.is_empty()
    }

    /// Writes the comments above a piece now, as a leading comma must stand below them.
    pub fn introduce(&mut self, piece: &Piece) {
        for comment in &piece.above {
            self.line(self.margin);
            if comment.is_empty() {
                self.breaks = 2;
            } else {
                self.write(comment, false);
                self.line(self.margin);
            }
        }
        self.is_introduced = true;
    }

    pub fn put(&mut self, piece: &Piece) {
        if !self.is_introduced {
            self.introduce(piece);
        }
        let is_separator = piece.is_any(", ;") && piece.inline.is_empty();
        self.is_introduced &= piece.is(",") && self.breaks > 0;
        if !self.behind.is_empty() && !is_separator {
            self.line(self.margin);
        }
        for comment in &piece.inline {
            self.write(comment, true);
        }
        self.write(&piece.text, piece.spaced || !piece.inline.is_empty());
        self.behind.extend(piece.behind.iter().cloned());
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
        self.text.extend(self.behind.drain(..).flat_map(|comment| [" ".to_owned(), comment]));
    }
}
