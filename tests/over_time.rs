//! Random queries for rolling and stock measures, in JSON and in SQL, against a computation row by
//! row. Fixed ones follow, for the ways to write buckets and ranges.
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
const MEASURES: [&str; 7] = [
    "trailing", "leading", "so_far", "first", "last", "avg", "total",
];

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
    let line =
        |Row { day, kind, value }: &Row| format!("{} 0{value}:00:00,{kind},{value}\n", date(*day));
    project.write(
        "t.csv",
        format!(
            "seen,kind,value\n{}",
            rows.iter().map(line).collect::<String>()
        ),
    );
    let columns = "columns (seen TIMESTAMP, kind INT, value INT)";
    project.write(
        "models/t.sql",
        format!("MODEL (name x.t, kind SEED (path '../t.csv'), {columns});"),
    );
    let sum = |key: &str, value: Value| json!({"type": "sum", "expression": "value", key: value});
    let stock = |treatment: &str| {
        let behavior = json!({"type": "stock", "time_dimension": "seen", "period_grain": "day", "period_treatment": treatment});
        sum("behavior", behavior)
    };
    let measures = json!({
        "trailing": sum("rolling_window", json!({"trailing": "3 days"})),
        "leading": sum("rolling_window", json!({"leading": "2 days", "offset": "start"})),
        "so_far": sum("rolling_window", json!({"trailing": "unbounded"})),
        "first": stock("first"), "last": stock("last"), "avg": stock("avg"),
        "total": sum("description", "plain".into()),
    });
    project.write(
        "semantics/t.yml",
        json!({"models": {"x.t": {"measures": measures}}}).to_string(),
    );
}

impl Question {
    fn random(random: &mut Random) -> Self {
        let bucket = random.pick(&[None, Some(1), Some(7)]);
        let start = random.below(DAYS as u64 - 1) as i64;
        let range = (
            start,
            start + 1 + random.below((DAYS - start) as u64) as i64,
        );
        Self {
            measures: (0..=random.below(2))
                .map(|_| random.pick(&MEASURES))
                .collect(),
            bucket,
            range: (bucket.is_none() || random.below(4) > 0).then_some(range),
            by_kind: random.below(2) == 0,
            not_kind: (random.below(3) == 0).then(|| random.below(3) as i64),
        }
    }

    fn grain(&self) -> Option<&str> {
        self.bucket
            .map(|days| if days == 1 { "day" } else { "week" })
    }

    fn json(&self) -> Value {
        let mut time = json!({"dimension": "t.seen", "granularity": self.grain()});
        time["dateRange"] = json!(self.range.map(|(start, end)| [date(start), date(end - 1)]));
        let filter =
            |kind: i64| json!({"member": "t.kind", "operator": "notEquals", "values": [kind]});
        json!({
            "measures": self.measures.iter().map(|name| format!("t.{name}")).collect::<Value>(),
            "timeDimensions": [time],
            "dimensions": Vec::from_iter(self.by_kind.then_some("t.kind")),
            "filters": Vec::from_iter(self.not_kind.map(filter)),
        })
    }

    fn sql(&self, random: &mut Random) -> String {
        let mut keys = Vec::from_iter(
            self.grain()
                .map(|grain| format!("date_trunc('{grain}', seen)")),
        );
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
        let measures = self
            .measures
            .iter()
            .map(|name| format!("MEASURE(\"{name}\")"));
        let mut sql = format!(
            "SELECT {} FROM t",
            keys.iter()
                .cloned()
                .chain(measures)
                .collect::<Vec<_>>()
                .join(", ")
        );
        for (clause, parts, joint) in [("WHERE", tests, " AND "), ("GROUP BY", keys, ", ")] {
            if !parts.is_empty() {
                sql += &format!(" {clause} {}", parts.join(joint));
            }
        }
        sql
    }

