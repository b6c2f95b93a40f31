//! DataFusion 55's own SQL.
//!
//! Its own planner binds the query. Our binder steps in only for subqueries and the clock, and does
//! so as for DuckDB.

use super::duckdb;
use super::rules::*;
use crate::sql::{NameCase, ParserDialect, SampleUnit, Syntax};

pub static RULES: Rules = Rules {
    name: "datafusion",
    aliases: &[],
    syntax: SYNTAX,
    planner: Planner::DataFusion,
    libraries: &[Library::Shared],
    queries: duckdb::QUERIES,
    coercion: duckdb::COERCION,
    types: TYPES,
    numbers: NUMBERS,
    times: TIMES,
    text: TEXT,
    lists: duckdb::LISTS,
    json: JSON,
    input: INPUT,
    output: OUTPUT,
    runs_in_duckdb: false,
    test_fractions_are_decimals: false,
    semantic_sql_on_wire: WireDialect::Own,
    generated: GeneratedSql {
        regex_test: "regexp_like",
        series_in_select: "unnest(generate_series({bounds}))",
        failure: Failure::FailingCast,
        buckets: BucketFunction::DateBin,
        local_time: ZoneConversion::ToLocalTime,
    },
};

const SYNTAX: Syntax = Syntax {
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
};

const TYPES: TypeRules = TypeRules {
    null_column: NullColumn::Text,
    bare_decimal: BareDecimal::Fixed(38, 10),
    bare_float_is_double: false,
    nanosecond_timestamps: true,
    exact_second_digits: false,
    text_lengths_cut: false,
    list_lengths_are_checked: true,
    uuids_cast_to_blobs: true,
    collations: true,
    counts_are_integer: false,
    booleans_cast_only_to_integer: false,
    times_cast_to_intervals: false,
    floats_cast_by_sure_digits: false,
};

const NUMBERS: NumberRules = NumberRules {
    lenient_arithmetic: false,
    division_gives_double: true,
    decimals: Decimals::FixedWidth,
    least_integer_is_integer: false,
    rounds_doubles_to_even: false,
    sums_booleans: true,
    sums_stay_narrow: false,
    exact_statistics: false,
    quantiles_keep_decimals: true,
    mode_takes_first_seen: true,
    series_follow_argument_types: false,
};

const TIMES: TimeRules = TimeRules {
    parts_are_fractional: false,
    seconds_have_fraction: false,
    dates_have_no_clock: false,
    has_no_year_zero: false,
    zoned_years_count_in_era: true,
    centuries_start_at_one: false,
    times_keep_zone: true,
    averages_moments: true,
    interval_field_truncates: false,
};

const TEXT: TextRules = TextRules {
    regex: RegexSyntax::Re2,
    tilde_matches_anywhere: false,
    like_escape: "",
    capital_sharp_s: false,
    null_separator_is_empty: false,
};

const JSON: JsonRules = JsonRules {
    has_jsonb: false,
    casts_any_value: true,
    keeps_text: false,
    row_fields_are_numbered: false,
    iso_timestamps: false,
    numbers_as_doubles: true,
};

const INPUT: TextInput = TextInput {
    loose_numbers: false,
    boolean_abbreviations: false,
    blobs: BlobInput::Plain,
    lists_in_braces: false,
    loose_dates: false,
    loose_times: false,
    cut_short_times: false,
    named_zones_need_zoned_type: false,
    timestamps_ignore_offset: false,
    loose_intervals: false,
    rounds_interval_fractions: true,
};

const OUTPUT: TextOutput = TextOutput {
    non_finite: ["nan", "inf", "-inf"],
    whole_float_suffix: ".0",
    exponent_past_sure_digits: false,
    always_leading_zero: false,
    hex_blobs: false,
    era_after_date: " (BC)",
    era_at_end: "",
    month_unit: "month",
    signed_interval_fields: false,
    short_booleans: false,
    lists_in_braces: false,
    shows_subtypes: true,
};
