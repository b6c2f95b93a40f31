//! The rules for casts from text and to text.

/// Which texts a cast accepts.
pub struct TextInput {
    /// `'1_000'`, `'0x1F'`, `'1.5'` as an integer, and `'1e999'` as infinity.
    pub loose_numbers: bool,
    /// `'on'`, `'off'`, `'tru'` and the like, with spaces around them.
    pub boolean_abbreviations: bool,
    pub blobs: BlobInput,
    /// A list is `{1,2}`, and only `"` quotes. Otherwise it is `[1, 2]`.
    pub lists_in_braces: bool,
    /// `20260131`, `1/31/2026`, `Jan 31, 2026`, and a date with a zone and no time.
    pub loose_dates: bool,
    /// `3:04 pm`, a 60th second, and a seventh digit that rounds.
    pub loose_times: bool,
    /// `12:` is noon, and so is a timestamp's text where a TIME is wanted.
    pub cut_short_times: bool,
    /// A zone's name is read by DuckDB's rules, and is an error in a cast to TIMESTAMP.
    pub named_zones_need_zoned_type: bool,
    /// `'... 12:00+02'::TIMESTAMP` is 12:00, and not 10:00.
    pub timestamps_ignore_offset: bool,
    /// `P1DT2H`, `1-2` and `3 04:05`, and a fraction of a year is rounded to months.
    pub loose_intervals: bool,
    /// The seventh digit of `1.0000005 seconds` rounds.
    pub rounds_interval_fractions: bool,
}

#[derive(Clone, Copy)]
pub enum BlobInput {
    /// ASCII, with `\xAB` for any byte.
    Escapes,
    /// `\xabcd` for the whole, or else as `Plain`.
    HexOrPlain,
    /// The text's bytes, with `\\` for a backslash.
    Plain,
}

/// How a cast to text writes values.
pub struct TextOutput {
    /// NaN, infinity and minus infinity.
    pub non_finite: [&'static str; 3],
    /// After a float with no fraction.
    pub whole_float_suffix: &'static str,
    /// A float has an exponent from 1e6 or 1e15, by its width, and not from 1e16.
    pub exponent_past_sure_digits: bool,
    /// A `DECIMAL(2, 2)` is `0.50`, and not `.50`.
    pub always_leading_zero: bool,
    /// A BLOB is `\x6869`, and not `hi`.
    pub hex_blobs: bool,
    /// After a date before the year 1.
    pub era_after_date: &'static str,
    /// After such a date's time and zone.
    pub era_at_end: &'static str,
    /// In an interval.
    pub month_unit: &'static str,
    /// `-1 days +02:00:00`: a field after a negative one has its sign, and -1 is plural.
    pub signed_interval_fields: bool,
    /// `concat` and `format` write `t` and `f`, as do lists and rows.
    pub short_booleans: bool,
    /// `{1,2}` and `(1,"a b")`. Otherwise `[1, 2]` and `{'a': 1}`.
    pub lists_in_braces: bool,
    /// JSON inside a list, a TIMETZ and a geometry are written as such, and not as what is stored.
    pub shows_subtypes: bool,
}
