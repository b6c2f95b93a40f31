//! Reads a source as it was at an earlier time, as far as its files are still there.

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, Union};

use super::{Engine, Rows};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::model::{Column, Kind, Source};
use crate::snapshot::FileStamp;
use crate::time::IntervalSet;

/// What is left of a source as it was at some time.
#[derive(Clone, Default)]
pub struct EarlierFiles {
    /// The files to read whole.
    pub paths: Vec<String>,
    /// The files to read only as far as they went before they grew.
    pub grown: Vec<FileStamp>,
    /// The times that the source has gained since, by its first date or timestamp column. Their
    /// rows are left out.
    pub later: IntervalSet,
    /// It is to be read as if it had lost all its rows.
    pub is_emptied: bool,
}

impl EarlierFiles {
    pub(super) fn rows<'e>(
        &self,
        engine: &'e Engine,
        source: &Source,
        dialect: Dialect,
        planned: &[Column],
    ) -> Result<Rows<'e>> {
        let whole = (source.clone(), planned.to_vec());
        let mut parts = Vec::new();
        if !self.paths.is_empty() {
            let left = Source {
                paths: self.paths.clone(),
                ..source.clone()
            };
            parts.push(engine.planned_source_rows(&left, dialect, planned)?);
        }
        for file in &self.grown {
            parts.push(
                engine
                    .file_rows(&whole, file, dialect)?
                    .padded_to(planned, dialect)?,
            );
        }
        let bytes = parts.iter().map(|part| part.input_bytes).sum();
        let mut plans: Vec<_> = parts.into_iter().map(|part| Arc::new(part.plan)).collect();
        let plan = match plans.len() {
            1 => Arc::unwrap_or_clone(plans.remove(0)),
            _ => LogicalPlan::Union(Union::try_new_with_loose_types(plans)?),
        };
        let rows = Rows::named_by_schema(engine, plan, bytes);
        match planned.iter().find(|column| column.of.is_temporal()) {
            _ if self.is_emptied => rows.limit(0),
            Some(time) => rows.outside(
                &Kind::TimeRange {
                    time_column: time.name.clone(),
                    format: None,
                },
                &self.later,
            ),
            None => Ok(rows),
        }
    }
}
