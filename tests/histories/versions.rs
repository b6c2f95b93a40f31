//! Orders change from day to day, and their files are archived and put back. None ever counts twice
//! or comes back once it is taken back, and with all the files there each table is right.

use std::collections::{BTreeMap, BTreeSet};

use super::events::date;
use super::graph::Random;
use super::play_seeds;
use crate::project::Project;

const STEPS: usize = 8;
const HEADER: &str = "id,day,is_paid,weight\n";
const FILES: &str = "read_csv('in/*.csv')";
const IN_BATCH: &str = "day BETWEEN @start_date AND @end_date";
const CHOICES: [&str; 3] = [
    "SELECT * FROM FILES QUALIFY row_number() OVER (PARTITION BY id ORDER BY day DESC) = 1",
    "SELECT id, max(day) AS day, arg_max(is_paid, day) AS is_paid FROM FILES GROUP BY id",
    "FROM FILES AS o WHERE NOT EXISTS (FROM FILES AS n WHERE n.id = o.id AND n.day > o.day)",
];
const KINDS: [(&str, &str); 4] = [
    (
        "by_time",
        "INCREMENTAL_BY_TIME_RANGE (time_column day, lookback LOOKBACK)",
    ),
    (
        "by_partition",
        "INCREMENTAL_BY_PARTITION (lookback LOOKBACK), partitioned_by day",
    ),
    (
        "by_key",
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key (day, id), lookback LOOKBACK)",
    ),
    (
        "by_id",
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, lookback LOOKBACK)",
    ),
];
/// Models by key that are to have the same orders: a name, the unique key, and the query.
const OTHER_KEYS: [(&str, &str, &str); 3] = [
    ("by_hash", "hash", "SELECT md5('order' || id) AS hash, id, day PAID AND IN_BATCH"),
    // It reads all the files each time, and its rows do not show which version wins.
    ("untimed", "id", "SELECT id, day || '' AS day PAID"),
    (
        "by_branch",
        "(branch, id)",
        "SELECT 'web' AS branch, id, day FROM (SELECT DISTINCT ON (id) * FROM 'web.csv' ORDER BY id, day DESC)
         WHERE is_paid AND IN_BATCH UNION ALL SELECT 'shop', id, day PAID AND IN_BATCH",
    ),
];
/// The other branch has the shop's first ids, and has taken some of them back.
const WEB: &str =
    "0,2026-01-01,true,0\n1,2026-01-03,false,0\n2,2026-01-02,true,0\n3,2026-01-03,false,0\n";

struct Shop {
    seed: u64,
    random: Random,
    project: Project,
    /// The day of each id's latest version, and whether that is paid.
    orders: Vec<(u64, bool)>,
    /// By their names, which sort as their days do.
    files: BTreeMap<String, String>,
    archived: Vec<String>,
    /// A late version has come while files were away, so it may have to wait.
    has_late_rows: bool,
    /// Of all the lines in the files.
    weight: u64,
    deliveries: u32,
    today: u64,
    /// The unpaid orders that all tables were seen to lack.
    left_out: BTreeSet<usize>,
    log: Vec<String>,
}

#[test]
fn no_order_counts_twice_while_its_files_are_away() {
    play_seeds(play);
}

/// In this history a day is first found to need lost files by the batch that brings a later version
/// of its order.
#[test]
fn a_version_replaces_one_in_a_day_that_the_same_batch_keeps() {
    play(31);
}

fn play(seed: u64) {
    let mut shop = Shop::new(seed);
    for _ in 0..3 {
        shop.end_day();
    }
    shop.call("plan --auto-apply");
    for _ in 0..STEPS {
        shop.step();
    }
    shop.put_back();
    shop.end_day();
    shop.call("run");
    shop.check();
}

#[test]
fn the_deletions_of_many_runs_outlive_their_files() {
    let project = Project::empty();
    let query = format!(
        "SELECT shop, mail, day FROM (FROM {FILES} QUALIFY row_number() OVER (PARTITION BY shop, mail ORDER BY seen DESC, step DESC) = 1)
         WHERE is_paid AND {IN_BATCH}"
    );
    project.write(
        "models/k.sql",
        format!(
            "MODEL (name s.k, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key (shop, mail))); {query}"
        ),
    );
    let when = |run: i64| jiff::civil::date(2026, 1, 1) + jiff::Span::new().days(run);
    let line = |shop, run, step, is_paid| {
        format!(
            "{shop},{run}@example.com,{0},{0} 10:00:00+01,{step},{is_paid}\n",
            when(run)
        )
    };
    let deliver = |run: i64, lines: String| {
        project.write(
            format!("in/{run}.csv"),
            format!("shop,mail,day,seen,step,is_paid\n{lines}"),
        );
        project.ok(&format!(
            "{} @{}",
            if run == 0 { "plan --auto-apply" } else { "run" },
            when(run + 1)
        ));
    };
    // More than are kept apart in the state.
    const RUNS: i64 = 35;
    for run in 0..RUNS {
        deliver(run, line(1, run, 2, false) + &line(3, run, 1, true));
    }
    std::fs::remove_dir_all(project.path("in")).unwrap();
    deliver(
        RUNS,
        (0..RUNS)
            .map(|run| line(1, run, 1, true) + &line(2, run, 1, true))
            .collect(),
    );
    assert_eq!(
        project.rows("SELECT shop, count(*) FROM s.k GROUP BY 1 ORDER BY 1"),
        ["2,35", "3,35"]
    );
}

