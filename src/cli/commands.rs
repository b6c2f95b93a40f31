//! Sends each command to the workspace, and its result to the user.

use std::io::{BufWriter, IsTerminal};

use serde_json::json;

use super::arguments::{Command, ReviewFormat, RowFormat};
use super::plan_view::Detail;
use super::terminal::{Pipe, confirm, fitted, print, say, show};
use super::{activity, arguments, deploy, markdown, plan_view, running, serving, tools, views};
use crate::engine::{Export, Rows};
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
        Command::Plan(given) => deploy::plan(workspace, *given),
        Command::CheckIntervals(given) => running::check_intervals(workspace, given),
        Command::Pause(given) => running::set_paused(workspace, given, true),
        Command::Resume(given) => running::set_paused(workspace, given, false),
        Command::Revert(given) => deploy::revert(workspace, given),
        Command::Fetchdf(given) => {
            workspace.query(&given.sql, given.env, given.as_of.as_ref(), given.execution_time.as_ref(), |rows| {
                if given.explain { print(&rows.explain()?) } else { print_rows(&rows, given.format, TABLE_ROWS) }
            })
        }
        Command::Evaluate(given) => {
            workspace.evaluate(&given.model, &given.window.into(), |rows| match (given.limit, given.format) {
                (None, RowFormat::Table) => first_rows(rows),
                (None, format) => print_rows(&rows, format, TABLE_ROWS),
                (Some(limit), format) => print_rows(&rows.limit(limit)?, format, limit),
            })
        }
        Command::Query(given) => serving::query(workspace, given),
        Command::Transpile(given) => serving::transpile(workspace, given),
        Command::Render(given) => render(workspace, given),
        Command::Audit(given) => tools::audit(workspace, given),
        Command::Test(given) => tools::test(workspace, given),
        Command::CreateTest(given) => tools::create_test(workspace, given),
        Command::Lint(given) => tools::lint(workspace, given),
        Command::Format(given) => tools::format(workspace, given),
        Command::CreateExternalModels(given) => tools::create_external_models(workspace, given),
        Command::Diff(given) => {
            // A diff only looks, so nothing that a plan would need permission for stands in its way.
            let all = vec!["*".to_owned()];
            let detail = Detail { diffs: true, every_model: true };
            let request = PlanRequest {
                env: given.environment,
                allow_destructive: all.clone(),
                allow_additive: all,
                skip_tests: true,
                skip_linter: true,
                ..PlanRequest::default()
            };
            let plan = workspace.plan(&request)?.plan;
            show(json, &plan_view::changes_json(&plan, detail), |_| plan_view::changes(&plan, detail))
        }
        Command::TableDiff(given) => table_diff(workspace, given),
        Command::Lineage(given) => show(json, &workspace.lineage(&given.target)?, views::lineage),
        Command::Dag(given) => dag(workspace, given),
        Command::History(given) => activity::history(workspace, given),
        Command::Check(given) => activity::check(workspace, given),
        Command::Environments(_) => show(json, &workspace.environments()?, |all| views::environments(all)),
        Command::TableName(given) => {
            show(json, &workspace.table(&given.model, given.env, given.prod)?, |table| table.directory.clone())
        }
        Command::Info(given) => show(json, &workspace.info(!given.skip_connection)?, |info| {
            views::info(info, given.verbose, !given.skip_connection)
        }),
        Command::Invalidate(arguments::Invalidate { environment, sync, .. }) => {
            workspace.invalidate(&environment, sync)?;
            let fate = if sync { "and removed" } else { "and goes with the next run or janitor" };
            show(json, &json!({"environment": environment, "removed": sync}), |_| {
                format!("`{environment}` is invalidated, {fate}.")
            })
        }
        Command::Janitor(given) => {
            show(json, &workspace.janitor(given.ignore_ttl)?, |swept| format!("Removed {}.", views::holdings(swept)))
        }
        Command::Destroy(given) => {
            if !given.yes {
                say(&format!("This removes the state, with {}, for good.", views::holdings(&workspace.holdings()?)));
                if !confirm("Destroy them?", true, "--yes")? {
                    return Ok(());
                }
            }
            show(json, &workspace.destroy()?, |swept| format!("Removed the state, with {}.", views::holdings(swept)))
        }
    }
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
            return Err(Error::invalid("Parquet is not for a terminal").hint("send it to a file: > result.parquet"));
        }
        RowFormat::Parquet => Export::Parquet,
        RowFormat::Csv => Export::Csv { header: true, delimiter: b',' },
        RowFormat::Json => Export::JsonArray,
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

fn render(workspace: &Workspace, given: arguments::Render) -> Result<()> {
    let named = given.expand.iter().filter(|name| !name.eq_ignore_ascii_case("false")).map(|name| name.parse());
    let all = given.expand.iter().any(|name| name.eq_ignore_ascii_case("true"));
    let expand = if all { Expand::All } else { Expand::Only(named.collect::<Result<_>>()?) };
    let (sql, dialect) = workspace.render(&given.model, &given.window.into(), &expand, !given.no_format)?;
    show(given.report.is_json(), &json!({"model": given.model, "dialect": dialect, "sql": sql}), |_| sql.clone())
}

fn dag(workspace: &Workspace, arguments::Dag { file, select_model, report }: arguments::Dag) -> Result<()> {
    // A slip such as `vulcan dag models/orders.sql` must not cost the file.
    if file.extension().map_or(file.is_file(), |end| end != "html" && end != "htm") {
        return Err(Error::invalid(format!("{} is no HTML file", file.display())).hint("name one, such as graph.html"));
    }
    let page = graph_file(&workspace.graph(&select_model)?);
    std::fs::write(&file, page)
        .map_err(|cause| Error::io("write", &file, cause).hint("name a file in a folder that exists"))?;
    show(report.is_json(), &json!({"file": file.to_string_lossy()}), |_| {
        format!("Wrote {}. Open it in a browser.", file.display())
    })
}

fn table_diff(workspace: &Workspace, given: arguments::TableDiff) -> Result<()> {
    let request = DiffRequest {
        source: given.sides.0,
        target: given.sides.1,
        models: given.model.into_iter().chain(given.select_model).collect(),
        on: given.on,
        skip_columns: given.skip_columns,
        filter: given.filter,
        decimals: given.decimals,
        samples: given.limit.unwrap_or(if given.show_sample { 20 } else { 5 }),
        skip_grain_check: given.skip_grain_check,
    };
    let mut diffs = workspace.table_diff(&request)?;
    for rows in diffs.iter_mut().filter_map(|diff| diff.rows.as_mut()) {
        for sample in [&mut rows.different_sample, &mut rows.only_in_source_sample, &mut rows.only_in_target_sample] {
            for cell in sample.rows.iter_mut().flatten().flatten() {
                *cell = hide(cell);
            }
        }
    }
    show(given.format == ReviewFormat::Json, &diffs, |diffs| match &diffs[..] {
        [] if request.models.is_empty() => "The models that both environments have use the same tables.".to_owned(),
        [] => "The selection matches no model.".to_owned(),
        diffs if given.format == ReviewFormat::Markdown => markdown::table_diffs(diffs),
        diffs => diffs.iter().map(views::table_diff).collect::<Vec<_>>().join("\n\n"),
    })
}
