//! The rules for types, and for the values of operators and functions.

/// What the names of types mean, and which casts exist.
pub struct TypeRules {
    /// The type of a column of untyped NULLs.
    pub null_column: NullColumn,
    /// `DECIMAL` with no size.
    pub bare_decimal: BareDecimal,
    /// `FLOAT` with no size is a DOUBLE, and not a REAL.
    pub bare_float_is_double: bool,
    /// `TIMESTAMP(9)` is a TIMESTAMP_NS.
    pub nanosecond_timestamps: bool,
    /// `TIMESTAMP(2)` rounds to two digits, and not to the next multiple of three.
    pub exact_second_digits: bool,
    /// A cast to `VARCHAR(n)` or `CHAR(n)` cuts the text.
    pub text_lengths_cut: bool,
    /// A cast to `INT[3]` fails for another length.
    pub list_lengths_are_checked: bool,
    /// A UUID and its 16 bytes can be cast to each other.
    pub uuids_cast_to_blobs: bool,
    /// There are `COLLATE NOCASE` and `NOACCENT`.
    pub collations: bool,
    /// Lengths, positions and `ntile` are INTEGER, and not BIGINT.
    pub counts_are_integer: bool,
    /// No other number can be cast to or from a boolean.
    pub booleans_cast_only_to_integer: bool,
    /// A TIME and an INTERVAL can be cast to each other.
    pub times_cast_to_intervals: bool,
    /// A float that is cast to a decimal keeps 6 or 15 digits, and not its exact value.
    pub floats_cast_by_sure_digits: bool,
}

#[derive(Clone, Copy)]
pub enum NullColumn {
    Integer,
    Text,
}

#[derive(Clone, Copy)]
pub enum BareDecimal {
    /// With this precision and scale.
    Fixed(u8, i8),
    /// A cast keeps the scale of its value.
    AnyScale,
}

/// The types and values of arithmetic, rounding and aggregates.
pub struct NumberRules {
    /// Division by zero gives infinity or NULL, and a float may overflow. Otherwise both are
    /// errors.
    pub lenient_arithmetic: bool,
    /// `7 / 2` is 3.5.
    pub division_gives_double: bool,
    /// The digits of decimal literals, sums, products and `round`.
    pub decimals: Decimals,
    /// The literal -2147483648 is an INTEGER, and not a BIGINT.
    pub least_integer_is_integer: bool,
    /// `round(2.5::DOUBLE)` is 2.
    pub rounds_doubles_to_even: bool,
    /// `sum` counts the true values.
    pub sums_booleans: bool,
    /// The `sum` of INTEGER is a BIGINT and that of REAL a REAL, and not a HUGEINT and a DOUBLE.
    pub sums_stay_narrow: bool,
    /// The `avg` and `stddev` of exact numbers are decimals, and not DOUBLE.
    pub exact_statistics: bool,
    /// A quantile between two decimals is a decimal, and not a DOUBLE.
    pub quantiles_keep_decimals: bool,
    /// Of equally frequent values, `mode` gives the first in the input, and not the least.
    pub mode_takes_first_seen: bool,
    /// `generate_series` of INTEGER or of decimals gives that type. Otherwise it gives only BIGINT.
    pub series_follow_argument_types: bool,
}

#[derive(Clone, Copy)]
pub enum Decimals {
    /// DuckDB's: a result stays within 18 or 38 digits, a long integer is a HUGEINT, and `round`
    /// keeps its type.
    FixedWidth,
    /// PostgreSQL's NUMERIC, as far as 38 digits and one scale for a column allow.
    Numeric,
}

/// The parts of dates, and zones.
pub struct TimeRules {
    /// `extract` gives a NUMERIC and `date_part` a DOUBLE. Otherwise both give a BIGINT where they
    /// can.
    pub parts_are_fractional: bool,
    /// The `second` and `millisecond` of a time include its fraction.
    pub seconds_have_fraction: bool,
    /// `extract(hour FROM a date)` is an error.
    pub dates_have_no_clock: bool,
    /// The year before 1 is -1.
    pub has_no_year_zero: bool,
    /// The year of a TIMESTAMPTZ before 1 is positive, as in 44 BC.
    pub zoned_years_count_in_era: bool,
    /// `date_trunc('century', ...)` gives 2001, and not 2000.
    pub centuries_start_at_one: bool,
    /// `current_time` and a file's TIMETZ are marked as UTC, which shows in their text and in sums.
    pub times_keep_zone: bool,
    /// There is an `avg` of dates and timestamps.
    pub averages_moments: bool,
    /// `INTERVAL '1 day 2 hours' DAY` drops the hours.
    pub interval_field_truncates: bool,
}

/// Patterns and case.
pub struct TextRules {
    /// The syntax of regular expressions.
    pub regex: RegexSyntax,
    /// `~` looks for a match anywhere, and there is `~*`. Otherwise the whole text must match.
    pub tilde_matches_anywhere: bool,
    /// The escape character of a LIKE that names none, if any.
    pub like_escape: &'static str,
    /// `upper('ß')` is `ẞ`.
    pub capital_sharp_s: bool,
    /// `string_agg(x, NULL)` joins with nothing, and does not give NULL.
    pub null_separator_is_empty: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegexSyntax {
    Re2,
    Postgres,
}

/// Lists, which PostgreSQL calls arrays.
pub struct ListRules {
    /// `list[-1]` is the last element.
    pub negative_positions_wrap: bool,
    /// `array_length(empty, 1)` is NULL.
    pub empty_has_no_dimensions: bool,
    /// In `list_concat`, `ANY` and `ALL`, a NULL list has no elements.
    pub null_list_is_empty: bool,
    /// `list || element` appends, and `||` passes over a NULL list.
    pub concatenation_takes_elements: bool,
    /// `a @> b` is false if `b` holds a NULL.
    pub null_is_never_contained: bool,
    /// `array_to_string(list, NULL)` joins with commas.
    pub null_separator_is_comma: bool,
}

/// JSON.
pub struct JsonRules {
    /// JSONB is a type of its own, in a normal form. Otherwise it is another name for JSON.
    pub has_jsonb: bool,
    /// Any value can be cast to JSON, and a JSON boolean or string to a number.
    pub casts_any_value: bool,
    /// `to_json` leaves JSON as it is written, and does not make it compact.
    pub keeps_text: bool,
    /// The fields of `row(1, 2)` are `f1` and `f2`, and not empty.
    pub row_fields_are_numbered: bool,
    /// A timestamp is written with a `T`.
    pub iso_timestamps: bool,
    /// Floats and short decimals are written as a DOUBLE is, and not as their cast to text.
    pub numbers_as_doubles: bool,
}
