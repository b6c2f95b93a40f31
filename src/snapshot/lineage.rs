//! Where a model's rows and columns come from.
//!
//! A trace's digest is a hash of the computation, with the digests of the parents' columns in place
//! of their names. So it reaches to the sources, and two equal digests mean equal values, whichever
//! edits lay between them.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hash::Digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// What decides which rows there are: filters, joins, grouping and the like.
    pub rows: Trace,
    /// One for each of the snapshot's columns.
    pub columns: Vec<Trace>,
    /// What puts the rows into another order than that of their sources. Only a reader that depends
    /// on the order takes it into its own digests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Digest>,
    /// Whether all digests are as this release traces them. If not, some are kept from an earlier
    /// one, to rebuild nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_current: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub digest: Digest,
    pub inputs: BTreeSet<InputColumn>,
    /// The value differs from build to build, as that of `random()` or `now()` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub volatile: bool,
    /// The value rests on an order that the query leaves open, as that of `row_number() OVER ()`
    /// does. Rows that were built stay right while the inputs are the same, but another build may
    /// give others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub arbitrary: bool,
    /// The value is that of an input, or a cast of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy: bool,
}

/// A column of a parent model or of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InputColumn(pub String, pub String);

impl fmt::Display for InputColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Lineage {
    pub fn new(rows: Trace, columns: Vec<Trace>) -> Self {
        Self {
            rows,
            columns,
            order: None,
            is_current: true,
        }
    }

    pub fn traces_mut(&mut self) -> impl Iterator<Item = &mut Trace> {
        self.columns.iter_mut().chain([&mut self.rows])
    }

    pub fn inputs(&self) -> BTreeSet<&InputColumn> {
        self.columns
            .iter()
            .chain([&self.rows])
            .flat_map(|trace| &trace.inputs)
            .collect()
    }
}

impl super::Snapshot {
    /// The digest that readers see. What is volatile is the same only within one build, so it is
    /// tied to this content.
    pub fn exported(&self, trace: &Trace) -> Digest {
        if !trace.volatile && !trace.arbitrary {
            return trace.digest;
        }
        crate::hash::Hasher::new("volatile")
            .digest(trace.digest)
            .digest(self.content_id())
            .finish()
    }

    pub fn exported_column(&self, name: &str) -> Option<Digest> {
        let index = self.columns.iter().position(|column| column.name == name)?;
        Some(self.exported(self.lineage.columns.get(index)?))
    }
}
