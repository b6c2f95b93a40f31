//! DuckDB's functions for the paths and the sizes of files.

use datafusion::common::Result;

use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};

const BINARY_UNITS: [&str; 5] = ["KiB", "MiB", "GiB", "TiB", "PiB"];
const DECIMAL_UNITS: [&str; 5] = ["kB", "MB", "GB", "TB", "PB"];

fn separators(name: &str) -> &'static [char] {
    match name {
        "forward_slash" | "system" => &['/'],
        "backslash" => &['\\'],
        _ => &['/', '\\'],
    }
}

fn file_name<'p>(path: &'p str, without_extension: bool, separator: &str) -> &'p str {
    let name = path.rsplit(separators(separator)).next().unwrap_or(path);
    match name.rsplit_once('.') {
        Some((stem, _)) if without_extension => stem,
        _ => name,
    }
}

fn top_folder<'p>(path: &'p str, separator: &str) -> &'p str {
    path.find(separators(separator))
        .map_or("", |end| &path[..end.max(1)])
}

fn folder<'p>(path: &'p str, separator: &str) -> &'p str {
    path.rfind(separators(separator))
        .map_or("", |end| if path.len() == 1 { path } else { &path[..end] })
}

fn components<'p>(path: &'p str, separator: &str) -> Vec<&'p str> {
    let root = path.starts_with(separators(separator)).then(|| &path[..1]);
    root.into_iter()
        .chain(
            path.split(separators(separator))
                .filter(|part| !part.is_empty()),
        )
        .collect()
}

/// With one decimal, which is cut and not rounded.
fn size_text(bytes: i64, base: u64, units: [&str; 5]) -> String {
    let sign = if bytes < 0 { "-" } else { "" };
    let size = bytes.unsigned_abs();
    match size.checked_ilog(base).unwrap_or(0).min(units.len() as u32) {
        0 => format!("{bytes} byte{}", if size == 1 { "" } else { "s" }),
        power => {
            let smaller = size / base.pow(power - 1);
            format!(
                "{sign}{}.{} {}",
                smaller / base,
                smaller % base * 10 / base,
                units[power as usize - 1]
            )
        }
    }
}

fn size_in(text: &str) -> Result<i64> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = &text.trim()[number.len()..];
    let power = |units: [&str; 5], base: f64| {
        units
            .iter()
            .position(|known| known.eq_ignore_ascii_case(unit))
            .map(|index| base.powi(index as i32 + 1))
    };
    let is_bytes = ["b", "byte", "bytes"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(unit));
    let factor = power(BINARY_UNITS, 1024.0)
        .or(power(DECIMAL_UNITS, 1000.0))
        .or(is_bytes.then_some(1.0));
    if let (Ok(number), Some(factor)) = (number.trim().parse::<f64>(), factor)
        && (0.0..i64::MAX as f64).contains(&(number * factor))
    {
        return Ok((number * factor) as i64);
    }
    Err(failure(format!(
        "cannot read '{text}' as a size, such as '1.5 MiB'"
    )))
}

pub fn overloads() -> Vec<Overload> {
    let all = [
        scalar!("parse_filename", |path: &str| -> &str {
            file_name(path, false, "")
        }),
        scalar!("parse_filename", |path: &str,
                                   separator: Option<&str>|
         -> &str {
            file_name(path, false, separator.unwrap_or(""))
        }),
        scalar!("parse_filename", |path: &str, trim: Option<bool>| -> &str {
            file_name(path, trim == Some(true), "")
        }),
        scalar!("parse_filename", |path: &str,
                                   trim: Option<bool>,
                                   separator: Option<&str>|
         -> &str {
            file_name(path, trim == Some(true), separator.unwrap_or(""))
        }),
        scalar!("parse_dirname", |path: &str| -> &str {
            top_folder(path, "")
        }),
        scalar!("parse_dirname", |path: &str,
                                  separator: Option<&str>|
         -> &str {
            top_folder(path, separator.unwrap_or(""))
        }),
        scalar!("parse_dirpath", |path: &str| -> &str { folder(path, "") }),
        scalar!("parse_dirpath", |path: &str,
                                  separator: Option<&str>|
         -> &str {
            folder(path, separator.unwrap_or(""))
        }),
        scalar!("parse_path", |path: &str| -> Vec<&str> {
            components(path, "")
        }),
        scalar!("parse_path", |path: &str,
                               separator: Option<&str>|
         -> Vec<&str> {
            components(path, separator.unwrap_or(""))
        }),
        scalar!("format_bytes, formatreadablesize", |bytes: i64| -> String {
            size_text(bytes, 1024, BINARY_UNITS)
        }),
        scalar!("formatreadabledecimalsize", |bytes: i64| -> String {
            size_text(bytes, 1000, DECIMAL_UNITS)
        }),
        scalar!("parse_formatted_bytes", |text: &str| -> i64 {
            size_in(text)?
        }),
    ];
    all.into_iter().map(Overload::duckdb).collect()
}
