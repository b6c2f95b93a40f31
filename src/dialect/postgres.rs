//! PostgreSQL 15, with the time zone UTC and the C collation.

use super::rules::*;
use crate::sql::{NameCase, ParserDialect, SampleUnit, Syntax};

pub static RULES: Rules = Rules {
    name: "postgres",
    aliases: &["postgresql"],
    syntax: Syntax {
        parser: ParserDialect::Postgres,
        names: NameCase::FoldedToLower,
        sqlglot_name: "postgres",
        standard_clauses: true,
        sample_unit: SampleUnit::Percent,
        query_samples: false,
        from_first: false,
        pivot_statements: false,
        empty_select_list: true,
        prefix_aliases: false,
        column_selectors: false,
        asof_joins: false,
        materialized_hints: false,
        lambdas: false,
        method_calls: false,
        short_aggregate_modifiers: false,
        nested_values: false,
        duckdb_operators: false,
        question_mark_operators: true,
        duckdb_literals: false,
        fractional_numerator: "CAST(? AS DOUBLE PRECISION)",
        date_spine: "generate_series(CAST(CAST(? AS DATE) AS TIMESTAMP), CAST(CAST(? AS DATE) AS TIMESTAMP), \
        INTERVAL '{step}') AS spine(moment)",
    },
    planner: Planner::Binder,
    runs_in_duckdb: false,
    null_column: NullColumn::Text,
    test_fractions_are_decimals: true,
    generated: GeneratedSql {
        regex_test: "regexp_like",
        series_in_select: "generate_series({bounds})",
        failure: Failure::DuckDbErrorFunction,
    },
};
