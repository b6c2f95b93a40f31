//! The scheduler: runs whenever work is due, and holds no lock in between.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::SignedDuration;

use super::pending_work::PendingWork;
use super::running::Pass;
use crate::error::{Error, Remark, Result};
use crate::name::ModelName;
use crate::snapshot::OpId;
use crate::time::Timestamp;
use crate::workspace::{RunOutcome, RunRequest, Workspace};

/// How soon a request to stop, and a new plan, are noticed.
const NAP: Duration = Duration::from_millis(100);
const STATE_POLL: Duration = Duration::from_millis(500);
/// Source files can change at any time, and so can the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const SIGNAL_POLLS: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};
const RETRIES: Backoff = Backoff {
    first: Duration::from_secs(2),
    longest: Duration::from_secs(15 * 60),
};

struct Backoff {
    first: Duration,
    longest: Duration,
}

#[derive(Clone, Copy)]
struct Retry {
    failures: u32,
    at: Instant,
}

/// The last plan or revert, and the paused models. A change in either wakes the scheduler early.
type Orders = Option<(OpId, BTreeSet<ModelName>)>;

impl Backoff {
    fn after(&self, attempts: u32) -> Duration {
        self.first
            .saturating_mul(2u32.saturating_pow(attempts))
            .min(self.longest)
    }
}

/// When failed work is tried again. Under no name is a failure that belongs to no model, such as a
/// hook's.
#[derive(Default)]
struct Retries(BTreeMap<Option<ModelName>, Retry>);

impl Retries {
    /// The models whose time to be tried again has not come.
    fn resting_at(&self, now: Instant) -> BTreeSet<ModelName> {
        self.0
            .iter()
            .filter(|(_, retry)| retry.at > now)
            .filter_map(|(name, _)| name.clone())
            .collect()
    }

    /// Takes in what failed in the pass that `began` then, and forgets what that pass tried with
    /// success.
    fn update(&mut self, began: Instant, failed: Vec<Option<ModelName>>) {
        let mut renewed = Vec::new();
        for name in failed {
            let failures = self.0.get(&name).map_or(0, |earlier| earlier.failures);
            renewed.push((
                name,
                Retry {
                    failures: failures + 1,
                    at: Instant::now() + RETRIES.after(failures),
                },
            ));
        }
        self.0.retain(|_, retry| retry.at > began);
        self.0.extend(renewed);
    }

    fn next_in(&self) -> Option<Duration> {
        self.0
            .values()
            .map(|retry| retry.at.saturating_duration_since(Instant::now()))
            .min()
    }

    fn concern_whole_run(&self) -> bool {
        self.0.contains_key(&None)
    }
}

fn has_failed(outcome: &Result<RunOutcome>) -> bool {
    match outcome {
        Ok(outcome) => outcome
            .report
            .as_ref()
            .is_some_and(|report| report.error.is_some()),
        Err(_) => true,
    }
}

/// The keys of `Retries` for one pass.
fn failures(outcome: &Result<RunOutcome>) -> Vec<Option<ModelName>> {
    match outcome {
        Ok(RunOutcome {
            report: Some(report),
            ..
        }) if !report.failed.is_empty() => report.failed.iter().cloned().map(Some).collect(),
        _ if has_failed(outcome) => vec![None],
        _ => Vec::new(),
    }
}

/// How long until the clock or a signal may give work. `polls` counts the passes in a row that
/// signals have held back.
fn time_until_work(pending: &PendingWork, polls: u32, now: Timestamp) -> Duration {
    let mut wait = LONGEST_SLEEP;
    if let Some(due) = pending.next_due {
        wait = wait.min(now.duration_until(due).try_into().unwrap_or_default());
    }
    if pending.awaits_outside {
        wait = wait.min(SIGNAL_POLLS.after(polls));
    }
    wait
}

