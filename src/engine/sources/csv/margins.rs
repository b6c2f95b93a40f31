//! Rows that a spreadsheet puts around its data: units under the header, totals at the end. They could be data too, so
//! the user says which.

use csv::StringRecord;

use super::evidence::Evidence;
use super::records::Layout;
use crate::error::{Error, Result};

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];
const MISSING: [&str; 5] = ["na", "n/a", "null", "none", "-"];

#[derive(Clone, Copy, PartialEq)]
pub enum Margin {
    Units,
    Totals,
}

impl Margin {
    /// What a record looks like before the types of the other rows are known.
    pub fn suspect(record: &StringRecord, is_under_header: bool) -> Option<Self> {
        let label = record.get(0)?.trim().trim_end_matches(':');
        let is_word = |cell: &str| !cell.contains(|ch: char| ch.is_ascii_digit()) && !is_missing(cell);
        if is_under_header {
            (label.is_empty() && record.iter().all(is_word)).then_some(Self::Units)
        } else {
            is_one_of(label, &TOTALS).then_some(Self::Totals)
        }
    }

    /// Whether the record is to be passed over. `others` is what the rest of the rows show.
    pub fn confirm(self, line: u64, record: &StringRecord, others: &[Evidence], layout: &Layout) -> Result<bool> {
        let is_empty = |cell: &str| cell.trim().is_empty();
        let mut cells = record.iter().zip(others);
        let (what, option, said, stands_out) = match self {
            Self::Units => {
                let breaks = |cell: &str, column: &Evidence| {
                    let mut with_cell = column.clone();
                    with_cell.add(cell.trim(), line, layout);
                    column.is_typed() && !with_cell.is_typed()
                };
                let stands_out = cells.any(|(cell, column)| !is_empty(cell) && breaks(cell, column));
                ("units", "units_row", layout.options.units_row, stands_out)
            }
            Self::Totals => {
                let has_gap = cells.any(|(cell, column)| is_empty(cell) && column.seen);
                (
                    "totals",
                    "totals_row",
                    layout.options.totals_row,
                    has_gap || others.first().is_some_and(Evidence::is_typed),
                )
            }
        };
        match said {
            Some(pass_over) => Ok(pass_over),
            None if !stands_out || layout.options.all_varchar => Ok(false),
            None => {
                let hint = format!("to leave it out, {}; false keeps it", layout.options.spell(option, "true"));
                let error = Error::invalid(format!("this row looks like {what}, not data")).hint(hint);
                Err(layout.file.error_at(line, error))
            }
        }
    }
}

pub fn is_missing(cell: &str) -> bool {
    is_one_of(cell.trim(), &MISSING)
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}
