use std::collections::BTreeSet;
use std::fmt::Write;

use super::*;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
/// The rest of the page is written by the test.
const MARK: &str = "<!-- The rest of this page comes from the registry of functions. -->\n";
const HEADINGS: [(FunctionTopic, &str); 12] = [
    (FunctionTopic::General, "Conditions, and values of any type"),
    (FunctionTopic::Numbers, "Numbers"),
    (FunctionTopic::Text, "Text"),
    (FunctionTopic::Patterns, "Regular expressions"),
    (FunctionTopic::Encodings, "Hashes and encodings"),
    (FunctionTopic::Times, "Dates and times"),
    (FunctionTopic::Lists, "Lists"),
    (FunctionTopic::Structs, "Structs and maps"),
    (FunctionTopic::Json, "JSON"),
    (FunctionTopic::Rows, "Functions that give rows"),
    (FunctionTopic::Aggregates, "Aggregates"),
    (FunctionTopic::Windows, "Window functions"),
];

fn names_in(dialect: Dialect, topic: FunctionTopic) -> BTreeSet<&'static str> {
    let registry = Registry::of(dialect);
    registry
        .names()
        .filter(|name| registry.0[*name].topics.contains(&topic))
        .collect()
}

fn lists() -> String {
    let mut text = String::new();
    for (topic, heading) in HEADINGS {
        writeln!(text, "\n## {heading}\n\n| Dialect | Functions |\n|---|---|").unwrap();
        let duckdb = names_in(Dialect::DuckDb, topic);
        let postgres = names_in(Dialect::Postgres, topic);
        let rows = [
            ("Both", &duckdb & &postgres),
            ("`duckdb`", &duckdb - &postgres),
            ("`postgres`", &postgres - &duckdb),
        ];
        for (dialect, names) in rows {
            if !names.is_empty() {
                writeln!(
                    text,
                    "| {dialect} | `{}` |",
                    Vec::from_iter(names).join("` `")
                )
                .unwrap();
            }
        }
    }
    text
}

#[test]
fn the_manual_lists_every_function() {
    let page = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (introduction, listed) = page.split_once(MARK).unwrap();
    if std::env::var_os("VULCAN_UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, format!("{introduction}{MARK}{}", lists())).unwrap();
    } else {
        assert!(
            listed == lists(),
            "docs/functions.md is out of date: test with VULCAN_UPDATE_DOCS=1"
        );
    }
}

#[test]
fn no_two_overloads_have_one_kernel() {
    let mut kernels = BTreeSet::new();
    for overload in table::overloads()
        .iter()
        .flat_map(|(_, overloads)| overloads)
    {
        assert!(
            kernels.insert(overload.kernel_name()),
            "{}",
            overload.kernel_name()
        );
    }
}
