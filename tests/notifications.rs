//! Notifications, sent to servers on loopback, and the metrics file.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::Value;

use crate::project::{Ended, Project};

const SECRET: &str = "hunter2hunter2";
const EVERY_EVENT: &str = "[apply_start, apply_end, apply_failure, run_start, run_end, run_failure, check_start, check_end, check_failure]";

/// What a client sent. A server passes it on before it answers, so all is there once the command
/// has ended.
struct Received {
    head: String,
    body: String,
}

struct Server {
    port: u16,
    received: Receiver<Received>,
}

impl Server {
    fn start(serve: impl Fn(TcpStream, &Sender<Received>) + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (sender, received) = channel();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                let sender = sender.clone();
                std::thread::spawn(move || serve(stream, &sender));
            }
        });
        Self { port, received }
    }

    fn http(status: &'static str, answer: &'static str) -> Self {
        Self::http_in_turn(vec![status], answer)
    }

    /// Each status may have headers after it. The last is for all further requests.
    fn http_in_turn(statuses: Vec<&'static str>, answer: &'static str) -> Self {
        let answered = Arc::new(AtomicUsize::new(0));
        Self::start(move |stream, received| {
            let status = statuses[answered
                .fetch_add(1, Ordering::Relaxed)
                .min(statuses.len() - 1)];
            let mut reader = BufReader::new(&stream);
            let head = lines_until(&mut reader, "").to_lowercase();
            let length = head
                .lines()
                .find_map(|line| line.strip_prefix("content-length: "))
                .unwrap();
            let body = std::io::read_to_string(reader.take(length.parse().unwrap())).unwrap();
            received.send(Received { head, body }).unwrap();
            _ = write!(
                &stream,
                "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{answer}",
                answer.len()
            );
        })
    }

    fn smtp() -> Self {
        Self::start(|stream, received| {
            let mut reader = BufReader::new(&stream);
            let mut head = String::new();
            let mut answer = "220 here";
            while write!(&stream, "{answer}\r\n").is_ok() {
                let Some(Ok(command)) = reader.by_ref().lines().next() else {
                    return;
                };
                head += &format!("{command}\n");
                answer = match &command[..4] {
                    "RCPT" if command.contains("gone@") => "550 unknown",
                    "EHLO" => "250-here\r\n250 AUTH PLAIN",
                    "AUTH" => "235 known",
                    "QUIT" => "221 bye",
                    "DATA" => {
                        write!(&stream, "354 go on\r\n").unwrap();
                        received
                            .send(Received {
                                head: head.clone(),
                                body: lines_until(&mut reader, "."),
                            })
                            .unwrap();
                        "250 taken"
                    }
                    _ => "250 ok",
                };
            }
        })
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hooks/{SECRET}", self.port)
    }

    fn bodies(&self) -> Vec<Value> {
        self.received
            .try_iter()
            .map(|received| serde_json::from_str(&received.body).unwrap())
            .collect()
    }

    fn events(&self) -> Vec<String> {
        self.bodies()
            .iter()
            .map(|body| body["event"].as_str().unwrap().to_owned())
            .collect()
    }
}

fn lines_until(reader: &mut impl BufRead, last: &str) -> String {
    reader
        .lines()
        .map_while(Result::ok)
        .take_while(|line| line != last)
        .map(|line| line + "\n")
        .collect()
}

/// The shop, with a check that fails.
fn shop(config: &str) -> Project {
    let project = Project::of("shop");
    project.write("config.yaml", project.read("config.yaml") + config);
    project.write(
        "checks/orders.yml",
        "checks:\n  shop.orders:\n    completeness:\n      - row_count > 100:\n          name: <!channel> \"R&D\"\n",
    );
    project
}

/// No proxy of the host's may stand between the binary and loopback.
fn call(project: &Project, line: &str, status: i32) -> Ended {
    let ended = Ended::of(
        project
            .command(line)
            .env("NO_PROXY", "*")
            .env("no_proxy", "*"),
    );
    assert_eq!(ended.status, Some(status), "{}", ended.text());
    assert!(!ended.text().contains(SECRET), "{}", ended.text());
    ended
}

