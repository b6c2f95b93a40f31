//! Kills, commands side by side, and states that are damaged, foreign or moved.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use redb::TableDefinition;

use crate::children::{self, Running};
use crate::project::Project;
use crate::server::{Server, eventually};

const DAYS: &str =
    "MODEL (name x.days, kind INCREMENTAL_BY_TIME_RANGE (time_column d, batch_size 1));
SELECT @start_date AS d, 1 AS n FROM range(100)";
pub const TOTAL: &str = "SELECT COUNT(*), COUNT(DISTINCT d), SUM(n) FROM x.days";

pub fn days() -> Project {
    let project = Project::empty();
    project.write("models/days.sql", DAYS);
    project
}

/// Starts a command, and returns once it has reported `batches` commits.
pub fn start(
    project: &Project,
    line: &str,
    batches: usize,
) -> (Running, impl Iterator<Item = String> + use<>) {
    let mut child = Running::start(
        project
            .command(line)
            .stdout(Stdio::null())
            .stderr(Stdio::piped()),
    );
    let mut lines = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    assert_eq!(
        lines
            .by_ref()
            .filter(|line| line.contains("built"))
            .take(batches)
            .count(),
        batches
    );
    (child, lines)
}

fn kill((mut child, _lines): (Running, impl Sized)) {
    child.kill().unwrap();
    assert!(
        !child.wait().unwrap().success(),
        "the command ended before it could be killed"
    );
}

#[test]
fn a_killed_plan_changes_nothing_and_resumes_where_it_stopped() {
    let project = days();
    project.ok("plan --auto-apply @2026-01-03");
    project.edit("models/days.sql", "1 AS n", "2 AS n");
    kill(start(&project, "plan --auto-apply --run @2027-01-01", 10));
    assert_eq!(project.rows(TOTAL), ["200,2,200"]);
    assert_eq!(project.json("history")[0]["outcome"], "interrupted");

    let left = project.json("plan --explain --run @2027-01-01")["backfill"][0]["batches"]
        .as_u64()
        .unwrap();
    assert!((1..=355).contains(&left), "{left} batches are left");
    project.ok("plan --auto-apply --run @2027-01-01");
    assert_eq!(project.rows(TOTAL), ["36500,365,73000"]);
    project.ok("janitor --ignore-ttl");
    assert!(
        project.parquet_files().len() <= 17,
        "small files are merged"
    );
    assert_eq!(project.rows(TOTAL), ["36500,365,73000"]);
}

#[test]
fn killed_runs_leave_whole_batches_and_no_duplicates() {
    let project = days();
    project.ok("plan --auto-apply @2026-01-02");
    for batches in [1, 7, 20] {
        kill(start(&project, "run @2027-01-01", batches));
        assert_eq!(
            project.rows("SELECT COUNT(*) = 100 * COUNT(DISTINCT d) FROM x.days"),
            ["true"]
        );
    }
    project.ok("run @2027-01-01");
    assert_eq!(project.rows(TOTAL), ["36500,365,36500"]);
}

#[test]
fn a_second_writer_waits_and_a_reader_does_not() {
    let project = days();
    project.ok("plan --auto-apply @2026-01-03");
    let lock = std::fs::File::options()
        .write(true)
        .open(project.path(".vulcan/state.lock"))
        .unwrap();
    lock.lock().unwrap();
    let mut waiting = [(); 2].map(|()| start(&project, "run @2026-02-01", 0));
    for (_, lines) in &mut waiting {
        assert!(lines.any(|line| line.contains("waiting for `vulcan plan` (process")));
    }
    assert_eq!(project.rows(TOTAL), ["200,2,200"]);
    drop(lock);
    while waiting
        .iter_mut()
        .any(|(child, _)| child.try_wait().unwrap().is_none())
    {
        assert_eq!(
            project.rows("SELECT COUNT(*) = 100 * COUNT(DISTINCT d) FROM x.days"),
            ["true"]
        );
    }
    assert!(
        waiting
            .iter_mut()
            .all(|(child, _)| child.wait().unwrap().success())
    );
    assert_eq!(project.rows(TOTAL), ["3100,31,3100"]);
    assert_eq!(project.json("history")[0]["outcome"], "nothing_to_do");
}

#[test]
fn a_plan_whose_basis_has_moved_is_refused() {
    let project = Project::of("shop");
    project.ok("plan --auto-apply @2026-01-04");
    project.write(
        "config.yaml",
        project.read("config.yaml") + "plan:\n  auto_apply: true\n",
    );
    let lock = std::fs::File::options()
        .write(true)
        .open(project.path(".vulcan/state.lock"))
        .unwrap();
    lock.lock().unwrap();
    // With this flag the plan is made before the lock is taken, as at a prompt. Added models need
    // no verdict.
    project.write(
        "models/one.sql",
        "MODEL (name shop.one, kind FULL); SELECT 1 AS n",
    );
    let mut plans =
        [(); 2].map(|()| start(&project, "plan --no-auto-categorization @2026-01-04", 0));
    for (_, lines) in plans.iter_mut() {
        assert!(lines.any(|line| line.contains("waiting for")));
    }
    drop(lock);
    let mut ends = plans.map(|(mut child, lines)| {
        (
            lines.collect::<String>().contains("out of date"),
            child.wait().unwrap().code(),
        )
    });
    ends.sort_unstable();
    assert_eq!(ends, [(false, Some(0)), (true, Some(1))]);
}

