//! Every command and flag. Their names are a promise: add, but never rename or remove.

mod planning;
mod reading;
mod running;
mod tools;
mod upkeep;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
pub use planning::*;
pub use reading::*;
pub use running::*;
pub use tools::*;
pub use upkeep::*;

use crate::time::TimeSpec;
use crate::workspace::Span;

#[derive(Parser)]
#[command(
    name = "vulcan",
    version,
    about = "Build, version, refresh and query data products from SQL models, with no warehouse"
)]
#[command(after_help = "Start with `vulcan init`, then `vulcan plan`.")]
pub struct Arguments {
    /// The project's folder [default: the current one]; give several to plan them as one
    #[arg(short, long, global = true, value_name = "PATH", help_heading = "Project")]
    pub paths: Vec<PathBuf>,
    /// The gateway to use, with its variables and its own state
    #[arg(long, global = true, value_name = "NAME", help_heading = "Project")]
    pub gateway: Option<String>,
    /// A file of environment variables [default: the project's .env]
    #[arg(long, global = true, value_name = "PATH", help_heading = "Project")]
    pub dotenv: Option<PathBuf>,
    /// Print no warnings or notices about the project
    #[arg(long, global = true, help_heading = "Project")]
    pub ignore_warnings: bool,
    /// Write a log to stderr; RUST_LOG chooses what is logged
    #[arg(long, global = true, help_heading = "Project")]
    pub debug: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Create a small working project
    Init(Init),
    /// Show what the local changes will do, build that, and switch an environment over
    Plan(Box<Plan>),
    /// Build the intervals that are due, from the applied state
    Run(Run),
    /// Show the intervals that are missing, and what each waits for
    CheckIntervals(CheckIntervals),
    /// Have runs pass over some models
    Pause(Pause),
    /// Let runs build paused models again
    Resume(Pause),
    /// Run a SQL query
    Fetchdf(Fetch),
    /// Run a semantic query
    Query(Query),
    /// Print the SQL that a semantic query means
    Transpile(Transpile),
    /// Serve queries over HTTP and the Postgres protocol, and a web page
    Api(Api),
    /// Print a model's query with its variables filled in
    Render(Render),
    /// Run a model's query and print the rows, storing nothing
    Evaluate(Evaluate),
    /// Run the unit tests
    Test(Test),
    /// Write a unit test that expects what a model gives now
    CreateTest(CreateTest),
    /// Check the models against the linter's rules
    Lint(Lint),
    /// Lay out the files of models and audits in one style
    Format(Format),
    /// List the tables that models read in external_models.yaml, with their columns
    CreateExternalModels(CreateExternalModels),
    /// Run the audits on the rows that are stored
    Audit(Audit),
    /// Run the data quality checks and profiles
    Check(Check),
    /// Show how the local files differ from an environment
    Diff(Diff),
    /// Compare a model's rows in two environments
    TableDiff(TableDiff),
    /// Show what a model or a column is made from, and what is made from it
    Lineage(Lineage),
    /// Write the graph of the models as one HTML file
    Dag(Dag),
    /// List plans, runs and reverts, newest first, or show one
    History(History),
    /// Undo the last plan, computing nothing
    Revert(Revert),
    /// List the environments
    Environments(Report),
    /// Print the directory that holds a model's files
    TableName(TableName),
    /// Describe the project, and check that its state opens
    Info(Info),
    /// Let an environment expire now
    Invalidate(Invalidate),
    /// Remove expired environments, and the files that are past retention
    Janitor(Janitor),
    /// Remove the state and every file that vulcan wrote
    Destroy(Destroy),
    /// Check the state and every data file against their checksums
    Verify(Verify),
    /// Export, import, restore or clone the state
    #[command(subcommand)]
    State(State),
    /// Print the script that completes commands and flags in a shell
    Completions {
        /// Load the script from its start-up file, as in: source <(vulcan completions bash)
        shell: clap_complete::Shell,
    },
}

#[derive(Args, Clone, Copy)]
pub struct Report {
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: ReportFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ReportFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ReviewFormat {
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RowFormat {
    // As `transpile` takes it, where it names the form of the query.
    #[value(alias = "sql")]
    Table,
    Csv,
    Json,
    Parquet,
}

#[derive(Args)]
pub struct Window {
    /// The first date or time, such as 2026-01-31 or '2 weeks ago'
    #[arg(short, long, value_name = "TIME")]
    start: Option<TimeSpec>,
    /// The last date, which is included, or the time to stop at
    #[arg(short, long, value_name = "TIME")]
    end: Option<TimeSpec>,
    /// The time that models take to be now
    #[arg(long, value_name = "TIME")]
    execution_time: Option<TimeSpec>,
}

impl Report {
    pub fn is_json(self) -> bool {
        self.format == ReportFormat::Json
    }
}

impl From<Window> for Span {
    fn from(Window { start, end, execution_time }: Window) -> Self {
        Self { start, end, execution_time }
    }
}

impl Command {
    /// Whether the command reports as JSON, a failure included. Rows are no report.
    pub fn wants_json(&self) -> bool {
        match self {
            Self::Fetchdf(_)
            | Self::Evaluate(_)
            | Self::Query(_)
            | Self::Transpile(_)
            | Self::Api(_)
            | Self::Completions { .. } => false,
            Self::Plan(plan) => plan.format == ReviewFormat::Json,
            Self::TableDiff(diff) => diff.format == ReviewFormat::Json,
            Self::State(state) => state.report().is_json(),
            Self::Init(Init { report, .. })
            | Self::Run(Run { report, .. })
            | Self::CheckIntervals(CheckIntervals { report, .. })
            | Self::Pause(Pause { report, .. })
            | Self::Resume(Pause { report, .. })
            | Self::Render(Render { report, .. })
            | Self::Test(Test { report, .. })
            | Self::CreateTest(CreateTest { report, .. })
            | Self::Lint(Lint { report, .. })
            | Self::Format(Format { report, .. })
            | Self::CreateExternalModels(CreateExternalModels { report, .. })
            | Self::Audit(Audit { report, .. })
            | Self::Check(Check { report, .. })
            | Self::Diff(Diff { report, .. })
            | Self::Lineage(Lineage { report, .. })
            | Self::Dag(Dag { report, .. })
            | Self::History(History { report, .. })
            | Self::Revert(Revert { report, .. })
            | Self::Environments(report)
            | Self::TableName(TableName { report, .. })
            | Self::Info(Info { report, .. })
            | Self::Invalidate(Invalidate { report, .. })
            | Self::Janitor(Janitor { report, .. })
            | Self::Destroy(Destroy { report, .. })
            | Self::Verify(Verify { report, .. }) => report.is_json(),
        }
    }
}
