//! Warehouses and sources in an object store.

use std::collections::HashSet;

use serde_json::json;

use crate::faults::{project, tables};
use crate::project::{Ended, Project};
use crate::s3_server::{KEY, S3, SECRET, Trouble, download};
use crate::server::Server;

fn on(s3: &S3, warehouse: &str) -> Project {
    let project = project();
    project
        .connect(&json!({"warehouse": format!("s3://lake/{warehouse}"), "storage": s3.storage()}));
    project
}

fn local_rows(until: &str) -> Option<Vec<String>> {
    let local = project();
    local.ok(&format!("plan --auto-apply @{until}"));
    tables(&local)
}

#[test]
fn without_credentials_no_request_is_made() {
    // Were the metadata service asked, it would be this listener, which is also the proxy for any
    // other address.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    for scheme in ["s3", "gs", "az"] {
        let project = project();
        let storage = json!({"endpoint": url, "base_url": url, "metadata_endpoint": url, "msi_endpoint": url, "proxy_url": url, "account_name": "a", "max_retries": 0, "timeout": "1s"});
        project.connect(&json!({"warehouse": format!("{scheme}://lake/shop"), "storage": storage}));
        let mut plan = project.command("plan --auto-apply");
        let ended = Ended::of(
            plan.env_clear()
                .env("HOME", project.path(""))
                .env("GCE_METADATA_HOST", &url[7..])
                .env("GCE_METADATA_IP", &url[7..]),
        );
        assert!(
            ended.err.contains("there are no credentials")
                && ended.err.contains("credentials: instance"),
            "{}",
            ended.err
        );
        assert!(listener.accept().is_err());
    }
    let project = project();
    project.connect(&json!({"warehouse": "s3://name:password@lake/shop"}));
    assert!(
        !project
            .fails("info", &["the name of a bucket"])
            .contains("password")
    );
    project.connect(&json!({"storage": {"endpiont": url}}));
    project.fails("info", &["did you mean `endpoint`"]);
}

#[test]
#[ignore = "needs an S3 server: minio"]
fn a_warehouse_in_a_store_lives_a_whole_life() {
    let s3 = S3::start();
    let project = on(&s3, "shop");
    [
        "plan --auto-apply @2026-01-03",
        "run @2026-01-05",
        "plan dev --auto-apply @2026-01-05",
    ]
    .into_iter()
    .for_each(|line| _ = project.ok(line));
    assert!(project.parquet_files().is_empty());
    s3.requests();
    assert_eq!(tables(&project), local_rows("2026-01-05"));
    assert!(
        s3.requests()
            .iter()
            .all(|request| request.starts_with("GET /lake/shop/x/")),
        "nothing is listed"
    );
    assert_eq!(project.rows("SELECT count(*) FROM x.days"), ["12"]);
    assert_eq!(
        s3.requests(),
        [""; 0],
        "the manifest is enough to plan, and here to answer"
    );

    let server = Server::start(&project, "");
    let statement = server.sql("SELECT sum(v) FROM x.days");
    assert_eq!(server.rows(&statement), json!([[24]]));
    let url = server.result(&statement, "").headers["location"]
        .to_str()
        .unwrap()
        .to_owned();
    assert!(url.starts_with(&s3.endpoint) && download(&url).unwrap().starts_with(b"PAR1"));
    assert_eq!(download(url.split('?').next().unwrap()), None);
    s3.remove(
        url.split('?')
            .next()
            .unwrap()
            .split_once("/lake/")
            .unwrap()
            .1,
    );
    assert_eq!(server.result(&statement, "").status, 410);
    assert_eq!(
        server.rows(&server.sql("SELECT sum(v) FROM x.days")),
        json!([[24]])
    );
    drop(server);

    let checkout = on(&s3, "shop");
    checkout.fails("plan --auto-apply", &["belongs to another state"]);
    s3.requests();
    checkout.ok("state clone s3://lake/shop");
    checkout.edit("models/total.sql", "sum(v)", "sum(v) + 1");
    [
        "plan pr_1 --auto-apply @2026-01-05",
        "run @2026-01-06",
        "janitor --ignore-ttl",
        "verify",
    ]
    .into_iter()
    .for_each(|line| _ = checkout.ok(line));
    assert_eq!(checkout.rows("SELECT v FROM x__pr_1.total"), ["25"]);
    checkout.ok("destroy --yes");
    assert!(
        s3.requests()
            .iter()
            .all(|request| request.starts_with("GET") || request.starts_with("HEAD"))
    );

    s3.put("shop/x/days/notes/mine.parquet", b"mine");
    assert!(project.json("janitor --ignore-ttl")["files"].as_u64() > Some(0));
    let heir = on(&s3, "shop");
    heir.ok("state restore");
    project.fails("run @2026-01-06", &["this state is outdated"]);
    heir.ok("run @2026-01-06");
    assert_eq!(tables(&heir), local_rows("2026-01-06"));
    s3.put(
        &heir.json("table_name x.total")["files"][0]
            .as_str()
            .unwrap()["s3://lake/".len()..],
        b"other",
    );
    heir.fails("verify", &["x.total", "wrong size"]);
    heir.ok("destroy --yes");
    assert_eq!(
        heir.rows(
            "SELECT DISTINCT f FROM read_csv('s3://lake/shop/**', filename = 'f', header = false)"
        ),
        ["s3://lake/shop/x/days/notes/mine.parquet"]
    );
}

