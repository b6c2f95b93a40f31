//! `Rows`: a query that is ready to run, and the ways to narrow it or fit it to columns.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use super::Engine;
use crate::binder::{BoundQuery, TablePlan};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions;
use crate::functions::Kernel;
use crate::functions::cast::subtypes;
use crate::functions::json::to_json::to_json;
use crate::model::{Column, Kind, Subtype, Type, find_column, unused_name};
use crate::time::{Interval, IntervalSet, TimeFormat, Timestamp, Unit};

#[derive(Clone)]
pub struct Rows<'e> {
    pub(super) engine: &'e Engine,
    pub(super) plan: LogicalPlan,
    /// As the user sees them; they may repeat.
    pub names: Vec<String>,
    pub input_bytes: u64,
    /// Empty if all are plain.
    subtypes: Vec<Subtype>,
}

/// How a column may differ from the one that it is to fill.
#[derive(Clone, Copy)]
pub enum Fit {
    /// Only by a type that holds all its values.
    Lossless,
    /// By any type that the dialect casts from.
    Cast(Dialect),
    /// As `Cast`, and a missing column is NULL.
    Padded(Dialect),
}

impl<'e> Rows<'e> {
    pub(super) fn new(
        engine: &'e Engine,
        plan: LogicalPlan,
        names: Vec<String>,
        input_bytes: u64,
    ) -> Self {
        Self {
            engine,
            plan,
            names,
            input_bytes,
            subtypes: Vec::new(),
        }
    }

    pub(super) fn bound(engine: &'e Engine, bound: BoundQuery, input_bytes: u64) -> Self {
        Self {
            engine,
            plan: bound.plan,
            names: bound.names,
            input_bytes,
            subtypes: bound.subtypes,
        }
    }

    /// `columns` are in the order of the plan's.
    pub fn with_subtypes_of(self, columns: &[Column]) -> Self {
        Self {
            subtypes: columns
                .iter()
                .map(|column| column.subtype.clone())
                .collect(),
            ..self
        }
    }

    pub(super) fn into_table(self) -> Result<TablePlan> {
        let columns = self.columns()?;
        Ok(TablePlan::new(self.plan, &columns))
    }

    pub fn named_by_schema(engine: &'e Engine, plan: LogicalPlan, input_bytes: u64) -> Self {
        let names = plan
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        Self::new(engine, plan, names, input_bytes)
    }

    /// A repeated name gets a number, as in `id`, `id_1`.
    pub fn columns(&self) -> Result<Vec<Column>> {
        let mut columns: Vec<Column> = Vec::with_capacity(self.names.len());
        for (name, field) in self.names.iter().zip(self.plan.schema().fields()) {
            let unused = unused_name(name, columns.iter().map(|column| &column.name));
            let of = Type::of(field.data_type())
                .map_err(|error| error.context(format_args!("column `{name}`")))?;
            let subtype = self
                .subtypes
                .get(columns.len())
                .cloned()
                .unwrap_or_default();
            columns.push(Column {
                name: unused,
                of,
                subtype,
            });
        }
        Ok(columns)
    }

    /// Picks `wanted` by name, each with exactly its type.
    pub fn conform(self, wanted: &[Column], fit: Fit) -> Result<Self> {
        let actual = self.columns()?;
        let picked = Error::gather(
            wanted
                .iter()
                .map(|column| self.value_for(column, &actual, fit)),
        )?;
        let plan = LogicalPlanBuilder::from(self.plan)
            .project(picked)?
            .build()?;
        Ok(Self::named_by_schema(self.engine, plan, self.input_bytes).with_subtypes_of(wanted))
    }

    /// The expression that fills `column` from the `actual` columns of these rows.
    fn value_for(&self, column: &Column, actual: &[Column], fit: Fit) -> Result<Expr> {
        let name = &column.name;
        let to = column.of.arrow();
        let Some(index) = find_column(actual, name) else {
            if let Fit::Padded(_) = fit {
                return Ok(lit(ScalarValue::try_from(&to)?).alias(name));
            }
            let error = Error::not_found(format!(
                "the model has the column `{name}`, but its rows do not"
            ));
            return Err(error
                .suggest(name, &self.names)
                .hint("if a source has changed, `vulcan plan` takes the change in"));
        };
        let found = &actual[index];
        let dialect = match fit {
            Fit::Cast(dialect) | Fit::Padded(dialect) => dialect,
            Fit::Lossless if found.of.fits(&column.of) => Dialect::DuckDb,
            Fit::Lossless => {
                let message = format!(
                    "the column `{name}` is now {}, but was applied as {}",
                    found.of, column.of
                );
                return Err(Error::invalid(message)
                    .hint("mend the source, or take the change in with `vulcan plan`"));
            }
        };
        let (qualifier, field) = self.plan.schema().qualified_field(index);
        let value = Expr::from((qualifier, field));
        let gains_subtype = matches!(fit, Fit::Cast(_)) && column.subtype != found.subtype;
        if !gains_subtype || !subtypes::is_checked(&column.subtype) {
            return Ok(functions::cast(value, field.data_type(), &to, dialect).alias(name));
        }
        let cast = match column.subtype {
            Subtype::Json | Subtype::Jsonb if column.of == Type::Text && found.of != Type::Text => {
                to_json(value, found.subtype.clone(), dialect)
            }
            _ => functions::cast(value, field.data_type(), &to, dialect),
        };
        Ok(subtypes::checked(cast, to, column.subtype.clone()).alias(name))
    }

