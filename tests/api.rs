//! The query API, driven over HTTP while other processes plan and run.

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::project::Project;
use crate::server::{Server, eventually};
use crate::unattended::terminate;

/// Would take days.
const ENDLESS: &str =
    "SELECT count(*) FROM range(1000000) a(x), range(10000000000) b(y) WHERE x + y < 0";

fn store(api: &str) -> Project {
    let project = Project::of("store");
    project.write(
        "config.yaml",
        format!("{}api: {{{api}}}\n", project.read("config.yaml")),
    );
    project.ok("plan --auto-apply @2026-01-04");
    project
}

fn revenue() -> Value {
    json!({"measures": ["orders.revenue"]})
}

fn metric(server: &Server, name: &str) -> String {
    let text = server.get("/metrics").text();
    text.lines()
        .find(|line| line.starts_with(&format!("vulcan_{name}{{")))
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn a_result_comes_in_every_format() {
    let project = store("");
    let server = Server::start(&project, "");
    let filter = json!({"member": "customers.name", "operator": "notEquals", "values": ["secret"]});
    let statement =
        server.ask(&json!({"measures": ["orders.revenue"], "dimensions": ["customers.name"], "filters": [filter]}));
    assert_eq!(
        (&statement["strategy"], &statement["params"]),
        (&json!("execute"), &json!({"1": "secret"}))
    );
    assert!(!statement["sql"].as_str().unwrap().contains("secret"));
    assert_eq!(server.ended(&statement)["row_count"], 2);

    let page = server
        .result(
            &statement,
            "format=json&offset=1&limit=5&columns=revenue,customers.name",
        )
        .json(200);
    assert_eq!(
        [&page["cols"], &page["rows"], &page["row_count"]],
        [
            &json!(["revenue", "name"]),
            &json!([[300, "ann"]]),
            &json!(1)
        ]
    );
    assert_eq!(page["types"][1], json!({"name": "name", "type": "VARCHAR"}));
    assert_eq!(
        server.result(&statement, "format=csv").text(),
        "name,revenue\n'=1+1,400\nann,300\n"
    );
    assert_eq!(
        server
            .result(&statement, "format=csv&raw=true&limit=1")
            .text(),
        "name,revenue\n=1+1,400\n"
    );
    let path = statement["_links"]["result"]["href"].as_str().unwrap();
    let accepting = |kind| server.send(&format!("GET {path}"), &[("accept", kind)], "");
    assert!(
        accepting("text/csv;q=0.5, application/yaml, */*")
            .text()
            .ends_with("rows:\n- [\"=1+1\", 400]\n- [\"ann\", 300]\n")
    );
    assert_eq!(
        [
            accepting("image/png").status,
            server.result(&statement, "format=json&columns=nope").status
        ],
        [406, 400]
    );

    let redirect = server.get(path);
    let url = redirect.headers["location"].to_str().unwrap();
    project.write("got.parquet", server.get(url).body);
    assert_eq!(
        (
            redirect.status,
            project.rows("SELECT sum(revenue) FROM 'got.parquet'")
        ),
        (307, vec!["700".to_owned()])
    );
    assert_eq!(
        server.get(&url.replace("expires=1", "expires=2")).status,
        403
    );

    let typed = json!({"sql": "SELECT $1 - 1 AS n, 12345678901234567890.5 AS d, min(placed_at) AS t, [$2] AS l FROM store.orders", "params": [-1, "'"]});
    let text = server
        .result(
            &server.post("query/statement", &typed).json(202),
            "format=json",
        )
        .text();
    assert!(
        text.contains(r#"[-2, 12345678901234567890.5, "2026-01-01T10:00:00", ["'"]]"#),
        "{text}"
    );
    let semantic = server
        .post(
            "query/semantic/sql",
            &json!({"sql": "SELECT measure(units) FROM lines", "ttl": 300}),
        )
        .json(202);
    assert_eq!(server.rows(&semantic), json!([[20]]));
}

#[test]
fn the_cache_follows_every_run_plan_and_revert_of_another_process() {
    let project = store("");
    let server = Server::start(&project, "");
    let answers = |strategies: [&str; 2], total: i64| {
        let [orders, lines] =
            [revenue(), json!({"measures": ["lines.units"]})].map(|query| server.ask(&query));
        assert_eq!([&orders["strategy"], &lines["strategy"]], strategies);
        assert_eq!(
            [server.rows(&orders), server.rows(&lines)],
            [json!([[total]]), json!([[20]])]
        );
    };
    answers(["execute", "execute"], 700);
    answers(["from_cache", "from_cache"], 700);
    project.ok("run @2026-01-05");
    let retired = "SELECT depends_on, invalidated_by_run_id FROM _query_fingerprints ORDER BY 1";
    assert_eq!(
        project.rows(retired),
        ["[store.lines],", "[store.orders],2"]
    );
    answers(["execute", "from_cache"], 1500);
    project.edit("models/orders.sql", "amount,", "amount * 2 AS amount,");
    project.ok("plan dev --auto-apply @2026-01-05");
    answers(["from_cache", "from_cache"], 1500);
    project.ok("plan --auto-apply @2026-01-05");
    answers(["execute", "from_cache"], 3000);
    project.ok("revert --auto-apply");
    answers(["execute", "from_cache"], 1500);
    project.edit(
        "semantics/store.yml",
        "revenue: {type: sum",
        "revenue: {type: max",
    );
    project.ok("plan --auto-apply --select-model store.orders @2026-01-05");
    answers(["execute", "from_cache"], 1600);
    assert_eq!(
        server.ask(&json!({"measures": ["orders.revenue"], "renewQuery": true}))["strategy"],
        "execute"
    );
}

#[test]
fn what_reads_the_clock_chance_or_a_file_is_not_served_past_its_truth() {
    let project = store("");
    project.write(
        "models/live.sql",
        "MODEL (name store.live); SELECT n FROM read_csv('live.csv')",
    );
    project.write(
        "models/clock.sql",
        "MODEL (name store.clock); SELECT @execution_ts AS n",
    );
    project.write("live.csv", "n\n1\n");
    project.age("live.csv");
    project.ok("plan --auto-apply @2026-01-04");
    let server = Server::start(&project, "");
    let second_time = |sql: &str| {
        assert_eq!(server.ended(&server.sql(sql))["status"], "SUCCESS");
        server.sql(sql)["strategy"].take()
    };
    for sql in [
        "SELECT now()",
        "SELECT (SELECT random())",
        "SELECT * FROM store.clock",
    ] {
        assert_eq!(second_time(sql), "execute", "{sql}");
    }
    assert_eq!(second_time("SELECT * FROM store.live"), "from_cache");
    for n in [2, 3] {
        project.replace_keeping_time("live.csv", &format!("n\n{n}\n"));
        assert_eq!(
            server.rows(&server.sql("SELECT * FROM store.live")),
            json!([[n]])
        );
    }
    project.write("live.csv", "n\n3\n");
    assert_eq!(
        server.sql("SELECT * FROM store.live")["strategy"],
        "from_cache"
    );
}

#[test]
fn readers_see_whole_commits_while_a_run_goes_on() {
    let project = crate::processes::days();
    project.ok("plan --auto-apply @2026-01-02");
    let server = Server::start(&project, "");
    let (mut run, lines) = crate::processes::start(&project, "run @2026-04-11", 1);
    std::thread::spawn(|| lines.count());
    let mut seen = 0;
    loop {
        let is_over = run.try_wait().unwrap().is_some();
        let rows = server.rows(&server.sql("SELECT count(*), count(DISTINCT d) FROM x.days"));
        let days = rows[0][1].as_i64().unwrap();
        assert!(
            rows[0][0] == days * 100 && days >= std::mem::replace(&mut seen, days),
            "{rows}"
        );
        if is_over {
            break;
        }
    }
    assert_eq!(seen, 100);
}

#[test]
fn identical_queries_execute_once_and_every_request_is_logged() {
    let project = store("");
    let server = Server::start(&project, "");
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(20)
        .build()
        .unwrap();
    let all: Vec<Value> = pool.install(|| {
        (0..40)
            .into_par_iter()
            .map(|_| server.ask(&revenue()))
            .collect()
    });
    assert!(
        all.iter()
            .all(|statement| server.rows(statement) == json!([[700]]))
    );
    let logged = "SELECT count(*), count_if(strategy = 'execute'), count(DISTINCT result_id), min(execution_status) FROM _query_requests";
    assert_eq!(project.rows(logged), ["40,1,1,SUCCESS"]);
    assert_eq!(
        project.rows("SELECT row_count FROM vulcan._query_results"),
        ["1"]
    );
}

#[test]
fn cancelling_stops_the_work_with_its_last_rider_and_a_full_queue_refuses() {
    let project = store("max_queue: 1");
    let server = Server::start(&project, "--workers 1");
    let cancel = |statement: &Value| {
        server.send(
            &format!(
                "DELETE query/statement/{}",
                statement["id"].as_str().unwrap()
            ),
            &[],
            "",
        )
    };
    let first = server.until(&server.sql(ENDLESS), "IN_PROGRESS");
    let second = server.sql(&ENDLESS.replace("SELECT", "select "));
    let queued = server.ask(&revenue());
    assert_eq!(
        [
            &second["strategy"],
            &second["status"],
            &second["primary"]["request_id"]
        ],
        [&json!("await_primary"), &first["status"], &first["id"]]
    );
    assert_eq!(
        (
            &queued["status"],
            server
                .post("query/statement", &json!({"sql": "SELECT 1"}))
                .status
        ),
        (&json!("QUEUED"), 503)
    );
    assert_eq!(
        server
            .get(&format!(
                "query/statement/{}/result",
                first["id"].as_str().unwrap()
            ))
            .status,
        400
    );

    assert_eq!(cancel(&first).json(200)["status"], "CANCELLED");
    assert_eq!(
        (
            server.until(&second, "IN_PROGRESS")["error"].take(),
            metric(&server, "queries_running")
        ),
        (Value::Null, "1".to_owned())
    );
    cancel(&second).json(200);
    assert_eq!(
        server.rows(&queued),
        json!([[700]]),
        "the one worker is free again"
    );
    assert_eq!(
        [
            cancel(&queued).status,
            cancel(&json!({"id": "nope"})).status
        ],
        [409, 404]
    );
    assert_eq!(
        server.sql(ENDLESS)["strategy"],
        "execute",
        "a cancellation is no failure to remember"
    );
}

#[test]
fn limits_fail_the_query_and_the_failure_is_remembered() {
    let project = store("timeout: 1 second, max_rows: 5");
    let server = Server::start(&project, "");
    for (sql, cause) in [
        (ENDLESS, "longer than the limit"),
        ("SELECT * FROM store.lines", "more than the limit of 5 rows"),
        (
            "SELECT max(length(repeat('x', 1000000 + n))) FROM range(5000) t(n)",
            "64 MiB",
        ),
        (
            "SELECT levenshtein(repeat('a', 30000 + n), repeat('b', 30000)) FROM range(5) t(n)",
            "too long to compare",
        ),
    ] {
        let failed = server.ended(&server.sql(sql));
        assert!(
            failed["error"]
                .as_str()
                .is_some_and(|error| error.contains(cause)),
            "{failed}"
        );
    }
    let body = json!({"sql": "SELECT * FROM store.lines"});
    let [remembered, retried] = ["", "?retry_on_recent_failure=True"].map(|flag| {
        server
            .post(&format!("query/statement{flag}"), &body)
            .json(202)
    });
    assert_eq!(
        [
            &remembered["status"],
            &remembered["strategy"],
            &retried["strategy"]
        ],
        ["FAILED", "from_cache", "execute"]
    );
    assert_eq!(server.rows(&server.ask(&revenue())), json!([[700]]));
}

#[test]
fn a_client_reads_the_applied_models_and_nothing_else() {
    let project = store("");
    project.write(
        "config.yaml",
        project.read("config.yaml") + "before_all: ['CREATE TABLE IF NOT EXISTS notes (n INT)']\n",
    );
    project.ok("plan --auto-apply @2026-01-04");
    project.ok("plan dev --auto-apply @2026-01-04");
    let server = Server::start(&project, "");
    let deep = format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000));
    let long = format!("SELECT 1{}", "+1".repeat(100_000));
    for sql in [
        "DROP TABLE store.orders",
        "COPY store.orders TO 'out.csv'",
        "SELECT 1; DELETE FROM store.orders",
        "SELECT * INTO made FROM store.orders",
        "SELECT * FROM read_csv('seeds/lines.csv')",
        "SELECT (SELECT count(*) FROM 'seeds/lines.csv')",
        "SELECT * FROM vulcan._runs",
        "SELECT * FROM _query_requests",
        "SELECT * FROM store__dev.orders",
        "SELECT * FROM notes",
        &deep,
        &long,
    ] {
        for route in ["query/statement", "query/semantic/sql"] {
            assert_eq!(
                server.post(route, &json!({"sql": sql})).status,
                400,
                "{route}: {sql:.60}"
            );
        }
    }
    let unknown = server
        .post(
            "query/semantic/rest",
            &json!({"query": {"measures": ["orders.nope"]}}),
        )
        .json(400);
    assert_eq!(unknown["member"], "orders.nope");
    for (body, status) in [
        ("[".repeat(100_000), 400),
        (" ".repeat((1 << 20) + 1), 413),
        (json!({"query": revenue(), "ttl": 0}).to_string(), 400),
    ] {
        assert!(
            server
                .send("POST query/semantic/rest", &[], &body)
                .json(status)["detail"]
                .is_string()
        );
    }
    assert!(server.get("nowhere").json(404)["detail"].is_string());
    assert_eq!(project.rows("SELECT count(*) FROM _query_requests"), ["0"]);
}

