//! One warehouse and several states: lost, outdated, unrelated and cloned ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::children;
use crate::project::Project;

const ORDERS: &str = "SELECT count(*), sum(amount) FROM shop.orders";

/// Production, and a checkout with the same config and no state.
fn production_and_checkout() -> (Project, Project) {
    let production = Project::of("shop");
    let checkout = Project::of("shop");
    for project in [&production, &checkout] {
        project.connect(&json!({"warehouse": production.path("lake")}));
    }
    production.ok("plan --auto-apply @2026-01-03");
    (production, checkout)
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .map(|file| (file.path().to_owned(), std::fs::read(file.path()).unwrap()))
        .collect()
}

fn assert_refused(project: &Project, lake: &Path, why: &str) {
    let before = contents(lake);
    for line in [
        "plan dev --auto-apply",
        "run",
        "janitor --ignore-ttl",
        "info",
        "verify --repair --yes",
        "api --port 0",
    ] {
        project.fails(line, &[why, "vulcan state restore"]);
    }
    assert!(contents(lake) == before);
}

#[test]
fn a_lost_machine_comes_back_with_its_history_and_the_old_one_is_then_refused() {
    let (old, new) = production_and_checkout();
    old.edit("models/orders.sql", "amount", "amount * 2 AS amount");
    for line in [
        "plan --auto-apply @2026-01-03",
        "run @2026-01-04",
        "pause shop.daily",
    ] {
        old.ok(line);
    }
    assert_refused(&new, &old.path("lake"), "belongs to another state");
    old.fails("state restore", &["nothing to restore"]);

    assert_eq!(new.json("state restore")["environments"], json!(["prod"]));
    for line in ["history", "environments"] {
        assert_eq!(new.json(line), old.json(line));
    }
    assert_eq!(
        new.json("check_intervals @2026-01-05")["models"][0]["missing"][0]["waits"]["for"],
        "resume"
    );
    assert_eq!(new.rows(ORDERS), old.rows(ORDERS));
    assert_refused(&old, &old.path("lake"), "this state is outdated");
    new.ok("revert --auto-apply");
    assert_eq!(
        new.json("plan --auto-apply @2026-01-03")["changes"],
        json!([])
    );
}

#[test]
fn a_backup_of_the_state_is_refused_once_the_state_has_gone_on() {
    let (production, twin) = production_and_checkout();
    twin.write(
        ".vulcan/state.redb",
        std::fs::read(production.path(".vulcan/state.redb")).unwrap(),
    );
    production.ok("state export -o old.json");
    twin.ok("run @2026-01-04");
    assert_refused(
        &production,
        &production.path("lake"),
        "this state is outdated",
    );
    std::fs::remove_file(production.path(".vulcan/state.redb")).unwrap();
    production.fails("state import -i old.json", &["the export is older"]);
    production.ok("state restore");
    assert_eq!(production.rows(ORDERS), twin.rows(ORDERS));
}

#[test]
fn a_lost_owner_file_gives_nothing_away_and_an_empty_folder_is_not_taken_for_the_warehouse() {
    let (production, other) = production_and_checkout();
    let lake = production.path("lake");
    let away = production.path("away");
    production.write("lake/owner.json", "damaged");
    assert_refused(&other, &lake, "belongs to another state");
    production.ok("run @2026-01-04");
    std::fs::remove_file(lake.join("owner.json")).unwrap();
    assert_refused(&other, &lake, "belongs to another state");

    std::fs::rename(&lake, &away).unwrap();
    for line in ["run", "verify --repair --yes"] {
        production.fails(line, &["is not this state's warehouse"]);
    }
    std::fs::rename(&away, &lake).unwrap();
    other.ok("state restore");
    assert_eq!(other.rows(ORDERS), production.rows(ORDERS));
}

#[test]
fn the_copy_costs_what_changed_however_long_the_history() {
    let (production, _) = production_and_checkout();
    let folder = production.path("lake/state.copy");
    let mut written = Vec::new();
    for _ in 0..60 {
        let before = contents(&folder);
        production.ok("run @2026-01-03");
        let new = contents(&folder)
            .into_iter()
            .filter(|(path, _)| !before.contains_key(path));
        written.push(new.map(|(_, bytes)| bytes.len()).sum::<usize>());
    }
    let [early, late] = [0, 40].map(|from| {
        written[from..from + 20].sort_unstable();
        written[from + 10]
    });
    let whole: usize = contents(&folder).values().map(Vec::len).sum();
    assert!(
        late < 2 * early && late < whole / 10 && contents(&folder).len() < 8,
        "{written:?} of {whole}"
    );
}

