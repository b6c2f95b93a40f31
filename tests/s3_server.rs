//! MinIO on loopback, behind a relay that notes each request and can spoil some.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;

use object_store::ObjectStoreExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::children::{self, Running};
use crate::server::eventually;

pub const KEY: &str = "test-access";
pub const SECRET: &str = "test-secret-key";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    ServerError,
    Silence,
    /// The store does what was asked, and the reply never arrives.
    LostReply,
}

/// Given a request's first line.
type Spoiler = Box<dyn FnMut(&str) -> Option<Trouble> + Send>;

#[derive(Default)]
struct Relay {
    requests: Vec<String>,
    spoiler: Option<Spoiler>,
}

/// It has the bucket `lake`, and ends when it is dropped.
pub struct S3 {
    _child: Running,
    _data: TempDir,
    pub endpoint: String,
    relay: Arc<Mutex<Relay>>,
}

impl S3 {
    pub fn start() -> Self {
        let data = tempfile::tempdir().unwrap();
        std::fs::create_dir(data.path().join("lake")).unwrap();
        let [front, back] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let endpoint = format!("http://{}", front.local_addr().unwrap());
        let address = back.local_addr().unwrap();
        drop(back);
        let mut minio = children::command("minio");
        minio
            .args(["server", "--quiet", "--address", &address.to_string()])
            .arg(data.path());
        minio.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
            ("MINIO_CI_CD", "on"),
        ]);
        let child = Running::start(
            minio
                .env("HOME", data.path().join(".home"))
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        );
        let server = Self {
            _child: child,
            _data: data,
            endpoint,
            relay: Arc::default(),
        };
        let relay = server.relay.clone();
        std::thread::spawn(move || {
            for client in front.incoming().flatten() {
                let relay = relay.clone();
                std::thread::spawn(move || pass_on(client, TcpStream::connect(address)?, &relay));
            }
        });
        eventually(|| download(&format!("{}/minio/health/cluster", server.endpoint)));
        server
    }

    /// For the config's connection.
    pub fn storage(&self) -> Value {
        json!({"endpoint": self.endpoint, "access_key_id": KEY, "secret_access_key": SECRET, "max_retries": 2})
    }

    /// The first lines of the requests since this was last asked.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.relay.lock().requests)
    }

    pub fn spoil(&self, spoiler: impl FnMut(&str) -> Option<Trouble> + Send + 'static) {
        self.relay.lock().spoiler = Some(Box::new(spoiler));
    }

    pub fn put(&self, key: &str, content: &[u8]) {
        Runtime::new()
            .unwrap()
            .block_on(self.client().put(&key.into(), content.to_vec().into()))
            .unwrap();
    }

    pub fn remove(&self, key: &str) {
        Runtime::new()
            .unwrap()
            .block_on(self.client().delete(&key.into()))
            .unwrap();
    }

    fn client(&self) -> AmazonS3 {
        let builder = AmazonS3Builder::new()
            .with_endpoint(&self.endpoint)
            .with_allow_http(true);
        builder
            .with_access_key_id(KEY)
            .with_secret_access_key(SECRET)
            .with_bucket_name("lake")
            .build()
            .unwrap()
    }
}

pub fn download(url: &str) -> Option<Vec<u8>> {
    ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent()
        .get(url)
        .call()
        .ok()?
        .into_body()
        .read_to_vec()
        .ok()
}

/// One request on each connection.
fn pass_on(
    mut client: TcpStream,
    mut store: TcpStream,
    relay: &Mutex<Relay>,
) -> std::io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let Some(first) = head.first() else {
        return Ok(());
    };
    let length = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length: ")?
            .parse()
            .ok()
    });
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let trouble = {
        let mut relay = relay.lock();
        relay.requests.push(first.clone());
        relay.spoiler.as_mut().and_then(|spoiler| spoiler(first))
    };
    match trouble {
        Some(Trouble::ServerError) => client
            .write_all(b"HTTP/1.1 503 Slow Down\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"),
        Some(Trouble::Silence) => reader.read_to_end(&mut body).map(drop),
        _ => {
            store.write_all(
                &[
                    format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).into_bytes(),
                    body,
                ]
                .concat(),
            )?;
            let mut reply = Vec::new();
            store.read_to_end(&mut reply)?;
            if trouble.is_none() {
                client.write_all(&reply)
            } else {
                Ok(())
            }
        }
    }
}
