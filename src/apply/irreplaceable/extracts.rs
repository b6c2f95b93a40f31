//! Tells whether files that come one at a time are whole extracts, each deduplicated by itself, or
//! files of changes.

use crate::apply::Work;
use crate::engine::{Losers, Versions};
use crate::error::{Error, Result};
use crate::model::{Model, Source};
use crate::snapshot::Manifest;
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// Decided when a key of `lost` first comes again, by the table in `docs/lost-input.md`. It is
    /// an error if no rule applies.
    pub fn are_extracts(
        &self,
        model: &Model,
        versions: &Versions,
        losers: Option<&Losers>,
        lost: &IntervalSet,
        batch: Interval,
        table: &Manifest,
    ) -> Result<bool> {
        if let Some(has_row_for_each_time) = versions.has_row_for_each_time(model) {
            return Ok(has_row_for_each_time);
        }
        if model.keeps_finished_intervals() {
            return Ok(true);
        }
        let count = |times: &IntervalSet| -> Result<u64> {
            Ok(self
                .scan(table)?
                .during(&versions.by_time.kind, times)?
                .sample(0)?
                .total)
        };
        // The file still has earlier intervals, as an export that rolls on does, so the query has
        // chosen among those.
        if count(&table.done.without(lost).without(&batch.into()))? > 0 {
            return Ok(false);
        }
        // Over a glob the query would choose one version if all the files were there. Over one file
        // it says nothing.
        if versions
            .sources
            .iter()
            .flatten()
            .any(|path| path.contains(Source::WILDCARDS))
        {
            let Some(losers) = losers else {
                return Ok(false);
            };
            let repeated =
                losers.rows(false)?.sample(0)?.total + losers.rows(true)?.sample(0)?.total;
            if repeated <= 1 || repeated * 2 <= count(lost)? {
                return Ok(false);
            }
        }
        let key = versions.key_names().join(", ");
        let time = versions.by_time.kind.time_column().unwrap_or_default();
        let hint = if versions.has_key() {
            format!(
                "give the model `grain ({key})` to keep one version of each row, or \
                 `grain ({key}, {time})` to keep them all"
            )
        } else {
            "read the rows from a model by their key to keep one version of each, or set \
             `on_late_data warn` to keep them all"
                .to_owned()
        };
        let message = format!(
            "keys of {lost} have come again, so the files may be changes or whole extracts"
        );
        Err(Error::invalid(message).hint(hint))
    }
}
