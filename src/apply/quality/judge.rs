//! From a check's number, and its earlier ones, to an outcome.

use jiff::SignedDuration;

use crate::model::{Check, CheckBasis, CheckMetric, Threshold};
use crate::snapshot::CheckOutcome;

const VALUES_TO_LEARN_FROM: usize = 5;
/// Of the mean. Without it, the least step away from a constant history would be an anomaly.
const LEAST_DEVIATION: f64 = 0.01;

/// With what was found, in words. `earlier` is oldest first.
pub fn judge(check: &Check, value: Option<f64>, earlier: &[f64]) -> (CheckOutcome, String) {
    let failure = if check.warn_only {
        CheckOutcome::Warn
    } else {
        CheckOutcome::Fail
    };
    let Some(value) = value else {
        return (failure, "there are no values to measure".to_owned());
    };
    let found = format!("found {}", shown(&check.metric, value));
    let Some((number, comparison)) = compared(check, value, earlier) else {
        return (
            CheckOutcome::Pass,
            format!("{found}, with too few earlier values to compare it with"),
        );
    };
    let holds =
        |threshold: &Option<Threshold>| threshold.as_ref().map(|threshold| threshold.holds(number));
    let outcome = match (
        holds(&check.expected),
        holds(&check.fail_when),
        holds(&check.warn_when),
    ) {
        (Some(false), ..) | (_, Some(true), _) => failure,
        (.., Some(true)) => CheckOutcome::Warn,
        _ => CheckOutcome::Pass,
    };
    (outcome, found + &comparison)
}

/// The number that the thresholds are about, and how it came about.
fn compared(check: &Check, value: f64, earlier: &[f64]) -> Option<(f64, String)> {
    let count = earlier.len() as f64;
    let mean = earlier.iter().sum::<f64>() / count;
    let ratio = |part: f64, whole: f64| if part == 0.0 { 0.0 } else { part / whole.abs() };
    let [last_shown, mean_shown] =
        [*earlier.last().unwrap_or(&value), mean].map(|number| shown(&check.metric, number));
    Some(match (check.basis, earlier.last()) {
        (CheckBasis::Value, _) => (value, String::new()),
        (_, None) => return None,
        (CheckBasis::Change, Some(last)) => (value - last, format!(" after {last_shown}")),
        (CheckBasis::PercentChange, Some(last)) => {
            let change = ratio(100.0 * (value - last), *last);
            (
                change,
                format!(" after {last_shown}, a change of {change:+.1}%"),
            )
        }
        (CheckBasis::ShareOfAverage, _) => {
            let share = 100.0 + ratio(100.0 * (value - mean), mean);
            (
                share,
                format!(", which is {share:.1}% of the mean of {mean_shown}"),
            )
        }
        (CheckBasis::Anomaly, _) if earlier.len() < VALUES_TO_LEARN_FROM => return None,
        (CheckBasis::Anomaly, _) => {
            let variance = earlier
                .iter()
                .map(|number| (number - mean).powi(2))
                .sum::<f64>()
                / (count - 1.0);
            let distance = ratio(
                (value - mean).abs(),
                variance.sqrt().max(mean.abs() * LEAST_DEVIATION),
            );
            (
                distance,
                format!(", {distance:.1} standard deviations from the mean of {mean_shown}"),
            )
        }
    })
}

fn shown(metric: &CheckMetric, number: f64) -> String {
    let rounded = if (1.0..1e12).contains(&number.abs()) {
        (number * 1e4).round() / 1e4
    } else {
        number
    };
    match metric {
        CheckMetric::Freshness { .. } => {
            format!("an age of {:#}", SignedDuration::from_secs(number as i64))
        }
        CheckMetric::FailedRows { .. } if number == 1.0 => "1 row".to_owned(),
        CheckMetric::FailedRows { .. } => format!("{rounded} rows"),
        _ if metric.is_percent() => format!("{rounded}%"),
        _ => rounded.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::CheckOutcome::{Fail, Pass};
    use super::*;

    #[test]
    fn a_number_is_judged_by_those_before_it() {
        let anomaly = "anomaly detection for row_count";
        let growing = [100.0, 110.0, 120.0, 130.0, 140.0];
        for (rule, earlier, value, outcome) in [
            (anomaly, &growing[..], 150.0, Pass),
            (anomaly, &growing, 170.0, Fail),
            (anomaly, &growing, 0.0, Fail),
            (anomaly, &growing[..4], 0.0, Pass),
            (anomaly, &[100.0; 5], 102.0, Pass),
            (anomaly, &[100.0; 5], 104.0, Fail),
            (anomaly, &[0.0; 5], 0.0, Pass),
            (anomaly, &[0.0; 5], 1.0, Fail),
            ("change for row_count >= -30%", &[10.0], 7.0, Pass),
            ("change for row_count >= -30%", &[10.0], 6.0, Fail),
            ("change for row_count < 50%", &[0.0], 1.0, Fail),
            ("change for sum(a) >= 0%", &[-10.0], -5.0, Pass),
            (
                "row_count >= 95% of historical_avg(row_count)",
                &growing,
                114.0,
                Pass,
            ),
            (
                "row_count >= 95% of historical_avg(row_count)",
                &growing,
                113.0,
                Fail,
            ),
        ] {
            let mut check = Check::of_rule(rule).unwrap();
            check.finish().unwrap();
            assert_eq!(
                judge(&check, Some(value), earlier).0,
                outcome,
                "{rule}: {value} after {earlier:?}"
            );
        }
    }
}
