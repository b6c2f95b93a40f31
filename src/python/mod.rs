//! Runs a project's Python in worker processes. None is started until there is something to run.
//!
//! The worker's own package, `vulcan_worker`, is part of the binary, and is handed to each
//! interpreter at its start.

mod cache;
mod discovery;
mod interpreter;
mod worker;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
pub use discovery::{Discovered, FoundModel};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use self::worker::{Frame, Worker};
use crate::error::{Error, Result};
use crate::sql::macros::PythonRequest;

pub struct PythonSetup {
    /// The project's, which is also the worker's working directory.
    pub root: PathBuf,
    pub interpreter: Option<String>,
    /// For one call: a batch of a model, a macro, a signal, or the import of the project.
    pub timeout: Duration,
    pub env_vars: Arc<BTreeMap<String, String>>,
}

pub struct Python {
    setup: PythonSetup,
    idle: Mutex<Vec<Worker>>,
    cache: cache::AnswerCache,
}

pub type RowSink<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;
/// A query's rows go to the second argument, before its answer.
pub type Answering<'a> = &'a mut dyn FnMut(&PythonRequest, RowSink) -> Result<Json>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum WorkerMessage {
    Ask(PythonRequest),
    Done(Done<Json>),
    Failed(PythonError),
}

#[derive(Deserialize)]
pub struct Done<T> {
    pub value: T,
    /// Whether the project's code read a file or called a service.
    looked_outside: bool,
}

/// An exception in the project's code.
#[derive(Clone, Deserialize, serde::Serialize)]
pub struct PythonError {
    message: String,
    file: Option<String>,
    line: usize,
    source: String,
    traceback: Option<String>,
    hint: Option<String>,
    /// The file that was being imported.
    pub entry: Option<String>,
}

impl Python {
    pub fn new(setup: PythonSetup) -> Self {
        let cache = cache::AnswerCache::new(setup.root.join(".vulcan/cache/python"));
        Self {
            setup,
            idle: Mutex::default(),
            cache,
        }
    }

    /// Ends the idle workers, so that the next call sees the packages as they are then.
    pub fn stop_idle_workers(&self) {
        self.idle.lock().clear();
        self.cache.forget();
    }

    /// For what is on its way from Python into a table. It has no name, so it goes when it is
    /// closed.
    pub fn scratch_file(&self) -> Result<std::fs::File> {
        let folder = self.setup.root.join(".vulcan");
        let file = tempfile::tempfile_in(&folder).or_else(|_| tempfile::tempfile());
        file.map_err(|cause| Error::io("make a temporary file in", &folder, cause))
    }

    /// The settings in a config.py, as far as they can be read without running it.
    pub fn config_settings(&self, text: &str) -> Result<Json> {
        self.call_alone(&json!({"do": "config", "text": text}))
            .map(|done| done.value)
    }

    fn call_alone<T: DeserializeOwned>(&self, request: &Json) -> Result<Done<T>> {
        self.call(
            request,
            &mut |_, _| Err(Error::invalid("nothing can be asked here")),
            &mut |_| Ok(()),
        )
    }

    /// The rows that Python gives go to `take`. A worker is used again only if its call came to a
    /// proper end.
    pub fn call<T: DeserializeOwned>(
        &self,
        request: &Json,
        answer: Answering,
        take: RowSink,
    ) -> Result<Done<T>> {
        let action = request["do"].as_str().unwrap_or_default();
        let routine = request["routine"]["name"].as_str();
        let _span = tracing::debug_span!("python", action, routine).entered();
        let began = Instant::now();
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find_map(Worker::if_alive);
        let mut worker = idle.map_or_else(|| Worker::start(&self.setup), Ok)?;
        let deadline = Instant::now().checked_add(self.setup.timeout);
        let unreadable = |cause| {
            Error::bug(format!(
                "the Python worker sent what cannot be read: {cause}"
            ))
        };
        worker.send(request)?;
        let ended = loop {
            let message = match worker.receive(deadline)?.ok_or_else(|| self.timed_out())? {
                Frame::Rows(batches) => {
                    batches.into_iter().try_for_each(&mut *take)?;
                    continue;
                }
                Frame::Json(bytes) => serde_json::from_slice(&bytes).map_err(unreadable)?,
            };
            match message {
                WorkerMessage::Ask(question) => {
                    let reply = answer(&question, &mut |batch| worker.send_rows(&batch));
                    let refusal = |error: Error| json!({"error": error.unplaced().to_string()});
                    worker.send(&reply.map_or_else(refusal, |value| json!({"value": value})))?;
                }
                WorkerMessage::Done(done) => break Ok(done),
                WorkerMessage::Failed(fault) => break Err(Error::from(fault)),
            }
        };
        tracing::debug!(
            seconds = began.elapsed().as_secs_f64(),
            raised = ended.is_err(),
            "Python returned"
        );
        self.idle.lock().push(worker);
        let Done {
            value,
            looked_outside,
        } = ended?;
        Ok(Done {
            value: serde_json::from_value(value).map_err(unreadable)?,
            looked_outside,
        })
    }

    fn timed_out(&self) -> Error {
        Error::invalid(format!(
            "Python took longer than the limit of {:?}, and was stopped",
            self.setup.timeout
        ))
        .hint("raise `python: {timeout: ...}` in config.yaml, or give the model a `batch_size`")
    }
}

impl From<PythonError> for Error {
    fn from(
        PythonError {
            message,
            file,
            line,
            source,
            traceback,
            hint,
            ..
        }: PythonError,
    ) -> Self {
        let mut error = Error::invalid(message);
        if let Some(traceback) = traceback {
            error = error.detail(traceback);
        }
        if let Some(hint) = hint {
            error = error.hint(hint);
        }
        let Some(file) = file else { return error };
        // Only the one line is known, so blank lines stand for those before it.
        let text = "\n".repeat(line.saturating_sub(1)) + &source;
        error.at_line(line).in_file(&file, &text)
    }
}
