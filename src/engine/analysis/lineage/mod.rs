//! Reads from a bound plan what each output column, and the set of rows, is computed from. Each
//! gets a `Trace`: a digest of its computation, and the input columns behind it.
//!
//! This file has a rule for each kind of node, `expressions` has those for expressions, and
//! `trace_builder` combines their results. The digests are stored, so neither the text that is
//! hashed nor its order may change.
//!
//! Digests ignore names and aliases. Equal digests must mean equal values; unequal ones only cost a
//! rebuild. So a plan with anything in it that is not handled here is taken to depend on
//! everything.
//!
//! The order of the rows has a digest of its own, which counts only where a value can depend on it.

mod expressions;
mod trace_builder;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, EmptyRelation, Expr, Join, JoinType, Limit, LogicalPlan, Sort,
    Unnest, Window,
};

use self::trace_builder::TraceBuilder;
use crate::binder::unsealed;
use crate::engine::TableShape;
use crate::hash::Digest;
use crate::snapshot::{InputColumn, Lineage, Trace};
use crate::{binder, functions};

/// `scanned` gives the table behind each scan. `code` stands for the query where it cannot be
/// traced.
pub fn trace(
    plan: &LogicalPlan,
    scanned: &HashMap<String, Arc<TableShape>>,
    code: Digest,
) -> Lineage {
    let mut tracer = Tracer::new(scanned, true);
    tracer
        .root(plan)
        .unwrap_or_else(|| opaque(plan, scanned, code))
}

/// The columns' digests, leaving out which rows an aggregate is computed over. They tell a column
/// that holds the batch's time from a sum of rows that were only chosen by it.
pub fn own_digests(
    plan: &LogicalPlan,
    scanned: &HashMap<String, Arc<TableShape>>,
) -> Option<Vec<Digest>> {
    let lineage = Tracer::new(scanned, false).root(plan)?;
    Some(lineage.columns.iter().map(|trace| trace.digest).collect())
}

/// The lineage of a plan that cannot be traced: everything depends on the code and on all inputs.
fn opaque(plan: &LogicalPlan, scanned: &HashMap<String, Arc<TableShape>>, code: Digest) -> Lineage {
    let mut shapes: Vec<&Arc<TableShape>> = scanned.values().collect();
    shapes.sort_by_key(|shape| (&shape.name, shape.rows));
    let mut all = TraceBuilder::new("opaque");
    all.hasher.digest(code);
    for table in shapes.into_iter().map(|shape| table_lineage(shape)) {
        all.add(&table.rows)
            .extend(&table.columns)
            .in_order(table.order);
    }
    let rows = all.volatile(true).finish();
    let column = |index: usize| TraceBuilder::new("column").text(index).add(&rows).finish();
    let columns = (0..plan.schema().fields().len()).map(column).collect();
    Lineage::new(rows, columns)
}

fn table_lineage(shape: &TableShape) -> Lineage {
    let column = |(column, digest): (&crate::model::Column, &Digest)| Trace {
        digest: *digest,
        inputs: [InputColumn(shape.name.clone(), column.name.clone())].into(),
        is_copy: true,
        ..Trace::default()
    };
    let rows = Trace {
        digest: shape.rows,
        ..Trace::default()
    };
    Lineage {
        order: shape.order,
        ..Lineage::new(
            rows,
            shape
                .columns
                .iter()
                .zip(&shape.values)
                .map(column)
                .collect(),
        )
    }
}

/// The columns that an expression can name.
#[derive(Clone)]
struct Scope {
    schema: Arc<DFSchema>,
    columns: Vec<Trace>,
    order: Option<Digest>,
}

impl Scope {
    fn find(&self, column: &Column) -> Option<Trace> {
        self.columns
            .get(self.schema.maybe_index_of_column(column)?)
            .cloned()
    }
}

struct Tracer<'a> {
    scanned: &'a HashMap<String, Arc<TableShape>>,
    /// The scopes of the queries around a subquery, the innermost last.
    outer: Vec<Scope>,
    /// Whether an aggregate's digest includes the rows that it is computed over.
    counts_grouped_rows: bool,
    /// Each sealed part that has been traced.
    sealed: HashMap<*const LogicalPlan, Lineage>,
}

impl<'a> Tracer<'a> {
    fn new(scanned: &'a HashMap<String, Arc<TableShape>>, counts_grouped_rows: bool) -> Self {
        Self {
            scanned,
            outer: Vec::new(),
            counts_grouped_rows,
            sealed: HashMap::new(),
        }
    }

