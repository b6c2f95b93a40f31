//! A project in a temporary folder, and the binary pointed at it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tempfile::TempDir;

use crate::children;

/// A connection of another type, as the projects that people bring have.
const CONFIG: &str = "gateways:
  local:
    connection:
      type: duckdb
      database: peer.duckdb
default_gateway: local
model_defaults:
  dialect: duckdb
  start: 2026-01-01
";

pub struct Project(TempDir);

pub struct Ended {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

/// `VULCAN_BINARY` names another, such as a release build for the long modes.
pub fn binary() -> PathBuf {
    std::env::var_os("VULCAN_BINARY")
        .unwrap_or(env!("CARGO_BIN_EXE_vulcan").into())
        .into()
}

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.out, self.err)
    }
}

impl Project {
    pub fn empty() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("config.yaml", CONFIG);
        project
    }

    pub fn of(fixture: &str) -> Self {
        let project = Self::empty();
        project.copy_fixture(fixture);
        project
    }

    /// With its state and its warehouse.
    pub fn copy(&self) -> Self {
        let copy = Self::empty();
        for file in walkdir::WalkDir::new(self.path(""))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            let relative = file.path().strip_prefix(self.path("")).unwrap();
            copy.write(relative, std::fs::read(file.path()).unwrap());
            let written = std::fs::File::options()
                .append(true)
                .open(copy.path(relative))
                .unwrap();
            written
                .set_modified(file.metadata().unwrap().modified().unwrap())
                .unwrap();
        }
        copy
    }

    pub fn connect(&self, connection: &Value) {
        let config = serde_json::json!({"gateways": {"local": {"connection": connection}}, "model_defaults": {"start": "2026-01-01"}});
        self.write(
            "config.yaml",
            serde_json::to_string_pretty(&config).unwrap(),
        );
    }

    pub fn copy_fixture(&self, name: &str) {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("fixtures")
            .join(name);
        let entries = walkdir::WalkDir::new(&root)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".vulcan");
        for file in entries
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file())
        {
            self.write(
                file.path().strip_prefix(&root).unwrap(),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn age(&self, relative: &str) {
        let file = std::fs::File::options()
            .append(true)
            .open(self.path(relative))
            .unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
    }

    /// As `rsync -t` or an unpacked archive does.
    pub fn replace_keeping_time(&self, relative: &str, content: &str) {
        let modified = self.path(relative).metadata().unwrap().modified().unwrap();
        self.write(relative, content);
        std::fs::File::options()
            .append(true)
            .open(self.path(relative))
            .unwrap()
            .set_modified(modified)
            .unwrap();
    }

    pub fn edit(&self, relative: &str, old: &str, new: &str) {
        let text = self.read(relative);
        assert!(text.contains(old), "{old:?} is not in {relative}");
        self.write(relative, text.replacen(old, new, 1));
    }

    /// `line` is split as a shell would; a word such as `@2026-01-04` sets the execution time.
    pub fn command(&self, line: &str) -> Command {
        let mut command = children::command(binary());
        for word in shlex::split(line).unwrap() {
            match word
                .strip_prefix('@')
                .filter(|time| time.starts_with(|ch: char| ch.is_ascii_digit()))
            {
                Some(time) => command.args(["--execution-time", time]),
                None => command.arg(word),
            };
        }
        // Far from UTC, so that anything that leans on the host's zone shows.
        command
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env("TZ", "Pacific/Auckland")
            .env_remove("CLICOLOR_FORCE")
            .env("NO_PROXY", "127.0.0.1");
        // A developer's own keys and endpoints stay out.
        for (name, _) in std::env::vars().filter(|(name, _)| {
            ["AWS_", "AZURE_", "GOOGLE_"]
                .iter()
                .any(|store| name.starts_with(store))
        }) {
            command.env_remove(name);
        }
        command
    }

    pub fn call(&self, line: &str) -> Ended {
        Ended::of(&mut self.command(line))
    }

    /// The standard output of a command that must succeed.
    pub fn ok(&self, line: &str) -> String {
        let ended = self.call(line);
        assert_eq!(ended.status, Some(0), "vulcan {line}\n{}", ended.text());
        ended.out
    }

    /// All the output of a command that must fail, and say each of `texts`.
    pub fn fails(&self, line: &str, texts: &[&str]) -> String {
        let ended = self.call(line);
        assert!(
            ended.status == Some(1) && texts.iter().all(|text| ended.text().contains(text)),
            "vulcan {line}\n{}",
            ended.text()
        );
        ended.text()
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --format json"))).unwrap()
    }

    /// The rows as CSV lines, without the header.
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.ok(&format!(
            "fetchdf {} --format csv",
            shlex::try_quote(sql).unwrap()
        ))
        .lines()
        .skip(1)
        .map(str::to_owned)
        .collect()
    }

    pub fn parquet_files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(".vulcan"))
            .into_iter()
            .flatten();
        entries
            .map(walkdir::DirEntry::into_path)
            .filter(|path| path.extension().is_some_and(|end| end == "parquet"))
            .collect()
    }
}