#[test]
fn a_clone_builds_only_what_a_change_reaches_and_cannot_touch_production() {
    let (production, checkout) = production_and_checkout();
    let lake = production.path("lake");
    let rows = production.rows(ORDERS);
    let before = contents(&lake);
    let clone = format!("state clone {}", lake.display());
    production.fails(&clone, &["there is a state here already"]);
    checkout.fails("state clone nowhere", &["holds no copy of a state"]);
    checkout.ok(&clone);
    checkout.edit("models/daily.sql", "COUNT(id)", "COUNT(id) + 1");
    let plan = checkout.json("plan pr_123 --auto-apply @2026-01-03");
    assert_eq!(
        (
            plan["built"].as_array().unwrap().len(),
            &plan["built"][0]["model"]
        ),
        (1, &json!("shop.daily"))
    );
    assert_eq!(checkout.rows(&ORDERS.replace("shop", "shop__pr_123")), rows);
    assert!(
        checkout.json("table_name shop.orders")["files"][0]
            .as_str()
            .unwrap()
            .starts_with(lake.to_str().unwrap())
    );

    assert!(
        checkout
            .ok("table_name shop.orders")
            .starts_with(lake.to_str().unwrap())
    );
    let config = checkout.read("config.yaml");
    checkout.write(
        "config.yaml",
        config.replacen(
            '{',
            &format!(
                "{{after_all: [\"COPY shop.daily TO '{}/@{{this_env}}.csv'\"],",
                lake.display()
            ),
            1,
        ),
    );
    checkout.fails(
        "plan pr_124 --auto-apply @2026-01-03",
        &["the warehouse of another state"],
    );
    checkout.write("config.yaml", config);

    let all = [
        "run @2026-01-05",
        "plan --auto-apply --restate-model shop.orders @2026-01-05",
        "janitor --ignore-ttl",
        "verify",
        &clone,
        "destroy --yes",
    ];
    for line in all {
        checkout.ok(line);
    }
    assert!(contents(&lake) == before);
    production.ok("run @2026-01-04");
}

#[test]
fn names_cannot_leave_the_warehouse_or_collide_on_any_disk() {
    let project = Project::empty();
    let names = [
        "owner.pets",
        "\"a/b\".\"c\\d\"",
        "catalog.prod",
        "results.x",
        "x.\"é\"",
        "x.\"è\"",
        "x.\"/\"",
    ];
    for (index, name) in names.iter().enumerate() {
        project.write(
            format!("models/{index}.sql"),
            format!("MODEL (name {name}, kind FULL); SELECT {index} AS n"),
        );
    }
    [
        "plan --auto-apply",
        "plan ../../Up --auto-apply",
        "janitor --ignore-ttl",
    ]
    .into_iter()
    .for_each(|line| _ = project.ok(line));
    for (index, name) in (0..).zip(names) {
        assert_eq!(project.rows(&format!("FROM {name}")), [format!("{index}")]);
    }
    for path in contents(&project.path(".vulcan")).into_keys() {
        let path = path
            .strip_prefix(project.path(""))
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned();
        assert!(
            path.chars()
                .all(|ch| matches!(ch, 'a'..='z' | '0'..='9' | '_' | '-' | '.' | '/')),
            "{path}"
        );
    }
    assert_eq!(project.parquet_files().len(), names.len());
    project.write(
        "models/twin.sql",
        "MODEL (name \"Owner\".\"PETS\"); SELECT 1 AS n",
    );
    project.fails("plan", &["owner.pets is also defined"]);
}

#[cfg(unix)]
#[test]
fn the_recipe_in_the_docs_makes_a_comment() {
    let (production, checkout) = production_and_checkout();
    checkout.edit("models/daily.sql", "COUNT(id)", "COUNT(id) + 1");
    let script = include_str!("../docs/storage.md")
        .split("run: |\n")
        .nth(1)
        .unwrap()
        .split("- name")
        .next()
        .unwrap();
    let mut shell = children::command("sh");
    shell
        .args(["-ec", &script.replace("vulcan ", "\"$0\" ")])
        .arg(crate::project::binary())
        .current_dir(checkout.path(""));
    assert!(
        shell
            .env("WAREHOUSE", production.path("lake"))
            .env("PR", "7")
            .output()
            .unwrap()
            .status
            .success()
    );
    let comment = checkout.read("comment.md");
    assert!(
        comment.starts_with("### Plan for `pr_7`")
            && comment.contains("`shop__pr_7.daily` (target)"),
        "{comment}"
    );
}

#[cfg(unix)]
#[test]
fn the_state_its_copy_and_its_export_are_for_their_owner_alone() {
    use std::os::unix::fs::PermissionsExt;

    let project = Project::of("shop");
    let modes = || {
        let parts = contents(&project.path(".vulcan/warehouse/state.copy")).into_keys();
        let parts = parts.filter(|path| path.extension().is_some_and(|end| end == "records"));
        let files = parts.chain([project.path(".vulcan/state.redb")]);
        Vec::from_iter(BTreeSet::from_iter(
            files.map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        ))
    };
    project.ok("plan --auto-apply @2026-01-03");
    assert_eq!(modes(), [0o600]);
    for (given, kept, day) in [(0o660, 0o660, 4), (0o644, 0o600, 5)] {
        std::fs::set_permissions(
            project.path(".vulcan/state.redb"),
            PermissionsExt::from_mode(given),
        )
        .unwrap();
        project.ok(&format!("run @2026-01-0{day}"));
        assert_eq!(modes(), [kept]);
    }
    project.ok("state export -o state.json");
    assert_eq!(
        project
            .path("state.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}