    fn sealed_part(&mut self, part: &Arc<LogicalPlan>) -> Option<Lineage> {
        if let Some(known) = self.sealed.get(&Arc::as_ptr(part)) {
            return Some(known.clone());
        }
        let lineage = self.plan(part)?;
        self.sealed.insert(Arc::as_ptr(part), lineage.clone());
        Some(lineage)
    }

    /// Traces the top of a plan. A table is a set of rows, so a final sort changes only the digest
    /// of their order.
    fn root(&mut self, plan: &LogicalPlan) -> Option<Lineage> {
        match plan {
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                let Lineage {
                    rows,
                    columns,
                    order,
                    ..
                } = self.root(&sort.input)?;
                let scope = Scope {
                    schema: sort.input.schema().clone(),
                    columns,
                    order,
                };
                let order = self.order_after(plan, &scope)?;
                Some(Lineage {
                    order,
                    ..Lineage::new(rows, scope.columns)
                })
            }
            LogicalPlan::Projection(projection) => {
                let Lineage {
                    rows,
                    columns,
                    order,
                    ..
                } = self.root(&projection.input)?;
                let scope = Scope {
                    schema: projection.input.schema().clone(),
                    columns,
                    order,
                };
                Some(Lineage {
                    order,
                    ..Lineage::new(rows, self.exprs(&projection.expr, &scope)?)
                })
            }
            other => self.plan(other),
        }
    }

    fn input(&mut self, plan: &LogicalPlan) -> Option<(Trace, Scope)> {
        let Lineage {
            rows,
            columns,
            order,
            ..
        } = self.plan(plan)?;
        Some((
            rows,
            Scope {
                schema: plan.schema().clone(),
                columns,
                order,
            },
        ))
    }

    /// The digest of the rows' order after `plan`, which only sorts and windows change. What a join
    /// or a grouping does to it is in the digest of the rows. The outer `None` means that it cannot
    /// be traced.
    fn order_after(&mut self, plan: &LogicalPlan, input: &Scope) -> Option<Option<Digest>> {
        let keys = binder::sort_keys(plan);
        if keys.is_empty() {
            return Some(input.order);
        }
        Some(Some(
            TraceBuilder::new("sorted")
                .in_order(input.order)
                .extend(&self.sorts(&keys, input)?)
                .finish()
                .digest,
        ))
    }

    fn plan(&mut self, plan: &LogicalPlan) -> Option<Lineage> {
        let mut order = None;
        let (rows, columns) = match plan {
            _ if let Some(part) = unsealed(plan) => return self.sealed_part(part),
            LogicalPlan::TableScan(scan)
                if scan.projection.is_none() && scan.filters.is_empty() && scan.fetch.is_none() =>
            {
                return Some(table_lineage(self.scanned.get(scan.table_name.table())?));
            }
            LogicalPlan::SubqueryAlias(alias) => return self.plan(&alias.input),
            LogicalPlan::Subquery(subquery) => return self.plan(&subquery.subquery),
            LogicalPlan::Join(join) => {
                return self
                    .join(join)
                    .filter(|joined| joined.columns.len() == plan.schema().fields().len());
            }
            LogicalPlan::EmptyRelation(empty) => empty_relation(empty)?,
            LogicalPlan::Values(values) => self.values(plan, &values.values)?,
            LogicalPlan::Union(union) => return self.union(plan, &union.inputs),
            _ => match plan.inputs()[..] {
                [input] => {
                    let (rows, scope) = self.input(input)?;
                    order = self.order_after(plan, &scope)?;
                    self.unary(plan, rows, scope)?
                }
                _ => return None,
            },
        };
        (columns.len() == plan.schema().fields().len()).then(|| Lineage {
            order,
            ..Lineage::new(rows, columns)
        })
    }

    fn values(&mut self, plan: &LogicalPlan, rows: &[Vec<Expr>]) -> Option<(Trace, Vec<Trace>)> {
        let scope = Scope {
            schema: Arc::new(DFSchema::empty()),
            columns: Vec::new(),
            order: None,
        };
        let cells = rows
            .iter()
            .map(|row| self.exprs(row, &scope))
            .collect::<Option<Vec<_>>>()?;
        let rows = TraceBuilder::new("values").text(cells.len()).finish();
        Some((rows, stacked(&cells, plan)?))
    }

    fn union(&mut self, plan: &LogicalPlan, inputs: &[Arc<LogicalPlan>]) -> Option<Lineage> {
        let inputs = inputs
            .iter()
            .map(|input| self.plan(input))
            .collect::<Option<Vec<_>>>()?;
        let orders: Vec<_> = inputs.iter().map(|input| input.order).collect();
        let (rows, columns): (Vec<_>, Vec<_>) = inputs
            .into_iter()
            .map(|input| (input.rows, input.columns))
            .unzip();
        let rows = TraceBuilder::new("union").extend(&rows).finish();
        Some(Lineage {
            order: binder::combined_order(&orders),
            ..Lineage::new(rows, stacked(&columns, plan)?)
        })
    }

    /// The traces of the rows and the columns of a node with one input.
    fn unary(
        &mut self,
        plan: &LogicalPlan,
        rows: Trace,
        scope: Scope,
    ) -> Option<(Trace, Vec<Trace>)> {
        Some(match plan {
            LogicalPlan::Projection(projection) => (rows, self.exprs(&projection.expr, &scope)?),
            LogicalPlan::Filter(filter) => (
                TraceBuilder::new("filter")
                    .add(&rows)
                    .add(&self.expr(&filter.predicate, &scope)?)
                    .finish(),
                scope.columns,
            ),
            LogicalPlan::Window(window) => self.window(window, rows, scope)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, &rows, &scope)?,
            LogicalPlan::Sort(sort) => (self.sorted_rows(sort, &rows, &scope)?, scope.columns),
            LogicalPlan::Limit(limit) => (self.limited_rows(limit, &rows, &scope)?, scope.columns),
            LogicalPlan::Distinct(Distinct::All(_)) => (
                TraceBuilder::new("distinct")
                    .add(&rows)
                    .extend_unordered(&scope.columns)
                    .finish(),
                scope.columns,
            ),
            LogicalPlan::Distinct(Distinct::On(on)) => self.distinct_on(on, &rows, &scope)?,
            LogicalPlan::Unnest(unnest)
                if unnest.struct_type_columns.is_empty()
                    && unnest.options.recursions.iter().all(|r| r.depth == 1) =>
            {
                unnested(unnest, &rows, &scope)?
            }
            _ => return None,
        })
    }

    fn window(
        &mut self,
        window: &Window,
        rows: Trace,
        scope: Scope,
    ) -> Option<(Trace, Vec<Trace>)> {
        let over_rows = |value: &Trace| {
            TraceBuilder::new("window")
                .digest_of(&rows)
                .add(value)
                .finish()
        };
        let added: Vec<Trace> = self
            .exprs(&window.window_expr, &scope)?
            .iter()
            .map(over_rows)
            .collect();
        Some((rows, [scope.columns, added].concat()))
    }

    /// Order decides what a LIMIT keeps and what an order-sensitive aggregate sees.
    fn sorted_rows(&mut self, sort: &Sort, rows: &Trace, scope: &Scope) -> Option<Trace> {
        let keys = self.sorts(&sort.expr, scope)?;
        let kept = sort
            .fetch
            .map_or("all".to_owned(), |count| count.to_string());
        let mut sorted = TraceBuilder::new("sort");
        Some(sorted.add(rows).extend(&keys).text(kept).finish())
    }

    fn limited_rows(&mut self, limit: &Limit, rows: &Trace, scope: &Scope) -> Option<Trace> {
        let mut kept = TraceBuilder::new("limit");
        kept.add(rows)
            .text(limit.skip.is_some())
            .in_order(scope.order);
        for bound in limit.skip.iter().chain(&limit.fetch) {
            kept.add(&self.expr(bound, scope)?);
        }
        // Among ties, or with no order at all, another build may keep other rows.
        Some(kept.volatile(true).finish())
    }

    fn distinct_on(
        &mut self,
        on: &DistinctOn,
        rows: &Trace,
        scope: &Scope,
    ) -> Option<(Trace, Vec<Trace>)> {
        let keys = self.exprs(&on.on_expr, scope)?;
        let order = self.sorts(on.sort_expr.as_deref().unwrap_or_default(), scope)?;
        let mut kept = TraceBuilder::new("distinct on");
        kept.arbitrary = order.is_empty();
        kept.add(rows)
            .extend(&keys)
            .extend(&order)
            .in_order(scope.order);
        Some((kept.finish(), self.exprs(&on.select_expr, scope)?))
    }

    fn aggregate(
        &mut self,
        aggregate: &Aggregate,
        rows: &Trace,
        scope: &Scope,
    ) -> Option<(Trace, Vec<Trace>)> {
        let grouping = self.exprs(&aggregate.group_expr, scope)?;
        let grouped = TraceBuilder::new("group")
            .add(rows)
            .extend_unordered(&grouping)
            .finish();
        let mut columns = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(sets)] => {
                let keys: Vec<Expr> = sets.distinct_expr().into_iter().cloned().collect();
                [
                    self.exprs(&keys, scope)?,
                    vec![TraceBuilder::new("grouping id").extend(&grouping).finish()],
                ]
                .concat()
            }
            _ => grouping,
        };
        // A count of some rows is not the count of others.
        let counted = if self.counts_grouped_rows {
            &grouped
        } else {
            &Trace::default()
        };
        let over_rows = |value: &Trace| {
            TraceBuilder::new("aggregate")
                .digest_of(counted)
                .add(value)
                .finish()
        };
        columns.extend(
            self.exprs(&aggregate.aggr_expr, scope)?
                .iter()
                .map(over_rows),
        );
        Some((grouped, columns))
    }

    fn join(&mut self, join: &Join) -> Option<Lineage> {
        let (left_rows, left) = self.input(&join.left)?;
        let left = on_side("left", left);
        let (right_rows, right) = self.nested(&left, |tracer| tracer.input(&join.right))?;
        let right = on_side("right", right);
        let both = Scope {
            schema: Arc::new(left.schema.join(&right.schema).ok()?),
            columns: [left.columns.clone(), right.columns.clone()].concat(),
            order: binder::combined_order(&[left.order, right.order]),
        };
        let mut rows = TraceBuilder::new("join");
        rows.text(functions::join(join)?)
            .add(&left_rows)
            .add(&right_rows);
        for (left_key, right_key) in &join.on {
            rows.text("on")
                .add(&self.expr(left_key, &left)?)
                .add(&self.expr(right_key, &right)?);
        }
        rows.extend(&self.exprs(join.filter.as_slice(), &both)?);
        let columns = match join.join_type {
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => both.columns,
            JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
            JoinType::RightSemi | JoinType::RightAnti => right.columns,
            JoinType::LeftMark | JoinType::RightMark => return None,
        };
        Some(Lineage {
            order: both.order,
            ..Lineage::new(rows.finish(), columns)
        })
    }

    /// Runs `inner` with `outer` as the scope of its correlated columns.
    fn nested<T>(&mut self, outer: &Scope, inner: impl FnOnce(&mut Self) -> T) -> T {
        self.outer.push(outer.clone());
        let traced = inner(self);
        self.outer.pop();
        traced
    }
}

