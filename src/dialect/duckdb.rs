//! DuckDB 1.5, the default dialect.

use super::rules::*;
use crate::sql::{NameCase, ParserDialect, SampleUnit, Syntax};

pub static RULES: Rules = Rules {
    name: "duckdb",
    aliases: &[],
    syntax: Syntax {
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
        date_spine: "generate_series(CAST(CAST(? AS DATE) AS TIMESTAMP), CAST(CAST(? AS DATE) AS TIMESTAMP), \
        INTERVAL '{step}') AS spine(moment)",
    },
    planner: Planner::Binder,
    runs_in_duckdb: true,
    null_column: NullColumn::Integer,
    test_fractions_are_decimals: false,
    generated: GeneratedSql {
        regex_test: "regexp_matches",
        series_in_select: "unnest(generate_series({bounds}))",
        failure: Failure::ErrorFunction,
    },
};
