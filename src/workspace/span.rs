//! The times that a command is asked for.

use crate::error::{Error, Result};
use crate::model::{Model, Window};
use crate::time::{Interval, TimeSpec, Timestamp};

/// `--start`, `--end` and `--execution-time`.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub start: Option<TimeSpec>,
    pub end: Option<TimeSpec>,
    pub execution_time: Option<TimeSpec>,
}

impl Span {
    pub(super) fn bounds(&self, now: Timestamp) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let start = self.start.as_ref().map(|start| start.as_start(now));
        let end = self.end.as_ref().map(|end| end.as_end(now));
        if start.zip(end).is_some_and(|(start, end)| start >= end) {
            return Err(Error::invalid("--start is not before --end")
                .hint("give an earlier --start, or a later --end"));
        }
        Ok((start, end))
    }

    /// By default, all of the model's intervals that are due.
    pub(super) fn window(&self, model: &Model, now: Timestamp) -> Result<Window> {
        let (start, end) = self.bounds(now)?;
        let end = end.map_or_else(|| model.due_until(now), Ok)?;
        let first = start
            .or(model
                .start
                .as_ref()
                .map(|start| model.unit.floor(start.as_start(now))))
            .unwrap_or(Timestamp::UNIX_EPOCH);
        let fallback = Interval::ending_at(
            if start.is_some() {
                model.unit.add(first, 1)
            } else {
                end
            },
            model.unit,
        );
        Ok(Window {
            interval: Interval::new(first, end).unwrap_or(fallback),
            now,
        })
    }
}
