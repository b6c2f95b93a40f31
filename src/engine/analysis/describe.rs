//! Types a model against its parents, and traces its lineage, without reading a stored row.

use std::sync::Arc;

use bytes::Bytes;
use sqlparser::ast::Query;

use super::declared::apply_header;
use super::query_tracing::{QueryTracer, StandIns, TypingTables};
use crate::dialect::Dialect;
use crate::engine::rows::Fit;
use crate::engine::{Engine, Rows};
use crate::error::{Code, Error, Result};
use crate::functions::to_text;
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Kind, Model, Source, find_column};
use crate::name::ModelName;
use crate::snapshot::{Fingerprint, InputColumn, Lineage, Snapshot, Trace};

/// A table as its readers see it.
#[derive(Debug)]
pub struct TableShape {
    pub name: String,
    pub columns: Vec<Column>,
    /// The lineage digest of its set of rows.
    pub rows: Digest,
    /// The lineage digest of each column.
    pub values: Vec<Digest>,
    /// The lineage digest of the rows' order, if they have one.
    pub order: Option<Digest>,
}

pub type Shapes<'a> = &'a dyn Fn(&ModelName) -> Result<Arc<TableShape>>;

/// A model's columns and lineage, and the sources that it reads, each with its columns.
pub struct ModelDescription {
    pub columns: Vec<Column>,
    pub lineage: Lineage,
    pub sources: Vec<(Source, Vec<Column>)>,
}

impl TableShape {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self {
            name: snapshot.name().to_string(),
            columns: snapshot.columns.clone(),
            rows: snapshot.exported(&snapshot.lineage.rows),
            values: snapshot
                .lineage
                .columns
                .iter()
                .map(|trace| snapshot.exported(trace))
                .collect(),
            order: snapshot.lineage.order,
        }
    }

    /// A table of which only the columns are known. `identity` tells it from others.
    pub fn outside(name: String, identity: &str, columns: Vec<Column>) -> Self {
        let rows = Self::outside_rows(identity);
        let value = |column: &Column| {
            Hasher::new("column")
                .digest(rows)
                .text(&column.name)
                .text(column.of.to_string())
                .finish()
        };
        Self {
            name,
            rows,
            values: columns.iter().map(value).collect(),
            columns,
            order: None,
        }
    }

    pub(super) fn outside_rows(identity: &str) -> Digest {
        Hasher::new("outside").text(identity).finish()
    }
}

impl Engine {
    /// The columns that the query gives.
    pub fn type_query(
        &self,
        query: &Query,
        dialect: Dialect,
        shapes: Shapes,
    ) -> Result<Vec<Column>> {
        let typing = TypingTables::new(self, shapes, dialect, &[]).sealing();
        let bound = self.binder(dialect, &typing, self.now)?.query(query)?;
        Rows::bound(self, bound, 0).columns()
    }

    pub fn declared_columns(&self, model: &Model) -> Result<Vec<Column>> {
        Error::gather(model.columns.iter().map(|column| {
            let typed = self.parse_column(&column.name, &column.of, model.dialect);
            typed.map_err(|error| {
                model
                    .definition
                    .locate(error.context(format_args!("column `{}`", column.name)))
            })
        }))
    }

    /// The columns that the kind adds to the query's, such as `valid_from`.
    fn added_columns(&self, model: &Model) -> Result<Vec<Column>> {
        let Kind::Scd2(scd2) = &model.kind else {
            return Ok(Vec::new());
        };
        let locate = |error: Error| model.locate_property("time_data_type", error);
        let time_type = self
            .parse_type(&scd2.time_type, model.dialect)
            .map_err(locate)?;
        if !time_type.is_temporal() {
            return Err(locate(Error::invalid(format!(
                "`time_data_type` is {time_type}, not a date or a timestamp"
            ))));
        }
        Ok(model
            .kind
            .added_columns()
            .into_iter()
            .map(|name| Column::new(name, time_type.clone()))
            .collect())
    }

    /// Finds a model's columns and lineage. For a seed, `seed` is its file.
    pub fn describe(
        &self,
        model: &Model,
        shapes: Shapes,
        seed: Option<Bytes>,
    ) -> Result<ModelDescription> {
        self.describe_with(model, shapes, seed, None)
    }

    /// What this release makes of an applied query, with the columns that its `sources` had then.
    pub fn describe_again(
        &self,
        model: &Model,
        sources: &[(Source, Vec<Column>)],
        shapes: Shapes,
    ) -> Result<ModelDescription> {
        self.describe_with(model, shapes, None, Some(sources))
    }

