//! `config.yaml`, with `.env` and the overrides in the environment, for one gateway.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::Value;

use super::files::{jinja_macros, read_from};
use super::keys::Key;
use super::statements::{read_hooks, read_listed};
use super::targets::read_targets;
use super::warehouse::read_warehouse;
use super::yaml::{self, EnvVars};
use crate::engine::decode_text;
use crate::error::{Error, Remark, Result};
use crate::model::Defaults;
use crate::name::EnvName;
use crate::notify::Audience;
use crate::python::Python;
use crate::snapshot::Settings;
use crate::sql::{macros, quote_text};
use crate::storage::{Warehouse, normalized};
use crate::time::parse_duration;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
const ACTIVITY_TTL: SignedDuration = SignedDuration::from_hours(90 * 24);
const MIN_MEMORY: usize = 16 << 20;
const MAX_THREADS: usize = 1024;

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

pub struct Config {
    /// Absolute.
    pub root: PathBuf,
    pub gateway: Option<String>,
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
    pub(super) env_vars: EnvVars,
    document: Document,
    /// The further projects. Only what they say about their own models counts, and their hooks.
    pub(super) others: Vec<Config>,
    /// For one of those, the root of the first.
    base: Option<PathBuf>,
    pub remarks: Vec<Remark>,
}

/// How long the janitor keeps the past.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub snapshots: SignedDuration,
    pub activity: SignedDuration,
}

/// The file as it was read, for the sections that only some commands need.
struct Document {
    file: String,
    text: String,
    value: Value,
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
    pub fn load(location: &Location) -> Result<Self> {
        let mut first = Self::load_one(&location.root, location.gateway.as_deref(), location)?;
        for root in &location.others {
            // The gateway may be one that only the first project defines.
            let other = Self::load_one(root, first.gateway.as_deref(), location)
                .or_else(|_| Self::load_one(root, None, location));
            let mut other = other.map_err(|error| error.context(root.display()))?;
            if [&first].into_iter().chain(&first.others).all(|known| known.root != other.root) {
                first.remarks.extend(other.remarks.extract_if(.., |remark| matches!(remark, Remark::Warning(_))));
                first.others.push(Self { base: Some(first.root.clone()), ..other });
            }
        }
        Ok(first)
    }

