//! A version is one directory of Parquet files. Its manifest is the only truth about what it holds.
//!
//! The manifest lists the live files, the intervals that are `done` and `stale`, and what they were
//! built from: parents in `reads`, and source files in `inputs`. Each commit makes a new revision
//! of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cadence, DataFile, Inputs, OpId, Reason, Rename};
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Type};
use crate::name::ModelName;
use crate::time::{Interval, IntervalSet, Timestamp};

const MAX_DIRECTORY_NAME: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VersionId(String);

impl From<Digest> for VersionId {
    fn from(digest: Digest) -> Self {
        Self(digest.to_string()[..16].to_owned())
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One revision of a version. A view has one too, with no files: it records the audits that the
/// view passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub version: VersionId,
    pub model: ModelName,
    /// The renames that the model has been through, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renames: Vec<Rename>,
    /// The version that this one was cloned from, if only the names of the model or its columns
    /// differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<VersionId>,
    /// Where new files go, relative to the warehouse. A cloned version's older files lie elsewhere.
    pub directory: String,
    /// 0 until the first commit.
    pub revision: u64,
    /// The operation that wrote this revision.
    pub op: OpId,
    pub written_at: Timestamp,
    /// The data ids and content ids of the snapshots whose rows these are.
    pub holds: BTreeSet<Digest>,
    pub preview: Option<Preview>,
    pub cadence: Cadence,
    /// Restating a parent leaves these rows alone.
    pub restatement_disabled: bool,
    pub columns: Vec<Column>,
    pub files: Vec<DataFile>,
    /// The finished intervals, including the stale ones.
    pub done: IntervalSet,
    /// Readable, but to be built again. A table that is built whole keeps here the times whose
    /// inputs changed.
    pub stale: IntervalSet,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Reason>,
    /// For a table that is built whole: the times that its time-range ancestors had yet to build
    /// when it read them.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub lacks: IntervalSet,
    /// Done, but not by this code: kept through a forward-only change, or counted as done with no
    /// rows.
    pub inherited: IntervalSet,
    /// With `allow_partials`: how far the rows of the interval after `done` go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial_until: Option<Timestamp>,
    /// With `auto_restatement_cron`: the execution time of the first build, or of the last such
    /// restatement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restated_at: Option<Timestamp>,
    /// What `op` wrote or marked. A revert needs it to know what it takes back.
    pub changed: IntervalSet,
    /// The digests of the audits that every row has been through.
    pub audits: BTreeSet<Digest>,
    /// What the rows are made from, through views. Views and external models are listed with no
    /// `ParentRead`.
    pub reads: BTreeMap<ModelName, Option<ParentRead>>,
    pub inputs: Inputs,
}

/// A clone that one environment other than prod may change. It is never promoted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preview {
    /// Prod's rows, and further intervals that prod lacks.
    Filled,
    /// It has rows that prod would not get by building the same code: restated, or built from
    /// another such preview.
    Diverged,
    /// It shows a forward-only change, which prod will then apply as forward-only too.
    ForwardOnly { effective_from: Option<Timestamp> },
}

/// A parent's version, as it stood when the child last read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParentRead {
    pub version: VersionId,
    /// How far it had rows, stale ones included.
    pub until: Option<Timestamp>,
    /// Set once the parent's rows have changed: the revision that the child last read. The child's
    /// next task compares the two to find its stale intervals, and clears this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub behind: Option<Revision>,
}

/// A version as an operation left it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Revision {
    pub version: VersionId,
    pub op: OpId,
}

impl Manifest {
    /// `versioned` is false without the virtual layer, where a model has one directory for good.
    pub fn empty(
        version: VersionId,
        model: ModelName,
        columns: Vec<Column>,
        versioned: bool,
    ) -> Self {
        Self {
            directory: directory(&model, versioned.then_some(&version)),
            version,
            model,
            renames: Vec::new(),
            same_as: None,
            revision: 0,
            op: OpId::default(),
            written_at: Timestamp::UNIX_EPOCH,
            holds: BTreeSet::new(),
            preview: None,
            cadence: Cadence::Whole,
            restatement_disabled: false,
            columns,
            files: Vec::new(),
            done: IntervalSet::default(),
            stale: IntervalSet::default(),
            reasons: Vec::new(),
            lacks: IntervalSet::default(),
            inherited: IntervalSet::default(),
            partial_until: None,
            restated_at: None,
            changed: IntervalSet::default(),
            audits: BTreeSet::new(),
            reads: BTreeMap::new(),
            inputs: Inputs::default(),
        }
    }

