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
mod remarks;
pub mod targets;
mod warehouse;
pub mod yaml;

pub use api_settings::{Access, ApiSettings};
pub use hooks::add_hooks;
pub use model_defaults::as_sql;
pub use project_files::{MAX_SEED_MIB, files_in, has_extension, read_at_most, read_text, relative};
pub use remarks::Remarked;
pub use warehouse::clone_folder;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::SignedDuration;

use self::file::{apply_overrides, config_file, env_vars};
use self::gateways::{embedded_connections, memory, pick_gateway, threads};
use self::hooks::read_hooks;
use self::model_defaults::model_defaults;
use self::project_files::jinja_macros;
use self::targets::{Audience, read_targets};
use self::warehouse::read_warehouse;
use self::yaml::{Document, EnvVars, Key, require_set};
use crate::error::{Error, Remark, Result};
use crate::model::Defaults;
use crate::name::EnvName;
use crate::python::Python;
use crate::snapshot::Settings;
use crate::sql::macros::RunnerHandle;
use crate::storage::{Warehouse, normalized};
use crate::time::parse_duration;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
const ACTIVITY_TTL: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Applied by a plan, and shown in its diff.
const PROPERTIES: [&str; 13] = [
    "reference_links",
    "name",
    "domain",
    "version",
    "discoverable",
    "alignment",
    "tenant",
    "display_name",
    "description",
    "tags",
    "terms",
    "metadata",
    "gateway_managed_virtual_layer",
];
const HONOURED: [&str; 27] = [
    "python",
    "api",
    "notification_targets",
    "users",
    "username",
    "metrics_file",
    "activity_ttl",
    "infer_names",
    "model_naming",
    "time_column_format",
    "linter",
    "format",
    "gateways",
    "default_gateway",
    "default_connection",
    "model_defaults",
    "variables",
    "before_all",
    "after_all",
    "vde",
    "snapshot_ttl",
    "environment_ttl",
    "pinned_environments",
    "default_target_environment",
    "ignore_patterns",
    "plan",
    "project",
];
/// Keys of Vulcan and SQLMesh that change no row here.
const WITHOUT_EFFECT: &str = "default_test_connection default_scheduler env_vars \
    physical_schema_mapping physical_schema_override environment_suffix_target environment_catalog_mapping \
    physical_table_naming_convention virtual_environment_mode  infer_python_dependencies log_limit \
    cache_dir loader loader_kwargs ui migration run janitor cicd_bot dbt object_store transpiler graphql state \
    pgq analytics openlineage heimdall  disable_anonymized_analytics feature_flags";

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
    pub settings: Settings,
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
            Self::load_one(&location.root, location.gateway.as_deref(), false, location)?.pass_on(&mut remarks);
        for root in &location.others {
            let other = Self::load_one(root, first.gateway.as_deref(), true, location);
            let other = other.map_err(|error| error.context(root.display()))?;
            if first.projects().all(|known| known.root != other.value.root) {
                remarks.extend(other.remarks.into_iter().filter(|remark| matches!(remark, Remark::Warning(_))));
                first.others.push(Self { base: Some(first.root.clone()), ..other.value });
            }
        }
        Ok(Remarked { value: first, remarks })
    }

    /// This project and the further ones.
    pub fn projects(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.others)
    }

    /// What the paths in snapshots are relative to.
    pub fn base(&self) -> &Path {
        self.base.as_ref().unwrap_or(&self.root)
    }

    fn load_one(root: &Path, gateway: Option<&str>, is_further: bool, location: &Location) -> Result<Remarked<Self>> {
        let root = root.canonicalize().map_err(|cause| {
            Error::io("open the project", root, cause)
                .hint("give -p the project's folder, or make one with `vulcan init`")
        })?;
        let root = if root.is_file() { root.parent().map_or(root.clone(), Path::to_owned) } else { root };
        let mut remarks = Vec::new();
        let env_vars = env_vars(&root, location.dotenv.as_deref())?.pass_on(&mut remarks);
        let (file, text) = config_file(&root, &env_vars)?;
        let mut document = yaml::read(file, &text, &env_vars)?;
        yaml::remember_secrets(&document, &text, &env_vars);
        apply_overrides(&mut document, &env_vars);
        let top = document.root();
        // The gateway may be one that only the first project defines.
        let own = top.get("gateways").fields()?;
        let gateway = gateway.filter(|name| !is_further || own.iter().any(|own| own.name().eq_ignore_ascii_case(name)));
        let config = Self::read(&document, root, gateway, env_vars)?.pass_on(&mut remarks);
        Ok(Remarked { value: config, remarks })
    }

    pub fn macro_runner(&self) -> RunnerHandle {
        RunnerHandle::new(&self.python)
    }

    pub fn section(&self, name: &str) -> Key<'_> {
        self.document.root().get(name)
    }

    fn read(document: &Document, root: PathBuf, chosen: Option<&str>, env_vars: EnvVars) -> Result<Remarked<Self>> {
        let top = &document.root();
        let without_effect: Vec<&str> = WITHOUT_EFFECT.split_whitespace().collect();
        let mut remarks = top.unknown_fields(&[&HONOURED[..], &PROPERTIES, &without_effect].concat())?;
        let mut idle = top.paths_among(&without_effect)?;
        let (gateway, default_gateway) = pick_gateway(top, chosen)?;
        let gateway_name = gateway.is_given().then(|| gateway.name().to_lowercase());
        let honoured = ["connection", "state_connection", "variables", "state_schema", "state_of"];
        let without_effect = ["test_connection", "scheduler"];
        remarks.extend(gateway.unknown_fields(&[&honoured[..], &without_effect].concat())?);
        idle.extend(gateway.paths_among(&without_effect)?);

        let [connection, state] = embedded_connections(top, &gateway)?.pass_on(&mut remarks);
        let home = homes::home(&root, top, [&gateway, &default_gateway])?.pass_on(&mut remarks);
        let local_path = |text: &str| match text.strip_prefix("file://").unwrap_or(text) {
            remote if remote.contains("://") => Err(Error::invalid("only a local path is supported")),
            local => Ok(normalized(&root.join(local))),
        };

        let ignore_patterns = top.get("ignore_patterns").read_each(|text| {
            glob::Pattern::new(text).map_err(|cause| Error::invalid(format!("not a valid glob: {}", cause.msg)))
        })?;
        let defaults = model_defaults(top, &gateway, gateway_name.as_deref(), jinja_macros(&root, &ignore_patterns)?)?
            .pass_on(&mut remarks);
        let mut settings = read_hooks(top, &defaults)?;
        settings.vde = top.get("vde").flag()?.unwrap_or(true);
        for key in PROPERTIES.iter().map(|name| top.get(name)).filter(Key::is_given) {
            require_set(key.value).map_err(|error| key.blame(error))?;
            settings.properties.insert(key.name().to_owned(), key.as_written());
        }

        let plan = top.get("plan");
        let honoured = ["auto_apply", "no_prompts", "no_diff", "forward_only", "enable_preview", "use_finalized_state"];
        let others = ["include_unmodified", "auto_categorize_changes", "always_recreate_environment"];
        remarks.extend(plan.unknown_fields(&[&honoured[..], &others].concat())?);
        idle.extend(plan.paths_among(&others)?);
        let is_on = |name: &str| plan.get(name).flag().map(Option::unwrap_or_default);
        if !idle.is_empty() {
            remarks.push(Remark::Notice(format!(
                "these keys of {} have no effect here: {}",
                top.file,
                idle.join(", ")
            )));
        }

        let state = state.get("path").read(local_path)?.unwrap_or_else(|| home.join("state.redb"));
        let (warehouse, is_clone) = read_warehouse(&connection, [&root, &home, &state], &env_vars)?;
        let folder_name = || root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let config = Self {
            chosen_gateway: gateway_name.clone().filter(|_| chosen.is_some()),
            gateway: gateway_name,
            state_owner: homes::state_owner(top, &gateway)?,
            state,
            warehouse,
            is_clone,
            memory_limit: connection.get("memory_limit").read(memory)?,
            threads: connection.get("threads").read(threads)?,
            defaults,
            settings,
            retention: Retention {
                snapshots: top.get("snapshot_ttl").read(parse_duration)?.unwrap_or(WEEK),
                activity: top.get("activity_ttl").read(parse_duration)?.unwrap_or(ACTIVITY_TTL),
            },
            audience: Audience {
                project: top.get("name").or(top.get("project")).text()?.unwrap_or_else(folder_name),
                targets: read_targets(top).pass_on(&mut remarks),
                metrics_file: top.get("metrics_file").read(local_path)?,
            },
            state_schema: gateway.get("state_schema").text()?.unwrap_or("vulcan".to_owned()).to_lowercase(),
            environment_ttl: top.get("environment_ttl").read(parse_duration)?.unwrap_or(WEEK),
            pinned_environments: top.get("pinned_environments").read_each(str::parse)?,
            default_environment: top.get("default_target_environment").read(str::parse)?.unwrap_or_else(EnvName::prod),
            ignore_patterns,
            plan: PlanDefaults {
                auto_apply: is_on("auto_apply")?,
                no_prompts: is_on("no_prompts")?,
                no_diff: is_on("no_diff")?,
                forward_only: is_on("forward_only")?,
                enable_preview: plan.get("enable_preview").flag()?.unwrap_or(true),
                use_finalized_state: is_on("use_finalized_state")?,
            },
            python: Python::new(python::read_setup(&top.get("python"), &root, &env_vars)?.pass_on(&mut remarks)).into(),
            root,
            env_vars,
            document: document.clone(),
            others: Vec::new(),
            base: None,
        };
        Ok(Remarked { value: config, remarks })
    }
}
