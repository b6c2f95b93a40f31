//! PostgreSQL 15, with the time zone UTC and the C collation.

use super::rules::*;
use crate::sql::{NameCase, ParserDialect, SampleUnit, Syntax};

pub static RULES: Rules = Rules {
    name: "postgres",
    aliases: &["postgresql"],
    syntax: SYNTAX,
    planner: Planner::Binder,
    libraries: &[Library::Shared, Library::Postgres],
    queries: QUERIES,
    coercion: COERCION,
    types: TYPES,
    numbers: NUMBERS,
    times: TIMES,
    text: TEXT,
    lists: LISTS,
    json: JSON,
    input: INPUT,
    output: OUTPUT,
    runs_in_duckdb: false,
    test_fractions_are_decimals: true,
    semantic_sql_on_wire: WireDialect::Postgres,
    generated: GeneratedSql {
        regex_test: "regexp_like",
        series_in_select: "generate_series({bounds})",
        failure: Failure::DuckDbErrorFunction,
        buckets: BucketFunction::DateBinWithoutMonths,
        local_time: ZoneConversion::TimezoneFunction,
    },
};

const SYNTAX: Syntax = Syntax {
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
    date_spine: "generate_series(CAST(CAST(? AS DATE) AS TIMESTAMP), \
        CAST(CAST(? AS DATE) AS TIMESTAMP), INTERVAL '{step}') AS spine(moment)",
};

const QUERIES: QueryRules = QueryRules {
    reuses_aliases: false,
    column_names: ColumnNames::ByFunctionOrColumn,
    values_column_prefix: "column",
    first_values_column: 1,
    renames_repeated_columns: false,
    subqueries_are_lateral: false,
    table_names_must_differ: true,
    using_keys_come_first: true,
    nulls_first_when_descending: true,
    distinct_sorts_only_by_outputs: true,
    union_chain_has_one_type: false,
    union_sorts_by_expressions: false,
    union_literals_adapt: true,
    whole_row_arguments: true,
    rows_are_null_by_fields: true,
    rows_compare_by_fields: true,
    series_gives_rows_in_select: true,
    function_column_takes_alias: true,
    unnest_flattens: true,
    unnest_pairs_innermost: true,
};

const COERCION: CoercionRules = CoercionRules {
    casts_conditions: false,
    integer_literals_adapt: false,
    quoted_literals_keep_precision: true,
    booleans_meet_integers: false,
    text_meets_any_type: false,
    json_meets_scalars: false,
    real_meets_others_as_double: true,
    mixed_decimals_keep_scale: true,
    dates_prefer_zone: true,
    times_pass_for_intervals: true,
    concatenation_needs_text: true,
    null_aggregates_as_text: true,
    lag_default_widens: true,
};

const TYPES: TypeRules = TypeRules {
    null_column: NullColumn::Text,
    bare_decimal: BareDecimal::AnyScale,
    bare_float_is_double: true,
    nanosecond_timestamps: false,
    exact_second_digits: true,
    text_lengths_cut: true,
    list_lengths_are_checked: false,
    uuids_cast_to_blobs: false,
    collations: false,
    counts_are_integer: true,
    booleans_cast_only_to_integer: true,
    times_cast_to_intervals: true,
    floats_cast_by_sure_digits: true,
};

const NUMBERS: NumberRules = NumberRules {
    lenient_arithmetic: false,
    division_gives_double: false,
    decimals: Decimals::Numeric,
    least_integer_is_integer: true,
    rounds_doubles_to_even: true,
    sums_booleans: false,
    sums_stay_narrow: true,
    exact_statistics: true,
    quantiles_keep_decimals: false,
    mode_takes_first_seen: false,
    series_follow_argument_types: true,
};

const TIMES: TimeRules = TimeRules {
    parts_are_fractional: true,
    seconds_have_fraction: true,
    dates_have_no_clock: true,
    has_no_year_zero: true,
    zoned_years_count_in_era: false,
    centuries_start_at_one: true,
    times_keep_zone: false,
    averages_moments: false,
    interval_field_truncates: true,
};

const TEXT: TextRules = TextRules {
    regex: RegexSyntax::Postgres,
    tilde_matches_anywhere: true,
    like_escape: "\\",
    capital_sharp_s: false,
    null_separator_is_empty: true,
};

const LISTS: ListRules = ListRules {
    negative_positions_wrap: false,
    empty_has_no_dimensions: true,
    null_list_is_empty: false,
    concatenation_takes_elements: true,
    null_is_never_contained: true,
    null_separator_is_comma: false,
};

const JSON: JsonRules = JsonRules {
    has_jsonb: true,
    casts_any_value: false,
    keeps_text: true,
    row_fields_are_numbered: true,
    iso_timestamps: true,
    numbers_as_doubles: false,
};

const INPUT: TextInput = TextInput {
    loose_numbers: false,
    boolean_abbreviations: true,
    blobs: BlobInput::HexOrPlain,
    lists_in_braces: true,
    loose_dates: true,
    loose_times: true,
    cut_short_times: false,
    named_zones_need_zoned_type: false,
    timestamps_ignore_offset: true,
    loose_intervals: true,
    rounds_interval_fractions: true,
};

const OUTPUT: TextOutput = TextOutput {
    non_finite: ["NaN", "Infinity", "-Infinity"],
    whole_float_suffix: "",
    exponent_past_sure_digits: true,
    always_leading_zero: true,
    hex_blobs: true,
    era_after_date: "",
    era_at_end: " BC",
    month_unit: "mon",
    signed_interval_fields: true,
    short_booleans: true,
    lists_in_braces: true,
    shows_subtypes: false,
};
