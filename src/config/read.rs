//! Turns the YAML of `config.yaml` into a `Config`, and reports the keys that are unknown or have
//! no effect.

use std::path::{Path, PathBuf};

use jiff::SignedDuration;

use super::gateways::{embedded_connections, parse_memory_limit, parse_threads, pick_gateway};
use super::hooks::read_hooks;
use super::model_defaults::model_defaults;
use super::project_files::jinja_macros;
use super::targets::{Audience, read_targets};
use super::warehouse::read_warehouse;
use super::yaml::{Document, EnvVars, Key, require_set};
use super::{Config, PlanDefaults, Remarked, Retention, clone_folder, homes, python};
use crate::error::{Error, Remark, Result};
use crate::model::Defaults;
use crate::name::EnvName;
use crate::python::Python;
use crate::snapshot::AppliedSettings;
use crate::storage::normalized;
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
/// The other top-level keys that have an effect.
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
    physical_schema_mapping physical_schema_override environment_suffix_target \
    environment_catalog_mapping physical_table_naming_convention virtual_environment_mode \
    infer_python_dependencies log_limit cache_dir loader loader_kwargs ui migration run janitor \
    cicd_bot dbt object_store transpiler graphql state pgq analytics openlineage heimdall \
    disable_anonymized_analytics feature_flags";

const GATEWAY_KEYS: [&str; 5] = [
    "connection",
    "state_connection",
    "variables",
    "state_schema",
    "state_of",
];
const GATEWAY_KEYS_WITHOUT_EFFECT: [&str; 2] = ["test_connection", "scheduler"];
const PLAN_KEYS: [&str; 6] = [
    "auto_apply",
    "no_prompts",
    "no_diff",
    "forward_only",
    "enable_preview",
    "use_finalized_state",
];
const PLAN_KEYS_WITHOUT_EFFECT: [&str; 3] = [
    "include_unmodified",
    "auto_categorize_changes",
    "always_recreate_environment",
];

/// Gathers the remarks on a config's keys, section by section.
#[derive(Default)]
struct KeyReport {
    remarks: Vec<Remark>,
    /// The paths of the keys that are set and have no effect.
    without_effect: Vec<String>,
}

impl KeyReport {
    fn check(&mut self, section: &Key, honoured: &[&str], without_effect: &[&str]) -> Result<()> {
        self.remarks
            .extend(section.unknown_fields(&[honoured, without_effect].concat())?);
        self.without_effect
            .extend(section.paths_among(without_effect)?);
        Ok(())
    }

    fn finish(mut self, file: &str) -> Vec<Remark> {
        if !self.without_effect.is_empty() {
            let paths = self.without_effect.join(", ");
            self.remarks.push(Remark::Notice(format!(
                "these keys of {file} have no effect here: {paths}"
            )));
        }
        self.remarks
    }
}

impl Config {
    /// `chosen` is the gateway that was asked for by name.
    pub(super) fn read(
        document: &Document,
        root: PathBuf,
        chosen: Option<&str>,
        env_vars: EnvVars,
    ) -> Result<Remarked<Self>> {
        let top = &document.root();
        let mut report = KeyReport::default();
        let without_effect: Vec<&str> = WITHOUT_EFFECT.split_whitespace().collect();
        report.check(top, &[&HONOURED[..], &PROPERTIES].concat(), &without_effect)?;

        let (gateway, default_gateway) = pick_gateway(top, chosen)?;
        let gateway_name = gateway.is_given().then(|| gateway.name().to_lowercase());
        report.check(&gateway, &GATEWAY_KEYS, &GATEWAY_KEYS_WITHOUT_EFFECT)?;
        let [connection, state_connection] =
            embedded_connections(top, &gateway)?.pass_on(&mut report.remarks);
        let home =
            homes::home(&root, top, &gateway, &default_gateway)?.pass_on(&mut report.remarks);

        let ignore_patterns = top.get("ignore_patterns").read_each(parse_glob)?;
        let macros = jinja_macros(&root, &ignore_patterns)?;
        let defaults = model_defaults(top, &gateway, gateway_name.as_deref(), macros)?
            .pass_on(&mut report.remarks);
        let settings = read_settings(top, &defaults)?;
        report.check(&top.get("plan"), &PLAN_KEYS, &PLAN_KEYS_WITHOUT_EFFECT)?;
        let mut remarks = report.finish(top.file);

        let state = state_connection
            .get("path")
            .read(|text| local_path(&root, text))?;
        let state = state.unwrap_or_else(|| home.join("state.redb"));
        let is_clone = clone_folder(&state).is_dir();
        let clone = is_clone.then(|| clone_folder(&state));
        let config = Self {
            warehouse: read_warehouse(&connection, &root, &home, clone, &env_vars)?,
            chosen_gateway: chosen.and(gateway_name.clone()),
            gateway: gateway_name,
            state_owner: homes::state_owner(top, &gateway)?,
            state,
            is_clone,
            memory_limit: connection.get("memory_limit").read(parse_memory_limit)?,
            threads: connection.get("threads").read(parse_threads)?,
            defaults,
            settings,
            retention: read_retention(top)?,
            audience: read_audience(top, &root)?.pass_on(&mut remarks),
            state_schema: read_state_schema(&gateway)?,
            environment_ttl: read_ttl(top, "environment_ttl", WEEK)?,
            pinned_environments: top.get("pinned_environments").read_each(str::parse)?,
            default_environment: read_default_environment(top)?,
            ignore_patterns,
            plan: read_plan_defaults(&top.get("plan"))?,
            python: Python::new(
                python::read_setup(&top.get("python"), &root, &env_vars)?.pass_on(&mut remarks),
            )
            .into(),
            root,
            env_vars,
            document: document.clone(),
            others: Vec::new(),
            base: None,
        };
        Ok(Remarked {
            value: config,
            remarks,
        })
    }
}

