//! Tests that drive the real binary.
#![allow(clippy::unwrap_used)]

mod api;
mod audits;
mod cases;
mod fan_out;
mod files;
mod histories;
mod layers;
mod notifications;
mod output;
mod processes;
mod project;
#[cfg(unix)]
mod python;
mod server;
mod unattended;