    /// This project and the further ones.
    pub(super) fn projects(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.others)
    }

    /// What the paths in snapshots are relative to.
    pub(super) fn base(&self) -> &Path {
        self.base.as_ref().unwrap_or(&self.root)
    }

    fn load_one(root: &Path, gateway: Option<&str>, location: &Location) -> Result<Self> {
        let root = root.canonicalize().map_err(|cause| Error::io("open the project", root, cause))?;
        let root = if root.is_file() { root.parent().map_or(root.clone(), Path::to_owned) } else { root };
        let env_vars = env_vars(&root, location.dotenv.as_deref())?;
        let (file, text) = config_file(&root, &env_vars)?;
        let mut value = yaml::read(file, &text, &env_vars)?;
        apply_overrides(&mut value, &env_vars);
        Self::read(&Key::root(file, &text, &value), root, gateway, env_vars)
    }

    pub(super) fn section(&self, name: &str) -> Key<'_> {
        Key::root(&self.document.file, &self.document.text, &self.document.value).get(name)
    }

    fn read(top: &Key, root: PathBuf, chosen: Option<&str>, env_vars: EnvVars) -> Result<Self> {
        let mut remarks = Vec::new();
        let without_effect: Vec<&str> = WITHOUT_EFFECT.split_whitespace().collect();
        let mut idle = top.survey(&[&HONOURED[..], &PROPERTIES].concat(), &without_effect, &mut remarks)?;
        let (gateway, is_default) = pick_gateway(top, chosen)?;
        let gateway_name = gateway.is_given().then(|| gateway.name().to_lowercase());
        let honoured = ["connection", "state_connection", "variables", "state_schema"];
        idle.extend(gateway.survey(&honoured, &["test_connection", "scheduler"], &mut remarks)?);

        let [connection, state] = embedded_connections(top, &gateway, &mut remarks)?;
        let home = match &gateway_name {
            Some(name) if !is_default => root.join(".vulcan/gateways").join(name.parse::<EnvName>()?.as_str()),
            _ => root.join(".vulcan"),
        };
        let local_path = |text: &str| match text.strip_prefix("file://").unwrap_or(text) {
            remote if remote.contains("://") => Err(Error::invalid("only a local path is supported")),
            local => Ok(normalized(&root.join(local))),
        };

        let ignore_patterns = each(&top.get("ignore_patterns"), |text| {
            glob::Pattern::new(text).map_err(|cause| Error::invalid(format!("not a valid glob: {}", cause.msg)))
        })?;
        let defaults = model_defaults(
            top,
            &gateway,
            gateway_name.as_deref(),
            jinja_macros(&root, &ignore_patterns)?,
            &mut remarks,
        )?;
        let mut settings = read_hooks(top, &defaults)?;
        settings.vde = top.get("vde").flag()?.unwrap_or(true);
        for key in PROPERTIES.iter().map(|name| top.get(name)).filter(Key::is_given) {
            yaml::require_set(key.value).map_err(|error| key.blame(error))?;
            settings.properties.insert(key.name().to_owned(), key.as_written());
        }

        let plan = top.get("plan");
        let honoured = ["auto_apply", "no_prompts", "no_diff", "forward_only", "enable_preview", "use_finalized_state"];
        let others = ["include_unmodified", "auto_categorize_changes", "always_recreate_environment"];
        idle.extend(plan.survey(&honoured, &others, &mut remarks)?);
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
        Ok(Self {
            gateway: gateway_name,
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
                targets: read_targets(top, &mut remarks),
                metrics_file: top.get("metrics_file").read(local_path)?,
            },
            state_schema: gateway.get("state_schema").text()?.unwrap_or("vulcan".to_owned()).to_lowercase(),
            environment_ttl: top.get("environment_ttl").read(parse_duration)?.unwrap_or(WEEK),
            pinned_environments: each(&top.get("pinned_environments"), str::parse)?,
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
            python: Python::new(super::python::read_setup(&top.get("python"), &root, &env_vars, &mut remarks)?).into(),
            root,
            env_vars,
            document: Document { file: top.file.to_owned(), text: top.source.to_owned(), value: top.value.clone() },
            others: Vec::new(),
            base: None,
            remarks,
        })
    }
}

fn each<T>(list: &Key, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    list.items().iter().filter_map(|item| item.read(&read).transpose()).collect()
}

fn config_file(root: &Path, env_vars: &EnvVars) -> Result<(&'static str, String)> {
    let found: Vec<&str> = ["config.yaml", "config.yml"].into_iter().filter(|name| root.join(name).exists()).collect();
    match found[..] {
        [name] => Ok((name, read_from(root, &root.join(name))?.text)),
        [_, _] => Err(Error::invalid("there is both a config.yaml and a config.yml").hint("remove one of them")),
        _ if root.join("config.py").exists() => Err(super::python::refuse_config(root, env_vars.clone())),
        _ => Err(Error::not_found(format!("there is no config.yaml in {}", root.display()))
            .hint("start a project with `vulcan init`, or point at one with `-p PATH`")),
    }
}

fn env_vars(root: &Path, named: Option<&Path>) -> Result<EnvVars> {
    let mut variables = BTreeMap::new();
    let path = named.map_or(root.join(".env"), Path::to_owned);
    if named.is_some() || path.is_file() {
        let text = decode_text(&std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?);
        for (index, entry) in dotenvy::from_read_iter(text.as_bytes()).enumerate() {
            // The parser's own message would quote the line, which may hold a password.
            let malformed = |_| Error::invalid(format!("entry {} of {} is not NAME=value", index + 1, path.display()));
            variables
                .extend([entry.map_err(malformed).map_err(|error| error.hint("quote a value that has spaces"))?]);
        }
    }
    variables.extend(
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
    );
    Ok(Arc::new(variables))
}

