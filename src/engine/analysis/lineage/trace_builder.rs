//! Combines traces and plain text into a new trace.

use std::collections::BTreeSet;

use super::trace;
use crate::hash::{Digest, Hasher};
use crate::snapshot::{Input, Trace};

/// A trace in the making.
pub struct Mix {
    pub hasher: Hasher,
    inputs: BTreeSet<Input>,
    volatile: bool,
    pub arbitrary: bool,
}

impl Mix {
    pub fn new(what: &str) -> Self {
        Self { hasher: Hasher::new(what), inputs: BTreeSet::new(), volatile: false, arbitrary: false }
    }

    pub fn text(&mut self, text: impl ToString) -> &mut Self {
        self.hasher.text(text.to_string());
        self
    }

    pub fn add(&mut self, trace: &Trace) -> &mut Self {
        self.hasher.digest(trace.digest);
        self.inputs.extend(trace.inputs.iter().cloned());
        self.arbitrary |= trace.arbitrary;
        self.volatile(trace.volatile)
    }

    /// The trace's digest alone: lineage lists what decides the rows once, not under every column.
    pub fn digest_of(&mut self, trace: &Trace) -> &mut Self {
        self.hasher.digest(trace.digest);
        self
    }

    pub fn in_order(&mut self, order: Option<Digest>) -> &mut Self {
        self.hasher.field("order", order);
        self
    }

    pub fn extend(&mut self, traces: &[Trace]) -> &mut Self {
        traces.iter().fold(self.text(traces.len()), Self::add)
    }

    /// For where order means nothing, so that reordering columns changes no rows.
    pub fn extend_unordered(&mut self, traces: &[Trace]) -> &mut Self {
        let mut sorted = traces.to_vec();
        sorted.sort_by_key(|trace| trace.digest);
        self.extend(&sorted)
    }

    pub fn volatile(&mut self, volatile: bool) -> &mut Self {
        self.volatile |= volatile;
        self
    }

    pub fn finish(&mut self) -> Trace {
        Trace {
            digest: self.hasher.finish(),
            inputs: std::mem::take(&mut self.inputs),
            volatile: self.volatile,
            arbitrary: self.arbitrary,
            is_copy: false,
        }
    }
}
