//! Feeds the parsers that we wrote with mutations of good input. Each must answer with a value or
//! an error.
//!
//! `VULCAN_FUZZ_ROUNDS=n` runs longer, and `VULCAN_SEED=n` takes other mutations.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{Definitions, Selection, load};
use crate::config::{Config, Location};
use crate::dialect::Dialect;
use crate::model::{Column, Defaults, Measured, Type, Window, read_model};
use crate::semantic::{Layer, Query, Semantics};
use crate::snapshot::Fingerprint;
use crate::sql::{Fragment, tokenize};
use crate::time::{Cron, TimeFormat, TimeSpec, Timestamp, parse_duration};

const PIECES: &str = "( ) [ ] { } , ; ' \" @ @{ {{ }} {% %} {# #} := -> . * + - / % = < > ! & | ^ \
    ~ : \\ $ \n é 𝄞 ß İ \0 0 -1 0.5 1e400 9223372036854775807 -9223372036854775808 \
    99999999999999999999 4294967296 NULL null true [] {} '' 9999-12-31 0000-01-01 -9999 years ago";

/// Each target is tried on its corpus as it is, where what was once found is kept, and then on
/// mutations.
fn fuzz<S: AsRef<str>>(corpus: &[S], target: impl Fn(&str) -> Option<()> + Sync) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let seed: u64 = setting("VULCAN_SEED", 1);
    let rounds: u64 = setting("VULCAN_FUZZ_ROUNDS", 3000);
    let corpus: Vec<&str> = corpus.iter().map(AsRef::as_ref).collect();
    let mut random = TestRng::from_seed(
        RngAlgorithm::ChaCha,
        blake3::hash(&seed.to_le_bytes()).as_bytes(),
    );
    let inputs = corpus
        .iter()
        .map(|&text| text.to_owned())
        .chain((0..rounds).map(|_| mutation(&corpus, &mut random)));
    let try_one = |input: String| {
        catch_unwind(AssertUnwindSafe(|| target(&input)))
            .unwrap_or_else(|_| panic!("VULCAN_SEED={seed}: {input:?}"))
    };
    let taken = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(crate::engine::STACK_BYTES);
        thread
            .spawn_scoped(scope, || inputs.filter_map(try_one).count() as u64)
            .unwrap()
            .join()
            .unwrap()
    });
    assert!(
        taken > rounds / 100 && taken < rounds,
        "{taken} of {rounds} inputs were taken, which tests too little"
    );
}

fn mutation(corpus: &[&str], random: &mut impl Rng) -> String {
    let pieces: Vec<&str> = PIECES.split(' ').collect();
    let mut below = |count: usize| random.random_range(0..count.max(1));
    let mut text = words(corpus[below(corpus.len())]);
    for _ in 0..=below(3) {
        let at = below(text.len() + 1);
        let other = words(corpus[below(corpus.len())]);
        let from = below(other.len());
        let new = match below(4) {
            0 => Vec::new(),
            1 => other[from..other.len().min(from + 1 + below(8))].to_vec(),
            _ => vec![pieces[below(pieces.len())]],
        };
        text.splice(at..text.len().min(at + below(3)), new);
    }
    text.concat()
}

/// Runs of letters or digits, and each other character.
fn words(text: &str) -> Vec<&str> {
    let is_word = |ch: char| ch.is_alphanumeric() || ch == '_';
    let pieces = text.split_inclusive(|ch| !is_word(ch));
    pieces
        .flat_map(|piece| {
            <[&str; 2]>::from(piece.split_at(piece.trim_end_matches(|ch| !is_word(ch)).len()))
        })
        .filter(|word| !word.is_empty())
        .collect()
}

