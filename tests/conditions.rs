//! However a query ties its rows to the batch's time, late rows leave it with the rows of a build
//! from nothing.

use crate::project::Project;

const HEADER: &str = "id,made,paid,made_at,ds,amount\n";
const FIRST: &str = "1,2026-01-01,2026-01-03,2026-01-01 10:00:00,20260101,10\n2,2026-01-04,,2026-01-04 23:30:00,20260104,20\n";
const LATE: &str = "3,2026-01-02,2026-01-05,2026-01-02 23:30:00,20260102,400\n4,2026-01-03,,2026-01-03 00:30:00,20260103,800\n";

/// Each is the day of an order.
const DAYS: [&str; 12] = [
    "coalesce(paid, made)",
    "ifnull(paid, made)",
    "if(paid IS NULL, made, paid)",
    "greatest(paid, made)",
    "nullif(made, DATE '1900-01-01')",
    "strptime(ds::TEXT, '%Y%m%d')::DATE",
    "try_cast(made_at::TEXT AS TIMESTAMP)::DATE",
    "make_date(year(made), month(made), day(made))",
    "date_trunc('day', made_at + INTERVAL 1 HOUR)::DATE",
    "time_bucket(INTERVAL 1 DAY, made_at)::DATE",
    "list_max([made, paid])",
    "list_transform([made], x -> x + 1)[1]",
];

/// Each joins an order `o` to a day `c` of the calendar.
const LINKS: [&str; 18] = [
    "c.date_key = o.ds",
    "c.date_key >= o.ds",
    "c.day IN (o.made, o.paid)",
    "c.day NOT IN (o.made, o.made + 1)",
    "c.day = o.made OR c.day = o.paid",
    "c.day <> o.made",
    "c.day IS DISTINCT FROM o.paid",
    "c.day BETWEEN o.made AND coalesce(o.paid, DATE '9999-12-31')",
    "c.day NOT BETWEEN o.made AND o.paid",
    "c.day >= o.made AND (o.paid IS NULL OR c.day < o.paid)",
    "date_diff('day', o.made, c.day) BETWEEN 0 AND 2",
    "abs(c.day - o.made) <= 1",
    "list_contains([o.made, o.paid], c.day)",
    "CASE WHEN o.paid IS NULL THEN c.day >= o.made ELSE c.day = o.paid END",
    "(c.day = o.made) IS TRUE",
    "strftime(c.day, '%Y%m%d')::INT = o.ds",
    "year(c.day) = year(o.made) AND month(c.day) = month(o.made)",
    "o.made_at::TEXT LIKE c.day::TEXT || '%'",
];

/// Each is true or false of a day `c`.
const TESTS: [&str; 15] = [
    "c.date_key IN (SELECT ds FROM s.o)",
    "c.day IN (SELECT made FROM s.o)",
    "c.day NOT IN (SELECT made FROM s.o)",
    "c.day NOT IN (SELECT paid FROM s.o WHERE id IN (1, 4))",
    "c.day - 1 IN (SELECT made FROM s.o)",
    "strftime(c.day, '%Y%m%d')::INT IN (SELECT ds FROM s.o)",
    "(c.day, 400) IN (SELECT made, amount FROM s.o)",
    "c.day = ANY (SELECT paid FROM s.o)",
    "c.day >= ALL (SELECT paid FROM s.o WHERE paid IS NOT NULL)",
    "c.day IN (SELECT made FROM s.o GROUP BY made HAVING sum(amount) > 100)",
    "c.day IN (SELECT made FROM s.o UNION SELECT paid FROM s.o)",
    "c.day IN (SELECT made FROM s.o ORDER BY amount DESC LIMIT 1)",
    "EXISTS (SELECT 1 FROM s.o WHERE c.day IN (made, paid))",
    "(SELECT count(*) FROM s.o WHERE coalesce(paid, made) <= c.day) > 2",
    "@end_date IN (SELECT made FROM s.o)",
];

