//! The names under which respelled clauses travel through the parser, whose syntax tree has no
//! place for them.

/// `"#duckdb"('a / b')` is an expression in DuckDB's dialect inside SQL of another. Only the
/// semantic layer writes it.
pub const IN_DUCKDB: &str = "\"#duckdb\"";
/// `"#percent"(10)` is the count of `LIMIT 10%`.
pub const PERCENT: &str = "#percent";
/// `"#sample"(size, unit, method, seed)` is the size of a TABLESAMPLE, or the last item of FROM for
/// USING SAMPLE.
pub const SAMPLE: &str = "#sample";
/// `"#pivot on"(item)` follows the aggregates for each item after ON.
pub const PIVOT_ON: &str = "#pivot on";
/// Around each item after USING, which the parser takes only if it is a call.
pub const PIVOT_TOTAL: &str = "#pivot total";
/// `*COLUMNS(...)`.
pub const UNPACKED_COLUMNS: &str = "#columns";
/// With a number after it, the name for `#1`.
pub const POSITION: &str = "#column ";
/// Stands between the parts of a qualified name where the parser takes only one.
pub const QUALIFIER: char = '\u{1f}';

const EXCLUDE: &str = "#exclude ";

/// A frame's EXCLUDE, as the name of the window that its own builds on.
pub fn with_exclusion(what: &str, base: &str) -> String {
    format!("{EXCLUDE}{what}{QUALIFIER}{base}")
}

/// What is excluded, and the name of the real base window or nothing.
pub fn split_exclusion(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(EXCLUDE)?.split_once(QUALIFIER)
}
