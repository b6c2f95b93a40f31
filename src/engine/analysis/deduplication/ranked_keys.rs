//! Finds the keys by which a query deduplicates among the model's columns, and how they stand to its unique key.

use datafusion::logical_expr::Expr;

use super::choices::Choice;
use super::ranking::{Ranking, deciding_choices, is_live, tests_of_batch};
use super::unions::{Branch, branches};
use super::version_order::{Order, selected_key};
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::bounds::{BatchTime, Literals};
use crate::engine::analysis::conditions::models::Input;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::lost_input::grouping::Grouping;
use crate::engine::analysis::plans::{contains, is_time};
use crate::model::{Source, Type, Window};
use crate::time::Interval;

impl Conditions<'_> {
    /// `None` unless the query deduplicates in one place, and selects its key.
    pub fn ranking(&self, batch: Interval) -> Option<Ranking> {
        self.rankings(batch)?.pop().filter(|ranking| ranking.has_winner && !ranking.is_in_union)
    }

    /// Whether a new file is one more to choose from, even where it has the ids of the one that it follows.
    pub fn gathers_versions(&self) -> bool {
        let rankings = self.rankings_by_unique_key(Window::made_up(1).interval);
        rankings.iter().any(|ranking| ranking.has_order() && !ranking.is_in_union)
    }

    /// Those of a model that replaces its rows by the key of the versions, one for each branch of a `UNION`.
    pub fn rankings_by_unique_key(&self, batch: Interval) -> Vec<Ranking> {
        let mut rankings = self.rankings_within_unique_key(batch);
        rankings.retain(|ranking| ranking.is_by_unique_key && ranking.has_winner);
        rankings
    }

    /// Those of a model by key that leave tombstones.
    pub fn rankings_with_tombstones(&self, batch: Interval) -> Vec<Ranking> {
        let mut rankings = self.rankings_within_unique_key(batch);
        rankings.retain(|ranking| ranking.has_deletions || ranking.needs_all_noted);
        // A key with the day in it is left to `Versions`. With no time, another table's part of it may gather history.
        let is_by_day = rankings.iter().any(|ranking| !ranking.is_by_unique_key) && self.versions(batch).is_some();
        rankings.retain(|ranking| {
            if ranking.is_by_unique_key {
                ranking.has_winner || ranking.is_timed
            } else {
                ranking.is_timed && !is_by_day
            }
        });
        rankings
    }

    fn rankings_within_unique_key(&self, batch: Interval) -> Vec<Ranking> {
        let rankings = self.snapshot.model.kind.replaces_by_key().then(|| self.rankings(batch)).flatten();
        let mut rankings = rankings.unwrap_or_default();
        let own = self.key_columns();
        let is_within = |ranking: &Ranking| {
            let label = ranking.branch.label.as_ref().map(|(at, _)| at);
            ranking.key.iter().all(|at| own.contains(at) || label == Some(at))
        };
        rankings.retain(|ranking| ranking.is_by_unique_key || is_within(ranking));
        rankings
    }

    fn rankings(&self, batch: Interval) -> Option<Vec<Ranking>> {
        let own = self.outline_through_full_models(batch)?;
        // A dimension that is joined to facts may be deduplicated too, but it does not give their time.
        let deciding = match self.snapshot.model.kind.time_column() {
            Some(_) => self.key_columns(),
            None => (0..self.snapshot.query_columns().len()).collect(),
        };
        let (found_by, choices) = deciding_choices(&own.plan, &deciding)?;
        // A row that the clock shuts out is no deletion either.
        let other = Outline::through_full_models(self.engine, self.models, self.snapshot, Window::made_up(0)).ok()?;
        let batch_time = Literals::of(&own.plan).beyond(&Literals::of(&other.plan));
        let of_branch = |(branch, choice)| self.ranking_of((&own, batch), (found_by, choice, branch), &batch_time);
        Some(branches(&own, &choices, &batch_time).into_iter().zip(&choices).filter_map(of_branch).collect())
    }

    /// `None` unless each of the model's rows has a version of its own, whose columns give its unique key. Otherwise
    /// the parts of that key in which two versions may differ.
    fn rest_of_unique_key(&self, choice: &Choice, batch_time: &BatchTime) -> Option<Vec<usize>> {
        let own = self.key_columns();
        let columns = self.snapshot.query_columns();
        let is_steady = |value: Expr| !batch_time.is_in(&value) && !value.is_volatile();
        let is_given =
            |at: &usize| choice.above.values[*at].as_ref().is_some_and(|value| is_steady(choice.traced(value)));
        if !self.snapshot.model.kind.replaces_by_key() || !own.iter().all(is_given) {
            return None;
        }
        let rest: Vec<_> = own.iter().copied().filter(|at| !choice.is_made_of_key(*at)).collect();
        if rest.is_empty() && selected_key(choice, columns).is_some_and(|key| key.iter().all(|at| own.contains(at))) {
            return Some(rest);
        }
        // A row that replaces those of earlier days falls back on them when it is deleted.
        let has_time = choice.rule.key.iter().any(|part| is_time(part, &choice.winners));
        let is_whole = (rest.is_empty() && !has_time) || self.holds_whole_key(choice);
        (is_whole && self.grouping() != Grouping::Sums).then_some(rest)
    }

    /// Whether the model's unique key is made of each part of the versions' key, as a hash of them is.
    fn holds_whole_key(&self, choice: &Choice) -> bool {
        let values = self.key_columns().into_iter().filter_map(|at| choice.above.values[at].as_ref());
        let values: Vec<_> = values.map(|value| choice.traced(value)).collect();
        let is_read = |part: Expr| values.iter().any(|value| contains(value, |inner| *inner == part));
        !choice.rule.key.is_empty() && choice.rule.key.iter().map(|part| choice.traced(part)).all(is_read)
    }

    fn ranking_of(
        &self,
        (own, batch): (&Outline, Interval),
        (found_by, choice, branch): (usize, &Choice, Branch),
        batch_time: &BatchTime,
    ) -> Option<Ranking> {
        let columns = self.snapshot.query_columns();
        let values = &choice.above.values;
        let of_batch = |other: Outline| Literals::of(&own.plan).beyond(&Literals::of(&other.plan));
        let is_within_batch = batch_time.is_in_plan(&choice.winners)
            && of_batch(self.outline_through_full_models(Window::made_up(0).interval)?).is_in_plan(&choice.winners);
        let is_timed = is_within_batch || !tests_of_batch(choice, batch_time).is_empty();
        // A key with the batch's day in it is left to `Versions`.
        let is_by_day =
            || !self.keeps_copies(&batch.into()) && (self.placing_column().is_some() || self.versions(batch).is_some());
        let rest = self.rest_of_unique_key(choice, batch_time).filter(|rest| rest.is_empty() || !is_by_day());
        let is_by_unique_key = rest.is_some();
        let rest = rest.unwrap_or_default();
        let selected = selected_key(choice, columns);
        let shares_keys = (choice.above.is_in_union && branch.label.is_none())
            || (selected.is_none() && !self.holds_whole_key(choice));
        let mut key = selected.or_else(|| is_by_unique_key.then(|| self.key_columns()))?;
        key.extend(Vec::from_iter(rest.iter().filter(|at| !key.contains(at))));
        key.extend(branch.label.as_ref().map(|(at, _)| *at).filter(|at| !key.contains(at)));
        let mut order = Order::of(own, choice, columns);
        let mut identity = key.clone();
        let first_sort = choice.rule.sorts().next();
        let takes_greatest = first_sort.map_or(choice.rule.takes_greatest, |sort| !sort.asc);
        let has_winner = takes_greatest || !order.is_empty();
        if shares_keys {
            let is_comparable = |of: &Type| of.is_key_like() || of.is_temporal();
            let is_given = |at: &usize| values[*at].as_ref().is_some_and(|value| !value.is_volatile());
            order = Order::default();
            identity.extend(
                (0..columns.len()).filter(|at| !key.contains(at) && is_given(at) && is_comparable(&columns[*at].of)),
            );
        }

        let is_live = is_live(choice, batch_time);
        // A best score that must pass a mark is no deletion, as an earlier batch may have had a better one.
        let tests_order = is_live.iter().zip(first_sort).any(|(test, sort)| contains(test, |part| *part == sort.expr));
        let has_glob = own.scans_below(&choice.winners).into_iter().flatten().any(is_glob);
        Some(Ranking {
            needs_all_noted: has_glob && !is_timed && choice.rule.has_winner() && !order.is_complete,
            columns: columns.to_vec(),
            key,
            rest,
            identity,
            order,
            found_by,
            branch,
            batch_time: batch_time.clone(),
            has_deletions: is_live.is_some(),
            later_wins: takes_greatest && !tests_order,
            is_within_batch: is_within_batch && is_live.is_some(),
            has_winner,
            is_in_union: choice.above.is_in_union,
            shares_keys,
            is_by_unique_key,
            is_timed,
        })
    }
}

fn is_glob(input: &Input) -> bool {
    matches!(input, Input::Files(paths) if paths.iter().any(|path| path.contains(Source::WILDCARDS)))
}
