//! The flags of the commands that keep the data fresh.

use clap::Args;

use super::arguments::{Report, Window};
use crate::name::EnvName;

#[derive(Args)]
pub struct Run {
    /// [default: prod]
    pub environment: Option<EnvName>,
    #[command(flatten)]
    pub window: Window,
    /// Build only these models and their ancestors
    #[arg(long, alias = "select", value_name = "SELECTOR")]
    pub select_model: Vec<String>,
    /// Leave out the ancestors, and do not wait for them
    #[arg(long, requires = "select_model")]
    pub no_auto_upstream: bool,
    /// Take every whole interval without waiting for its cron
    #[arg(long)]
    pub ignore_cron: bool,
    /// Do not clean up afterwards
    #[arg(long)]
    pub skip_janitor: bool,
    /// Stop with this exit status if a plan or a revert changes the environment meanwhile
    #[arg(long, value_name = "CODE")]
    pub exit_on_env_update: Option<u8>,
    /// Stay up, and run whenever work is due
    #[arg(long, conflicts_with = "ignore_cron")]
    pub watch: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct CheckIntervals {
    /// [default: prod]
    pub environment: Option<EnvName>,
    #[command(flatten)]
    pub window: Window,
    /// Only these models and their ancestors
    #[arg(long, alias = "select", value_name = "SELECTOR")]
    pub select_model: Vec<String>,
    /// Do not ask the signals
    #[arg(long)]
    pub no_signals: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Pause {
    #[arg(required = true, value_name = "SELECTOR")]
    pub models: Vec<String>,
    /// [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    #[command(flatten)]
    pub report: Report,
}