/// `VULCAN__A__B=x` sets the key `b` under `a`, and wins over `SQLMESH__A__B`.
fn apply_overrides(config: &mut Value, env_vars: &EnvVars) {
    for prefix in ["SQLMESH__", "VULCAN__"] {
        for (path, text) in env_vars.iter().filter_map(|(name, text)| Some((name.strip_prefix(prefix)?, text))) {
            let slot = path.split("__").fold(&mut *config, |parent, key| {
                let existing = parent
                    .as_object()
                    .and_then(|fields| fields.keys().find(|name| name.eq_ignore_ascii_case(key)).cloned());
                if !parent.is_object() {
                    *parent = Value::Object(serde_json::Map::new());
                }
                &mut parent[existing.unwrap_or_else(|| key.to_lowercase())]
            });
            let plain = serde_json::from_str::<Value>(text)
                .ok()
                .filter(|value| yaml::scalar(value).is_none_or(|same| same == *text));
            *slot = plain.unwrap_or_else(|| Value::String(text.clone()));
        }
    }
}

/// The gateway, and whether it is the one that is used when none is named.
fn pick_gateway<'a>(top: &Key<'a>, chosen: Option<&str>) -> Result<(Key<'a>, bool)> {
    let gateways = top.get("gateways");
    if gateways.get("connection").is_given() && chosen.is_none() {
        return Ok((gateways, true));
    }
    let all = gateways.fields()?;
    let find = |name: &str| {
        let names: Vec<&str> = all.iter().map(Key::name).collect();
        all.iter().find(|gateway| gateway.name().eq_ignore_ascii_case(name)).cloned().ok_or_else(|| {
            let listed = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            Error::not_found(format!("there is no gateway `{name}`"))
                .suggest(name, &names)
                .hint(format!("the config has: {listed}"))
        })
    };
    let named_default =
        top.get("default_gateway").read(|name| if name.is_empty() { Ok(None) } else { find(name).map(Some) })?;
    let default = named_default.flatten().or_else(|| all.first().cloned()).unwrap_or(gateways);
    let gateway = chosen.map(find).transpose()?.unwrap_or_else(|| default.clone());
    let is_default = gateway.name() == default.name();
    Ok((gateway, is_default))
}

/// The connection and the state connection. One of another type is never contacted, so none of its keys is read.
fn embedded_connections<'a>(top: &Key<'a>, gateway: &Key<'a>, remarks: &mut Vec<Remark>) -> Result<[Key<'a>; 2]> {
    let mut foreign = Vec::new();
    let mut own = |key: Key<'a>, own_type: &str, keys: &[&str]| match yaml::scalar(key.get("type").value) {
        Some(other) if !other.eq_ignore_ascii_case(own_type) => {
            let other = if yaml::require_set(key.get("type").value).is_ok() { other } else { "configured".to_owned() };
            foreign.push(format!("the {other} {}", key.name().replace('_', " ")));
            Ok(key.child("", &Value::Null))
        }
        _ => key.survey(keys, &[], remarks).map(|_| key),
    };
    let connection = gateway.get("connection").or(top.get("default_connection"));
    let connection =
        own(connection, "datafusion", &["type", "warehouse", "memory_limit", "threads", "storage", "credentials"])?;
    let state = own(gateway.get("state_connection"), "redb", &["type", "path"])?;
    if !foreign.is_empty() {
        let verb = if foreign.len() == 1 { "is" } else { "are" };
        let foreign = foreign.join(" and ");
        remarks.push(Remark::Notice(format!(
            "{foreign} {verb} not contacted: the project runs on the embedded engine, with its state in redb"
        )));
    }
    Ok([connection, state])
}

