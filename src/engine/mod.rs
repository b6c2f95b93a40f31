//! The only user of DataFusion.
#![allow(dead_code)]

mod binder;
mod error;
mod functions;
mod text;
