//! Finds where a query chooses one version of each row: by a rank, by `DISTINCT ON`, by grouping,
//! or by comparing a table with itself.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, Filter, LogicalPlan, LogicalPlanBuilder, SortExpr,
};

use super::grouped_choices::by_grouping;
use super::self_comparisons::{by_join, by_subquery, tests_its_rows};
use super::window_choices::{by_first_values, by_window};
use crate::engine::analysis::conditions::bounds::conjuncts;
use crate::engine::analysis::plans::{
    aggregate_values, columns_of, definition, has_grouping_sets, is_in_schema, replace, substitute,
};

/// One place where the query chooses versions. All its expressions are in the columns of `winners`.
pub struct Choice {
    /// A plan for the versions that win.
    pub winners: LogicalPlan,
    /// The plan in which their columns are defined.
    pub input: LogicalPlan,
    pub rule: ChoiceRule,
    pub above: Above,
}

/// The key within which versions compete, and the order that decides.
#[derive(Default)]
pub struct ChoiceRule {
    pub key: Vec<Expr>,
    /// The first wins. It is empty where that is not known, or where the versions are blended.
    pub order: Vec<SortExpr>,
    /// With no `order`: the latest version decides, though no value of the winners shows which that
    /// is.
    pub takes_greatest: bool,
    /// The window function that it goes by.
    pub window: Option<Expr>,
}

/// What the rest of the query does with a node's rows.
#[derive(Clone)]
pub struct Above {
    /// For each column of the model, its value in the node's columns, if it comes from there.
    pub values: Vec<Option<Expr>>,
    /// The tests that the rows must pass on their way up.
    pub tests: Vec<Expr>,
    pub is_in_union: bool,
    /// The node's columns that are read.
    pub read: HashSet<Column>,
}

/// The choices that decide the value of the column at position `time`: at most one for each branch
/// of a `UNION`.
pub fn find_choices(plan: &LogicalPlan, time: usize) -> Vec<Choice> {
    search(
        plan,
        time,
        &|choice| choice.may_move(time),
        Above::whole(plan),
    )
}

/// The choices with a winner that the column at `position` comes through, even if only as their
/// key.
pub fn find_ranked_choices(plan: &LogicalPlan, position: usize) -> Vec<Choice> {
    search(
        plan,
        position,
        &|choice| choice.rule.has_winner(),
        Above::whole(plan),
    )
}

