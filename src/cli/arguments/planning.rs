//! The flags of the commands that change an environment, or compare it with something.

use clap::Args;

use super::{ReportArgs, ReviewFormat, TimeArgs};
use crate::name::EnvName;
use crate::time::TimeSpec;

#[derive(Args)]
pub struct PlanArgs {
    /// The environment [default: prod]
    pub environment: Option<EnvName>,
    /// Apply without asking
    #[arg(long)]
    pub auto_apply: bool,
    /// Never ask; without --auto-apply, nothing is applied
    #[arg(long)]
    pub no_prompts: bool,
    /// Show the plan with its steps, and change nothing
    #[arg(long, visible_alias = "dry-run")]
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
    pub window: TimeArgs,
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
    /// Not needed: an environment has every model, at no cost
    #[arg(long, help_heading = "What to change")]
    pub include_unmodified: bool,
    /// Build only these models and their ancestors
    #[arg(long, value_name = "SELECTOR", help_heading = "What to build")]
    pub backfill_model: Vec<String>,
    /// Build nothing; the intervals stay missing
    #[arg(
        long,
        conflicts_with_all = ["empty_backfill", "backfill_model", "run"],
        help_heading = "What to build"
    )]
    pub skip_backfill: bool,
    /// Build nothing, and count the intervals as done
    #[arg(long, help_heading = "What to build")]
    pub empty_backfill: bool,
    /// Fail if a table would lose intervals that it has now
    #[arg(long, help_heading = "What to build")]
    pub no_gaps: bool,
    /// Cover at least this many intervals of each model, whatever --start says
    #[arg(
        long,
        value_name = "N",
        default_value = "0",
        hide_default_value = true,
        help_heading = "What to build"
    )]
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
pub struct DiffArgs {
    /// The environment [default: prod]
    pub environment: Option<EnvName>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct TableDiffArgs {
    /// Two environments, as in prod:dev, or two tables
    #[arg(value_name = "SOURCE:TARGET", value_parser = pair)]
    pub sides: (String, String),
    /// The model to compare [default: every model whose rows can differ]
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
    #[arg(
        short,
        long,
        value_name = "N",
        default_value = "3",
        value_parser = clap::value_parser!(u8).range(..=15)
    )]
    pub decimals: u8,
    /// Go on even if the key does not identify the rows
    #[arg(long)]
    pub skip_grain_check: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    pub format: ReviewFormat,
}

#[derive(Args)]
pub struct RevertArgs {
    /// The environment [default: prod]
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
    #[arg(long, visible_alias = "dry-run")]
    pub explain: bool,
    /// Let these models lose rows that cannot be built again
    #[arg(long, value_name = "SELECTOR")]
    pub allow_destructive_model: Vec<String>,
    #[command(flatten)]
    pub report: ReportArgs,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let sides = text
        .split_once(':')
        .filter(|(source, target)| !source.is_empty() && !target.is_empty());
    sides
        .map(|(source, target)| (source.to_owned(), target.to_owned()))
        .ok_or("expected two names and a colon, as in prod:dev")
}
