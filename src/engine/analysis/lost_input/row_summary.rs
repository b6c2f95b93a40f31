//! One pass over a source file for what is kept of its rows: their times, their counts by day, and
//! a few ids.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};

use crate::dialect::Dialect;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::model::{Column, Type};
use crate::snapshot::{FileStamp, FileSuccession, IdSample, RowCounts};
use crate::time::{Interval, Timestamp, Unit};

const MICROS_PER_HOUR: i64 = 3_600_000_000;
const DAYS_SAMPLED: usize = 3;
/// If the likeliest id column has repeats, so many others are tried, each on its first `ROWS_TRIED`
/// rows.
const IDS_TRIED: usize = 3;
const ROWS_TRIED: usize = 1000;
const ID_WORDS: [&str; 9] = [
    "id", "uuid", "key", "no", "nr", "num", "number", "ref", "code",
];

#[derive(Default)]
struct RowSummary {
    span: Option<Interval>,
    by_hour: datafusion::common::HashMap<i64, u64>,
    /// For each of the last days, the smallest checksums of its ids, each with whether it came
    /// twice.
    last_days_ids: BTreeMap<i64, BTreeMap<u32, bool>>,
    /// The earliest days, each with the smallest checksums of its ids.
    first_ids: BTreeSet<(i64, u32)>,
    has_undated_rows: bool,
    /// The ids of an earlier file's sample that this file has, each after its day.
    found: HashSet<(i64, u32)>,
}

impl IdSample {
    /// The one of its file's `columns` that it was taken from.
    pub fn column_in<'c>(&self, columns: &'c [Column]) -> Option<&'c Column> {
        id_columns(columns)
            .into_iter()
            .find(|id| self.column.as_ref().is_none_or(|name| *name == id.name))
    }
}

impl Engine {
    /// Records in `file` the span of its `rows` by `time`, their counts, a sample of ids, and how
    /// it relates to the `earlier` file whose place it took. Returns whether some rows have no
    /// time.
    pub fn summarize_rows(
        &self,
        rows: &Rows,
        time: &Column,
        unit: Unit,
        file: &mut FileStamp,
        earlier: Option<&FileStamp>,
    ) -> Result<bool> {
        let (summary, column) =
            match RowSummary::with_ids(rows, time, earlier.and_then(|old| old.ids.as_ref())) {
                Some(found) => found,
                // Ids that cannot be read must not fail a model that has no use for them.
                None => (
                    RowSummary::read(rows, std::slice::from_ref(time), &[])?,
                    None,
                ),
            };

        let has_repeats = summary.has_repeats();
        let first_day = summary.first_ids.first().map(|(day, _)| *day);
        file.time = summary.span;
        file.rows = Some(RowCounts::new(
            summary.by_hour.into_iter().collect(),
            unit,
            self.now,
        ));
        file.ids = (!summary.last_days_ids.is_empty()).then(|| IdSample {
            days: summary
                .last_days_ids
                .iter()
                .map(|(day, ids)| (*day, ids.keys().copied().collect()))
                .collect(),
            first_day: summary
                .first_ids
                .iter()
                .filter(|(day, _)| Some(*day) == first_day)
                .map(|(_, id)| *id)
                .collect(),
            has_repeats,
            column,
        });
        file.succession = None;
        if let Some(old) = earlier
            && file.ids.is_some()
        {
            note_succession(file, old, &summary.found);
        }
        Ok(summary.has_undated_rows)
    }
}

/// Records whether `file` continues, replaces or redates `old`, by the sampled ids `found` in it.
fn note_succession(file: &mut FileStamp, old: &FileStamp, found: &HashSet<(i64, u32)>) {
    let (Some(ids), Some(content), Some(fewer)) = (&old.ids, old.content, file.fewer_than(old))
    else {
        return;
    };
    // A file that covers the times that it did before was corrected, whatever its ids.
    let is_possible = |succession: &FileSuccession| {
        matches!(succession, FileSuccession::Continues(_)) || file.has_moved_on_from(old)
    };
    file.succession = ids.succession(content, found, &fewer).filter(is_possible);
    if file.continues(old)
        && file.begins_later_with_as_many_rows_as(old)
        && ids.has_first_day_moved(found)
    {
        file.succession = Some(FileSuccession::Redates(content));
    }
}

impl RowSummary {
    /// The summary with a sample of ids, and the name of their column unless it is the likeliest
    /// one. The column of the `earlier` sample is kept as long as its ids are unique.
    fn with_ids(
        rows: &Rows,
        time: &Column,
        earlier: Option<&IdSample>,
    ) -> Option<(Self, Option<String>)> {
        let columns = rows.columns().ok()?;
        let ids = id_columns(&columns);
        let wanted: Vec<u32> = earlier.into_iter().flat_map(IdSample::all).collect();
        let by = |rows: &Rows, at: usize| {
            Self::read(rows, &[time.clone(), (*ids.get(at)?).clone()], &wanted).ok()
        };
        let name = |at: usize| (at > 0).then(|| ids[at].name.clone());
        let known = (0..ids.len())
            .find(|at| earlier.is_some_and(|old| old.column == name(*at)))
            .unwrap_or(0);
        let summary = by(rows, known)?;
        let unique = |rows: &Rows, at| {
            by(rows, at).filter(|other| !other.last_days_ids.is_empty() && !other.has_repeats())
        };
        let better = || {
            let first_rows = rows.clone().limit(ROWS_TRIED).ok()?;
            let mut others = (0..ids.len()).filter(|at| *at != known).take(IDS_TRIED);
            let at = others.find(|at| unique(&first_rows, *at).is_some())?;
            Some((unique(rows, at)?, at))
        };
        if summary.has_repeats()
            && let Some((other, at)) = better()
        {
            return Some((
                Self {
                    found: summary.found,
                    ..other
                },
                name(at),
            ));
        }
        Some((summary, name(known)))
    }