#[test]
#[ignore = "needs an S3 server: minio"]
fn sources_in_a_store_are_read_with_the_usual_variables_and_watched_by_their_tags() {
    let s3 = S3::start();
    let project = Project::empty();
    project.write(
        ".env",
        format!(
            "AWS_ENDPOINT_URL={}\nAWS_ACCESS_KEY_ID={KEY}\nAWS_SECRET_ACCESS_KEY={SECRET}\n",
            s3.endpoint
        ),
    );
    s3.put("in/d=2026-01-01/a b.csv", b"n\n1\n");
    s3.put("in/d=2026-01-02/a.csv", b"n\n2\n");
    s3.put("in/d=2026-01-02/deeper/a.csv", b"n\n100\n");
    s3.put("in/a.json", br#"{"n": 10}"#);
    s3.put(
        "in/a.parquet",
        &project
            .command("fetchdf 'SELECT 20 AS n' --format parquet")
            .output()
            .unwrap()
            .stdout,
    );
    project.write(
        "external_models.yaml",
        "- name: raw.a\n  path: s3://lake/in/a.parquet\n",
    );
    project.write("models/days.sql", "MODEL (name x.days, kind INCREMENTAL_BY_TIME_RANGE (time_column d), on_late_data restate); SELECT d, n FROM read_csv('s3://lake/in/*/*.csv')");
    project.write(
        "models/both.sql",
        "MODEL (name x.both, kind FULL); SELECT n FROM 's3://lake/in/a.json' UNION ALL SELECT n FROM raw.a",
    );
    project.ok("plan --auto-apply @2026-01-03");
    let total = "SELECT sum(n) FROM (SELECT n FROM x.days UNION ALL FROM x.both)";
    assert_eq!(project.rows(total), ["33"]);
    assert!(
        project
            .read(".vulcan/warehouse/catalog/prod.sql")
            .contains("'s3://lake/in/a.parquet'")
    );

    s3.put("in/d=2026-01-02/a.csv", b"n\n5\n");
    assert_eq!(
        project.json("run @2026-01-04")["unchanged"],
        json!(["x.both"])
    );
    assert_eq!(project.rows(total), ["36"]);
    project.fails(
        "fetchdf \"FROM 's3://lake/in/none.csv'\"",
        &["no file matches"],
    );
    project.fails("fetchdf \"FROM 's3://pond/in/*.csv'\"", &["no such bucket"]);
    project.edit(".env", SECRET, "a-wrong-secret");
    assert!(
        !project
            .fails(
                "fetchdf 'FROM raw.a'",
                &["s3://lake/in/a.parquet", "credentials"]
            )
            .contains("a-wrong-secret")
    );
}

#[test]
#[ignore = "needs an S3 server: minio"]
fn a_store_that_fails_costs_a_bounded_number_of_tries_and_no_rows() {
    let s3 = S3::start();
    let before = local_rows("2026-01-03");
    let after = local_rows("2026-01-04");
    for (index, trouble) in [Trouble::ServerError, Trouble::Silence, Trouble::LostReply]
        .into_iter()
        .enumerate()
    {
        let project = on(&s3, &index.to_string());
        project.ok("plan --auto-apply @2026-01-03");
        for spoiled in ["owner.json", ".parquet"] {
            s3.spoil(move |request| {
                (request.contains(spoiled)
                    && (request.starts_with("PUT") || spoiled == "owner.json"))
                    .then_some(trouble)
            });
            s3.requests();
            let mut run = project.command("run @2026-01-04");
            run.envs((trouble == Trouble::Silence).then_some(("AWS_TIMEOUT", "1s")));
            let ended = Ended::of(&mut run);
            assert!(
                ended.status == Some(1)
                    && ended.err.contains("s3://lake/")
                    && ended.err.contains(spoiled),
                "{trouble:?}: {}",
                ended.text()
            );
            assert!(s3.requests().len() < 30);
            s3.spoil(|_| None);
            assert_eq!(tables(&project), before);
        }
        project.ok("run @2026-01-04");
        assert_eq!(tables(&project), after);
    }
}

#[test]
#[ignore = "needs an S3 server: minio"]
fn a_passing_fault_at_every_request_goes_unnoticed_also_in_a_multipart_upload() {
    let s3 = S3::start();
    for (index, trouble) in [Trouble::ServerError, Trouble::LostReply]
        .into_iter()
        .enumerate()
    {
        let project = on(&s3, &index.to_string());
        let mut spoiled = HashSet::new();
        project.write(
            "models/big.sql",
            "MODEL (name x.big, kind FULL); SELECT n, sha256(n::TEXT) AS text FROM range(200000) AS t(n)",
        );
        // The first try of each request is spoiled, and the second is not.
        s3.spoil(move |request| {
            (!spoiled.remove(request)).then(|| (spoiled.insert(request.to_owned()), trouble).1)
        });
        let ended = project.call("plan --auto-apply @2026-01-03");
        assert!(
            ended.status == Some(0) && !ended.err.contains("warning"),
            "{trouble:?}: {}",
            ended.text()
        );
        assert!(
            s3.requests()
                .iter()
                .any(|request| request.contains("partNumber=2"))
        );
        s3.spoil(|_| None);
        assert_eq!(
            project.rows("SELECT count(*) FROM x.big WHERE text = sha256(n::TEXT)"),
            ["200000"]
        );
        project.ok("verify");
        on(&s3, &index.to_string()).ok("state restore");
    }
}
