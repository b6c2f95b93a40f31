//! The state: one redb file that any number of processes read while one, holding the writer lock,
//! changes it.
//!
//! Transactions are short, and the writer lock is never one, so readers neither block a writer nor
//! wait for one.
//!
//! - `records` lists the tables. `reader` and `writer` are the two ways in, and `lock` is the
//!   writer lock.
//! - `ownership` and `fencing` tie a warehouse to one state, and `copy` keeps a copy of the state
//!   there.
//! - `retention` forgets what has expired, and `lease` keeps its files until running queries have
//!   ended.
//! - `serving` is the query API's log, a redb file of its own.

mod activity;
mod copy;
mod fencing;
mod follower;
mod history;
mod lease;
mod lock;
mod new_file;
mod operation_details;
mod ownership;
mod pauses;
mod reader;
mod records;
mod reserve;
mod retention;
mod serving;
mod serving_retention;
mod transaction;
mod transfer;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

pub use follower::Follower;
pub use lease::Leased;
pub use lock::WriterLock;
pub use new_file::NewStateFile;
pub use operation_details::{OperationDetails, RunningOperation};
pub use ownership::Ownership;
pub use reader::{StateReader, read_blob, read_gateway};
pub use reserve::release_reserve;
pub use serving::{ServeLog, ServeLogChange, read_serve_log, serve_path};
pub use serving_retention::ServeLogLimits;
pub use transfer::StateExport;
pub use writer::{Commit, Writer};

use crate::error::{Code, Error, Result};

/// The layout of the stored records. A state with a higher number is refused untouched.
pub const FORMAT: u32 = 2;
const CACHE_BYTES: usize = 32 << 20;

/// A file that goes with the state, and with no other: `state.lock` for `state.redb`,
/// `shop.dev-lock` for `shop.dev`.
pub fn side_file(state: &Path, ending: &str) -> PathBuf {
    if state
        .extension()
        .is_some_and(|extension| extension == "redb")
    {
        return state.with_extension(ending);
    }
    let mut path = state.as_os_str().to_owned();
    path.push(format!("-{ending}"));
    path.into()
}

fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder
        .set_concurrency_mode(redb::ConcurrencyMode::MultiWriter)
        .set_cache_size(CACHE_BYTES);
    builder
}

fn redb_error(cause: impl Into<redb::Error>) -> Error {
    let cause = cause.into();
    let is_damaged = match &cause {
        redb::Error::Io(cause) => {
            matches!(
                cause.kind(),
                std::io::ErrorKind::InvalidData | std::io::ErrorKind::UnexpectedEof
            )
        }
        // A file of another redb is as good as damaged: the copy in the warehouse is the way out of
        // both.
        other => matches!(
            other,
            redb::Error::Corrupted(_) | redb::Error::UpgradeRequired(_)
        ),
    };
    if is_damaged {
        damaged(cause)
    } else {
        Error::new(Code::Unavailable, format!("cannot use the state: {cause}"))
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the state is damaged: {cause}"))
        .hint("`vulcan state restore` brings back its copy from the warehouse")
}

/// redb trusts the pages that it reads, and may panic on one that is damaged.
fn catch_damaged_page<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(damaged("a page cannot be read")))
}

/// Names the state's file in an error.
fn in_state(path: &Path) -> impl Fn(Error) -> Error {
    move |error| error.in_file(&path.display().to_string(), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_states_share_a_side_file() {
        let locks =
            ["a.redb", "a", "a.dev", "a.dev.redb"].map(|state| side_file(Path::new(state), "lock"));
        assert_eq!(
            locks,
            ["a.lock", "a-lock", "a.dev-lock", "a.dev.lock"].map(PathBuf::from)
        );
    }
}