impl Shop {
    fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let project = Project::empty();
        let kind = random.pick(&["FULL", "VIEW"]);
        let choice = random.pick(&CHOICES).replace("FILES", FILES);
        let lookback = random.pick(&["0", "2"]);
        let day = random.pick(&["day", "day", "day::TEXT"]);
        let stamp = random.pick(&["@start_date", "@end_date", "@start_ds", "@end_ds"]);
        let mut log = vec![format!(
            "{kind}, lookback {lookback}, {day}, {stamp}: {choice}"
        )];
        let mut model = |name: &str, kind: &str, query: &str| {
            let text = format!(
                "MODEL (name s.{name}, kind {}); {query}",
                kind.replace("LOOKBACK", lookback)
            );
            project.write(format!("models/{name}.sql"), &text);
            log.push(text);
        };
        model("latest", kind, &choice);
        let paid = format!("FROM s.latest AS o WHERE is_paid AND o.{IN_BATCH}");
        for (name, kind) in KINDS {
            model(name, kind, &format!("SELECT id, {day} AS day {paid}"));
            let lines = format!(
                "SELECT 0 AS id, {stamp} AS day, sum(weight) AS n FROM {FILES} AS o WHERE o.{IN_BATCH}"
            );
            model(
                &format!("lines_{name}"),
                &kind.replace("unique_key id", "unique_key day"),
                &lines,
            );
        }
        project.write("web.csv", HEADER.to_owned() + WEB);
        for (name, key, query) in OTHER_KEYS {
            let query = query
                .replace("PAID", "FROM s.latest WHERE is_paid")
                .replace("IN_BATCH", IN_BATCH);
            model(
                name,
                &format!("INCREMENTAL_BY_UNIQUE_KEY (unique_key {key}, lookback LOOKBACK)"),
                &query,
            );
        }
        model(
            "shop_branch",
            "VIEW",
            "SELECT id, day FROM s.by_branch WHERE branch = 'shop'",
        );
        model(
            "daily",
            KINDS[0].1,
            &format!("SELECT day, count(*) AS n {paid} GROUP BY day"),
        );
        let (orders, files, archived, has_late_rows, weight, deliveries, today, left_out) =
            Default::default();
        Self {
            seed,
            random,
            project,
            orders,
            files,
            archived,
            has_late_rows,
            weight,
            deliveries,
            today,
            left_out,
            log,
        }
    }

    fn step(&mut self) {
        let present: Vec<String> = self
            .files
            .keys()
            .filter(|name| !self.archived.contains(name))
            .cloned()
            .collect();
        match self.random.below(6) {
            0 => self.put_back(),
            1..=3 => {
                let is_old = |name: &String| name[..10] < *date(self.today - 1);
                let old: Vec<_> = present.into_iter().filter(is_old).collect();
                for name in old.into_iter().take(1 + self.random.below(2) as usize) {
                    std::fs::remove_file(self.project.path(format!("in/{name}"))).unwrap();
                    self.log.push(format!("archive {name}"));
                    self.archived.push(name);
                }
            }
            _ => {}
        }
        if self.random.below(3) == 0 {
            let day = self.random.below(self.today);
            self.deliver(day);
            self.has_late_rows |= !self.archived.is_empty();
        }
        if !self.archived.is_empty() && self.random.below(2) == 0 {
            self.repeat_old_versions();
        }
        for _ in 0..=self.random.below(4) / 3 {
            self.end_day();
        }
        self.call("run");
        self.check();
    }

    fn put_back(&mut self) {
        for name in std::mem::take(&mut self.archived) {
            self.project.write(format!("in/{name}"), &self.files[&name]);
        }
        self.log.push("put back".to_owned());
        self.has_late_rows = false;
    }

    fn end_day(&mut self) {
        self.deliver(self.today);
        self.today += 1;
    }

    /// A file with new orders and later versions of others.
    fn deliver(&mut self, day: u64) {
        let mut csv = HEADER.to_owned();
        // A late file never just makes up for one that has gone.
        let weight = 4_u64.pow(self.deliveries);
        self.deliveries += 1;
        for _ in 0..=self.random.below(3) {
            let mut id = self.random.below(2 * self.orders.len() as u64 + 1) as usize;
            self.left_out.remove(&id);
            if self.orders.get(id).is_none_or(|(latest, _)| *latest >= day) {
                id = self.orders.len();
                self.orders.push((day, true));
            } else {
                self.orders[id] = (day, self.random.below(3) > 0);
            }
            csv += &format!("{id},{},{},{weight}\n", date(day), self.orders[id].1);
            self.weight += weight;
        }
        self.add_file(day, csv);
    }

    /// The archived versions of the orders that a later one has taken back.
    fn repeat_old_versions(&mut self) {
        let is_taken_back = |line: &&str| {
            let (day, is_paid) =
                self.orders[line.split(',').next().unwrap().parse::<usize>().unwrap()];
            !is_paid && !line.contains(&date(day))
        };
        let lines = self
            .archived
            .iter()
            .flat_map(|name| self.files[name].lines().skip(1))
            .filter(is_taken_back);
        let lines: Vec<_> = lines
            .map(|line| format!("{},0\n", line.rsplit_once(',').unwrap().0))
            .collect();
        if !lines.is_empty() {
            self.add_file(self.today - 1, HEADER.to_owned() + &lines.concat());
            self.has_late_rows = true;
        }
    }

    fn add_file(&mut self, day: u64, csv: String) {
        let name = format!("{}-{:02}.csv", date(day), self.files.len());
        self.project.write(format!("in/{name}"), &csv);
        self.log.push(format!("{name}: {csv:?}"));
        self.files.insert(name, csv);
    }

    fn call(&mut self, line: &str) {
        let ended = self.project.call(&format!("{line} @{}", date(self.today)));
        self.log.push(format!(
            "vulcan {line} @{}\n{}",
            date(self.today),
            ended.text()
        ));
        // While it is stopped, the files of the days that it has not built may go too.
        let is_waiting = ["would count", "went before"]
            .iter()
            .any(|cause| ended.err.contains(cause));
        let has_refused_sum = ended.text().contains("Failed: s.daily\n") && is_waiting;
        assert!(
            ended.status == Some(0) || (has_refused_sum && !self.archived.is_empty()),
            "{}",
            self.story()
        );
    }

    fn check(&mut self) {
        let paid: Vec<_> = self
            .orders
            .iter()
            .enumerate()
            .filter(|(_, (_, is_paid))| *is_paid)
            .collect();
        let expected: Vec<_> = paid
            .iter()
            .map(|(id, (day, _))| format!("{id}@{}", date(*day)))
            .collect();
        let others = ["by_hash", "untimed", "shop_branch"].map(|name| (name, "by_id"));
        let tables: Vec<_> = KINDS
            .iter()
            .map(|(name, _)| (*name, *name))
            .chain(others)
            .collect();
        let of_table = |(name, lines): &(&str, &str)| {
            let orders = format!(
                "SELECT coalesce(string_agg(id || '@' || day, ' ' ORDER BY id), '-') FROM s.{name}"
            );
            format!(
                "({orders}), (SELECT count(*) - count(DISTINCT id) FROM s.{name}), (SELECT sum(n) FROM s.lines_{lines})"
            )
        };
        let web =
            "(SELECT string_agg(id::TEXT, ' ' ORDER BY id) FROM s.by_branch WHERE branch = 'web')";
        let each = Vec::from_iter(tables.iter().map(of_table)).join(", ");
        let row = self
            .project
            .rows(&format!(
                "SELECT (SELECT coalesce(sum(n), 0) FROM s.daily), {each}, {web}"
            ))
            .remove(0);
        let mut found: Vec<&str> = row.split(',').collect();
        assert_eq!(found.pop(), Some("0 2"), "{}", self.story());
        let summed: usize = found[0].parse().unwrap();
        assert!(
            summed <= self.orders.len() && (summed == paid.len() || !self.archived.is_empty()),
            "{}",
            self.story()
        );
        let has = |id: &usize| {
            found[1..].chunks(3).any(|found| {
                found[0]
                    .split(' ')
                    .any(|order| order.starts_with(&format!("{id}@")))
            })
        };
        let unpaid = (0..self.orders.len()).filter(|id| !self.orders[*id].1);
        let back: Vec<_> = unpaid
            .clone()
            .filter(|id| has(id) && self.left_out.contains(id))
            .collect();
        assert!(
            back.is_empty(),
            "{back:?} came back: {row}\n{}",
            self.story()
        );
        self.left_out = unpaid.filter(|id| !has(id)).collect();
        for (found, (name, lines)) in found[1..].chunks(3).zip(tables) {
            assert!(
                found[1] == "0" && found[2].parse::<u64>().unwrap() <= self.weight,
                "{name}: {row}\n{}",
                self.story()
            );
            if !self.has_late_rows {
                assert_eq!(
                    found[0].trim_matches('-'),
                    expected.join(" "),
                    "{name}\n{}",
                    self.story()
                );
                assert_eq!(
                    found[2],
                    self.weight.to_string(),
                    "lines_{lines}\n{}",
                    self.story()
                );
            }
        }
    }

    fn story(&self) -> String {
        format!("VULCAN_SEED={}\n{}", self.seed, self.log.join("\n"))
    }
}
