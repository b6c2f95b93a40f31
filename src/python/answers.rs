//! Keeps what Python answered, so that a plan with no changes needs no interpreter. Any of it may be lost or deleted.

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
use crate::sql::macros::{Arguments, Expansion, MacroOutput, MacroRunner, Question, Routine};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const CALLS_IN_MEMORY: usize = 50_000;
/// A macro that asks for the time has one for each interval, and they are searched one by one.
const EXPANSIONS_OF_A_CALL: usize = 64;

pub struct Answers {
    folder: PathBuf,
    /// Only a command that reads the project's files stores answers. Those of a run are for times that never return.
    is_storing: AtomicBool,
    swept: Once,
    expansions: Mutex<HashMap<Digest, Vec<Expansion>>>,
}

impl Answers {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, is_storing: false.into(), swept: Once::new(), expansions: Mutex::default() }
    }

    pub fn key(about: &Json) -> Digest {
        Hasher::new("python").text(&*PACKAGE).text(about.to_string()).finish()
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

    pub fn store(&self, key: Digest, answer: &impl Serialize) -> Option<()> {
        self.is_storing.load(Ordering::Relaxed).then_some(())?;
        std::fs::create_dir_all(&self.folder).ok()?;
        self.swept.call_once(|| self.sweep());
        let file = tempfile::NamedTempFile::new_in(&self.folder).ok()?;
        std::fs::write(file.path(), serde_json::to_vec(answer).ok()?).ok()?;
        file.persist(self.folder.join(key.to_string())).ok().map(drop)
    }

    fn sweep(&self) {
        for file in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = file.metadata().and_then(|about| about.modified()).ok().and_then(|at| at.elapsed().ok());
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
        arguments: &Arguments,
        syntax: &'static Syntax,
        answer: &dyn Fn(&Question) -> Result<Json>,
    ) -> Result<MacroOutput> {
        let answers = &self.answers;
        let key = Answers::key(&json!([routine.digest, routine.name, arguments, syntax.sqlglot_name]));
        let known = answers.expansions.lock().get(&key).cloned();
        let known = known.or_else(|| answers.read(key)).unwrap_or_default();
        if let Some(known) = known.iter().find(|known| known.holds(answer)) {
            return Ok(MacroOutput { expansion: known.clone(), is_from_outside: false });
        }
        let request =
            json!({"do": "macro", "routine": routine, "arguments": arguments, "dialect": syntax.sqlglot_name});
        let mut asked = Vec::new();
        let mut noting = |question: &Question, _: super::Rows| {
            let given = answer(question);
            asked.push((question.clone(), given.clone().ok()));
            given
        };
        let done = self.call::<Vec<String>>(&request, &mut noting, &mut |_| Ok(()))?;
        let given = MacroOutput {
            expansion: Expansion { arguments: arguments.clone(), asked, pieces: done.value },
            is_from_outside: !routine.is_steady || done.looked_outside,
        };
        if given.is_from_outside || known.len() >= EXPANSIONS_OF_A_CALL {
            return Ok(given);
        }
        let mut all = answers.expansions.lock();
        if all.len() > CALLS_IN_MEMORY {
            all.clear();
        }
        let same_call = all.entry(key).or_insert(known);
        same_call.push(given.expansion.clone());
        answers.store(key, same_call);
        Ok(given)
    }
}
