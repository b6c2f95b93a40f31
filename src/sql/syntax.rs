//! The rules by which a dialect's text becomes a syntax tree. Each file in `dialect/` gives one
//! value of them.

use std::any::TypeId;

use sqlparser::ast::Ident;
use sqlparser::dialect::{DuckDbDialect, GenericDialect, PostgreSqlDialect};

#[derive(Debug)]
pub struct Syntax {
    pub parser: ParserDialect,
    pub names: NameCase,
    /// The dialect in which Python macros and models are to read and write SQL.
    pub sqlglot_name: &'static str,

    /// `TABLE t`, `TABLESAMPLE`, `EXCLUDE` in a frame, `INT ARRAY` and `trim(BOTH FROM x)`, as in
    /// the SQL standard.
    pub standard_clauses: bool,
    /// What the size of a sample counts, where it has no unit.
    pub sample_unit: SampleUnit,
    /// `USING SAMPLE 10` and `LIMIT 10%`.
    pub query_samples: bool,
    /// `FROM t SELECT a`, a query that is only `FROM t`, and `FROM VALUES ...`.
    pub from_first: bool,
    /// `PIVOT t ON ...` and `UNPIVOT t ON ...` as whole queries.
    pub pivot_statements: bool,
    /// `SELECT FROM t`.
    pub empty_select_list: bool,
    /// `name: value` in a select list.
    pub prefix_aliases: bool,
    /// `* EXCLUDE`, `* REPLACE`, `* RENAME`, `* LIKE`, `*COLUMNS(...)`, `ORDER BY ALL` and `#1`.
    pub column_selectors: bool,
    /// `ASOF JOIN` and `POSITIONAL JOIN`.
    pub asof_joins: bool,
    /// `AS MATERIALIZED (...)`, which is passed over.
    pub materialized_hints: bool,
    /// `x -> x + 1`, `lambda x: x + 1` and `[x + 1 FOR x IN list]`.
    pub lambdas: bool,
    /// `x.upper()`.
    pub method_calls: bool,
    /// `FILTER (x > 0)` with no `WHERE`, and `lag(x IGNORE NULLS)`.
    pub short_aggregate_modifiers: bool,
    /// `MAP {...}`, `MAP(INT, TEXT)`, `ROW(a INT)`, and `list[:-:-1]`.
    pub nested_values: bool,
    /// `**`, `!`, `GLOB`, and `IN` before a list.
    pub duckdb_operators: bool,
    /// `?`, `?|` and `?&` are operators on JSON, and not parameters.
    pub question_mark_operators: bool,
    /// `TIMESTAMP_NS '...'`, `INTERVAL 2 QUARTERS`, and `E'...'` wherever a plain string may stand.
    pub duckdb_literals: bool,

    /// How `@SAFE_DIV` writes its numerator `?`, so that the quotient has a fraction.
    pub fractional_numerator: &'static str,
    /// The table `spine`, with a column `moment`, that `@DATE_SPINE` reads. It goes from `?` to `?`
    /// by `{step}`.
    pub date_spine: &'static str,
}

/// Whose tokens and grammar sqlparser is to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParserDialect {
    /// With the additions in `grammar.rs`.
    DuckDb,
    /// With the additions in `grammar.rs`.
    Postgres,
    /// sqlparser's own, unchanged.
    Generic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameCase {
    /// A name keeps its case, and matches in any case, even inside quotes.
    Ignored,
    /// A name is lower case unless it is quoted.
    FoldedToLower,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleUnit {
    Rows,
    Percent,
}

/// That of the SQL which we generate, whatever the model's dialect is. It takes the most forms of
/// all.
pub const OWN_SYNTAX: Syntax = Syntax {
    parser: ParserDialect::DuckDb,
    names: NameCase::Ignored,
    sqlglot_name: "duckdb",
    standard_clauses: true,
    sample_unit: SampleUnit::Rows,
    query_samples: true,
    from_first: true,
    pivot_statements: true,
    empty_select_list: false,
    prefix_aliases: true,
    column_selectors: true,
    asof_joins: true,
    materialized_hints: true,
    lambdas: true,
    method_calls: true,
    short_aggregate_modifiers: true,
    nested_values: true,
    duckdb_operators: true,
    question_mark_operators: false,
    duckdb_literals: true,
    fractional_numerator: "(?)",
    date_spine: "generate_series(CAST(CAST(? AS DATE) AS TIMESTAMP), \
        CAST(CAST(? AS DATE) AS TIMESTAMP), INTERVAL '{step}') AS spine(moment)",
};

impl Syntax {
    /// The name that an identifier gives to a column or an alias.
    pub fn spell(&self, ident: &Ident) -> String {
        match self.names {
            NameCase::FoldedToLower if ident.quote_style.is_none() => {
                ident.value.to_ascii_lowercase()
            }
            NameCase::FoldedToLower | NameCase::Ignored => ident.value.clone(),
        }
    }

    /// Whether two spelled names are the same name.
    pub fn same_name(&self, left: &str, right: &str) -> bool {
        match self.names {
            NameCase::Ignored => left.eq_ignore_ascii_case(right),
            NameCase::FoldedToLower => left == right,
        }
    }
}

impl ParserDialect {
    /// sqlparser asks for this where it has no flag.
    pub(super) fn type_id(self) -> TypeId {
        match self {
            Self::DuckDb => TypeId::of::<DuckDbDialect>(),
            Self::Postgres => TypeId::of::<PostgreSqlDialect>(),
            Self::Generic => TypeId::of::<GenericDialect>(),
        }
    }
}
