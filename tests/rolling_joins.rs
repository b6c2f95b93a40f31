//! Rolling measures beside other models' dates, and beside date dimensions.

use serde_json::json;

use crate::over_time::{answer, query_command};
use crate::project::Project;

/// One sale a day from 29 January to 3 February, each with a digit of its own.
fn shop(dialect: &str) -> Project {
    let project = Project::empty();
    project.edit(
        "config.yaml",
        "dialect: duckdb",
        &format!("dialect: {dialect}"),
    );
    let days = "SELECT DATE '2026-01-01' + i::INT AS day, i AS date_key, strftime(day, '%Y-%m') AS ym,
        isodow(day) > 5 AS is_weekend, date_trunc('month', day)::DATE AS month_start FROM range(59) AS t(i)";
    let sales = "SELECT DATE '2026-01-29' + i::INT AS booked, booked + INTERVAL 12 HOUR AS sold, 28 + i AS date_key,
        1 AS customer, (10 ** i)::INT AS amount FROM range(6) AS t(i)";
    let customers = "SELECT 1 AS candidate_id, DATE '2025-06-01' AS joined";
    for (name, query) in [
        ("cal", days),
        ("keyed", days),
        ("sales", sales),
        ("customers", customers),
    ] {
        project.write(
            format!("models/{name}.sql"),
            format!("MODEL (name x.{name}, kind FULL, dialect duckdb); {query}"),
        );
    }
    let sum = |trailing: &str| json!({"type": "sum", "expression": "amount", "rolling_window": {"trailing": trailing}});
    let closing = json!({"type": "sum", "expression": "amount", "behavior": {"type": "stock", "time_dimension": "booked"}});
    let join = |expression: &str| json!({"type": "many_to_one", "expression": expression});
    let sales = json!({
        "measures": {"recent": sum("3 days"), "so_far": sum("unbounded"), "closing": closing},
        "joins": {
            "cal": join("{sales.booked} = {cal.day}"),
            "keyed": join("{sales.date_key} = {keyed.date_key}"),
            "customers": join("{sales.customer} = {customers.candidate_id}"),
        },
    });
    let cal = json!({"segments": {"workday": {"expression": "NOT is_weekend"}}});
    let models = json!({"x.sales": sales, "x.cal": cal, "x.keyed": {}, "x.customers": {}});
    project.write("semantics/shop.yml", json!({"models": models}).to_string());
    project.ok("plan --auto-apply");
    project
}

fn select(keys: &str, measure: &str, filter: &str) -> String {
    format!(
        "SELECT {keys}, MEASURE({measure}) AS value FROM sales WHERE {filter} GROUP BY ALL ORDER BY value"
    )
}

/// The last cell of each row.
fn values(project: &Project, query: &str) -> String {
    let rows = answer(project, query);
    rows.split(' ')
        .filter_map(|row| row.rsplit(',').next())
        .collect::<Vec<_>>()
        .join(" ")
}

const EACH_DAY: &str = "1 11 111 1110 11100 111000";
const FEBRUARY: &str = "1110 11100 111000";

#[test]
fn windows_move_along_the_time_that_is_nearest_to_their_rows() {
    let project = shop("duckdb");
    for (keys, measure, filter, expected) in [
        (
            "booked",
            "recent",
            "customers.joined < '2026-01-01'",
            EACH_DAY,
        ),
        (
            "booked",
            "recent",
            "year(customers.joined) = 2025",
            EACH_DAY,
        ),
        (
            "booked",
            "recent",
            "sold >= '2026-01-01' AND sold < '2026-02-04'",
            EACH_DAY,
        ),
        ("customers.joined, booked", "recent", "true", EACH_DAY),
        (
            "booked, date_trunc('month', customers.joined)",
            "recent",
            "true",
            EACH_DAY,
        ),
        (
            "date_trunc('month', customers.joined), date_trunc('month', sold)",
            "so_far",
            "true",
            "111 111111",
        ),
        (
            "customers.joined, cal.day",
            "recent",
            "cal.day < '2026-02-04'",
            EACH_DAY,
        ),
        (
            "customers.joined",
            "recent",
            "booked = '2026-02-01'",
            "1110",
        ),
        (
            "customer",
            "recent",
            "customers.joined < '2026-01-01' AND booked = '2026-02-01'",
            "1110",
        ),
    ] {
        let sql = select(keys, measure, filter);
        assert_eq!(values(&project, &sql), expected, "{sql}");
    }
    let joined =
        json!({"dimension": "customers.joined", "dateRange": ["2025-01-01", "2025-12-31"]});
    let cohorts = json!({"dimension": "customers.joined", "granularity": "month"});
    let sold = json!({"dimension": "sales.sold", "granularity": "day"});
    let one_day = json!({"dimension": "sales.sold", "dateRange": "2026-02-01"});
    for (dimensions, times, expected) in [
        (json!(["sales.booked"]), json!([joined]), EACH_DAY),
        (
            json!(["customers.joined", "sales.booked"]),
            json!([]),
            EACH_DAY,
        ),
        (json!([]), json!([cohorts, sold]), EACH_DAY),
        (json!(["customers.joined"]), json!([one_day]), "1110"),
        (json!(["sales.customer"]), json!([joined, one_day]), "1110"),
    ] {
        let order = json!({"sales.recent": "asc"});
        let query = json!({"measures": ["sales.recent"], "dimensions": dimensions, "timeDimensions": times, "order": order});
        assert_eq!(values(&project, &query.to_string()), expected, "{query}");
    }
}

