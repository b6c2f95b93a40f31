//! Finds where a query chooses one version of each row: by a rank, by `DISTINCT ON`, by grouping, or by comparing a
//! table with itself.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SortExpr, Window, lit,
};

use super::grouped_choices::{by_grouping, extreme_of, extreme_order, order_of};
use crate::binder::{SUBQUERY, stem_of};
use crate::engine::analysis::conditions::aggregates::definition;
use crate::engine::analysis::conditions::bounds::{both_ways, conjuncts, contains, replace};
use crate::engine::analysis::conditions::outline::{is_leaf, nodes_where};
use crate::engine::analysis::conditions::pushdown::{
    columns_of, conditions_of, is_grouping_set, is_over, is_subquery, named, subquery_of, substitute,
};
use crate::functions::without_casts;

pub const RANKS: [&str; 3] = ["row_number", "rank", "dense_rank"];
const RANK: &str = "rank of the version";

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

/// The comparisons of a row with its rivals.
#[derive(Default)]
struct Comparisons {
    rule: Rule,
    /// The row stays if it has no such rival.
    is_negated: bool,
    picks_one: bool,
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

/// With the one of `tests` that lets the winners through.
fn by_window(node: &Window, time: &Expr, tests: &[Expr]) -> Option<(Rule, Option<Expr>)> {
    let results = node.schema.columns().into_iter().skip(node.input.schema().fields().len()).map(Expr::Column);
    results.zip(&node.window_expr).find_map(|(result, function)| {
        let Expr::WindowFunction(call) = function.clone().unalias() else { return None };
        let name = call.fun.name();
        let sorts = &call.params.order_by;
        let is_result = |expr: &Expr| *without_casts(expr) == result;
        let extreme = extreme_order(name, &call.params.args).filter(|_| sorts.is_empty());
        let order_under = |test: &Expr| match (test, name) {
            (Expr::IsNull(next), "lead") if is_result(next) => Some(sorts.iter().map(SortExpr::reverse).collect()),
            (Expr::IsNull(last), "lag") if is_result(last) => Some(sorts.clone()),
            _ => {
                let (op, other) = both_ways(test).find(|(own, ..)| is_result(own)).map(|(_, op, other)| (op, other))?;
                match (op, without_casts(other).as_literal().map(ToString::to_string).as_deref()) {
                    (Operator::Eq | Operator::LtEq, Some("1")) | (Operator::Lt, Some("2")) => {
                        RANKS.contains(&name).then(|| sorts.clone())
                    }
                    (Operator::Eq, None) => extreme.clone().map(|sort| vec![sort]),
                    _ => None,
                }
            }
        };
        let (order, test) = match tests.iter().find_map(|test| Some((order_under(test)?, test))) {
            Some((order, test)) => (order, Some(test.clone())),
            None if extreme.is_some() && contains(time, is_result) => (Vec::new(), None),
            None => return None,
        };
        let key = call.params.partition_by.clone();
        let window = Some(function.clone());
        Some((Rule { key, order, window, ..Rule::default() }, test))
    })
}

/// For `SELECT DISTINCT id, first_value(amount) OVER (PARTITION BY id ORDER BY ...)`. With one row for each key.
fn by_first_values(node: &Window, time: &Expr, above: &Above) -> Option<(Rule, LogicalPlan)> {
    let results = node.schema.columns().into_iter().skip(node.input.schema().fields().len()).map(Expr::Column);
    let (_, function) = results.zip(&node.window_expr).find(|(result, _)| contains(time, |part| part == result))?;
    let Expr::WindowFunction(mut call) = function.clone().unalias() else { return None };
    let key = call.params.partition_by.clone();
    let order = call.params.order_by.clone();
    let mut rows = node.input.as_ref();
    while let LogicalPlan::Window(below) = rows {
        rows = &below.input;
    }
    let is_of_one_row = |used: &Expr| {
        let rest = replace(used, |part| key.contains(part).then(Expr::default));
        rest.column_refs().iter().any(|column| rows.schema().has_column(column))
    };
    let is_plain = call.fun.name() == "first_value" && !order.is_empty() && call.params.null_treatment.is_none();
    if !is_plain || above.values.iter().flatten().chain(&above.tests).any(is_of_one_row) {
        return None;
    }
    call.fun = row_number_udwf().into();
    call.params.args = Vec::new();
    let numbered =
        LogicalPlanBuilder::from(LogicalPlan::Window(node.clone())).window([Expr::WindowFunction(call).alias(RANK)]);
    let winners = numbered.ok()?.filter(named(RANK).eq(lit(1_u64))).ok()?.build().ok()?;
    Some((Rule { key, order, window: Some(function.clone()), ..Rule::default() }, winners))
}

fn by_subquery(test: &Expr, input: &LogicalPlan) -> Option<Rule> {
    let mut found = Comparisons::default();
    let rivals = match test {
        Expr::Exists(exists) => {
            found.is_negated = exists.negated;
            subquery_of(test)?
        }
        Expr::Not(exists) if matches!(**exists, Expr::Exists(_)) => {
            found.is_negated = true;
            subquery_of(exists)?
        }
        Expr::InSubquery(within) if !within.negated => {
            let rivals = subquery_of(test)?;
            found.add((&within.expr, Operator::Eq, columns_of(rivals).first()?), rivals);
            rivals
        }
        _ => {
            let (own, op, value) = both_ways(test).find(|(.., value)| contains(value, is_subquery))?;
            let rivals = subquery_within(value)?;
            found.add((own, op, columns_of(rivals).first()?), rivals);
            rivals
        }
    };
    let as_own = |part: &Expr| match part {
        Expr::OuterReferenceColumn(_, column) => Some(Expr::Column(column.clone())),
        _ => None,
    };
    for node in nodes_where(rivals, |node| matches!(node, LogicalPlan::Filter(_))) {
        for link in conditions_of(&node).iter().filter(|link| link.contains_outer()) {
            match both_ways(link).find(|(own, _, other)| !own.any_column_refs() && !other.contains_outer()) {
                Some((own, op, other)) => found.add((&replace(own, as_own), op, other), &node),
                None => found.picks_one |= found.is_negated,
            }
        }
    }
    found.rule_between(input, rivals)
}

/// Whether the subquery in `test` has a condition that does not link it to the outer row.
fn tests_its_rows(test: &Expr) -> bool {
    let filters = |rivals| nodes_where(rivals, |node| matches!(node, LogicalPlan::Filter(_)));
    let filters = subquery_within(test).map(filters).unwrap_or_default();
    filters.iter().flat_map(conditions_of).any(|condition| !condition.contains_outer())
}

fn subquery_within(value: &Expr) -> Option<&LogicalPlan> {
    let mut found = None;
    // The visitor cannot fail.
    _ = value.apply(|part| {
        found = found.or(subquery_of(part));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

/// With those of `tests` that let the winners through.
fn by_join(plan: &LogicalPlan, join: &Join, tests: &[Expr]) -> Option<(Rule, Vec<Expr>)> {
    let with_rivals = |own: &LogicalPlan, rivals: &LogicalPlan| {
        let is_of = |side: &LogicalPlan, expr: &Expr| expr.any_column_refs() && is_over(expr, side.schema());
        let is_link = |test: &Expr| !is_over(test, own.schema()) && !is_over(test, rivals.schema());
        let is_unmatched = |test: &Expr| matches!(test, Expr::IsNull(value) if is_of(rivals, value));
        let is_left = join.join_type == JoinType::Left;
        let tests: Vec<Expr> =
            tests.iter().filter(|test| is_link(test) || (is_left && is_unmatched(test))).cloned().collect();
        let is_negated = join.join_type == JoinType::LeftAnti || tests.iter().any(is_unmatched);
        // Such a join only labels the rows, whatever it compares.
        if is_left && tests.is_empty() {
            return None;
        }
        let mut found = Comparisons { is_negated, ..Comparisons::default() };
        for link in conditions_of(plan).iter().chain(&tests).filter(|link| is_link(link)) {
            match both_ways(link).find(|(left, _, right)| is_of(own, left) && is_of(rivals, right)) {
                Some(link) => found.add(link, rivals),
                None => found.picks_one |= is_negated,
            }
        }
        Some((found.rule_between(own, rivals)?, tests))
    };
    match join.join_type {
        JoinType::Inner => with_rivals(&join.left, &join.right).or_else(|| with_rivals(&join.right, &join.left)),
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => with_rivals(&join.left, &join.right),
        _ => None,
    }
}

impl Comparisons {
    /// `other` is in the columns of `rivals`.
    fn add(&mut self, (own, op, other): (&Expr, Operator, &Expr), rivals: &LogicalPlan) {
        let is_lifted = other.column_refs().iter().any(|column| stem_of(&column.name) == SUBQUERY);
        let value = match definition(other.clone(), rivals) {
            (value, LogicalPlan::Aggregate(node)) => {
                substitute(&value, &node.schema, &[&node.group_expr[..], &node.aggr_expr].concat())
            }
            (value, _) => value,
        };
        let is_picked = is_lifted || contains(&value, |part| order_of(part).is_some());
        let least_wins = match op {
            Operator::Eq if !is_picked => return self.rule.key.push(own.clone()),
            Operator::Eq if !self.is_negated => extreme_of(without_casts(&value)).map(|sort| sort.asc),
            Operator::Lt | Operator::Gt if self.is_negated => Some(op == Operator::Gt),
            _ => return,
        };
        self.picks_one = true;
        self.rule.order.extend(least_wins.map(|is_ascending| own.clone().sort(is_ascending, false)));
    }

    /// `None` unless the rivals are rows of the same table.
    fn rule_between(self, own: &LogicalPlan, rivals: &LogicalPlan) -> Option<Rule> {
        let tables = |plan: &LogicalPlan| -> HashSet<Vec<String>> {
            let names = |leaf: &LogicalPlan| leaf.schema().fields().iter().map(|field| field.name().clone()).collect();
            nodes_where(plan, is_leaf).iter().map(names).collect()
        };
        (self.picks_one && !tables(own).is_disjoint(&tables(rivals))).then_some(self.rule)
    }
}
