//! What the machine around a project has or lacks: variables, keys and time zones.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::project::{Ended, Project};

#[test]
fn keys_in_the_config_are_never_sent_with_the_shells_session_token() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (sender, heads) = std::sync::mpsc::channel();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            _ = sender.send(
                lines
                    .take_while(|line| !line.is_empty())
                    .collect::<String>(),
            );
            _ = stream.write_all(
                b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
            );
        }
    });
    let own = json!({"access_key_id": "OWNKEY", "secret_access_key": "own-secret"});
    let own_session = json!({"aws_access_key_id": "OWNKEY", "secret_access_key": "s", "session_token": "own-token"});
    for (mut storage, key, token) in [
        (own, "OWNKEY", None),
        (own_session, "OWNKEY", Some("own-token")),
        (json!({}), "SHELLKEY", Some("shell-token")),
    ] {
        let project = Project::empty();
        storage["endpoint"] = endpoint.as_str().into();
        project.connect(&json!({"warehouse": "s3://lake/shop", "storage": storage}));
        let shell = [
            ("AWS_ACCESS_KEY_ID", "SHELLKEY"),
            ("AWS_SECRET_ACCESS_KEY", "other"),
            ("AWS_SESSION_TOKEN", "shell-token"),
        ];
        Ended::of(project.command("janitor").envs(shell));
        let head: String = heads.try_iter().collect();
        assert!(head.contains(&format!("Credential={key}/")), "{head}");
        assert_eq!(
            ["own-token", "shell-token"].map(|each| head.contains(each)),
            [Some("own-token"), Some("shell-token")].map(|each| each == token)
        );
    }
}

#[test]
fn time_zones_need_no_files_on_the_host() {
    let project = Project::of("store");
    project.write(
        "models/local.sql",
        "MODEL (name store.local, kind FULL, cron_tz 'Europe/Oslo');
        SELECT timezone('Asia/Tokyo', TIMESTAMPTZ '2026-01-01 00:00:00+00') AS clock",
    );
    // A database that is there, and lacks the zones.
    project.write("zones/Other", "TZif");
    let call =
        |line: &str| Ended::of(project.command(line).env("TZDIR", project.path("zones"))).text();
    call("plan --auto-apply @2026-01-10");
    assert!(call("fetchdf 'FROM store.local'").contains("2026-01-01 09:00:00"));
    let query = json!({"measures": ["orders.count"], "timezone": "Asia/Tokyo"});
    assert_eq!(call(&format!("query '{query}' --format csv")), "count\n4\n");
}

#[test]
fn the_environment_wins_over_dotenv_and_is_named_where_it_overrides_a_key() {
    let project = Project::empty();
    project.write(".env", "SHOP_A=file\r\nSHOP_B=${SHOP_A}/b\r\n");
    project.write(
        "config.yaml",
        "variables: {b: \"{{ env_var('SHOP_B') }}\"}\nvde: true\n",
    );
    project.write(
        "models/m.sql",
        "MODEL (name s.m, kind FULL); SELECT @b AS b",
    );
    Ended::of(project.command("plan --auto-apply").env("SHOP_A", "shell"));
    assert_eq!(project.rows("FROM s.m"), ["shell/b"]);
    let refused = Ended::of(project.command("plan").env("VULCAN__VDE", "maybe")).err;
    assert!(
        refused.contains("as VULCAN__VDE sets it") && !refused.contains("config.yaml:2"),
        "{refused}"
    );
}

#[test]
fn a_block_of_text_may_end_the_file_with_no_line_break() {
    let project = Project::empty();
    project.write("config.yaml", "description: |\n  the end");
    project.ok("info");
}