#[test]
fn a_date_dimension_describes_and_picks_buckets() {
    for dialect in ["duckdb", "postgres", "datafusion"] {
        let project = shop(dialect);
        for (keys, measure, filter, expected) in [
            (
                "cal.day, cal.ym",
                "recent",
                "cal.day < '2026-02-04'",
                EACH_DAY,
            ),
            (
                "keyed.day, keyed.ym, keyed.is_weekend",
                "recent",
                "keyed.day < '2026-02-04'",
                EACH_DAY,
            ),
            ("booked, cal.is_weekend", "recent", "true", EACH_DAY),
            (
                "cal.day",
                "recent",
                "cal.ym = '2026-02'",
                "1110 11100 100000 110000 111000",
            ),
            (
                "keyed.day",
                "recent",
                "keyed.date_key BETWEEN 31 AND 33",
                FEBRUARY,
            ),
            (
                "booked",
                "recent",
                "cal.day BETWEEN '2026-02-01' AND '2026-02-03'",
                FEBRUARY,
            ),
            (
                "cal.day",
                "recent",
                "booked BETWEEN '2026-02-01' AND '2026-02-03'",
                FEBRUARY,
            ),
            (
                "date_trunc('month', cal.day), cal.ym",
                "so_far",
                "true",
                "111 111111",
            ),
            (
                "date_trunc('month', booked)",
                "so_far",
                "cal.ym = '2026-02'",
                "111111",
            ),
            (
                "date_trunc('month', booked)",
                "so_far",
                "cal.day >= '2026-02-02'",
                "111111",
            ),
            (
                "date_trunc('month', booked)",
                "so_far",
                "cal.workday",
                "11 110011",
            ),
            (
                "keyed.month_start, keyed.day",
                "recent",
                "sales.date_key BETWEEN 31 AND 33",
                FEBRUARY,
            ),
            (
                "sales.date_key, keyed.day",
                "recent",
                "keyed.day = '2026-02-01'",
                "1110",
            ),
            (
                "cal.day, extract(dow FROM booked)",
                "recent",
                "extract(doy FROM booked) = 32",
                "1110",
            ),
            (
                "cal.day",
                "recent",
                "booked > customers.joined AND cal.day = '2026-02-01'",
                "1110",
            ),
            (
                "customer",
                "closing",
                "cal.ym = '2026-01' AND amount < 50 OR cal.day = '2026-01-29'",
                "10",
            ),
        ] {
            let sql = select(keys, measure, filter);
            assert_eq!(values(&project, &sql), expected, "{dialect}: {sql}");
        }
        let time = json!({"dimension": "sales.booked", "dateRange": "2026-02-01"});
        let query = json!({"measures": ["sales.recent"], "dimensions": ["cal.day", "cal.ym"], "timeDimensions": [time]});
        assert_eq!(
            answer(&project, &query.to_string()),
            "2026-02-01,2026-02,1110",
            "{dialect}"
        );
        let days = json!({"dimension": "keyed.day", "granularity": "day"});
        let query = json!({"measures": ["sales.recent"], "timeDimensions": [days, time]});
        project.fails(
            &query_command(&query.to_string()),
            &["sales.booked would split"],
        );
        for (keys, filter, cause) in [
            ("customer", "cal.ym = '2026-02'", "cal.ym would split"),
            (
                "customer",
                "cal.month_start = '2026-02-01'",
                "cal.month_start would split",
            ),
            ("booked, keyed.ym", "true", "keyed.ym would split"),
            (
                "keyed.day",
                "booked >= '2026-02-01'",
                "sales.booked would split",
            ),
            ("keyed.day, booked", "true", "sales.booked would split"),
            (
                "keyed.ym",
                "booked >= '2026-02-01'",
                "sales.booked would split",
            ),
            (
                "cal.day",
                "cal.is_weekend OR amount = 1",
                "cal.is_weekend with sales.amount would split",
            ),
            ("cal.is_weekend", "true", "is not a run of whole days"),
            ("cal.ym", "NOT cal.is_weekend", "is not a run of whole days"),
            (
                "date_trunc('month', customers.joined), booked - customers.joined",
                "true",
                "one bucket of `booked`",
            ),
            (
                "date_trunc('month', cal.day), cal.is_weekend",
                "true",
                "changes within a bucket",
            ),
            (
                "date_trunc('month', cal.day)",
                "cal.date_key > 32",
                "changes within a bucket",
            ),
        ] {
            project.fails(&query_command(&select(keys, "so_far", filter)), &[cause]);
        }
    }
}

#[test]
fn the_periods_of_a_date_dimension_are_buckets() {
    for dialect in ["duckdb", "postgres", "datafusion"] {
        let project = shop(dialect);
        for (keys, measure, filter, expected) in [
            ("cal.ym", "so_far", "true", "111 111111"),
            (
                "cal.ym",
                "so_far",
                "customers.joined < '2026-01-01'",
                "111 111111",
            ),
            ("cal.ym", "so_far", "customers.joined > '2026-01-01'", ""),
            ("cal.ym", "so_far", "booked >= '2026-02-01'", "111111"),
            ("keyed.month_start", "so_far", "true", "111 111111"),
            (
                "date_trunc('month', cal.month_start)",
                "recent",
                "true",
                "111",
            ),
            (
                "cal.ym, customers.joined",
                "recent",
                "cal.day <= '2026-02-01'",
                "111 1110",
            ),
            ("sales.date_key", "recent", "sales.date_key < 34", EACH_DAY),
        ] {
            let sql = select(keys, measure, filter);
            assert_eq!(values(&project, &sql), expected, "{dialect}: {sql}");
        }
        let time = json!({"dimension": "cal.month_start", "granularity": "month", "dateRange": "2026-02-01"});
        let query = json!({"measures": ["sales.so_far", "sales.count"], "timeDimensions": [time]});
        assert_eq!(
            answer(&project, &query.to_string()),
            "2026-02-01,111111,3",
            "{dialect}"
        );
    }
}