/// The files with such a name in the stories, which use every feature.
fn story_files(is_wanted: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    let mut stories: Vec<_> = std::fs::read_dir(root("tests/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    stories.sort();
    for story in stories {
        let text = std::fs::read_to_string(story).unwrap();
        for (name, rest) in text
            .split("\n--- file ")
            .skip(1)
            .filter_map(|step| step.split_once('\n'))
        {
            let lines = rest
                .lines()
                .take_while(|line| !line.starts_with("--- ") && !line.starts_with("=== "));
            found.extend(
                Some(lines.collect::<Vec<_>>().join("\n"))
                    .filter(|content| is_wanted(name, content)),
            );
        }
    }
    assert!(found.len() > 3);
    found
}

fn root(folder: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)
}

fn definitions(fixture: &str) -> Definitions {
    let config = Config::load(&Location {
        root: root(fixture),
        ..Location::default()
    })
    .unwrap()
    .ignore_remarks();
    Definitions::read(&config).unwrap().ignore_remarks()
}

fn now() -> Timestamp {
    "2026-01-31T12:00:00Z".parse().unwrap()
}

fn read_and_render(text: &str) -> Option<()> {
    for model in read_model(
        &Fragment::whole("a.sql", text),
        &Defaults::new(Default::default()).ok()?,
        &[],
    )
    .ok()?
    .models
    {
        _ = (
            Fingerprint::data_hash(&model),
            Fingerprint::metadata_hash(&model),
            model.last_tick(now()),
        );
        _ = (
            model.start.as_ref().map(|start| start.as_start(now())),
            model.last_end(now(), now()),
        );
        for audit in &model.audits {
            _ = audit.render(&model, Window::made_up(0));
        }
        for signal in &model.signals {
            _ = signal.condition(&model, Window::made_up(0));
        }
        model.render(Window::made_up(0)).ok()?;
    }
    Some(())
}

#[test]
fn model_headers() {
    let files = story_files(|name, _| name.starts_with("models/") && name.ends_with(".sql"));
    let header = |file: &String| Some(file.split_once(");")?.0.to_owned() + "); SELECT 1 AS n");
    fuzz(
        &files.iter().filter_map(header).collect::<Vec<_>>(),
        read_and_render,
    );
}

#[test]
fn macros() {
    let mut corpus = story_files(|name, text| {
        name.starts_with("models/") && (text.contains('@') || text.contains("JINJA"))
    });
    let calls = std::fs::read_to_string(root("src/sql/macros/tests.rs")).unwrap();
    let calls = calls
        .split('"')
        .filter(|text| text.contains('@') && !text.contains("assert"));
    corpus.extend(calls.map(|sql| {
        format!(
            "MODEL (name a.b); {}{sql}",
            if sql.contains("SELECT") {
                ""
            } else {
                "SELECT "
            }
        )
    }));
    fuzz(&corpus, read_and_render);
}

#[test]
fn selectors() {
    let definitions = definitions("fixtures/store");
    let selection = Selection::of_snapshots(Path::new(""), []).with_definitions(&definitions);
    let corpus = [
        "+store.orders+",
        "tag:a* | (store.* & ^store.o*)",
        "+(*orders | tag:x)+",
        "resource_type:model",
        "\"store\".\"orders\"",
    ];
    fuzz(&corpus, |text| {
        selection.select(&[text.to_owned()]).ok().map(drop)
    });
}

#[test]
fn dates_durations_and_schedules() {
    let corpus = [
        "2026-01-31",
        "2026-01-31 10:20:30.5+02:00",
        "20260131",
        "Jan 31 2026",
        "2 weeks ago",
        "in 3 months",
        "yesterday",
        "1 year",
        "1769817600000",
        "*/5 1-3 * * MON",
        "@daily",
        "%Y-%m-%d %H",
    ];
    fuzz(&corpus, |text| {
        let time = text
            .parse::<TimeSpec>()
            .map(|time| _ = (time.as_start(now()), time.as_end(now())));
        let cron = Cron::new(text, Some("Europe/Oslo"))
            .map(|cron| _ = (cron.unit(), cron.next_tick(now())));
        _ = (
            TimeFormat::new(Some(text), false).parse("2026-01-31 10"),
            TimeFormat::new(None, true).parse(text),
        );
        time.or(cron).or(parse_duration(text).map(drop)).ok()
    });
}

#[test]
fn check_rules() {
    let model = definitions("fixtures/store")
        .models
        .into_values()
        .next()
        .unwrap();
    let columns = [
        ("id", Type::Int(64)),
        ("amount", Type::Double),
        ("day", Type::Date),
    ]
    .map(|(name, of)| Column::new(name, of));
    let table = Measured {
        model: &model,
        columns: &columns,
        window: Window::made_up(0),
    };
    fuzz(
        &story_files(|name, text| name.starts_with("checks/") || text.contains("kind: dq")),
        |text| {
            let packs = load::checks::read(&Fragment::whole("checks/a.yml", text))
                .ignore_remarks()
                .ok()?;
            for check in packs.iter().flat_map(|pack| &pack.checks) {
                _ = (check.to_string(), table.measure(check));
            }
            Some(())
        },
    );
}

fn with_layer(semantics: &Semantics, work: impl FnOnce(&Layer)) {
    let names = "id order_id customer_id product quantity amount credit status region name";
    let mut columns: Vec<Column> = names
        .split(' ')
        .map(|name| Column::new(name, Type::Int(64)))
        .collect();
    columns.push(Column::new("placed_at", Type::Timestamp));
    work(&Layer::new(
        semantics,
        |_| Some(&columns[..]),
        crate::functions::registry::is_aggregate,
    ));
}

#[test]
fn semantic_definitions() {
    let mut corpus =
        story_files(|name, text| name.starts_with("semantics/") || text.contains("kind: semantic"));
    corpus.extend(
        std::fs::read_dir(root("fixtures/store/semantics"))
            .unwrap()
            .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()),
    );
    corpus.sort();
    fuzz(&corpus, |text| {
        let mut read = Semantics::default();
        load::semantics::read(&Fragment::whole("semantics/a.yml", text), &mut read)
            .ignore_remarks()
            .ok()?;
        with_layer(&read, |layer| {
            _ = (layer.model_probes(), layer.metric_probes())
        });
        Some(())
    });
}

#[test]
fn semantic_queries() {
    let story = std::fs::read_to_string(root("tests/cases/semantics.cases")).unwrap();
    let corpus: Vec<&str> = story
        .lines()
        .filter_map(|line| line.strip_prefix("--- answers "))
        .collect();
    with_layer(&definitions("fixtures/store").semantics, |layer| {
        fuzz(&corpus, |text| match serde_json::from_str(text) {
            Ok(json) => layer
                .compile(&Query::from_json(&json).ok()?, now())
                .ok()
                .map(drop),
            Err(_) => layer
                .compile_sql(tokenize(text, Dialect::DuckDb.syntax()).ok()?)
                .ok()
                .map(drop),
        })
    });
}
