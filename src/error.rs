//! The one error type: a code for callers, and a message, a place and a hint for people.
//!
//! Secrets are hidden in each text as it comes in, so an error can be printed, stored or served as
//! it is.

use std::fmt;
use std::path::Path;

use serde::{Serialize, Serializer};
use sqlparser::tokenizer::Span;

use crate::secrets::hide;

const MAX_MESSAGE_BYTES: usize = 8000;
/// Comparing two names takes the product of their lengths.
const MAX_SUGGESTED_BYTES: usize = 300;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What exactly is wrong. Code that has to tell two errors apart asks for this, never for the words
/// of a message.
///
/// Each kind has a general code of its own name. Add a finer one when a caller needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Invalid,
    Syntax,
    /// A statement where only a query may stand.
    NotAQuery,
    AmbiguousColumn,
    UnknownFunction,
    /// A value that a cast does not take.
    CannotConvert,
    /// A unit test gives no rows for a table that its model reads.
    MissingTestInput,

    NotFound,
    UnknownTable,
    /// The `t` of `t.a`.
    UnknownQualifier,
    UnknownColumn,
    UnknownSetting,
    /// A source's path or glob matches no file.
    MissingFile,

    Conflict,
    Unavailable,
    Exhausted,
    /// A client's query ran past the server's time limit.
    TimedOut,
    Corrupt,
    Bug,
}

impl Code {
    pub fn kind(self) -> ErrorKind {
        match self {
            Self::Invalid
            | Self::Syntax
            | Self::NotAQuery
            | Self::AmbiguousColumn
            | Self::UnknownFunction
            | Self::CannotConvert
            | Self::MissingTestInput => ErrorKind::Invalid,
            Self::NotFound
            | Self::UnknownTable
            | Self::UnknownQualifier
            | Self::UnknownColumn
            | Self::UnknownSetting
            | Self::MissingFile => ErrorKind::NotFound,
            Self::Conflict => ErrorKind::Conflict,
            Self::Unavailable => ErrorKind::Unavailable,
            Self::Exhausted | Self::TimedOut => ErrorKind::Exhausted,
            Self::Corrupt => ErrorKind::Corrupt,
            Self::Bug => ErrorKind::Bug,
        }
    }

    fn serialize_kind<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.kind().serialize(serializer)
    }
}

/// The few groups of codes that users see, in JSON and in the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The project, a query or its data is wrong.
    Invalid,
    /// A model, table, column, file or environment does not exist.
    NotFound,
    /// The state moved under a plan or a commit.
    Conflict,
    /// The disk failed or refused.
    Unavailable,
    /// A query needed more memory than the limit allows.
    Exhausted,
    /// Something that we stored cannot be read back.
    Corrupt,
    Bug,
}

/// Lines and columns count from 1, in characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Place {
    pub file: Option<String>,
    pub line: usize,
    pub column: usize,
    #[serde(skip)]
    pub width: usize,
    /// The text of the line, kept so that showing the error reads no file.
    #[serde(skip)]
    pub source: Option<String>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    #[serde(rename = "kind", serialize_with = "Code::serialize_kind")]
    pub code: Code,
    pub message: String,
    pub place: Option<Place>,
    pub hint: Option<String>,
    /// Lines to show as they are, such as the rows that failed an audit.
    pub detail: Option<String>,
    /// The member of a semantic query that is at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The message is known to hold no value of any row.
    #[serde(skip)]
    pub quotes_no_cell: bool,
}

/// Something that the user should know, and that stops nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    Notice(String),
    Warning(String),
}

impl Remark {
    pub fn without_secrets(&self) -> Self {
        match self {
            Self::Notice(text) => Self::Notice(hide(text)),
            Self::Warning(text) => Self::Warning(hide(text)),
        }
    }
}

