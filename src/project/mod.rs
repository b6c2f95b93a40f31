//! From a folder to a `Project`: the definitions, their graph, and each model typed against its
//! parents.
//!
//! Faults are gathered on the way, so that one command reports them all.

#[cfg(test)]
mod fuzz;
mod graph;
mod load;
#[cfg(test)]
mod pinned;
mod renames;
mod selector;
mod statements;
mod typing;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
pub use graph::{in_order, tables_of};
use indexmap::IndexMap;
pub use load::{Definitions, external_entries};
pub use renames::{Renames, Succession};
pub use selector::Selection;
pub use statements::{Hook, Stage, hook_statements, model_statements};
pub use typing::known_columns::{self, KnownColumns};
pub use typing::plain_tables::columns_after;

use crate::hash::Digest;
use crate::name::ModelName;
use crate::semantic::Semantics;
use crate::snapshot::{AppliedSettings, Snapshot};

pub struct Project {
    /// Parents first.
    pub snapshots: IndexMap<ModelName, Arc<Snapshot>>,
    pub seeds: HashMap<Digest, Bytes>,
    pub settings: AppliedSettings,
    pub semantics: Arc<Semantics>,
    pub renames: Renames,
}
