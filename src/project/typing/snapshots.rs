//! Makes the snapshot of one model whose parents are typed: the deployed one if nothing changed,
//! else a new one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::known_columns::written_columns;
use super::{Typing, add_declared, described_by, sources};
use crate::engine::ModelDescription;
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Kind, Model};
use crate::name::ModelName;
use crate::snapshot::{Fingerprint, Snapshot};

impl Typing<'_> {
    pub(super) fn snapshot(&self, model: &Model) -> Result<Arc<Snapshot>> {
        let edges = &self.graph.edges[&model.name];
        let model = &*self.with_graph_facts(model)?;
        let (data, metadata) = self.data_and_metadata_hashes(model)?;
        let upstream = self.upstream_hash(model);
        self.check_depends_on(model)?;
        model.check_dated_paths()?;
        self.check_own_statements(model, &model.pre_statements, Some(&[]))?;

        if let Some(applied) = self.applied_with_fewer_parents(model, data, metadata) {
            return Ok(applied);
        }

        let deployed = self.deployed.get(&(&model.name, data));
        let deployed: Vec<&Arc<Snapshot>> = deployed
            .into_iter()
            .flatten()
            .copied()
            .filter(|known| known.parents_without_files == upstream)
            .collect();
        let (described, parents) = match deployed.iter().find(|known| self.has_same_sources(known))
        {
            Some(known) => {
                let fingerprint = Fingerprint {
                    metadata,
                    ..known.fingerprint
                };
                let is_same = |other: &Snapshot| {
                    other.fingerprint == fingerprint && other.prerequisites == edges.prerequisites
                };
                if let Some(same) = deployed.iter().find(|other| is_same(other)) {
                    return Ok(Arc::clone(same));
                }
                (described_by(known), known.fingerprint.parents)
            }
            None => self.describe_anew(model, &deployed, upstream)?,
        };
        let ModelDescription {
            columns,
            lineage,
            sources,
        } = described;
        Ok(Arc::new(Snapshot {
            model: model.clone(),
            fingerprint: Fingerprint {
                data,
                metadata,
                parents,
            },
            parents_without_files: upstream,
            parents: edges.parents.keys().cloned().collect(),
            prerequisites: edges.prerequisites.clone(),
            late_audits: edges.late_audits.clone(),
            columns,
            lineage,
            sources,
            ids: Default::default(),
        }))
    }

    /// A model that is untouched keeps the hashes that were applied.
    fn data_and_metadata_hashes(&self, model: &Model) -> Result<(Digest, Digest)> {
        Ok(match self.untouched.get(&model.name) {
            Some(applied) => (applied.fingerprint.data, applied.fingerprint.metadata),
            None => (
                Fingerprint::data_hash(model)?,
                Fingerprint::metadata_hash(model)?,
            ),
        })
    }

    fn upstream_hash(&self, model: &Model) -> Digest {
        let names = self.graph.edges[&model.name].parents.keys();
        let parents = names.filter_map(|name| self.snapshot_of(name));
        Fingerprint::upstream_hash(parents.map(|parent| parent.code_id()))
    }

    /// Types the model's query. Returns that with the parents' part of its fingerprint. `deployed`
    /// are the snapshots that have the same code and parents, and were typed from other files.
    fn describe_anew(
        &self,
        model: &Model,
        deployed: &[&Arc<Snapshot>],
        upstream: Digest,
    ) -> Result<(ModelDescription, Digest)> {
        let mut described = self.describe(model)?;
        let declared = &self.graph.edges[&model.name].declared;
        add_declared(
            &mut described,
            declared.iter().filter_map(|name| self.snapshot_of(name)),
        );
        // Files that changed without changing what the model reads or gives change nothing.
        let alike = deployed
            .iter()
            .find(|known| sources::reads_alike(known, &described));
        let alike = alike.or_else(|| {
            deployed
                .iter()
                .find(|known| self.only_gains_unreadable_columns(known, &described))
        });
        if let Some(known) = alike {
            return Ok((described_by(known), known.fingerprint.parents));
        }
        let taken: Vec<Digest> = deployed
            .iter()
            .map(|known| known.fingerprint.parents)
            .collect();
        let parents = sources::parents_hash(model, &described, upstream, &taken);
        self.warn_of_unreadable_columns(model, &described);
        self.keep_applied_digests(model, &mut described);
        Ok((described, parents))
    }

    /// The model with what only its place in the graph can tell.
    fn with_graph_facts<'m>(&self, model: &'m Model) -> Result<Cow<'m, Model>> {
        let edges = &self.graph.edges[&model.name];
        let mut informed = Cow::Borrowed(model);
        if edges.reads_itself != model.reads_itself {
            informed.to_mut().reads_itself = edges.reads_itself;
        }
        if model.needs_parent_columns()? {
            let columns = edges
                .parents
                .keys()
                .map(|name| Ok((name.clone(), self.shape(name)?.columns.clone())));
            informed.to_mut().parent_columns = Some(columns.collect::<Result<_>>()?);
        }
        let embedded = self.varying_embedded_parents(model);
        if embedded != model.embedded {
            informed.to_mut().embedded = embedded;
        }
        if model.calls_python() {
            informed.to_mut().store_python_sql();
        }
        Ok(informed)
    }

    /// An EMBEDDED model is rendered for its reader's batch, so its branches and dated paths are
    /// the reader's too.
    fn varying_embedded_parents(&self, model: &Model) -> Vec<Model> {
        let mut varying = BTreeMap::new();
        for name in self.graph.edges[&model.name].parents.keys() {
            let Some(parent) = self.snapshot_of(name) else {
                continue;
            };
            if parent.model.kind != Kind::Embedded {
                continue;
            }
            varying.extend(
                parent
                    .model
                    .embedded
                    .iter()
                    .map(|above| (&above.name, above.clone())),
            );
            if parent.model.varies_with_time() {
                varying.insert(
                    name,
                    Model {
                        embedded: Vec::new(),
                        ..parent.model.clone()
                    },
                );
            }
        }
        varying.into_values().collect()
    }

    /// The columns, lineage and sources of the model's query.
    fn describe(&self, model: &Model) -> Result<ModelDescription> {
        if model.reads_itself {
            return self.describe_reading_itself(model);
        }
        let shapes = |name: &ModelName| self.shape(name);
        if let Some(held) = self.definitions.held.get(&model.name)
            && held.has_fixed_sources()
            && !held.sources.is_empty()
        {
            return self.engine.describe_again(model, &held.sources, &shapes);
        }
        let described = self.engine.describe(model, &shapes, self.seed(model)?)?;
        match self.with_applied_types(model, &described) {
            Some(sources) => Ok(self
                .engine
                .describe_again(model, &sources, &shapes)
                .unwrap_or(described)),
            None => Ok(described),
        }
    }

    /// The model's own columns are guessed, and the guess is put right until the query agrees with
    /// it.
    fn describe_reading_itself(&self, model: &Model) -> Result<ModelDescription> {
        const GUESSES: usize = 5;
        let unknown = || {
            let error = Error::invalid(format!(
                "{} reads itself, so its types cannot be told from its query",
                model.name
            ));
            model
                .definition
                .locate(error.hint("list them in the header, as in columns (id INT, day DATE)"))
        };
        let mut own = written_columns(model, self.engine).ok_or_else(unknown)?;
        for _ in 0..GUESSES {
            let described =
                self.engine
                    .describe(model, &|name| self.shape_seen_by(model, &own, name), None)?;
            if described.columns == own {
                return Ok(described);
            }
            own = described.columns;
        }
        Err(unknown())
    }

    fn seed(&self, model: &Model) -> Result<Option<bytes::Bytes>> {
        let Kind::Seed { content, .. } = &model.kind else {
            return Ok(None);
        };
        match self.definitions.seeds.get(content) {
            Some(bytes) => Ok(Some(bytes.clone())),
            None => Err(Error::bug(format!(
                "the file of {} was not read",
                model.name
            ))),
        }
    }
}
