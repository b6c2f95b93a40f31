//! The questions that every dialect answers. None has a default, so a new dialect must decide each.
//!
//! The comment of a `bool` says what holds where it is true.

mod queries;
mod text_forms;
mod values;

pub use queries::*;
pub use text_forms::*;
pub use values::*;

use crate::sql::Syntax;

pub struct Rules {
    /// As the config and a model's header write it. Fingerprints hash it.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub syntax: Syntax,
    pub planner: Planner,
    /// The sets of functions that it has, from `functions/registry/`.
    pub libraries: &'static [Library],
    pub queries: QueryRules,
    pub coercion: CoercionRules,
    pub types: TypeRules,
    pub numbers: NumberRules,
    pub times: TimeRules,
    pub text: TextRules,
    pub lists: ListRules,
    pub json: JsonRules,
    pub input: TextInput,
    pub output: TextOutput,
    /// Whether DuckDB itself can run a query as it is written, as it does a view of a catalog file.
    pub runs_in_duckdb: bool,
    /// Whether `1.5` in a unit test's input is a DECIMAL, where the column's type is not given.
    pub test_fractions_are_decimals: bool,
    pub semantic_sql_on_wire: WireDialect,
    pub generated: GeneratedSql,
}

/// A set of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// Those that we take in both DuckDB's and PostgreSQL's dialect.
    Shared,
    DuckDb,
    Postgres,
}

/// What turns the syntax tree into a logical plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Planner {
    Binder,
    /// It cannot share a query with another dialect.
    DataFusion,
}

/// The pieces of our own SQL for which the dialects have no common function.
pub struct GeneratedSql {
    /// The function that tells whether a regular expression matches anywhere in a text.
    pub regex_test: &'static str,
    /// An item of a select list that gives a row for each time of the series `{bounds}`.
    pub series_in_select: &'static str,
    pub failure: Failure,
    pub buckets: BucketFunction,
    pub local_time: ZoneConversion,
}

/// What puts a time into a bucket of several units, such as 15 minutes.
#[derive(Clone, Copy)]
pub enum BucketFunction {
    TimeBucket,
    DateBin,
    /// Buckets of months are computed from the year and the month.
    DateBinWithoutMonths,
}

/// What turns a TIMESTAMP in UTC into the local time of a zone.
#[derive(Clone, Copy)]
pub enum ZoneConversion {
    TimezoneFunction,
    ToLocalTime,
}

/// The dialect in which a Postgres client's semantic SQL is read.
#[derive(Clone, Copy)]
pub enum WireDialect {
    /// PostgreSQL's. Only definitions in that dialect, or in DuckDB's inside `sql::IN_DUCKDB`, keep
    /// their meaning in such a query.
    Postgres,
    /// That of the definitions.
    Own,
}

/// How an expression fails its query with a message.
#[derive(Clone, Copy)]
pub enum Failure {
    ErrorFunction,
    /// DuckDB's `error`, inside `sql::IN_DUCKDB`.
    DuckDbErrorFunction,
    /// A cast of the message to BOOLEAN.
    FailingCast,
}
