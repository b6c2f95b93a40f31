//! Checks the state, and every file that its manifests name, against their checksums.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::apply::catalog_files;
use crate::error::{Error, Result};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{
    Cadence, DataFile, Manifest, Operation, OperationKind, Outcome, StateView, VersionId,
};
use crate::state::{Commit, Writer};
use crate::storage::{Checksummed, map_concurrently};
use crate::time::IntervalSet;
use crate::workspace::Workspace;
use crate::workspace::deploy::late_data;

#[derive(Serialize)]
pub struct Verified {
    pub files: usize,
    pub bytes: u64,
    pub damaged: Vec<Damage>,
    /// What is wrong with the state's copy in the warehouse.
    pub state_copy: Option<String>,
    pub repaired: bool,
    #[serde(skip)]
    faults: BTreeMap<String, FileFault>,
}

#[derive(Serialize)]
pub struct Damage {
    pub model: ModelName,
    pub version: VersionId,
    /// Those that serve the version.
    pub environments: Vec<EnvName>,
    pub files: Vec<DamagedFile>,
    /// What must be built again. `None` if no build can bring the rows back.
    pub intervals: Option<IntervalSet>,
}

#[derive(Serialize)]
pub struct DamagedFile {
    pub path: String,
    pub fault: FileFault,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileFault {
    Missing,
    WrongSize,
    WrongChecksum,
}

impl Verified {
    pub fn can_be_repaired(&self) -> bool {
        self.state_copy.is_some() || self.damaged.iter().any(|damage| damage.intervals.is_some())
    }

    pub fn is_sound(&self) -> bool {
        if self.repaired {
            self.damaged.iter().all(|damage| damage.intervals.is_some())
        } else {
            self.damaged.is_empty() && self.state_copy.is_none()
        }
    }
}

fn is_forward_only(state: &StateView, manifest: &Manifest) -> bool {
    let entries = state
        .environments
        .values()
        .filter_map(|env| env.entries.get(&manifest.model));
    entries
        .filter(|entry| entry.version == manifest.version)
        .any(|entry| {
            state
                .snapshot(entry)
                .is_ok_and(|snapshot| snapshot.model.forward_only)
        })
}

impl Workspace {
    /// Changes nothing. `given_up` are the models whose damaged files may go although no build
    /// brings their rows back.
    pub fn verify(&self, given_up: &[ModelName]) -> Result<Verified> {
        if !self.config.state.exists() {
            let absent = format!("there is no state at {}", self.config.state.display());
            self.config
                .check_ownership()
                .map_err(|error| error.context(&absent))?;
            return Err(
                Error::not_found(format!("{absent}, so nothing was verified"))
                    .hint("`vulcan plan` makes one; or check -p and --gateway"),
            );
        }
        let reader = self.reader()?;
        reader.check_records()?;
        let state_copy = self.fault_of_copy()?;
        let state = reader.view()?;
        let files: BTreeMap<&str, &DataFile> = state
            .ledger
            .iter()
            .flat_map(|each| &each.files)
            .map(|file| (&*file.path, file))
            .collect();
        let files: Vec<&DataFile> = files.into_values().collect();
        let faults = map_concurrently(&files, |file| {
            Ok(self.fault_of(file)?.map(|fault| (file.path.clone(), fault)))
        })?;
        let faults = faults.into_iter().flatten().collect();
        drop(reader);

        // A writer may have replaced some of the files meanwhile.
        let (damaged, _) = self.assess(&*self.reader()?.view()?, &faults, given_up)?;
        let bytes = files.iter().map(|file| file.bytes).sum();
        Ok(Verified {
            files: files.len(),
            bytes,
            damaged,
            state_copy,
            repaired: false,
            faults,
        })
    }

    /// What the damaged files held counts as missing afterwards. Nothing is removed.
    pub fn repair(&self, verified: Verified, given_up: &[ModelName]) -> Result<Verified> {
        let writer = self.writer(self.lock("verify")?)?;
        let state = writer.read()?.view()?;
        let (damaged, mended) = self.assess(&state, &verified.faults, given_up)?;
        self.commit_repair(&writer, &state, &mended)?;
        Ok(Verified {
            damaged,
            repaired: true,
            ..verified
        })
    }

