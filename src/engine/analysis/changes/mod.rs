//! Finds the finished intervals that a change to their input makes stale (`docs/late-data.md`), and
//! marks them in the table's manifest. There are two ways in:
//!
//! - A source has changed: `sources` (`Conditions::follow_sources`). `listing` compares its files
//!   with what `recording` noted at the last build. `source_readers` tells which intervals read a
//!   file, and `rewrites` judges one that was written over.
//! - A parent has changed: `impact` (`Conditions::follow_parent`).
//!
//! Both take the rows that came and went (`delta`), and hold them against the conditions of each
//! interval. Where no condition can be followed, `differing` runs the query before and after.
//! `keys` tells whether a change can take a key out of a merged table.

pub mod delta;
pub mod differing;
pub mod impact;
pub mod keys;
pub mod listing;
mod recording;
pub mod rewrites;
pub mod source_readers;
pub mod sources;
mod timed_files;

pub use differing::Differing;
pub use impact::ParentChange;
pub use sources::FileChanges;
