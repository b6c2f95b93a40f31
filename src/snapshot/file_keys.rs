//! The little that is kept of a source file's keys, to tell later whether the file in its place still has them.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::row_counts::day_span;
use crate::hash::Digest;
use crate::time::IntervalSet;

/// The keys by which a file is joined: how many there are, and some at even steps from the least to the greatest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyQuantiles {
    count: usize,
    quantiles: Vec<i64>,
}

/// A few ids for each of a file's last days, which a rolling export is sure to keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdSample {
    /// The least of their checksums, by the number of the day since 1970.
    pub days: BTreeMap<i64, Vec<u32>>,
    pub has_repeats: bool,
}

/// What a file is to the one whose place it took.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Succession {
    /// A later export of the same table.
    Continues(Digest),
    /// An extract of other rows, even where it has as many for a day.
    Replaces(Digest),
}

impl KeyQuantiles {
    /// `keys` are sorted and distinct. `None` if there are none.
    pub fn of(keys: &[i64], at_most: usize) -> Option<Self> {
        let (count, kept) = (keys.len(), keys.len().min(at_most.max(2)));
        let quantiles = (0..kept).map(|step| keys[rank(step, kept, count)]).collect();
        (count > 0).then_some(Self { count, quantiles })
    }

    /// Whether the sorted and distinct `keys` have each quantile, and no fewer keys from one to the next.
    pub fn fit_in(&self, keys: &[i64]) -> bool {
        let mut gained = 0;
        for (step, key) in self.quantiles.iter().enumerate() {
            let rank_before = rank(step, self.quantiles.len(), self.count);
            match keys.binary_search(key) {
                Ok(rank) if rank >= rank_before + gained => gained = rank - rank_before,
                _ => return false,
            }
        }
        true
    }
}

fn rank(step: usize, steps: usize, count: usize) -> usize {
    step * count.saturating_sub(1) / (steps - 1).max(1)
}

impl IdSample {
    /// What a file is to the one with this sample and `content`, if it has `fewer` rows at those times, and `found` are the
    /// days on which it has ids of the sample.
    pub fn succession(&self, content: Digest, found: &HashSet<(i64, u32)>, fewer: &IntervalSet) -> Option<Succession> {
        let all: Vec<(i64, u32)> = self.days.iter().flat_map(|(day, ids)| ids.iter().map(|id| (*day, *id))).collect();
        let is_whole = |day: i64| day_span(day).is_some_and(|day| fewer.intersect(&day.into()).is_empty());
        let expected: Vec<_> = all.iter().filter(|(day, _)| is_whole(*day)).collect();
        let on_any_day: HashSet<u32> = found.iter().map(|(_, id)| *id).collect();
        let missing = expected.iter().filter(|(_, id)| !on_any_day.contains(id)).count();
        if found.is_empty() || (missing > 0 && 2 * missing >= expected.len()) {
            return Some(Succession::Replaces(content));
        }
        let has_its_rows = match expected.is_empty() {
            true => all.iter().all(|(_, id)| on_any_day.contains(id)),
            false => expected.iter().all(|row| found.contains(row)),
        };
        (has_its_rows && !self.has_repeats).then_some(Succession::Continues(content))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_that_leaves_a_growing_series_is_noticed() {
        let keys: Vec<i64> = (0..1000).map(|key| key * 3).collect();
        let kept = KeyQuantiles::of(&keys, 16).unwrap();
        let grown = [&[-5][..], &keys, &[5000, 5001]].concat();
        assert!(kept.fit_in(&grown));
        for gone in &keys {
            let left: Vec<i64> = grown.iter().copied().filter(|key| key != gone).collect();
            assert!(!kept.fit_in(&left), "{gone}");
        }
    }
}