    fn answer(&self, rows: &[Row]) -> Answer {
        let days = || rows.iter().map(|row| row.day);
        let (from, to) = self
            .range
            .unwrap_or((days().min().unwrap(), days().max().unwrap() + 1));
        let buckets: BTreeSet<(i64, i64)> = match self.bucket {
            Some(length) => (from..to)
                .map(|day| day - day % length)
                .map(|start| (start, start + length))
                .collect(),
            None => [(from, to)].into(),
        };
        let kinds = if self.by_kind {
            vec![Some(0), Some(1), Some(2)]
        } else {
            vec![None]
        };
        let mut answer = Answer::new();
        for ((start, end), kind) in buckets
            .iter()
            .flat_map(|bucket| kinds.iter().map(|kind| (*bucket, *kind)))
        {
            let sum = |first: i64, after: i64| {
                let is_of_group = |row: &&Row| {
                    kind.is_none_or(|kind| kind == row.kind) && Some(row.kind) != self.not_kind
                };
                let within = rows
                    .iter()
                    .filter(is_of_group)
                    .filter(|row| (first..after).contains(&row.day));
                within
                    .map(|row| row.value as f64)
                    .reduce(|sum, next| sum + next)
            };
            let first = start.max(from);
            let after = end.min(to);
            let snapshots: BTreeSet<i64> =
                days().filter(|day| (first..after).contains(day)).collect();
            let measure = |name: &&str| match *name {
                "trailing" => sum(end - 3, end),
                "leading" => sum(start, start + 2),
                "so_far" => sum(0, end),
                "first" => snapshots.first().and_then(|day| sum(*day, day + 1)),
                "last" => snapshots.last().and_then(|day| sum(*day, day + 1)),
                "avg" => sum(first, after).map(|sum| sum / snapshots.len() as f64),
                _ => sum(first, after),
            };
            let values = self
                .measures
                .iter()
                .map(|name| measure(name).map(in_thousandths));
            answer.insert((self.bucket.map(|_| date(start)), kind), values.collect());
        }
        answer.retain(|_, values| values.iter().any(Option::is_some));
        answer
    }

    fn read(&self, rows: &Value) -> Answer {
        let line = |row: &Value| {
            let mut cells = row.as_array().unwrap().iter();
            let day = self
                .bucket
                .map(|_| cells.next().unwrap().as_str().unwrap()[..10].to_owned());
            let kind = self
                .by_kind
                .then(|| cells.next().unwrap().as_i64().unwrap());
            (
                (day, kind),
                cells
                    .map(|cell| cell.as_f64().map(in_thousandths))
                    .collect::<Vec<_>>(),
            )
        };
        rows.as_array()
            .unwrap()
            .iter()
            .map(line)
            .filter(|(_, values)| values.iter().any(Option::is_some))
            .collect()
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
        // Some days have no rows. The others have at least two kinds, so that `kind` is never taken
        // for a time.
        let mut rows = Vec::new();
        for day in 0..DAYS {
            let kinds: &[i64] = random.pick(&[&[][..], &[0, 1, 2], &[0, 0, 1], &[1, 2], &[0, 2]]);
            rows.extend(kinds.iter().map(|kind| Row {
                day,
                kind: *kind,
                value: random.below(10) as i64,
            }));
        }
        let project = Project::empty();
        project.edit(
            "config.yaml",
            "dialect: duckdb",
            &format!("dialect: {dialect}"),
        );
        write(&project, &rows);
        project.ok("plan --auto-apply");
        let server = Server::start(&project, "");
        for _ in 0..setting("VULCAN_QUERIES", 20) {
            let question = Question::random(&mut random);
            let expected = question.answer(&rows);
            let sql = question.sql(&mut random);
            let in_sql = server
                .post("query/semantic/sql", &json!({"sql": sql}))
                .json(202);
            for statement in [server.ask(&question.json()), in_sql] {
                let found = question.read(&server.rows(&statement));
                assert_eq!(
                    found, expected,
                    "VULCAN_SEED={seed} in {dialect}\n{question:?}\n{sql}"
                );
            }
        }
    }
}

/// Each sale has a digit of its own, so a sum shows which rows it took.
fn sales(dialect: &str) -> Project {
    let project = Project::empty();
    project.edit(
        "config.yaml",
        "dialect: duckdb",
        &format!("dialect: {dialect}"),
    );
    let days = ["01-01", "01-02", "01-03", "01-05", "02-01", "02-02"];
    let line = |(day, power): (&str, u32)| {
        format!("2026-{day} 10:00:00,2026-{day},{}\n", 10_i32.pow(power))
    };
    project.write(
        "sales.csv",
        format!(
            "sold,booked,amount\n{}",
            days.into_iter().zip(0..).map(line).collect::<String>()
        ),
    );
    let columns = "columns (sold TIMESTAMP, booked DATE, amount INT)";
    project.write(
        "models/sales.sql",
        format!("MODEL (name x.sales, kind SEED (path '../sales.csv'), {columns});"),
    );
    let sum = |key: &str, value: Value| json!({"type": "sum", "expression": "amount", key: value});
    let measures = json!({
        "recent": sum("rolling_window", json!({"trailing": "3 days"})),
        "so_far": sum("rolling_window", json!({"trailing": "unbounded"})),
        "closing": sum("behavior", json!({"type": "stock", "time_dimension": "sold", "period_grain": "day"})),
        "total": sum("description", "plain".into()),
    });
    let segments = json!({
        "lately": {"expression": "sold >= TIMESTAMP '2026-01-02 00:00:00'"},
        "not_friday": {"expression": "extract(dow FROM sold) <> 5"},
    });
    let semantics = json!({"models": {"x.sales": {"measures": measures, "segments": segments}}});
    project.write("semantics/sales.yml", semantics.to_string());
    project.ok("plan --auto-apply");
    project
}

