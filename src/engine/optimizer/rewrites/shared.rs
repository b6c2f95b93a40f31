//! Finds the parts of a plan that it reads more than once, such as a CTE or a view, so that each is
//! computed once.
//!
//! The binder puts the same `Arc` in each place. A part that only scans, filters and projects is
//! left in its places: it gives the same rows each time, and each reader prunes files by its own
//! filter.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, TableReference, internal_datafusion_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{TableType, provider_as_source, source_as_provider};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableProviderFilterPushDown, TableScan,
};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;

use super::shared_rows::{SharedExec, SharedRows};
use crate::binder::{has_more_terms, unsealed};

/// The filters of readers pass from each shared part to those that it reads, and would double on
/// the way.
const MOST_FILTER_TERMS: usize = 200;
/// DataFusion's analyzer goes through a subquery twice for each one around it.
const MOST_NESTING: usize = 4;

type PlanAddress = *const LogicalPlan;

/// The plan with a scan for each shared part, and those parts: each before the ones that read it.
pub fn extract(plan: &LogicalPlan) -> Result<(LogicalPlan, Vec<Arc<SharedTable>>)> {
    let mut finder = SharedPartFinder::default();
    finder.count(plan, 1)?;
    if finder.sealed.is_empty()
        && finder.apart.is_empty()
        && finder.reads.values().all(|reads| *reads == 1)
    {
        return Ok((plan.clone(), Vec::new()));
    }
    Ok((finder.replace(plan)?, finder.tables))
}

