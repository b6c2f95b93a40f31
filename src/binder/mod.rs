//! Turns a query's syntax tree into a typed DataFusion logical plan, with the values, types and
//! names of its dialect.
//!
//! Start at [`Binder::query`]. DuckDB and PostgreSQL queries are bound by `StatementBinder`, whose
//! methods are spread over:
//!
//! - `query/`: the clauses, from WITH to LIMIT. Each gives a `BoundRelation`: a plan, and the names
//!   of its columns.
//! - `expr/`: expressions. Each gives a `TypedExpr`.
//! - `calls/`: function calls, which it looks up in `functions::registry`.
//! - `types/`: type names, casts, and the common type of several values.
//! - `scope.rs` and `name_resolution.rs`: which names an expression can see, and what each stands
//!   for.
//!
//! `native/` hands the `datafusion` dialect to DataFusion's own planner instead. `nodes.rs` builds
//! plan nodes, `size_limit.rs` refuses plans that grow too large, and `row_order.rs` tells which
//! results depend on the order of rows.
//!
//! Two rules hold throughout. Every cast is explicit, so the plan's schema is right without
//! DataFusion's analyzer. Every computed column gets a name of its own, such as `amount#7`, so the
//! plan needs no scopes. What is not implemented is an error with a place.

mod calls;
mod expr;
mod name_resolution;
mod native;
mod nodes;
mod query;
mod row_order;
mod scope;
mod size_limit;
mod types;

use std::cell::Cell;
use std::fmt::Display;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
pub use expr::lazy_conditions::{guarded, lazy_case, may_fail};
pub use expr::subquery::is_ungrouped_aggregate;
pub use nodes::has_node;
pub use query::asof::UNTIL;
pub use query::from::{quoted_path, reads_files};
pub use query::sealing::unsealed;
pub use query::subquery_joins::{EXISTS, SUBQUERY};
pub use row_order::{
    OrderDependence, combined_order, has_unsorted_groups, is_order_free, is_unsorted_window,
    sort_keys,
};
pub use size_limit::has_more_terms;
use sqlparser::ast;

use self::scope::BoundRelation;
use self::types::type_names;
use crate::dialect::{self, Decimals, Dialect, NullColumn, Rules};
use crate::error::{Error, Result};
use crate::functions::types::TEXT;
use crate::model::{Column, Subtype, find_column};

/// What a query can read.
pub trait TableResolver {
    /// Looks up a name that is no CTE in scope. Its parts are as `Syntax::spell` gives them. The
    /// plan's field names must be the columns' names, and unique.
    fn table(&self, name: &[String]) -> Result<TablePlan>;

    /// A `read_*` function or `parquet_scan`, by its lower-case name, which is empty for
    /// `FROM 'file.csv'`.
    fn file(&self, function: &str, arguments: &[ast::FunctionArg]) -> Result<TablePlan>;

    /// Whether parts of the plan may be sealed (see `query/sealing.rs`). An incremental model's may
    /// not, as the search for its conditions cannot see into them.
    fn may_seal(&self) -> bool {
        false
    }

    /// The rows of a plan over these tables. `None` where the query's columns may not depend on
    /// them, as in a model.
    fn rows_now(&self, _: &LogicalPlan) -> Option<Result<Vec<RecordBatch>>> {
        None
    }
}

/// A table or a file, as a plan that reads it.
#[derive(Clone)]
pub struct TablePlan {
    pub plan: LogicalPlan,
    /// One for each of the plan's fields.
    pub subtypes: Vec<Subtype>,
}

impl TablePlan {
    pub fn new(plan: LogicalPlan, columns: &[Column]) -> Self {
        let with_subtypes: Vec<Column> = columns
            .iter()
            .filter(|column| !column.subtype.is_plain())
            .cloned()
            .collect();
        let subtype = |name: &str| {
            find_column(&with_subtypes, name).map(|index| with_subtypes[index].subtype.clone())
        };
        let subtypes = plan
            .schema()
            .fields()
            .iter()
            .map(|field| subtype(field.name()).unwrap_or_default())
            .collect();
        Self { plan, subtypes }
    }
}

/// What binding needs besides the query.
pub struct Binder<'a> {
    pub dialect: Dialect,
    pub tables: &'a dyn TableResolver,
    pub state: &'a SessionState,
    pub now: jiff::Timestamp,
}

/// A bound query.
#[derive(Clone)]
pub struct BoundQuery {
    /// Its field names are unique, and mean nothing.
    pub plan: LogicalPlan,
    /// What the user sees for each column. A name may repeat.
    pub names: Vec<String>,
    pub subtypes: Vec<Subtype>,
    /// How much of `Binder::now` the plan's literals hold.
    pub clock: ClockDependence,
}

/// For how long the same tables give the same rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClockDependence {
    #[default]
    Unread,
    /// Until midnight in UTC.
    Date,
    Instant,
}

