//! DataFusion 55's own SQL. Its planner binds the query, so the rules for the binder hold only where we step in.

use super::rules::*;
use crate::sql::{NameCase, ParserDialect, SampleUnit, Syntax};

pub static RULES: Rules = Rules {
    name: "datafusion",
    aliases: &[],
    syntax: Syntax {
        parser: ParserDialect::Generic,
        names: NameCase::FoldedToLower,
        // sqlglot has no dialect for DataFusion, whose SQL follows PostgreSQL's.
        sqlglot_name: "postgres",
        standard_clauses: false,
        sample_unit: SampleUnit::Rows,
        query_samples: false,
        from_first: false,
        pivot_statements: false,
        empty_select_list: false,
        prefix_aliases: false,
        column_selectors: false,
        asof_joins: false,
        materialized_hints: false,
        lambdas: false,
        method_calls: false,
        short_aggregate_modifiers: false,
        nested_values: false,
        duckdb_operators: false,
        question_mark_operators: false,
        duckdb_literals: false,
        fractional_numerator: "CAST(? AS DOUBLE PRECISION)",
        date_spine: "(SELECT UNNEST(generate_series(CAST(? AS DATE), CAST(? AS DATE), \
            INTERVAL '{step}')) AS moment) AS spine",
    },
    planner: Planner::DataFusion,
    runs_in_duckdb: false,
    null_column: NullColumn::Text,
    test_fractions_are_decimals: false,
    generated: GeneratedSql {
        regex_test: "regexp_like",
        series_in_select: "unnest(generate_series({bounds}))",
        failure: Failure::FailingCast,
    },
};
