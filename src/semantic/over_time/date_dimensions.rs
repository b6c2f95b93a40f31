//! Date dimensions: models that are joined by a time alone, and whose columns are therefore parts of that time.

use std::collections::BTreeSet;

use sqlparser::ast::{BinaryOperator, Expr};

use crate::semantic::expression::{Sql, as_reference, conjuncts, reference};
use crate::semantic::grouping::Grouping;
use crate::semantic::joins::Step;
use crate::semantic::{Grain, Layer};

/// A date with one of these in its name is not the row's own day.
const OTHER_DAYS: [&str; 13] =
    ["week", "month", "quarter", "year", "period", "start", "end", "first", "last", "prev", "prior", "next", "ago"];

/// A model and its column.
type Column = (String, String);

pub struct DateDimension<'a> {
    pub model: &'a str,
    /// The time or the key that leads to it.
    pub joined: Column,
    pub is_joined_by_key: bool,
    /// Its column that equals `joined`, unless the join rounds that.
    twin: Option<Column>,
    /// `None` if its rows stand for longer periods.
    pub day: Option<Column>,
}

impl DateDimension<'_> {
    /// Whether `time` is in it, or leads to it.
    pub fn is_of(&self, time: &Sql) -> bool {
        time.columns.contains(&self.joined) || time.models().any(|model| model == self.model)
    }

    /// A key does not say which time of its model it stands for.
    pub fn may_be_of(&self, time: &Sql) -> bool {
        self.is_of(time) || self.is_joined_by_key && time.models().any(|model| model == self.joined.0)
    }

    pub fn holds(&self, column: &Column) -> bool {
        column.0 == self.model || *column == self.joined
    }

    /// `sql` about the dimension's own rows, if it reads nothing else.
    pub fn own(&self, sql: &Sql) -> Option<Sql> {
        let sql = match &self.twin {
            Some(twin) => sql.with_column(&self.joined, twin),
            None => sql.clone(),
        };
        let is_own = sql.models().all(|model| model == self.model);
        is_own.then_some(sql)
    }
}

impl<'a> Layer<'a> {
    fn date_dimension(&self, step: &Step<'a>) -> Option<DateDimension<'a>> {
        let condition = self.read(step.defined.0, step.defined.1).ok().filter(|_| !step.fans_out())?;
        let [Expr::BinaryOp { left, op: BinaryOperator::Eq, right }] = conjuncts(&condition)[..] else { return None };
        let side = |model: &str| {
            [left, right].into_iter().find_map(|side| {
                let mut columns = self.row(side).ok()?.columns;
                let column = columns.pop_first().filter(|(own, _)| own == model && columns.is_empty())?;
                Some((column, side))
            })
        };
        let (joined, joined_side) = side(step.from)?;
        let (own, _) = side(step.to)?;
        let day = if self.holds_times(&own) {
            let period = self.rounded(joined_side).period;
            period.is_none_or(|period| period == Grain::Day.into()).then(|| own.clone())
        } else if is_date_key(&own.1) || is_date_key(&joined.1) {
            let mut times = self.columns_of(step.to).iter().filter(|column| column.of.is_temporal());
            let day = times.find(|column| !OTHER_DAYS.iter().any(|word| has_word(&column.name, word)));
            day.map(|column| (step.to.to_owned(), column.name.clone()))
        } else {
            return None;
        };
        let twin = (as_reference(left).is_some() && as_reference(right).is_some()).then_some(own);
        Some(DateDimension { model: step.to, is_joined_by_key: !self.holds_times(&joined), joined, twin, day })
    }

    /// Those that `owner` reaches, of which `read` holds a column, or the key.
    pub fn date_dimensions(&self, owner: &str, read: &[&Sql]) -> Vec<DateDimension<'a>> {
        let columns = || read.iter().flat_map(|sql| &sql.columns);
        let tree = self.tree(owner, columns().map(|(model, _)| model.as_str())).unwrap_or_default();
        let reached = self.model(owner).map(|(owner, _)| owner).into_iter().chain(tree.iter().map(|step| step.to));
        let others = reached.flat_map(|model| self.steps_from(model)).filter(|step| !tree.contains(step));
        let by_key = others
            .filter_map(|step| self.date_dimension(&step))
            .filter(|dimension| dimension.is_joined_by_key && columns().any(|column| *column == dimension.joined));
        tree.iter().filter_map(|step| self.date_dimension(step)).chain(by_key).collect()
    }
}

impl<'a> Grouping<'_, 'a> {
    fn rolling_owners(&self) -> BTreeSet<&str> {
        self.aggregates.iter().filter(|each| each.window.is_some()).map(|each| each.owner.as_str()).collect()
    }

    fn rolling_dimensions(&self, read: &[&Sql]) -> Vec<DateDimension<'a>> {
        self.rolling_owners().into_iter().flat_map(|owner| self.layer.date_dimensions(owner, read)).collect()
    }

    /// How many joins lie between the rolling measures and `time`, not counting one to a date dimension.
    pub fn distance(&self, time: &Sql) -> usize {
        let trees = self.rolling_owners().into_iter().filter_map(|owner| self.layer.tree(owner, time.models()).ok());
        trees.flatten().filter(|step| self.layer.date_dimension(step).is_none()).count()
    }

    /// Whether `time` only describes the day of a date dimension, as the start of its month does.
    pub fn is_part_of_a_day(&self, time: &Sql) -> bool {
        self.rolling_dimensions(&[time]).iter().any(|dimension| {
            let is_other = |column: &Column| column.0 == dimension.model && Some(column) != dimension.day.as_ref();
            dimension.day.is_some() && time.columns.iter().any(is_other)
        })
    }

    /// The columns among `others` that a date dimension's join puts on the same day as `time`.
    pub fn same_days(&self, time: &Sql, others: &Sql) -> Vec<Expr> {
        let dimensions = self.rolling_dimensions(&[time, others]).into_iter().filter(|each| !each.is_joined_by_key);
        let pairs = dimensions.filter_map(|dimension| Some((dimension.joined, dimension.day?)));
        let both_ways = pairs.flat_map(|(joined, day)| [(joined.clone(), day.clone()), (day, joined)]);
        let same = both_ways.filter(|(one, other)| time.columns.contains(one) && others.columns.contains(other));
        same.map(|(_, (model, name))| reference(&model, &name)).collect()
    }
}

/// Such as `DateKey` and `order_date_id`, but not `candidate_id`.
fn is_date_key(name: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<&str> = name.split('_').collect();
    matches!(words[..], [.., "date" | "day", "key" | "id" | "sk"] | [.., "datekey" | "dateid"])
}

fn has_word(name: &str, word: &str) -> bool {
    name.to_lowercase().split(['_', ' ']).any(|part| part.starts_with(word))
}
