//! Reads the one line that is a check's rule, such as `change for avg(amount) between -10% and
//! 10%`.

use regex::{Regex, regex};

use super::check::{AGGREGATES, Check, CheckBasis, CheckMetric, Comparison, Threshold};
use crate::error::{Error, Result};

const DEFAULT_SAMPLES: usize = 5;
const ANOMALY_DEVIATIONS: f64 = 3.0;
const OTHER_METRICS: [&str; 10] = [
    "row_count",
    "missing_count",
    "missing_percent",
    "invalid_count",
    "invalid_percent",
    "duplicate_count",
    "duplicate_percent",
    "percentile",
    "median",
    "freshness",
];

fn rule_pattern() -> &'static Regex {
    regex!(
        r#"(?isx)^ (?: (?<change>change\s+for\s+) | (?<anomaly>anomaly\s+detection\s+for\s+) )?
        (?<metric>failed\s+rows|\w+) \s* (?: \( (?<arguments>(?:"[^"]*"|[^()"])*) \) )?
        (?<threshold>.*) $"#
    )
}

fn argument_pattern() -> &'static Regex {
    regex!(r#"(?:"[^"]*"|[^,"])+"#)
}

fn between_pattern() -> &'static Regex {
    regex!(r"^(not\s+)?between\s+(.+?)\s+and\s+(.+)$")
}

fn of_average_pattern() -> &'static Regex {
    regex!(r"(?i)^(.*%)\s*of\s+historical_avg\s*\((.*)\)\s*$")
}

fn age_pattern() -> &'static Regex {
    regex!(r"(\d+(?:\.\d+)?)\s*(weeks?|days?|hours?|minutes?|seconds?|w|d|h|m|s)\s*")
}

impl Check {
    /// A check with no options, named after its rule.
    pub fn of_rule(rule: &str) -> Result<Self> {
        let rule = rule.trim();
        let parts = rule_pattern().captures(rule).ok_or_else(|| {
            Error::invalid(format!("`{rule}` is not a rule"))
                .hint("write it as `missing_count(email) = 0`")
        })?;
        let is_anomaly = parts.name("anomaly").is_some();
        let arguments = parts.name("arguments").map(|found| found.as_str());
        let metric = match metric(&parts["metric"], arguments.unwrap_or_default()) {
            Err(_) if (is_anomaly || parts.name("change").is_some()) && arguments.is_none() => {
                metric("sum", &parts["metric"])?
            }
            other => other?,
        };
        let mut check = Self {
            name: rule.to_owned(),
            rule: rule.to_owned(),
            options: Default::default(),
            metric,
            basis: match parts.name("change") {
                Some(_) => CheckBasis::Change,
                None if is_anomaly => CheckBasis::Anomaly,
                None => CheckBasis::Value,
            },
            expected: None,
            fail_when: None,
            warn_when: None,
            warn_only: false,
            filters: Vec::new(),
            samples: DEFAULT_SAMPLES,
            file: String::new(),
            line: 0,
        };
        let mut threshold = parts["threshold"].trim();
        if let Some(found) = of_average_pattern()
            .captures(threshold)
            .filter(|_| check.basis == CheckBasis::Value)
        {
            if Self::of_rule(&found[2])?.metric != check.metric {
                return Err(Error::invalid(
                    "historical_avg takes the metric that the rule measures",
                ));
            }
            check.basis = CheckBasis::ShareOfAverage;
            threshold = found.get(1).map_or("", |share| share.as_str());
        }
        if !threshold.is_empty() {
            check.expected = Some(check.read_threshold(threshold)?);
        }
        Ok(check)
    }

