//! The order of the modules, as `src/lib.rs` declares it.

use std::path::Path;

use regex::Regex;

const ORDER: [&str; 19] = [
    "secrets",
    "error",
    "hash",
    "name",
    "time",
    "sql",
    "model",
    "semantic",
    "snapshot",
    "storage",
    "state",
    "python",
    "engine",
    "notify",
    "project",
    "plan",
    "apply",
    "workspace",
    "server",
];
/// A crate, and the only place that may name it.
const CONFINED: [(&str, &str); 5] = [
    ("axum::", "server/"),
    ("hyper::", "server/"),
    ("redb::", "state/"),
    ("datafusion::", "engine/"),
    ("serde_yaml::", "project/yaml.rs"),
];
/// Planning hands the engine on to `Conditions`, and calls nothing of it.
const IMPURE: &str = r"std::fs|::now\(\)|println!|crate::state|engine\.\w+\(|follow_parent|follow_sources";

fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root)
        .into_iter()
        .flatten()
        .filter(|entry| entry.path().extension().is_some_and(|end| end == "rs"));
    let read = |path: &Path| {
        (path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/"), std::fs::read_to_string(path).unwrap())
    };
    files.map(|entry| read(entry.path())).collect()
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let import = Regex::new(r"\bcrate::(\w+)").unwrap();
    let layer = |module: &str| ORDER.iter().position(|known| *known == module).unwrap_or(ORDER.len());
    for (path, text) in sources() {
        let own = layer(path.split(['/', '.']).next().unwrap());
        for found in import.captures_iter(&text) {
            assert!(layer(&found[1]) <= own, "{path} imports {}", &found[0]);
        }
    }
}

#[test]
fn dependencies_stay_in_their_modules_and_planning_stays_pure() {
    let impure = Regex::new(IMPURE).unwrap();
    for (path, text) in sources() {
        for (name, home) in CONFINED {
            assert!(path.starts_with(home) || !text.contains(name), "{path} uses {name}");
        }
        if path.starts_with("plan/") || path.starts_with("semantic/") {
            assert_eq!(impure.find(&text).map(|found| found.as_str()), None, "{path}");
        }
        assert!(!path.starts_with("semantic/") || !text.contains("crate::engine"), "{path} uses the engine");
    }
}
