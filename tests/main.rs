//! Tests that drive the real binary.
#![allow(clippy::unwrap_used)]

mod api;
mod audits;
mod cases;
mod chains;
mod children;
mod clients;
mod conditions;
#[cfg(unix)]
mod connections;
mod damage;
mod fan_out;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod formats;
mod generated;
mod guards;
mod histories;
mod joined_keys;
mod large;
mod layers;
mod library;
#[cfg(unix)]
mod limits;
#[cfg(unix)]
mod manual;
mod notifications;
mod output;
mod over_time;
mod ownership;
mod parquet_files;
mod processes;
mod project;
#[cfg(unix)]
mod python;
mod rolling_joins;
mod row_order;
#[cfg(target_os = "linux")]
mod s3;
mod s3_listings;
#[cfg(target_os = "linux")]
mod s3_server;
mod server;
mod settings;
mod unattended;
