//! DuckDB 1.5, the default dialect.

use super::rules::*;
use crate::sql::{NameCase, ParserDialect, SampleUnit, Syntax};

pub static RULES: Rules = Rules {
    name: "duckdb",
    aliases: &[],
    syntax: SYNTAX,
    planner: Planner::Binder,
    libraries: &[Library::Shared, Library::DuckDb],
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
    runs_in_duckdb: true,
    test_fractions_are_decimals: false,
    semantic_sql_on_wire: WireDialect::Postgres,
    generated: GeneratedSql {
        regex_test: "regexp_matches",
        series_in_select: "unnest(generate_series({bounds}))",
        failure: Failure::ErrorFunction,
        buckets: BucketFunction::TimeBucket,
        local_time: ZoneConversion::TimezoneFunction,
    },
};

const SYNTAX: Syntax = Syntax {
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

pub(super) const QUERIES: QueryRules = QueryRules {
    reuses_aliases: true,
    column_names: ColumnNames::ByExpression,
    values_column_prefix: "col",
    first_values_column: 0,
    renames_repeated_columns: true,
    subqueries_are_lateral: true,
    table_names_must_differ: false,
    using_keys_come_first: false,
    nulls_first_when_descending: false,
    distinct_sorts_only_by_outputs: false,
    union_chain_has_one_type: true,
    union_sorts_by_expressions: true,
    union_literals_adapt: false,
    whole_row_arguments: false,
    rows_are_null_by_fields: false,
    rows_compare_by_fields: false,
    series_gives_rows_in_select: false,
    function_column_takes_alias: false,
    unnest_flattens: false,
    unnest_pairs_innermost: false,
};

pub(super) const COERCION: CoercionRules = CoercionRules {
    casts_conditions: true,
    integer_literals_adapt: true,
    quoted_literals_keep_precision: false,
    booleans_meet_integers: true,
    text_meets_any_type: true,
    json_meets_scalars: true,
    real_meets_others_as_double: false,
    mixed_decimals_keep_scale: false,
    dates_prefer_zone: false,
    times_pass_for_intervals: false,
    concatenation_needs_text: false,
    null_aggregates_as_text: false,
    lag_default_widens: false,
};

const TYPES: TypeRules = TypeRules {
    null_column: NullColumn::Integer,
    bare_decimal: BareDecimal::Fixed(18, 3),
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
    lenient_arithmetic: true,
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
    capital_sharp_s: true,
    null_separator_is_empty: false,
};

pub(super) const LISTS: ListRules = ListRules {
    negative_positions_wrap: true,
    empty_has_no_dimensions: false,
    null_list_is_empty: true,
    concatenation_takes_elements: false,
    null_is_never_contained: false,
    null_separator_is_comma: true,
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
    loose_numbers: true,
    boolean_abbreviations: false,
    blobs: BlobInput::Escapes,
    lists_in_braces: false,
    loose_dates: false,
    loose_times: false,
    cut_short_times: true,
    named_zones_need_zoned_type: true,
    timestamps_ignore_offset: true,
    loose_intervals: false,
    rounds_interval_fractions: false,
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
