//! The flags of the commands that check or write the project's own files.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::ReportArgs;
use crate::dialect::Dialect;
use crate::name::ModelName;
use crate::sql::LetterCase;

#[derive(Args)]
pub struct TestArgs {
    /// Test files, FILE::TEST, folders, or the files of models [default: all tests]
    pub tests: Vec<String>,
    /// Only the tests whose file or name holds this text; * stands for any text
    #[arg(short = 'k', value_name = "PATTERN")]
    pub patterns: Vec<String>,
    /// Only the tests of these models
    #[arg(long, value_name = "SELECTOR")]
    pub select_model: Vec<String>,
    /// List every test, and show whole diffs
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
    #[arg(long, hide = true)]
    pub preserve_fixtures: bool,
    /// Not needed: tests never read the state
    #[arg(long)]
    pub local: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct CreateTestArgs {
    /// The model, such as shop.orders
    pub model: ModelName,
    /// A table that the model reads, and a query on prod that gives its rows for the test
    #[arg(short, long, num_args = 2, value_names = ["TABLE", "SQL"])]
    pub query: Vec<String>,
    /// A variable, such as start or end
    #[arg(
        short,
        long,
        num_args = 2,
        value_names = ["NAME", "VALUE"],
        allow_negative_numbers = true
    )]
    pub var: Vec<String>,
    /// The file, relative to tests/ [default: from the test's name]
    #[arg(short, long, value_name = "FILE")]
    pub path: Option<String>,
    /// The test's name [default: from the model's]
    #[arg(short, long)]
    pub name: Option<String>,
    /// Expect the rows of each CTE too
    #[arg(long)]
    pub include_ctes: bool,
    /// Replace the file if it exists
    #[arg(short, long)]
    pub overwrite: bool,
    /// The project's folder [default: the current one]
    // Takes the place of the global flag, whose `-p` is `--path` here.
    #[arg(long, value_name = "PATH", help_heading = "Project")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct LintArgs {
    /// Only this model [default: all]
    #[arg(long, alias = "models")]
    pub model: Vec<ModelName>,
    /// Not needed: the linter never reads the state
    #[arg(long)]
    pub local: bool,
    #[arg(long, hide = true)]
    pub use_project_index: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct FormatArgs {
    /// Files or folders [default: all models and audits]
    pub files: Vec<PathBuf>,
    /// Change nothing, and fail if a file would change
    #[arg(long)]
    pub check: bool,
    /// The spaces before the lines of a clause [default: 2]
    #[arg(long, value_name = "N")]
    pub pad: Option<usize>,
    /// The spaces before the lines inside brackets [default: 2]
    #[arg(long, value_name = "N")]
    pub indent: Option<usize>,
    /// The width at which an expression is broken [default: 80]
    #[arg(long, value_name = "N")]
    pub max_text_width: Option<usize>,
    /// Start lines with their commas
    #[arg(long)]
    pub leading_comma: bool,
    /// Lower the names that are not quoted
    #[arg(long)]
    pub normalize: bool,
    /// The case of the names of functions
    #[arg(long, value_name = "upper|lower")]
    pub normalize_functions: Option<LetterCase>,
    /// End each file with a line break
    #[arg(long)]
    pub append_newline: bool,
    /// Not needed: casts stay as they are written
    #[arg(long)]
    pub no_rewrite_casts: bool,
    #[arg(long, hide = true)]
    pub rewrite_casts: bool,
    #[arg(short, long, hide = true)]
    pub transpile: Option<String>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct CreateExternalModelsArgs {
    /// Fail, changing nothing, if a table has no files
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct InitArgs {
    /// The SQL dialect: duckdb, postgres or datafusion
    #[arg(default_value = "duckdb", value_parser = dialect)]
    pub dialect: Dialect,
    /// What to put into the project
    #[arg(short, long, value_enum, default_value = "default")]
    pub template: InitTemplate,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum InitTemplate {
    /// A seed, an incremental model, a full model and an audit
    Default,
    /// Only the config and the folders
    Empty,
}

fn dialect(text: &str) -> Result<Dialect, String> {
    text.parse().map_err(|error| {
        format!("{error}. To name the project's folder, write: vulcan init -p {text}")
    })
}
