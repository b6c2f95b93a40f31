//! `vulcan api` on a free port of loopback, and a client for it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use crate::children::Running;
use crate::project::Project;

/// It is killed when it is dropped.
pub struct Server {
    pub child: Running,
    pub url: String,
    /// With `--pg-port`.
    pub postgres: Option<String>,
    agent: ureq::Agent,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Server {
    pub fn start(project: &Project, flags: &str) -> Self {
        Self::of(&mut project.command(&format!("api --port 0 {flags}")))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut child = Running::start(command.stdout(Stdio::null()).stderr(Stdio::piped()));
        let mut lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let mut postgres = None;
        let url = lines.find_map(|line| {
            postgres = postgres.take().or(line
                .find("postgresql://")
                .map(|start| line[start..].to_owned()));
            Some(
                line.split_once(" on ")
                    .filter(|_| line.starts_with("Serving"))?
                    .1
                    .to_owned(),
            )
        });
        std::thread::spawn(|| lines.count());
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0);
        Self {
            child,
            url: url.expect("the server did not start"),
            postgres,
            agent: config.build().new_agent(),
        }
    }

    /// `line` is as in "GET /livez". A path with no slash before it is under /api/v1.
    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (method, path) = line.split_once(' ').unwrap();
        let base = if path.starts_with('/') {
            ""
        } else {
            "/api/v1/"
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{base}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let (head, mut body) = self
            .agent
            .run(request.body(body).unwrap())
            .unwrap()
            .into_parts();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.read_to_vec().unwrap(),
        }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), &[], "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send(&format!("POST {path}"), &[], &body.to_string())
    }

    pub fn ask(&self, query: &Value) -> Value {
        self.post("query/semantic/rest", &json!({"query": query}))
            .json(202)
    }

    pub fn sql(&self, sql: &str) -> Value {
        self.post("query/statement", &json!({"sql": sql})).json(202)
    }

    /// Polls until the statement has one of the `statuses`.
    pub fn until(&self, statement: &Value, statuses: &str) -> Value {
        eventually(|| {
            let polled = self
                .get(statement["_links"]["self"]["href"].as_str().unwrap())
                .json(200);
            statuses
                .contains(polled["status"].as_str().unwrap())
                .then_some(polled)
        })
    }

    pub fn ended(&self, statement: &Value) -> Value {
        self.until(statement, "SUCCESS FAILED CANCELLED")
    }

    pub fn result(&self, statement: &Value, query: &str) -> Reply {
        self.get(&format!(
            "{}?{query}",
            self.ended(statement)["_links"]["result"]["href"]
                .as_str()
                .unwrap()
        ))
    }

    pub fn rows(&self, statement: &Value) -> Value {
        self.result(statement, "format=json").json(200)["rows"].take()
    }
}

/// The limit only keeps a fault from hanging the tests.
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        if let Some(found) = look() {
            return found;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened")
}
