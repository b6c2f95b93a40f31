//! The state: one redb file that any number of processes read while one, holding the writer lock, changes it.
//!
//! Transactions are short, and the writer lock is never one, so readers neither block a writer nor wait for one.

mod activity;
mod follower;
mod history;
mod lock;
mod pauses;
mod reader;
mod records;
mod retention;
mod serving;
mod serving_retention;
mod transfer;
mod writer;

use std::path::Path;

pub use follower::Follower;
pub use lock::WriterLock;
pub use reader::Reader;
pub use serving::{Note, ServeLog, serve_path};
pub use serving_retention::Keep;
pub use transfer::Export;
pub use writer::{Commit, Writer};

use crate::error::{Error, ErrorKind};

/// The layout of the stored records. A state with a higher number is refused untouched.
pub const FORMAT: u32 = 1;
const CACHE_BYTES: usize = 32 << 20;

fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_concurrency_mode(redb::ConcurrencyMode::MultiWriter).set_cache_size(CACHE_BYTES);
    builder
}

fn failed(cause: impl Into<redb::Error>) -> Error {
    let cause = cause.into();
    let damaged = match &cause {
        redb::Error::Io(cause) => {
            matches!(cause.kind(), std::io::ErrorKind::InvalidData | std::io::ErrorKind::UnexpectedEof)
        }
        other => matches!(other, redb::Error::Corrupted(_)),
    };
    if damaged {
        Error::corrupt(format!("the state is damaged: {cause}")).hint("put back a copy of the file")
    } else {
        Error::new(ErrorKind::Unavailable, format!("cannot use the state: {cause}"))
    }
}

fn in_state(path: &Path) -> impl Fn(Error) -> Error {
    move |error| error.in_file(&path.display().to_string(), "")
}
