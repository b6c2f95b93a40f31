//! The error that other programs see, which leaves ours free to change.

use std::fmt;

use crate::error as inner;

/// One or more problems. It is displayed with a line for each, giving its place and a hint where
/// there is one.
#[derive(Clone, Debug)]
pub struct Error(inner::Error);

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The project, a query or its data is wrong, or an audit failed.
    Invalid,
    /// A model, column, file or environment does not exist.
    NotFound,
    /// The state changed under a plan: plan again.
    Conflict,
    /// The disk or the object store failed or refused.
    Unavailable,
    /// A query needed more memory than the limit allows.
    Exhausted,
    /// Something that was stored cannot be read back: see `vulcan verify`.
    Corrupt,
    /// A fault in vulcan.
    Bug,
}

impl Error {
    /// That of the first problem.
    pub fn kind(&self) -> ErrorKind {
        match self.0.kind() {
            inner::ErrorKind::Invalid => ErrorKind::Invalid,
            inner::ErrorKind::NotFound => ErrorKind::NotFound,
            inner::ErrorKind::Conflict => ErrorKind::Conflict,
            inner::ErrorKind::Unavailable => ErrorKind::Unavailable,
            inner::ErrorKind::Exhausted => ErrorKind::Exhausted,
            inner::ErrorKind::Corrupt => ErrorKind::Corrupt,
            inner::ErrorKind::Bug => ErrorKind::Bug,
        }
    }
}

#[doc(hidden)]
impl From<inner::Error> for Error {
    fn from(error: inner::Error) -> Self {
        Self(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
