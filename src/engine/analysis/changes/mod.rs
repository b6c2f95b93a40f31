//! Changes as data: the rows that a change removed and added, held against what each interval of a reader read.

pub mod delta;
pub mod differing;
pub mod impact;
pub mod keys;
pub mod listing;
mod recording;
pub mod rewrites;
pub mod source_readers;
pub mod sources;

pub use differing::Differing;
pub use impact::ParentChange;
pub use sources::FileChanges;
