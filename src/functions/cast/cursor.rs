//! Reads a text from its start, piece by piece.

/// A position in a text. Each method consumes what it returns.
#[derive(Clone, Copy)]
pub struct TextCursor<'a> {
    pub rest: &'a str,
}

impl<'a> TextCursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    /// Up to `most` ASCII characters.
    pub fn take_while(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let length = self
            .rest
            .bytes()
            .take(most)
            .take_while(|byte| byte.is_ascii() && wanted(byte))
            .count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    pub fn digits(&mut self, most: usize) -> &'a str {
        self.take_while(most, u8::is_ascii_digit)
    }

    pub fn number(&mut self, most: usize) -> Option<i64> {
        self.digits(most).parse().ok()
    }

    pub fn word(&mut self) -> &'a str {
        self.take_while(usize::MAX, u8::is_ascii_alphabetic)
    }

    pub fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    /// Consumes `prefix`, in any case, if it comes next.
    pub fn eat(&mut self, prefix: &str) -> bool {
        match self.rest.split_at_checked(prefix.len()) {
            Some((head, rest)) if head.eq_ignore_ascii_case(prefix) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }
}
