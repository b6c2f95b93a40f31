//! Keeps what Python answered, so that a plan with no changes needs no interpreter. Any of it may
//! be lost or deleted.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::Python;
use super::worker::PACKAGE;
use crate::error::Result;
use crate::hash::{Digest, Hasher};
use crate::sql::Syntax;
use crate::sql::macros::{
    Expansion, MacroArguments, MacroOutput, MacroRunner, PythonRequest, Routine,
};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_CALLS_IN_MEMORY: usize = 50_000;
/// A macro that asks for the time has one for each interval, and they are searched one by one.
const MAX_EXPANSIONS_OF_A_CALL: usize = 64;

pub struct AnswerCache {
    folder: PathBuf,
    /// Only a command that reads the project's files stores answers. Those of a run are for times
    /// that never return.
    is_storing: AtomicBool,
    swept: Once,
    expansions: Mutex<HashMap<Digest, Vec<Expansion>>>,
}

impl AnswerCache {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            is_storing: false.into(),
            swept: Once::new(),
            expansions: Mutex::default(),
        }
    }

    pub fn key(about: &Json) -> Digest {
        Hasher::new("python")
            .text(&*PACKAGE)
            .text(about.to_string())
            .finish()
    }

    pub fn begin_storing(&self) {
        self.is_storing.store(true, Ordering::Relaxed);
    }

    pub fn forget(&self) {
        self.expansions.lock().clear();
    }

    pub fn read<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.folder.join(key.to_string())).ok()?).ok()
    }

    /// `None` if nothing was stored, which does no harm.
    pub fn store(&self, key: Digest, answer: &impl Serialize) -> Option<()> {
        if !self.is_storing.load(Ordering::Relaxed) {
            return None;
        }
        std::fs::create_dir_all(&self.folder).ok()?;
        self.swept.call_once(|| self.sweep());
        let file = tempfile::NamedTempFile::new_in(&self.folder).ok()?;
        std::fs::write(file.path(), serde_json::to_vec(answer).ok()?).ok()?;
        file.persist(self.folder.join(key.to_string()))
            .ok()
            .map(drop)
    }

    fn sweep(&self) {
        for file in std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
        {
            let age = file
                .metadata()
                .and_then(|about| about.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age > Some(KEPT_FOR) {
                _ = std::fs::remove_file(file.path());
            }
        }
    }
}

impl MacroRunner for Python {
    fn expand(
        &self,
        routine: &Routine,
        arguments: &MacroArguments,
        syntax: &'static Syntax,
        answer: &dyn Fn(&PythonRequest) -> Result<Json>,
    ) -> Result<MacroOutput> {
        let cache = &self.cache;
        let key = AnswerCache::key(&json!([
            routine.digest,
            routine.name,
            arguments,
            syntax.sqlglot_name
        ]));
        let known = cache.expansions.lock().get(&key).cloned();
        let known = known.or_else(|| cache.read(key)).unwrap_or_default();
        if let Some(known) = known.iter().find(|known| known.holds(answer)) {
            return Ok(MacroOutput {
                expansion: known.clone(),
                is_from_outside: false,
            });
        }
        let request = json!({
            "do": "macro",
            "routine": routine,
            "arguments": arguments,
            "dialect": syntax.sqlglot_name,
        });
        let mut asked = Vec::new();
        let mut recording = |question: &PythonRequest, _: super::RowSink| {
            let reply = answer(question);
            asked.push((question.clone(), reply.clone().ok()));
            reply
        };
        let done = self.call::<Vec<String>>(&request, &mut recording, &mut |_| Ok(()))?;
        let output = MacroOutput {
            expansion: Expansion {
                arguments: arguments.clone(),
                asked,
                pieces: done.value,
            },
            is_from_outside: !routine.is_steady || done.looked_outside,
        };
        if output.is_from_outside || known.len() >= MAX_EXPANSIONS_OF_A_CALL {
            return Ok(output);
        }
        let mut all = cache.expansions.lock();
        if all.len() > MAX_CALLS_IN_MEMORY {
            all.clear();
        }
        let same_call = all.entry(key).or_insert(known);
        same_call.push(output.expansion.clone());
        cache.store(key, same_call);
        Ok(output)
    }
}