fn empty_relation(empty: &EmptyRelation) -> Option<(Trace, Vec<Trace>)> {
    let rows = TraceBuilder::new("empty")
        .text(empty.produce_one_row)
        .finish();
    let mut columns = Vec::new();
    for field in empty.schema.fields().iter() {
        let data_type = functions::data_type(field.data_type())?;
        columns.push(TraceBuilder::new("null").text(data_type).finish());
    }
    Some((rows, columns))
}

/// The columns of a `UNION` or of `VALUES`, each made from the same position in all the `parts`.
fn stacked(parts: &[Vec<Trace>], plan: &LogicalPlan) -> Option<Vec<Trace>> {
    let column = |(index, field): (usize, &arrow::datatypes::FieldRef)| {
        let traces = parts
            .iter()
            .map(|part| part.get(index).cloned())
            .collect::<Option<Vec<_>>>()?;
        Some(Trace {
            is_copy: traces.iter().all(|trace| trace.is_copy),
            ..TraceBuilder::new("stacked")
                .text(functions::data_type(field.data_type())?)
                .extend(&traces)
                .finish()
        })
    };
    plan.schema()
        .fields()
        .iter()
        .enumerate()
        .map(column)
        .collect()
}

fn unnested(unnest: &Unnest, rows: &Trace, scope: &Scope) -> Option<(Trace, Vec<Trace>)> {
    let is_list = |index: &usize| {
        unnest
            .list_type_columns
            .iter()
            .any(|(list, _)| list == index)
    };
    let lists: Vec<Trace> = (0..scope.columns.len())
        .filter(is_list)
        .map(|index| scope.columns[index].clone())
        .collect();
    let nulls = functions::unnesting(&unnest.options.null_handling);
    let column = |index: &usize| {
        Some(
            TraceBuilder::new("unnested")
                .text(is_list(index))
                .add(scope.columns.get(*index)?)
                .finish(),
        )
    };
    let columns = unnest
        .dependency_indices
        .iter()
        .map(column)
        .collect::<Option<_>>()?;
    Some((
        TraceBuilder::new("unnest")
            .add(rows)
            .extend(&lists)
            .text(nulls)
            .finish(),
        columns,
    ))
}

/// The side of a join is part of a column's identity: in a self-join, `a.x` and `b.x` differ.
fn on_side(side: &str, scope: Scope) -> Scope {
    let with_side = |column: &Trace| Trace {
        is_copy: column.is_copy,
        ..TraceBuilder::new(side).add(column).finish()
    };
    Scope {
        columns: scope.columns.iter().map(with_side).collect(),
        ..scope
    }
}
