//! `config.yaml`, with `.env` and the overrides in the environment, for one gateway.

mod api_settings;
mod dotenv;
mod file;
mod gateways;
mod homes;
mod hooks;
mod model_defaults;
mod project_files;
mod python;
mod read;
mod remarks;
pub mod targets;
mod warehouse;
pub mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use api_settings::{Access, ApiSettings};
pub use hooks::add_hooks;
use jiff::SignedDuration;
pub use model_defaults::as_sql;
pub use project_files::{MAX_SEED_MIB, files_in, has_extension, read_at_most, read_text, relative};
pub use remarks::Remarked;
pub use warehouse::clone_folder;

use self::file::{apply_overrides, config_file, env_vars};
use self::targets::Audience;
use self::yaml::{Document, EnvVars, Key};
use crate::error::{Error, Remark, Result};
use crate::model::Defaults;
use crate::name::EnvName;
use crate::python::Python;
use crate::snapshot::AppliedSettings;
use crate::sql::macros::RunnerHandle;
use crate::storage::Warehouse;

/// Where to find a project, and which of its gateways to use.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub root: PathBuf,
    /// Further projects, whose models join those of the first.
    pub others: Vec<PathBuf>,
    pub gateway: Option<String>,
    pub dotenv: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Config {
    /// Absolute.
    pub root: PathBuf,
    pub gateway: Option<String>,
    /// The same if it was asked for by name, so that advice can name it too.
    pub chosen_gateway: Option<String>,
    /// The gateway whose state it uses: itself, unless it has `state_of`.
    pub state_owner: Option<String>,
    pub state: PathBuf,
    pub warehouse: Warehouse,
    /// Whether the state is a clone, whose warehouse lies beside it.
    pub is_clone: bool,
    pub memory_limit: Option<usize>,
    pub threads: Option<usize>,
    pub defaults: Defaults,
    pub settings: AppliedSettings,
    pub retention: Retention,
    pub audience: Audience,
    /// Where queries find the state as tables.
    pub state_schema: String,
    pub environment_ttl: SignedDuration,
    pub pinned_environments: Vec<EnvName>,
    pub default_environment: EnvName,
    pub ignore_patterns: Vec<glob::Pattern>,
    pub plan: PlanDefaults,
    pub python: Arc<Python>,
    pub env_vars: EnvVars,
    /// For the sections that only some commands need.
    document: Document,
    /// The further projects. Only what they say about their own models counts, and their hooks.
    pub others: Vec<Config>,
    /// For one of those, the root of the first.
    base: Option<PathBuf>,
}

/// How long the janitor keeps the past.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub snapshots: SignedDuration,
    pub activity: SignedDuration,
}

/// The config's `plan:` section: flags that are then always on.
#[derive(Clone, Copy, Debug)]
pub struct PlanDefaults {
    pub auto_apply: bool,
    pub no_prompts: bool,
    pub no_diff: bool,
    pub forward_only: bool,
    pub enable_preview: bool,
    pub use_finalized_state: bool,
}

impl Config {
    pub fn load(location: &Location) -> Result<Remarked<Self>> {
        let mut remarks = Vec::new();
        let mut first =
            Self::load_one(&location.root, location.gateway.as_deref(), false, location)?
                .pass_on(&mut remarks);
        for root in &location.others {
            let other = Self::load_one(root, first.gateway.as_deref(), true, location);
            let other = other.map_err(|error| error.context(root.display()))?;
            if first.projects().all(|known| known.root != other.value.root) {
                remarks.extend(
                    other
                        .remarks
                        .into_iter()
                        .filter(|remark| matches!(remark, Remark::Warning(_))),
                );
                first.others.push(Self {
                    base: Some(first.root.clone()),
                    ..other.value
                });
            }
        }
        Ok(Remarked {
            value: first,
            remarks,
        })
    }

    /// This project and the further ones.
    pub fn projects(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.others)
    }

    /// What the paths in snapshots are relative to.
    pub fn base(&self) -> &Path {
        self.base.as_ref().unwrap_or(&self.root)
    }

    fn load_one(
        root: &Path,
        gateway: Option<&str>,
        is_further: bool,
        location: &Location,
    ) -> Result<Remarked<Self>> {
        let root = root.canonicalize().map_err(|cause| {
            Error::io("open the project", root, cause)
                .hint("give -p the project's folder, or make one with `vulcan init`")
        })?;
        let root = if root.is_file() {
            root.parent().map_or(root.clone(), Path::to_owned)
        } else {
            root
        };
        let mut remarks = Vec::new();
        let env_vars = env_vars(&root, location.dotenv.as_deref())?.pass_on(&mut remarks);
        let (file, text) = config_file(&root, &env_vars)?;
        let mut document = yaml::read(file, &text, &env_vars)?;
        yaml::remember_secrets(&document, &text, &env_vars);
        apply_overrides(&mut document, &env_vars);
        let top = document.root();
        // The gateway may be one that only the first project defines.
        let defined = top.get("gateways").fields()?;
        let is_defined = |name: &str| {
            defined
                .iter()
                .any(|key| key.name().eq_ignore_ascii_case(name))
        };
        let gateway = gateway.filter(|name| !is_further || is_defined(name));
        let config = Self::read(&document, root, gateway, env_vars)?.pass_on(&mut remarks);
        Ok(Remarked {
            value: config,
            remarks,
        })
    }

    pub fn macro_runner(&self) -> RunnerHandle {
        RunnerHandle::new(&self.python)
    }

    pub fn section(&self, name: &str) -> Key<'_> {
        self.document.root().get(name)
    }
}
