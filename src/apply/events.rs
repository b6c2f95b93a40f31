//! The progress of an operation, as it is passed to the command line or another caller.

use std::sync::Arc;

use crate::error::Remark;
use crate::name::ModelName;
use crate::time::Interval;

/// What happens on the way, for whoever is watching.
#[derive(Clone, Debug)]
pub enum Event {
    Remark(Remark),
    /// The work begins, with this many batches to compute.
    Started {
        batches: u64,
    },
    Building {
        model: ModelName,
    },
    /// `interval` is given for an incremental model.
    Built {
        model: ModelName,
        interval: Option<Interval>,
        rows: u64,
        seconds: f64,
    },
    /// It is due, and nothing that it reads has changed.
    Unchanged {
        model: ModelName,
    },
    /// The model's work has ended, well or not.
    Ended {
        model: ModelName,
    },
    Finished,
}

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;
