//! The scheduler: runs whenever work is due, and holds no lock in between.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::running::Pass;
use crate::error::{Error, Remark, Result};
use crate::name::ModelName;
use crate::snapshot::OpId;
use crate::time::Timestamp;
use crate::workspace::{Ran, RunRequest, Workspace};

/// How soon a request to stop, and a new plan, are noticed.
const NAP: Duration = Duration::from_millis(100);
const STATE_POLL: Duration = Duration::from_millis(500);
/// Source files can change at any time, and so can the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const SIGNAL_POLLS: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
const RETRIES: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(15 * 60) };

struct Backoff {
    first: Duration,
    longest: Duration,
}

#[derive(Clone, Copy)]
struct Retry {
    failures: u32,
    at: Instant,
}

/// What must change for the scheduler to wake early.
type Orders = Option<(OpId, BTreeSet<ModelName>)>;

impl Backoff {
    fn after(&self, attempts: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(attempts)).min(self.longest)
    }
}

impl Retry {
    fn after(earlier: Option<&Self>) -> Self {
        let failures = earlier.map_or(0, |earlier| earlier.failures);
        Self { failures: failures + 1, at: Instant::now() + RETRIES.after(failures) }
    }
}

impl Workspace {
    /// Tells `each` how every pass went, with the time until failed work is tried again. Returns once `stop` is set,
    /// which also ends a run after the batches in hand. Only a failure of the first pass to start is returned.
    pub fn watch(
        &self,
        request: &RunRequest,
        stop: &AtomicBool,
        mut each: impl FnMut(Result<&Ran, &Error>, Option<Duration>) -> ControlFlow<()>,
    ) -> Result<()> {
        // With --execution-time, the clock starts there and goes on.
        let offset = Self::wall().duration_until(Self::clock(request.span.execution_time.as_ref()));
        let offset = request.span.execution_time.as_ref().map(|_| offset).unwrap_or_default();
        let clock = || Self::wall().checked_add(offset).unwrap_or(Timestamp::MAX);
        // Under no name is the retry of a failure that belongs to no model, such as a hook's.
        let mut retries: BTreeMap<Option<ModelName>, Retry> = BTreeMap::new();
        let mut applied_by = None;
        let mut polls = 0;
        let mut told = Vec::new();
        while !stop.load(Ordering::Relaxed) {
            let orders = self.orders(request);
            let began = Instant::now();
            let resting =
                retries.iter().filter(|(_, retry)| retry.at > began).filter_map(|(name, _)| name.clone()).collect();
            let ran =
                self.pass(request, &Pass { now: clock(), resting: &resting, stop, records_idle: false, applied_by });
            self.config.python.dismiss();
            let report = ran.as_ref().ok().and_then(|ran| ran.report.as_ref());
            let mut failed: Vec<_> = report.iter().flat_map(|report| &report.failed).cloned().map(Some).collect();
            let has_failed = ran.is_err() || report.is_some_and(|report| report.error.is_some());
            failed.extend((has_failed && failed.is_empty()).then_some(None));
            let again: Vec<_> = failed.into_iter().map(|name| (Retry::after(retries.get(&name)), name)).collect();
            retries.retain(|_, retry| retry.at > began);
            retries.extend(again.into_iter().map(|(retry, name)| (name, retry)));
            let retry_in = retries.values().map(|retry| retry.at.saturating_duration_since(Instant::now())).min();

            let mut sleep = retry_in.unwrap_or(LONGEST_SLEEP);
            match &ran {
                Err(error) if applied_by.is_none() => return Err(error.clone()),
                Err(_) => {}
                Ok(Ran { report, pending, applied_by: op, .. }) => {
                    let late: Vec<Remark> = pending.late_data.iter().map(|late| late.remark()).collect();
                    self.remark(late.iter().filter(|remark| report.is_none() && !told.contains(*remark)).cloned());
                    polls = if pending.awaits_outside && report.is_none() { polls + 1 } else { 0 };
                    applied_by = Some(*op);
                    told = late;
                    let until_due =
                        pending.next_due.map(|due| clock().duration_until(due).try_into().unwrap_or_default());
                    let until_poll = pending.awaits_outside.then(|| SIGNAL_POLLS.after(polls));
                    let sooner = [Some(LONGEST_SLEEP), until_due, until_poll].into_iter().flatten();
                    sleep = sooner.filter(|_| !retries.contains_key(&None)).fold(sleep, Duration::min);
                }
            }
            if each(ran.as_ref(), retry_in.filter(|_| has_failed)).is_break() {
                break;
            }
            if self.sleep(sleep, stop, || self.orders(request) != orders) {
                retries.clear();
            }
        }
        Ok(())
    }

    fn orders(&self, request: &RunRequest) -> Orders {
        let env = self.env_or_default(request.env.clone());
        let reader = self.reader().ok()?;
        Some((reader.environment(&env).ok()??.op, reader.paused(&env).ok()?))
    }

    /// True if it was cut short because `has_news` held. That is asked only when the state's file has been written.
    fn sleep(&self, length: Duration, stop: &AtomicBool, has_news: impl Fn() -> bool) -> bool {
        let until = Instant::now() + length;
        let mut next_look = Instant::now();
        let mut seen = None;
        while !stop.load(Ordering::Relaxed) && Instant::now() < until {
            if Instant::now() >= next_look {
                let written = std::fs::metadata(&self.config.state).and_then(|file| file.modified()).ok();
                // A time stamp of the last moments could stay the same through another write.
                let is_settled = written.is_some_and(|written| written.elapsed().is_ok_and(|age| age > 4 * STATE_POLL));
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
