//! A check measures one number on a model's rows, and says whether that number is acceptable. It
//! never blocks.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::sql::Fragment;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// Unique within its model.
    pub name: String,
    /// As written, such as `row_count > 100`.
    pub rule: String,
    /// Every option as text. With the name and the rule they are the definition; the other fields
    /// follow from them.
    pub options: BTreeMap<String, String>,
    pub metric: CheckMetric,
    pub basis: CheckBasis,
    /// What the rule asks of the number.
    pub expected: Option<Threshold>,
    pub fail_when: Option<Threshold>,
    pub warn_when: Option<Threshold>,
    /// Makes a warning of each failure.
    pub warn_only: bool,
    /// SQL conditions. Only the rows that meet them all are measured.
    pub filters: Vec<String>,
    /// How many offending rows are kept.
    pub samples: usize,
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckMetric {
    RowCount,
    /// NULLs, and the values that `missing` describes.
    Missing {
        column: String,
        percent: bool,
        missing: Vec<Criterion>,
    },
    /// Values that are not missing, and do not meet all of `valid`.
    Invalid {
        column: String,
        percent: bool,
        missing: Vec<Criterion>,
        valid: Vec<Criterion>,
    },
    /// The values that occur more than once.
    Duplicates {
        columns: Vec<String>,
        percent: bool,
    },
    /// `function` is one of `AGGREGATES`.
    Aggregate {
        function: String,
        column: String,
    },
    Percentile {
        column: String,
        fraction: f64,
    },
    /// The seconds from the column's latest value to the execution time.
    Freshness {
        column: String,
    },
    /// The rows of `query`. Without one, the rows that meet the filters.
    FailedRows {
        query: Option<String>,
    },
}

/// Each with its SQL, where `#` stands for the column.
pub const AGGREGATES: [(&str, &str); 15] = [
    ("count", "count(#)"),
    ("distinct_count", "count(DISTINCT #)"),
    ("min", "min(#)"),
    ("max", "max(#)"),
    ("sum", "sum(#)"),
    ("avg", "avg(#)"),
    ("stddev", "stddev_samp(#)"),
    ("stddev_samp", "stddev_samp(#)"),
    ("stddev_pop", "stddev_pop(#)"),
    ("variance", "var_samp(#)"),
    ("var_samp", "var_samp(#)"),
    ("var_pop", "var_pop(#)"),
    ("min_length", "min(length(CAST(# AS TEXT)))"),
    ("max_length", "max(length(CAST(# AS TEXT)))"),
    ("avg_length", "avg(length(CAST(# AS TEXT)))"),
];

/// Something that a value is, or is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Criterion {
    Among(Vec<String>),
    AtLeast(String),
    AtMost(String),
    Length(Threshold),
    Matches(String),
    Not(Box<Criterion>),
}

/// What the thresholds are compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckBasis {
    Value,
    /// The value less the one before.
    Change,
    PercentChange,
    /// The value as a percentage of the mean of the earlier ones.
    ShareOfAverage,
    /// Its distance from that mean, in standard deviations.
    Anomaly,
}

/// The numbers that meet all the bounds, or with `negated` all the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threshold {
    pub bounds: Vec<(Comparison, f64)>,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    AtMost,
    AtLeast,
    Unequal,
    Below,
    Above,
    Equal,
}

impl Comparison {
    /// No symbol is the start of a later one.
    pub const ALL: [Self; 6] = [
        Self::AtMost,
        Self::AtLeast,
        Self::Unequal,
        Self::Below,
        Self::Above,
        Self::Equal,
    ];

    pub fn symbol(self) -> &'static str {
        match self {
            Self::AtMost => "<=",
            Self::AtLeast => ">=",
            Self::Unequal => "<>",
            Self::Below => "<",
            Self::Above => ">",
            Self::Equal => "=",
        }
    }
}

impl Threshold {
    pub fn new(comparison: Comparison, bound: f64) -> Self {
        Self {
            bounds: vec![(comparison, bound)],
            negated: false,
        }
    }

    pub fn holds(&self, number: f64) -> bool {
        let meets = |&(comparison, bound): &(Comparison, f64)| match comparison {
            Comparison::AtMost => number <= bound,
            Comparison::AtLeast => number >= bound,
            Comparison::Unequal => number != bound,
            Comparison::Below => number < bound,
            Comparison::Above => number > bound,
            Comparison::Equal => number == bound,
        };
        self.bounds.iter().all(meets) != self.negated
    }
}

impl Check {
    /// The SQL that the user wrote, with `${name}` as the variable `@{name}`.
    pub fn sql(&self) -> Vec<Fragment> {
        self.filters
            .iter()
            .chain(self.query())
            .map(|sql| Self::fragment(sql))
            .collect()
    }

    pub(super) fn fragment(sql: &str) -> Fragment {
        Fragment::whole("", &sql.replace("${", "@{"))
    }

    pub fn query(&self) -> Option<&String> {
        if let CheckMetric::FailedRows { query } = &self.metric {
            query.as_ref()
        } else {
            None
        }
    }

    pub fn heading(&self) -> String {
        if self.name == self.rule {
            format!("check {}", self.rule)
        } else {
            format!("check {}: {}", self.name, self.rule)
        }
    }

    /// Whether it is the same check, wherever it is written.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.rule, &self.options) == (&other.name, &other.rule, &other.options)
    }

    /// Says that the error arose in this check.
    pub fn locate(&self, error: Error) -> Error {
        error
            .unplaced()
            .context(format_args!("check `{}`", self.name))
            .at_line(self.line)
            .in_file(&self.file, "")
    }
}

/// The definition, for diffs.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.heading())?;
        self.options.iter().try_for_each(|(name, text)| {
            writeln!(f, "  {name}: {}", text.trim().replace('\n', "\n    "))
        })
    }
}
