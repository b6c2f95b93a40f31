//! The semantic layer from the command line, and the API server.

use std::sync::atomic::Ordering;

use super::arguments::{ApiArgs, QueryArgs, QueryForm, SemanticArgs, TranspileArgs};
use super::commands::{TABLE_ROWS, print_rows};
use super::running;
use super::stopping::{STOP, stop_on_signals};
use super::terminal::{notice_if, print, remark, report, say};
use crate::config::Remarked;
use crate::engine::STACK_BYTES;
use crate::error::{Error, Remark, Result};
use crate::server::Server;
use crate::snapshot::serving::QueryRequest;
use crate::workspace::{RunRequest, Workspace};

impl SemanticArgs {
    fn ask(&self, form: Option<QueryForm>) -> Result<QueryRequest> {
        if form == Some(QueryForm::Sql)
            || (form.is_none() && !self.query.trim_start().starts_with('{'))
        {
            return Ok(QueryRequest::SemanticSql(self.query.clone()));
        }
        serde_json::from_str(&self.query)
            .map(QueryRequest::Semantic)
            .map_err(|cause| {
                Error::invalid(format!("not valid JSON: {cause}"))
                    .hint("a query is as in {\"measures\": [\"orders.revenue\"]}, or semantic SQL")
            })
    }
}

pub fn transpile(
    workspace: &Workspace,
    TranspileArgs {
        semantic,
        format,
        disable_post_processing,
    }: TranspileArgs,
) -> Result<()> {
    notice_if(
        disable_post_processing,
        "--disable-post-processing changes nothing: CTEs and subqueries always work",
    );
    print(&workspace.transpile(
        &semantic.ask(format)?,
        semantic.env,
        semantic.execution_time.as_ref(),
    )?)
}

pub fn query(workspace: &Workspace, QueryArgs { semantic, format }: QueryArgs) -> Result<()> {
    let ask = semantic.ask(None)?;
    let time = semantic.execution_time.as_ref();
    workspace.semantic_query(&ask, semantic.env, time, |rows| {
        print_rows(&rows, format, TABLE_ROWS)
    })
}

pub fn api(workspace: &Workspace, args: ApiArgs) -> Result<()> {
    notice_if(
        args.reload,
        "--reload is always on: each request sees the last plan",
    );
    let Remarked {
        value: access,
        mut remarks,
    } = workspace.config.api_access()?;
    let service = workspace.service(args.env)?;
    let env = service.env.clone();
    let unready = service.served().err();
    if let Some(error) = unready.clone().filter(|_| args.schedule) {
        return Err(error);
    }
    let server = Server::bind(service, access, &args.host, args.port, args.pg_port)?;
    if let Some(error) = unready {
        remarks.push(Remark::Warning(format!(
            "nothing can be queried yet: {error}"
        )));
    }
    remarks.iter().for_each(remark);
    stop_on_signals()?;
    if let Some(address) = server.postgres_address()? {
        say(&format!(
            "Postgres clients connect to postgresql://{address}/vulcan"
        ));
    }
    say(&format!("Serving `{env}` on http://{}", server.address()?));
    std::thread::scope(|scope| {
        let request = RunRequest {
            env: Some(env),
            ..RunRequest::default()
        };
        let schedule = move || {
            // A server whose data has stopped moving must not look healthy.
            let ended = running::watch(workspace, &request, false)
                .inspect_err(|error| report(error, false));
            STOP.store(true, Ordering::Relaxed);
            ended.is_ok()
        };
        let scheduler = args.schedule.then(|| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, schedule)
        });
        let scheduler = scheduler
            .transpose()
            .map_err(|cause| Error::bug(format!("cannot start a thread: {cause}")))?;
        let served = server.serve(args.workers.map(usize::from), &STOP);
        STOP.store(true, Ordering::Relaxed);
        let is_sound = scheduler.is_none_or(|scheduler| scheduler.join().unwrap_or(false));
        served?;
        if !is_sound {
            return Err(
                Error::invalid("the scheduler stopped, and so did the server")
                    .hint("mend the error above, then start it again"),
            );
        }
        Ok(())
    })
}