/// Each is a whole query.
const QUERIES: [&str; 23] = [
    "SELECT made AS day, sum(amount) AS n FROM s.o GROUP BY GROUPING SETS ((id, made), (made), ())",
    "SELECT DISTINCT ON (made) made AS day, amount AS n FROM s.o ORDER BY made, amount DESC",
    "SELECT day, sum(amount) AS n FROM s.o JOIN s.calendar AS c ON ds = c.id GROUP BY 1",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.o WHERE ds IN (SELECT id FROM s.calendar WHERE day = @end_date)",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.o WHERE EXISTS (FROM s.calendar WHERE day = @end_date AND date_key = ds)",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.o WHERE ds <= (SELECT max(date_key) FROM s.calendar WHERE day = @end_date)",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.o JOIN s.calendar ON made = day
     WHERE week IN (SELECT week FROM s.calendar WHERE day = @end_date)",
    "SELECT c.day, sum(amount) AS n FROM s.calendar AS c JOIN s.calendar AS e ON e.day <= c.day JOIN s.o ON made = e.day GROUP BY 1",
    "SELECT c.day, sum(amount) AS n FROM s.calendar AS c LEFT JOIN s.calendar AS e ON e.day = c.day + 1 LEFT JOIN s.o ON made = e.day GROUP BY 1",
    "SELECT c.day, sum(amount) AS n FROM s.calendar AS c JOIN s.calendar AS e USING (week) JOIN s.o ON ds = e.date_key GROUP BY 1",
    "WITH pairs AS (SELECT c.day, e.day AS other FROM s.calendar AS c JOIN s.calendar AS e USING (week))
     SELECT day, sum(amount) AS n FROM pairs JOIN s.o ON made = other GROUP BY 1",
    "WITH d AS (SELECT DATE '2026-01-01' + i::INT AS day, 20260101 + i AS ds FROM range(31) AS days(i))
     SELECT day, sum(amount) AS n FROM s.o JOIN d USING (ds) GROUP BY 1",
    "SELECT day, (SELECT sum(amount) FROM s.o WHERE week(made) = c.week) AS n FROM s.calendar AS c",
    "SELECT day, sum(amount) AS n FROM s.o JOIN s.calendar ON ds = date_key GROUP BY 1",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.o JOIN (SELECT date_key FROM s.calendar WHERE day = @end_date) ON ds = date_key",
    "SELECT @end_date AS day, count(*) AS n FROM s.o WHERE made <= @end_date AND coalesce(paid, DATE '9999-12-31') > @end_date",
    "SELECT @end_date AS day, count(*) AS n FROM s.o WHERE @end_date IN (made, paid)",
    "SELECT @end_date AS day, count(*) AS n FROM s.o WHERE @end_date BETWEEN made AND paid",
    "SELECT day, 1 AS n FROM (SELECT day FROM s.calendar EXCEPT SELECT made FROM s.o)",
    "SELECT day, 1 AS n FROM (SELECT day FROM s.calendar INTERSECT SELECT made FROM s.o)",
    "SELECT day, n FROM (SELECT unnest([made, paid]) AS day, amount AS n FROM s.o)",
    "SELECT day, count(amount) AS n FROM s.calendar FULL JOIN (SELECT amount, made AS day FROM s.o) USING (day) GROUP BY 1",
    "SELECT c.day, n FROM s.calendar AS c, LATERAL (SELECT count(*) AS n FROM s.o WHERE made IN (c.day, c.day - 1))",
];

/// Each is a whole query. Orders have the day as `k`, and the calendar as `id`, `code` and `m`,
/// which no name tells.
const BY_OTHER_NAMES: [&str; 15] = [
    "SELECT day, sum(amount) AS n FROM s.keyed JOIN s.calendar AS c ON k = c.id GROUP BY 1",
    "SELECT day, sum(amount) AS n FROM s.calendar AS c LEFT JOIN s.keyed ON k <= c.id GROUP BY 1",
    "SELECT day, sum(amount) AS n FROM s.keyed JOIN s.calendar ON md5(k::TEXT) = code GROUP BY 1",
    "SELECT day, sum(amount) AS n FROM s.keyed JOIN s.calendar ON k // 3 = m GROUP BY 1",
    "SELECT day, sum(amount) AS n FROM s.keyed JOIN read_csv('calendar.csv') AS c ON k = c.id GROUP BY 1",
    "SELECT day, sum(amount) AS n FROM s.keyed JOIN (SELECT day, id AS k FROM s.calendar) USING (k) GROUP BY 1",
    "SELECT day, sum(amount) AS n FROM s.keyed JOIN (SELECT day, strftime(day, '%Y%m%d')::INT AS k FROM s.calendar) USING (k) GROUP BY 1",
    "WITH d AS (SELECT DATE '2026-01-01' + i::INT AS day, 20260101 + i AS k FROM range(31) AS days(i))
     SELECT day, sum(amount) AS n FROM s.keyed JOIN d USING (k) GROUP BY 1",
    "WITH d AS (SELECT day, id FROM s.calendar WHERE day BETWEEN @start_date AND @end_date)
     SELECT day, sum(amount) AS n FROM s.keyed JOIN d ON k = id GROUP BY 1",
    "SELECT day, (SELECT sum(amount) FROM s.keyed WHERE k = c.id) AS n FROM s.calendar AS c",
    "SELECT day, (SELECT sum(amount) FROM s.keyed WHERE k < c.id) AS n FROM s.calendar AS c",
    "SELECT day, 1 AS n FROM s.calendar WHERE id IN (SELECT k FROM s.keyed)",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.keyed WHERE k IN (SELECT id FROM s.calendar WHERE day = @end_date)",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.keyed WHERE EXISTS (FROM s.calendar WHERE day = @end_date AND id = k)",
    "SELECT @end_date AS day, sum(amount) AS n FROM s.keyed WHERE k <= (SELECT max(id) FROM s.calendar WHERE day = @end_date)",
];

