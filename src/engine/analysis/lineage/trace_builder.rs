//! Combines traces and plain text into a new trace.

use std::collections::BTreeSet;

use crate::hash::{Digest, Hasher};
use crate::snapshot::{InputColumn, Trace};

pub struct TraceBuilder {
    pub hasher: Hasher,
    inputs: BTreeSet<InputColumn>,
    volatile: bool,
    pub arbitrary: bool,
}

impl TraceBuilder {
    pub fn new(what: &str) -> Self {
        Self {
            hasher: Hasher::new(what),
            inputs: BTreeSet::new(),
            volatile: false,
            arbitrary: false,
        }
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

    /// Adds the trace's digest without its inputs: lineage lists what decides the rows once, not
    /// under every column.
    pub fn digest_of(&mut self, trace: &Trace) -> &mut Self {
        self.hasher.digest(trace.digest);
        self
    }

    pub fn in_order(&mut self, order: Option<Digest>) -> &mut Self {
        self.hasher.field("order", order);
        self
    }

    pub fn extend(&mut self, traces: &[Trace]) -> &mut Self {
        self.text(traces.len());
        for trace in traces {
            self.add(trace);
        }
        self
    }

    /// As `extend`, for traces whose order means nothing, such as the keys of a `GROUP BY`.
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
