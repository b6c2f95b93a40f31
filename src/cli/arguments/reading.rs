//! The flags of the commands that read or serve rows, SQL and lineage.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{ReportArgs, RowFormat, TimeArgs};
use crate::name::{EnvName, ModelName};
use crate::time::TimeSpec;
use crate::workspace::AsOf;

#[derive(Args)]
pub struct FetchArgs {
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
    /// Print how the query would run, in place of its rows
    #[arg(long, conflicts_with = "format")]
    pub explain: bool,
}

#[derive(Args)]
pub struct RenderArgs {
    /// The model, such as shop.orders
    pub model: ModelName,
    #[command(flatten)]
    pub window: TimeArgs,
    /// Write out these models' queries in the place of their names; `true` for all
    #[arg(long, value_name = "MODEL")]
    pub expand: Vec<String>,
    /// Print the query on one line
    #[arg(long)]
    pub no_format: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct EvaluateArgs {
    /// The model, such as shop.orders
    pub model: ModelName,
    #[command(flatten)]
    pub window: TimeArgs,
    /// The most rows to print [default: 1000 in a table, else all]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// How to print the rows
    #[arg(long, value_enum, default_value = "table")]
    pub format: RowFormat,
}

#[derive(Args)]
pub struct LineageArgs {
    /// A model, or one of its columns
    #[arg(value_name = "MODEL[.COLUMN]")]
    pub target: String,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct DagArgs {
    /// Where to write it
    #[arg(value_name = "FILE.html")]
    pub file: PathBuf,
    /// Only these models
    #[arg(long, value_name = "SELECTOR")]
    pub select_model: Vec<String>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct TableNameArgs {
    /// The model, such as shop.orders
    pub model: ModelName,
    /// The environment [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// Fail if the table is a preview, which prod will not use
    #[arg(long)]
    pub prod: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct SemanticArgs {
    /// JSON, or SQL with MEASURE()
    pub query: String,
    /// The environment [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// The time that the query takes to be now
    #[arg(long, value_name = "TIME")]
    pub execution_time: Option<TimeSpec>,
}

#[derive(Args)]
pub struct TranspileArgs {
    #[command(flatten)]
    pub semantic: SemanticArgs,
    /// The form of the query [default: json if it starts with a brace]
    #[arg(long, value_enum)]
    pub format: Option<QueryForm>,
    /// Not needed: CTEs and subqueries work
    #[arg(long)]
    pub disable_post_processing: bool,
}

#[derive(Args)]
pub struct QueryArgs {
    #[command(flatten)]
    pub semantic: SemanticArgs,
    /// How to print the rows
    #[arg(long, value_enum, default_value = "table")]
    pub format: RowFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum QueryForm {
    Json,
    Sql,
}

#[derive(Args)]
pub struct ApiArgs {
    /// The address to listen on; any but loopback needs `api.token` in the config
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// 0 takes any that is free
    #[arg(long, default_value = "8000")]
    pub port: u16,
    /// Serve the Postgres protocol too, on this port; the token is the password
    #[arg(long, value_name = "PORT")]
    pub pg_port: Option<u16>,
    /// The environment to serve [default: prod]
    #[arg(long, alias = "environment")]
    pub env: Option<EnvName>,
    /// How many queries run at once [default: the threads, and at least 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub workers: Option<u8>,
    /// Keep the data fresh too, as `run --watch` does
    #[arg(long)]
    pub schedule: bool,
    /// Not needed: each request sees the last plan
    #[arg(long)]
    pub reload: bool,
}