fn queries() -> Vec<String> {
    let batch = "BETWEEN @start_date AND @end_date";
    let days =
        DAYS.map(|day| format!("SELECT {day} AS day, amount AS n FROM s.o WHERE {day} {batch}"));
    let links = LINKS.map(|link| {
        format!("SELECT c.day, count(amount) AS n FROM s.calendar AS c LEFT JOIN s.o AS o ON {link} WHERE c.day {batch} GROUP BY 1")
    });
    let filters = TESTS.map(|test| {
        format!("SELECT c.day, 1 AS n FROM s.calendar AS c WHERE c.day {batch} AND {test}")
    });
    let values = TESTS.map(|test| {
        format!("SELECT c.day, ({test})::INT AS n FROM s.calendar AS c WHERE c.day {batch}")
    });
    [
        &days[..],
        &links,
        &filters,
        &values,
        &QUERIES.map(str::to_owned),
        &BY_OTHER_NAMES.map(str::to_owned),
    ]
    .concat()
}

fn project(kind_of_orders: &str, files: &[&str]) -> Project {
    let project = Project::empty();
    let calendar =
        "SELECT DATE '2026-01-01' + n::INT AS day, 20260101 + n AS date_key, date_key AS id, week(day) AS week,
        md5(id::TEXT) AS code, id // 3 AS m FROM range(31) AS days(n)";
    project.write(
        "models/calendar.sql",
        format!("MODEL (name s.calendar, kind FULL); {calendar}"),
    );
    project.write(
        "models/o.sql",
        format!("MODEL (name s.o, kind {kind_of_orders}); SELECT * FROM read_csv('in/*.csv')"),
    );
    project.write(
        "models/keyed.sql",
        format!("MODEL (name s.keyed, kind {kind_of_orders}); SELECT ds AS k, amount FROM s.o"),
    );
    let days: String = (1..=31)
        .map(|day| format!("{},2026-01-{day:02}\n", 20260100 + day))
        .collect();
    project.write("calendar.csv", format!("id,day\n-1,\n{days}"));
    for (number, query) in queries().iter().enumerate() {
        let header = format!(
            "MODEL (name s.m{number}, kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1));"
        );
        project.write(format!("models/m{number}.sql"), format!("{header} {query}"));
    }
    for (number, rows) in files.iter().enumerate() {
        project.write(format!("in/{number}.csv"), format!("{HEADER}{rows}"));
    }
    project
}

fn rows_by_model(project: &Project) -> Vec<String> {
    let list = |number| {
        format!(
            "SELECT {number} AS m, string_agg(concat(day, '=', n), ' ' ORDER BY day, n) FROM s.m{number}"
        )
    };
    let all: Vec<String> = (0..queries().len()).map(list).collect();
    project.rows(&format!("{} ORDER BY m", all.join(" UNION ALL ")))
}

fn late_rows_reach_every_query(kind_of_orders: &str) {
    let late = project(kind_of_orders, &[FIRST]);
    let fresh = project(kind_of_orders, &[FIRST, LATE]);
    late.ok("plan @2026-01-06 --auto-apply");
    late.write("in/1.csv", format!("{HEADER}{LATE}"));
    late.ok("run @2026-01-07");
    fresh.ok("plan @2026-01-07 --auto-apply");
    let results = queries()
        .into_iter()
        .zip(rows_by_model(&late).into_iter().zip(rows_by_model(&fresh)));
    let wrong: Vec<_> = results
        .filter(|(_, (found, expected))| found != expected)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn late_rows_reach_every_query_through_a_view() {
    late_rows_reach_every_query("VIEW");
}

#[test]
fn late_rows_reach_every_query_through_a_full_model() {
    late_rows_reach_every_query("FULL");
}
