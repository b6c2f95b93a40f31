//! Runs a model's checks and profiles. A check that cannot be measured gets the outcome `error`,
//! and stops nothing.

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
use crate::model::{Check, CheckBasis, CheckMetric, CheckSql, Measured};
use crate::name::EnvName;
use crate::snapshot::{CheckOutcome, CheckResult, Inspection, Manifest, OpId, Trend, Trends};
use crate::state::StateReader;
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
struct AggregateValues(HashMap<String, Result<Option<String>>>);

impl Inspector<'_> {
    /// What was found, and the model's trends with that.
    pub fn inspect(
        &self,
        reader: &StateReader,
        env: &EnvName,
        op: OpId,
        at: Timestamp,
    ) -> Result<(Inspection, Trends)> {
        let environment = env.clone();
        let model = self.table.model.name.clone();
        let checks = &self.table.model.checks;
        let mut trends = reader
            .trends_of(env, &model)?
            .map(|trends| trends.checks)
            .unwrap_or_default();
        let mut results = Vec::new();
        let measures: Vec<Result<CheckSql>> = checks
            .iter()
            .map(|check| self.table.measure(check))
            .collect();
        let of_checks = measures
            .iter()
            .flatten()
            .flat_map(|measure| measure.aggregate.iter().chain(&measure.out_of));
        let scanned = self.scan(of_checks.cloned().chain(self.profile_aggregates()));
        let rows = self.rows_digest();
        for (check, measure) in checks.iter().zip(measures) {
            let earlier = earlier_values(check, trends.remove(&check.name), rows);
            let result = self.check(check, measure, &scanned, &earlier);
            let trend = Trend {
                measure: measure_digest(check),
                rows,
                outcome: result.outcome,
                value: result.value,
                earlier,
            };
            trends.insert(check.name.clone(), trend);
            results.push(result);
        }
        let trends = Trends {
            environment: env.clone(),
            model: model.clone(),
            checked_as_of: self.engine.now,
            checks: trends,
        };
        Ok((
            Inspection {
                op,
                environment,
                model,
                at,
                checks: results,
                profiles: self.profile(&scanned),
            },
            trends,
        ))
    }

    fn check(
        &self,
        check: &Check,
        measure: Result<CheckSql>,
        scanned: &AggregateValues,
        earlier: &[f64],
    ) -> CheckResult {
        let judged =
            measure.and_then(|measure| self.measure_and_judge(check, &measure, scanned, earlier));
        judged.unwrap_or_else(|error| {
            check_result(check, CheckOutcome::Error, error.unplaced().to_string())
        })
    }

    fn measure_and_judge(
        &self,
        check: &Check,
        measure: &CheckSql,
        scanned: &AggregateValues,
        earlier: &[f64],
    ) -> Result<CheckResult> {
        let read_offenders = || {
            measure
                .offenders
                .as_ref()
                .map(|query| self.sample(query, check.samples))
                .transpose()
        };
        let mut offenders = None;
        let number = match &measure.aggregate {
            Some(aggregate) => scanned.number(aggregate)?,
            None => {
                offenders = read_offenders()?;
                offenders.as_ref().map(|rows| rows.total as f64)
            }
        };
        let total = match &measure.out_of {
            Some(aggregate) => scanned.number(aggregate)?,
            None => None,
        };
        let value = number.map(|number| match (&check.metric, total) {
            (CheckMetric::Freshness { .. }, _) => {
                self.engine.now.as_duration().as_secs_f64() - number
            }
            (_, Some(total)) => 100.0 * number / total.max(1.0),
            _ => number,
        });
        let (outcome, message) = judge::judge(check, value, earlier);
        let mut result = CheckResult {
            value,
            ..check_result(check, outcome, message)
        };
        // The table is read a second time only for a check that has something to show.
        if outcome != CheckOutcome::Pass && check.samples > 0 {
            result.samples = offenders
                .or_else(|| read_offenders().ok()?)
                .unwrap_or_default()
                .records();
        }
        Ok(result)
    }

    /// In one pass over the table. If that fails each gets a pass of its own, so that a fault stays
    /// with its check.
    fn scan(&self, aggregates: impl Iterator<Item = String>) -> AggregateValues {
        let distinct: IndexSet<String> = aggregates.collect();
        let all: Vec<&str> = distinct.iter().map(String::as_str).collect();
        let row =
            |aggregates: &[&str]| Ok(self.sample(&self.table.scan(aggregates)?, 1)?.rows.concat());
        let values: Vec<Result<Option<String>>> = match (all.len() > 1).then(|| row(&all)) {
            Some(Ok(values)) => values.into_iter().map(Ok).collect(),
            _ => all
                .iter()
                .map(|alone| row(&[alone]).map(|mut values| values.pop().flatten()))
                .collect(),
        };
        AggregateValues(distinct.into_iter().zip(values).collect())
    }

    fn sample(&self, query: &Query, size: usize) -> Result<Sample> {
        let run = || {
            self.engine
                .query(query, self.table.model.dialect, self.catalog)?
                .sample(size)
        };
        catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(Error::bug("the engine panicked")))
    }

    fn rows_digest(&self) -> Digest {
        let mut hasher = Hasher::new("rows");
        hasher.digest(self.manifest.files_digest());
        for edge in self
            .manifest
            .done
            .iter()
            .flat_map(|range| [range.start(), range.end()])
        {
            hasher.text(edge.as_microsecond().to_string());
        }
        hasher.finish()
    }
}

impl AggregateValues {
    fn text(&self, aggregate: &str) -> Result<Option<String>> {
        self.0
            .get(aggregate)
            .cloned()
            .unwrap_or_else(|| Err(Error::bug("an aggregate was not computed")))
    }

    fn number(&self, aggregate: &str) -> Result<Option<f64>> {
        let number = |text: String| {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| {
                Error::invalid(format!(
                    "the result is {text}, which no threshold can judge"
                ))
            })
        };
        self.text(aggregate)?.map(number).transpose()
    }
}

/// A result with no value and no samples.
fn check_result(check: &Check, outcome: CheckOutcome, message: String) -> CheckResult {
    CheckResult {
        name: check.name.clone(),
        rule: check.rule.clone(),
        dimension: check.options.get("dimension").cloned(),
        outcome,
        value: None,
        message,
        samples: Vec::new(),
    }
}

/// The values to judge the check by, oldest first. The last value counts only if it was measured on
/// other `rows`.
fn earlier_values(check: &Check, trend: Option<Trend>, rows: Digest) -> Vec<f64> {
    let Some(trend) = trend else {
        return Vec::new();
    };
    if trend.measure != measure_digest(check) || check.basis == CheckBasis::Value {
        return Vec::new();
    }
    let mut earlier = trend.earlier;
    if trend.rows != rows {
        earlier.extend(trend.value);
    }
    earlier.drain(..earlier.len().saturating_sub(HISTORY));
    earlier
}

/// A check's history is dropped when this moves.
fn measure_digest(check: &Check) -> Digest {
    Hasher::new("measure")
        .text(json_text(&serde_json::json!([check.metric, check.filters])))
        .finish()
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
        let metric = CheckMetric::Invalid {
            column: "a".into(),
            percent: false,
            missing,
            valid,
        };
        checks.push(Check {
            metric,
            filters: vec!["b > 0".into()],
            ..checks[0].clone()
        });
        let mut all = Hasher::new("all");
        for check in checks.iter() {
            all.digest(measure_digest(check));
        }
        assert_eq!(all.finish().to_string(), "e6a83edc3d0619050a6e916800dc5f65");
    }
}
