//! The flags of the commands that keep the data fresh, and watch over it.

use clap::Args;

use super::{ReportArgs, TimeArgs};
use crate::name::EnvName;
use crate::time::TimeSpec;

#[derive(Args)]
pub struct RunArgs {
    /// The environment [default: prod]
    pub environment: Option<EnvName>,
    #[command(flatten)]
    pub window: TimeArgs,
    /// Build only these models and their ancestors
    #[arg(long, alias = "select", value_name = "SELECTOR")]
    pub select_model: Vec<String>,
    /// Leave out the ancestors, and do not wait for them
    #[arg(long, requires = "select_model")]
    pub no_auto_upstream: bool,
    /// Take every whole interval without waiting for its cron
    #[arg(long)]
    pub ignore_cron: bool,
    /// Build these models now, whether they are due or not
    #[arg(long, value_name = "SELECTOR", conflicts_with = "watch")]
    pub force: Vec<String>,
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
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct CheckIntervalsArgs {
    /// The environment [default: prod]
    pub environment: Option<EnvName>,
    #[command(flatten)]
    pub window: TimeArgs,
    /// Only these models and their ancestors
    #[arg(long, alias = "select", value_name = "SELECTOR")]
    pub select_model: Vec<String>,
    /// Do not ask the signals
    #[arg(long)]
    pub no_signals: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct PauseArgs {
    /// The models
    #[arg(required = true, value_name = "SELECTOR")]
    pub models: Vec<String>,
    /// The environment [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct HistoryArgs {
    /// The operation to show
    #[arg(conflicts_with_all = ["env", "limit"])]
    pub id: Option<u64>,
    /// Only those of this environment
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// How many to list [default: 50, or all as JSON]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct AuditArgs {
    /// Only the audits of these models
    #[arg(long, alias = "select-model", value_name = "SELECTOR")]
    pub model: Vec<String>,
    /// The environment [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    #[command(flatten)]
    pub window: TimeArgs,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Only the checks of these models, or one as MODEL.CHECK
    #[arg(long, aliases = ["select-model", "model"], value_name = "SELECTOR")]
    pub select: Vec<String>,
    /// The environment [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// The time that checks take to be now
    #[arg(long, value_name = "TIME")]
    pub execution_time: Option<TimeSpec>,
    /// List the checks that pass too
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
    #[command(flatten)]
    pub report: ReportArgs,
}