#[test]
fn a_webhook_hears_each_event_in_order_and_nothing_of_an_idle_run() {
    let server = Server::http("204 No Content", "");
    let url = server.url();
    let project = shop(&format!(
        "notification_targets:\n- {{type: webhook, url: '{url}', notify_on: {EVERY_EVENT}}}\n"
    ));
    call(&project, "run", 1);
    assert_eq!(server.events(), ["run_failure"]);
    call(&project, "plan --auto-apply @2026-01-04", 0);
    assert_eq!(
        server.events(),
        [
            "apply_start",
            "dq_start",
            "dq_end",
            "dq_failure",
            "apply_end"
        ]
    );
    call(&project, "run @2026-01-05", 0);
    assert_eq!(
        server.events(),
        ["run_start", "dq_start", "dq_end", "dq_failure", "run_end"]
    );
    call(&project, "run @2026-01-05", 0);
    assert!(server.events().is_empty());

    project.write(
        "data/orders.csv",
        "id,customer,amount,order_date\n9,dee,much,2026-01-05\n",
    );
    call(&project, "run @2026-01-06", 1);
    let failure = server.bodies().pop().unwrap();
    assert_eq!(
        (&failure["event"], &failure["operation"]),
        (&"run_failure".into(), &4.into())
    );
    assert!(
        failure["text"].as_str().unwrap().contains("shop.orders"),
        "{failure}"
    );
    project.copy_fixture("shop");
    project.write(
        "models/bad.sql",
        "MODEL (name shop.bad, kind FULL, audits (not_null(columns := (a)))); SELECT NULL::INT AS a",
    );
    call(
        &project,
        "plan --auto-apply --select-model shop.bad @2026-01-05",
        1,
    );
    assert_eq!(
        server.events(),
        ["apply_start", "dq_failure", "apply_failure"]
    );

    let state = std::fs::read(project.path(".vulcan/state.redb")).unwrap();
    assert!(
        !state
            .windows(SECRET.len())
            .any(|bytes| bytes == SECRET.as_bytes())
    );
}

#[test]
fn a_correction_is_announced_once_and_late_rows_are_not() {
    let server = Server::http("204 No Content", "");
    let url = server.url();
    let project = shop(&format!(
        "notification_targets:\n- {{type: webhook, url: '{url}', notify_on: [late_data]}}\n"
    ));
    call(&project, "plan --auto-apply @2026-01-04", 0);
    let grown = project.read("data/orders.csv") + "7,dee,1,2026-01-01\n";
    project.write("data/orders.csv", &grown);
    call(&project, "run @2026-01-04", 0);
    assert!(server.events().is_empty());

    project.replace_keeping_time("data/orders.csv", &grown.replace("7,dee,1", "7,dee,2"));
    call(&project, "run @2026-01-04", 0);
    call(&project, "run @2026-01-04", 0);
    let told = server.bodies();
    assert_eq!(told.len(), 1, "{told:?}");
    assert!(
        told[0]["detail"]
            .as_str()
            .unwrap()
            .contains("shop.orders: data/orders.csv changed"),
        "{told:?}"
    );
}