/// Tells each shared part which of its columns and rows the optimized `plan` reads.
pub fn note_readers(plan: &LogicalPlan) -> Result<()> {
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(table) = provider.downcast_ref::<SharedTable>()
        {
            table.note_reader(scan);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

#[derive(Clone, Default)]
struct PartProperties {
    /// It does more than scan, filter and project, or it draws random values.
    computes: bool,
    /// How deep its subqueries are nested, down to the parts that are planned apart.
    nesting: usize,
    /// The columns of outer queries and the work tables of recursions, where it does not define
    /// them itself.
    outer_columns: BTreeSet<Column>,
    work_tables: BTreeSet<String>,
}

#[derive(Default)]
struct SharedPartFinder {
    properties: HashMap<PlanAddress, PartProperties>,
    reads: HashMap<PlanAddress, usize>,
    /// These are shared whatever they do, since copies of them would double the plan.
    sealed: HashSet<PlanAddress>,
    /// These are planned apart, even if they are read once.
    apart: HashSet<PlanAddress>,
    scans: HashMap<PlanAddress, LogicalPlan>,
    tables: Vec<Arc<SharedTable>>,
}

fn subqueries(plan: &LogicalPlan) -> Result<Vec<Arc<LogicalPlan>>> {
    let mut found = Vec::new();
    plan.apply_subqueries(|node| {
        if let LogicalPlan::Subquery(subquery) = node {
            found.push(subquery.subquery.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// The columns of `plan` under the names that those of `shown` have.
fn named_as(plan: LogicalPlan, shown: &LogicalPlan) -> Result<LogicalPlan> {
    let named = plan
        .schema()
        .columns()
        .into_iter()
        .zip(shown.schema().columns());
    let named = named
        .map(|(column, shown)| Expr::Column(column).alias_qualified(shown.relation, shown.name))
        .collect();
    Ok(LogicalPlan::Projection(Projection::try_new(
        named,
        Arc::new(plan),
    )?))
}

impl SharedPartFinder {
    #[recursive::recursive]
    fn properties(&mut self, plan: &LogicalPlan) -> Result<PartProperties> {
        use LogicalPlan::*;
        if let Some(known) = self.properties.get(&(plan as PlanAddress)) {
            return Ok(known.clone());
        }
        let computes = matches!(
            plan,
            Aggregate(_) | Window(_) | Join(_) | Limit(_) | Distinct(_) | RecursiveQuery(_)
        );
        let mut properties = PartProperties {
            computes,
            ..PartProperties::default()
        };
        for subquery in subqueries(plan)? {
            let inner = self.properties(&subquery)?;
            let is_defined_here = |column: &Column| {
                plan.inputs()
                    .iter()
                    .any(|input| input.schema().has_column(column))
            };
            properties.computes = true;
            properties.nesting = properties.nesting.max(inner.nesting + 1);
            properties.outer_columns.extend(
                inner
                    .outer_columns
                    .into_iter()
                    .filter(|column| !is_defined_here(column)),
            );
            properties.work_tables.extend(inner.work_tables);
        }
        for input in plan.inputs() {
            let inner = self.properties(input)?;
            properties.computes |= inner.computes;
            properties.nesting = properties.nesting.max(inner.nesting);
            properties.outer_columns.extend(inner.outer_columns);
            properties.work_tables.extend(inner.work_tables);
        }
        plan.apply_expressions(|expr| {
            expr.apply(|part| {
                properties.computes |= part.is_volatile_node();
                if let Expr::OuterReferenceColumn(_, column) = part {
                    properties.outer_columns.insert(column.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        match plan {
            RecursiveQuery(recursion) => _ = properties.work_tables.remove(&recursion.name),
            TableScan(scan) => {
                let provider = source_as_provider(&scan.source).ok();
                let work = provider
                    .as_ref()
                    .and_then(|provider| provider.downcast_ref::<CteWorkTable>());
                properties
                    .work_tables
                    .extend(work.map(|table| table.name().to_owned()));
            }
            _ => {}
        }
        if properties.nesting > MOST_NESTING
            && properties.outer_columns.is_empty()
            && properties.work_tables.is_empty()
        {
            self.apart.insert(plan);
            properties.nesting = 0;
        }
        self.properties.insert(plan, properties.clone());
        Ok(properties)
    }

    /// Counts how often each part is read. `times` is 2 for a part that each step of a recursion
    /// reads again.
    #[recursive::recursive]
    fn count(&mut self, plan: &LogicalPlan, mut times: usize) -> Result<()> {
        if let Some(part) = unsealed(plan) {
            self.sealed.insert(Arc::as_ptr(part));
            return self.count(part, times);
        }
        let properties = self.properties(plan)?;
        let is_worth_sharing = properties.computes || self.sealed.contains(&(plan as PlanAddress));
        if is_worth_sharing
            && properties.outer_columns.is_empty()
            && properties.work_tables.is_empty()
        {
            let reads = self.reads.entry(plan).or_default();
            *reads += times;
            if *reads > times {
                return Ok(());
            }
            times = 1;
        }
        for (position, input) in plan.inputs().into_iter().enumerate() {
            let is_step = matches!(plan, LogicalPlan::RecursiveQuery(_)) && position == 1;
            self.count(input, if is_step { 2 } else { times })?;
        }
        for subquery in subqueries(plan)? {
            self.count(&subquery, times)?;
        }
        Ok(())
    }

    #[recursive::recursive]
    fn replace(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        if let Some(scan) = self.scans.get(&(plan as PlanAddress)) {
            return Ok(scan.clone());
        }
        if let Some(part) = unsealed(plan) {
            return named_as(self.replace(part)?, plan);
        }
        // A clone's children may be copies, so the original's are the ones that are looked up.
        let mut inputs = plan.inputs().into_iter();
        let replaced = plan.clone().map_children(|copy| match inputs.next() {
            Some(input) => self.replace(input).map(Transformed::yes),
            None => Ok(Transformed::no(copy)),
        })?;
        let replaced = replaced.data.map_subqueries(|node| match node {
            LogicalPlan::Subquery(subquery) => {
                let inner = Arc::new(self.replace(&subquery.subquery)?);
                Ok(Transformed::yes(LogicalPlan::Subquery(
                    subquery.with_plan(inner),
                )))
            }
            other => Ok(Transformed::no(other)),
        })?;
        let is_read_once = self
            .reads
            .get(&(plan as PlanAddress))
            .is_none_or(|reads| *reads == 1);
        if is_read_once && !self.apart.contains(&(plan as PlanAddress)) {
            return Ok(replaced.data);
        }
        let table = Arc::new(SharedTable::new(replaced.data)?);
        let name = TableReference::bare(format!("shared {}", self.tables.len()));
        let scan =
            LogicalPlanBuilder::scan(name, provider_as_source(table.clone()), None)?.build()?;
        let scan = named_as(scan, plan)?;
        self.tables.push(table);
        self.scans.insert(plan, scan.clone());
        Ok(scan)
    }
}

#[derive(Debug)]
pub struct SharedTable {
    /// Its columns are named by their positions.
    plan: LogicalPlan,
    schema: SchemaRef,
    wanted: Mutex<WantedByReaders>,
    rows: OnceLock<Arc<SharedRows>>,
}

#[derive(Debug, Default)]
struct WantedByReaders {
    columns: BTreeSet<usize>,
    /// For each reader; `None` if it reads every row.
    filters: Vec<Option<Expr>>,
}

impl SharedTable {
    fn new(plan: LogicalPlan) -> Result<Self> {
        let numbered = plan.schema().columns().into_iter().enumerate();
        let numbered = numbered.map(|(position, column)| {
            Expr::Column(column).alias(format!("shared column {position}"))
        });
        let plan =
            LogicalPlan::Projection(Projection::try_new(numbered.collect(), Arc::new(plan))?);
        let fields = plan
            .schema()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self {
            plan,
            schema,
            wanted: Mutex::default(),
            rows: OnceLock::new(),
        })
    }

    fn note_reader(&self, scan: &TableScan) {
        let mut wanted = self.wanted.lock();
        wanted.columns.extend(
            scan.projection
                .clone()
                .unwrap_or_else(|| (0..self.schema.fields().len()).collect()),
        );
        wanted.filters.push(conjunction(
            scan.filters.iter().cloned().map(unnormalize_col),
        ));
    }

    /// The columns and rows that some reader wants; `None` if the optimizer has left no reader.
    pub fn narrowed(&self) -> Result<Option<LogicalPlan>> {
        let wanted = self.wanted.lock();
        if wanted.filters.is_empty() {
            return Ok(None);
        }
        let mut plan = LogicalPlanBuilder::from(self.plan.clone());
        let any = wanted
            .filters
            .iter()
            .cloned()
            .collect::<Option<Vec<_>>>()
            .and_then(disjunction);
        if let Some(any) = any.filter(|any| !has_more_terms(any, MOST_FILTER_TERMS)) {
            plan = plan.filter(any)?;
        }
        let columns = wanted
            .columns
            .iter()
            .map(|index| Expr::from(self.plan.schema().qualified_field(*index)));
        Ok(Some(LogicalPlan::Projection(Projection::try_new(
            columns.collect(),
            Arc::new(plan.build()?),
        )?)))
    }

    /// `plan` runs what `narrowed` gave.
    pub fn fill_from(&self, plan: Arc<dyn ExecutionPlan>) {
        _ = self.rows.set(Arc::new(SharedRows::new(plan)));
    }
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        // A function may fail on rows that only another reader wants.
        let is_unsafe = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::ScalarFunction(_) | Expr::ScalarSubquery(_) | Expr::OuterReferenceColumn(..)
            ))
        };
        let mut support = Vec::new();
        for filter in filters {
            support.push(if filter.exists(is_unsafe)? {
                TableProviderFilterPushDown::Unsupported
            } else {
                TableProviderFilterPushDown::Inexact
            });
        }
        Ok(support)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rows = self
            .rows
            .get()
            .ok_or_else(|| internal_datafusion_err!("a shared part was not planned"))?;
        let read = projection
            .cloned()
            .unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let kept = &self.wanted.lock().columns;
        let positions = read
            .iter()
            .map(|column| kept.range(..column).count())
            .collect();
        Ok(Arc::new(SharedExec::new(
            rows.clone(),
            positions,
            Arc::new(self.schema.project(&read)?),
        )))
    }
}
