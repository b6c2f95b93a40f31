//! Sends each command to the workspace, and its result to the user.

use std::io::{BufWriter, IsTerminal};

use serde_json::json;

use super::arguments::{Command, ReviewFormat, RowFormat};
use super::plan_view::PlanDetail;
use super::terminal::{Pipe, confirm, fitted, print, say, show};
use super::{activity, arguments, deploy, markdown, plan_view, running, serving, tools, views};
use crate::engine::{ExportFormat, Rows};
use crate::error::{Error, Result};
use crate::secrets::hide;
use crate::server::graph_file;
use crate::workspace::{DiffRequest, Expand, PlanRequest, Workspace};

pub const TABLE_ROWS: usize = 1000;

pub fn run(workspace: &Workspace, command: Command) -> Result<()> {
    let json = command.wants_json();
    match command {
        Command::Init(_)
        | Command::Run(_)
        | Command::Api(_)
        | Command::State(_)
        | Command::Verify(_)
        | Command::Completions { .. } => Err(Error::bug("this command is started elsewhere")),
        Command::Plan(args) => deploy::plan(workspace, *args),
        Command::CheckIntervals(args) => running::check_intervals(workspace, args),
        Command::Pause(args) => running::set_paused(workspace, args, true),
        Command::Resume(args) => running::set_paused(workspace, args, false),
        Command::Revert(args) => deploy::revert(workspace, args),
        Command::Fetchdf(args) => fetchdf(workspace, args),
        Command::Evaluate(args) => evaluate(workspace, args),
        Command::Query(args) => serving::query(workspace, args),
        Command::Transpile(args) => serving::transpile(workspace, args),
        Command::Render(args) => render(workspace, args),
        Command::Audit(args) => tools::audit(workspace, args),
        Command::Test(args) => tools::test(workspace, args),
        Command::CreateTest(args) => tools::create_test(workspace, args),
        Command::Lint(args) => tools::lint(workspace, args),
        Command::Format(args) => tools::format(workspace, args),
        Command::CreateExternalModels(args) => tools::create_external_models(workspace, args),
        Command::Diff(args) => diff(workspace, args),
        Command::TableDiff(args) => table_diff(workspace, args),
        Command::Lineage(args) => show(json, &workspace.lineage(&args.target)?, views::lineage),
        Command::Dag(args) => dag(workspace, args),
        Command::History(args) => activity::history(workspace, args),
        Command::Check(args) => activity::check(workspace, args),
        Command::Environments(_) => show(json, &workspace.environments()?, |all| {
            views::environments(all)
        }),
        Command::TableName(args) => show(
            json,
            &workspace.table(&args.model, args.env, args.prod)?,
            |table| table.directory.clone(),
        ),
        Command::Info(args) => show(json, &workspace.info(!args.skip_connection)?, |info| {
            views::info(info, args.verbose, !args.skip_connection)
        }),
        Command::Invalidate(args) => invalidate(workspace, args, json),
        Command::Janitor(args) => show(json, &workspace.janitor(args.ignore_ttl)?, |swept| {
            format!("Removed {}.", views::describe_swept(swept))
        }),
        Command::Destroy(args) => destroy(workspace, args),
    }
}

fn fetchdf(workspace: &Workspace, args: arguments::FetchArgs) -> Result<()> {
    workspace.query(
        &args.sql,
        args.env,
        args.as_of.as_ref(),
        args.execution_time.as_ref(),
        |rows| {
            if args.explain {
                print(&rows.explain()?)
            } else {
                print_rows(&rows, args.format, TABLE_ROWS)
            }
        },
    )
}

fn evaluate(workspace: &Workspace, args: arguments::EvaluateArgs) -> Result<()> {
    workspace.evaluate(&args.model, &args.window.into(), |rows| {
        match (args.limit, args.format) {
            (None, RowFormat::Table) => first_rows(rows),
            (None, format) => print_rows(&rows, format, TABLE_ROWS),
            (Some(limit), format) => print_rows(&rows.limit(limit)?, format, limit),
        }
    })
}

pub fn print_rows(rows: &Rows, format: RowFormat, table_rows: usize) -> Result<()> {
    let export = match format {
        RowFormat::Table => {
            let sample = rows.sample(table_rows)?;
            print(&fitted(&sample))?;
            if sample.total > sample.rows.len() as u64 {
                say("--format csv prints all rows");
            }
            return Ok(());
        }
        RowFormat::Parquet if std::io::stdout().is_terminal() => {
            return Err(Error::invalid("Parquet is not for a terminal")
                .hint("send it to a file: > result.parquet"));
        }
        RowFormat::Parquet => ExportFormat::Parquet,
        RowFormat::Csv => ExportFormat::Csv {
            header: true,
            delimiter: b',',
        },
        RowFormat::Json => ExportFormat::JsonArray,
    };
    rows.export(export, &mut BufWriter::new(Pipe))
}

