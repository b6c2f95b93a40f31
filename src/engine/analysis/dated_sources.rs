//! Types the sources whose paths depend on the time, from the files of all the intervals that the
//! model has.

use crate::engine::Engine;
use crate::error::Result;
use crate::model::{Column, FileFormat, Model, Setting, Source, Window, find_column};
use crate::time::Interval;

impl Engine {
    /// Windows that are really built, the likeliest to have files first.
    pub fn real_windows(&self, model: &Model) -> Result<Vec<Window>> {
        let last = Interval::ending_at(model.due_until(self.now)?, model.unit);
        let start = model
            .start
            .as_ref()
            .map_or(last.start(), |start| start.as_start(self.now));
        let first = Interval::ending_at(model.unit.add(start, 1), model.unit);
        let intervals = if model.has_batches() {
            vec![first, last]
        } else {
            vec![first.hull(last)]
        };
        Ok(intervals
            .into_iter()
            .map(|interval| Window {
                interval,
                now: self.now,
            })
            .collect())
    }

    /// Each source of a query that varies with the time, as it is named when it first has files,
    /// with its columns. Empty for any other query.
    pub fn dated_sources<'c>(
        &self,
        model: &Model,
        expected: &dyn Fn(&Source) -> &'c [Column],
    ) -> Result<Vec<(Source, Vec<Column>)>> {
        if !model.may_read_files() || !model.varies_with_time() {
            return Ok(Vec::new());
        }
        let is_branching = model.branches_on_time();
        let mut typed = Vec::new();
        for named in self.sources_over_time(model, is_branching)? {
            let has_files = |source: &&Source| {
                source
                    .paths
                    .iter()
                    .all(|path| self.has_file(path).unwrap_or(true))
            };
            let mut present: Vec<&Source> = named.iter().filter(has_files).collect();
            if !model.has_batches() {
                present.truncate(1);
            }
            let first = match present.first() {
                Some(first) => *first,
                None if is_branching => continue,
                None => &named[0],
            };
            typed.push((
                first.clone(),
                self.columns_across(first, &present, model, expected(first))?,
            ));
        }
        Ok(typed)
    }

    /// The `dated_sources` that a build would read now. A table that is built whole does not read
    /// an earlier day's file.
    pub fn dated_sources_due<'c>(
        &self,
        model: &Model,
        expected: &dyn Fn(&Source) -> &'c [Column],
    ) -> Result<Vec<(Source, Vec<Column>)>> {
        let mut sources = self.dated_sources(model, expected)?;
        if !model.has_batches() {
            let due: Vec<Source> = self
                .real_windows(model)?
                .into_iter()
                .flat_map(|window| model.sources_at(window))
                .collect();
            sources.retain(|(source, _)| due.contains(source));
        }
        Ok(sources)
    }

    /// For each source of the query, the paths that it has over time. None of the lists is empty.
    fn sources_over_time(&self, model: &Model, is_branching: bool) -> Result<Vec<Vec<Source>>> {
        let real = self.real_windows(model)?;
        let Some(all) = real
            .iter()
            .map(|window| window.interval)
            .reduce(Interval::hull)
        else {
            return Ok(Vec::new());
        };
        let unit = |end| Interval::ending_at(end, model.unit);
        let mut intervals = model.segments(all, self.now)?;
        if !model.has_batches() {
            intervals.extend([unit(all.end()), unit(model.unit.add(all.start(), 1))]);
        }
        let mut groups: Vec<Vec<Source>> = Vec::new();
        for interval in intervals {
            for (position, source) in model
                .sources_at(Window {
                    interval,
                    now: self.now,
                })
                .into_iter()
                .enumerate()
            {
                let is_same = |(index, group): &(usize, &mut Vec<Source>)| {
                    if is_branching {
                        group[0].is_like(&source)
                    } else {
                        *index == position
                    }
                };
                match groups.iter_mut().enumerate().find(is_same) {
                    Some((_, group)) if group.last() == Some(&source) => {}
                    Some((_, group)) => group.push(source),
                    None => groups.push(vec![source]),
                }
            }
        }
        Ok(groups)
    }

    /// The columns of `first`, with types that hold the values of all.
    fn columns_across(
        &self,
        first: &Source,
        all: &[&Source],
        model: &Model,
        expected: &[Column],
    ) -> Result<Vec<Column>> {
        let dialect = model.dialect;
        let of_first = self.source_columns(first, dialect, expected);
        if all.len() < 2 {
            return of_first;
        }
        // A file that cannot be read fails the batch that needs it, and no other.
        let is_readable =
            |source: &&&Source| self.source_columns(source, dialect, expected).is_ok();
        let together = |sources: Vec<&&Source>| {
            let mut together = first.clone();
            together.paths = sources
                .into_iter()
                .flat_map(|source| source.paths.clone())
                .collect();
            together
                .options
                .insert("union_by_name".to_owned(), Setting::Text("true".to_owned()));
            if together.paths.is_empty() {
                of_first.clone()
            } else {
                self.source_columns(&together, dialect, expected)
            }
        };
        let columns = together(all.iter().collect())
            .or_else(|_| together(all.iter().filter(is_readable).collect()));
        let Ok(mut columns) = columns else {
            return of_first;
        };
        // A column that only later files have is there for a query that names it, and not for `*`.
        let may_lack_columns =
            first.format == FileFormat::Json || first.options.contains_key("union_by_name");
        if let Ok(of_first) = &of_first
            && !may_lack_columns
        {
            let mentions = model.mentions();
            columns.retain(|column| {
                find_column(of_first, &column.name).is_some() || mentions(&column.name)
            });
        }
        Ok(columns)
    }
}
