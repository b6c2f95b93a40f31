//! Expands a measure into aggregates, which it adds to the query, and a formula over their values.

use sqlparser::ast::Expr;

use super::expression::{Sql, as_reference, raw, rewrite, to_sql};
use super::grouping::{Aggregate, GroupedQuery, value_name};
use super::layer::{MEASURE, Member, MemberRole};
use super::over_time::stock::Stock;
use super::{Measure, MeasureType, RollingWindow};
use crate::error::{Error, Result};

/// Measures that each use the next twice would double at every step.
const MAX_SQL_BYTES: usize = 1 << 20;

/// What an aggregate takes over from the measure, or the query, that it stands in.
pub struct AggregateContext<'w> {
    /// The name of the measure, or empty for the query itself.
    pub member: &'w str,
    /// The model whose rows it takes, unless its columns say otherwise.
    pub model: &'w str,
    pub window: Option<RollingWindow>,
    pub stock: Option<Stock>,
}

impl GroupedQuery<'_, '_> {
    /// Adds the measure's aggregates. Returns SQL for its value, about the columns of `table`.
    pub fn measure(&mut self, member: Member) -> Result<String> {
        self.expand(member, None, &mut Vec::new())
    }

    /// `callers` are the calculated measures that led here, and `outer` is the context of the last
    /// of them.
    fn expand(
        &mut self,
        member: Member,
        outer: Option<&AggregateContext>,
        callers: &mut Vec<String>,
    ) -> Result<String> {
        let MemberRole::Measure(measure) = member.role else {
            return Err(Error::bug(format!("{member} was taken for a measure")));
        };
        let name = member.to_string();
        let context = AggregateContext {
            member: &name,
            model: member.model,
            window: measure
                .rolling_window
                .or(outer.and_then(|outer| outer.window)),
            stock: self
                .stock(member, measure)?
                .or_else(|| outer?.stock.clone()),
        };
        let expression = measure
            .expression
            .as_ref()
            .map(|text| self.layer.parse_definition(member.model, text))
            .transpose()?;
        match expression {
            Some(formula) if measure.of.is_calculated() => {
                self.expand_formula(formula, &context, callers)
            }
            argument => self.add_simple_measure(measure, argument, &context),
        }
    }

    /// For a measure that is one aggregate, such as one of the type `sum`.
    fn add_simple_measure(
        &mut self,
        measure: &Measure,
        argument: Option<Expr>,
        context: &AggregateContext,
    ) -> Result<String> {
        let layer = self.layer;
        let model = context.model;
        let argument = match argument {
            Some(argument) => layer.row_sql(&argument)?,
            None => Sql::without_columns("*"),
        };
        let call = argument.map(|value| match measure.of {
            MeasureType::CountDistinct | MeasureType::CountDistinctApprox => {
                format!("count(DISTINCT {value})")
            }
            MeasureType::Sum => format!("sum({value})"),
            MeasureType::Avg => format!("avg({value})"),
            MeasureType::Min => format!("min({value})"),
            MeasureType::Max => format!("max({value})"),
            _ => format!("count({value})"),
        });
        // Fails if no joins lead to a model that the call reads.
        layer.join_tree(model, call.models())?;
        if let Some(many) = call
            .models()
            .find(|other| !layer.determines(model, [*other]))
        {
            return Err(Error::invalid(format!(
                "it reads {many}, of which a row of {model} has many"
            ))
            .hint(format!("define it in {many}")));
        }
        let filters = measure
            .filters
            .iter()
            .map(|text| layer.condition(model, text))
            .collect::<Result<_>>()?;
        Ok(self.add_aggregate(context, model, call, filters))
    }

    /// For a calculated measure, whose formula is made of other measures and of aggregates.
    fn expand_formula(
        &mut self,
        mut formula: Expr,
        context: &AggregateContext,
        callers: &mut Vec<String>,
    ) -> Result<String> {
        let name = context.member;
        if callers.iter().any(|caller| caller == name) {
            return Err(Error::invalid(format!(
                "these measures form a cycle: {} -> {name}",
                callers.join(" -> ")
            )));
        }
        callers.push(name.to_owned());
        let layer = self.layer;
        let aggregates_before = self.aggregates.len();
        let mut uses_measures = false;
        rewrite(&mut formula, |expr| {
            let Some((model, name)) = as_reference(expr) else {
                return self.extract_aggregate(expr, context);
            };
            let used = layer
                .with_hidden()
                .member(&format!("{model}.{name}"), MEASURE, &[]);
            let used = used.map_err(|error| {
                error.hint("put a column inside an aggregate, or use a type such as `sum`")
            })?;
            uses_measures = true;
            Ok(Some(raw(self.expand(used, Some(context), callers)?)))
        })?;
        callers.pop();
        if !uses_measures && self.aggregates.len() == aggregates_before {
            // Even a constant has the groups of its model.
            self.add_aggregate(
                context,
                context.model,
                Sql::without_columns("count(*)"),
                Vec::new(),
            );
        }
        let sql = format!("({})", to_sql(formula));
        if sql.len() > MAX_SQL_BYTES {
            return Err(Error::invalid(format!(
                "{name} expands to more than 1 MiB of SQL"
            )));
        }
        Ok(sql)
    }

    /// If `expr` calls an aggregate, adds that to the query and returns the column that holds its
    /// value.
    pub fn extract_aggregate(
        &mut self,
        expr: &Expr,
        context: &AggregateContext,
    ) -> Result<Option<Expr>> {
        let Expr::Function(function) = expr else {
            return Ok(None);
        };
        if !self.layer.calls_aggregate(expr) {
            return Ok(None);
        }
        let mut function = function.clone();
        let filter = function
            .filter
            .take()
            .map(|filter| self.layer.row_sql(&Expr::Nested(filter)))
            .transpose()?;
        let call = self.layer.row_sql(&Expr::Function(function))?;
        let read: Vec<&str> = call.models().collect();
        let owner = if read.is_empty() {
            context.model
        } else {
            self.layer.finest_model(&read)?
        }
        .to_owned();
        self.layer.join_tree(&owner, read.iter().copied())?;
        if !self.layer.determines(&owner, read) {
            return Err(Error::invalid(format!(
                "`{expr}` reads models whose rows do not pair up"
            )));
        }
        Ok(Some(raw(self.add_aggregate(
            context,
            &owner,
            call,
            Vec::from_iter(filter),
        ))))
    }

    /// Returns the name of its column.
    fn add_aggregate(
        &mut self,
        context: &AggregateContext,
        owner: &str,
        call: Sql,
        filters: Vec<Sql>,
    ) -> String {
        let member = context.member.to_owned();
        let owner = owner.to_owned();
        let window = context.window;
        let new = Aggregate {
            member,
            owner,
            call,
            filters,
            window,
            stock: context.stock.clone(),
        };
        // The same text may mean one thing in a definition, and another in a query.
        let has_one_dialect = self.layer.has_one_dialect();
        let is_same = |known: &Aggregate| {
            *known
                == Aggregate {
                    member: known.member.clone(),
                    ..new.clone()
                }
                && (has_one_dialect || known.member.is_empty() == new.member.is_empty())
        };
        if let Some(position) = self.aggregates.iter().position(is_same) {
            return value_name(position);
        }
        self.aggregates.push(new);
        value_name(self.aggregates.len() - 1)
    }
}
