//! Runs a model's checks and profiles. What cannot be measured is a result too, and no failure.

mod checks;
mod judge;
mod profile;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use indexmap::IndexSet;
use sqlparser::ast::Query;

use crate::config::yaml::json_text;
use crate::engine::{Catalog, Engine, Sample};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Basis, Check, Measure, Measured, Metric};
use crate::name::EnvName;
use crate::snapshot::{CheckOutcome, CheckResult, Inspection, Manifest, OpId, Trend, Trends};
use crate::state::Reader;
use crate::time::Timestamp;

/// How many earlier values of a check are kept to judge the next one by.
const HISTORY: usize = 30;

pub struct Inspector<'a> {
    pub engine: &'a Engine,
    pub catalog: &'a dyn Catalog,
    pub table: Measured<'a>,
    pub manifest: &'a Manifest,
}

/// The values of aggregates, as text, by their SQL.
struct Scanned(HashMap<String, Result<Option<String>>>);

impl Inspector<'_> {
    /// What was found, and the model's trends with that.
    pub fn inspect(&self, reader: &Reader, env: &EnvName, op: OpId, at: Timestamp) -> Result<(Inspection, Trends)> {
        let environment = env.clone();
        let model = self.table.model.name.clone();
        let checks = &self.table.model.checks;
        let mut trends = reader.trends_of(env, &model)?.map(|trends| trends.checks).unwrap_or_default();
        let mut results = Vec::new();
        let measures: Vec<Result<Measure>> = checks.iter().map(|check| self.table.measure(check)).collect();
        let of_checks = measures.iter().flatten().flat_map(|measure| measure.aggregate.iter().chain(&measure.out_of));
        let scanned = self.scan(of_checks.cloned().chain(self.profile_aggregates()));
        let rows = self.rows_digest();
        for (check, measure) in checks.iter().zip(measures) {
            let before = trends.remove(&check.name).filter(|trend| trend.measure == measure_digest(check));
            let mut earlier: Vec<f64> = before
                .into_iter()
                .flat_map(|trend| trend.earlier.into_iter().chain(trend.value.filter(|_| trend.rows != rows)))
                .collect();
            earlier.drain(..earlier.len().saturating_sub(if check.basis == Basis::Value { 0 } else { HISTORY }));
            let result = self.check(check, measure, &scanned, &earlier);
            let measure = measure_digest(check);
            let outcome = result.outcome;
            let value = result.value;
            trends.insert(check.name.clone(), Trend { measure, rows, outcome, value, earlier });
            results.push(result);
        }
        let trends =
            Trends { environment: env.clone(), model: model.clone(), checked_as_of: self.engine.now, checks: trends };
        Ok((Inspection { op, environment, model, at, checks: results, profiles: self.profile(&scanned) }, trends))
    }

    fn check(&self, check: &Check, measure: Result<Measure>, scanned: &Scanned, earlier: &[f64]) -> CheckResult {
        let judged = measure.and_then(|measure| {
            let offenders = || measure.offenders.as_ref().map(|query| self.sample(query, check.samples)).transpose();
            let (number, counted) = match &measure.aggregate {
                Some(aggregate) => (scanned.number(aggregate)?, None),
                None => offenders().map(|rows| (rows.as_ref().map(|rows| rows.total as f64), rows))?,
            };
            let whole = measure.out_of.as_ref().map(|all| scanned.number(all)).transpose()?.flatten();
            let value = number.map(|number| match (&check.metric, whole) {
                (Metric::Freshness { .. }, _) => self.engine.now.as_duration().as_secs_f64() - number,
                (_, Some(whole)) => 100.0 * number / whole.max(1.0),
                _ => number,
            });
            let (outcome, message) = judge::judge(check, value, earlier);
            // The table is read a second time only for a check that has something to show.
            let shown = if outcome == CheckOutcome::Pass || check.samples == 0 {
                None
            } else {
                counted.or_else(|| offenders().ok()?)
            };
            Ok((outcome, value, message, shown))
        });
        let (outcome, value, message, shown) =
            judged.unwrap_or_else(|error| (CheckOutcome::Error, None, error.unplaced().to_string(), None));

        CheckResult {
            name: check.name.clone(),
            rule: check.rule.clone(),
            dimension: check.options.get("dimension").cloned(),
            outcome,
            value,
            message,
            samples: shown.unwrap_or_default().records(),
        }
    }

    /// In one pass over the table. If that fails each gets a pass of its own, so that a fault stays with its check.
    fn scan(&self, aggregates: impl Iterator<Item = String>) -> Scanned {
        let distinct: IndexSet<String> = aggregates.collect();
        let all: Vec<&str> = distinct.iter().map(String::as_str).collect();
        let row = |aggregates: &[&str]| Ok(self.sample(&self.table.scan(aggregates)?, 1)?.rows.concat());
        let values: Vec<Result<Option<String>>> = match (all.len() > 1).then(|| row(&all)) {
            Some(Ok(values)) => values.into_iter().map(Ok).collect(),
            _ => all.iter().map(|alone| row(&[alone]).map(|mut values| values.pop().flatten())).collect(),
        };
        Scanned(distinct.into_iter().zip(values).collect())
    }

    fn sample(&self, query: &Query, size: usize) -> Result<Sample> {
        let run = || self.engine.query(query, self.table.model.dialect, self.catalog)?.sample(size);
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(Error::bug("the engine panicked")))
    }

    fn rows_digest(&self) -> Digest {
        let mut hasher = Hasher::new("rows");
        hasher.digest(self.manifest.files_digest());
        for edge in self.manifest.done.iter().flat_map(|range| [range.start(), range.end()]) {
            hasher.text(edge.as_microsecond().to_string());
        }
        hasher.finish()
    }
}

impl Scanned {
    fn text(&self, aggregate: &str) -> Result<Option<String>> {
        self.0.get(aggregate).cloned().unwrap_or_else(|| Err(Error::bug("an aggregate was not computed")))
    }

    fn number(&self, aggregate: &str) -> Result<Option<f64>> {
        let number = |text: String| {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| Error::invalid(format!("the result is {text}, which no threshold can judge")))
        };
        self.text(aggregate)?.map(number).transpose()
    }
}

/// A check's history is dropped when this moves.
fn measure_digest(check: &Check) -> Digest {
    Hasher::new("measure").text(json_text(&serde_json::json!([check.metric, check.filters]))).finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Comparison, Criterion, Threshold};

    #[test]
    fn the_digest_of_a_measure_never_moves() {
        let rules = [
            "row_count",
            "missing_count(a)",
            "duplicate_percent(a, b)",
            "avg(a)",
            "percentile(a, 0.95)",
            "freshness(a)",
            "failed rows",
        ];
        let mut checks = Vec::from(rules.map(|rule| Check::of_rule(rule).unwrap()));
        let valid = vec![
            Criterion::AtLeast("1".into()),
            Criterion::AtMost("9".into()),
            Criterion::Length(Threshold::new(Comparison::Equal, 2.0)),
            Criterion::Not(Criterion::Matches("x".into()).into()),
        ];
        let missing = vec![Criterion::Among(vec!["NA".into()])];
        let metric = Metric::Invalid { column: "a".into(), percent: false, missing, valid };
        checks.push(Check { metric, filters: vec!["b > 0".into()], ..checks[0].clone() });
        let mut all = Hasher::new("all");
        for check in checks.iter() {
            all.digest(measure_digest(check));
        }
        assert_eq!(all.finish().to_string(), "e6a83edc3d0619050a6e916800dc5f65");
    }
}