#[test]
fn each_kind_of_target_gets_its_own_form_in_which_names_stay_text() {
    let servers = [(); 4].map(|()| Server::http("200 OK", r#"{"ok": true}"#));
    let [hook, api, cloud, teams] = servers.each_ref().map(Server::url);
    let project = shop(&format!(
        "name: my shop
notification_targets:
- {{type: slack_webhook, url: '{hook}', notify_on: [dq_failure]}}
- {{type: slack_api, url: '{api}', token: {SECRET}, channel: C1, notify_on: [dq_failure]}}
- {{type: cloudevents, url: '{cloud}', headers: {{x-key: {SECRET}}}, notify_on: [audit_failure]}}
- {{type: teams_webhook, url: '{teams}', notify_on: [dq_failure]}}
- {{type: console, notify_on: [apply_end]}}
"
    ));
    assert!(
        call(&project, "plan --auto-apply @2026-01-04", 0)
            .err
            .contains("my shop: a plan was applied to prod")
    );
    let received = servers.map(|server| server.received.try_recv().unwrap());
    let [hook, api, cloud, teams] = received
        .each_ref()
        .map(|got| serde_json::from_str::<Value>(&got.body).unwrap());
    let text = "my shop: audits or checks failed in prod\n\
        shop.orders, check &lt;!channel&gt; \"R&amp;D\": found 4 (row_count &gt; 100)";
    assert_eq!(hook, serde_json::json!({"text": text, "mrkdwn": false}));
    assert_eq!(
        api,
        serde_json::json!({"channel": "C1", "text": text, "mrkdwn": false})
    );
    assert!(
        received[1]
            .head
            .contains(&format!("authorization: bearer {SECRET}"))
    );
    assert!(
        received[2].head.contains("application/cloudevents+json")
            && received[2].head.contains("x-key: hunter2")
    );
    assert_eq!(
        ["specversion", "type", "source"].map(|key| &cloud[key]),
        ["1.0", "vulcan.dq_failure", "/vulcan/my%20shop"]
    );
    assert_eq!(cloud["data"]["failures"][0]["name"], "<!channel> \"R&D\"");
    assert_eq!(
        teams["attachments"][0]["content"]["body"][1]["inlines"][0]["type"],
        "TextRun"
    );
}

#[test]
fn mail_is_sent_with_a_login_and_no_header_from_a_name() {
    let server = Server::smtp();
    let project = shop(&format!(
        "name: \"shop\\r\\nBcc: other@example.com\"
notification_targets:
- type: smtp
  notify_on: [dq_failure]
  host: 127.0.0.1
  port: {}
  user: robot
  password: {SECRET}
  sender: vulcan@example.com
  recipients: [a@example.com, b@example.com]
",
        server.port
    ));
    call(&project, "plan --auto-apply @2026-01-04", 0);
    let Received { head, body } = server.received.try_recv().unwrap();
    assert!(
        head.contains("AUTH PLAIN AHJvYm90AGh1bnRlcjJodW50ZXIy\nMAIL FROM:<vulcan@example.com>"),
        "{head}"
    );
    assert_eq!(head.matches("RCPT TO").count(), 2);
    let id = body
        .lines()
        .find_map(|line| line.strip_prefix("Message-ID: <"));
    assert!(
        id.is_some_and(|id| id.ends_with("@example.com>"))
            && body.contains("\nMIME-Version: 1.0\n"),
        "{body}"
    );
    assert!(
        body.contains("\nSubject: shop  Bcc:")
            && !body.contains("\nBcc:")
            && body.contains("found 4"),
        "{body}"
    );

    project.edit("config.yaml", "a@example", "gone@example");
    assert!(
        call(&project, "check", 1)
            .err
            .contains("for gone@example.com it answered 550")
    );
    assert!(
        server
            .received
            .try_recv()
            .unwrap()
            .head
            .contains("RCPT TO:<b@example.com>")
    );

    project.edit("config.yaml", "  user:", "  security: starttls\n  user:");
    assert!(
        call(&project, "run @2026-01-05", 0)
            .err
            .contains("STARTTLS")
    );
    assert!(server.received.try_recv().is_err());
}

#[test]
fn a_target_that_asks_for_a_pause_gets_it() {
    let busy = Server::http_in_turn(
        vec!["429 Too Many Requests\r\nretry-after: 2", "200 OK"],
        r#"{"ok": true}"#,
    );
    let dated = Server::http_in_turn(
        vec![
            "503 Busy\r\nretry-after: Sun, 06 Nov 1994 08:49:37 GMT",
            "200 OK",
        ],
        "",
    );
    let closed = Server::http("429 Too Many Requests\r\nretry-after: 3600", "");
    let events = "notify_on: [apply_start, dq_failure]";
    let project = shop(&format!(
        "notification_targets:
- {{type: slack_api, url: '{}', token: t, channel: C1, {events}}}
- {{type: webhook, url: '{}', {events}}}
- {{type: slack_webhook, url: '{}', {events}}}
",
        busy.url(),
        dated.url(),
        closed.url()
    ));
    let began = std::time::Instant::now();
    let warnings = call(&project, "plan --auto-apply @2026-01-04", 0).err;
    assert!(began.elapsed().as_secs() >= 2);
    assert_eq!(dated.events(), ["apply_start", "apply_start", "dq_failure"]);
    assert_eq!([busy.bodies().len(), closed.bodies().len()], [3, 1]);
    assert!(
        warnings.contains(
            "(slack_webhook) was not told of apply_start: it asks to be left alone for 3"
        ),
        "{warnings}"
    );
}

#[test]
fn an_owner_hears_of_their_own_models_and_only_in_prod() {
    let servers = [(); 3].map(|()| Server::http("200 OK", ""));
    let [all, sales, finance] = servers.each_ref().map(|server| {
        format!(
            "notification_targets: [{{type: webhook, url: '{}', notify_on: [dq_failure]}}]",
            server.url()
        )
    });
    let project = shop(&format!(
        "{all}\nusers:\n- username: sales\n  {sales}\n- username: finance\n  {finance}\n"
    ));
    project.edit(
        "models/orders.sql",
        "description",
        "owner sales, description",
    );
    project.write(
        "models/late.sql",
        "MODEL (name shop.late, kind FULL, owner finance, audits (not_null_non_blocking(columns := (a)))); SELECT NULL::INT AS a",
    );
    let told = || {
        servers.each_ref().map(|server| {
            let failures = server
                .bodies()
                .into_iter()
                .flat_map(|body| body["failures"].as_array().unwrap().clone());
            failures
                .map(|failure| failure["model"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
                .join(" ")
        })
    };
    call(&project, "plan dev --auto-apply @2026-01-03", 0);
    assert_eq!(told(), ["shop.late shop.orders", "", ""]);
    call(&project, "plan --auto-apply @2026-01-04", 0);
    assert_eq!(
        told(),
        ["shop.late shop.orders", "shop.orders", "shop.late"]
    );
    project.write(
        "config.yaml",
        project.read("config.yaml") + "username: finance\n",
    );
    call(&project, "run @2026-01-05", 0);
    assert_eq!(told(), ["", "", "shop.late shop.orders"]);
}

#[test]
fn a_target_that_is_dead_hangs_refuses_or_is_misspelled_only_warns() {
    let dead = Server::start(|stream, _| drop(stream));
    let hanging =
        Server::start(|mut stream, _| _ = std::io::copy(&mut stream, &mut std::io::sink()));
    let refusing = Server::http("302 Found", "");
    let slack = Server::http("200 OK", r#"{"error": "invalid_auth"}"#);
    let sound = Server::http("200 OK", "");
    let mail = "type: smtp, host: 127.0.0.1, sender: a@example.com, recipients: b@example.com";
    let targets = [
        (
            format!("type: webhook, url: '{}'", dead.url()),
            "(webhook) was not told of apply_start",
        ),
        (
            format!("type: webhook, url: '{}', timeout: 0.5", hanging.url()),
            "no answer within 500ms",
        ),
        (
            format!("{mail}, port: {}, timeout: 0.6", hanging.port),
            "no answer within 600ms",
        ),
        (
            format!("type: webhook, url: '{}'", refusing.url()),
            "it answered 302",
        ),
        (
            format!(
                "type: webhook, url: '{}'",
                refusing.url().replace("http:", "ftp:")
            ),
            "not an http or https",
        ),
        (
            format!(
                "type: slack_api, url: '{}', token: {SECRET}, channel: C1",
                slack.url()
            ),
            "it answered invalid_auth",
        ),
        (
            "type: slack_webhook, url: \"{{ env_var('UNSET_HOOK') }}\"".to_owned(),
            "UNSET_HOOK is not set",
        ),
        (
            "type: slack_webhok".to_owned(),
            "did you mean `slack_webhook`?",
        ),
        (
            format!("type: webhook, url: '{}', tiemout: 1", sound.url()),
            "unknown key `tiemout`",
        ),
    ];
    let listed = targets
        .iter()
        .map(|(target, _)| format!("- {{ {target}, notify_on: [apply_start, apply_end] }}\n"));
    let project = shop(&format!(
        "notification_targets:\n{}",
        listed.collect::<String>()
    ));
    let warnings = call(&project, "plan --auto-apply @2026-01-04", 0).err;
    for (target, warning) in targets {
        assert!(warnings.contains(warning), "{target}\n{warnings}");
    }
    assert_eq!(
        (refusing.events(), sound.events().len()),
        (vec!["apply_start".to_owned()], 2)
    );
}

#[test]
fn the_metrics_file_counts_across_commands() {
    let project = shop("name: shop\nmetrics_file: out/vulcan.prom\n");
    project.ok("plan --auto-apply @2026-01-04");
    for day in ["2026-01-05", "2026-01-06", "2026-01-06"].iter() {
        project.ok(&format!("run @{day}"));
    }
    let metrics = project
        .read("out/vulcan.prom")
        .replace("project=\"shop\",environment=\"prod\"", "");
    for line in [
        "# TYPE vulcan_operations_total counter",
        "vulcan_operations_total{,operation=\"run\",outcome=\"success\"} 2",
        "vulcan_operations_total{,operation=\"run\",outcome=\"nothing_to_do\"} 1",
        "vulcan_models_affected_total{} 3",
        "vulcan_virtual_updates_total{} 3",
        "vulcan_backfill_models_total{,operation=\"run\",outcome=\"failed\"} 0",
        "vulcan_model_rows{,model=\"shop.orders\"} 6",
        "vulcan_model_fresh_until_timestamp_seconds{,model=\"shop.orders\"} 1767657600",
        r#"vulcan_check_failing{,model="shop.orders",check="<!channel> \"R&D\""} 1"#,
    ] {
        assert!(
            metrics.lines().any(|found| found == line),
            "{line}\n{metrics}"
        );
    }
}

#[test]
fn only_a_target_that_asks_is_told_values_of_rows() {
    let servers = [(); 2].map(|()| Server::http("200 OK", ""));
    let [plain, trusted] = servers.each_ref().map(Server::url);
    let project = Project::empty();
    let targets = format!(
        "notification_targets:
- {{type: webhook, url: '{plain}', notify_on: {EVERY_EVENT}}}
- {{type: webhook, url: '{trusted}', notify_on: {EVERY_EVENT}, include_values: true}}
"
    );
    project.write("config.yaml", project.read("config.yaml") + &targets);
    project.write("p.csv", "mail,pay\nann@example.com,987654\n");
    project.write(
        "models/p.sql",
        "MODEL (name x.p, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key mail), \
         audits (forall(criteria := (pay < 5), blocking := false))); FROM 'p.csv'",
    );
    project.write(
        "checks/p.yml",
        "checks:\n  x.p:\n    validity:\n      - max(pay) < 5\n",
    );
    call(&project, "plan --auto-apply @2026-01-02", 0);
    project.write("p.csv", "mail,pay\nbob@example.com,1\nbob@example.com,2\n");
    call(&project, "run @2026-01-03", 1);

    let [plain, trusted] = servers
        .each_ref()
        .map(|server| Value::from(server.bodies()).to_string());
    for value in ["ann@example.com", "found 987654", "bob@example.com"] {
        assert!(
            !plain.contains(value) && trusted.contains(value),
            "{value}\n{plain}\n{trusted}"
        );
    }
    assert!(
        plain.contains("failed: x.p") && plain.contains("models/p.sql"),
        "{plain}"
    );
}
