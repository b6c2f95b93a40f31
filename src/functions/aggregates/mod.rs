//! Aggregates and window frames that DataFusion lacks, or computes otherwise than the dialects do.
//!
//! Many aggregates collect a list and then reduce it, with a kernel of `reductions.rs` or
//! `list_statistics.rs`.

pub mod frame_lists;
pub mod frames;
pub mod list_statistics;
pub mod plain;
pub mod reductions;
pub mod sum;