/// Follows the column at position `time` down the plan, to the first wanted choice in each branch.
#[recursive::recursive]
fn search(
    plan: &LogicalPlan,
    time: usize,
    is_wanted: &dyn Fn(&Choice) -> bool,
    above: Above,
) -> Vec<Choice> {
    let Some(Some(time_value)) = above.values.get(time).cloned() else {
        return Vec::new();
    };
    if !time_value.any_column_refs() {
        return Vec::new();
    }
    if let Some(choice) = choice_at(plan, &time_value, &above).filter(is_wanted) {
        return vec![choice];
    }
    let below = |input: &LogicalPlan| {
        let values_below = match plan {
            LogicalPlan::Projection(node) => node.expr.clone(),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => columns_of(input),
            LogicalPlan::Distinct(Distinct::On(node)) => node.select_expr.clone(),
            LogicalPlan::Aggregate(node) if !has_grouping_sets(node) => aggregate_values(node),
            LogicalPlan::Join(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => columns_of(plan),
            _ => return Vec::new(),
        };
        search(
            input,
            time,
            is_wanted,
            above.through(plan, &values_below, input),
        )
    };
    plan.inputs().into_iter().flat_map(below).collect()
}

/// The choice that this very node makes, if any.
fn choice_at(plan: &LogicalPlan, time: &Expr, above: &Above) -> Option<Choice> {
    let (winners, input, rule) = match plan {
        LogicalPlan::Window(node) => {
            let (rule, winners) = match by_window(node, time, &above.tests) {
                Some((rule, test)) => (rule, filtered(plan, test)?),
                None => by_first_values(node, time, above)?,
            };
            (
                winners,
                node.input.as_ref(),
                rule.with_lasting_order(&node.input),
            )
        }
        LogicalPlan::Distinct(Distinct::On(node)) => return distinct_on_choice(plan, node, above),
        LogicalPlan::Aggregate(node) if !has_grouping_sets(node) => {
            let (winners, rule) = by_grouping(node, above)?;
            return Some(Choice {
                input: winners.clone(),
                winners,
                rule,
                above: above.clone(),
            });
        }
        LogicalPlan::Filter(node) => return filter_choice(plan, node, above),
        LogicalPlan::Join(node) => {
            let (rule, tests) = by_join(plan, node, &above.tests)?;
            (filtered(plan, tests)?, plan, rule)
        }
        _ => return None,
    };
    Some(Choice {
        winners,
        input: input.clone(),
        rule,
        above: above.clone(),
    })
}

fn distinct_on_choice(plan: &LogicalPlan, node: &DistinctOn, above: &Above) -> Option<Choice> {
    let key = node.on_expr.clone();
    let order = node.sort_expr.clone();
    let whole = DistinctOn::try_new(
        key.clone(),
        columns_of(&node.input),
        order.clone(),
        node.input.clone(),
    );
    Some(Choice {
        winners: LogicalPlan::Distinct(Distinct::On(whole.ok()?)),
        input: LogicalPlan::clone(&node.input),
        rule: ChoiceRule {
            key,
            order: order.unwrap_or_default(),
            ..ChoiceRule::default()
        }
        .with_lasting_order(&node.input),
        above: above.through(plan, &node.select_expr, &node.input),
    })
}

/// The choice of a `WHERE` that compares each row with the others in a subquery.
fn filter_choice(plan: &LogicalPlan, node: &Filter, above: &Above) -> Option<Choice> {
    let with_rule = |test: Expr| Some((by_subquery(&test, &node.input)?, test));
    let (rule, test) = conjuncts(&node.predicate).into_iter().find_map(with_rule)?;
    let mut input = node.input.as_ref();
    let mut above = above.through(plan, &columns_of(plan), &node.input);
    // The other tests of a WHERE are bound below it. They judge the winner, unless its rivals
    // are tested too.
    if let LogicalPlan::Filter(others) = input
        && !tests_its_rows(&test)
    {
        (input, above) = (
            &others.input,
            above.through(input, &columns_of(input), &others.input),
        );
    }
    Some(Choice {
        winners: filtered(input, [test])?,
        input: input.clone(),
        rule,
        above,
    })
}

impl ChoiceRule {
    pub fn has_winner(&self) -> bool {
        !self.order.is_empty() || self.takes_greatest
    }

    /// The order without the columns of the key.
    pub fn sorts(&self) -> impl Iterator<Item = &SortExpr> {
        self.order
            .iter()
            .filter(|sort| !self.key.contains(&sort.expr))
    }

    /// Cuts the order at the first value that does not last from one build to the next, as a random
    /// one or a window's row number.
    fn with_lasting_order(mut self, input: &LogicalPlan) -> Self {
        let is_fleeting = |sort: &SortExpr| match definition(sort.expr.clone(), input) {
            (value, LogicalPlan::Window(node)) if !is_in_schema(&value, node.input.schema()) => {
                true
            }
            (value, _) => value.is_volatile(),
        };
        if let Some(first) = self.order.iter().position(is_fleeting) {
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
        let without_key = |value: &Expr| {
            replace(&self.traced(value), |part| {
                key.contains(part).then(Expr::default)
            })
        };
        self.above.values[position]
            .as_ref()
            .is_some_and(|value| !without_key(value).any_column_refs())
    }

    /// `expr` in the columns that define it, so that two spellings of one value are equal.
    pub fn traced(&self, expr: &Expr) -> Expr {
        definition(expr.clone(), &self.input).0
    }
}

impl Above {
    /// What is above the top of `plan`: nothing but the model's columns.
    fn whole(plan: &LogicalPlan) -> Self {
        let values = columns_of(plan).into_iter().map(Some).collect();
        let read = plan.schema().columns().into_iter();
        Self {
            values,
            tests: Vec::new(),
            is_in_union: false,
            read: read.collect(),
        }
    }

    /// What is above `input`, which is an input of `plan`. `made` computes the columns of `plan`.
    fn through(&self, plan: &LogicalPlan, made: &[Expr], input: &LogicalPlan) -> Self {
        let substituted = |expr: &Expr| substitute(expr, plan.schema(), made);
        let below =
            |expr: &Expr| Some(substituted(expr)).filter(|expr| is_in_schema(expr, input.schema()));
        let mut tests: Vec<Expr> = self.tests.iter().filter_map(below).collect();
        let mut read: Vec<Expr> = self
            .read
            .iter()
            .map(|column| substituted(&column.clone().into()))
            .collect();
        match plan {
            LogicalPlan::Projection(_) => {}
            LogicalPlan::Filter(node) => {
                tests.extend(conjuncts(&node.predicate));
                read.push(node.predicate.clone());
            }
            _ => read.extend(plan.expressions()),
        }
        Self {
            values: self
                .values
                .iter()
                .map(|value| below(value.as_ref()?))
                .collect(),
            tests,
            is_in_union: self.is_in_union || matches!(plan, LogicalPlan::Union(_)),
            read: read.iter().flat_map(Expr::column_refs).cloned().collect(),
        }
    }
}

pub fn filtered(plan: &LogicalPlan, tests: impl IntoIterator<Item = Expr>) -> Option<LogicalPlan> {
    let Some(test) = conjunction(tests) else {
        return Some(plan.clone());
    };
    LogicalPlanBuilder::from(plan.clone())
        .filter(test)
        .ok()?
        .build()
        .ok()
}
