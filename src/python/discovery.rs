//! What a project's Python files define. They are imported only if something that decides the
//! answer has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cache::AnswerCache;
use super::{Python, PythonError};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::hash::Digest;
use crate::sql::macros::{Routine, RunnerHandle};

#[derive(Default, Serialize, Deserialize)]
pub struct Discovered {
    /// With the signals.
    pub macros: Vec<FoundMacro>,
    pub models: Vec<FoundModel>,
    pub faults: Vec<PythonError>,
    /// The versions of the packages that the code imports.
    pub requirements: BTreeMap<String, String>,
    /// The files that were read.
    files: Vec<String>,
    /// The paths whose time stamps change when a package does.
    witnesses: Vec<PathBuf>,
    is_steady: bool,
}

#[derive(Serialize, Deserialize)]
pub struct FoundMacro {
    pub routine: Arc<Routine>,
    pub line: usize,
}

#[derive(Serialize, Deserialize)]
pub struct FoundModel {
    pub routine: Arc<Routine>,
    /// `MODEL (...)`, with each property on its line of the Python file.
    pub header: String,
    /// Before the rows, after them, and on a virtual update.
    pub statements: [Vec<String>; 3],
    pub is_sql: bool,
}

#[derive(Serialize, Deserialize)]
struct CachedDiscovery {
    discovered: Discovered,
    interpreter: (PathBuf, Option<String>),
    contents: Vec<Option<Digest>>,
    stamps: Vec<Option<SystemTime>>,
}

impl Python {
    /// `root` leads to the project from the first one, and is empty or ends in a slash. `files` are
    /// relative to it.
    pub fn discover(
        self: &Arc<Self>,
        root: &str,
        files: &[String],
        dialect: Dialect,
    ) -> Result<Discovered> {
        let mut discovered = self.cached_or_import(root, files, dialect)?;
        let runner = RunnerHandle::new(self);
        for found in &mut discovered.macros {
            runner.attach_to(&mut found.routine);
        }
        for found in &mut discovered.models {
            runner.attach_to(&mut found.routine);
        }
        Ok(discovered)
    }

    fn cached_or_import(
        &self,
        root: &str,
        files: &[String],
        dialect: Dialect,
    ) -> Result<Discovered> {
        let request = json!({
            "do": "discover",
            "root": root,
            "files": files,
            "dialect": dialect.syntax().sqlglot_name,
        });
        let key = AnswerCache::key(&request);
        let began = SystemTime::now();
        let interpreter = self
            .setup
            .find_interpreter()
            .map(|path| (path, self.setup.env_vars.get("PYTHONPATH").cloned()));
        self.cache.begin_storing();
        // A machine that has lost its Python can still tell that nothing changed.
        let has_same_packages = |cached: &CachedDiscovery| {
            interpreter.as_ref().ok().is_none_or(|now| {
                *now == cached.interpreter && stamps(&cached.discovered) == cached.stamps
            })
        };
        let cached = self
            .cache
            .read::<CachedDiscovery>(key)
            .filter(has_same_packages);
        if let Some(cached) =
            cached.filter(|cached| self.contents(&cached.discovered) == cached.contents)
        {
            return Ok(cached.discovered);
        }
        let interpreter = interpreter?;
        let done = self.call_alone::<Discovered>(&request)?;
        let discovered = done.value;
        let cached = CachedDiscovery {
            interpreter,
            contents: self.contents(&discovered),
            stamps: stamps(&discovered),
            discovered,
        };
        let Discovered {
            files,
            faults,
            is_steady,
            ..
        } = &cached.discovered;
        let was_edited_meanwhile = files
            .iter()
            .any(|file| modified(&self.setup.root.join(file)) > Some(began));
        if *is_steady && faults.is_empty() && !done.looked_outside && !was_edited_meanwhile {
            self.cache.store(key, &cached);
        }
        Ok(cached.discovered)
    }

    fn contents(&self, discovered: &Discovered) -> Vec<Option<Digest>> {
        let content = |file| {
            std::fs::read(self.setup.root.join(file))
                .ok()
                .map(|bytes| blake3::hash(&bytes).into())
        };
        discovered.files.iter().map(content).collect()
    }
}

fn stamps(discovered: &Discovered) -> Vec<Option<SystemTime>> {
    discovered
        .witnesses
        .iter()
        .map(|path| modified(path))
        .collect()
}

fn modified(path: &Path) -> Option<SystemTime> {
    std::fs::metadata(path)
        .and_then(|about| about.modified())
        .ok()
}
