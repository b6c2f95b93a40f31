//! Files that are damaged, missing or read-only.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::children;
use crate::project::Project;

const ROWS: &str = "SELECT (SELECT sum(hash_of) FROM x.days), (SELECT sum(n) FROM x.total), (SELECT count(*) FROM x.keyed)";

/// A day's file is large enough to be checked by blocks.
fn project() -> Project {
    let project = Project::empty();
    project.write(
        "models/days.sql",
        "MODEL (name x.days, kind INCREMENTAL_BY_TIME_RANGE (time_column d, batch_size 1));
        SELECT @start_date AS d, n * n * n % 1000000000039 AS hash_of FROM range(100000) AS t(n)",
    );
    project.write(
        "models/total.sql",
        "MODEL (name x.total, kind FULL); SELECT count(*) AS n FROM x.days",
    );
    project.write("models/keyed.sql", "MODEL (name x.keyed, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key d)); SELECT DISTINCT d FROM x.days WHERE d BETWEEN @start_date AND @end_date");
    project.ok("plan --auto-apply @2026-01-04");
    project
}

fn file_of(project: &Project, model: &str, position: usize) -> PathBuf {
    project.json(&format!("table_name {model}"))["files"][position]
        .as_str()
        .unwrap()
        .into()
}

fn change(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(path).unwrap();
    change(&mut bytes);
    std::fs::write(path, bytes).unwrap();
}

fn flip_middle(path: &Path) {
    change(path, |bytes| *bytes.iter_mut().nth_back(40).unwrap() ^= 1);
}

#[test]
fn a_damaged_file_is_named_and_never_read_as_rows_and_a_repair_builds_it_again() {
    let whole = project();
    let expected = whole.rows(ROWS);
    assert_eq!(whole.json("verify")["damaged"], json!([]));
    type Harm = fn(&Path);
    let harms: [(&str, usize, &str, Harm); 6] = [
        ("x.days", 1, "wrong_checksum", |path| {
            change(path, |bytes| bytes[200_000] ^= 1)
        }),
        ("x.days", 1, "wrong_checksum", flip_middle),
        ("x.days", 1, "wrong_size", |path| {
            change(path, |bytes| bytes.truncate(1000))
        }),
        ("x.days", 1, "missing", |path| {
            std::fs::remove_file(path).unwrap()
        }),
        ("x.total", 0, "wrong_checksum", flip_middle),
        ("x.keyed", 0, "wrong_size", |path| change(path, Vec::clear)),
    ];
    for (model, position, fault, harm) in harms {
        let project = whole.copy();
        let file = file_of(&project, model, position);
        harm(&file);
        let query = ROWS.replace("count(*) FROM x.keyed", "sum(day(d) % 2) FROM x.keyed");
        project.fails(
            &format!("fetchdf '{query}'"),
            &[file.to_str().unwrap(), "vulcan verify"],
        );

        let found = project.call("verify --format json");
        let damage = &serde_json::from_str::<serde_json::Value>(&found.out).unwrap()["damaged"];
        assert_eq!(
            (found.status, &damage[0]["files"]),
            (Some(1), &json!([{"path": file, "fault": fault}]))
        );
        let first = if model == "x.days" {
            "2026-01-02T00:00:00Z"
        } else {
            "2026-01-01T00:00:00Z"
        };
        assert_eq!(damage[0]["intervals"][0][0], first);
        assert!(
            project
                .ok("verify --repair --yes")
                .contains("now counts as missing")
        );
        project.ok("verify");
        let built = project.json("run @2026-01-04");
        assert_eq!(built["built"][0]["model"], model);
        assert_eq!(project.rows(ROWS), expected);
    }
}

#[test]
fn a_repair_never_throws_history_away() {
    for kind in [
        "INCREMENTAL_UNMANAGED",
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key d), forward_only true",
    ] {
        let project = Project::empty();
        project.write(
            "models/log.sql",
            format!("MODEL (name x.log, kind {kind}); SELECT 1 AS n, @start_date AS d"),
        );
        project.ok("plan --auto-apply @2026-01-02");
        project.ok("run @2026-01-03");
        let file = file_of(&project, "x.log", 0);
        let backup = std::fs::read(&file).unwrap();
        flip_middle(&file);
        project.fails(
            "verify --repair --yes",
            &["no build can bring these rows back"],
        );
        std::fs::write(file, backup).unwrap();
        assert_eq!(project.rows("SELECT sum(n) FROM x.log"), ["2"]);
    }
}

#[test]
fn a_repair_asks_and_spares_the_rows_of_archived_files() {
    let project = Project::empty();
    project.write("in/a.csv", "d,n\n2026-01-01,1\n");
    project.write("in/b.csv", "d,n\n2026-01-02,2\n");
    let kind = "INCREMENTAL_BY_TIME_RANGE (time_column d, batch_size 1)";
    project.write(
        "models/days.sql",
        format!("MODEL (name x.days, kind {kind}); SELECT * FROM read_csv('in/*.csv')"),
    );
    project.ok("plan --auto-apply @2026-01-03");
    flip_middle(&file_of(&project, "x.days", 0));
    project.fails("verify --repair", &["--yes"]);
    project.fails("verify", &["x.days"]);

    std::fs::remove_file(project.path("in/a.csv")).unwrap();
    project.fails(
        "verify --repair --yes",
        &["no build can bring these rows back"],
    );
    project.ok("verify --repair --yes --allow-destructive-model x.days");
    assert_eq!(project.rows("SELECT n FROM x.days"), ["2"]);
}

