//! Date dimensions: calendar tables, which are joined by a time alone. Their columns, such as a
//! fiscal quarter, are therefore parts of that time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use sqlparser::ast::{BinaryOperator, Expr};

use crate::semantic::expression::{ColumnRef, Sql, as_reference, conjuncts, reference};
use crate::semantic::grouping::GroupedQuery;
use crate::semantic::joins::JoinStep;
use crate::semantic::{Grain, Layer};

/// A date with one of these in its name is not the row's own day.
const OTHER_DAYS: [&str; 13] = [
    "week", "month", "quarter", "year", "period", "start", "end", "first", "last", "prev", "prior",
    "next", "ago",
];

/// By the two models of a join, the date dimension that it leads to, if any. A query asks about the
/// same joins many times, and each answer takes parsing the join's condition.
#[derive(Clone, Default)]
pub struct DateJoinCache(Arc<Mutex<BTreeMap<JoinedModels, Option<DateDimension>>>>);

type JoinedModels = (String, String);

#[derive(Clone)]
pub struct DateDimension {
    pub model: String,
    /// The other model's column in the join: a time, or a key such as `date_key`.
    pub joined: ColumnRef,
    pub is_joined_by_key: bool,
    /// The dimension's column that equals `joined`, unless the join rounds that.
    equal_column: Option<ColumnRef>,
    /// The column with each row's day. `None` if the rows stand for longer periods.
    pub day: Option<ColumnRef>,
}

impl DateDimension {
    /// Whether `time` is a column of the dimension, or is joined to it.
    pub fn is_of(&self, time: &Sql) -> bool {
        time.columns.contains(&self.joined) || time.models().any(|model| model == self.model)
    }

    /// As `is_of`, but also true for any time beside a key, since a key does not say which time it
    /// stands for.
    pub fn may_be_of(&self, time: &Sql) -> bool {
        self.is_of(time)
            || self.is_joined_by_key && time.models().any(|model| model == self.joined.0)
    }

    pub fn holds(&self, column: &ColumnRef) -> bool {
        column.0 == self.model || *column == self.joined
    }

    /// `sql` rewritten to read only the dimension's own rows, if it can be.
    pub fn on_own_rows(&self, sql: &Sql) -> Option<Sql> {
        let sql = match &self.equal_column {
            Some(column) => sql.with_column(&self.joined, column),
            None => sql.clone(),
        };
        let reads_nothing_else = sql.models().all(|model| model == self.model);
        reads_nothing_else.then_some(sql)
    }
}

impl<'a> Layer<'a> {
    /// The date dimension that the join leads to, if it leads to one.
    fn date_dimension(&self, step: &JoinStep) -> Option<DateDimension> {
        let mut known = self.date_joins.0.lock();
        let join = (step.from.to_owned(), step.to.to_owned());
        known
            .entry(join)
            .or_insert_with(|| self.read_date_join(step))
            .clone()
    }