    /// Reads `> 10`, `when between 1% and 5%` and the like. The first one says whether a change is
    /// in percent.
    pub fn read_threshold(&mut self, written: &str) -> Result<Threshold> {
        let lower = written
            .trim()
            .to_lowercase()
            .replace("!=", "<>")
            .replace("==", "=")
            .replace('−', "-");
        let text = lower.strip_prefix("when").unwrap_or(&lower).trim();
        if self.basis == CheckBasis::Change && text.contains('%') && !self.has_threshold() {
            self.basis = CheckBasis::PercentChange;
        }
        if let Some(found) = between_pattern().captures(text) {
            let low = self.number(&found[2])?;
            let high = self.number(&found[3])?;
            if low > high {
                return Err(Error::invalid(format!("no number is {text}"))
                    .hint("give the lower bound first"));
            }
            let bounds = vec![(Comparison::AtLeast, low), (Comparison::AtMost, high)];
            return Ok(Threshold {
                bounds,
                negated: found.get(1).is_some(),
            });
        }
        let found = Comparison::ALL
            .into_iter()
            .find_map(|known| Some((known, text.strip_prefix(known.symbol())?)));
        let (comparison, bound) = found.ok_or_else(|| {
            Error::invalid(format!("`{written}` is not a threshold"))
                .hint("write it as `> 10` or `between 1 and 5`")
        })?;
        Ok(Threshold::new(comparison, self.number(bound.trim())?))
    }

    /// Gives the threshold that goes without saying, once the options are read.
    pub fn finish(&mut self) -> Result<()> {
        if self.has_threshold() {
            return Ok(());
        }
        self.expected = Some(match (self.basis, &self.metric) {
            (CheckBasis::Anomaly, _) => Threshold::new(Comparison::AtMost, ANOMALY_DEVIATIONS),
            (CheckBasis::Value, CheckMetric::FailedRows { .. }) => {
                Threshold::new(Comparison::Equal, 0.0)
            }
            _ => {
                return Err(Error::invalid(format!("`{}` has no threshold", self.rule))
                    .hint("add one such as `= 0`, or the option `fail: when > 0`"));
            }
        });
        Ok(())
    }

    fn has_threshold(&self) -> bool {
        self.expected.is_some() || self.fail_when.is_some() || self.warn_when.is_some()
    }

    fn number(&self, text: &str) -> Result<f64> {
        let plain = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
        };
        let (number, wanted) = match (self.basis, &self.metric) {
            (CheckBasis::PercentChange | CheckBasis::ShareOfAverage, _) => (
                text.strip_suffix('%')
                    .and_then(plain)
                    .or(plain(text).filter(|zero| *zero == 0.0)),
                "a percentage",
            ),
            (CheckBasis::Value, CheckMetric::Freshness { .. }) => {
                (seconds(text), "an age such as 30m, 12h or 1d6h")
            }
            (CheckBasis::Value, metric) if metric.is_percent() => {
                (plain(text.trim_end_matches('%')), "a percentage")
            }
            _ => (plain(text), "a plain number such as 1000 or 0.5"),
        };
        number.ok_or_else(|| Error::invalid(format!("expected {wanted}, found `{text}`")))
    }
}

impl CheckMetric {
    pub fn is_percent(&self) -> bool {
        match self {
            Self::Missing { percent, .. }
            | Self::Invalid { percent, .. }
            | Self::Duplicates { percent, .. } => *percent,
            _ => false,
        }
    }
}

fn metric(name: &str, arguments: &str) -> Result<CheckMetric> {
    let name = name
        .to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let arguments = split_arguments(arguments);
    let percent = name.ends_with("_percent");
    let column = arguments.first().cloned().unwrap_or_default();

    Ok(match (name.as_str(), &arguments[..]) {
        ("row_count", []) => CheckMetric::RowCount,
        ("count", [all]) if all == "*" => CheckMetric::RowCount,
        ("failed rows", []) => CheckMetric::FailedRows { query: None },
        ("missing_count" | "missing_percent", [_]) => CheckMetric::Missing {
            column,
            percent,
            missing: Vec::new(),
        },
        ("invalid_count" | "invalid_percent", [_]) => CheckMetric::Invalid {
            column,
            percent,
            missing: Vec::new(),
            valid: Vec::new(),
        },
        ("duplicate_count" | "duplicate_percent", [_, ..]) => CheckMetric::Duplicates {
            columns: arguments,
            percent,
        },
        ("freshness", [_]) => CheckMetric::Freshness { column },
        ("median", [_]) => CheckMetric::Percentile {
            column,
            fraction: 0.5,
        },
        ("percentile", [_, rank]) => CheckMetric::Percentile {
            column,
            fraction: percentile_fraction(rank)?,
        },
        (_, [_]) if AGGREGATES.iter().any(|(known, _)| *known == name) => CheckMetric::Aggregate {
            function: name,
            column,
        },
        _ => return Err(metric_error(&name)),
    })
}

