//! One pass over a source file for what is kept of its rows: their times, their counts by day, and a few ids.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};

use crate::dialect::Dialect;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::model::{Column, Type};
use crate::snapshot::{FileStamp, IdSample, RowCounts, Succession};
use crate::time::{Interval, Timestamp, Unit};

const MICROS_PER_HOUR: i64 = 3_600_000_000;
const DAYS_SAMPLED: usize = 3;
/// Where the likeliest id repeats, so many more columns are tried, each on so many rows.
const IDS_TRIED: usize = 3;
const ROWS_TRIED: usize = 1000;
const ID_WORDS: [&str; 9] = ["id", "uuid", "key", "no", "nr", "num", "number", "ref", "code"];

#[derive(Default)]
struct Census {
    span: Option<Interval>,
    by_hour: datafusion::common::HashMap<i64, u64>,
    /// For the last days, the least checksums of ids, each with whether it came twice.
    least: BTreeMap<i64, BTreeMap<u32, bool>>,
    /// The earliest days, and the least checksums in them.
    first: BTreeSet<(i64, u32)>,
    has_undated_rows: bool,
    /// The days on which it has ids of an earlier file's sample.
    found: HashSet<(i64, u32)>,
}

impl IdSample {
    /// The one of its file's `columns` that it was taken from.
    pub fn column_in<'c>(&self, columns: &'c [Column]) -> Option<&'c Column> {
        id_columns(columns).into_iter().find(|id| self.column.as_ref().is_none_or(|name| *name == id.name))
    }
}

impl Engine {
    /// Notes in `file` the span and the counts of its `rows` by `time`, and what it is to the file whose place it took.
    /// Returns whether some have no time.
    pub fn take_census(
        &self,
        rows: &Rows,
        (time, unit): (&Column, Unit),
        file: &mut FileStamp,
        earlier: Option<&FileStamp>,
    ) -> Result<bool> {
        let (census, column) = match Census::with_ids(rows, time, earlier.and_then(|old| old.ids.as_ref())) {
            Some(found) => found,
            // Ids that cannot be read must not fail a model that has no use for them.
            None => (Census::of(rows, std::slice::from_ref(time), &[])?, None),
        };

        let has_repeats = census.has_repeats();
        let first_day = census.first.first().map(|(day, _)| *day);
        file.time = census.span;
        file.rows = Some(RowCounts::new(census.by_hour.into_iter().collect(), unit, self.now));
        file.ids = (!census.least.is_empty()).then(|| IdSample {
            days: census.least.iter().map(|(day, ids)| (*day, ids.keys().copied().collect())).collect(),
            first_day: census.first.iter().filter(|(day, _)| Some(*day) == first_day).map(|(_, id)| *id).collect(),
            has_repeats,
            column,
        });
        file.succession = None;
        if let Some(old) = earlier.filter(|_| file.ids.is_some())
            && let (Some(ids), Some(content), Some(fewer)) = (&old.ids, old.content, file.fewer_than(old))
        {
            // A file that covers the times that it did before was corrected, whatever its ids.
            let is_possible =
                |found: &Succession| matches!(found, Succession::Continues(_)) || file.has_moved_on_from(old);
            file.succession = ids.succession(content, &census.found, &fewer).filter(is_possible);
            if file.continues(old)
                && file.begins_later_with_as_many_rows_as(old)
                && ids.has_first_day_moved(&census.found)
            {
                file.succession = Some(Succession::Redates(content));
            }
        }
        Ok(census.has_undated_rows)
    }
}

impl Census {
    /// Also names the column of the ids, unless it is the likeliest. That of `earlier` is taken while its ids are unique.
    fn with_ids(rows: &Rows, time: &Column, earlier: Option<&IdSample>) -> Option<(Self, Option<String>)> {
        let columns = rows.columns().ok()?;
        let ids = id_columns(&columns);
        let wanted: Vec<u32> = earlier.into_iter().flat_map(IdSample::all).collect();
        let by = |rows: &Rows, at: usize| Self::of(rows, &[time.clone(), (*ids.get(at)?).clone()], &wanted).ok();
        let name = |at: usize| (at > 0).then(|| ids[at].name.clone());
        let known = (0..ids.len()).find(|at| earlier.is_some_and(|old| old.column == name(*at))).unwrap_or(0);
        let census = by(rows, known)?;
        let unique = |rows: &Rows, at| by(rows, at).filter(|other| !other.least.is_empty() && !other.has_repeats());
        let better = || {
            let first_rows = rows.clone().limit(ROWS_TRIED).ok()?;
            let mut others = (0..ids.len()).filter(|at| *at != known).take(IDS_TRIED);
            let at = others.find(|at| unique(&first_rows, *at).is_some())?;
            Some((unique(rows, at)?, at))
        };
        Some(match census.has_repeats().then(better).flatten() {
            Some((other, at)) => (Self { found: census.found, ..other }, name(at)),
            None => (census, name(known)),
        })
    }

    fn has_repeats(&self) -> bool {
        self.least.values().flat_map(BTreeMap::values).any(|is_repeated| *is_repeated)
    }