    /// Casts to `columns` by name. Those that the rows lack are NULL.
    pub fn padded_to(self, columns: &[Column], dialect: Dialect) -> Result<Self> {
        if self.columns()? == columns
            && self
                .plan
                .schema()
                .fields()
                .iter()
                .zip(columns)
                .all(|(field, column)| *field.data_type() == column.of.arrow())
        {
            return Ok(self);
        }
        self.conform(columns, Fit::Padded(dialect))
    }

    /// Keeps the rows whose time column lies in the interval. A kind that has none keeps all.
    pub fn within(self, kind: &Kind, interval: Interval) -> Result<Self> {
        self.by_time(kind, interval, |inside| inside)
    }

    /// Keeps the rows whose time column lies outside `times`, or is NULL.
    pub fn outside(self, kind: &Kind, times: &IntervalSet) -> Result<Self> {
        times.iter().try_fold(self, |rows, range| {
            rows.by_time(kind, range, Expr::is_not_true)
        })
    }

    /// Keeps the rows whose time column lies in `times`.
    pub fn during(self, kind: &Kind, times: &IntervalSet) -> Result<Self> {
        let Some(span) = times.span() else {
            return self.limit(0);
        };
        self.within(kind, span)?
            .outside(kind, &IntervalSet::from(span).without(times))
    }

    fn by_time(mut self, kind: &Kind, interval: Interval, test: fn(Expr) -> Expr) -> Result<Self> {
        let (
            Kind::TimeRange {
                time_column,
                format,
            },
            columns,
        ) = (kind, self.columns()?)
        else {
            return Ok(self);
        };
        let index = find_column(&columns, time_column)
            .ok_or_else(|| Error::bug(format!("no time column `{time_column}`")))?;
        let edge = |at: Timestamp| match columns[index].of {
            Type::Date => ScalarValue::Date32(Some(
                Unit::Day.ceil(at).as_second().div_euclid(86_400) as i32,
            )),
            Type::TimestampTz => {
                ScalarValue::TimestampMicrosecond(Some(at.as_microsecond()), Some("UTC".into()))
            }
            _ => ScalarValue::TimestampMicrosecond(Some(at.as_microsecond()), None),
        };
        let mut time = Expr::from(self.plan.schema().qualified_field(index));
        let time_type = &columns[index].of;
        if *time_type == Type::TimestampNs {
            time = functions::cast(
                time,
                &time_type.arrow(),
                &Type::Timestamp.arrow(),
                Dialect::DuckDb,
            );
        } else if !time_type.is_temporal() {
            let text = functions::cast(
                time,
                &time_type.arrow(),
                &Type::Text.arrow(),
                Dialect::DuckDb,
            );
            let format = TimeFormat::new(format.as_deref(), *time_type != Type::Text);
            time = Kernel::TimeColumn { format }.apply(vec![text], Type::Timestamp.arrow());
        }
        let inside = time
            .clone()
            .gt_eq(lit(edge(interval.start())))
            .and(time.lt(lit(edge(interval.end()))));
        self.plan = LogicalPlanBuilder::from(self.plan)
            .filter(test(inside))?
            .build()?;
        Ok(self)
    }

    /// Orders the rows by the columns at `positions`.
    pub fn sorted_by(mut self, positions: &[usize]) -> Result<Self> {
        if !positions.is_empty() {
            let key = |index: &usize| {
                Expr::from(self.plan.schema().qualified_field(*index)).sort(true, false)
            };
            let keys: Vec<_> = positions.iter().map(key).collect();
            self.plan = LogicalPlanBuilder::from(self.plan).sort(keys)?.build()?;
        }
        Ok(self)
    }

    pub fn limit(mut self, rows: usize) -> Result<Self> {
        self.plan = LogicalPlanBuilder::from(self.plan)
            .limit(0, Some(rows.min(i64::MAX as usize)))?
            .build()?;
        Ok(self)
    }
}
