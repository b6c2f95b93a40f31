//! Random queries for rolling and stock measures, in JSON and in SQL, against a computation row by row.
//!
//! `VULCAN_SEED=n` plays other data and queries, and `VULCAN_QUERIES=n` more of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::histories::graph::Random;
use crate::project::{Project, setting};
use crate::server::Server;

/// Days count from this month's first, a Monday.
const MONTH: &str = "2026-06";
const DAYS: i64 = 28;
const MEASURES: [&str; 7] = ["trailing", "leading", "so_far", "first", "last", "avg", "total"];

struct Row {
    day: i64,
    kind: i64,
    value: i64,
}

#[derive(Debug)]
struct Question {
    measures: BTreeSet<&'static str>,
    /// The days in a bucket. With none, the range is the bucket.
    bucket: Option<i64>,
    /// Half-open.
    range: Option<(i64, i64)>,
    by_kind: bool,
    not_kind: Option<i64>,
}

type Answer = BTreeMap<(Option<String>, Option<i64>), Vec<Option<i64>>>;

fn date(day: i64) -> String {
    format!("{MONTH}-{:02}", day + 1)
}

fn write(project: &Project, rows: &[Row]) {
    let line = |Row { day, kind, value }: &Row| format!("{} 0{value}:00:00,{kind},{value}\n", date(*day));
    project.write("t.csv", format!("seen,kind,value\n{}", rows.iter().map(line).collect::<String>()));
    let columns = "columns (seen TIMESTAMP, kind INT, value INT)";
    project.write("models/t.sql", format!("MODEL (name x.t, kind SEED (path '../t.csv'), {columns});"));
    let sum = |key: &str, value: Value| json!({"type": "sum", "expression": "value", key: value});
    let stock = |treatment: &str| {
        let behavior =
            json!({"type": "stock", "time_dimension": "seen", "period_grain": "day", "period_treatment": treatment});
        sum("behavior", behavior)
    };
    let measures = json!({
        "trailing": sum("rolling_window", json!({"trailing": "3 days"})),
        "leading": sum("rolling_window", json!({"leading": "2 days", "offset": "start"})),
        "so_far": sum("rolling_window", json!({"trailing": "unbounded"})),
        "first": stock("first"), "last": stock("last"), "avg": stock("avg"),
        "total": sum("description", "plain".into()),
    });
    project.write("semantics/t.yml", json!({"models": {"x.t": {"measures": measures}}}).to_string());
}

impl Question {
    fn random(random: &mut Random) -> Self {
        let bucket = random.pick(&[None, Some(1), Some(7)]);
        let start = random.below(DAYS as u64 - 1) as i64;
        let range = (start, start + 1 + random.below((DAYS - start) as u64) as i64);
        Self {
            measures: (0..=random.below(2)).map(|_| random.pick(&MEASURES)).collect(),
            bucket,
            range: (bucket.is_none() || random.below(4) > 0).then_some(range),
            by_kind: random.below(2) == 0,
            not_kind: (random.below(3) == 0).then(|| random.below(3) as i64),
        }
    }

    fn grain(&self) -> Option<&str> {
        self.bucket.map(|days| if days == 1 { "day" } else { "week" })
    }

    fn json(&self) -> Value {
        let mut time = json!({"dimension": "t.seen", "granularity": self.grain()});
        time["dateRange"] = json!(self.range.map(|(start, end)| [date(start), date(end - 1)]));
        let filter = |kind: i64| json!({"member": "t.kind", "operator": "notEquals", "values": [kind]});
        json!({
            "measures": self.measures.iter().map(|name| format!("t.{name}")).collect::<Value>(),
            "timeDimensions": [time],
            "dimensions": Vec::from_iter(self.by_kind.then_some("t.kind")),
            "filters": Vec::from_iter(self.not_kind.map(filter)),
        })
    }

    fn sql(&self, random: &mut Random) -> String {
        let mut keys = Vec::from_iter(self.grain().map(|grain| format!("date_trunc('{grain}', seen)")));
        keys.extend(self.by_kind.then(|| "kind".to_owned()));
        let mut tests = Vec::from_iter(self.not_kind.map(|kind| format!("kind <> {kind}")));
        if let Some((start, end)) = self.range {
            let [first, last, after] = [start, end - 1, end].map(date);
            tests.push(match random.below(4) {
                0 => format!("seen >= '{first}' AND seen < '{after}'"),
                1 => format!("CAST(seen AS DATE) BETWEEN DATE '{first}' AND DATE '{last}'"),
                2 => format!("(TIMESTAMP '{after}' > seen AND TIMESTAMP '{first}' <= seen)"),
                _ => format!(
                    "date_trunc('day', seen) > TIMESTAMP '{first}' - INTERVAL '1 hour' AND seen::DATE <= '{last}'"
                ),
            });
        }
        let measures = self.measures.iter().map(|name| format!("MEASURE(\"{name}\")"));
        let mut sql = format!("SELECT {} FROM t", keys.iter().cloned().chain(measures).collect::<Vec<_>>().join(", "));
        for (clause, parts, joint) in [("WHERE", tests, " AND "), ("GROUP BY", keys, ", ")] {
            if !parts.is_empty() {
                sql += &format!(" {clause} {}", parts.join(joint));
            }
        }
        sql
    }