#[test]
fn hosts_origins_and_tokens_are_checked() {
    let project = store("");
    assert!(
        project
            .call("api --host 0.0.0.0 --port 0")
            .err
            .contains("needs a token")
    );
    let server = Server::start(&project, "");
    let status = |header| server.send("GET meta", &[header], "").status;
    let headers = [
        ("host", "other.example"),
        ("origin", "http://other.example"),
        ("origin", "null"),
        ("host", "localhost:1"),
        ("origin", &server.url),
    ];
    assert_eq!(headers.map(status), [403, 403, 403, 200, 200]);
    assert!(
        project
            .call("api --port 0")
            .err
            .contains("is serving `prod` already")
    );
    drop(server);

    project.edit(
        "config.yaml",
        "api: {",
        "api: {token: hunter2hunter2, allowed_hosts: [data.example]",
    );
    let server = Server::start(&project, "");
    let right = ("authorization", "Bearer hunter2hunter2");
    let status = |headers: &[_]| server.send("GET meta", headers, "").status;
    assert_eq!(
        [
            status(&[]),
            status(&[("authorization", "Bearer hunter2")]),
            status(&[right, ("host", "data.example")])
        ],
        [401, 401, 200]
    );
    assert_eq!(
        [
            "/livez",
            "/readyz",
            "/metrics",
            "results/x.parquet?expires=9999999999&signature=00"
        ]
        .map(|path| server.get(path).status),
        [200, 200, 401, 403]
    );
}