/// One or more problems, so that a project's faults can be reported together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Vec<Problem>);

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let mut message = hide(&message.into());
        if message.len() > MAX_MESSAGE_BYTES {
            message.replace_range(message.floor_char_boundary(MAX_MESSAGE_BYTES).., "…");
        }
        Self(vec![Problem {
            code,
            message,
            place: None,
            hint: None,
            detail: None,
            member: None,
            quotes_no_cell: false,
        }])
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Code::Conflict, message)
    }

    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(Code::Corrupt, message)
    }

    pub fn bug(message: impl Into<String>) -> Self {
        Self::new(Code::Bug, message)
    }

    /// `action` completes "cannot ... PATH".
    pub fn io(action: &str, path: &Path, cause: std::io::Error) -> Self {
        use std::io::ErrorKind as Cause;
        let code = if cause.kind() == Cause::NotFound {
            Code::NotFound
        } else {
            Code::Unavailable
        };
        let error = Self::new(code, format!("cannot {action} {}: {cause}", path.display()));
        match cause.kind() {
            Cause::PermissionDenied | Cause::ReadOnlyFilesystem => {
                error.hint("give this user access to it")
            }
            Cause::StorageFull | Cause::QuotaExceeded => {
                error.hint("free some space, as `vulcan janitor` may, then try again")
            }
            _ => error,
        }
    }

    /// Fails with all of `errors` at once, if there are any.
    pub fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut problems: Vec<Problem> = errors.into_iter().flat_map(|error| error.0).collect();
        // A loop in a macro repeats its fault.
        problems.dedup_by(|next, kept| {
            (&next.message, &next.place, &next.detail) == (&kept.message, &kept.place, &kept.detail)
        });
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Self(problems))
        }
    }

    /// All the values, or all the errors.
    pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut errors = Vec::new();
        let values = results
            .into_iter()
            .filter_map(|result| result.map_err(|error| errors.push(error)).ok())
            .collect();
        Self::all(errors).map(|()| values)
    }

    /// That of the first problem.
    pub fn code(&self) -> Code {
        self.0.first().map_or(Code::Bug, |problem| problem.code)
    }

    pub fn kind(&self) -> ErrorKind {
        self.code().kind()
    }

    pub fn no_file(pattern: &str) -> Self {
        Self::new(Code::MissingFile, format!("no file matches `{pattern}`"))
    }

    /// Whether all that is wrong is that a source has no file.
    pub fn is_missing_file(&self) -> bool {
        self.0
            .iter()
            .all(|problem| problem.code == Code::MissingFile)
    }

    pub fn problems(&self) -> &[Problem] {
        &self.0
    }

    /// The problems of one kind, if any.
    pub fn only(mut self, kind: ErrorKind) -> Option<Self> {
        self.0.retain(|problem| problem.code.kind() == kind);
        (!self.0.is_empty()).then_some(self)
    }

    /// Adds a hint where there is none: the innermost one knows best.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        let hint = hide(&hint.into());
        self.each(|problem| _ = problem.hint.get_or_insert_with(|| hint.clone()))
    }

    /// Replaces the hint of the problems with this code, for a caller that knows a better way out.
    pub fn rehint(self, code: Code, hint: &str) -> Self {
        self.each(|problem| {
            if problem.code == code {
                problem.hint = Some(hide(hint));
            }
        })
    }

    pub fn detail(self, detail: String) -> Self {
        self.each(|problem| problem.detail = Some(hide(&detail)))
    }

    pub fn quoting_no_cell(self) -> Self {
        self.each(|problem| problem.quotes_no_cell = true)
    }

    /// For those who may not see rows. Any message about wrong data may quote some, so only its
    /// place is told.
    pub fn without_cells(&self) -> String {
        let line = |problem: &Problem| {
            if problem.quotes_no_cell
                || !matches!(problem.code.kind(), ErrorKind::Invalid | ErrorKind::Bug)
            {
                return problem.to_string();
            }
            let place = problem.place.as_ref().map(|place| format!(" at {place}"));
            format!(
                "an error{}, whose text is left out as it may quote rows",
                place.unwrap_or_default()
            )
        };
        self.0.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// Names the member where none is named yet, in the message too.
    pub fn about_member(self, member: &str) -> Self {
        self.each(|problem| {
            if problem.member.is_none() && !member.is_empty() {
                problem.member = Some(member.to_owned());
                if !problem.message.contains(member) {
                    problem.message = format!("{member}: {}", problem.message);
                }
            }
        })
    }

    /// Hints at the known name nearest to `wrong`, if one is near.
    pub fn suggest<S: AsRef<str>>(self, wrong: &str, known: impl IntoIterator<Item = S>) -> Self {
        match nearest(wrong, known) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// Says what was being done, as in "shop.orders: ...".
    pub fn context(self, context: impl fmt::Display) -> Self {
        let context = hide(&context.to_string());
        self.each(|problem| problem.message = format!("{context}: {}", problem.message))
    }

    /// Places the problems that have no place yet. An empty span places nothing.
    pub fn at(self, span: Span) -> Self {
        if span.start.line == 0 {
            return self;
        }
        let width = if span.end.line == span.start.line {
            span.end.column.saturating_sub(span.start.column)
        } else {
            1
        };
        let place = Place {
            line: span.start.line as usize,
            column: span.start.column as usize,
            width: width as usize,
            ..Place::default()
        };
        self.each(|problem| _ = problem.place.get_or_insert_with(|| place.clone()))
    }

    pub fn at_line(self, line: usize) -> Self {
        self.each(|problem| {
            _ = problem.place.get_or_insert_with(|| Place {
                line,
                ..Place::default()
            })
        })
    }

    /// Forgets places that are in no file yet, for SQL that we wrote and the user never saw.
    pub fn unplaced(self) -> Self {
        self.each(|problem| _ = problem.place.take_if(|place| place.file.is_none()))
    }

    /// For faults in SQL that we made of `file`, line by line. `text` is what the user wrote there.
    pub fn on_lines_of(self, file: &str, text: &str) -> Self {
        self.each(|problem| {
            for place in problem
                .place
                .iter_mut()
                .filter(|place| place.file.as_deref() == Some(file))
            {
                *place = Place {
                    line: place.line,
                    ..Place::default()
                };
            }
        })
        .in_file(file, text)
    }

    /// Names the file for the problems that have none yet. `text` is that file's content, or empty.
    pub fn in_file(self, file: &str, text: &str) -> Self {
        self.each(|problem| {
            let place = problem.place.get_or_insert_with(Place::default);
            if place.file.is_none() {
                place.file = Some(hide(file));
                place.source = place
                    .line
                    .checked_sub(1)
                    .and_then(|index| text.lines().nth(index))
                    .map(hide);
            }
        })
    }

    fn each(mut self, change: impl FnMut(&mut Problem)) -> Self {
        self.0.iter_mut().for_each(change);
        self
    }
}

/// The known name that a typing slip most likely stands for.
pub fn nearest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let wrong = wrong.to_lowercase();
    let tolerated = (wrong.chars().count() / 3).max(1);
    let candidates = known
        .into_iter()
        .filter(|name| name.as_ref().len().max(wrong.len()) <= MAX_SUGGESTED_BYTES)
        .filter_map(|name| {
            let lower = name.as_ref().to_lowercase();
            let distance = strsim::damerau_levenshtein(&wrong, &lower);
            let overlaps = wrong.len().min(lower.len()) > 3
                && (lower.contains(&wrong) || wrong.contains(&lower));
            let starts_otherwise = lower.chars().next() != wrong.chars().next();
            (distance <= tolerated || overlaps)
                .then(|| (distance, starts_otherwise, name.as_ref().to_owned()))
        });
    candidates.min().map(|(.., name)| name)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file.as_deref().unwrap_or("query"))?;
        [self.line, self.column]
            .iter()
            .take_while(|number| **number > 0)
            .try_for_each(|number| write!(f, ":{number}"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(place) = &self.place {
            write!(f, " ({place})")?;
        }
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {}
