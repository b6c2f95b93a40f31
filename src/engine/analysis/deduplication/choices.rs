//! Finds where a query chooses one version of each row: by a rank, by `DISTINCT ON`, by grouping, or by comparing a
//! table with itself.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Distinct, DistinctOn, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr};

use super::grouped_choices::by_grouping;
use super::self_comparisons::{by_join, by_subquery, tests_its_rows};
use super::window_choices::{by_first_values, by_window};
use crate::engine::analysis::conditions::bounds::conjuncts;
use crate::engine::analysis::plans::{columns_of, definition, is_grouping_set, is_over, replace, substitute};

/// One place that chooses. All its expressions are in the columns of `winners`.
pub struct Choice {
    pub winners: LogicalPlan,
    /// The plan in which their columns are defined.
    pub input: LogicalPlan,
    pub rule: Rule,
    pub above: Above,
}

#[derive(Default)]
pub struct Rule {
    pub key: Vec<Expr>,
    /// The first wins. It is empty where that is not known, or where the versions are blended.
    pub order: Vec<SortExpr>,
    /// With no `order`: the latest version decides, though no value of the winners shows which that is.
    pub takes_greatest: bool,
    /// The window function that it goes by.
    pub window: Option<Expr>,
}

/// What the rest of the query does with a node's rows.
#[derive(Clone)]
pub struct Above {
    /// The model's columns, as far as they come from there.
    pub values: Vec<Option<Expr>>,
    /// Those that the rows must pass.
    pub tests: Vec<Expr>,
    pub is_in_union: bool,
    /// The node's columns that are read.
    pub read: HashSet<Column>,
}

/// Those that decide the column at position `time`, one for each branch of a UNION that has any.
pub fn find_choices(plan: &LogicalPlan, time: usize) -> Vec<Choice> {
    search(plan, time, &|choice| choice.may_move(time), Above::whole(plan))
}

/// Those with a winner that the column at `position` comes through, even as their key.
pub fn find_ranked_choices(plan: &LogicalPlan, position: usize) -> Vec<Choice> {
    search(plan, position, &|choice| choice.rule.has_winner(), Above::whole(plan))
}

