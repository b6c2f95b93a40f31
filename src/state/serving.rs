//! `serve.redb`: the records of the query API. It is a file of its own, so that serving never takes
//! the writer lock.
//!
//! Notes that arrive while a transaction is being synced share the next one.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use redb::{Database, ReadableTable, TableDefinition};

use super::records::{RecordTable, decode, encode};
use super::transaction::{Transaction, put, remove, transact};
use super::{NewStateFile, StateReader, builder, in_state, lock, redb_error, side_file};
use crate::error::{Error, ErrorKind, Result};
use crate::hash::Digest;
use crate::name::EnvName;
use crate::snapshot::serving::{
    CacheEntry, Perspective, QueryResult, ResolvedQuery, StatementRecord,
};
use crate::time::Timestamp;

pub const STATEMENTS: RecordTable = TableDefinition::new("statements");
/// The ids of the statements that have not ended.
pub const PENDING: RecordTable = TableDefinition::new("pending");
pub const QUESTIONS: RecordTable = TableDefinition::new("questions");
pub const ANSWERS: RecordTable = TableDefinition::new("answers");
/// When each question and each answer was last asked for, by its key.
pub const USES: RecordTable = TableDefinition::new("uses");
/// By `<environment>/<fingerprint>`.
pub const CACHE: RecordTable = TableDefinition::new("cache");
/// By `<environment>/<slug>`.
pub const PERSPECTIVES: RecordTable = TableDefinition::new("perspectives");

/// The log only grows at its end, so little of it is worth keeping in memory.
const CACHE_BYTES: usize = 4 << 20;

/// One change to the log.
pub enum ServeLogChange {
    Asked(Digest, Arc<ResolvedQuery>),
    Statement(StatementRecord),
    Answer(QueryResult),
    Cached(CacheEntry),
    Perspective(Box<Perspective>),
    NoPerspective(EnvName, String),
}

/// The notes of one `send`.
struct NoteBatch {
    notes: Vec<ServeLogChange>,
    done: Sender<Result<()>>,
}

pub struct ServeLog {
    pub(super) database: Arc<Database>,
    batches: Sender<NoteBatch>,
    _lock: Option<File>,
}

pub struct Receipt(Receiver<Result<()>>);

impl Receipt {
    /// Returns once the notes are durable.
    pub fn wait(self) -> Result<()> {
        self.0
            .recv()
            .unwrap_or_else(|_| Err(Error::bug("the query log has stopped")))
    }
}

/// Beside the state.
pub fn serve_path(state: &Path) -> PathBuf {
    if state.ends_with("state.redb") {
        state.with_file_name("serve.redb")
    } else {
        side_file(state, "serve.redb")
    }
}

/// The log beside the state at `state`, for a process that does not serve.
pub fn read_serve_log(state: &Path) -> Result<StateReader> {
    StateReader::open_records(&serve_path(state))
}

impl ServeLog {
    /// With `serving`, this is that environment's one server, so whatever the log has pending for
    /// it was cut off.
    pub fn open(path: &Path, serving: Option<&EnvName>) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        let lock = serving
            .map(|env| claim(&path.with_extension(format!("{env}.lock")), env))
            .transpose()?;
        if path.exists() {
            // A newer format is refused before a writable handle can touch the file.
            StateReader::open_records(path)?;
        } else {
            NewStateFile::empty(path)?.install()?;
        }
        crate::storage::keep_from_others(path);
        let database = Arc::new(
            builder()
                .set_cache_size(CACHE_BYTES)
                .open(path)
                .map_err(redb_error)
                .map_err(in_state(path))?,
        );
        let (batches, inbox) = channel::<NoteBatch>();
        let shared = database.clone();
        std::thread::spawn(move || write_batches(&shared, &inbox));
        Ok(Self {
            database,
            batches,
            _lock: lock,
        })
    }

    pub fn read(&self) -> Result<StateReader> {
        StateReader::begin(self.database.as_ref(), Default::default())
    }

    /// Notes are written in the order in which they are sent.
    pub fn send(&self, notes: Vec<ServeLogChange>) -> Receipt {
        let (done, receipt) = channel();
        _ = self.batches.send(NoteBatch { notes, done });
        Receipt(receipt)
    }
}

/// The log's thread. It ends when the `ServeLog` is dropped.
fn write_batches(database: &Database, inbox: &Receiver<NoteBatch>) {
    let commit = |batches: &[NoteBatch]| {
        let notes = batches.iter().flat_map(|batch| &batch.notes);
        transact(database, |transaction| write_notes(transaction, notes)).map(drop)
    };
    while let Ok(first) = inbox.recv() {
        let mut batches = vec![first];
        batches.extend(inbox.try_iter());
        let together = commit(&batches);
        // A note that cannot be stored fails only its own sender.
        let is_refused = together
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Invalid);
        for batch in &batches {
            let result = if is_refused {
                commit(std::slice::from_ref(batch))
            } else {
                together.clone()
            };
            _ = batch.done.send(result);
        }
    }
}