pub fn query_command(query: &str) -> String {
    format!("query {} --format csv", shlex::try_quote(query).unwrap())
}

/// The rows, with spaces between them and without the times at midnight.
pub fn answer(project: &Project, query: &str) -> String {
    let csv = project.ok(&query_command(query)).replace(" 00:00:00", "");
    csv.lines().skip(1).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_finest_bucket_decides_a_window_and_other_keys_describe_it() {
    let project = sales("duckdb");
    for (keys, filter, measure, expected) in [
        (
            "sold::date, dayname(sold)",
            "sold::date = '2026-01-03'",
            "recent",
            "2026-01-03,Saturday,111",
        ),
        (
            "dayname(booked), booked",
            "booked = '2026-01-04'",
            "recent",
            "Sunday,2026-01-04,110",
        ),
        (
            "sold::date, year(sold), month(sold)",
            "sold >= '2026-02-02'",
            "so_far",
            "2026-02-02,2026,2,111111",
        ),
        (
            "date_trunc('month', sold), sold::date",
            "sold::date = '2026-01-03'",
            "recent",
            "2026-01-01,2026-01-03,111",
        ),
        (
            "date_trunc('month', booked), booked",
            "booked = '2026-02-01'",
            "so_far",
            "2026-02-01,2026-02-01,11111",
        ),
        (
            "sold::date, isodow(sold) > 5",
            "sold::date = '2026-01-03'",
            "recent",
            "2026-01-03,true,111",
        ),
        (
            "sold::date, (amount > 5) || dayname(sold)",
            "sold::date = '2026-01-04'",
            "recent",
            "2026-01-04,trueSunday,110",
        ),
        (
            "sold::date, booked - sold::date",
            "sold::date = '2026-01-03'",
            "recent",
            "2026-01-03,0,111",
        ),
        (
            "sold::date, hour(sold)",
            "sold = '2026-01-04 09:00'",
            "recent",
            "2026-01-04,9,111",
        ),
        (
            "month(sold), date_trunc('week', sold)",
            "sold >= '2026-02-01'",
            "so_far",
            "1,2026-01-26,11111 2,2026-02-02,111111",
        ),
        (
            "year(sold), month(sold)",
            "true",
            "so_far",
            "2026,1,1111 2026,2,111111",
        ),
        (
            "day(sold), month(sold), year(sold)",
            "sold::date = '2026-01-03'",
            "recent",
            "3,1,2026,111",
        ),
        (
            "strftime(sold, '%Y-%m')",
            "true",
            "so_far",
            "2026-01,1111 2026-02,111111",
        ),
        (
            "strftime(date_trunc('month', sold), '%Y-%m')",
            "true",
            "so_far",
            "2026-01,1111 2026-02,111111",
        ),
        (
            "strftime(date_trunc('month', sold), '%Y-%m-%d')",
            "true",
            "so_far",
            "2026-01-01,1111 2026-02-01,111111",
        ),
        (
            "yearweek(sold)",
            "sold >= '2026-02-01'",
            "so_far",
            "202605,11111 202606,111111",
        ),
        (
            "sold::date, dayname(sold)",
            "sold::date = '2026-01-03'",
            "closing",
            "2026-01-03,Saturday,100",
        ),
        (
            "year(sold), month(sold)",
            "true",
            "closing",
            "2026,1,1000 2026,2,100000",
        ),
        (
            "strftime(sold, '%Y-%m')",
            "NOT (sold > '2026-01-04' OR amount = 1)",
            "closing",
            "2026-01,100",
        ),
    ] {
        let sql = format!(
            "SELECT {keys}, MEASURE({measure}) FROM sales WHERE {filter} GROUP BY ALL ORDER BY 1"
        );
        assert_eq!(answer(&project, &sql), expected, "{sql}");
    }
}

#[test]
fn granularities_of_one_time_come_in_any_order() {
    for dialect in ["duckdb", "postgres", "datafusion"] {
        let project = sales(dialect);
        let measures = "MEASURE(so_far), MEASURE(closing), MEASURE(total)";
        for (grains, expected) in [
            (
                ["year", "month"],
                "2026-01-01,2026-02-01,111111,100000,110000",
            ),
            (
                ["month", "year"],
                "2026-02-01,2026-01-01,111111,100000,110000",
            ),
        ] {
            let range = ["2026-02-01", "2026-02-28"];
            let times =
                grains.map(|grain| json!({"dimension": "sales.sold", "granularity": grain, "dateRange": range}));
            let query = json!({"measures": ["sales.so_far", "sales.closing", "sales.total"], "timeDimensions": times});
            assert_eq!(answer(&project, &query.to_string()), expected, "{dialect}");
            let keys = grains
                .map(|grain| format!("date_trunc('{grain}', sold) AS by_{grain}"))
                .join(", ");
            let sql = format!(
                "SELECT {keys}, {measures} FROM sales WHERE NOT sold < '2026-02-01' GROUP BY 1, 2"
            );
            assert_eq!(answer(&project, &sql), expected, "{dialect}");
        }
        let parts = "extract(year FROM sold)::INT AS y, extract(month FROM sold)::INT AS m";
        let sql = format!("SELECT {parts}, {measures} FROM sales GROUP BY 1, 2 ORDER BY 2");
        assert_eq!(
            answer(&project, &sql),
            "2026,1,1111,1000,1111 2026,2,111111,100000,110000",
            "{dialect}"
        );
        let time =
            json!({"dimension": "sales.booked", "granularity": "month", "dateRange": "2026-01-03"});
        let query = json!({"measures": ["sales.recent"], "dimensions": ["sales.booked"], "timeDimensions": [time]});
        assert_eq!(
            answer(&project, &query.to_string()),
            "2026-01-01,2026-01-03,111",
            "{dialect}"
        );
    }
}

#[test]
fn groups_that_are_no_buckets_are_refused_with_what_to_write() {
    let project = sales("duckdb");
    let refuses = |query: &str, text: &str| project.fails(&query_command(query), &[text]);
    for keys in [
        "sold",
        "month(sold)",
        "year(sold), week(sold)",
        "year(sold) + month(sold)",
        "date_trunc('month', sold), dayname(sold)",
        "sold::date, sold",
    ] {
        for filter in ["true", "year(sold) = 2026"] {
            let sql =
                format!("SELECT {keys}, MEASURE(so_far) FROM sales WHERE {filter} GROUP BY ALL");
            refuses(&sql, "group by date_trunc('month', sold)");
        }
    }
    refuses(
        r#"{"measures": ["sales.so_far"], "dimensions": ["sales.sold"]}"#,
        "give it a granularity",
    );
    let weeks = "date_trunc('week', sold), MEASURE(so_far), MEASURE(total) FROM sales WHERE sold >= '2026-02-01'";
    refuses(
        &format!("SELECT month(sold), {weeks} GROUP BY ALL"),
        "take parts of the bucket",
    );
    assert_eq!(
        answer(
            &project,
            &format!("SELECT month(date_trunc('week', sold)), {weeks} GROUP BY ALL ORDER BY 1")
        ),
        "1,2026-01-26,11111,10000 2,2026-02-02,111111,100000"
    );
    let days = (1..=9)
        .map(|day| format!("'2026-01-0{day}'"))
        .collect::<Vec<_>>()
        .join(", ");
    let sql = format!(
        "SELECT year(sold), MEASURE(so_far) FROM sales WHERE sold::date NOT IN ({days}) GROUP BY 1"
    );
    refuses(&sql, "too many ranges");
}

#[test]
fn equal_conditions_on_time_give_equal_windows() {
    let project = sales("duckdb");
    for test in [
        "sold >= '2026-01-03'",
        "NOT sold < '2026-01-03'",
        "NOT NOT sold >= '2026-01-03'",
        "(sold < '2026-01-03') IS NOT TRUE",
        "sold NOT BETWEEN '2026-01-01' AND '2026-01-02 23:59:59.999999'",
        "NOT (sold >= '2026-01-01' AND sold < '2026-01-03')",
        "NOT (sold < '2026-01-03' OR amount < 0)",
        "sold::date NOT IN ('2026-01-01', '2026-01-02')",
        "sold::date <> '2026-01-01' AND sold::date <> '2026-01-02'",
    ] {
        let rest = format!("FROM sales WHERE {test} AND NOT sold >= '2026-01-04'");
        let sql = format!(
            "SELECT sold::date, MEASURE(recent), MEASURE(closing), MEASURE(total) {rest} GROUP BY 1"
        );
        assert_eq!(answer(&project, &sql), "2026-01-03,111,100,100", "{sql}");
        let sql = format!("SELECT MEASURE(recent), MEASURE(so_far), MEASURE(total) {rest}");
        assert_eq!(answer(&project, &sql), "111,111,100", "{sql}");
    }
}

#[test]
fn an_age_picks_buckets_as_a_range_does() {
    let project = sales("duckdb");
    let by = |grain: &str, measure: &str, test: &str| {
        let measures = format!("MEASURE({measure}), MEASURE(total)");
        let sql = format!(
            "SELECT date_trunc('{grain}', sold), {measures} FROM sales WHERE {test} GROUP BY 1 ORDER BY 1"
        );
        answer(&project, &sql)
    };
    for test in [
        "date_diff('day', sold, DATE '2026-01-05') BETWEEN 1 AND 2",
        "date_diff('day', sold, DATE '2026-01-05') IN (1, 2)",
        "datediff('day', DATE '2026-01-01', sold) = 2 OR 3 = datediff('day', DATE '2026-01-01', sold)",
        "sold + INTERVAL 2 DAY >= '2026-01-05' AND NOT sold - INTERVAL 1 DAY >= '2026-01-04'",
        "TIMESTAMP '2026-01-05' - sold <= INTERVAL 2 DAY AND sold < '2026-01-05'",
        "epoch(sold) / 86400 >= 20456 AND extract(epoch FROM sold) < 1767571200",
    ] {
        assert_eq!(
            by("day", "recent", test),
            "2026-01-03,111,100 2026-01-04,110,",
            "{test}"
        );
    }
    // These lie inside their bucket, and hold at neither of its ends.
    for test in [
        "DATE '2026-02-05' - sold::date = 3",
        "date_diff('day', sold, DATE '2026-02-05') BETWEEN 2 AND 3",
    ] {
        assert_eq!(
            by("month", "so_far", test),
            "2026-02-01,111111,100000",
            "{test}"
        );
    }
}

#[test]
fn a_condition_that_would_cut_a_window_short_is_refused() {
    let project = sales("duckdb");
    for (keys, test) in [
        ("sold::date,", "sold::text LIKE '2026-02%'"),
        ("sold::date,", "sold >= '2026-02-01' OR amount = 1"),
        (
            "date_trunc('month', sold),",
            "strftime(sold, '%Y-%m-%d') >= '2026-02-02'",
        ),
        ("", "year(sold) = 2026 AND month(sold) = 2"),
        ("", "strftime(sold, '%Y-%m') = '2026-02'"),
        (
            "",
            "date_diff('day', sold, DATE '2026-02-02') BETWEEN 0 AND 1",
        ),
    ] {
        let query = |measure: &str| {
            format!("SELECT {keys} MEASURE({measure}) FROM sales WHERE {test} GROUP BY ALL")
        };
        project.fails(
            &query_command(&query("so_far")),
            &["`sold` in a way that would cut a rolling window short"],
        );
        assert!(
            answer(&project, &query("total")).ends_with("0000"),
            "{test}"
        );
    }
}

#[test]
fn segments_and_places_in_the_week_pick_rows() {
    for dialect in ["duckdb", "postgres", "datafusion"] {
        let project = sales(dialect);
        for (segment, expected) in [
            ("lately", "2026-01-03,110"),
            ("not_friday", "2026-01-03,101"),
        ] {
            let time =
                json!({"dimension": "sales.sold", "granularity": "day", "dateRange": "2026-01-03"});
            let query = json!({"measures": ["sales.recent"], "segments": [segment], "timeDimensions": [time]});
            assert_eq!(answer(&project, &query.to_string()), expected, "{dialect}");
            let rest =
                format!("FROM sales WHERE {segment} AND sold::date = '2026-01-03' GROUP BY 1");
            let sql = format!("SELECT date_trunc('day', sold), MEASURE(recent) {rest}");
            assert_eq!(answer(&project, &sql), expected, "{dialect}");
        }
        for (test, expected) in [
            (
                "extract(dow FROM sold) <> 5 AND sold::time > '09:00:00'",
                "111101",
            ),
            ("extract(day FROM sold) > 1 AND sold IS NOT NULL", "101110"),
            (
                "(sold::date <> '2026-01-02' OR amount = 1) AND sold > booked",
                "111101",
            ),
        ] {
            let sql = format!(
                "SELECT date_trunc('year', sold), MEASURE(so_far) FROM sales WHERE {test} GROUP BY 1"
            );
            assert_eq!(
                answer(&project, &sql),
                format!("2026-01-01,{expected}"),
                "{dialect}: {test}"
            );
        }
    }
}