#[recursive::recursive]
fn search(plan: &LogicalPlan, time: usize, is_wanted: &dyn Fn(&Choice) -> bool, above: Above) -> Vec<Choice> {
    let Some(Some(own_time)) = above.values.get(time).cloned() else { return Vec::new() };
    if !own_time.any_column_refs() {
        return Vec::new();
    }
    if let Some(choice) = choice_at(plan, &own_time, &above).filter(is_wanted) {
        return vec![choice];
    }
    let below = |input: &LogicalPlan| {
        let made = match plan {
            LogicalPlan::Projection(node) => node.expr.clone(),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => columns_of(input),
            LogicalPlan::Distinct(Distinct::On(node)) => node.select_expr.clone(),
            LogicalPlan::Aggregate(node) if !node.group_expr.iter().any(is_grouping_set) => {
                [&node.group_expr[..], &node.aggr_expr].concat()
            }
            LogicalPlan::Join(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => columns_of(plan),
            _ => return Vec::new(),
        };
        search(input, time, is_wanted, above.through(plan, &made, input))
    };
    plan.inputs().into_iter().flat_map(below).collect()
}

fn choice_at(plan: &LogicalPlan, time: &Expr, above: &Above) -> Option<Choice> {
    let (winners, input, rule) = match plan {
        LogicalPlan::Window(node) => {
            let (rule, winners) = match by_window(node, time, &above.tests) {
                Some((rule, test)) => (rule, filtered(plan, test)?),
                None => by_first_values(node, time, above)?,
            };
            (winners, node.input.as_ref(), rule.with_lasting_order(&node.input))
        }
        LogicalPlan::Distinct(Distinct::On(node)) => {
            let key = node.on_expr.clone();
            let order = node.sort_expr.clone();
            let whole = DistinctOn::try_new(key.clone(), columns_of(&node.input), order.clone(), node.input.clone());
            return Some(Choice {
                winners: LogicalPlan::Distinct(Distinct::On(whole.ok()?)),
                input: LogicalPlan::clone(&node.input),
                rule: Rule { key, order: order.unwrap_or_default(), ..Rule::default() }.with_lasting_order(&node.input),
                above: above.through(plan, &node.select_expr, &node.input),
            });
        }
        LogicalPlan::Aggregate(node) if !node.group_expr.iter().any(is_grouping_set) => {
            let (winners, rule) = by_grouping(node, above)?;
            return Some(Choice { input: winners.clone(), winners, rule, above: above.clone() });
        }
        LogicalPlan::Filter(node) => {
            let with_rule = |test: Expr| Some((by_subquery(&test, &node.input)?, test));
            let (rule, test) = conjuncts(&node.predicate).into_iter().find_map(with_rule)?;
            let mut input = node.input.as_ref();
            let mut above = above.through(plan, &columns_of(plan), &node.input);
            // The other tests of a WHERE are bound below it. They judge the winner, unless its rivals are tested too.
            if let LogicalPlan::Filter(others) = input
                && !tests_its_rows(&test)
            {
                (input, above) = (&others.input, above.through(input, &columns_of(input), &others.input));
            }
            return Some(Choice { winners: filtered(input, [test])?, input: input.clone(), rule, above });
        }
        LogicalPlan::Join(node) => {
            let (rule, tests) = by_join(plan, node, &above.tests)?;
            (filtered(plan, tests)?, plan, rule)
        }
        _ => return None,
    };
    Some(Choice { winners, input: input.clone(), rule, above: above.clone() })
}

impl Rule {
    pub fn has_winner(&self) -> bool {
        !self.order.is_empty() || self.takes_greatest
    }

    /// The order, less the columns of the key.
    pub fn sorts(&self) -> impl Iterator<Item = &SortExpr> {
        self.order.iter().filter(|sort| !self.key.contains(&sort.expr))
    }

    /// A number that a window gives the rows of `input` starts again with the next files, so it orders no others.
    fn with_lasting_order(mut self, input: &LogicalPlan) -> Self {
        let is_passing = |sort: &SortExpr| match definition(sort.expr.clone(), input) {
            (value, LogicalPlan::Window(node)) if !is_over(&value, node.input.schema()) => true,
            (value, _) => value.is_volatile(),
        };
        if let Some(first) = self.order.iter().position(is_passing) {
            let dropped = self.order.split_off(first);
            let is_unordered = self.sorts().next().is_none();
            self.takes_greatest = is_unordered && !dropped[0].asc;
        }
        self
    }
}

impl Choice {
    /// Whether two versions may differ in the column at position `time`.
    fn may_move(&self, time: usize) -> bool {
        self.above.values[time].is_some() && !self.rule.key.is_empty() && !self.is_made_of_key(time)
    }

    /// Whether the column at `position` comes from here, and reads nothing but the key.
    pub fn is_made_of_key(&self, position: usize) -> bool {
        let key: Vec<Expr> = self.rule.key.iter().map(|part| self.traced(part)).collect();
        let without_key = |value: &Expr| replace(&self.traced(value), |part| key.contains(part).then(Expr::default));
        self.above.values[position].as_ref().is_some_and(|value| !without_key(value).any_column_refs())
    }

    pub fn traced(&self, expr: &Expr) -> Expr {
        definition(expr.clone(), &self.input).0
    }
}

impl Above {
    fn whole(plan: &LogicalPlan) -> Self {
        let values = columns_of(plan).into_iter().map(Some).collect();
        let read = plan.schema().columns().into_iter();
        Self { values, tests: Vec::new(), is_in_union: false, read: read.collect() }
    }

    /// The same for an input of `plan`, whose columns are `made` from it.
    fn through(&self, plan: &LogicalPlan, made: &[Expr], input: &LogicalPlan) -> Self {
        let substituted = |expr: &Expr| substitute(expr, plan.schema(), made);
        let below = |expr: &Expr| Some(substituted(expr)).filter(|expr| is_over(expr, input.schema()));
        let mut tests: Vec<Expr> = self.tests.iter().filter_map(below).collect();
        let mut read: Vec<Expr> = self.read.iter().map(|column| substituted(&column.clone().into())).collect();
        match plan {
            LogicalPlan::Projection(_) => {}
            LogicalPlan::Filter(node) => {
                tests.extend(conjuncts(&node.predicate));
                read.push(node.predicate.clone());
            }
            _ => read.extend(plan.expressions()),
        }
        Self {
            values: self.values.iter().map(|value| below(value.as_ref()?)).collect(),
            tests,
            is_in_union: self.is_in_union || matches!(plan, LogicalPlan::Union(_)),
            read: read.iter().flat_map(Expr::column_refs).cloned().collect(),
        }
    }
}

pub fn filtered(plan: &LogicalPlan, tests: impl IntoIterator<Item = Expr>) -> Option<LogicalPlan> {
    let Some(test) = conjunction(tests) else { return Some(plan.clone()) };
    LogicalPlanBuilder::from(plan.clone()).filter(test).ok()?.build().ok()
}