#[test]
fn a_newer_state_is_refused_untouched() {
    let project = days();
    project.ok("plan --auto-apply @2026-01-03");
    let path = project.path(".vulcan/state.redb");
    let meta: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
    let database = redb::Builder::new()
        .set_concurrency_mode(redb::ConcurrencyMode::MultiWriter)
        .open(&path)
        .unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(meta)
        .unwrap()
        .insert("format", b"3".as_slice())
        .unwrap();
    transaction.commit().unwrap();
    drop(database);
    let before = std::fs::read(&path).unwrap();
    for line in ["run", "plan --auto-apply", "janitor", "fetchdf 'SELECT 1'"] {
        let ended = project.call(line);
        assert!(
            ended.status == Some(1) && ended.err.contains("format 3"),
            "{line}: {}",
            ended.text()
        );
    }
    assert!(std::fs::read(&path).unwrap() == before);
}

#[test]
fn a_moved_project_runs_on_and_its_catalog_follows() {
    let old = Project::of("shop");
    let new = Project::empty();
    old.ok("plan --auto-apply @2026-01-04");
    std::fs::rename(old.path(""), new.path("moved")).unwrap();
    assert!(
        new.ok("-p moved plan --auto-apply @2026-01-04")
            .contains("No changes")
    );
    let catalog: serde_json::Value =
        serde_json::from_str(&new.read("moved/.vulcan/warehouse/catalog/prod.json")).unwrap();
    let file = catalog["models"]["shop.orders"]["files"][0]
        .as_str()
        .unwrap();
    assert!(
        new.ok(&format!(
            "fetchdf --format csv \"SELECT SUM(amount) FROM read_parquet('{file}')\""
        ))
        .ends_with("\n100\n")
    );
    new.ok("-p moved run @2026-01-05");
}

#[test]
fn destroy_and_the_janitor_remove_only_what_we_wrote() {
    let project = Project::of("shop");
    project.ok("plan --auto-apply @2026-01-04");
    let theirs = [
        ".vulcan/warehouse/shop/orders/notes/mine.parquet",
        ".vulcan/warehouse/catalog/mine.sql",
    ];
    for path in theirs.iter() {
        project.write(path, "mine");
    }
    project.ok("janitor --ignore-ttl");
    assert_eq!(
        project.call("destroy").status,
        Some(1),
        "it needs a confirmation"
    );
    assert_eq!(project.parquet_files().len(), 4);
    project.ok("destroy --yes");
    assert_eq!(project.parquet_files(), [project.path(theirs[0])]);
    assert_eq!(project.read(theirs[1]), "mine");
    assert!(!project.path(".vulcan/state.redb").exists());
    project.ok("plan --auto-apply @2026-01-04");
}

#[test]
fn a_join_that_outgrows_the_memory_limit_still_finishes() {
    let project = Project::empty();
    project.write(
        "config.yaml",
        "gateways:\n  local:\n    connection:\n      memory_limit: 32MiB\n      threads: 2\n",
    );
    project.write(
        "models/wide.sql",
        "MODEL (name x.wide, kind FULL); SELECT n, REPEAT(CAST(n AS VARCHAR), 30) AS text FROM range(200000) AS t(n)",
    );
    project.write("models/pairs.sql", "MODEL (name x.pairs, kind FULL); SELECT a.n, a.text = b.text AS same FROM x.wide AS a JOIN x.wide AS b USING (n)");
    project.ok("plan --auto-apply");
    assert_eq!(
        project.rows("SELECT COUNT(*), MIN(same) FROM x.pairs"),
        ["200000,true"]
    );
}

