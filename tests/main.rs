//! Tests that drive the real binary.
#![allow(clippy::unwrap_used)]

mod audits;
mod cases;
mod files;
mod histories;
mod layers;
mod notifications;
mod output;
mod processes;
mod project;
mod unattended;