    fn describe_with(
        &self,
        model: &Model,
        shapes: Shapes,
        seed: Option<Bytes>,
        sources: Option<&[(Source, Vec<Column>)]>,
    ) -> Result<ModelDescription> {
        let mut declared = self.declared_columns(model)?;
        let added = self.added_columns(model)?;
        declared.retain(|column| find_column(&added, &column.name).is_none());
        let described = match seed {
            Some(bytes) if declared.is_empty() => self.describe_seed(model, bytes, &declared),
            Some(bytes) => self
                .describe_seed(model, bytes.clone(), &declared)
                .map_err(|error| {
                    let placed = self
                        .misfit_in_seed(model, bytes, &declared)
                        .filter(|_| error.code() == Code::CannotConvert);
                    placed.unwrap_or(error).hint(
                        "correct the value, or if it means NULL, list it: \
                         csv_settings (na_values = ('NA', '-'))",
                    )
                }),
            None if model.routine().is_some() => describe_python(model, shapes, &declared),
            None => self.describe_query(model, shapes, &declared, sources),
        };
        described
            .and_then(|described| apply_header(model, described, &declared, added))
            .map_err(|error| model.locate(error))
    }

    /// A seed's lineage is its values, so an edit reaches only the readers of the columns that it
    /// touches.
    fn describe_seed(
        &self,
        model: &Model,
        bytes: Bytes,
        declared: &[Column],
    ) -> Result<ModelDescription> {
        let mut rows = self.seed_rows(model, bytes, declared)?;
        let mut columns = rows.columns()?;
        if !declared.is_empty() {
            rows = rows.conform(declared, Fit::Cast(model.dialect))?;
            columns = declared.to_vec();
        }
        let mut hashers = vec![Hasher::new("values"); columns.len()];
        let mut count = 0;
        rows.for_each(|batch| {
            count += batch.num_rows();
            for (array, hasher) in batch.columns().iter().zip(&mut hashers) {
                for value in to_text(array)?.iter() {
                    hasher.text("row").field("value", value);
                }
            }
            Ok(())
        })?;
        let trace = |hasher: &Hasher| Trace {
            digest: hasher.finish(),
            ..Trace::default()
        };
        let rows = trace(Hasher::new("seed").text(count.to_string()));
        Ok(ModelDescription {
            columns,
            lineage: Lineage::new(rows, hashers.iter().map(trace).collect()),
            sources: Vec::new(),
        })
    }

    fn describe_query(
        &self,
        model: &Model,
        shapes: Shapes,
        declared: &[Column],
        sources: Option<&[(Source, Vec<Column>)]>,
    ) -> Result<ModelDescription> {
        let expected = if model.kind == Kind::External {
            declared
        } else {
            &[]
        };
        let real = match sources {
            Some(sources) => sources.to_vec(),
            None => self.dated_sources(model, &|_| expected)?,
        };
        let is_branching = model.branches_on_time();
        let stand_ins = StandIns {
            real: &real,
            is_complete: !is_branching,
            first: &[],
        };
        let binding = QueryTracer {
            engine: self,
            model,
            shapes,
            expected,
            stand_ins,
        };
        if is_branching {
            binding.every_branch()
        } else {
            binding.at_any_time()
        }
    }
}

/// Python cannot be traced. So each column counts as made of every column that the model can read,
/// and as volatile.
fn describe_python(model: &Model, shapes: Shapes, declared: &[Column]) -> Result<ModelDescription> {
    let parents = model.depends_on.iter().filter_map(|name| shapes(name).ok());
    let inputs = parents
        .filter(|parent| parent.name != model.name.as_str())
        .flat_map(|parent| {
            parent
                .columns
                .iter()
                .map(|column| InputColumn(parent.name.clone(), column.name.clone()))
                .collect::<Vec<_>>()
        });
    let rows = Trace {
        digest: Fingerprint::data_hash(model)?,
        inputs: inputs.collect(),
        volatile: true,
        ..Trace::default()
    };
    let trace = |column: &Column| Trace {
        digest: Hasher::new("python")
            .digest(rows.digest)
            .text(&column.name)
            .finish(),
        ..rows.clone()
    };
    let columns = declared.iter().map(trace).collect();
    Ok(ModelDescription {
        columns: declared.to_vec(),
        lineage: Lineage::new(rows, columns),
        sources: Vec::new(),
    })
}
