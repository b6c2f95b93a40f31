//! Plays the scripts in `tests/sql`, whose answers came from the real databases.
//!
//! A script is statements apart by blank lines. Each is followed by `----` and its rows, or
//! `error:` with words of our own message where the database fails too. A statement that starts
//! with `name :=` defines a table for those after it.

use std::path::Path;

use super::Database;
use crate::dialect::Dialect;
use crate::error::Error;

/// Fractions may differ in their last digits, and PostgreSQL's in their trailing zeros.
/// It prints a boolean as a letter.
fn same_line(found: &str, expected: &str, dialect: Dialect) -> bool {
    let same_cell =
        |(found, expected): (&str, &str)| match (found.parse::<f64>(), expected.parse::<f64>()) {
            _ if found == expected
                || dialect == Dialect::Postgres
                    && matches!((found, expected), ("true", "t") | ("false", "f")) =>
            {
                true
            }
            (Ok(one), Ok(other))
                if dialect == Dialect::Postgres
                    && found.contains('.')
                    && found.starts_with(expected)
                    && one == other =>
            {
                true
            }
            (Ok(one), Ok(other))
                if found.len().max(expected.len()) > 12
                    && (found.contains('.')
                        || dialect == Dialect::Postgres && expected.contains('.')) =>
            {
                (one - other).abs() <= other.abs() * 1e-13
            }
            _ => false,
        };
    found.split(" | ").count() == expected.split(" | ").count()
        && found.split(" | ").zip(expected.split(" | ")).all(same_cell)
}

pub async fn play(path: &Path, dialect: Dialect) -> Vec<String> {
    let mut database = Database::new(dialect);
    let mut failures = Vec::new();
    let script = std::fs::read_to_string(path).unwrap();
    for block in script
        .split("\n\n")
        .map(|block| block.trim_matches('\n'))
        .filter(|block| !block.starts_with('#'))
    {
        let Some((sql, expected)) = block.split_once("\n----") else {
            let (name, sql) = block.split_once(" := ").unwrap();
            database.define(name, sql).await;
            continue;
        };
        let expected: Vec<&str> = expected.lines().skip(1).collect();
        let answer =
            futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(database.answer(sql)))
                .await;
        let answer = answer.unwrap_or_else(|_| Err(Error::bug("panic")));
        let agrees = match &answer {
            Ok(found) => {
                found.len() == expected.len()
                    && found
                        .iter()
                        .zip(&expected)
                        .all(|(found, expected)| same_line(found, expected, dialect))
            }
            Err(error) => match expected[..] {
                [line] => line
                    .strip_prefix("error: ")
                    .is_some_and(|words| !words.is_empty() && error.to_string().contains(words)),
                _ => false,
            },
        };
        if !agrees {
            let found = answer.map_or_else(
                |error| format!("error: {error}"),
                |rows| rows.join("\n            "),
            );
            failures.push(format!(
                "{sql}\n  expected: {}\n     found: {found}",
                expected.join("\n            ")
            ));
        }
    }
    failures
}

async fn play_all(dialect: Dialect) {
    let scripts = glob::glob(&format!(
        "{}/tests/sql/{dialect}/*.sql",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    let mut played = 0;
    let mut failures = Vec::new();
    for script in scripts {
        failures.extend(play(&script.unwrap(), dialect).await);
        played += 1;
    }
    assert!(
        played > 0 && failures.is_empty(),
        "{}\n{} statements differ",
        failures.join("\n"),
        failures.len()
    );
}

#[tokio::test]
async fn the_duckdb_dialect_answers_as_duckdb_does() {
    play_all(Dialect::DuckDb).await;
}

#[tokio::test]
async fn the_postgres_dialect_answers_as_postgresql_does() {
    play_all(Dialect::Postgres).await;
}
