//! Bytes to text, for every file of a user's: SQL, YAML, `.env`, CSV and JSON.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

const BUFFER_BYTES: usize = 1 << 16;

/// The bytes as UTF-8. A byte-order mark overrules `encoding`. UTF-8 is passed on unchecked, so
/// that the reader of a format can name the line at which it is not valid.
pub fn decoded(bytes: impl Read, encoding: &'static Encoding) -> impl BufRead {
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding).filter(|encoding| *encoding != UTF_8))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::with_capacity(BUFFER_BYTES, decoder)
}

/// The encoding of a file for which the user names none. With no byte-order mark, that is UTF-8 if
/// all of it is valid so, and otherwise Windows-1252, in which Excel saves CSV.
pub fn default_encoding(mut bytes: impl Read) -> io::Result<&'static Encoding> {
    let mut read_on =
        |chunk: &mut Vec<u8>| bytes.by_ref().take(BUFFER_BYTES as u64).read_to_end(chunk);
    let mut chunk = Vec::new();
    read_on(&mut chunk)?;
    if let Some((marked, _)) = Encoding::for_bom(&chunk) {
        return Ok(marked);
    }
    loop {
        chunk.drain(..Encoding::utf8_valid_up_to(&chunk));
        // A few bytes may be the start of a character that the next chunk ends.
        if chunk.len() >= char::MAX.len_utf8() || read_on(&mut chunk)? == 0 {
            return Ok(if chunk.is_empty() {
                UTF_8
            } else {
                WINDOWS_1252
            });
        }
    }
}

/// A whole file, with every line ending made `\n`.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    let text = io::read_to_string(decoded(bytes, default_encoding(bytes)?))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_cross_the_end_of_a_chunk() {
        for before in BUFFER_BYTES - 4..=BUFFER_BYTES {
            let text = "a".repeat(before) + "𝄞é";
            assert_eq!(decode_text(text.as_bytes()).unwrap(), text);
        }
    }

    #[test]
    fn one_byte_anywhere_shows_windows_1252() {
        for (before, after) in [(0, 0), (BUFFER_BYTES - 1, 9), (3 * BUFFER_BYTES, 0)] {
            let text = "a".repeat(before) + "é" + &"b".repeat(after);
            assert_eq!(decode_text(&WINDOWS_1252.encode(&text).0).unwrap(), text);
        }
    }

    #[test]
    fn a_file_that_is_marked_as_utf8_must_be_so() {
        assert!(decode_text(b"\xef\xbb\xbfcaf\xe9 au lait").is_err());
    }
}