    /// `columns` are the time, and maybe the id.
    fn of(rows: &Rows, columns: &[Column], wanted: &[u32]) -> Result<Self> {
        let mut census = Self::default();
        rows.clone().padded_to(columns, Dialect::DuckDb)?.for_each(|batch| census.add(&batch, wanted))?;
        Ok(census)
    }

    fn add(&mut self, batch: &RecordBatch, wanted: &[u32]) -> Result<()> {
        let times = cast(batch.column(0), &Type::Timestamp.arrow())?;
        self.span = self.span.into_iter().chain(span_of(&times)).reduce(Interval::hull);
        self.has_undated_rows |= times.logical_null_count() > 0;
        let times = times.as_primitive::<TimestampMicrosecondType>();
        for micros in times.iter().flatten() {
            *self.by_hour.entry(micros.div_euclid(MICROS_PER_HOUR)).or_default() += 1;
        }
        let Some(ids) = batch.columns().get(1) else { return Ok(()) };
        for (id, micros) in checksums(ids)?.into_iter().zip(times).filter_map(|(id, micros)| id.zip(micros)) {
            let day = micros.div_euclid(24 * MICROS_PER_HOUR);
            if wanted.contains(&id) {
                self.found.insert((day, id));
            }
            self.sample(day, id);
        }
        Ok(())
    }

    fn sample(&mut self, day: i64, id: u32) {
        if self.first.len() < IdSample::PER_DAY || self.first.last() > Some(&(day, id)) {
            self.first.insert((day, id));
            if self.first.len() > IdSample::PER_DAY {
                self.first.pop_last();
            }
        }
        if self.least.len() == DAYS_SAMPLED && self.least.first_key_value().is_some_and(|(first, _)| day < *first) {
            return;
        }
        let ids = self.least.entry(day).or_default();
        if ids.len() == IdSample::PER_DAY && ids.last_key_value().is_some_and(|(last, _)| id > *last) {
            return;
        }
        ids.entry(id).and_modify(|is_repeated| *is_repeated = true).or_default();
        if ids.len() > IdSample::PER_DAY {
            ids.pop_last();
        }
        if self.least.len() > DAYS_SAMPLED {
            self.least.pop_first();
        }
    }
}

/// The column `id`. Or else the first column and those named as ids are, the likeliest first.
fn id_columns(columns: &[Column]) -> Vec<&Column> {
    let keys = columns.iter().enumerate().filter(|(_, column)| column.of.is_key_like());
    if let Some((_, id)) = keys.clone().find(|(_, column)| column.name.eq_ignore_ascii_case("id")) {
        return vec![id];
    }
    let is_named_so = |name: &str| {
        let last_word = name.rsplit(['_', ' ']).next().unwrap_or(name).to_lowercase();
        ID_WORDS.contains(&last_word.as_str()) || name.ends_with("Id") || name.ends_with("ID")
    };
    let mut ids: Vec<_> = keys.filter(|(at, column)| *at == 0 || is_named_so(&column.name)).collect();
    ids.sort_by_key(|(at, column)| *at > 0 && !column.name.to_lowercase().ends_with("_id"));
    ids.into_iter().map(|(_, column)| column).collect()
}

/// They are stored, so they must never change.
fn checksums(ids: &ArrayRef) -> Result<Vec<Option<u32>>> {
    if ids.data_type().is_integer() {
        let spread = |id: i64| (id.cast_unsigned().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32;
        return Ok(cast(ids, &DataType::Int64)?.as_primitive::<Int64Type>().iter().map(|id| id.map(spread)).collect());
    }
    let texts = cast(ids, &DataType::Utf8View)?;
    Ok(texts.as_string_view().iter().map(|id| id.map(|id| crc32fast::hash(id.as_bytes()))).collect())
}

impl Rows<'_> {
    /// `None` if no row has a time.
    pub fn span_in(&self, column: &Column) -> Result<Option<Interval>> {
        let mut span = None;
        let widen = |batch: RecordBatch| {
            span = span.into_iter().chain(span_of(batch.column(0))).reduce(Interval::hull);
            Ok(())
        };
        self.clone().padded_to(std::slice::from_ref(column), Dialect::DuckDb)?.for_each(widen)?;
        Ok(span)
    }
}

fn span_of(times: &ArrayRef) -> Option<Interval> {
    let times = arrow::compute::cast(times, &Type::Timestamp.arrow()).ok()?;
    let micros = times.as_primitive_opt::<TimestampMicrosecondType>()?;
    // A placeholder such as 9999-12-31 lies past the last timestamp, and must not hide the times of the rows beside it.
    let [least, greatest] = [Unit::Day.add(Timestamp::MIN, 2), Unit::Day.add(Timestamp::MAX, -2)];
    let within = |micros: i64| micros.clamp(least.as_microsecond(), greatest.as_microsecond());
    let [first, end] = [within(min(micros)?), within(max(micros)?) + 1].map(Timestamp::from_microsecond);
    Interval::new(first.ok()?, end.ok()?)
}
