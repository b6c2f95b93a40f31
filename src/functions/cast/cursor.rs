//! Reads a text from its start, piece by piece.

/// The unread rest of a text.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn take_while(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let length = self.0.bytes().take(most).take_while(|byte| byte.is_ascii() && wanted(byte)).count();
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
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
        self.0 = self.0.trim_start();
    }

    /// Consumes `prefix`, in any case.
    pub fn eat(&mut self, prefix: &str) -> bool {
        let split = self.0.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix));
        split.map(|(_, rest)| self.0 = rest).is_some()
    }
}
