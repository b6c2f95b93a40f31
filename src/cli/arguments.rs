//! Every command and flag. Their names are a promise: add, but never rename or remove.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::run_arguments::{CheckIntervals, Pause, Run};
use super::serving::{Api, Query, Transpile};
use super::state::{State, Verify};
use super::tool_arguments::{CreateExternalModels, CreateTest, Format, Lint, Test};
use crate::name::{EnvName, ModelName};
use crate::sql::Dialect;
use crate::time::TimeSpec;
use crate::workspace::{AsOf, Span};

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
    /// Serve queries over HTTP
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

#[derive(Args)]
pub struct Init {
    /// The SQL dialect: duckdb, postgres or datafusion
    #[arg(default_value = "duckdb")]
    pub dialect: Dialect,
    /// What to put into the project
    #[arg(short, long, value_enum, default_value = "default")]
    pub template: Template,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Template {
    /// A seed, an incremental model, a full model and an audit
    Default,
    /// Only the config and the folders
    Empty,
}

#[derive(Args)]
pub struct Plan {
    /// [default: prod]
    pub environment: Option<EnvName>,
    /// Apply without asking
    #[arg(long)]
    pub auto_apply: bool,
    /// Never ask; without --auto-apply, nothing is applied
    #[arg(long)]
    pub no_prompts: bool,
    /// Show the plan with its steps, and change nothing
    #[arg(long)]
    pub explain: bool,
    /// Leave out the SQL diffs
    #[arg(long)]
    pub no_diff: bool,
    /// List every model, however many there are
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    pub format: ReviewFormat,
    #[command(flatten)]
    pub window: Window,
    /// Take only the changes to these models
    #[arg(long, value_name = "SELECTOR", help_heading = "What to change")]
    pub select_model: Vec<String>,
    /// Compute these models again, from --start to --end, with all that is built from them
    #[arg(short, long, value_name = "SELECTOR", help_heading = "What to change")]
    pub restate_model: Vec<String>,
    /// The environment that a new one starts from [default: prod]
    #[arg(long, value_name = "ENVIRONMENT", help_heading = "What to change")]
    pub create_from: Option<EnvName>,
    /// Ask whether each edit is breaking, instead of working it out
    #[arg(long, help_heading = "What to change")]
    pub no_auto_categorization: bool,
    /// Always so here: an environment has every model, at no cost
    #[arg(long, help_heading = "What to change")]
    pub include_unmodified: bool,
    /// Build only these models and their ancestors
    #[arg(long, value_name = "SELECTOR", help_heading = "What to build")]
    pub backfill_model: Vec<String>,
    /// Build nothing; the intervals stay missing
    #[arg(long, alias = "dry-run", conflicts_with_all = ["empty_backfill", "backfill_model", "run"], help_heading = "What to build")]
    pub skip_backfill: bool,
    /// Build nothing, and count the intervals as done
    #[arg(long, help_heading = "What to build")]
    pub empty_backfill: bool,
    /// Fail if a table would lose intervals that it has now
    #[arg(long, help_heading = "What to build")]
    pub no_gaps: bool,
    /// Cover at least this many intervals of each model, whatever --start says
    #[arg(long, value_name = "N", default_value = "0", hide_default_value = true, help_heading = "What to build")]
    pub min_intervals: u32,
    /// Build what is due too, as `run` would (prod only)
    #[arg(long, help_heading = "What to build")]
    pub run: bool,
    /// With --run, take every whole interval without waiting for its cron
    #[arg(long, requires = "run", help_heading = "What to build")]
    pub ignore_cron: bool,
    /// Keep the rows that are built, and apply the changes from here on
    #[arg(long, help_heading = "Forward-only")]
    pub forward_only: bool,
    /// Apply forward-only changes from this date
    #[arg(long, value_name = "TIME", help_heading = "Forward-only")]
    pub effective_from: Option<TimeSpec>,
    /// Preview forward-only models outside prod, even if the config says not to
    #[arg(long, help_heading = "Forward-only")]
    pub enable_preview: bool,
    /// Let these models lose columns or history
    #[arg(long, value_name = "SELECTOR", help_heading = "Forward-only")]
    pub allow_destructive_model: Vec<String>,
    /// Let these models gain columns
    #[arg(long, value_name = "SELECTOR", help_heading = "Forward-only")]
    pub allow_additive_model: Vec<String>,
    /// Do not run the unit tests
    #[arg(long, help_heading = "Checks")]
    pub skip_tests: bool,
    /// Run only the tests of the models that the plan changes or restates
    #[arg(long, conflicts_with = "skip_tests", help_heading = "Checks")]
    pub test_changed_only: bool,
    /// Do not run the linter
    #[arg(long, help_heading = "Checks")]
    pub skip_linter: bool,
}

#[derive(Args)]
pub struct Fetch {
    /// A query in the project's dialect
    pub sql: String,
    /// The environment that plain names mean [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// Read the tables as an operation of `vulcan history` left them, or as they were at a time
    #[arg(long, value_name = "ID_OR_TIME")]
    pub as_of: Option<AsOf>,
    /// The time that the query takes to be now
    #[arg(long, value_name = "TIME")]
    pub execution_time: Option<TimeSpec>,
    /// How to print the rows
    #[arg(long, value_enum, default_value = "table")]
    pub format: RowFormat,
}

#[derive(Args)]
pub struct Render {
    pub model: ModelName,
    #[command(flatten)]
    pub window: Window,
    /// Write out these models' queries in the place of their names; `true` for all
    #[arg(long, value_name = "MODEL")]
    pub expand: Vec<String>,
    /// Print the query on one line
    #[arg(long)]
    pub no_format: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Evaluate {
    pub model: ModelName,
    #[command(flatten)]
    pub window: Window,
    /// The most rows to print
    #[arg(long, value_name = "N", default_value = "1000")]
    pub limit: usize,
    /// How to print the rows
    #[arg(long, value_enum, default_value = "table")]
    pub format: RowFormat,
}

#[derive(Args)]
pub struct Audit {
    /// Only the audits of these models
    #[arg(long, alias = "select-model", value_name = "SELECTOR")]
    pub model: Vec<String>,
    /// [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    #[command(flatten)]
    pub window: Window,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Check {
    /// Only the checks of these models, or one as MODEL.CHECK
    #[arg(long, aliases = ["select-model", "model"], value_name = "SELECTOR")]
    pub select: Vec<String>,
    /// [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// The time that checks take to be now
    #[arg(long, value_name = "TIME")]
    pub execution_time: Option<TimeSpec>,
    /// List the checks that pass too
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Diff {
    /// [default: prod]
    pub environment: Option<EnvName>,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct TableDiff {
    /// Two environments, as in prod:dev, or two tables
    #[arg(value_name = "SOURCE:TARGET", value_parser = pair)]
    pub sides: (String, String),
    /// [default: every model whose rows can differ]
    pub model: Option<String>,
    /// Compare these models
    #[arg(short = 'm', long, value_name = "SELECTOR")]
    pub select_model: Vec<String>,
    /// A column to match rows by [default: the model's grain]
    #[arg(short, long, value_name = "COLUMN", value_delimiter = ',')]
    pub on: Vec<String>,
    /// A column to leave out
    #[arg(short, long, value_name = "COLUMN", value_delimiter = ',')]
    pub skip_columns: Vec<String>,
    /// Compare only the rows that meet this condition
    #[arg(long = "where", value_name = "CONDITION")]
    pub filter: Option<String>,
    /// Show more of the rows that differ
    #[arg(long)]
    pub show_sample: bool,
    /// How many such rows to show [default: 5, or 20 with --show-sample]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// The decimal places to which floats are compared
    #[arg(short, long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u8).range(..=15))]
    pub decimals: u8,
    /// Go on even if the key does not identify the rows
    #[arg(long)]
    pub skip_grain_check: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    pub format: ReviewFormat,
}

#[derive(Args)]
pub struct Lineage {
    #[arg(value_name = "MODEL[.COLUMN]")]
    pub target: String,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct History {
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
    pub report: Report,
}

#[derive(Args)]
pub struct Revert {
    /// [default: prod]
    pub environment: Option<EnvName>,
    /// Undo every plan after this operation of `vulcan history`
    #[arg(long, value_name = "ID")]
    pub to: Option<u64>,
    /// Revert without asking
    #[arg(long)]
    pub auto_apply: bool,
    /// Never ask; without --auto-apply, nothing is reverted
    #[arg(long)]
    pub no_prompts: bool,
    /// Show what it would do, and change nothing
    #[arg(long)]
    pub explain: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct TableName {
    pub model: ModelName,
    /// [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// Fail if the table is a preview, which prod will not use
    #[arg(long)]
    pub prod: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Info {
    /// Leave the state alone
    #[arg(long)]
    pub skip_connection: bool,
    /// Show the limits on memory and threads too
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Invalidate {
    pub environment: EnvName,
    /// Remove it at once, rather than with the next janitor
    #[arg(short, long)]
    pub sync: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Janitor {
    /// Keep no past: remove all that no environment uses now
    #[arg(long)]
    pub ignore_ttl: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Destroy {
    /// Do not ask
    #[arg(short, long, aliases = ["auto-apply", "no-confirm"])]
    pub yes: bool,
    #[command(flatten)]
    pub report: Report,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let sides = text.split_once(':').filter(|(source, target)| !source.is_empty() && !target.is_empty());
    sides
        .map(|(source, target)| (source.to_owned(), target.to_owned()))
        .ok_or("expected two names and a colon, as in prod:dev")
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
            Self::Fetchdf(_) | Self::Evaluate(_) | Self::Query(_) | Self::Transpile(_) | Self::Api(_) => false,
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
