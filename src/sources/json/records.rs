//! Splits a JSON file into its records, without holding it whole.

use std::cell::Cell;
use std::io::{BufRead, Read};

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::JsonFile;
use crate::error::{Error, Result};

type OnRecord<'a> = &'a mut dyn FnMut(&RawValue) -> Result<bool>;

/// Streams the items of a top-level array, so that the file is never held whole.
struct ArrayStreamer<'a> {
    each: OnRecord<'a>,
    /// Why the reading stopped before the end.
    stopped: &'a mut Option<Result<()>>,
}

impl<'de> Visitor<'de> for ArrayStreamer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            match (self.each)(&item) {
                Ok(true) => {}
                ended => {
                    *self.stopped = Some(ended.map(drop));
                    return Err(serde::de::Error::custom("stopped"));
                }
            }
        }
        Ok(())
    }
}

/// Counts the line breaks that have been taken from it.
pub struct CountingLines<'a, R> {
    pub inner: R,
    pub breaks: &'a Cell<u64>,
}

impl<R: Read> Read for CountingLines<'_, R> {
    /// One byte at a time, so that no buffer above reads ahead.
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let wanted = buffer.len().min(1);
        let read = self.inner.read(&mut buffer[..wanted])?;
        self.breaks
            .update(|breaks| breaks + u64::from(buffer[..read] == *b"\n"));
        Ok(read)
    }
}

impl JsonFile {
    pub fn each_record(&self, each: OnRecord) -> Result<()> {
        self.each_record_in(self.file.open_text(self.encoding)?, each)
    }

    /// Such as the `NaN` and `Infinity` that Python and DuckDB write.
    fn word_at(&self, cause: &serde_json::Error) -> Option<String> {
        let mut text = self.file.open_text(self.encoding).ok()?;
        for _ in 1..cause.line() {
            text.skip_until(b'\n').ok()?;
        }
        let rest = text
            .bytes()
            .skip(cause.column().checked_sub(1)?)
            .map_while(Result::ok);
        let word: String = rest
            .take_while(u8::is_ascii_alphabetic)
            .take(20)
            .map(char::from)
            .collect();
        ["NaN", "Infinity", "None", "True", "False"]
            .contains(&&*word)
            .then_some(word)
    }

    pub fn each_record_in(&self, text: impl BufRead, each: OnRecord) -> Result<()> {
        let unreadable = |cause| Error::io("read", self.file.label.as_ref(), cause);
        let malformed = |cause: serde_json::Error| {
            let message = cause.to_string();
            let what = message.split(" at line ").next().unwrap_or(&message);
            let found = self
                .word_at(&cause)
                .map(|word| format!(", found `{word}`"))
                .unwrap_or_default();
            self.file.error_at(
                cause.line() as u64,
                Error::invalid(format!("not valid JSON: {what}{found}")),
            )
        };
        let mut count = 0u64;
        let mut checked = |record: &RawValue| {
            count += 1;
            if record.get().starts_with('{') {
                each(record)
            } else if self.options.ignore_errors {
                Ok(true)
            } else {
                Err(self.file.error_at(
                    0,
                    Error::invalid(format!("record {count} is not a JSON object")),
                ))
            }
        };
        let first = self
            .file
            .open_text(self.encoding)?
            .bytes()
            .find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        if first.transpose().map_err(unreadable)? == Some(b'[') {
            let mut json = serde_json::Deserializer::from_reader(text);
            let mut stopped = None;
            let read = json
                .deserialize_seq(ArrayStreamer {
                    each: &mut checked,
                    stopped: &mut stopped,
                })
                .and_then(|()| json.end());
            return stopped.unwrap_or_else(|| read.map_err(malformed));
        }
        let records: Box<dyn Iterator<Item = Result<Box<RawValue>>> + '_> =
            if self.options.ignore_errors {
                Box::new(text.lines().filter_map(|line| {
                    line.map(|line| serde_json::from_str(&line).ok())
                        .map_err(unreadable)
                        .transpose()
                }))
            } else {
                Box::new(
                    serde_json::Deserializer::from_reader(text)
                        .into_iter()
                        .map(|record| record.map_err(malformed)),
                )
            };
        for record in records {
            if !checked(&record?)? {
                break;
            }
        }
        Ok(())
    }
}