/// Takes the lock that makes this process the environment's one server.
fn claim(path: &Path, env: &EnvName) -> Result<File> {
    let file = lock::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::conflict(format!(
            "another `vulcan api` is serving `{env}` already"
        ))
        .hint("stop that one, or serve another environment with --env")),
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", path, cause)),
    }
}

fn write_notes<'n>(
    transaction: &Transaction,
    notes: impl Iterator<Item = &'n ServeLogChange>,
) -> Result<()> {
    let open = |table| transaction.open_table(table).map_err(redb_error);
    let mut statements = open(STATEMENTS)?;
    let mut pending = open(PENDING)?;
    let mut questions = open(QUESTIONS)?;
    let mut uses: BTreeMap<String, Timestamp> = BTreeMap::new();
    for note in notes {
        match note {
            ServeLogChange::Asked(id, question) => {
                if questions
                    .get(id.to_string().as_str())
                    .map_err(redb_error)?
                    .is_none()
                {
                    questions
                        .insert(id.to_string().as_str(), &encode(question)?[..])
                        .map_err(redb_error)?;
                }
            }
            ServeLogChange::Statement(statement) => {
                let id = statement.id.as_str();
                let at = statement.submitted_at;
                statements
                    .insert(id, &encode(statement)?[..])
                    .map_err(redb_error)?;
                if statement.status.is_final() {
                    pending.remove(id).map_err(redb_error)?;
                } else {
                    pending.insert(id, &[][..]).map_err(redb_error)?;
                }
                uses.insert(
                    statement.question.to_string(),
                    at.max(statement.course.ended_at.unwrap_or(at)),
                );
                if let Some(answer) = &statement.course.answer {
                    uses.insert(answer.clone(), at);
                }
            }
            ServeLogChange::Answer(answer) => put(transaction, ANSWERS, &answer.id, answer)?,
            ServeLogChange::Cached(entry) => put(
                transaction,
                CACHE,
                &format!("{}/{}", entry.environment, entry.fingerprint),
                entry,
            )?,
            ServeLogChange::Perspective(saved) => put(
                transaction,
                PERSPECTIVES,
                &format!("{}/{}", saved.environment, saved.slug),
                saved,
            )?,
            ServeLogChange::NoPerspective(env, slug) => {
                remove(transaction, PERSPECTIVES, &format!("{env}/{slug}"))?
            }
        }
    }
    uses.iter()
        .try_for_each(|(key, at)| put(transaction, USES, key, at))
}

/// For a reader of `serve.redb`.
impl StateReader {
    pub fn statement(&self, id: &str) -> Result<Option<StatementRecord>> {
        self.get(STATEMENTS, id)
    }

    pub fn statements(&self) -> Result<Vec<StatementRecord>> {
        self.all(STATEMENTS)
    }

    pub fn pending_statements(&self) -> Result<Vec<StatementRecord>> {
        Ok(self
            .entries(PENDING, .., |id, _| self.statement(id))?
            .into_iter()
            .flatten()
            .collect())
    }

    pub fn question(&self, id: Digest) -> Result<ResolvedQuery> {
        self.get(QUESTIONS, &id.to_string())?
            .ok_or_else(|| Error::not_found("the query is past retention"))
    }

    pub fn questions(&self) -> Result<BTreeMap<String, ResolvedQuery>> {
        Ok(self
            .entries(QUESTIONS, .., |id, bytes| {
                Ok((id.to_owned(), decode(bytes)?))
            })?
            .into_iter()
            .collect())
    }

    pub fn answer(&self, id: &str) -> Result<Option<QueryResult>> {
        self.get(ANSWERS, id)
    }

    pub fn answers(&self) -> Result<Vec<QueryResult>> {
        self.all(ANSWERS)
    }

    pub fn cache_entry(&self, env: &EnvName, fingerprint: Digest) -> Result<Option<CacheEntry>> {
        self.get(CACHE, &format!("{env}/{fingerprint}"))
    }

    pub fn cache_entries(&self) -> Result<Vec<CacheEntry>> {
        self.all(CACHE)
    }

    pub fn perspective(&self, env: &EnvName, slug: &str) -> Result<Option<Perspective>> {
        self.get(PERSPECTIVES, &format!("{env}/{slug}"))
    }

    pub fn perspectives(&self) -> Result<Vec<Perspective>> {
        self.all(PERSPECTIVES)
    }
}
