//! `serve.redb`: the records of the query API. It is a file of its own, so that serving never takes the writer lock.
//!
//! Notes that arrive while a transaction is being synced share the next one.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::records::{Table, decode, encode};
use super::transaction::{Transaction, put, remove, transact};
use super::{NewStateFile, Reader, beside, builder, failed, in_state, lock};
use crate::error::{Error, ErrorKind, Result};
use crate::hash::Digest;
use crate::name::EnvName;
use crate::snapshot::serving::{Answer, CacheEntry, Perspective, Question, Statement};
use crate::time::Timestamp;
use redb::{Database, ReadableTable, TableDefinition};

pub const STATEMENTS: Table = TableDefinition::new("statements");
/// The ids of the statements that have not ended.
pub const PENDING: Table = TableDefinition::new("pending");
pub const QUESTIONS: Table = TableDefinition::new("questions");
pub const ANSWERS: Table = TableDefinition::new("answers");
/// When each question and each answer was last asked for, by its key.
pub const USES: Table = TableDefinition::new("uses");
/// By `<environment>/<fingerprint>`.
pub const CACHE: Table = TableDefinition::new("cache");
/// By `<environment>/<slug>`.
pub const PERSPECTIVES: Table = TableDefinition::new("perspectives");

/// The log only grows at its end, so little of it is worth keeping in memory.
const CACHE_BYTES: usize = 4 << 20;

pub enum Note {
    Asked(Digest, Arc<Question>),
    Statement(Statement),
    Answer(Answer),
    Cached(CacheEntry),
    Perspective(Box<Perspective>),
    NoPerspective(EnvName, String),
}

type Batch = (Vec<Note>, Sender<Result<()>>);

pub struct ServeLog {
    pub(super) database: Arc<Database>,
    batches: Sender<Batch>,
    _lock: Option<File>,
}

pub struct Receipt(Receiver<Result<()>>);

impl Receipt {
    /// Returns once the notes are durable.
    pub fn wait(self) -> Result<()> {
        self.0.recv().unwrap_or_else(|_| Err(Error::bug("the query log has stopped")))
    }
}

/// Beside the state.
pub fn serve_path(state: &Path) -> PathBuf {
    if state.ends_with("state.redb") { state.with_file_name("serve.redb") } else { beside(state, "serve.redb") }
}

/// The log beside the state at `state`, for a process that does not serve.
pub fn read_serve_log(state: &Path) -> Result<Reader> {
    Reader::open_records(&serve_path(state))
}

impl ServeLog {
    /// With `serving`, this is that environment's one server, so whatever the log has pending for it was cut off.
    pub fn open(path: &Path, serving: Option<&EnvName>) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        let lock = serving.map(|env| claim(&path.with_extension(format!("{env}.lock")), env)).transpose()?;
        if path.exists() { Reader::open_records(path).map(drop) } else { NewStateFile::empty(path)?.install() }?;
        crate::storage::keep_from_others(path);
        let database =
            Arc::new(builder().set_cache_size(CACHE_BYTES).open(path).map_err(failed).map_err(in_state(path))?);
        let (batches, inbox) = channel::<Batch>();
        let shared = database.clone();
        std::thread::spawn(move || {
            while let Ok(first) = inbox.recv() {
                let all: Vec<Batch> = [first].into_iter().chain(inbox.try_iter()).collect();
                let commit = |batches: &[Batch]| {
                    transact(&shared, |transaction| write(transaction, batches.iter().flat_map(|(notes, _)| notes)))
                        .map(drop)
                };
                let together = commit(&all);
                // A note that cannot be stored fails only its own sender.
                let is_refused = together.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid);
                for batch in &all {
                    _ = batch.1.send(if is_refused { commit(std::slice::from_ref(batch)) } else { together.clone() });
                }
            }
        });
        Ok(Self { database, batches, _lock: lock })
    }

    pub fn read(&self) -> Result<Reader> {
        Reader::begin(self.database.as_ref(), Default::default())
    }

    /// Notes are written in the order in which they are sent.
    pub fn send(&self, notes: Vec<Note>) -> Receipt {
        let (done, receipt) = channel();
        _ = self.batches.send((notes, done));
        Receipt(receipt)
    }
}

fn claim(path: &Path, env: &EnvName) -> Result<File> {
    let file = lock::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(Error::conflict(format!("another `vulcan api` is serving `{env}` already"))
                .hint("stop that one, or serve another environment with --env"))
        }
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", path, cause)),
    }
}

fn write<'n>(transaction: &Transaction, notes: impl Iterator<Item = &'n Note>) -> Result<()> {
    let open = |table| transaction.open_table(table).map_err(failed);
    let mut statements = open(STATEMENTS)?;
    let mut pending = open(PENDING)?;
    let mut questions = open(QUESTIONS)?;
    let mut uses: BTreeMap<String, Timestamp> = BTreeMap::new();
    for note in notes {
        match note {
            Note::Asked(id, question) => {
                if questions.get(id.to_string().as_str()).map_err(failed)?.is_none() {
                    questions.insert(id.to_string().as_str(), &encode(question)?[..]).map_err(failed)?;
                }
            }
            Note::Statement(statement) => {
                let id = statement.id.as_str();
                let at = statement.submitted_at;
                statements.insert(id, &encode(statement)?[..]).map_err(failed)?;
                if statement.status.is_final() { pending.remove(id) } else { pending.insert(id, &[][..]) }
                    .map_err(failed)?;
                uses.insert(statement.question.to_string(), at.max(statement.course.ended_at.unwrap_or(at)));
                uses.extend(statement.course.answer.clone().map(|answer| (answer, at)));
            }
            Note::Answer(answer) => put(transaction, ANSWERS, &answer.id, answer)?,
            Note::Cached(entry) => {
                put(transaction, CACHE, &format!("{}/{}", entry.environment, entry.fingerprint), entry)?
            }
            Note::Perspective(saved) => {
                put(transaction, PERSPECTIVES, &format!("{}/{}", saved.environment, saved.slug), saved)?
            }
            Note::NoPerspective(env, slug) => remove(transaction, PERSPECTIVES, &format!("{env}/{slug}"))?,
        }
    }
    uses.iter().try_for_each(|(key, at)| put(transaction, USES, key, at))
}

/// For a reader of `serve.redb`.
impl Reader {
    pub fn statement(&self, id: &str) -> Result<Option<Statement>> {
        self.get(STATEMENTS, id)
    }

    pub fn statements(&self) -> Result<Vec<Statement>> {
        self.all(STATEMENTS)
    }

    pub fn pending_statements(&self) -> Result<Vec<Statement>> {
        Ok(self.entries(PENDING, .., |id, _| self.statement(id))?.into_iter().flatten().collect())
    }

    pub fn question(&self, id: Digest) -> Result<Question> {
        self.get(QUESTIONS, &id.to_string())?.ok_or_else(|| Error::not_found("the query is past retention"))
    }

    pub fn questions(&self) -> Result<BTreeMap<String, Question>> {
        Ok(self.entries(QUESTIONS, .., |id, bytes| Ok((id.to_owned(), decode(bytes)?)))?.into_iter().collect())
    }

    pub fn answer(&self, id: &str) -> Result<Option<Answer>> {
        self.get(ANSWERS, id)
    }

    pub fn answers(&self) -> Result<Vec<Answer>> {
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
