//! What the scripts cannot show: the wording and place of errors, the shape of plans, and the
//! `datafusion` dialect.

use arrow::datatypes::DataType;
use datafusion::physical_plan::displayable;

use super::Database;
use crate::dialect::Dialect;
use crate::dialect::Dialect::{DataFusion, DuckDb, Postgres};
use crate::functions::types::TIMESTAMP;

async fn shop(dialect: Dialect) -> Database {
    let mut database = Database::new(DuckDb);
    let orders = "SELECT 1 AS id, 10000000000 AS big, 9.50::DECIMAL(15,2) AS amount, \
        DATE '2024-01-01' AS day, 'fifty' AS note";
    database.define("orders", orders).await;
    database.tables.insert("broken".to_owned(), {
        let fields =
            ["a", "b"].map(|name| arrow::datatypes::Field::new(name, DataType::Null, true));
        let scan = datafusion::logical_expr::table_scan(
            Some("broken"),
            &arrow::datatypes::Schema::new(fields.to_vec()),
            None,
        );
        super::TablePlan::new(scan.unwrap().build().unwrap(), &[])
    });
    Database {
        dialect,
        ..database
    }
}

async fn physical_plan(database: &Database, sql: &str) -> String {
    let plan = database
        .state
        .create_physical_plan(&database.bind(sql).unwrap().plan)
        .await
        .unwrap();
    displayable(plan.as_ref()).indent(false).to_string()
}

#[tokio::test]
async fn all_wrong_names_are_reported_at_once() {
    let sql = "SELECT amout + 1, o.zzz,\n  x.id FROM orders AS o WHERE year(dya) > 0 AND id IN \
        (SELECT any_name FROM nosuch)";
    assert_eq!(
        shop(DuckDb).await.bind(sql).err().unwrap().to_string(),
        "unknown column `amout` (query:1:8); did you mean `amount`?\n\
         unknown column `o.zzz` (query:1:19); the columns are id, big, amount, day, note\n\
         unknown table or alias `x` (query:2:3); did you mean `o`?\n\
         unknown column `dya` (query:2:36); did you mean `day`?\n\
         unknown table `nosuch` (query:2:77)"
    );
}