    fn read_date_join(&self, step: &JoinStep) -> Option<DateDimension> {
        if step.fans_out() {
            return None;
        }
        let condition = self
            .parse_definition(step.defined_in, step.condition)
            .ok()?;
        let [
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            },
        ] = conjuncts(&condition)[..]
        else {
            return None;
        };
        let (joined, joined_side) = self.side_of_model([left, right], step.from)?;
        let (target, _) = self.side_of_model([left, right], step.to)?;
        let day = if self.holds_times(&target) {
            let period = self.rounded(joined_side).period;
            period
                .is_none_or(|period| period == Grain::Day.into())
                .then(|| target.clone())
        } else if is_date_key(&target.1) || is_date_key(&joined.1) {
            self.day_column(step.to)
        } else {
            return None;
        };
        let equates_columns = as_reference(left).is_some() && as_reference(right).is_some();
        Some(DateDimension {
            model: step.to.to_owned(),
            is_joined_by_key: !self.holds_times(&joined),
            joined,
            equal_column: equates_columns.then_some(target),
            day,
        })
    }

    /// The side of an equality that reads just one column, of `model`, with that column.
    fn side_of_model<'e>(
        &self,
        sides: [&'e Expr; 2],
        model: &str,
    ) -> Option<(ColumnRef, &'e Expr)> {
        for side in sides {
            if let Some(column) = self.only_column(side)
                && column.0 == model
            {
                return Some((column, side));
            }
        }
        None
    }

    /// The first date of the model that is not named for another day.
    fn day_column(&self, model: &str) -> Option<ColumnRef> {
        let mut times = self
            .columns_of(model)
            .iter()
            .filter(|column| column.of.is_temporal());
        let day =
            times.find(|column| !OTHER_DAYS.iter().any(|word| has_word(&column.name, word)))?;
        Some((model.to_owned(), day.name.clone()))
    }

    /// The date dimensions that `owner` is joined to, and whose columns or whose key one of `read`
    /// uses.
    pub fn date_dimensions(&self, owner: &str, read: &[&Sql]) -> Vec<DateDimension> {
        let columns: Vec<&ColumnRef> = read.iter().flat_map(|sql| &sql.columns).collect();
        let tree = self
            .join_tree(owner, columns.iter().map(|(model, _)| model.as_str()))
            .unwrap_or_default();
        let mut found: Vec<DateDimension> = tree
            .iter()
            .filter_map(|step| self.date_dimension(step))
            .collect();

        // A key can be read without taking the join that it is for.
        let Ok((owner, _)) = self.model(owner) else {
            return found;
        };
        let reached = std::iter::once(owner).chain(tree.iter().map(|step| step.to));
        for step in reached.flat_map(|model| self.steps_from(model)) {
            if !tree.contains(&step)
                && let Some(dimension) = self.date_dimension(&step)
                && dimension.is_joined_by_key
                && columns.contains(&&dimension.joined)
            {
                found.push(dimension);
            }
        }
        found
    }
}

impl GroupedQuery<'_, '_> {
    /// The models whose rows the rolling measures take.
    fn rolling_owners(&self) -> BTreeSet<&str> {
        self.aggregates
            .iter()
            .filter(|each| each.window.is_some())
            .map(|each| each.owner.as_str())
            .collect()
    }

    fn rolling_dimensions(&self, read: &[&Sql]) -> Vec<DateDimension> {
        self.rolling_owners()
            .into_iter()
            .flat_map(|owner| self.layer.date_dimensions(owner, read))
            .collect()
    }

    /// How many joins lie between the rolling measures and `time`, not counting one to a date
    /// dimension.
    pub fn distance(&self, time: &Sql) -> usize {
        let trees = self
            .rolling_owners()
            .into_iter()
            .filter_map(|owner| self.layer.join_tree(owner, time.models()).ok());
        trees
            .flatten()
            .filter(|step| self.layer.date_dimension(step).is_none())
            .count()
    }

    /// Whether `time` only describes the day of a date dimension, as the start of its month does.
    pub fn is_part_of_a_day(&self, time: &Sql) -> bool {
        self.rolling_dimensions(&[time]).iter().any(|dimension| {
            let is_other = |column: &ColumnRef| {
                column.0 == dimension.model && Some(column) != dimension.day.as_ref()
            };
            dimension.day.is_some() && time.columns.iter().any(is_other)
        })
    }

    /// The columns among `others` that a date dimension's join puts on the same day as `time`.
    pub fn same_days(&self, time: &Sql, others: &Sql) -> Vec<Expr> {
        let mut same = Vec::new();
        for dimension in self.rolling_dimensions(&[time, others]) {
            let DateDimension {
                is_joined_by_key: false,
                joined,
                day: Some(day),
                ..
            } = dimension
            else {
                continue;
            };
            for (one, other) in [(&joined, &day), (&day, &joined)] {
                if time.columns.contains(one) && others.columns.contains(other) {
                    same.push(reference(&other.0, &other.1));
                }
            }
        }
        same
    }
}

/// Such as `DateKey` and `order_date_id`, but not `candidate_id`.
fn is_date_key(name: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<&str> = name.split('_').collect();
    matches!(
        words[..],
        [.., "date" | "day", "key" | "id" | "sk"] | [.., "datekey" | "dateid"]
    )
}

fn has_word(name: &str, word: &str) -> bool {
    name.to_lowercase()
        .split(['_', ' '])
        .any(|part| part.starts_with(word))
}
