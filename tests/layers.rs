//! The rules of the layout: which module may import which, and what stays inside one module.

use std::path::Path;

use regex::Regex;

/// As `src/lib.rs` declares them.
const ORDER: [&str; 26] = [
    "secrets",
    "error",
    "hash",
    "name",
    "time",
    "sql",
    "dialect",
    "model",
    "semantic",
    "snapshot",
    "storage",
    "state",
    "python",
    "functions",
    "binder",
    "sources",
    "engine",
    "config",
    "project",
    "plan",
    "notify",
    "apply",
    "authoring",
    "serving",
    "workspace",
    "server",
];
/// A crate, and the only places that may name it.
const CONFINED: [(&str, &[&str]); 5] = [
    ("axum::", &["server/"]),
    ("hyper::", &["server/"]),
    ("redb::", &["state/"]),
    (
        "datafusion::",
        &["functions/", "binder/", "sources/", "engine/"],
    ),
    ("serde_yaml::", &["config/yaml/mod.rs"]),
];
const IMPURE: &str =
    r"std::fs|::now\(\)|println!|crate::(state|storage|python|functions|binder|sources|engine)\b";

/// Each file's path below `src/`, with its text.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|end| end == "rs") {
            let name = path
                .strip_prefix(&root)
                .unwrap()
                .to_string_lossy()
                .replace('\\', "/");
            sources.push((name, std::fs::read_to_string(&path).unwrap()));
        }
    }
    sources
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let import = Regex::new(r"\bcrate::(\w+)").unwrap();
    let layer = |module: &str| {
        ORDER
            .iter()
            .position(|known| *known == module)
            .unwrap_or(ORDER.len())
    };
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
        for (name, homes) in CONFINED {
            // `dialect/datafusion.rs` has the name of the crate.
            let uses_it = text.replace(&format!("self::{name}"), "").contains(name);
            assert!(
                homes.iter().any(|home| path.starts_with(home)) || !uses_it,
                "{path} uses {name}"
            );
        }
        if path.starts_with("plan/") || path.starts_with("semantic/") {
            assert_eq!(
                impure.find(&text).map(|found| found.as_str()),
                None,
                "{path}"
            );
        }
    }
}

/// A test for one dialect would give each new dialect the other branch in silence.
#[test]
fn code_asks_for_a_rule_and_never_for_the_dialect() {
    let forms = [
        r"[=!]= (\w+::)*Dialect::",
        r"Dialect::\w+ (==|!=|=>|\|)",
        r"(?m)^ *\((\w+(\(\w*\))?, )*Dialect::\w+[,)].* =>",
        r"matches!\([\w.]*dialect,",
    ];
    let test = Regex::new(&forms.join("|")).unwrap();
    for (path, text) in sources() {
        if !path.starts_with("engine/sql_tests/") {
            let text = text.replace("ParserDialect", "").replace("WireDialect", "");
            assert_eq!(test.find(&text).map(|found| found.as_str()), None, "{path}");
        }
    }
}
