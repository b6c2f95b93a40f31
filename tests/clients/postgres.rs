//! The Postgres wire.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use super::{MARKUP, python};
use crate::children;
use crate::project::{Ended, Project};
use crate::server::Server;

const TYPED: &str = r#"SELECT true AS flag, (-3)::TINYINT AS small, 18446744073709551615::UBIGINT AS huge,
  '-12345678901234567890123456789.00012'::DECIMAL(38, 9) AS exact, 0.000005::DECIMAL(8, 8) AS tiny, 0.1::DOUBLE AS ratio,
  'it''s \ é' AS words, '\x00\xFF'::BLOB AS raw, DATE '1969-12-31' AS day, TIME '01:02:03.000004' AS clock,
  TIMESTAMP '2026-01-02 03:04:05.000006' AS moment, TIMESTAMPTZ '2026-01-02 05:04:05+02' AS instant,
  INTERVAL '2 days 3 seconds' AS span, [1, NULL, 3] AS numbers, ['a b', 'q"', 'NULL'] AS texts, {'a': 1, 'b': 'x'} AS pair,
  NULL::DATE AS nothing"#;

/// With the URL that a client needs.
fn served(api: &str) -> (Project, Server, String) {
    let project = Project::of("store");
    project.write(
        "config.yaml",
        format!(
            "{}api: {{token: open-sesame, {api}}}\n",
            project.read("config.yaml")
        ),
    );
    let header = format!(
        "kind FULL, description '{MARKUP}', column_descriptions (exact = 'Isn''t <b>rounded</b>')"
    );
    project.write(
        "models/typed.sql",
        format!("MODEL (name other.typed, {header});\n{TYPED}"),
    );
    project.ok("plan --auto-apply @2026-01-10");
    let server = Server::start(&project, "--pg-port 0 --workers 1");
    let url = server
        .postgres
        .clone()
        .unwrap()
        .replace("//", "//reader:open-sesame@");
    (project, server, url)
}

fn psql(url: &str, command: &str) -> Ended {
    Ended::of(
        children::command("psql")
            .args(["-XAtw", url, "-c", command])
            .env("LC_ALL", "C.UTF-8"),
    )
}

fn drivers(check: &str, api: &str) {
    let (project, _server, url) = served(api);
    python(&project, "postgres.py", &[check, &url]);
}

#[test]
#[ignore = "needs psql"]
fn psql_lists_and_describes_the_models() {
    let (_project, _server, url) = served("");
    let lines = |command: &str| {
        let ended = psql(&url, command);
        assert_eq!(
            (ended.status, ended.err.as_str()),
            (Some(0), ""),
            "{command}"
        );
        ended
            .out
            .lines()
            .map(|line| line.trim_end_matches('|').to_owned())
            .collect::<Vec<_>>()
    };
    let tables = [
        "other|typed",
        "store|customers",
        "store|lines",
        "store|orders",
        "store|refunds",
    ];
    assert_eq!(
        lines(r"\dt"),
        tables.map(|table| format!("{table}|table|reader"))
    );
    assert!(lines(r"\d").contains(&"public|orders|view|reader".to_owned()));
    let columns = [
        "id|bigint",
        "customer_id|bigint",
        "status|text",
        "amount|bigint",
        "placed_at|timestamp without time zone",
    ];
    assert_eq!(lines(r"\d store.orders"), columns);
    assert!(lines(r"\d+ typed")[3].starts_with("exact|numeric(38,9)|"));
    assert!(lines(r"\dt+ other.*")[0].ends_with(MARKUP));
    assert_eq!(
        lines(r"\dn"),
        ["other|reader", "public|reader", "store|reader"]
    );
    assert!(lines(r"\l")[0].starts_with("vulcan|reader|UTF8"));
    assert_eq!(
        lines("SELECT 7 / 2; SELECT flag, numbers, span FROM typed"),
        ["3", "t|{1,NULL,3}|2 days 00:00:03"]
    );
    assert_eq!(
        lines("SELECT status, MEASURE(revenue) FROM orders GROUP BY 1 ORDER BY 1"),
        ["open|200", "paid|1300"]
    );
}

#[test]
#[ignore = "needs psql"]
fn what_other_tools_ask_of_the_catalog_is_answered() {
    let (_project, _server, url) = served("");
    let described = "SELECT col_description(format('%I.%I', table_schema, table_name)::regclass::oid, ordinal_position)
        FROM information_schema.columns WHERE column_name = 'exact'";
    for (sql, answer) in [
        (described, "Isn't <b>rounded</b>"),
        (
            "SELECT count(*) FROM pg_catalog.pg_get_keywords() WHERE word = 'select'",
            "1",
        ),
        (
            "SELECT '2026-01-20 +02'::date, '2026-01-20 +02'::timestamptz",
            "2026-01-20|2026-01-19 22:00:00+00",
        ),
        ("SHOW ALL", "max_index_keys|32"),
    ] {
        let said = psql(&url, sql).text();
        assert!(said.lines().any(|line| line == answer), "{sql}\n{said}");
    }
}

