//! Changes as data: the rows that a change removed and added, held against what each interval of a reader read.

mod aggregates;
mod bounds;
mod calendars;
mod columns;
mod conditions;
mod counts;
mod delta;
mod differing;
mod earlier_input;
mod extracts;
mod horizons;
mod impact;
mod key_sets;
mod keys;
mod listing;
mod look_ups;
mod losses;
mod merged;
mod outline;
mod pushdown;
mod rewrites;
mod shortfall;
mod sizes;
mod sources;
mod watermarks;

pub use aggregates::definition;
pub use conditions::Conditions;
pub use differing::Differing;
pub use earlier_input::EarlierInput;
pub use impact::ParentChange;
pub use key_sets::Blobs;
pub use merged::Grouping;
pub use outline::{Input, Models};
pub use sizes::Sizes;
pub use sources::FileChanges;
