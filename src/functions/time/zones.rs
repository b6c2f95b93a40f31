//! Time zones, by the names that each dialect takes.

use datafusion::common::Result;
use jiff::tz::{Offset, TimeZone};

use super::calendar::SECOND;
use crate::functions::cast::cursor::TextCursor;
use crate::functions::kernel::failure;

/// A zone by its IANA name or a common abbreviation.
pub fn time_zone(name: &str) -> Result<TimeZone> {
    match name.to_ascii_uppercase().as_str() {
        "UTC" | "GMT" | "Z" => Ok(TimeZone::UTC),
        _ => crate::time::zone(name).ok_or_else(|| failure(format!("unknown time zone '{name}'"))),
    }
}

/// As `time_zone`, or by one of the three-letter names that DuckDB has from ICU.
pub fn duckdb_zone(name: &str) -> Result<TimeZone> {
    const NAMES: &str = "ACT=Australia/Darwin AET=Australia/Sydney \
        AGT=America/Argentina/Buenos_Aires ART=Africa/Cairo AST=America/Anchorage \
        BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Maputo CNT=America/St_Johns \
        CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Nairobi ECT=Europe/Paris \
        IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia \
        NET=Asia/Yerevan NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix \
        PRT=America/Puerto_Rico PST=America/Los_Angeles SST=Pacific/Guadalcanal \
        VST=Asia/Ho_Chi_Minh";
    time_zone(name).or_else(|unknown| {
        let mut known = NAMES
            .split_ascii_whitespace()
            .filter_map(|entry| entry.split_once('='));
        known
            .find(|(short, _)| short.eq_ignore_ascii_case(name))
            .map_or(Err(unknown), |(_, zone)| time_zone(zone))
    })
}

/// PostgreSQL also takes POSIX offsets, which count hours west of Greenwich.
pub fn postgres_zone(name: &str) -> Result<TimeZone> {
    const ABBREVIATIONS: [(&str, i8); 13] = [
        ("EST", -5),
        ("EDT", -4),
        ("CST", -6),
        ("CDT", -5),
        ("MST", -7),
        ("MDT", -6),
        ("PST", -8),
        ("PDT", -7),
        ("CET", 1),
        ("CEST", 2),
        ("EET", 2),
        ("BST", 1),
        ("JST", 9),
    ];
    if let Some((_, hours)) = ABBREVIATIONS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
    {
        return Ok(TimeZone::fixed(Offset::constant(*hours)));
    }
    let mut cursor = TextCursor::new(name);
    _ = cursor.eat("UTC") || cursor.eat("GMT");
    if let Some(micros_west) = cursor.offset()
        && cursor.rest.is_empty()
        && let Ok(offset) = Offset::from_seconds((-micros_west / SECOND) as i32)
    {
        return Ok(TimeZone::fixed(offset));
    }
    time_zone(name)
}
