//! Plays the stories in `tests/cases/`. Each starts with `=== name` in an empty project, and has
//! steps:
//!
//! | Step | Meaning |
//! |---|---|
//! | `--- use NAME` | copy the project in `fixtures/NAME` |
//! | `--- file PATH`, `--- append PATH`, `--- remove PATH` | write the lines that follow, add them, or delete the file |
//! | `--- bytes PATH` | write the bytes that follow, in Base64 |
//! | `--- age PATH` | make the file look an hour old |
//! | `--- edit PATH` | the next line is `old => new` |
//! | `--- ok ARGS`, `--- fails ARGS`, `--- try ARGS` | exit status 0, 1 or either; the output mentions each line that follows, and none that starts with `!` |
//! | `--- builds ARGS` | the plan would compute exactly the models that follow |
//! | `--- answers QUERY` | the semantic query returns the CSV rows that follow |
//! | `--- rows SQL` | the query returns the CSV rows that follow |
//!
//! `@2026-01-04` stands for `--execution-time 2026-01-04`. A plan under `ok`, `fails` or `try` is
//! applied unasked. A `fails` must say which failure it expects, by at least one line that the
//! output mentions. `VULCAN_CASE=words` plays only the stories whose names hold those words.

use base64::prelude::*;
use rayon::prelude::*;

use crate::project::Project;

macro_rules! case_files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            play_file(include_str!(concat!("cases/", stringify!($name), ".cases")));
        }
    )*};
}

case_files!(
    core,
    everyday,
    exports,
    extracts,
    joined_extracts,
    joined_losses,
    merged_losses,
    moving_bounds,
    reverts,
    stars,
    versions,
    ranking,
    tombstones,
    unread,
    batch_time,
    daily_copies,
    deleted_keys,
    models,
    kinds,
    macros,
    running,
    checks,
    activity,
    semantics,
    audits,
    plan,
    impact,
    history,
    forward_only,
    statements,
    sources,
    file_formats,
    queries,
    sql,
    unit_tests,
    tools,
    staleness,
    late_rows,
    irreplaceable,
    identity,
    source_changes,
    safe_defaults,
    settings,
    renames
);

#[test]
fn semantic_dialects() {
    let story = include_str!("cases/semantic_dialects.cases");
    play_file(
        &["duckdb", "postgres", "datafusion"]
            .map(|dialect| story.replace("DIALECT", dialect))
            .join("\n"),
    );
}

#[test]
#[ignore = "needs Python with pandas, Polars, pyarrow and sqlglot"]
fn python() {
    play_file(include_str!("cases/python.cases"));
    play_file(include_str!("cases/python_identity.cases"));
}

#[test]
fn a_failure_must_be_named() {
    for body in ["", "!panicked\n"] {
        assert!(
            step(&Project::empty(), "fails run", body)
                .unwrap_err()
                .contains("any failure would pass")
        );
    }
}

fn play_file(text: &str) {
    let wanted = std::env::var("VULCAN_CASE").unwrap_or_default();
    let stories = sections(text, "=== ");
    assert!(!stories.is_empty());
    let play = |(name, story): &(&str, String)| {
        let project = Project::empty();
        sections(story, "--- ").iter().find_map(|(head, body)| {
            Some(format!(
                "=== {name}\n--- {head}\n{}",
                step(&project, head, body).err()?
            ))
        })
    };
    let failures: Vec<String> = stories
        .par_iter()
        .filter(|(name, _)| name.contains(&wanted))
        .filter_map(play)
        .collect();
    assert!(
        failures.is_empty(),
        "{} of {} stories failed:\n\n{}",
        failures.len(),
        stories.len(),
        failures.join("\n\n")
    );
}

/// Each line that starts with `mark`, with the lines up to the next.
fn sections<'t>(text: &'t str, mark: &str) -> Vec<(&'t str, String)> {
    let mut found: Vec<(&str, String)> = Vec::new();
    for line in text.lines() {
        match (line.strip_prefix(mark), found.last_mut()) {
            (Some(head), _) => found.push((head, String::new())),
            (None, Some((_, body))) => *body += &format!("{line}\n"),
            (None, None) => {}
        }
    }
    found
}

fn step(project: &Project, head: &str, body: &str) -> Result<(), String> {
    let (verb, rest) = head.split_once(' ').unwrap();
    let body = format!("{}\n", body.trim_end_matches('\n'));
    let mut lines: Vec<&str> = body.lines().filter(|line| !line.is_empty()).collect();
    let output = |line: String, statuses: &[i32]| {
        let ended = project.call(&line);
        if ended
            .status
            .is_some_and(|status| statuses.contains(&status))
        {
            Ok(ended)
        } else {
            Err(format!("exit status {:?}\n{}", ended.status, ended.text()))
        }
    };
    match verb {
        "use" => project.copy_fixture(rest),
        "file" => project.write(rest, &body),
        "append" => project.write(rest, project.read(rest) + &body),
        "bytes" => project.write(rest, BASE64_STANDARD.decode(lines.concat()).unwrap()),
        "age" => project.age(rest),
        "remove" => std::fs::remove_file(project.path(rest)).unwrap(),
        "edit" => body
            .trim_end_matches('\n')
            .split_once(" => ")
            .map(|(old, new)| project.edit(rest, old, new))
            .unwrap(),
        "ok" | "fails" | "try" => {
            if verb == "fails"
                && lines
                    .iter()
                    .all(|line| line.starts_with('!') || line.trim().is_empty())
            {
                return Err(
                    "any failure would pass: add a line that the output must mention".to_owned(),
                );
            }
            let flags = if rest.starts_with("plan") {
                "--auto-apply --no-prompts"
            } else {
                ""
            };
            let statuses: &[i32] = match verb {
                "ok" => &[0],
                "fails" => &[1],
                _ => &[0, 1],
            };
            let text = output(format!("{rest} {flags}"), statuses)?.text();
            let mentions = |words: &str| text.to_lowercase().contains(&words.to_lowercase());
            for line in lines {
                match line.strip_prefix('!') {
                    Some(words) if mentions(words) => {
                        return Err(format!("the output mentions {words:?}\n{text}"));
                    }
                    None if !mentions(line) => {
                        return Err(format!("the output does not mention {line:?}\n{text}"));
                    }
                    _ => {}
                }
            }
        }
        "builds" => {
            let plan: serde_json::Value =
                serde_json::from_str(&output(format!("{rest} --explain --format json"), &[0])?.out)
                    .unwrap();
            let mut built: Vec<&str> = plan["backfill"]
                .as_array()
                .unwrap()
                .iter()
                .map(|step| step["model"].as_str().unwrap())
                .collect();
            built.sort_unstable();
            lines.sort_unstable();
            if built != lines {
                return Err(format!("would build {built:?}"));
            }
        }
        "rows" | "answers" => {
            let command = if verb == "rows" { "fetchdf" } else { "query" };
            let csv = output(
                format!("{command} {} --format csv", shlex::try_quote(rest).unwrap()),
                &[0],
            )?
            .out;
            if !csv.lines().skip(1).eq(lines) {
                return Err(format!("got\n{csv}"));
            }
        }
        _ => panic!("unknown step {verb:?}"),
    }
    Ok(())
}
