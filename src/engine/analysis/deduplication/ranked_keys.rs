//! Builds a `Ranking` for each choice of a query: finds the choice's key among the model's columns,
//! and how it relates to the model's unique key.

use datafusion::logical_expr::Expr;

use super::choices::Choice;
use super::ranking::{Ranking, deciding_choices, liveness_test, tests_of_batch};
use super::unions::{UnionBranch, branches};
use super::version_order::{VersionOrder, selected_key};
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::bounds::BatchTime;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::lost_input::grouping::RowGrouping;
use crate::engine::analysis::plans::{contains, is_time};
use crate::model::{Column, Source, Window};
use crate::time::Interval;

/// What all the rankings of one query are built from.
struct RankedQuery {
    outline: Outline,
    batch: Interval,
    batch_time: BatchTime,
    /// The position of the column by which the choices were found.
    found_by: usize,
}

impl Conditions<'_> {
    /// `None` unless the query deduplicates in one place, and selects its key.
    pub fn ranking(&self, batch: Interval) -> Option<Ranking> {
        self.rankings(batch)?
            .pop()
            .filter(|ranking| ranking.has_winner && !ranking.is_in_union)
    }

    /// Whether a new file adds versions to choose from, and so is no new export, even if it has the
    /// ids of the one before.
    pub fn gathers_versions(&self) -> bool {
        let rankings = self.rankings_by_unique_key(Window::made_up(1).interval);
        rankings
            .iter()
            .any(|ranking| ranking.has_order() && !ranking.is_in_union)
    }

    /// The rankings of a model that replaces its rows by the versions' key, one for each branch of
    /// a `UNION`.
    pub fn rankings_by_unique_key(&self, batch: Interval) -> Vec<Ranking> {
        let mut rankings = self.rankings_within_unique_key(batch);
        rankings.retain(|ranking| ranking.is_by_unique_key && ranking.has_winner);
        rankings
    }

    /// The rankings of a model by key that leave tombstones.
    pub fn rankings_with_tombstones(&self, batch: Interval) -> Vec<Ranking> {
        let mut rankings = self.rankings_within_unique_key(batch);
        rankings.retain(|ranking| ranking.has_deletions || ranking.all_leave_tombstones);
        // A unique key with the day in it is left to `Versions`. A wider key with no time may
        // gather history in its other parts.
        let is_by_day = rankings.iter().any(|ranking| !ranking.is_by_unique_key)
            && self.versions(batch).is_some();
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
        if !self.snapshot.model.kind.replaces_by_key() {
            return Vec::new();
        }
        let mut rankings = self.rankings(batch).unwrap_or_default();
        let unique_key = self.key_columns();
        let is_within = |ranking: &Ranking| {
            let label = ranking.branch.label.as_ref().map(|(at, _)| at);
            ranking
                .key
                .iter()
                .all(|at| unique_key.contains(at) || label == Some(at))
        };
        rankings.retain(|ranking| ranking.is_by_unique_key || is_within(ranking));
        rankings
    }

    fn rankings(&self, batch: Interval) -> Option<Vec<Ranking>> {
        let outline = self.outline_through_full_models(batch)?;
        // A dimension that is joined to facts may be deduplicated too, but it does not give their
        // time.
        let deciding = match self.snapshot.model.kind.time_column() {
            Some(_) => self.key_columns(),
            None => (0..self.snapshot.query_columns().len()).collect(),
        };
        let (found_by, choices) = deciding_choices(&outline.plan, &deciding)?;
        // A row that the clock shuts out is no deletion either.
        let made_up = self.made_up_outline_through_full_models().ok()?;
        let batch_time = BatchTime::between(&outline.plan, &made_up.plan);
        let branches = branches(&outline, &choices, &batch_time);
        let query = RankedQuery {
            outline,
            batch,
            batch_time,
            found_by,
        };
        Some(
            branches
                .into_iter()
                .zip(&choices)
                .filter_map(|(branch, choice)| self.ranking_of(&query, choice, branch))
                .collect(),
        )
    }

    /// The parts of the model's unique key in which two versions may differ. `None` unless each of
    /// the model's rows has a version of its own, whose columns give its unique key.
    fn rest_of_unique_key(&self, choice: &Choice, batch_time: &BatchTime) -> Option<Vec<usize>> {
        let unique_key = self.key_columns();
        let columns = self.snapshot.query_columns();
        let is_steady = |value: Expr| !batch_time.is_in(&value) && !value.is_volatile();
        let comes_from_choice = |at: &usize| {
            choice.above.values[*at]
                .as_ref()
                .is_some_and(|value| is_steady(choice.traced(value)))
        };
        if !self.snapshot.model.kind.replaces_by_key() || !unique_key.iter().all(comes_from_choice)
        {
            return None;
        }
        let rest: Vec<_> = unique_key
            .iter()
            .copied()
            .filter(|at| !choice.is_made_of_key(*at))
            .collect();
        if rest.is_empty()
            && selected_key(choice, columns)
                .is_some_and(|key| key.iter().all(|at| unique_key.contains(at)))
        {
            return Some(rest);
        }
        // A row that replaces those of earlier days falls back on them when it is deleted.
        let has_time = choice
            .rule
            .key
            .iter()
            .any(|part| is_time(part, &choice.winners));
        let is_whole = (rest.is_empty() && !has_time) || self.holds_whole_key(choice);
        (is_whole && self.grouping() != RowGrouping::Sums).then_some(rest)
    }

    /// Whether the model's unique key is made of each part of the versions' key, as a hash of them
    /// is.
    fn holds_whole_key(&self, choice: &Choice) -> bool {
        let values = self
            .key_columns()
            .into_iter()
            .filter_map(|at| choice.above.values[at].as_ref());
        let values: Vec<_> = values.map(|value| choice.traced(value)).collect();
        let is_read = |part: Expr| {
            values
                .iter()
                .any(|value| contains(value, |inner| *inner == part))
        };
        !choice.rule.key.is_empty()
            && choice
                .rule
                .key
                .iter()
                .map(|part| choice.traced(part))
                .all(is_read)
    }

    fn ranking_of(
        &self,
        query: &RankedQuery,
        choice: &Choice,
        branch: UnionBranch,
    ) -> Option<Ranking> {
        let outline = &query.outline;
        let batch_time = &query.batch_time;
        let columns = self.snapshot.query_columns();
        let is_within_batch = self.chooses_within_batch(query, choice)?;
        let is_timed = is_within_batch || !tests_of_batch(choice, batch_time).is_empty();
        let rest = self
            .rest_of_unique_key(choice, batch_time)
            .filter(|rest| rest.is_empty() || !self.has_day_in_key(query.batch));
        let is_by_unique_key = rest.is_some();
        let rest = rest.unwrap_or_default();
        let selected = selected_key(choice, columns);
        let shares_keys = (choice.above.is_in_union && branch.label.is_none())
            || (selected.is_none() && !self.holds_whole_key(choice));
        let key = match selected {
            Some(selected) => selected,
            None if is_by_unique_key => self.key_columns(),
            None => return None,
        };
        let key = widened_key(key, &rest, &branch);

        let mut order = VersionOrder::new(outline, choice, columns);
        let mut identity = key.clone();
        let first_sort = choice.rule.sorts().next();
        let takes_greatest = first_sort.map_or(choice.rule.takes_greatest, |sort| !sort.asc);
        let has_winner = takes_greatest || !order.is_empty();
        if shares_keys {
            order = VersionOrder::default();
            identity.extend(comparable_columns(choice, columns).filter(|at| !key.contains(at)));
        }

        let is_live = liveness_test(choice, batch_time);
        // A best score that must pass a mark is no deletion, as an earlier batch may have had a
        // better one.
        let tests_order = is_live
            .as_ref()
            .zip(first_sort)
            .is_some_and(|(test, sort)| contains(test, |part| *part == sort.expr));
        let has_glob = reads_glob(outline, choice);
        Some(Ranking {
            all_leave_tombstones: has_glob
                && !is_timed
                && choice.rule.has_winner()
                && !order.is_complete,
            columns: columns.to_vec(),
            key,
            rest,
            identity,
            order,
            found_by: query.found_by,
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

    /// Whether the batch's time, and not only the clock, selects the versions to choose from.
    fn chooses_within_batch(&self, query: &RankedQuery, choice: &Choice) -> Option<bool> {
        if !query.batch_time.is_in_plan(&choice.winners) {
            return Some(false);
        }
        let other_batch = self.outline_through_full_models(Window::made_up(0).interval)?;
        Some(BatchTime::between(&query.outline.plan, &other_batch.plan).is_in_plan(&choice.winners))
    }

    /// Whether the unique key holds the rows' day. Such a model is left to `Versions`.
    fn has_day_in_key(&self, batch: Interval) -> bool {
        !self.is_daily_copy(&batch.into())
            && (self.placing_column().is_some() || self.versions(batch).is_some())
    }
}

/// `key` with the `rest` of the unique key, and with the column that tells the branch.
fn widened_key(mut key: Vec<usize>, rest: &[usize], branch: &UnionBranch) -> Vec<usize> {
    key.extend(Vec::from_iter(rest.iter().filter(|at| !key.contains(at))));
    if let Some((label, _)) = &branch.label
        && !key.contains(label)
    {
        key.push(*label);
    }
    key
}

fn reads_glob(outline: &Outline, choice: &Choice) -> bool {
    let scans = outline.scans_below(&choice.winners);
    scans.into_iter().flatten().any(is_glob)
}

fn is_glob(input: &ModelInput) -> bool {
    matches!(
        input,
        ModelInput::Files(paths) if paths.iter().any(|path| path.contains(Source::WILDCARDS))
    )
}

/// The positions of the columns that come from the choice, and can be compared for equality.
fn comparable_columns(choice: &Choice, columns: &[Column]) -> impl Iterator<Item = usize> {
    (0..columns.len()).filter(move |at| {
        let is_steady = choice.above.values[*at]
            .as_ref()
            .is_some_and(|value| !value.is_volatile());
        is_steady && (columns[*at].of.is_key_like() || columns[*at].of.is_temporal())
    })
}