/// What a plan applies to an environment besides its models.
fn read_settings(top: &Key, defaults: &Defaults) -> Result<AppliedSettings> {
    let mut settings = read_hooks(top, defaults)?;
    settings.vde = top.get("vde").flag()?.unwrap_or(true);
    for key in PROPERTIES
        .iter()
        .map(|name| top.get(name))
        .filter(Key::is_given)
    {
        require_set(key.value).map_err(|error| key.blame(error))?;
        settings
            .properties
            .insert(key.name().to_owned(), key.as_written());
    }
    Ok(settings)
}

fn read_retention(top: &Key) -> Result<Retention> {
    Ok(Retention {
        snapshots: read_ttl(top, "snapshot_ttl", WEEK)?,
        activity: read_ttl(top, "activity_ttl", ACTIVITY_TTL)?,
    })
}

fn read_ttl(top: &Key, name: &str, default: SignedDuration) -> Result<SignedDuration> {
    Ok(top.get(name).read(parse_duration)?.unwrap_or(default))
}

fn read_state_schema(gateway: &Key) -> Result<String> {
    let name = gateway.get("state_schema").text()?;
    Ok(name.unwrap_or("vulcan".to_owned()).to_lowercase())
}

fn read_default_environment(top: &Key) -> Result<EnvName> {
    let name = top.get("default_target_environment").read(str::parse)?;
    Ok(name.unwrap_or_else(EnvName::prod))
}

fn read_audience(top: &Key, root: &Path) -> Result<Remarked<Audience>> {
    let folder_name = || {
        root.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let project = top
        .get("name")
        .or(top.get("project"))
        .text()?
        .unwrap_or_else(folder_name);
    let Remarked {
        value: targets,
        remarks,
    } = read_targets(top);
    let metrics_file = top
        .get("metrics_file")
        .read(|text| local_path(root, text))?;
    Ok(Remarked {
        value: Audience {
            project,
            targets,
            metrics_file,
        },
        remarks,
    })
}

fn read_plan_defaults(section: &Key) -> Result<PlanDefaults> {
    let is_on = |name: &str| section.get(name).flag().map(Option::unwrap_or_default);
    Ok(PlanDefaults {
        auto_apply: is_on("auto_apply")?,
        no_prompts: is_on("no_prompts")?,
        no_diff: is_on("no_diff")?,
        forward_only: is_on("forward_only")?,
        enable_preview: section.get("enable_preview").flag()?.unwrap_or(true),
        use_finalized_state: is_on("use_finalized_state")?,
    })
}

fn local_path(root: &Path, text: &str) -> Result<PathBuf> {
    let path = text.strip_prefix("file://").unwrap_or(text);
    if path.contains("://") {
        return Err(Error::invalid("only a local path is supported"));
    }
    Ok(normalized(&root.join(path)))
}

fn parse_glob(text: &str) -> Result<glob::Pattern> {
    glob::Pattern::new(text)
        .map_err(|cause| Error::invalid(format!("not a valid glob: {}", cause.msg)))
}