#[test]
fn records_outlast_the_server_and_the_janitor_bounds_them() {
    let project = store("max_requests: 2");
    let server = Server::start(&project, "");
    let done = server.ended(&server.ask(&revenue()));
    let cut_off = server.until(&server.sql(ENDLESS), "IN_PROGRESS");
    drop(server);

    let mut server = Server::start(&project, "");
    assert_eq!(server.rows(&done), json!([[700]]));
    assert!(
        server.ended(&cut_off)["error_message"]
            .as_str()
            .unwrap()
            .contains("the server stopped")
    );
    assert_eq!(server.ask(&revenue())["strategy"], "from_cache");
    project.ok("janitor");
    assert_eq!(
        project.rows("SELECT strategy FROM _query_requests ORDER BY submitted_ts"),
        ["execute", "from_cache"]
    );
    project.ok("janitor --ignore-ttl");
    assert_eq!(project.rows("SELECT count(*) FROM (SELECT result_id FROM _query_results UNION ALL SELECT result_id FROM _query_fingerprints)"), ["0"]);
    // The empty file of the query that was cut off could as well be one that is being written.
    let mut files = std::fs::read_dir(project.path(".vulcan/warehouse/results"))
        .unwrap()
        .flatten();
    assert!(files.all(|file| file.metadata().unwrap().len() == 0));
    assert_eq!(server.rows(&server.ask(&revenue())), json!([[700]]));

    server.sql(ENDLESS);
    assert_eq!(terminate(&mut server.child), Some(0));
    assert_eq!(
        project.rows("SELECT count(*) FROM _query_requests WHERE execution_status = 'FAILED'"),
        ["1"]
    );
    project.ok("destroy --yes");
    assert!(project.parquet_files().is_empty());
}

