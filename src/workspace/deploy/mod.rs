//! The commands that change an environment's rows: plan, run and revert.

mod failed_plans;
pub mod history;
pub mod late_data;
mod left_out;
pub mod pending_work;
mod plan_project;
pub mod plan_request;
pub mod planning;
pub mod running;
mod scheduler;
mod signals;