#[tokio::test]
async fn faults_are_found_without_running_and_have_a_place() {
    let database = shop(DuckDb).await;
    for (select, expected) in [
        (
            "1, note + day",
            "cannot apply + to DATE and VARCHAR (query:1:11)",
        ),
        (
            "upper(id)",
            "the argument of upper must be VARCHAR, not INTEGER (query:1:8)",
        ),
        (
            "left(note)",
            "left cannot take (VARCHAR) (query:1:8); it takes (VARCHAR, BIGINT)",
        ),
        (
            "count(*), note",
            "the column `note` must be in GROUP BY or inside an aggregate (query:1:18)",
        ),
        ("day > 5", "cannot compare DATE with INTEGER (query:1:8)"),
        ("'soon'::DATE", "cannot convert 'soon' to DATE (query:1:8)"),
        ("id::BIT", "the type BIT is not supported (query:1:8)"),
        (
            "stats(id)",
            "the function `stats(INTEGER)` is unknown or not supported in the duckdb dialect \
             (query:1:8)",
        ),
        (
            "strftime(day, '%Y-%Q')",
            "the date format %Q is unknown or not supported (query:1:8)",
        ),
        (
            "regexp_matches(note, '(')",
            "cannot use the regular expression '(': unclosed group (query:1:8)",
        ),
    ] {
        let error = database
            .bind(&format!("SELECT {select} FROM orders"))
            .err()
            .unwrap()
            .to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[tokio::test]
async fn failures_at_run_time_name_the_values() {
    for (dialect, select, expected) in [
        (
            DuckDb,
            "big * big",
            "overflow in BIGINT multiplication: 10000000000 * 10000000000",
        ),
        (
            DataFusion,
            "big * big",
            "overflow in BIGINT multiplication: 10000000000 * 10000000000",
        ),
        (DuckDb, "note::INT", "cannot convert 'fifty' to INTEGER"),
        (
            DuckDb,
            "big::INT",
            "overflow: cannot convert 10000000000 to INTEGER",
        ),
        (Postgres, "id / 0", "division by zero"),
    ] {
        let error = shop(dialect)
            .await
            .answer(&format!("SELECT {select} FROM orders"))
            .await
            .unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

#[tokio::test]
async fn sums_never_wrap() {
    for (dialect, value) in [
        (DuckDb, "9".repeat(38)),
        (Postgres, "9".repeat(38)),
        (DataFusion, i64::MAX.to_string()),
    ] {
        for sum in [
            "sum(x) FROM t",
            "sum(x) FROM t GROUP BY k",
            "sum(x) OVER () FROM t",
        ] {
            let sql = format!("WITH t(k, x) AS (VALUES (1, {value}), (1, {value})) SELECT {sum}");
            let error = Database::new(dialect).answer(&sql).await.unwrap_err();
            assert!(
                error.to_string().starts_with("overflow in SUM"),
                "{sql}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn columns_of_unknown_type_fit_anywhere() {
    let sql = "SELECT a + 1, year(a - 1), upper(b), round(sum(a) / 2, 1), a.x[1], a || 'x', \
        coalesce(b, 'x') > 1, lag(a) OVER (ORDER BY b), CASE WHEN a THEN b END::DATE, a IN (1, 2), \
        unnest(b), b ->> 'k', median(a), date_trunc('day', a) + INTERVAL '1 day' FROM broken JOIN \
        orders ON a = id, unnest(b) AS u(n) WHERE b LIKE 'x%' AND a BETWEEN day AND day GROUP BY \
        a, b ORDER BY 1";
    for dialect in [DuckDb, Postgres] {
        let bound = shop(dialect).await.bind(sql).unwrap();
        assert_eq!(bound.plan.schema().field(0).data_type(), &DataType::Null);
    }
}

#[tokio::test]
async fn filters_compare_bare_columns_so_that_files_can_be_skipped() {
    let sql = "SELECT id FROM orders WHERE day < DATE '2024-01-01' + INTERVAL '1 year' \
        AND day > TIMESTAMP '2020-01-01 10:00:00' AND amount >= 0.06 - 0.01 AND big <> 5 \
        AND length(note) > 1";
    for dialect in [DuckDb, Postgres] {
        let plan = physical_plan(&shop(dialect).await, sql).await;
        assert!(
            !plan.contains("CAST(day") && !plan.contains("cast_to_TIMESTAMP"),
            "{plan}"
        );
        let open = plan.split("CASE").next().unwrap();
        assert!(
            [
                "day@3 < 2025-01-01",
                "day@3 > 2020-01-01",
                "amount@2 >= ",
                "big@1 != 5"
            ]
            .iter()
            .all(|test| open.contains(test)),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn joins_on_equal_keys_are_hash_joins() {
    let database = shop(DuckDb).await;
    for sql in [
        "SELECT 1 FROM orders AS a, orders AS b WHERE a.id = b.big",
        "SELECT id FROM orders FULL JOIN orders AS b USING (id)",
        "SELECT (SELECT note FROM orders WHERE id = a.id ORDER BY day LIMIT 1) FROM orders AS a",
        "SELECT id FROM orders AS a WHERE id = 2 OR EXISTS (SELECT 1 FROM orders WHERE id = a.id)",
        "SELECT id FROM orders EXCEPT SELECT big FROM orders",
    ] {
        let plan = physical_plan(&database, sql).await;
        assert!(
            plan.contains("HashJoinExec")
                && !plan.contains("NestedLoop")
                && !plan.contains("CrossJoin"),
            "{sql}\n{plan}"
        );
    }
}

#[tokio::test]
async fn the_clock_is_the_one_supplied() {
    for dialect in [DuckDb, Postgres, DataFusion] {
        let database = Database::new(dialect);
        let sql = "SELECT now(), current_date";
        assert_eq!(
            database.answer(sql).await.unwrap(),
            ["2026-01-04 05:06:07+00 | 2026-01-04"]
        );
        assert!(
            database.bind(sql).unwrap().clock != crate::binder::ClockDependence::Unread
                && database.bind("SELECT 1").unwrap().clock
                    == crate::binder::ClockDependence::Unread
        );
    }
}

#[tokio::test]
async fn the_datafusion_dialect_is_the_engines_own_in_microseconds() {
    let database = shop(DataFusion).await;
    let sql = "SELECT 7 / 2 AS half, sum(amount * 2) AS twice, count(*) AS n FROM orders, \
        generate_series(1, 2) GROUP BY -id -- names";
    assert_eq!(
        database.answer(sql).await.unwrap(),
        ["half | twice | n", "3 | 38.00 | 2"]
    );
    let sql = "SELECT TIMESTAMP '9999-12-31 23:59:59', day < TIMESTAMP '9999-01-01', \
        DATE '9999-12-31' > TIMESTAMP '2024-01-01' FROM orders";
    assert_eq!(
        database.answer(sql).await.unwrap(),
        ["9999-12-31 23:59:59 | true | true"]
    );
    assert_eq!(
        database
            .bind(sql)
            .unwrap()
            .plan
            .schema()
            .field(0)
            .data_type(),
        &TIMESTAMP
    );
    assert_eq!(
        database
            .bind("SELECT 1 FROM nosuch")
            .err()
            .unwrap()
            .to_string(),
        "unknown table `nosuch` (query:1:15)"
    );
}

#[tokio::test]
async fn a_random_value_is_drawn_once_for_each_use() {
    let sql = "SELECT count(*) FILTER (WHERE coalesce(nullif(floor(random() * 2), 1), 7) NOT IN \
        (0, 7)), count(*) FILTER (WHERE CASE floor(random() * 2) WHEN 0 THEN 1 WHEN 1 THEN 1 END \
        IS NULL), count(DISTINCT uuid()) FROM range(500)";
    assert_eq!(
        Database::new(DuckDb).answer(sql).await.unwrap(),
        ["0 | 0 | 500"]
    );
}

#[tokio::test]
async fn a_key_that_each_side_of_an_or_repeats_is_the_key_of_the_join() {
    let mut database = Database::new(DuckDb);
    let rows = "FROM (VALUES (1, 1, 'a'), (2, 5, 'b'), (3, NULL, 'c'), (NULL, 1, NULL), (4, 9, 'd')) \
        AS t(k, v, s)";
    database.define("t", rows).await;
    let low = "a.v IN (1, 2, 3, 4)";
    let high = "a.v IN (5, 6, 7, 8) AND b.k > 1";
    for (join, count) in [
        (
            format!(", t AS b WHERE a.k = b.k AND {low} OR a.k = b.k AND {high}"),
            "2",
        ),
        (
            format!("JOIN t AS b ON {low} AND a.k = b.k OR {high} AND b.k = a.k"),
            "2",
        ),
        (
            format!("LEFT JOIN t AS b ON a.k = b.k AND {low} OR a.k = b.k AND {high}"),
            "2",
        ),
        (
            format!("JOIN t AS b ON a.k = b.k AND {low} OR a.k = b.k AND {high} OR a.k = b.k"),
            "4",
        ),
        (
            format!(
                "JOIN t AS b ON upper(a.s) = upper(b.s) AND {low} OR upper(a.s) = upper(b.s) AND {high}"
            ),
            "2",
        ),
    ] {
        let sql = format!("SELECT count(b.k) FROM t AS a {join}");
        assert_eq!(database.answer(&sql).await.unwrap(), [count], "{sql}");
        assert!(
            physical_plan(&database, &sql)
                .await
                .contains("HashJoinExec"),
            "{sql}"
        );
    }
}

#[tokio::test]
async fn a_repeated_key_that_may_fail_stays_behind_its_tests() {
    let mut database = Database::new(DuckDb);
    let rows = "FROM (VALUES (1, 1, '1'), (2, 5, '2'), (3, 9, 'x')) AS t(k, v, s)";
    database.define("t", rows).await;
    let sql = "SELECT count(*) FROM t AS a, t AS b \
        WHERE a.v IN (1, 2, 3, 4) AND a.s::INT = b.k OR a.v IN (5, 6, 7, 8) AND a.s::INT = b.k";
    assert_eq!(database.answer(sql).await.unwrap(), ["2"]);
}
