//! Changing the user's own files: all or nothing, and in the encoding and line endings that they
//! had.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::storage::replace_file;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct EditableFile {
    path: PathBuf,
    pub name: String,
    /// With LF line endings. Empty if the file does not exist yet.
    pub text: String,
    mark: &'static str,
    line_ending: &'static str,
}

impl EditableFile {
    pub fn open(path: &Path, name: String) -> Result<Self> {
        let bytes = if path.exists() {
            std::fs::read(path)
        } else {
            Ok(Vec::new())
        };
        let text =
            String::from_utf8(bytes.map_err(|cause| Error::io("read", name.as_ref(), cause))?)
                .map_err(|_| {
                    Error::invalid(format!("{name} is not UTF-8, so it is left as it is"))
                        .hint("save it as UTF-8")
                })?;
        let mark = if text.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK
        } else {
            ""
        };
        let line_ending = match text.split_once('\n') {
            Some((first, _)) if first.ends_with('\r') => "\r\n",
            None if text.contains('\r') => "\r",
            _ => "\n",
        };
        let text = text[mark.len()..].replace(line_ending, "\n");
        Ok(Self {
            path: path.to_owned(),
            name,
            text,
            mark,
            line_ending,
        })
    }

    pub fn replace(&self, text: &str) -> Result<()> {
        write_whole(
            &self.path,
            &(self.mark.to_owned() + &text.replace('\n', self.line_ending)),
        )
    }
}

/// A reader, or a crash, finds the old text or the new. A link stays a link, and permissions stay.
pub fn write_whole(path: &Path, text: &str) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    replace_file(&target, path, |file| {
        let failed = |cause| Error::io("write", path, cause);
        if let Ok(old) = std::fs::metadata(&target) {
            file.set_permissions(old.permissions()).map_err(failed)?;
        }
        file.write_all(text.as_bytes()).map_err(failed)
    })
}

/// Text as a YAML scalar that reads back as the same text, also inside brackets and under Jinja.
pub fn yaml_text(text: &str) -> String {
    let is_plain = text.starts_with(|ch: char| ch.is_ascii_alphabetic() || ch == '_')
        && text
            .chars()
            .all(|ch| ch.is_ascii_alphanumeric() || "_.- ".contains(ch))
        && !text.ends_with(' ')
        && !["null", "true", "false", "yes", "no", "on", "off"]
            .contains(&text.to_lowercase().as_str());
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for (at, ch) in text.char_indices() {
        let opens_jinja = ch == '{' && text[at + 1..].starts_with(['{', '%', '#']);
        match ch {
            '"' | '\\' => quoted.extend(['\\', ch]),
            '\n' => quoted += "\\n",
            _ if opens_jinja
                || ch.is_control()
                || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(ch) =>
            {
                quoted += &format!("\\u{:04x}", u32::from(ch))
            }
            _ => quoted.push(ch),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_its_mark_and_line_endings_or_is_not_touched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.sql");
        std::fs::write(&path, "\u{feff}a\r\nb\r\n").unwrap();
        let file = EditableFile::open(&path, String::new()).unwrap();
        file.replace(&format!("{}c\n", file.text)).unwrap();
        assert_eq!(
            std::fs::read_to_string(&path).unwrap(),
            "\u{feff}a\r\nb\r\nc\r\n"
        );
        std::fs::write(&path, b"caf\xe9").unwrap();
        assert!(EditableFile::open(&path, String::new()).is_err());
    }
}
