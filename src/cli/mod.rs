//! The command line: parse, call the workspace, render. Results go to stdout, and all else to
//! stderr.

mod activity;
mod arguments;
mod commands;
mod deploy;
mod help;
mod init;
mod log;
mod markdown;
mod plan_view;
mod progress;
mod running;
mod serving;
mod state;
mod stopping;
mod terminal;
mod tools;
mod views;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use self::arguments::{Command, CommandLine};
use crate::config::Location;
use crate::engine::STACK_BYTES;
use crate::error::{Error, Result};
use crate::workspace::Workspace;

/// Runs the command line. Not a stable interface.
pub fn main() -> ExitCode {
    let parsed = definition()
        .try_get_matches()
        .and_then(|matches| CommandLine::from_arg_matches(&matches));
    let arguments = parsed.unwrap_or_else(|error| help::with_tip(error).exit());
    let json = arguments.command.wants_json();
    let default_hook = std::panic::take_hook();
    // The state and the Parquet reader turn these into errors of their own.
    std::panic::set_hook(Box::new(move |panic| {
        if !panic
            .location()
            .is_some_and(|place| place.file().contains("redb-"))
            && !crate::storage::is_decoding()
        {
            default_hook(panic)
        }
    }));
    // The main thread's stack is too small for deep queries, and so are the defaults.
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .build_global()
        .map_err(|cause| cause.to_string());
    let thread = pool.and_then(|()| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(|| run(arguments))
            .map_err(|cause| cause.to_string())
    });
    let ended = thread.and_then(|thread| thread.join().map_err(|_| "it panicked".to_owned()));
    match ended.unwrap_or_else(|cause| Err(Error::bug(format!("the command failed: {cause}")))) {
        Ok(status) => status.into(),
        Err(_) if terminal::reader_has_left() => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error, json);
            ExitCode::FAILURE
        }
    }
}

fn definition() -> clap::Command {
    help::add(CommandLine::command(), "")
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "vulcan", &mut script);
    terminal::print(&String::from_utf8_lossy(&script))
}

/// Returns the exit status.
fn run(
    CommandLine {
        paths,
        gateway,
        dotenv,
        ignore_warnings,
        debug,
        command,
    }: CommandLine,
) -> Result<u8> {
    log::start(debug);
    let mut paths = paths.into_iter();
    let root = paths.next().unwrap_or_else(|| ".".into());
    let others: Vec<_> = paths.collect();
    if let Command::Init(args) = &command {
        for root in std::iter::once(&root).chain(&others) {
            init::run(root, args)?;
        }
        return Ok(0);
    }
    if let Command::Completions { shell } = command {
        completions(shell)?;
        return Ok(0);
    }
    let location = Location {
        root,
        others,
        gateway,
        dotenv,
    };
    let mut workspace = Workspace::open(&location, progress::watcher(ignore_warnings))?;
    match command {
        Command::Run(args) => return running::run(&workspace, args),
        Command::Verify(args) => return state::verify(&workspace, args),
        Command::Api(args) => serving::api(&workspace, args)?,
        Command::State(args) => state::run(&mut workspace, args)?,
        other => commands::run(&workspace, other)?,
    }
    Ok(0)
}