#[test]
fn perspectives_follow_the_data_if_they_are_to() {
    let project = store("");
    let server = Server::start(&project, "");
    let save = |name: &str, auto_refresh: bool| {
        server.post(
            "perspectives/",
            &json!({"name": name, "statement_id": server.ask(&revenue())["id"], "auto_refresh": auto_refresh}),
        )
    };
    assert_eq!(save("Live Revenue", true).json(201)["slug"], "live-revenue");
    assert_eq!(
        [save("frozen", false).status, save("frozen", false).status],
        [201, 409]
    );
    let rows = |path: &str| {
        server
            .get(&format!("perspectives/{path}format=json"))
            .json(200)["rows"]
            .take()
    };

    project.ok("run @2026-01-05");
    eventually(|| {
        (server.get("perspectives/live-revenue").json(200)["is_stale"] == false).then_some(())
    });
    project.ok("janitor --ignore-ttl");
    assert_eq!(
        [rows("live-revenue/result?"), rows("frozen/result?")],
        [json!([[1500]]), json!([[700]])]
    );
    assert_eq!(rows("frozen/result?refresh=true&"), json!([[1500]]));

    assert_eq!(
        server
            .send("PUT perspectives/frozen", &[], r#"{"is_public": true}"#)
            .json(201)["name"],
        "frozen"
    );
    assert_eq!(
        server.get("perspectives?is_public=true").json(200)["items"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        server.send("DELETE perspectives/frozen", &[], "").status,
        204
    );
    assert_eq!(server.get("perspectives/frozen").status, 404);
    assert_eq!(
        project.rows("SELECT slug, depends_on FROM _query_perspective"),
        ["live-revenue,[store.orders]"]
    );
}

#[test]
fn the_server_describes_the_product_and_can_keep_it_fresh() {
    let project = Project::of("store");
    let server = Server::start(&project, "");
    assert_eq!(
        ["/livez", "/readyz"].map(|path| server.get(path).status),
        [200, 503]
    );
    project.write(
        "checks/orders.yml",
        "checks:\n  store.orders:\n    accuracy:\n      - sum(amount) < 1000\n",
    );
    project.ok("plan --auto-apply @2026-01-04");
    let meta = server.get("meta").json(200);
    let fields = meta["models"][0]["fields"]
        .as_array()
        .unwrap()
        .iter()
        .map(|field| field["name"].as_str().unwrap());
    assert_eq!(
        fields.collect::<Vec<_>>(),
        ["id", "name", "region", "count", "total_credit"]
    );
    assert_eq!(
        [
            &meta["product"]["name"],
            &meta["metrics"][0]["measure"]["field_name"]
        ],
        ["store", "revenue"]
    );
    assert!(
        server.get("/openapi.json").json(200)["paths"]["/api/v1/query/semantic/rest"]["post"]
            .is_object()
    );
    drop(server);

    let server = Server::start(&project, "--schedule");
    let runs = "activity/timeline?action=run&model_name=store.orders";
    let run = eventually(|| {
        Some(server.get(runs).json(200)["events"].get(0)?.clone())
            .filter(|run| run["success"] == true)
    });
    assert_eq!(server.rows(&server.ask(&revenue())), json!([[1500]]));
    let detail = server
        .get(run["_links"]["self"]["href"].as_str().unwrap())
        .json(200);
    assert_eq!(
        [
            &detail["models_affected"][0]["rows_affected"],
            &detail["quality"]["store.orders"][0]["outcome"]
        ],
        [&json!(1), &json!("fail")]
    );
    assert_eq!(
        server
            .get("activity/timeline/models/store.orders/runs")
            .json(200)["total"],
        2
    );
    assert_eq!(
        ["plans/1", "plans/2"].map(|path| server.get(&format!("activity/timeline/{path}")).status),
        [200, 404]
    );

    let check = server.get("quality/checks?column_name=amount").json(200)["checks"][0].take();
    let history = server
        .get(check["_links"]["self"]["href"].as_str().unwrap())
        .json(200)["check"]["runs"]
        .take();
    assert_eq!(
        [&history[0]["outcome"], &history[1]["outcome"]],
        ["fail", "pass"]
    );
    let passed = |run| {
        server.get(&format!("quality/snapshot/{run}")).json(200)["quality_by_dimension"]["accuracy"]
            ["pass"]
            .take()
    };
    assert_eq!([passed("1"), passed("latest")], [1, 0]);
}
