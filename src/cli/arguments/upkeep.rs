//! The flags of the commands that look after the state and the warehouse.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::ReportArgs;
use crate::name::{EnvName, ModelName};

#[derive(Args)]
pub struct InfoArgs {
    /// Leave the state alone
    #[arg(long)]
    pub skip_connection: bool,
    /// Show the limits on memory and threads too
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct InvalidateArgs {
    /// Any but prod
    pub environment: EnvName,
    /// Remove it at once, rather than with the next janitor
    #[arg(short, long)]
    pub sync: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct JanitorArgs {
    /// Keep no past: remove all that no environment uses now
    #[arg(long)]
    pub ignore_ttl: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct DestroyArgs {
    /// Do not ask
    #[arg(short, long, aliases = ["auto-apply", "no-confirm"])]
    pub yes: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// Count what the damaged files held as missing, so that the next run builds it again
    #[arg(long)]
    pub repair: bool,
    /// Do not ask before repairing
    #[arg(short, long, aliases = ["auto-apply", "no-confirm"], requires = "repair")]
    pub yes: bool,
    /// Also take the damaged files out of these models, whose rows cannot be built again
    #[arg(long, value_name = "MODEL", requires = "repair")]
    pub allow_destructive_model: Vec<ModelName>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Subcommand)]
pub enum State {
    /// Write the state, without any rows, to a JSON file
    Export {
        /// The file to write
        #[arg(short, long, value_name = "FILE")]
        output_file: PathBuf,
        /// Only this environment, with no history
        #[arg(long, conflicts_with = "local")]
        environment: Vec<EnvName>,
        /// The snapshots of the local files instead; this cannot be imported
        #[arg(long)]
        local: bool,
        /// Do not ask before overwriting the file
        #[arg(long)]
        no_confirm: bool,
        #[command(flatten)]
        report: ReportArgs,
    },
    /// Take in the environments of an exported state
    Import {
        /// The file to read
        #[arg(short, long, value_name = "FILE")]
        input_file: PathBuf,
        /// Become that state, rather than adding its environments to this one
        #[arg(long)]
        replace: bool,
        /// Do not ask before changing a state that exists
        #[arg(long)]
        no_confirm: bool,
        #[command(flatten)]
        report: ReportArgs,
    },
    /// Bring back a lost, damaged or outdated state from its copy in the warehouse
    Restore {
        #[command(flatten)]
        report: ReportArgs,
    },
    /// Start from another warehouse's state, reading its files in place and writing only to a local
    /// folder
    Clone {
        /// Its path or URL
        #[arg(value_name = "WAREHOUSE_URL")]
        warehouse: String,
        #[command(flatten)]
        report: ReportArgs,
    },
}

impl State {
    pub fn report(&self) -> ReportArgs {
        let (Self::Export { report, .. }
        | Self::Import { report, .. }
        | Self::Restore { report, .. }
        | Self::Clone { report, .. }) = self;
        *report
    }
}