impl Workspace {
    /// Tells `each` how every pass went, with the time until failed work is tried again. Returns
    /// once `stop` is set, which also ends a run after the batches in hand. Only a failure of the
    /// first pass to start is returned.
    pub fn watch(
        &self,
        request: &RunRequest,
        stop: &AtomicBool,
        mut each: impl FnMut(Result<&RunOutcome, &Error>, Option<Duration>) -> ControlFlow<()>,
    ) -> Result<()> {
        // With --execution-time, the clock starts there and goes on.
        let offset = match &request.span.execution_time {
            Some(time) => Self::wall().duration_until(Self::clock(Some(time))),
            None => SignedDuration::ZERO,
        };
        let clock = || Self::wall().checked_add(offset).unwrap_or(Timestamp::MAX);
        let mut retries = Retries::default();
        let mut applied_by = None;
        let mut polls = 0;
        let mut shown_late_data = Vec::new();
        while !stop.load(Ordering::Relaxed) {
            let orders = self.orders(request);
            let began = Instant::now();
            let resting = retries.resting_at(began);
            let pass = Pass {
                now: clock(),
                resting: &resting,
                stop,
                records_idle: false,
                applied_by,
            };
            let outcome = self.pass(request, &pass);
            self.config.python.stop_idle_workers();
            retries.update(began, failures(&outcome));
            let retry_in = retries.next_in();

            let mut sleep = retry_in.unwrap_or(LONGEST_SLEEP);
            match &outcome {
                Err(error) if applied_by.is_none() => return Err(error.clone()),
                Err(_) => {}
                Ok(outcome) => {
                    let pending = &outcome.pending;
                    applied_by = Some(outcome.applied_by);
                    shown_late_data = self.show_new_late_data(outcome, &shown_late_data);
                    let is_held_back = pending.awaits_outside && outcome.report.is_none();
                    polls = if is_held_back { polls + 1 } else { 0 };
                    if !retries.concern_whole_run() {
                        sleep = sleep.min(time_until_work(pending, polls, clock()));
                    }
                }
            }
            let retry_in = if has_failed(&outcome) { retry_in } else { None };
            if each(outcome.as_ref(), retry_in).is_break() {
                break;
            }
            if self.sleep(sleep, stop, || self.orders(request) != orders) {
                retries = Retries::default();
            }
        }
        Ok(())
    }

    /// Shows the remarks on late data that are not among `shown`. Returns all that hold now.
    fn show_new_late_data(&self, outcome: &RunOutcome, shown: &[Remark]) -> Vec<Remark> {
        let late_data = outcome.pending.late_data.iter();
        let remarks: Vec<Remark> = late_data.map(|late| late.remark()).collect();
        // A pass that is recorded has shown its own.
        if outcome.report.is_none() {
            let new = remarks.iter().filter(|remark| !shown.contains(remark));
            self.remark(new.cloned());
        }
        remarks
    }

    fn orders(&self, request: &RunRequest) -> Orders {
        let env = self.env_or_default(request.env.clone());
        let reader = self.reader().ok()?;
        Some((
            reader.environment(&env).ok()??.op,
            reader.paused(&env).ok()?,
        ))
    }

    /// True if it was cut short because `has_news` held. That is asked only when the state's file
    /// has been written.
    fn sleep(&self, length: Duration, stop: &AtomicBool, has_news: impl Fn() -> bool) -> bool {
        let until = Instant::now() + length;
        let mut next_look = Instant::now();
        let mut seen = None;
        while !stop.load(Ordering::Relaxed) && Instant::now() < until {
            if Instant::now() >= next_look {
                let written = std::fs::metadata(&self.config.state)
                    .and_then(|file| file.modified())
                    .ok();
                // A time stamp of the last moments could stay the same through another write.
                let is_settled = written
                    .is_some_and(|written| written.elapsed().is_ok_and(|age| age > 4 * STATE_POLL));
                if (std::mem::replace(&mut seen, written) != written || !is_settled) && has_news() {
                    return true;
                }
                next_look += STATE_POLL;
            }
            std::thread::sleep(NAP.min(until.saturating_duration_since(Instant::now())));
        }
        false
    }
}
