//! Ending a command that stays up.

use std::sync::atomic::{AtomicBool, Ordering};

use super::terminal::say;
use crate::error::{Error, Result};

pub static STOP: AtomicBool = AtomicBool::new(false);

/// The first SIGTERM or Ctrl-C lets the batches in hand commit. The second ends the process, which loses only those.
pub fn stop_on_signals() -> Result<()> {
    let failed = |cause| Error::bug(format!("cannot listen for signals: {cause}"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().map_err(failed)?;
    let mut next = runtime.block_on(async { signals() }).map_err(failed)?;
    let listen = move || {
        runtime.block_on(next());
        STOP.store(true, Ordering::Relaxed);
        say("Stopping once the work in hand is committed.");
        runtime.block_on(next());
        std::process::exit(1)
    };
    std::thread::Builder::new().spawn(listen).map(drop).map_err(failed)
}

#[cfg(unix)]
fn signals() -> std::io::Result<impl AsyncFnMut() + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} })
}

#[cfg(not(unix))]
fn signals() -> std::io::Result<impl AsyncFnMut() + Send> {
    Ok(async || _ = tokio::signal::ctrl_c().await)
}
