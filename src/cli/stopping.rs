//! Ending a command on a signal.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::terminal::say;
use crate::error::{Error, Result};

pub static STOP: AtomicBool = AtomicBool::new(false);

const CTRL_C_GRACE: Duration = Duration::from_secs(1);

const EXIT_ON_CTRL_C: i32 = 130;

fn failed(cause: std::io::Error) -> Error {
    Error::bug(format!("cannot listen for signals: {cause}"))
}

/// For a command that may end at any point. Someone at a terminal is told that no harm was done.
pub fn explain_ctrl_c() -> Result<()> {
    if !std::io::stderr().is_terminal() {
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(failed)?;
    let listen = move || {
        if runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            say(
                "\nStopped. Readers see the last commit, and the same command goes on from what is \
                 built.",
            );
            std::process::exit(EXIT_ON_CTRL_C)
        }
    };
    std::thread::Builder::new()
        .spawn(listen)
        .map(drop)
        .map_err(failed)
}

/// SIGTERM lets the batches in hand commit, and Ctrl-C does if they are quick. A second signal ends
/// the process, which loses only those.
pub fn stop_on_signals() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(failed)?;
    let mut next = runtime.block_on(async { signals() }).map_err(failed)?;
    let listen = move || {
        let is_ctrl_c = runtime.block_on(next());
        STOP.store(true, Ordering::Relaxed);
        say("Stopping once the work in hand is committed.");
        let patience = if is_ctrl_c {
            CTRL_C_GRACE
        } else {
            Duration::MAX
        };
        _ = runtime.block_on(async { tokio::time::timeout(patience, next()).await });
        std::process::exit(1)
    };
    std::thread::Builder::new()
        .spawn(listen)
        .map(drop)
        .map_err(failed)
}

/// The function waits for the next one, and tells whether it was Ctrl-C.
#[cfg(unix)]
fn signals() -> std::io::Result<impl AsyncFnMut() -> bool + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move || tokio::select! { _ = terminate.recv() => false, _ = interrupt.recv() => true })
}

#[cfg(not(unix))]
fn signals() -> std::io::Result<impl AsyncFnMut() -> bool + Send> {
    Ok(async || tokio::signal::ctrl_c().await.is_ok())
}
