//! Columns that are declared with more digits than a DECIMAL has. Few of them use those, so their
//! values are read to find a type that loses none.

use std::collections::HashMap;
use std::ops::ControlFlow;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields};

use super::leaves::{each_batch, each_leaf};
use super::table::digits::Numeral;
use super::table::values::decoded;
use crate::error::Result;
use crate::model::Type;
use crate::sources::files::SourceFile;
use crate::sources::numbers::DECIMAL_DIGITS;
use crate::storage::{ColumnMeaning, has_leaf};

pub fn is_wide(leaf: &Field) -> bool {
    matches!(leaf.data_type(), DataType::Decimal256(39.., _))
        || matches!(
            ColumnMeaning::of(leaf),
            Some(ColumnMeaning::Int128 | ColumnMeaning::UInt128)
        )
}

/// The most digits that any of a column's wide numbers has.
#[derive(Clone, Copy, Default)]
pub struct NumberWidth {
    whole: usize,
    fraction: usize,
    declared_scale: usize,
    exceeds_double: bool,
}

/// By the column's name in lower case.
#[derive(Default)]
pub struct NumberWidths(HashMap<String, NumberWidth>);

impl NumberWidths {
    pub fn measure<'a>(files: impl Iterator<Item = (&'a SourceFile, &'a Fields)>) -> Result<Self> {
        let mut widths = Self::default();
        for (file, fields) in files {
            let wide: Vec<usize> = (0..fields.len())
                .filter(|index| has_leaf(&fields[*index], &is_wide))
                .collect();
            if wide.is_empty() {
                continue;
            }
            // A file with no rows still declares its scales.
            let empty = RecordBatch::new_empty(file.footer()?.schema().clone()).project(&wide)?;
            widths.add(&empty)?;
            each_batch(file, wide, |batch| {
                widths.add(batch).map(ControlFlow::Continue)
            })?;
        }
        Ok(widths)
    }

    pub fn of(&self, column: &str) -> Option<NumberWidth> {
        self.0.get(&column.to_ascii_lowercase()).copied()
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        for (array, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
            let width = self.0.entry(field.name().to_ascii_lowercase()).or_default();
            each_leaf(array, field, &mut |numbers, leaf| {
                if is_wide(leaf) {
                    width.add_numbers(&decoded(numbers, leaf)?)
                } else {
                    Ok(())
                }
            })?;
        }
        Ok(())
    }
}

impl NumberWidth {
    fn add_numbers(&mut self, numbers: &ArrayRef) -> Result<()> {
        if let DataType::Decimal256(_, scale) = numbers.data_type() {
            self.declared_scale = self.declared_scale.max(scale.unsigned_abs().into());
        }
        for numeral in cast(numbers, &DataType::Utf8View)?
            .as_string_view()
            .iter()
            .flatten()
            .map(Numeral::new)
        {
            self.whole = self.whole.max(numeral.whole.len());
            self.fraction = self.fraction.max(numeral.fraction.len());
            self.exceeds_double = self.exceeds_double || !numeral.fits_double();
        }
        Ok(())
    }

    /// The first of these that holds every value.
    pub fn type_for(self, applied: Option<&Type>) -> Type {
        let decimal = |scale: usize| Type::Decimal(38, scale.min(DECIMAL_DIGITS) as i8);
        let holds = |of: &Type| match of {
            Type::Decimal(38, scale) => {
                let scale = usize::from(scale.unsigned_abs());
                self.fraction <= scale && self.whole + scale <= DECIMAL_DIGITS
            }
            Type::Double => !self.exceeds_double,
            other => *other == Type::Text,
        };
        let choices = [
            decimal(self.declared_scale),
            Type::Double,
            decimal(self.fraction),
        ];
        applied
            .cloned()
            .into_iter()
            .chain(choices)
            .find(holds)
            .unwrap_or(Type::Text)
    }
}