    /// A file that cannot be read is an error, not damage: the store may only be down.
    fn fault_of(&self, file: &DataFile) -> Result<Option<FileFault>> {
        let address = self.config.warehouse.locate(&file.path)?;
        let Some(found) = address.describe()? else {
            return Ok(Some(FileFault::Missing));
        };
        if found.bytes != file.bytes {
            return Ok(Some(FileFault::WrongSize));
        }
        let mut read =
            std::io::BufWriter::with_capacity(1 << 18, Checksummed::new(std::io::sink()));
        std::io::copy(&mut address.stream(file.bytes)?, &mut read)
            .map_err(|cause| address.failed("read", cause))?;
        let read = read
            .into_inner()
            .map_err(|cause| Error::bug(cause.to_string()))?;
        Ok((read.checksum() != file.checksum).then_some(FileFault::WrongChecksum))
    }

    fn fault_of_copy(&self) -> Result<Option<String>> {
        loop {
            let ownership = self.config.check_ownership()?;
            let fault = ownership
                .check_copy()
                .err()
                .map(|error| error.problems()[0].message.clone());
            if fault.is_none() || self.config.check_ownership()?.owner == ownership.owner {
                return Ok(fault);
            }
        }
    }

    /// The damage, and the manifests without it.
    fn assess(
        &self,
        state: &StateView,
        faults: &BTreeMap<String, FileFault>,
        given_up: &[ModelName],
    ) -> Result<(Vec<Damage>, Vec<Arc<Manifest>>)> {
        let mut ledger = state.ledger.clone();
        let mut damaged = Vec::new();
        let is_lost = |file: &DataFile| faults.contains_key(&file.path);
        let mut state = state.clone();
        if !faults.is_empty() {
            for env in state.environments.keys().cloned().collect::<Vec<_>>() {
                late_data::note_losses(&mut state, &env, &self.engine(Self::wall()))?;
            }
        }
        for manifest in state
            .ledger
            .iter()
            .filter(|manifest| manifest.files.iter().any(is_lost))
        {
            let version = &manifest.version;
            let serving = state
                .environments
                .values()
                .filter(|env| env.versions().any(|served| served == version));
            let environments: Vec<EnvName> = serving.map(|env| env.name.clone()).collect();
            let missing = Manifest::clone(manifest).lose(is_lost);
            let is_in_order = matches!(manifest.cadence, Cadence::InOrder { .. });
            let is_history =
                is_in_order && (manifest.restatement_disabled || is_forward_only(&state, manifest));
            let at_risk = manifest
                .inputs
                .possibly_irreplaceable()
                .union(&manifest.inherited)
                .intersect(&missing);
            let has_only_copy =
                is_history || (manifest.cadence != Cadence::Whole && !at_risk.is_empty());
            let is_plain = state.plain_tables.values().any(|table| table == version);
            let is_irreplaceable = is_plain || (has_only_copy && !environments.is_empty());
            let intervals = match (is_irreplaceable, given_up.contains(&manifest.model)) {
                (true, false) => None,
                // Starting again would drop the sound files' rows too.
                (true, true) if is_plain || is_in_order => {
                    ledger.edit(version)?.files.retain(|file| !is_lost(file));
                    Some(IntervalSet::default())
                }
                _ => Some(ledger.edit(version)?.lose(is_lost)),
            };
            let described = |file: &DataFile| {
                Some(DamagedFile {
                    fault: *faults.get(&file.path)?,
                    path: self.config.warehouse.shown(&file.path),
                })
            };
            damaged.push(Damage {
                model: manifest.model.clone(),
                version: version.clone(),
                environments,
                files: manifest.files.iter().filter_map(described).collect(),
                intervals,
            });
        }
        damaged.sort_by(|left, right| {
            (&left.model, &left.version).cmp(&(&right.model, &right.version))
        });
        Ok((damaged, ledger.take_unsaved()))
    }

    fn commit_repair(
        &self,
        writer: &Writer,
        state: &StateView,
        mended: &[Arc<Manifest>],
    ) -> Result<()> {
        let wall = Self::wall();
        let operation = Operation {
            outcome: Outcome::Success,
            finished_at: Some(wall),
            summary: format!("{} with lost files", mended.len()),
            ..Operation::begin(
                state.next_op,
                OperationKind::Repair,
                EnvName::prod(),
                wall,
                wall,
            )
        };
        writer.commit(
            &[&Commit {
                manifests: mended.to_vec(),
                ..Commit::default()
            }],
            &operation,
            wall,
        )?;
        writer.require_full_copy();
        writer.update_copy()?;
        catalog_files::publish(
            &*writer.read()?.view()?,
            &self.engine(wall),
            &self.config.root,
        )
    }
}