impl Binder<'_> {
    pub fn query(&self, query: &ast::Query) -> Result<BoundQuery> {
        if self.dialect.rules().planner == dialect::Planner::DataFusion {
            return native::query(self, query);
        }
        let mut statement = StatementBinder::new(self);
        let relation = statement
            .query(query, None)
            .and_then(|relation| statement.with_storable_types(relation));
        // A later failure may be no more than an echo of a wrong name.
        Error::all(statement.unknown_names)?;
        let relation = relation?;
        refuse(&[(relation.columns.is_empty(), "a SELECT without columns")])?;
        let (names, subtypes) = relation
            .columns
            .into_iter()
            .map(|column| (column.name, column.value.kind.subtype()))
            .unzip();
        Ok(BoundQuery {
            plan: relation.plan,
            names,
            subtypes,
            clock: statement.clock_read,
        })
    }

    pub fn data_type(&self, ty: &ast::DataType) -> Result<(DataType, Subtype)> {
        Ok((
            type_names::resolve(ty, self.dialect)?,
            type_names::kind_of(ty, self.dialect).subtype(),
        ))
    }
}

/// The state of binding one statement.
struct StatementBinder<'a> {
    binder: &'a Binder<'a>,
    dialect: Dialect,
    /// Innermost last.
    ctes: Vec<query::ctes::Cte>,
    /// How many names `fresh_name` has made.
    name_count: Cell<usize>,
    /// Unknown names, each of which was bound as NULL so that the rest can be checked.
    unknown_names: Vec<Error>,
    /// Whether a NULL-typed column may stand for one whose type is not known.
    has_unknown_types: bool,
    /// How many names have been found in an outer query. If binding an item of FROM raises it, that
    /// may be lateral.
    outer_references: usize,
    /// Aggregates in subqueries that read only an outer query's columns, and so wait for that query
    /// to compute them. Each has the name by which its subquery reads the result.
    outer_aggregates: Vec<(String, Expr)>,
    clock_read: ClockDependence,
}

/// The stem of a name that the binder has made: `amount` for `amount#7`.
pub fn stem_of(name: &str) -> &str {
    name.split_once('#').map_or(name, |(stem, _)| stem)
}

impl<'a> StatementBinder<'a> {
    fn new(binder: &'a Binder<'a>) -> Self {
        Self {
            binder,
            dialect: binder.dialect,
            ctes: Vec::new(),
            name_count: Cell::new(0),
            unknown_names: Vec::new(),
            has_unknown_types: false,
            outer_references: 0,
            outer_aggregates: Vec::new(),
            clock_read: ClockDependence::Unread,
        }
    }

    fn rules(&self) -> &'static Rules {
        self.dialect.rules()
    }

    /// Whether decimals are PostgreSQL's NUMERIC.
    fn has_numeric(&self) -> bool {
        match self.rules().numbers.decimals {
            Decimals::Numeric => true,
            Decimals::FixedWidth => false,
        }
    }

    /// The type of a length or a position.
    fn count_type(&self) -> DataType {
        if self.rules().types.counts_are_integer {
            DataType::Int32
        } else {
            DataType::Int64
        }
    }

    /// A name that nothing else in the statement's plan has, so that the plan needs no scopes.
    fn fresh_name(&self, stem: &str) -> String {
        self.name_count.update(|count| count + 1);
        format!(
            "{}#{}",
            stem.chars().take(32).collect::<String>(),
            self.name_count.get()
        )
    }

    /// Records an unknown name, so that binding can go on and report them all.
    fn record_unknown_name(&mut self, error: Error) {
        self.has_unknown_types = true;
        if !self.unknown_names.contains(&error) {
            self.unknown_names.push(error);
        }
    }

    /// Gives a column of bare NULLs the type that the dialect gives it.
    fn with_storable_types(&mut self, relation: BoundRelation) -> Result<BoundRelation> {
        if self.has_unknown_types
            || !relation
                .columns
                .iter()
                .any(|column| column.value.ty.is_null())
        {
            return Ok(relation);
        }
        let mut columns = relation.columns;
        let ty = match self.rules().types.null_column {
            NullColumn::Integer => DataType::Int32,
            NullColumn::Text => TEXT,
        };
        for column in columns
            .iter_mut()
            .filter(|column| column.value.ty.is_null())
        {
            column.value = self.cast(column.value.clone(), &ty)?;
        }
        self.output(relation.plan, columns)
    }
}

fn unsupported(what: impl Display) -> Error {
    Error::invalid(format!("{what} is not supported"))
}

/// Fails on the first of these clauses that is present.
fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, clause)) => Err(unsupported(clause)),
        None => Ok(()),
    }
}

fn sql_span(span: datafusion::common::Span) -> sqlparser::tokenizer::Span {
    let [start, end] =
        [span.start, span.end].map(|at| sqlparser::tokenizer::Location::new(at.line, at.column));
    start.span_to(end)
}
