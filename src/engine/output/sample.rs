//! The first rows of a result, and their table for a terminal.

use std::fmt;

use arrow::array::Array;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::engine::Rows;
use crate::error::Result;
use crate::functions::to_text;

/// The first rows of a result as text, and how many there are in all.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sample {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
    pub total: u64,
}

impl Rows<'_> {
    pub fn sample(&self, size: usize) -> Result<Sample> {
        let mut sample = Sample {
            columns: self.names.clone(),
            ..Sample::default()
        };
        self.for_each(|batch| {
            sample.total += batch.num_rows() as u64;
            let head = batch.slice(0, batch.num_rows().min(size - sample.rows.len()));
            let texts = head
                .columns()
                .iter()
                .map(to_text)
                .collect::<Result<Vec<_>>>()?;
            let row = |row| {
                texts
                    .iter()
                    .map(|column| column.is_valid(row).then(|| column.value(row).to_owned()))
                    .collect()
            };
            sample.rows.extend((0..head.num_rows()).map(row));
            Ok(())
        })?;
        Ok(sample)
    }

    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.clone().limit(1)?.sample(0)?.total == 0)
    }
}

/// A table with a line for each row. If that is wider than the formatter's width, each value gets a
/// line of its own. Control characters are escaped, so that data cannot steer a terminal.
impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header: Vec<String> = self.columns.iter().map(|name| escaped(name)).collect();
        let rows: Vec<Vec<String>> = self
            .rows
            .iter()
            .map(|row| {
                row.iter()
                    .map(|cell| escaped(cell.as_deref().unwrap_or("NULL")))
                    .collect()
            })
            .collect();
        let width = |column: usize| {
            rows.iter()
                .chain([&header])
                .map(|row| row[column].width())
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<usize> = (0..header.len()).map(width).collect();
        let rule: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
        if rows.is_empty()
            || widths.len() == 1
            || f.width().is_none_or(|room| rule.join("  ").width() <= room)
        {
            let to_right: Vec<bool> = (0..header.len())
                .map(|column| self.holds_numbers(column))
                .collect();
            for row in [&header, &rule].into_iter().chain(&rows) {
                writeln!(f, "{}", aligned(row, &widths, &to_right).trim_end())?;
            }
        } else {
            write_line_per_value(f, &header, &rows)?;
        }
        match self.total.saturating_sub(self.rows.len() as u64) {
            0 => Ok(()),
            more => writeln!(f, "… and {more} more"),
        }
    }
}

fn escaped(text: &str) -> String {
    text.chars()
        .map(|ch| {
            if ch.is_control() {
                ch.escape_default().to_string()
            } else {
                ch.into()
            }
        })
        .collect()
}

fn aligned(row: &[String], widths: &[usize], to_right: &[bool]) -> String {
    let padded = row.iter().enumerate().map(|(column, cell)| {
        let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
        if to_right[column] {
            padding + cell
        } else {
            format!("{cell}{padding}")
        }
    });
    padded.collect::<Vec<_>>().join("  ")
}

fn write_line_per_value(
    f: &mut fmt::Formatter<'_>,
    header: &[String],
    rows: &[Vec<String>],
) -> fmt::Result {
    let longest = header.iter().map(|name| name.width()).max().unwrap_or(0);
    for row in rows {
        writeln!(f, "{}", "─".repeat(longest))?;
        for (name, cell) in header.iter().zip(row) {
            writeln!(f, "{name}{}  {cell}", " ".repeat(longest - name.width()))?;
        }
    }
    Ok(())
}

impl Sample {
    fn holds_numbers(&self, column: usize) -> bool {
        let mut cells = self.rows.iter().filter_map(|row| row[column].as_ref());
        !self.rows.is_empty() && cells.all(|cell| cell.parse::<f64>().is_ok())
    }

    /// Each row by its columns' names, as activity keeps it.
    pub fn records(&self) -> Vec<serde_json::Map<String, serde_json::Value>> {
        self.rows
            .iter()
            .map(|row| {
                row.iter()
                    .map(|cell| cell.as_deref().map(crate::secrets::hide).into())
            })
            .map(|cells| self.columns.iter().cloned().zip(cells).collect())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_too_wide_is_turned_and_loses_nothing() {
        let rows = vec![
            vec![Some("183".into()), Some("ann".into())],
            vec![Some("2".into()), None],
        ];
        let sample = Sample {
            columns: vec!["id".into(), "name".into()],
            rows,
            total: 2,
        };
        assert_eq!(
            format!("{sample:9}"),
            " id  name\n───  ────\n183  ann\n  2  NULL\n"
        );
        assert_eq!(
            format!("{sample:8}"),
            "────\nid    183\nname  ann\n────\nid    2\nname  NULL\n"
        );
    }
}
