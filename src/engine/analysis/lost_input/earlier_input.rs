//! A table's sources as it read them, less what they have lost since. If a build from those gives
//! fewer rows than are stored, the stored ones need the lost input.

use std::collections::{HashMap, HashSet};

use super::look_ups::{files_not_in, known_times, rolled_on_to};
use crate::engine::EarlierFiles;
use crate::engine::analysis::changes::listing::{FileStatus, SourceListing};
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::name::ModelName;
use crate::snapshot::{FileStamp, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp};

#[derive(Clone, Default)]
pub struct EarlierInput {
    /// By the paths of each source.
    pub files: HashMap<Vec<String>, EarlierFiles>,
    /// The parents that must be computed from `files`, since their sources have lost rows or got
    /// them back.
    pub to_compute: HashSet<ModelName>,
    sources: Vec<SourceHistory>,
    /// How many look-ups are tables with no files behind them.
    other_look_ups: usize,
    /// Whether files whose paths hold the batch's time have changed. Those are read as they are
    /// now.
    has_other_changes: bool,
}

/// What has happened to one source since the table read it.
#[derive(Clone)]
struct SourceHistory {
    paths: Vec<String>,
    /// The parent that it lies behind.
    parent: Option<ModelName>,
    is_joined: bool,
    has_lost_rows: bool,
    /// So it cannot be read as it was.
    is_rewritten: bool,
}

impl EarlierInput {
    /// Whether it hides the rows of days that a joined source has gained.
    pub fn leaves_out_days(&self) -> bool {
        self.files.values().any(|files| !files.later.is_empty())
    }

    /// This input with those days.
    pub fn with_latest_days(&self) -> Self {
        let mut whole = self.clone();
        for files in whole.files.values_mut() {
            files.later = IntervalSet::default();
        }
        whole
    }

    pub fn has_one_look_up(&self) -> bool {
        let joined: HashSet<_> = self.joined().map(|source| &source.paths).collect();
        joined.len() == 1 && self.other_look_ups == 0
    }

    /// One input for each joined source that may have lost rows, in which that source has none.
    /// There are none if another source was rewritten, since that may be why an interval has
    /// changed.
    pub fn with_each_emptied(&self) -> Vec<Self> {
        let is_loss_placed = self.joined().any(|source| source.has_lost_rows);
        let has_lost_rows =
            |source: &SourceHistory| source.is_joined && (source.has_lost_rows || !is_loss_placed);
        if self.has_other_changes
            || self
                .sources
                .iter()
                .any(|source| source.is_rewritten && !has_lost_rows(source))
        {
            return Vec::new();
        }
        let emptied = |source: &SourceHistory| {
            let mut input = self.clone();
            input.files.get_mut(&source.paths)?.is_emptied = true;
            input.to_compute.extend(source.parent.clone());
            Some(input)
        };
        self.sources
            .iter()
            .filter(|source| has_lost_rows(source))
            .filter_map(emptied)
            .collect()
    }

    fn joined(&self) -> impl Iterator<Item = &SourceHistory> {
        self.sources.iter().filter(|source| source.is_joined)
    }
}

impl Conditions<'_> {
    pub fn earlier_input(&self, table: &Manifest) -> EarlierInput {
        let mut input = EarlierInput::default();
        for source in table
            .inputs
            .sources
            .iter()
            .filter(|source| source.batch.is_none())
        {
            let is_joined = self.is_look_up(&ModelInput::Files(source.paths.clone()), &table.done);
            self.add_source(&mut input, None, source, is_joined);
        }
        let has_changed = |source: &SourceRead| {
            SourceListing::read(self.engine, source).is_ok_and(|now| now.changed().next().is_some())
        };
        input.has_other_changes = table
            .inputs
            .sources
            .iter()
            .any(|source| source.batch.is_some() && has_changed(source));
        for (parent, sources) in &table.inputs.counted {
            for source in sources {
                let is_joined = self.is_joined_behind(parent, &source.paths, &table.done);
                self.add_source(&mut input, Some(parent), source, is_joined);
            }
        }
        let stored = table
            .reads
            .iter()
            .filter(|(name, read)| read.is_some() && !table.inputs.counted.contains_key(name));
        input.other_look_ups = stored
            .filter(|(name, _)| {
                self.is_look_up(&ModelInput::Table(ModelName::clone(name)), &table.done)
            })
            .count();
        input
    }

    fn add_source(
        &self,
        input: &mut EarlierInput,
        parent: Option<&ModelName>,
        before: &SourceRead,
        is_joined: bool,
    ) {
        let now = self.source_now(parent, before, is_joined);
        let lost = files_not_in(&now.gone, &before.gone).len();
        let is_losing =
            lost > 0 || now.has_dropped_keys(before) || rolled_on_to(before, &now).is_some();
        if is_losing || !files_not_in(&before.gone, &now.gone).is_empty() {
            input.to_compute.extend(parent.cloned());
        }

        let contents: HashSet<_> = before
            .files
            .iter()
            .chain(&before.gone)
            .filter_map(|file| file.content)
            .collect();
        let is_known = |(file, status): &(FileStamp, FileStatus)| {
            !matches!(status, FileStatus::New)
                || file
                    .content
                    .is_some_and(|content| contents.contains(&content))
        };
        let mut read = SourceListing::compare(self.engine, before, now.files).files;
        // A file that is neither there nor lost has a new one in its place, which must then be
        // read.
        let has_replacements =
            read.iter().filter(|file| is_known(file)).count() + lost < before.files.len();
        if !has_replacements {
            read.retain(is_known);
        }

        let has_lost_rows = is_losing || !now.gone.is_empty();
        let is_rewritten = has_replacements
            || read
                .iter()
                .any(|(_, status)| matches!(status, FileStatus::Rewritten(_)));
        input.sources.push(SourceHistory {
            paths: before.paths.clone(),
            parent: parent.cloned(),
            is_joined,
            has_lost_rows,
            is_rewritten,
        });
        if read.is_empty() {
            return;
        }
        let mut files = EarlierFiles::of(read);
        if is_joined
            && has_lost_rows
            && let Some(until) = before
                .files
                .iter()
                .filter_map(known_times)
                .map(Interval::end)
                .max()
        {
            files.later = IntervalSet::between(until, Timestamp::MAX);
        }
        input.files.insert(before.paths.clone(), files);
    }

    /// The source's files as they are now, with their times, and with their keys if it is joined.
    fn source_now(
        &self,
        parent: Option<&ModelName>,
        before: &SourceRead,
        is_joined: bool,
    ) -> SourceRead {
        let readers: Vec<&Snapshot> = match parent {
            Some(parent) => self.non_incremental_from(parent),
            None => self.models.with_views(self.snapshot),
        };
        let files = self
            .engine
            .sources
            .stamps(&before.paths)
            .unwrap_or_default();
        let mut now = SourceRead {
            files,
            ..before.clone()
        };
        self.date_look_up(&readers, Some(before), &mut now);
        if is_joined {
            self.note_keys(&readers, Some(before), &mut now);
        }
        now
    }
}
