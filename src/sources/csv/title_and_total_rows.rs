//! Rows that a spreadsheet puts around its data: units under the header, totals at the end. They
//! could be data too, so the user says which.

use csv::StringRecord;

use super::column_types::ColumnEvidence;
use super::records::CsvLayout;
use super::sample::is_number_or_date;
use crate::error::{Error, Result};

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];
const MISSING: [&str; 5] = ["na", "n/a", "null", "none", "-"];
const DASHES: [char; 3] = ['-', '–', '—'];
const CURRENCIES: &str = "$€£¥₹₩₽₺₪₫฿¢";

#[derive(Clone, Copy, PartialEq)]
pub enum SpecialRow {
    Units,
    Totals,
}

impl SpecialRow {
    /// What a record looks like before the types of the other rows are known.
    pub fn suspect(record: &StringRecord, is_under_header: bool) -> Option<Self> {
        let label = record.get(0)?.trim().trim_end_matches(':');
        if is_under_header {
            could_be_units(record).then_some(Self::Units)
        } else {
            is_one_of(label, &TOTALS).then_some(Self::Totals)
        }
    }

    /// Whether the record is to be passed over. `others` is what the rest of the rows show.
    pub fn confirm(
        self,
        line: u64,
        record: &StringRecord,
        others: &[ColumnEvidence],
        layout: &CsvLayout,
    ) -> Result<bool> {
        let is_empty = |cell: &str| cell.trim().is_empty();
        let mut cells = record.iter().zip(others);
        let (what, option, chosen, stands_out) = match self {
            Self::Units => {
                let breaks = |cell: &str, column: &ColumnEvidence| {
                    let mut with_cell = column.clone();
                    with_cell.add(cell.trim(), line, layout);
                    column.is_typed() && !with_cell.is_typed()
                };
                let stands_out = cells.any(|(cell, column)| {
                    !is_empty(cell) && layout.value(cell).is_some() && breaks(cell, column)
                });
                ("units", "units_row", layout.options.units_row, stands_out)
            }
            Self::Totals => {
                let has_gap = cells.any(|(cell, column)| is_empty(cell) && column.seen);
                (
                    "totals",
                    "totals_row",
                    layout.options.totals_row,
                    has_gap || others.first().is_some_and(ColumnEvidence::is_typed),
                )
            }
        };
        match chosen {
            Some(pass_over) => Ok(pass_over),
            None if !stands_out || layout.options.all_varchar => Ok(false),
            None => {
                let hint = format!(
                    "to leave it out, {}; false keeps it",
                    layout.options.spell(option, "true")
                );
                let error =
                    Error::invalid(format!("this row looks like {what}, not data")).hint(hint);
                Err(layout.file.error_at(line, error))
            }
        }
    }
}

/// It has no figure, and either starts with a gap or has a cell that could be nothing but a unit.
pub fn could_be_units(record: &StringRecord) -> bool {
    let is_gap = |cell: &str| cell.trim().chars().all(|ch| DASHES.contains(&ch));
    let is_word = |cell: &str| {
        !is_number_or_date(cell.trim_start_matches(|ch| CURRENCIES.contains(ch)))
            && (is_gap(cell) || !is_missing(cell))
    };
    record.iter().all(is_word) && (record.get(0).is_some_and(is_gap) || record.iter().any(is_unit))
}

/// As `$`, `%`, `°C`, `€/kg` and `(kg)` are.
fn is_unit(cell: &str) -> bool {
    let cell = cell.trim();
    let is_bracketed = cell.starts_with(['(', '['])
        && cell.ends_with([')', ']'])
        && !cell.contains(['"', '\'', ',']);
    let has_sign = cell.contains(|ch: char| CURRENCIES.contains(ch) || "%‰°#".contains(ch));
    (is_bracketed && cell.contains(char::is_alphabetic) && cell.len() <= 12)
        || (has_sign && cell.chars().count() <= 4 && !cell.contains(|ch: char| ch.is_ascii_digit()))
}

pub fn is_missing(cell: &str) -> bool {
    is_one_of(cell.trim(), &MISSING)
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}