fn model_defaults(
    top: &Key,
    gateway: &Key,
    gateway_name: Option<&str>,
    jinja_macros: Vec<(String, macros::Value)>,
    remarks: &mut Vec<Remark>,
) -> Result<Defaults> {
    let mut variables =
        BTreeMap::from([("gateway".to_owned(), macros::Value::Text(gateway_name.unwrap_or("").to_owned()))]);
    for variable in top.get("variables").fields()?.into_iter().chain(gateway.get("variables").fields()?) {
        yaml::require_set(variable.value).map_err(|error| variable.blame(error))?;
        variables.insert(variable.name().to_lowercase(), macros::Value::of_json(variable.value));
    }
    variables.extend(jinja_macros);
    let mut defaults = Defaults::new(variables)?;
    defaults.infer_names =
        top.get("model_naming").get("infer_names").or(top.get("infer_names")).flag()?.unwrap_or_default();
    defaults.set_time_format(top.get("time_column_format").text()?);
    let section = top.get("model_defaults");
    let statements = ["pre_statements", "post_statements", "on_virtual_update"];
    let known = [Defaults::property_names(), statements.to_vec()].concat();
    section.survey(&known, &[], remarks)?;
    for key in section.fields()?.iter().filter(|key| key.is_given()) {
        let name = key.name().to_lowercase();
        yaml::require_set(key.value).map_err(|error| key.blame(error))?;
        let value = match (name.as_str(), key.value) {
            (name, _) if statements.contains(&name) => continue,
            ("name" | "blueprints", _) => {
                return Err(key.blame(Error::invalid("this cannot be a default")));
            }
            (name, _) if !known.contains(&name) => continue,
            ("audits" | "assertions" | "signals", _) => format!("({})", key.texts()?.join(", ")),
            ("kind", Value::String(kind)) => kind.clone(),
            ("kind", Value::Object(fields)) => {
                let options = fields
                    .iter()
                    .filter(|(name, _)| *name != "name")
                    .map(|(name, value)| format!("{name} {}", as_sql(value)));
                format!("{} ({})", key.get("name").text()?.unwrap_or_default(), options.collect::<Vec<_>>().join(", "))
            }
            (_, value) => as_sql(value),
        };
        defaults.set(&format!("{name} {value}")).map_err(|error| key.blame(error))?;
    }
    let [pre, post, on_virtual_update] = statements.map(|name| read_listed(&section.get(name), defaults.dialect()));
    defaults.set_statements([pre?, post?, on_virtual_update?]);
    if let Some(project) = top.get("project").text()?.filter(|project| !project.is_empty()) {
        defaults.set(&format!("project {}", quote_text(&project)))?;
    }
    Ok(defaults)
}

pub(super) fn as_sql(value: &Value) -> String {
    match value {
        Value::String(text) => quote_text(text),
        Value::Array(items) => format!("[{}]", items.iter().map(as_sql).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<String> =
                fields.iter().map(|(name, value)| format!("{}: {}", quote_text(name), as_sql(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn memory(text: &str) -> Result<usize> {
    let bytes = size(text).ok().filter(|bytes| *bytes >= MIN_MEMORY);
    bytes.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a size of at least 16 MiB")).hint("write it as 2GB or 512MiB")
    })
}

pub(super) fn size(text: &str) -> Result<usize> {
    let (number, unit) = text.split_at(text.find(|ch: char| !ch.is_ascii_digit() && ch != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_lowercase();
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let power =
        ["", "k", "m", "g", "t"].iter().position(|prefix| *prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    let bytes =
        number.parse::<f64>().ok().zip(power).map(|(number, power)| (number * base.powi(power as i32)) as usize);
    bytes.ok_or_else(|| Error::invalid(format!("`{text}` is not a size")).hint("write it as 2GB or 512MiB"))
}

fn threads(text: &str) -> Result<usize> {
    let count = text.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
    count.ok_or_else(|| Error::invalid(format!("expected a number from 1 to {MAX_THREADS}, found `{text}`")))
}