/// `/` and `~` mean other things in the two dialects.
#[test]
#[ignore = "needs psql"]
fn a_semantic_query_means_what_postgres_would_and_its_definitions_what_duckdb_does() {
    let project = Project::empty();
    let rows = r#"FROM (VALUES (1, 'it''s', DATE '2026-01-01'), (2, 'its', DATE '2026-01-02'), (4, NULL, DATE '2026-01-03')) t("Num", word, day)"#;
    project.write(
        "models/a.sql",
        format!("MODEL (name x.a, kind FULL); {rows}"),
    );
    project.write(
        "models/b.sql",
        "MODEL (name x.b, kind FULL); FROM (VALUES (1), (1), (2), (4)) t(n)",
    );
    let definitions = r#"semantic_models:
  x.b: {}
  x.a:
    measures:
      halves: {type: sum, expression: "{a.num} / 2"}
      some_halves: {type: sum, expression: "{a.num} // 2", filters: ["{a.num} / 2 > 0"]}
      mean: {type: number, expression: "count({a.word}) / count(*) * 3"}
      so_far: {type: count, rolling_window: {trailing: unbounded}}
    segments:
      exact: {expression: "{a.word} ~ 'it''s|t'"}
    joins:
      b: {type: one_to_many, expression: "{a.num} / 8 = {b.n} / 8"}
"#;
    project.write("semantics/a.yml", definitions);
    project.ok("plan --auto-apply");
    let server = Server::start(&project, "--pg-port 0");
    for (sql, answer) in [
        (
            "SELECT MEASURE(halves), sum(num / 2), MEASURE(mean), count(word) / count(*) FROM a",
            "3.5|3|2|0",
        ),
        ("SELECT num FROM a WHERE word ~ 't' AND NOT exact", "2"),
        (
            "SELECT exact, count(*) FROM a GROUP BY 1 ORDER BY 1 DESC",
            "|1 t|1 f|1",
        ),
        (
            "SELECT n / 2, MEASURE(halves), MEASURE(some_halves) FROM a, b GROUP BY 1 ORDER BY 1",
            "0|0.5|0 1|1|1 2|2|2",
        ),
        ("SELECT count(*) FROM (SELECT num FROM a, b) AS joined", "4"),
        (
            "SELECT to_char(day, 'DD') FROM public.a WHERE public.a.day >= to_date('03.01.26', 'DD.MM.YY')",
            "03",
        ),
        (
            "SELECT date_trunc('day', day)::date, 2 ^ MEASURE(so_far) FROM a GROUP BY date_trunc('day', day) ORDER BY 1 DESC LIMIT 1",
            "2026-01-03|8",
        ),
    ] {
        assert_eq!(
            psql(server.postgres.as_ref().unwrap(), sql)
                .text()
                .trim()
                .replace('\n', " "),
            answer,
            "{sql}"
        );
    }
}

#[test]
#[ignore = "needs psql"]
fn the_token_is_the_password_and_the_timeout_holds() {
    let (_project, _server, url) = served("timeout: 1 second");
    assert!(
        psql(&url.replace("open-sesame", "open-barley"), "SELECT 1")
            .err
            .contains("api.token")
    );
    assert!(
        psql(&url.replace(":open-sesame", ""), "SELECT 1")
            .err
            .contains("no password supplied")
    );
    let endless = "SELECT count(*) FROM generate_series(1, 1000000000000) AS n WHERE n % 7 = 9";
    assert!(
        psql(&url, endless)
            .err
            .contains("longer than the limit of 1s")
    );
}

#[test]
fn a_query_after_a_failed_login_is_not_run() {
    let (project, server, _) = served("");
    let address = server.postgres.as_ref().unwrap().split('/').nth(2).unwrap();
    let message =
        |tag: &[u8], body: &[u8]| [tag, &(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let mut socket = TcpStream::connect(address).unwrap();
    let sent = [
        message(b"", b"\0\x03\0\0user\0x\0\0"),
        message(b"p", b"OTHER\0\0\0\0\0"),
        message(b"Q", b"SELECT 1\0"),
    ];
    socket
        .write_all(&sent.concat())
        .and_then(|()| socket.shutdown(Shutdown::Write))
        .unwrap();
    let mut answer = Vec::new();
    _ = socket.read_to_end(&mut answer);
    assert!(String::from_utf8_lossy(&answer).contains("SCRAM-SHA-256"));
    assert_eq!(
        project.rows("SELECT count(*) FROM vulcan._query_requests"),
        ["0"]
    );
}

#[test]
#[ignore = "needs psql"]
fn each_query_sees_one_commit_while_plans_are_applied() {
    let project = Project::empty();
    project.write("models/a.sql", "MODEL (name x.a, kind FULL); SELECT 0 AS n");
    project.write(
        "models/b.sql",
        "MODEL (name x.b, kind FULL); SELECT n FROM x.a",
    );
    project.ok("plan --auto-apply");
    let server = Server::start(&project, "--pg-port 0");
    let read = || {
        psql(
            server.postgres.as_ref().unwrap(),
            "SELECT a.n, b.n FROM x.a, x.b",
        )
        .text()
    };
    std::thread::scope(|scope| {
        let plans = scope.spawn(|| {
            for n in 1..=5 {
                project.edit("models/a.sql", &format!("{} AS", n - 1), &format!("{n} AS"));
                project.ok("plan --auto-apply");
            }
        });
        while !plans.is_finished() {
            let row = read();
            assert!(
                row.trim().split_once('|').is_some_and(|(a, b)| a == b),
                "{row}"
            );
        }
    });
    assert_eq!(read(), "5|5\n");
}

#[test]
#[ignore = "needs Python"]
fn values_keep_every_digit_as_text_and_in_binary() {
    drivers("values_keep_every_digit_as_text_and_in_binary", "");
}

#[test]
#[ignore = "needs Python"]
fn parameters_are_bound_and_never_read_as_sql() {
    drivers("parameters_are_bound_and_never_read_as_sql", "");
}

#[test]
#[ignore = "needs Python"]
fn sqlalchemy_reflects_the_models() {
    drivers("sqlalchemy_reflects_the_models", "");
}

#[test]
#[ignore = "needs Python"]
fn it_is_read_only_and_keeps_the_limits() {
    drivers(
        "it_is_read_only_and_keeps_the_limits",
        "max_rows: 100, timeout: 1 day",
    );
}
