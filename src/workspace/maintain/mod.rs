//! The commands that look after the state, the warehouse and the project's files.

mod authoring;
mod transfer;
mod upkeep;
pub mod verifying;
