//! Functions that give rows, in FROM or in the select list. Each is the UNNEST of a list.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DataFusionError, TableReference, UnnestOptions};
use datafusion::datasource::provider_as_source;
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Unnest, expr};
use indexmap::IndexMap;
use sqlparser::ast::{self, TableAlias};

use super::wrong_arguments;
use crate::binder::StatementBinder;
use crate::binder::expr::Allowed;
use crate::binder::nodes::{all_columns, contains, extend, replace};
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr, column};
use crate::binder::types::value_kind::ValueKind;
use crate::error::{Code, Error, Result};
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::registry::{Form, RowsFn};
use crate::functions::types::{element_of, list_of};

const LONGEST_LIST: i128 = 100_000;

pub fn is_unnest(expr: &Expr) -> bool {
    matches!(expr, Expr::Unnest(_))
}

/// How many calls of UNNEST stand inside each other.
#[recursive::recursive]
fn unnest_levels(expr: &Expr) -> Result<usize, DataFusionError> {
    let mut inner = 0;
    expr.apply_children(|child| {
        inner = inner.max(unnest_levels(child)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(inner + usize::from(is_unnest(expr)))
}

/// A marker for each element of `list`, until `unnest_outputs` gives it a node.
pub fn each_element(list: TypedExpr) -> Result<TypedExpr> {
    let ty = element_of(&list.ty)
        .ok_or_else(|| wrong_arguments("unnest", std::slice::from_ref(&list)))?
        .clone();
    Ok(TypedExpr {
        expr: Expr::Unnest(expr::Unnest::new(list.expr)),
        ty,
        kind: list.kind.clone(),
    })
}

impl StatementBinder<'_> {
    pub fn rows_function(&self, name: &str) -> Option<RowsFn> {
        self.functions()
            .forms(name)
            .iter()
            .find_map(|form| match form {
                Form::Rows(function) => Some(*function),
                _ => None,
            })
    }

    /// The columns of a function that gives rows, each as a list; `None` for any other function.
    pub fn row_lists(&self, name: &str, args: &[TypedExpr]) -> Result<Option<Vec<NamedExpr>>> {
        let Some(function) = self.rows_function(name) else {
            return Ok(None);
        };
        let list = match (function, args) {
            (RowsFn::Unnest, [_, ..]) => {
                let mut columns = Vec::new();
                for arg in args {
                    columns.push(NamedExpr::new(name, self.list_to_unnest(arg)?));
                }
                return Ok(Some(columns));
            }
            (RowsFn::Series, _) => self.series(name, args)?,
            (RowsFn::Subscripts, [list, dimension]) if dimension.as_integer() == Some(1) => self
                .series(
                    "generate_series",
                    &[TypedExpr::literal(1), self.call("len", vec![list.clone()])?],
                )?,
            (RowsFn::SplitByPattern, _) => self.call("regexp_split_to_array", args.to_vec())?,
            (RowsFn::Split, _) => self.call("string_to_array", args.to_vec())?,
            (RowsFn::Matches, _) => self.overloaded(name, args.to_vec())?,
            _ => return self.json_row_lists(function, name, args),
        };
        Ok(Some(vec![NamedExpr::new(name, list)]))
    }

    fn list_to_unnest(&self, value: &TypedExpr) -> Result<TypedExpr> {
        let mut list = value.clone();
        if list.ty.is_null() {
            list = self.cast(list, &list_of(DataType::Null))?;
        }
        while self.rules().queries.unnest_flattens
            && element_of(&list.ty).and_then(element_of).is_some()
        {
            list = self.call("flatten", vec![list])?;
        }
        Ok(list)
    }

    fn series(&self, name: &str, args: &[TypedExpr]) -> Result<TypedExpr> {
        if self.is_unknown(args) {
            return self.cast(self.unknown(args.to_vec()), &list_of(DataType::Null));
        }
        if let [start, end, step @ ..] = args
            && self.rules().numbers.series_follow_argument_types
            && args
                .iter()
                .any(|arg| matches!(arg.ty, DataType::Decimal128(..)))
        {
            return self.decimal_series(
                name,
                start,
                end,
                step.first().cloned().unwrap_or(TypedExpr::literal(1)),
            );
        }
        let list = self.overloaded(name, args.to_vec())?;
        if list.ty == list_of(DataType::Int64) {
            self.cast(list, &list_of(self.series_type(args)))
        } else {
            Ok(list)
        }
    }

    fn decimal_series(
        &self,
        name: &str,
        start: &TypedExpr,
        end: &TypedExpr,
        step: TypedExpr,
    ) -> Result<TypedExpr> {
        let span = self.arithmetic(Arithmetic::Subtract, end.clone(), start.clone())?;
        let steps = self.arithmetic(Arithmetic::Divide, span, self.numeric(step.clone())?)?;
        let whole_steps = self.cast(self.call("floor", vec![steps])?, &DataType::Int64)?;
        let counts = self.overloaded(name, vec![TypedExpr::literal(0), whole_steps])?;
        self.map_list(counts, |count, _| {
            let offset = self.arithmetic(Arithmetic::Multiply, count, step)?;
            self.arithmetic(Arithmetic::Add, start.clone(), offset)
        })
    }

    /// A constant series of integers that is too long to hold as a list, as a table that makes its
    /// rows on demand.
    fn long_series(&mut self, name: &str, args: &[TypedExpr]) -> Result<Option<BoundRelation>> {
        let overloads = self
            .functions()
            .get(name)
            .map_or(&[][..], |function| &function.overloads);
        let takes_so_many = overloads
            .iter()
            .any(|(_, overload)| overload.params.len() == args.len());
        if self.rows_function(name) != Some(RowsFn::Series) || !takes_so_many {
            return Ok(None);
        }
        let (start, end, step) = match args
            .iter()
            .map(TypedExpr::as_integer)
            .collect::<Option<Vec<_>>>()
            .as_deref()
        {
            Some(&[end]) => (0, end, 1),
            Some(&[start, end]) => (start, end, 1),
            Some(&[start, end, step]) => (start, end, step),
            _ => return Ok(None),
        };
        if (i128::from(end) - i128::from(start))
            .checked_div(step.into())
            .is_none_or(|count| count <= LONGEST_LIST)
        {
            return Ok(None);
        }
        let schema = Arc::new(Schema::new(vec![Field::new(name, DataType::Int64, false)]));
        let series = GenSeriesArgs::Int64Args {
            start,
            end,
            step,
            include_end: name != "range",
            name: "generate_series",
        };
        let table = TableReference::bare(format!("{name}({start}, {end}, {step})"));
        let scan = LogicalPlanBuilder::scan(
            table,
            provider_as_source(Arc::new(GenerateSeriesTable::new(schema, series))),
            None,
        )?
        .build()?;
        let number = self.cast(
            TypedExpr::new(all_columns(&scan).remove(0), DataType::Int64),
            &self.series_type(args),
        )?;
        self.output(scan, vec![NamedExpr::new(name, number)])
            .map(Some)
    }

    fn series_type(&self, args: &[TypedExpr]) -> DataType {
        let narrow = self.rules().numbers.series_follow_argument_types
            && args
                .iter()
                .all(|arg| matches!(arg.ty, DataType::Int16 | DataType::Int32));
        if narrow {
            DataType::Int32
        } else {
            DataType::Int64
        }
    }

    pub fn table_function(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        ordinality: bool,
        alias: Option<&TableAlias>,
        beside: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        let nothing = BoundRelation::one_row()?;
        let args = self.exprs(args.iter().copied(), &NameScope::new(&nothing, beside))?;
        for arg in args.iter() {
            self.check_allowed(&arg.expr, "FROM", Allowed::RowValues)?;
        }
        if let Some(function @ (RowsFn::JsonRecord | RowsFn::JsonRecords)) =
            self.rows_function(name)
            && let (Some(alias), [json]) = (alias, &args[..])
        {
            let columns = self.json_records(json, function == RowsFn::JsonRecords, alias)?;
            let relation = self.unnested_relation(nothing.plan, columns)?;
            return self.aliased(relation, None, &[self.dialect.syntax().spell(&alias.name)]);
        }
        let streamed = if ordinality {
            None
        } else {
            self.long_series(name, &args)?
        };
        let mut columns = match &streamed {
            Some(series) => series.columns.clone(),
            None => self
                .row_lists(name, &args)?
                .ok_or_else(|| unknown_table_function(name))?,
        };
        if let ([only], Some(alias)) = (&mut columns[..], alias)
            && self.rules().queries.function_column_takes_alias
        {
            only.is_whole_row = !ordinality;
            if only.name == name {
                only.name = self.dialect.syntax().spell(&alias.name);
            }
        }
        if let Some(series) = streamed {
            let relation = BoundRelation { columns, ..series };
            return self.aliased(relation, alias, &[name.to_owned()]);
        }
        if ordinality {
            columns.push(self.ordinality_column(&columns)?);
        }
        for column in &mut columns {
            column.value = each_element(column.value.clone())?;
        }
        let relation = self.unnested_relation(nothing.plan, columns)?;
        self.aliased(relation, alias, &[name.to_owned()])
    }

    /// The list that numbers the rows for WITH ORDINALITY, as long as the longest of `lists`.
    fn ordinality_column(&self, lists: &[NamedExpr]) -> Result<NamedExpr> {
        let lengths = lists
            .iter()
            .map(|list| self.call("len", vec![list.value.clone()]))
            .collect::<Result<_>>()?;
        let numbers = self.one_to(self.call("greatest", lengths)?)?;
        Ok(NamedExpr::new(
            "ordinality",
            numbers.with_kind(ValueKind::Plain),
        ))
    }

    fn unnested_relation(
        &mut self,
        input: LogicalPlan,
        mut columns: Vec<NamedExpr>,
    ) -> Result<BoundRelation> {
        let exprs = columns.iter_mut().map(|column| &mut column.value.expr);
        let plan = self.unnest_outputs(input, exprs.collect())?;
        Ok(BoundRelation::new(plan, columns))
    }

    /// Unnests side by side the lists that `exprs` ask for, inner ones first, and makes `exprs`
    /// read the elements.
    pub fn unnest_outputs(
        &mut self,
        mut plan: LogicalPlan,
        mut exprs: Vec<&mut Expr>,
    ) -> Result<LogicalPlan> {
        exprs.retain(|expr| contains(expr, is_unnest));
        while exprs.iter().any(|expr| contains(expr, is_unnest)) {
            let mut lists: IndexMap<Expr, String> = IndexMap::new();
            let levels = exprs
                .iter()
                .map(|expr| unnest_levels(expr))
                .collect::<Result<Vec<_>, _>>()?;
            let deepest = levels.iter().copied().max().unwrap_or_default();
            for (expr, levels) in exprs.iter_mut().zip(levels) {
                if levels < deepest && !self.rules().queries.unnest_pairs_innermost {
                    continue;
                }
                replace(expr, |part| match part {
                    Expr::Unnest(call) if !contains(&call.expr, is_unnest) => Ok(Some(column(
                        lists
                            .entry((*call.expr).clone())
                            .or_insert_with(|| self.fresh_name("element")),
                    ))),
                    _ => Ok(None),
                })?;
            }
            let (mut lists, names): (Vec<Expr>, Vec<String>) = lists.into_iter().unzip();
            plan = self.lift_subqueries(plan, &mut lists, true)?;
            plan = extend(
                plan,
                lists
                    .into_iter()
                    .zip(&names)
                    .map(|(list, name)| list.alias(name)),
            )?;
            let columns = names.into_iter().map(Column::new_unqualified).collect();
            plan = LogicalPlan::Unnest(Unnest::try_new(
                Arc::new(plan),
                columns,
                UnnestOptions::new().with_preserve_nulls(false),
            )?);
        }
        Ok(plan)
    }
}

fn unknown_table_function(name: &str) -> Error {
    let message = format!("the table function `{name}` is unknown or not supported");
    let error = Error::new(Code::UnknownFunction, message);
    if !["postgres_", "mysql_", "sqlite_", "dblink"]
        .iter()
        .any(|database| name.starts_with(database))
    {
        return error;
    }
    let hint = "other databases are not contacted: export the table, and name its files in \
        external_models.yaml";
    error
        .hint(hint)
        .detail("- name: raw.orders\n  path: data/orders/*.parquet".to_owned())
}
