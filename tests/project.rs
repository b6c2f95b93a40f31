//! A project in a temporary folder, and the binary pointed at it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tempfile::TempDir;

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

impl Ended {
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

    pub fn copy_fixture(&self, name: &str) {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name);
        let entries = walkdir::WalkDir::new(&root).into_iter().filter_entry(|entry| entry.file_name() != ".vulcan");
        for file in entries.map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
            self.write(file.path().strip_prefix(&root).unwrap(), std::fs::read(file.path()).unwrap());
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
        let file = std::fs::File::options().append(true).open(self.path(relative)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }

    pub fn edit(&self, relative: &str, old: &str, new: &str) {
        let text = self.read(relative);
        assert!(text.contains(old), "{old:?} is not in {relative}");
        self.write(relative, text.replacen(old, new, 1));
    }

    /// `line` is split as a shell would; a word such as `@2026-01-04` sets the execution time.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vulcan"));
        for word in shlex::split(line).unwrap() {
            match word.strip_prefix('@').filter(|time| time.starts_with(|ch: char| ch.is_ascii_digit())) {
                Some(time) => command.args(["--execution-time", time]),
                None => command.arg(word),
            };
        }
        // Far from UTC, so that anything that leans on the host's zone shows.
        command
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env("TZ", "Pacific/Auckland")
            .env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn call(&self, line: &str) -> Ended {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ended { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    /// The standard output of a command that must succeed.
    pub fn ok(&self, line: &str) -> String {
        let ended = self.call(line);
        assert_eq!(ended.status, Some(0), "vulcan {line}\n{}", ended.text());
        ended.out
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --format json"))).unwrap()
    }

    /// The rows as CSV lines, without the header.
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.ok(&format!("fetchdf {} --format csv", shlex::try_quote(sql).unwrap()))
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect()
    }

    pub fn parquet_files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(".vulcan")).into_iter().flatten();
        entries
            .map(walkdir::DirEntry::into_path)
            .filter(|path| path.extension().is_some_and(|end| end == "parquet"))
            .collect()
    }
}