/// The rest is not counted, as that would compute it.
fn first_rows(rows: Rows) -> Result<()> {
    let mut sample = rows.limit(TABLE_ROWS + 1)?.sample(TABLE_ROWS)?;
    let has_more = sample.total > TABLE_ROWS as u64;
    sample.total = sample.rows.len() as u64;
    print(&fitted(&sample))?;
    if has_more {
        say("… and more; --format csv prints all rows");
    }
    Ok(())
}

fn render(workspace: &Workspace, args: arguments::RenderArgs) -> Result<()> {
    let named = args
        .expand
        .iter()
        .filter(|name| !name.eq_ignore_ascii_case("false"))
        .map(|name| name.parse());
    let all = args
        .expand
        .iter()
        .any(|name| name.eq_ignore_ascii_case("true"));
    let expand = if all {
        Expand::All
    } else {
        Expand::Only(named.collect::<Result<_>>()?)
    };
    let (sql, dialect) =
        workspace.render(&args.model, &args.window.into(), &expand, !args.no_format)?;
    show(
        args.report.is_json(),
        &json!({"model": args.model, "dialect": dialect, "sql": sql}),
        |_| sql.clone(),
    )
}

fn dag(
    workspace: &Workspace,
    arguments::DagArgs {
        file,
        select_model,
        report,
    }: arguments::DagArgs,
) -> Result<()> {
    // A mistake such as `vulcan dag models/orders.sql` must not cost the file.
    if file
        .extension()
        .map_or(file.is_file(), |end| end != "html" && end != "htm")
    {
        return Err(
            Error::invalid(format!("{} is no HTML file", file.display()))
                .hint("name one, such as graph.html"),
        );
    }
    let page = graph_file(&workspace.graph(&select_model)?);
    std::fs::write(&file, page).map_err(|cause| {
        Error::io("write", &file, cause).hint("name a file in a folder that exists")
    })?;
    show(
        report.is_json(),
        &json!({"file": file.to_string_lossy()}),
        |_| format!("Wrote {}. Open it in a browser.", file.display()),
    )
}

fn table_diff(workspace: &Workspace, args: arguments::TableDiffArgs) -> Result<()> {
    let request = DiffRequest {
        source: args.sides.0,
        target: args.sides.1,
        models: args.model.into_iter().chain(args.select_model).collect(),
        on: args.on,
        skip_columns: args.skip_columns,
        filter: args.filter,
        decimals: args.decimals,
        samples: args.limit.unwrap_or(if args.show_sample { 20 } else { 5 }),
        skip_grain_check: args.skip_grain_check,
    };
    let mut diffs = workspace.table_diff(&request)?;
    for rows in diffs.iter_mut().filter_map(|diff| diff.rows.as_mut()) {
        for sample in [
            &mut rows.different_sample,
            &mut rows.only_in_source_sample,
            &mut rows.only_in_target_sample,
        ] {
            for cell in sample.rows.iter_mut().flatten().flatten() {
                *cell = hide(cell);
            }
        }
    }
    show(
        args.format == ReviewFormat::Json,
        &diffs,
        |diffs| match &diffs[..] {
            [] if request.models.is_empty() => {
                "The models that both environments have use the same tables.".to_owned()
            }
            [] => "The selection matches no model.".to_owned(),
            diffs if args.format == ReviewFormat::Markdown => markdown::table_diffs(diffs),
            diffs => diffs
                .iter()
                .map(views::table_diff)
                .collect::<Vec<_>>()
                .join("\n\n"),
        },
    )
}

fn diff(workspace: &Workspace, args: arguments::DiffArgs) -> Result<()> {
    // A diff only looks, so nothing that a plan would need permission for stands in its way.
    let all = vec!["*".to_owned()];
    let detail = PlanDetail {
        diffs: true,
        every_model: true,
    };
    let request = PlanRequest {
        env: args.environment,
        allow_destructive: all.clone(),
        allow_additive: all,
        skip_tests: true,
        skip_linter: true,
        ..PlanRequest::default()
    };
    let plan = workspace.plan(&request)?.plan;
    show(
        args.report.is_json(),
        &plan_view::changes_json(&plan, detail),
        |_| plan_view::changes(&plan, detail),
    )
}

fn invalidate(workspace: &Workspace, args: arguments::InvalidateArgs, json: bool) -> Result<()> {
    let arguments::InvalidateArgs {
        environment, sync, ..
    } = args;
    workspace.invalidate(&environment, sync)?;
    let fate = if sync {
        "and removed"
    } else {
        "and goes with the next run or janitor"
    };
    show(
        json,
        &json!({"environment": environment, "removed": sync}),
        |_| format!("`{environment}` is invalidated, {fate}."),
    )
}

fn destroy(workspace: &Workspace, args: arguments::DestroyArgs) -> Result<()> {
    if !args.yes {
        say(&format!(
            "This removes the state, with {}, for good.",
            views::describe_swept(&workspace.holdings()?)
        ));
        if !confirm("Destroy them?", true, "--yes")? {
            return Ok(());
        }
    }
    show(args.report.is_json(), &workspace.destroy()?, |swept| {
        format!("Removed the state, with {}.", views::describe_swept(swept))
    })
}