#[test]
fn a_run_reads_one_version_of_a_file_that_is_replaced_again_and_again() {
    let project = Project::empty();
    let version = |amount: u8| format!("amount\n{}", format!("{amount}\n").repeat(5000));
    project.write("a.csv", version(1));
    project.write(
        "models/first.sql",
        "MODEL (name x.first, kind FULL); SELECT max(amount) AS a FROM 'a.csv'",
    );
    project.write(
        "models/second.sql",
        "MODEL (name x.second, kind FULL); \
         SELECT a, (SELECT max(amount) FROM 'a.csv') AS b, (SELECT min(amount) FROM 'a.csv') AS c FROM x.first",
    );
    project.ok("plan --auto-apply @2026-01-02");
    std::thread::scope(|scope| {
        let runs = scope.spawn(|| {
            for _ in 0..8 {
                project.ok("run --force x.* @2026-01-02");
                assert_eq!(
                    project.rows("SELECT a = b AND b = c FROM x.second"),
                    ["true"]
                );
            }
        });
        for amount in (1..=9).cycle().take_while(|_| !runs.is_finished()) {
            project.write("next", version(amount));
            std::fs::rename(project.path("next"), project.path("a.csv")).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    });
}

#[test]
fn git_selects_the_models_that_a_branch_touches() {
    let project = Project::of("shop");
    let git = |line: &str| {
        let mut command = children::command("git");
        command
            .args([
                "-c",
                "user.name=test",
                "-c",
                "user.email=test@example.com",
                "-c",
                "commit.gpgsign=false",
            ])
            .args(line.split(' '));
        assert!(
            command
                .current_dir(project.path(""))
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    [
        "init -b main",
        "add .",
        "commit -m start",
        "checkout -b work",
    ]
    .into_iter()
    .for_each(git);
    project.ok("plan --auto-apply @2026-01-04");
    project.edit("models/daily.sql", "COUNT(id)", "COUNT(*)");
    git("commit -am edit");
    project.write(
        "models/one.sql",
        "MODEL (name shop.one, kind FULL); SELECT 1 AS n",
    );
    let plan =
        project.json("plan --explain @2026-01-04 --select-model git:main --restate-model git:main");
    assert_eq!(
        plan["restated"],
        serde_json::json!(["shop.daily", "shop.one"])
    );
}

#[test]
fn plans_runs_and_janitors_side_by_side_lose_nothing_and_fail_no_reader() {
    let project = days();
    project.write(
        "models/total.sql",
        "MODEL (name x.total, kind FULL); SELECT count(*) AS n FROM x.days",
    );
    project.ok("plan --auto-apply @2026-01-03");
    project.write(
        "models/one.sql",
        "MODEL (name x.one, kind FULL); SELECT 1 AS n",
    );
    let writers = [
        &["run @2026-01-20", "run @2026-02-10"][..],
        &["run @2026-01-30", "run @2026-02-10"],
        &["plan --auto-apply --restate-model x.days --start 2026-01-02 --end 2026-01-02 @2026-02-10";
            3],
        &[
            "plan --auto-apply @2026-02-10",
            "plan dev --auto-apply @2026-02-10",
        ],
        &["janitor --ignore-ttl"; 3],
    ];
    let server = Server::start(&project, "");
    let whole =
        "SELECT sum(n) = 100 * count(DISTINCT d) AND (SELECT n % 100 = 0 FROM x.total) FROM x.days";
    std::thread::scope(|scope| {
        let writing =
            writers.map(|lines| scope.spawn(|| lines.iter().for_each(|line| _ = project.ok(line))));
        while !writing.iter().all(|thread| thread.is_finished()) {
            let asked = server.sql(whole);
            assert_eq!(project.rows(whole), ["true"]);
            assert_eq!(server.ended(&asked)["status"], "SUCCESS");
        }
    });
    assert_eq!(project.rows(TOTAL), ["4000,40,4000"]);
    assert_eq!(
        project.rows("SELECT x.total.n, x__dev.one.n FROM x.total, x__dev.one"),
        ["4000,1"]
    );
    project.ok("verify");
}

#[test]
fn the_janitor_leaves_the_files_of_a_query_that_is_running() {
    let project = days();
    project.edit("models/days.sql", "range(100)", "range(50000)");
    project.ok("plan --auto-apply @2026-01-05");
    let mut reader = Running::start(
        project
            .command("fetchdf 'FROM x.days' --format csv")
            .stdout(Stdio::piped()),
    );
    let mut rows = BufReader::new(reader.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    assert_eq!(rows.next().unwrap(), "d,n");
    project.ok("plan --auto-apply --restate-model x.days @2026-01-05");
    assert_eq!(project.json("janitor --ignore-ttl")["files"], 0);
    assert!(rows.count() == 200_000 && reader.wait().unwrap().success());
    assert_eq!(project.json("janitor --ignore-ttl")["files"], 4);
}

#[cfg(unix)]
#[test]
fn ctrl_c_does_not_wait_for_a_batch_that_has_no_end() {
    let project = days();
    project.edit(
        "models/days.sql",
        "1 AS n FROM range(100)",
        "sum(range) AS n FROM range(@IF(@start_ds = '2026-01-04', 1000000000000000, 1))",
    );
    project.ok("plan --auto-apply @2026-01-02");
    for (line, batches) in [
        ("run --watch", 2),
        ("run", 0),
        ("plan --auto-apply --run", 0),
    ] {
        let (mut child, _lines) = start(&project, line, batches);
        eventually(|| (project.json("history")[0]["outcome"] == "running").then_some(()));
        child.signal("INT");
        assert!(!eventually(|| child.try_wait().unwrap()).success());
        assert_eq!(project.rows("SELECT count(*) FROM x.days"), ["3"]);
    }
}