    /// A new version that starts from this one's files, copying none.
    pub fn clone_as(&self, version: VersionId, versioned: bool) -> Self {
        Self {
            directory: directory(&self.model, versioned.then_some(&version)),
            version,
            revision: 0,
            holds: BTreeSet::new(),
            preview: None,
            same_as: None,
            changed: IntervalSet::default(),
            inputs: Inputs {
                taken_in: self.stale.clone(),
                ..self.inputs.clone()
            },
            ..self.clone()
        }
    }

    /// Whether what is built from this version must stay out of prod too.
    pub fn diverges(&self) -> bool {
        self.preview
            .as_ref()
            .is_some_and(|preview| *preview != Preview::Filled)
    }

    pub fn is_versioned(&self) -> bool {
        self.directory.ends_with(&self.version.0)
    }

    /// Gives the table other columns without rewriting a file. Old values of a column that is gone,
    /// or whose new type cannot hold them, are hidden for good, so that they do not come back with
    /// a later column of that name.
    pub fn evolve(&mut self, columns: Vec<Column>) {
        if columns == self.columns {
            return;
        }
        for file in &mut self.files {
            let mut kept = file.columns.take().unwrap_or_else(|| self.columns.clone());
            let stays = |old: &Column, new: &Column| {
                self.columns.contains(new)
                    || file.values_fit(old, &new.of)
                    || old.of.is_kept_as(&new.of)
            };
            kept.retain(|old| {
                columns
                    .iter()
                    .any(|new| new.name == old.name && stays(old, new))
            });
            file.stats.retain(|name, _| {
                kept.iter()
                    .any(|old| old.name == *name && columns.contains(old))
            });
            file.columns = Some(kept);
        }
        self.columns = columns;
    }

    /// Whether `new_type` holds every value that the column has now.
    pub fn values_fit(&self, column: &Column, new_type: &Type) -> bool {
        let fits = |file: &DataFile| {
            let file_columns = file.columns.as_ref().unwrap_or(&self.columns);
            let stored = file_columns
                .iter()
                .find(|stored| stored.name == column.name);
            stored.is_none_or(|stored| file.values_fit(stored, new_type))
        };
        let is_integer_to_double = (&column.of, new_type) == (&Type::Int(64), &Type::Double);
        column.of.fits(new_type) || (is_integer_to_double && self.files.iter().all(fits))
    }

    /// Takes out the files that are lost, and returns the times that they held, which now count as
    /// not built. If rows do not belong to single intervals, the whole table is emptied.
    pub fn lose(&mut self, is_lost: impl Fn(&DataFile) -> bool) -> IntervalSet {
        let times = self
            .files
            .iter()
            .filter(|file| is_lost(file))
            .map(|file| file.time)
            .collect::<Option<IntervalSet>>();
        let lost = match (self.cadence, times) {
            (Cadence::Intervals { unit, .. }, Some(times)) => {
                self.files.retain(|file| !is_lost(file));
                times.widen(unit)
            }
            _ => {
                self.files = Vec::new();
                self.inputs = Inputs::default();
                Interval::ALL.into()
            }
        };
        let missing = self.done.intersect(&lost);
        for times in [&mut self.done, &mut self.stale, &mut self.inherited] {
            *times = times.without(&lost);
        }
        self.changed = self.changed.union(&missing);
        self.partial_until = None;
        missing
    }

    /// The times that its rows stand for: all of them, for a table that is built whole.
    pub fn built(&self) -> IntervalSet {
        if self.cadence == Cadence::Whole && !self.done.is_empty() {
            Interval::ALL.into()
        } else {
            self.done.clone()
        }
    }

    /// The times for which a reader gets good rows.
    pub fn valid(&self) -> IntervalSet {
        self.built().without(&self.stale)
    }

    /// How far the version has been built.
    pub fn built_until(&self) -> Option<Timestamp> {
        self.done.span().map(Interval::end)
    }