/// The arguments between the commas, without their quotes.
fn split_arguments(arguments: &str) -> Vec<String> {
    let unquoted = |text: &str| match text
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => text.to_owned(),
    };
    argument_pattern()
        .find_iter(arguments.trim())
        .map(|one| unquoted(one.as_str().trim()))
        .collect()
}

fn percentile_fraction(rank: &str) -> Result<f64> {
    match rank.parse::<f64>() {
        Ok(rank) if (0.0..1.0).contains(&rank) => Ok(rank),
        Ok(rank) if (1.0..=100.0).contains(&rank) => Ok(rank / 100.0),
        _ => Err(Error::invalid("a percentile is given as 95 or as 0.95")),
    }
}

/// For a metric that is unknown, or has the wrong arguments.
fn metric_error(name: &str) -> Error {
    let known = || {
        OTHER_METRICS
            .into_iter()
            .chain(AGGREGATES.map(|(name, _)| name))
            .chain(["failed rows"])
    };
    if !known().any(|known| known == name) {
        return Error::invalid(format!("there is no metric `{name}`")).suggest(name, known());
    }
    let usage = match name {
        "row_count" | "failed rows" => "",
        "percentile" => "(column, 95)",
        _ => "(column)",
    };
    Error::invalid(format!("`{name}` is written as {name}{usage}"))
}

fn seconds(text: &str) -> Option<f64> {
    let part = |found: regex::Captures| {
        let units = [
            ('w', 604_800.0),
            ('d', 86_400.0),
            ('h', 3600.0),
            ('m', 60.0),
            ('s', 1.0),
        ];
        let (_, unit) = units
            .into_iter()
            .find(|(letter, _)| found[2].starts_with(*letter))?;
        Some(found[1].parse::<f64>().ok()? * unit)
    };
    let is_whole = !text.is_empty() && age_pattern().replace_all(text, "").is_empty();
    age_pattern()
        .captures_iter(text)
        .map(part)
        .sum::<Option<f64>>()
        .filter(|sum| is_whole && sum.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_accepts_the_numbers_that_it_names() {
        for (rule, basis, accepted, refused) in [
            ("row_count>=10", CheckBasis::Value, 10.0, 9.0),
            ("ROW_COUNT != 0", CheckBasis::Value, 1.0, 0.0),
            (
                "avg(\"net (EUR)\") not between -1 and 1e3",
                CheckBasis::Value,
                1001.0,
                1000.0,
            ),
            ("missing_percent(a) < 5 %", CheckBasis::Value, 4.9, 5.0),
            (
                "freshness(at) < 1d12h",
                CheckBasis::Value,
                129_599.0,
                129_600.0,
            ),
            (
                "freshness(at) <= 90 minutes",
                CheckBasis::Value,
                5400.0,
                5401.0,
            ),
            (
                "change for row_count between -10% and 10%",
                CheckBasis::PercentChange,
                -10.0,
                11.0,
            ),
            ("change for sum(a) > -5", CheckBasis::Change, 0.0, -5.0),
            (
                "row_count >= 95% of historical_avg(row_count)",
                CheckBasis::ShareOfAverage,
                95.0,
                94.0,
            ),
        ] {
            let check = Check::of_rule(rule).unwrap();
            let expected = check.expected.unwrap();
            assert_eq!(
                (
                    check.basis,
                    expected.holds(accepted),
                    expected.holds(refused)
                ),
                (basis, true, false),
                "{rule}"
            );
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for rule in [
            "row_count > 1,000",
            "row_count > 5%",
            "row_count > nan",
            "row_count between 5 and 1",
            "freshness(at) < 5",
            "freshness(at) < 1 month",
            "change for row_count between -5 and 5%",
            "sum(a, b) > 0",
            "percentile(a, 101) > 0",
            "row_count >= 95% of historical_avg(sum(a))",
            "",
        ] {
            assert!(Check::of_rule(rule).is_err(), "{rule}");
        }
    }
}