#[test]
fn a_repair_spares_the_rows_that_were_joined_to_an_archived_file() {
    let project = Project::empty();
    project.write("in/payments.csv", "id,d\n1,2026-01-01\n2,2026-01-01\n");
    project.write("in/orders/a.csv", "id,placed\n1,2025-12-20\n");
    project.write("in/orders/b.csv", "id,placed\n2,2026-01-01\n");
    project.write(
        "models/days.sql",
        "MODEL (name x.days, kind INCREMENTAL_BY_TIME_RANGE (time_column d));
        SELECT * FROM read_csv('in/payments.csv') JOIN read_csv('in/orders/*.csv') USING (id)",
    );
    project.ok("plan --auto-apply @2026-01-02");
    flip_middle(&file_of(&project, "x.days", 0));
    std::fs::remove_file(project.path("in/orders/a.csv")).unwrap();
    project.fails(
        "verify --repair --yes",
        &["no build can bring these rows back"],
    );
}

#[test]
fn a_damaged_state_is_refused_and_restored() {
    let whole = project();
    let expected = whole.rows(ROWS);
    let in_records = |bytes: &mut Vec<u8>| {
        let places: Vec<usize> = (0..bytes.len())
            .filter(|at| bytes[*at..].starts_with(b"\"rows\":100000"))
            .collect();
        for at in places {
            bytes[at + 7] = b'2';
        }
    };
    let harms: [fn(&mut Vec<u8>); 5] = [
        in_records,
        Vec::clear,
        |bytes| bytes.truncate(10_000),
        |bytes| bytes[4096..].fill(0xa5),
        |bytes| bytes[..64].fill(0),
    ];
    for harm in harms {
        let project = whole.copy();
        change(&project.path(".vulcan/state.redb"), harm);
        let files = project.parquet_files();
        for line in [
            "fetchdf 'FROM x.days'",
            "plan --auto-apply",
            "run",
            "janitor --ignore-ttl",
            "verify",
        ] {
            assert!(
                !project
                    .fails(line, &["the state is damaged", "vulcan state restore"])
                    .contains("panicked")
            );
        }
        assert_eq!(project.parquet_files(), files);
        assert!(
            Path::new(
                project.json("state restore")["moved_aside"]
                    .as_str()
                    .unwrap()
            )
            .exists()
        );
        assert_eq!(project.rows(ROWS), expected);
    }
}

#[test]
fn a_damaged_copy_restores_nothing_and_a_repair_writes_it_again() {
    let project = project();
    let part = || {
        std::fs::read_dir(project.path(".vulcan/warehouse/state.copy"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .find(|path| path.extension().unwrap() == "records")
            .unwrap()
    };
    flip_middle(&part());
    let other = Project::empty();
    let clone = format!(
        "state clone {}",
        project.path(".vulcan/warehouse").display()
    );
    other.fails(&clone, &["the state's copy is damaged"]);
    assert!(!other.path(".vulcan/state.redb").exists());
    project.fails("verify", &["the state's copy is damaged"]);
    project.ok("verify --repair --yes");
    other.ok(&clone);
    std::fs::remove_file(part()).unwrap();
    project.ok("pause x.days");
    other.ok(&clone);
}

#[cfg(unix)]
#[test]
fn a_read_only_directory_can_be_read_and_refuses_a_writer() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;

    let project = project();
    let expected = project.rows(ROWS);
    let is_root = project.path("").metadata().unwrap().uid() == 0;
    // Root may write anywhere, so it hands over to a user who cannot reach the build's folder
    // either.
    let binary = project.path("vulcan");
    std::fs::hard_link(crate::project::binary(), &binary)
        .or_else(|_| std::fs::copy(crate::project::binary(), &binary).map(drop))
        .unwrap();
    let allow = |folder: &str, write: u32| {
        for entry in walkdir::WalkDir::new(project.path(folder))
            .into_iter()
            .flatten()
            .filter(|entry| entry.path() != binary)
        {
            std::fs::set_permissions(entry.path(), PermissionsExt::from_mode(0o555 | write))
                .unwrap();
        }
    };
    let call = |arguments: &[&str]| {
        let mut command = children::command(&binary);
        if is_root {
            command.uid(65534);
        }
        crate::project::Ended::of(command.current_dir(project.path("")).args(arguments))
    };
    for folder in [".vulcan/warehouse/x", ".vulcan/warehouse", ".vulcan"] {
        allow("", 0o222);
        allow(folder, 0);
        let run = call(&["run", "--execution-time", "2026-01-05"]);
        assert!(
            run.status == Some(1)
                && run.err.contains("Permission denied")
                && run.err.contains(folder),
            "{}",
            run.text()
        );
        let read = call(&["fetchdf", ROWS, "--format", "csv"]);
        assert_eq!(
            read.out.lines().skip(1).collect::<Vec<_>>(),
            expected,
            "{}",
            read.err
        );
    }
    allow("", 0o222);
    project.ok("run @2026-01-05");
}