    /// Changes whenever a reader could get other rows.
    pub fn files_digest(&self) -> Digest {
        let mut hasher = Hasher::new("files");
        hasher.text(&self.version.0);
        for column in &self.columns {
            hasher.text(&column.name).text(column.of.to_string());
        }
        for file in self.files.iter() {
            hasher
                .text(&file.path)
                .field("columns", file.columns.as_ref().map(Vec::len));
        }
        hasher.finish()
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    /// Whether a reader or a later build could tell the two apart.
    pub fn same_rows(&self, other: &Self) -> bool {
        self.files == other.files && self.done == other.done && self.stale == other.stale
    }

    /// The record that a child keeps when it reads this revision.
    pub(super) fn as_read(&self) -> ParentRead {
        let until = if self.cadence == Cadence::Whole {
            self.built_until().map(|_| Timestamp::MAX)
        } else {
            self.built_until()
        };
        ParentRead {
            version: self.version.clone(),
            until,
            behind: None,
        }
    }

    pub fn as_revision(&self) -> Revision {
        Revision {
            version: self.version.clone(),
            op: self.op,
        }
    }

    /// Each parent that has changed since this table read it: its name, its version now, and the
    /// revision last read.
    pub fn changed_parents(&self) -> impl Iterator<Item = (&ModelName, &VersionId, &Revision)> {
        let reads = self
            .reads
            .iter()
            .filter_map(|(name, read)| Some((name, read.as_ref()?)));
        reads.filter_map(|(name, read)| Some((name, &read.version, read.behind.as_ref()?)))
    }

    /// Equal for tables whose files have the same bytes, wherever they lie.
    pub fn content_digest(&self) -> Digest {
        let mut hasher = Hasher::new("revision");
        for column in &self.columns {
            hasher.text(&column.name).text(column.of.to_string());
        }
        for file in &self.files {
            hasher.digest(file.checksum);
        }
        hasher.finish()
    }

    /// The files that `other` has no copy of. Each of its files counts as the copy of at most one.
    pub fn files_beyond(&self, other: &Self) -> Vec<DataFile> {
        let mut unmatched: HashMap<Digest, Vec<&DataFile>> = HashMap::new();
        for file in &other.files {
            unmatched.entry(file.checksum).or_default().push(file);
        }
        let mut beyond = Vec::new();
        for file in &self.files {
            if let Some(copies) = unmatched.get_mut(&file.checksum) {
                let columns = file.stored_columns(&self.columns);
                if let Some(position) = copies
                    .iter()
                    .position(|copy| copy.stored_columns(&other.columns) == columns)
                {
                    copies.swap_remove(position);
                    continue;
                }
            }
            beyond.push(file.clone());
        }
        beyond
    }

    /// Counts the times from `mark` on as not built. Their rows stay until they are.
    pub fn rewind(&mut self, mark: Timestamp) {
        let ahead = IntervalSet::between(mark, Timestamp::MAX);
        self.changed = self.changed.union(&self.done.intersect(&ahead));
        self.done = self.done.without(&ahead);
        self.partial_until = None;
        self.restated_at = self.restated_at.min(Some(mark));
        self.inputs.ahead_from = None;
        if self.cadence == Cadence::Whole {
            self.mark_stale(
                &Interval::ALL.into(),
                "it was built for a time that has not come",
            );
        } else {
            self.stale = self.stale.without(&ahead);
            self.inherited = self.inherited.without(&ahead);
        }
    }
}

fn directory(model: &ModelName, version: Option<&VersionId>) -> String {
    let table = format!(
        "{}/{}",
        directory_name(model.schema().unwrap_or("main")),
        directory_name(model.table())
    );
    match version {
        Some(version) => format!("{table}/{version}"),
        None => table,
    }
}

/// Only characters that every disk and store takes, so no name can leave the warehouse. Two names
/// may come out alike, which is harmless: no file name is used twice.
fn directory_name(name: &str) -> String {
    let safe = |ch: char| {
        if ch.is_ascii_alphanumeric() || ch == '-' {
            ch
        } else {
            '_'
        }
    };
    name.chars().take(MAX_DIRECTORY_NAME).map(safe).collect()
}