    fn answer(&self, rows: &[Row]) -> Answer {
        let days = || rows.iter().map(|row| row.day);
        let (from, to) = self.range.unwrap_or((days().min().unwrap(), days().max().unwrap() + 1));
        let buckets: BTreeSet<(i64, i64)> = match self.bucket {
            Some(length) => (from..to).map(|day| day - day % length).map(|start| (start, start + length)).collect(),
            None => [(from, to)].into(),
        };
        let kinds = if self.by_kind { vec![Some(0), Some(1), Some(2)] } else { vec![None] };
        let mut answer = Answer::new();
        for ((start, end), kind) in buckets.iter().flat_map(|bucket| kinds.iter().map(|kind| (*bucket, *kind))) {
            let sum = |first: i64, after: i64| {
                let is_of_group =
                    |row: &&Row| kind.is_none_or(|kind| kind == row.kind) && Some(row.kind) != self.not_kind;
                let within = rows.iter().filter(is_of_group).filter(|row| (first..after).contains(&row.day));
                within.map(|row| row.value as f64).reduce(|sum, next| sum + next)
            };
            let (first, after) = (start.max(from), end.min(to));
            let snapshots: BTreeSet<i64> = days().filter(|day| (first..after).contains(day)).collect();
            let measure = |name: &&str| match *name {
                "trailing" => sum(end - 3, end),
                "leading" => sum(start, start + 2),
                "so_far" => sum(0, end),
                "first" => snapshots.first().and_then(|day| sum(*day, day + 1)),
                "last" => snapshots.last().and_then(|day| sum(*day, day + 1)),
                "avg" => sum(first, after).map(|sum| sum / snapshots.len() as f64),
                _ => sum(first, after),
            };
            let values = self.measures.iter().map(|name| measure(name).map(in_thousandths));
            answer.insert((self.bucket.map(|_| date(start)), kind), values.collect());
        }
        answer.retain(|_, values| values.iter().any(Option::is_some));
        answer
    }

    fn read(&self, rows: &Value) -> Answer {
        let line = |row: &Value| {
            let mut cells = row.as_array().unwrap().iter();
            let day = self.bucket.map(|_| cells.next().unwrap().as_str().unwrap()[..10].to_owned());
            let kind = self.by_kind.then(|| cells.next().unwrap().as_i64().unwrap());
            ((day, kind), cells.map(|cell| cell.as_f64().map(in_thousandths)).collect::<Vec<_>>())
        };
        rows.as_array().unwrap().iter().map(line).filter(|(_, values)| values.iter().any(Option::is_some)).collect()
    }
}

fn in_thousandths(number: f64) -> i64 {
    (number * 1000.0).round() as i64
}

#[test]
fn json_and_sql_give_the_numbers_of_the_rows() {
    let seed = setting("VULCAN_SEED", 1);
    let mut random = Random(seed);
    for dialect in ["duckdb", "postgres", "datafusion"] {
        // Some days have no rows. The others have at least two kinds, so that `kind` is never taken for a time.
        let mut rows = Vec::new();
        for day in 0..DAYS {
            let kinds: &[i64] = random.pick(&[&[][..], &[0, 1, 2], &[0, 0, 1], &[1, 2], &[0, 2]]);
            rows.extend(kinds.iter().map(|kind| Row { day, kind: *kind, value: random.below(10) as i64 }));
        }
        let project = Project::empty();
        project.edit("config.yaml", "dialect: duckdb", &format!("dialect: {dialect}"));
        write(&project, &rows);
        project.ok("plan --auto-apply");
        let server = Server::start(&project, "");
        for _ in 0..setting("VULCAN_QUERIES", 20) {
            let question = Question::random(&mut random);
            let (expected, sql) = (question.answer(&rows), question.sql(&mut random));
            let in_sql = server.post("query/semantic/sql", &json!({"sql": sql})).json(202);
            for statement in [server.ask(&question.json()), in_sql] {
                let found = question.read(&server.rows(&statement));
                assert_eq!(found, expected, "VULCAN_SEED={seed} in {dialect}\n{question:?}\n{sql}");
            }
        }
    }
}
