//! When source files were written, and the times of their rows.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{max, min};
use arrow::datatypes::TimestampMicrosecondType;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use regex::Regex;

use super::files::SourceFile;
use crate::engine::Engine;
use crate::error::Result;
use crate::model::{Format, Source, Type, find_column};
use crate::snapshot::FileStamp;
use crate::sql::Dialect;
use crate::time::{Interval, Timestamp, Unit};

/// `2026-01-31`, `20260131`, `2026/01/31` or `year=2026/month=1/day=31`.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"(20\d\d)[-_/]?(\d\d)[-_/]?(\d\d)|year=(\d{4})/month=(\d\d?)/day=(\d\d?)";
    Regex::new(&format!(r"(?:^|[^0-9a-zA-Z])(?:{forms})(?:[^0-9a-z]|$)")).expect("a valid pattern")
});

impl Engine {
    /// From the one listing that this engine makes of the paths.
    pub(in crate::engine) fn stamps(&self, paths: &[String]) -> Result<Vec<FileStamp>> {
        let stamp = |SourceFile { label: path, bytes, modified, etag, .. }| FileStamp {
            path,
            bytes,
            modified,
            etag,
            time: None,
        };
        Ok(self.sources.list(paths)?.into_iter().map(stamp).collect())
    }

    /// Whether a path or a glob names a file.
    pub fn has_file(&self, path: &str) -> Result<bool> {
        match self.sources.list(&[path.to_owned()]) {
            Err(error) if error.is_missing_file() => Ok(false),
            listed => listed.map(|_| true),
        }
    }

    /// The span of a Parquet file's `column`, or else the day that the path names.
    pub(in crate::engine) fn time_of(&self, path: &str, column: Option<&str>) -> Option<Interval> {
        let column = column.filter(|_| Format::of_path(path) == Some(Format::Parquet));
        column.and_then(|column| self.span_in_footer(path, column)).or_else(|| day_in(path))
    }

    fn span_in_footer(&self, path: &str, column: &str) -> Option<Interval> {
        let footer = self.sources.file(path).ok()??.footer().ok()?;
        let field = footer.schema().fields().iter().find(|field| field.name().eq_ignore_ascii_case(column))?;
        Type::of(field.data_type()).ok().filter(Type::is_temporal)?;
        let statistics = StatisticsConverter::try_new(field.name(), footer.schema(), footer.parquet_schema()).ok()?;
        let groups = footer.metadata().row_groups();
        let edges = [statistics.row_group_mins(groups).ok()?, statistics.row_group_maxes(groups).ok()?];
        let [least, greatest] = edges.map(|edges| span_of(&edges).filter(|_| edges.null_count() == 0));
        Some(least?.hull(greatest?))
    }

    /// The span of `column` in one file of a source.
    pub(in crate::engine) fn span_of_rows(
        &self,
        path: &str,
        reader: &Source,
        column: &str,
        dialect: Dialect,
    ) -> Option<Interval> {
        if let Some(span) = self.span_in_footer(path, column) {
            return Some(span);
        }
        let rows = self.source_rows(&Source { paths: vec![path.to_owned()], ..reader.clone() }, dialect, &[]).ok()?;
        let columns = rows.columns().ok()?;
        let time = &columns[find_column(&columns, column).filter(|index| columns[*index].of.is_temporal())?];
        let mut spans = Vec::new();
        let collect = |batch: RecordBatch| {
            spans.extend(span_of(batch.column(0)));
            Ok(())
        };
        rows.padded_to(std::slice::from_ref(time), dialect).and_then(|times| times.for_each(collect)).ok()?;
        spans.into_iter().reduce(Interval::hull)
    }
}

fn span_of(times: &ArrayRef) -> Option<Interval> {
    let times = arrow::compute::cast(times, &Type::Timestamp.arrow()).ok()?;
    let micros = times.as_primitive_opt::<TimestampMicrosecondType>()?;
    let [first, end] = [min(micros)?, max(micros)?.checked_add(1)?].map(Timestamp::from_microsecond);
    Interval::new(first.ok()?, end.ok()?)
}

/// The last date in the path.
fn day_in(path: &str) -> Option<Interval> {
    // One separator may end a date and begin the next.
    let next = |found: &regex::Captures| DATE.captures_at(path, path.floor_char_boundary(found.get_match().end() - 1));
    let found = std::iter::successors(DATE.captures(path), next).last()?;
    let [year, month, day] = found.iter().skip(1).flatten().map(|part| part.as_str()).collect::<Vec<_>>()[..] else {
        return None;
    };
    let start: Timestamp = format!("{year}-{month:0>2}-{day:0>2}T00:00:00Z").parse().ok()?;
    Interval::new(start, Unit::Day.add(start, 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_a_day_only_if_it_holds_a_real_date() {
        let day = |path| day_in(path).map(|day| day.to_string());
        for path in [
            "in/2026-01-31/a.csv",
            "orders_20260131.csv",
            "2025-12-01/2026/01/31/x",
            "year=2026/month=1/day=31/x",
            "d_20260131T0900.csv",
        ] {
            assert_eq!(day(path).as_deref(), Some("2026-01-31"), "{path}");
        }
        for path in ["orders.csv", "part-2026023100.csv", "2026-02-31.csv", "ab20260131f.parquet"] {
            assert_eq!(day(path), None, "{path}");
        }
    }
}
