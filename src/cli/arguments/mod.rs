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
pub struct CommandLine {
    /// The project's folder [default: the current one]; give several to plan them as one
    #[arg(
        short,
        long,
        global = true,
        value_name = "PATH",
        help_heading = "Project"
    )]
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
    Init(InitArgs),
    /// Show what the local changes will do, build that, and switch an environment over
    Plan(Box<PlanArgs>),
    /// Build the intervals that are due, from the applied state
    Run(RunArgs),
    /// Show the intervals that are missing, and what each waits for
    CheckIntervals(CheckIntervalsArgs),
    /// Have runs pass over some models
    Pause(PauseArgs),
    /// Let runs build paused models again
    Resume(PauseArgs),
    /// Run a SQL query
    Fetchdf(FetchArgs),
    /// Run a semantic query
    Query(QueryArgs),
    /// Print the SQL that a semantic query means
    Transpile(TranspileArgs),
    /// Serve queries over HTTP and the Postgres protocol, and a web page
    Api(ApiArgs),
    /// Print a model's query with its variables filled in
    Render(RenderArgs),
    /// Run a model's query and print the rows, storing nothing
    Evaluate(EvaluateArgs),
    /// Run the unit tests
    Test(TestArgs),
    /// Write a unit test that expects what a model gives now
    CreateTest(CreateTestArgs),
    /// Check the models against the linter's rules
    Lint(LintArgs),
    /// Lay out the files of models and audits in one style
    Format(FormatArgs),
    /// List the tables that models read in external_models.yaml, with their columns
    CreateExternalModels(CreateExternalModelsArgs),
    /// Run the audits on the rows that are stored
    Audit(AuditArgs),
    /// Run the data quality checks and profiles
    Check(CheckArgs),
    /// Show how the local files differ from an environment
    Diff(DiffArgs),
    /// Compare a model's rows in two environments
    TableDiff(TableDiffArgs),
    /// Show what a model or a column is made from, and what is made from it
    Lineage(LineageArgs),
    /// Write the graph of the models as one HTML file
    Dag(DagArgs),
    /// List plans, runs and reverts, newest first, or show one
    History(HistoryArgs),
    /// Undo the last plan, computing nothing
    Revert(RevertArgs),
    /// List the environments
    Environments(ReportArgs),
    /// Print the directory that holds a model's files
    TableName(TableNameArgs),
    /// Describe the project, and check that its state opens
    Info(InfoArgs),
    /// Let an environment expire now
    Invalidate(InvalidateArgs),
    /// Remove expired environments, and the files that are past retention
    Janitor(JanitorArgs),
    /// Remove the state and every file that vulcan wrote
    Destroy(DestroyArgs),
    /// Check the state and every data file against their checksums
    Verify(VerifyArgs),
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
pub struct ReportArgs {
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

#[derive(Args, Clone)]
pub struct TimeArgs {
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

impl ReportArgs {
    pub fn is_json(self) -> bool {
        self.format == ReportFormat::Json
    }
}

impl From<TimeArgs> for Span {
    fn from(
        TimeArgs {
            start,
            end,
            execution_time,
        }: TimeArgs,
    ) -> Self {
        Self {
            start,
            end,
            execution_time,
        }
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
            Self::Init(InitArgs { report, .. })
            | Self::Run(RunArgs { report, .. })
            | Self::CheckIntervals(CheckIntervalsArgs { report, .. })
            | Self::Pause(PauseArgs { report, .. })
            | Self::Resume(PauseArgs { report, .. })
            | Self::Render(RenderArgs { report, .. })
            | Self::Test(TestArgs { report, .. })
            | Self::CreateTest(CreateTestArgs { report, .. })
            | Self::Lint(LintArgs { report, .. })
            | Self::Format(FormatArgs { report, .. })
            | Self::CreateExternalModels(CreateExternalModelsArgs { report, .. })
            | Self::Audit(AuditArgs { report, .. })
            | Self::Check(CheckArgs { report, .. })
            | Self::Diff(DiffArgs { report, .. })
            | Self::Lineage(LineageArgs { report, .. })
            | Self::Dag(DagArgs { report, .. })
            | Self::History(HistoryArgs { report, .. })
            | Self::Revert(RevertArgs { report, .. })
            | Self::Environments(report)
            | Self::TableName(TableNameArgs { report, .. })
            | Self::Info(InfoArgs { report, .. })
            | Self::Invalidate(InvalidateArgs { report, .. })
            | Self::Janitor(JanitorArgs { report, .. })
            | Self::Destroy(DestroyArgs { report, .. })
            | Self::Verify(VerifyArgs { report, .. }) => report.is_json(),
        }
    }
}
