//! Aggregates and window frames that DataFusion lacks, or computes otherwise than the dialects do.

pub mod frame_lists;
pub mod frames;
pub mod list_statistics;
pub mod plain;
pub mod reductions;
pub mod sum;