    fn has_repeats(&self) -> bool {
        self.last_days_ids
            .values()
            .flat_map(BTreeMap::values)
            .any(|is_repeated| *is_repeated)
    }

    /// `columns` are the time, and maybe the id.
    fn read(rows: &Rows, columns: &[Column], wanted: &[u32]) -> Result<Self> {
        let mut summary = Self::default();
        rows.clone()
            .padded_to(columns, Dialect::DuckDb)?
            .for_each(|batch| summary.add(&batch, wanted))?;
        Ok(summary)
    }

    fn add(&mut self, batch: &RecordBatch, wanted: &[u32]) -> Result<()> {
        let times = cast(batch.column(0), &Type::Timestamp.arrow())?;
        self.span = self
            .span
            .into_iter()
            .chain(span_of(&times))
            .reduce(Interval::hull);
        self.has_undated_rows |= times.logical_null_count() > 0;
        let times = times.as_primitive::<TimestampMicrosecondType>();
        for micros in times.iter().flatten() {
            *self
                .by_hour
                .entry(micros.div_euclid(MICROS_PER_HOUR))
                .or_default() += 1;
        }
        let Some(ids) = batch.columns().get(1) else {
            return Ok(());
        };
        for (id, micros) in checksums(ids)?
            .into_iter()
            .zip(times)
            .filter_map(|(id, micros)| id.zip(micros))
        {
            let day = micros.div_euclid(24 * MICROS_PER_HOUR);
            if wanted.contains(&id) {
                self.found.insert((day, id));
            }
            self.sample(day, id);
        }
        Ok(())
    }

    fn sample(&mut self, day: i64, id: u32) {
        if self.first_ids.len() < IdSample::PER_DAY || self.first_ids.last() > Some(&(day, id)) {
            self.first_ids.insert((day, id));
            if self.first_ids.len() > IdSample::PER_DAY {
                self.first_ids.pop_last();
            }
        }
        if self.last_days_ids.len() == DAYS_SAMPLED
            && self
                .last_days_ids
                .first_key_value()
                .is_some_and(|(first, _)| day < *first)
        {
            return;
        }
        let ids = self.last_days_ids.entry(day).or_default();
        if ids.len() == IdSample::PER_DAY
            && ids.last_key_value().is_some_and(|(last, _)| id > *last)
        {
            return;
        }
        ids.entry(id)
            .and_modify(|is_repeated| *is_repeated = true)
            .or_default();
        if ids.len() > IdSample::PER_DAY {
            ids.pop_last();
        }
        if self.last_days_ids.len() > DAYS_SAMPLED {
            self.last_days_ids.pop_first();
        }
    }
}

/// The columns that may hold a row's id, the likeliest first: `id` alone, or else the first column
/// and those with names like `order_no`.
fn id_columns(columns: &[Column]) -> Vec<&Column> {
    let keys = columns
        .iter()
        .enumerate()
        .filter(|(_, column)| column.of.is_key_like());
    if let Some((_, id)) = keys
        .clone()
        .find(|(_, column)| column.name.eq_ignore_ascii_case("id"))
    {
        return vec![id];
    }
    let is_named_so = |name: &str| {
        let last_word = name
            .rsplit(['_', ' '])
            .next()
            .unwrap_or(name)
            .to_lowercase();
        ID_WORDS.contains(&last_word.as_str()) || name.ends_with("Id") || name.ends_with("ID")
    };
    let mut ids: Vec<_> = keys
        .filter(|(at, column)| *at == 0 || is_named_so(&column.name))
        .collect();
    ids.sort_by_key(|(at, column)| *at > 0 && !column.name.to_lowercase().ends_with("_id"));
    ids.into_iter().map(|(_, column)| column).collect()
}

/// The checksums are stored, so how they are made must never change.
fn checksums(ids: &ArrayRef) -> Result<Vec<Option<u32>>> {
    if ids.data_type().is_integer() {
        let spread =
            |id: i64| (id.cast_unsigned().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32;
        return Ok(cast(ids, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .iter()
            .map(|id| id.map(spread))
            .collect());
    }
    let texts = cast(ids, &DataType::Utf8View)?;
    Ok(texts
        .as_string_view()
        .iter()
        .map(|id| id.map(|id| crc32fast::hash(id.as_bytes())))
        .collect())
}

impl Rows<'_> {
    /// The span of the times in `column`. `None` if no row has one.
    pub fn span_in(&self, column: &Column) -> Result<Option<Interval>> {
        let mut span = None;
        let widen = |batch: RecordBatch| {
            span = span
                .into_iter()
                .chain(span_of(batch.column(0)))
                .reduce(Interval::hull);
            Ok(())
        };
        self.clone()
            .padded_to(std::slice::from_ref(column), Dialect::DuckDb)?
            .for_each(widen)?;
        Ok(span)
    }
}

fn span_of(times: &ArrayRef) -> Option<Interval> {
    let times = arrow::compute::cast(times, &Type::Timestamp.arrow()).ok()?;
    let micros = times.as_primitive_opt::<TimestampMicrosecondType>()?;
    // A placeholder such as 9999-12-31 lies past the last timestamp, and must not hide the times of
    // the rows beside it.
    let [least, greatest] = [
        Unit::Day.add(Timestamp::MIN, 2),
        Unit::Day.add(Timestamp::MAX, -2),
    ];
    let within = |micros: i64| micros.clamp(least.as_microsecond(), greatest.as_microsecond());
    let [first, end] =
        [within(min(micros)?), within(max(micros)?) + 1].map(Timestamp::from_microsecond);
    Interval::new(first.ok()?, end.ok()?)
}
