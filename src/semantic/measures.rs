//! From a measure, or an expression over measures, to SQL about the columns of a `Grouping`.

use sqlparser::ast::Expr;

use super::expression::{Sql, as_call, as_reference, raw, rewrite, spelled};
use super::grouping::{Aggregate, Grouping, value_name};
use super::layer::{MEASURE, Member, Role};
use super::over_time::stock::Stock;
use super::{MeasureType, RollingWindow};
use crate::error::{Error, Result};

/// Measures that each use the next twice would double at every step.
const MAX_SQL_BYTES: usize = 1 << 20;

/// What an aggregate is a part of.
pub struct Within<'w> {
    pub member: &'w str,
    /// The model whose rows it takes, unless its columns say otherwise.
    pub model: &'w str,
    pub window: Option<RollingWindow>,
    pub stock: Option<Stock>,
}

impl Grouping<'_, '_> {
    pub fn measure(&mut self, member: Member) -> Result<String> {
        self.expand(member, None, &mut Vec::new())
    }

    /// `users` are the calculated measures that led here, and `outer` is the last of them.
    fn expand(&mut self, member: Member, outer: Option<&Within>, users: &mut Vec<String>) -> Result<String> {
        let (Role::Measure(measure), name, layer) = (member.role, member.to_string(), self.layer) else {
            return Err(Error::bug(format!("{member} was taken for a measure")));
        };
        let within = Within {
            member: &name,
            model: member.model,
            window: measure.rolling_window.or(outer.and_then(|outer| outer.window)),
            stock: self.stock(member, measure)?.or_else(|| outer?.stock.clone()),
        };
        let expression = measure.expression.as_ref().map(|text| layer.read(member.model, text)).transpose()?;
        let Some(mut formula) = expression.clone().filter(|_| measure.of.is_calculated()) else {
            let value = expression.map(|value| layer.row(&value)).transpose()?;
            let call = value.unwrap_or(Sql::default().map(|_| "*".to_owned())).map(|value| match measure.of {
                MeasureType::CountDistinct | MeasureType::CountDistinctApprox => format!("count(DISTINCT {value})"),
                MeasureType::Sum => format!("sum({value})"),
                MeasureType::Avg => format!("avg({value})"),
                MeasureType::Min => format!("min({value})"),
                MeasureType::Max => format!("max({value})"),
                _ => format!("count({value})"),
            });
            layer.tree(member.model, call.models())?;
            if let Some(many) = call.models().find(|model| !layer.determines(member.model, [*model])) {
                return Err(Error::invalid(format!("it reads {many}, of which a row of {} has many", member.model))
                    .hint(format!("define it in {many}")));
            }
            let filters = measure.filters.iter().map(|text| layer.condition(member.model, text));
            return Ok(self.add_aggregate(&within, member.model, call, filters.collect::<Result<_>>()?));
        };
        if users.contains(&name) {
            return Err(Error::invalid(format!("these measures form a cycle: {} -> {name}", users.join(" -> "))));
        }
        users.push(name.clone());
        let known = self.aggregates.len();
        let mut uses_measures = false;
        rewrite(&mut formula, |expr| {
            let Some((model, name)) = as_reference(expr) else { return self.lift(expr, &within) };
            let used = layer.with_hidden().member(&format!("{model}.{name}"), MEASURE, &[]);
            let used =
                used.map_err(|error| error.hint("put a column inside an aggregate, or use a type such as `sum`"))?;
            uses_measures = true;
            self.expand(used, Some(&within), users).map(|sql| Some(raw(sql)))
        })?;
        users.pop();
        let sql = format!("({})", spelled(formula));
        if !uses_measures && known == self.aggregates.len() {
            // Even a constant has the groups of its model.
            self.add_aggregate(&within, member.model, Sql::default().map(|_| "count(*)".to_owned()), Vec::new());
        }
        if sql.len() > MAX_SQL_BYTES {
            Err(Error::invalid(format!("{name} expands to more than 1 MiB of SQL")))
        } else {
            Ok(sql)
        }
    }

    /// If `expr` calls an aggregate, what stands for its value.
    pub fn lift(&mut self, expr: &Expr, within: &Within) -> Result<Option<Expr>> {
        let is_aggregate = as_call(expr).is_some_and(|(name, _)| (self.layer.is_aggregate)(&name));
        let (true, Expr::Function(function)) = (is_aggregate, expr) else { return Ok(None) };
        let mut function = function.clone();
        let filter = function.filter.take().map(|filter| self.layer.row(&Expr::Nested(filter))).transpose()?;
        let call = self.layer.row(&Expr::Function(function))?;
        let read: Vec<&str> = call.models().collect();
        let owner = if read.is_empty() { within.model } else { self.layer.finest(&read)? }.to_owned();
        self.layer.tree(&owner, read.iter().copied())?;
        if !self.layer.determines(&owner, read) {
            return Err(Error::invalid(format!("`{expr}` reads models whose rows do not pair up")));
        }
        Ok(Some(raw(self.add_aggregate(within, &owner, call, Vec::from_iter(filter)))))
    }

    fn add_aggregate(&mut self, within: &Within, owner: &str, call: Sql, filters: Vec<Sql>) -> String {
        let member = within.member.to_owned();
        let owner = owner.to_owned();
        let window = within.window;
        let new = Aggregate { member, owner, call, filters, window, stock: within.stock.clone() };
        // The same text may mean one thing in a definition, and another in a query.
        let has_one_dialect = self.layer.dialect == self.layer.semantics.dialect;
        let is_same = |known: &Aggregate| {
            *known == Aggregate { member: known.member.clone(), ..new.clone() }
                && (has_one_dialect || known.member.is_empty() == new.member.is_empty())
        };
        value_name(self.aggregates.iter().position(is_same).unwrap_or_else(|| {
            self.aggregates.push(new);
            self.aggregates.len() - 1
        }))
    }
}
