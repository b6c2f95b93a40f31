//! Runs tasks side by side, each once those before it have succeeded. A failure skips its descendants and no others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::{Condvar, Mutex};

use super::{BuiltModel, Event, Report, Work};
use crate::engine::STACK_BYTES;
use crate::error::{Error, Result};
use crate::plan::Task;
use crate::snapshot::ModelOutcome;

struct Queue {
    /// The task with the longest chain behind it goes first.
    ready: BinaryHeap<(usize, Reverse<usize>)>,
    waiting_for: Vec<usize>,
    running: usize,
    ended: Vec<Option<(BuiltModel, Result<()>)>>,
}

/// `tasks` are in order, parents first.
pub fn run(work: &Work, tasks: &[Task], report: &mut Report) -> Result<()> {
    let mut children = vec![Vec::new(); tasks.len()];
    let mut chain = vec![0; tasks.len()];
    for (index, task) in tasks.iter().enumerate().rev() {
        for parent in &task.after {
            children[*parent].push(index);
            chain[*parent] = chain[*parent].max(chain[index] + 1);
        }
    }
    let queue = Mutex::new(Queue {
        ready: (0..tasks.len())
            .filter(|index| tasks[*index].after.is_empty())
            .map(|index| (chain[index], Reverse(index)))
            .collect(),
        waiting_for: tasks.iter().map(|task| task.after.len()).collect(),
        running: 0,
        ended: tasks.iter().map(|_| None).collect(),
    });
    let changed = Condvar::new();
    let serve = || {
        let mut queue = queue.lock();
        while !queue.ready.is_empty() || queue.running > 0 {
            let Some((_, Reverse(index))) = queue.ready.pop() else {
                changed.wait(&mut queue);
                continue;
            };
            queue.running += 1;
            let (built, result) = parking_lot::MutexGuard::unlocked(&mut queue, || attempt(work, &tasks[index]));
            queue.running -= 1;
            for child in children[index].iter().filter(|_| result.is_ok()) {
                queue.waiting_for[*child] -= 1;
                if queue.waiting_for[*child] == 0 {
                    queue.ready.push((chain[*child], Reverse(*child)));
                }
            }
            queue.ended[index] = Some((built, result));
            changed.notify_all();
        }
    };

    work.tell(Event::Started {
        batches: tasks.iter().filter(|task| task.computes_rows()).map(Task::batch_count).sum(),
    });
    let started = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, serve).map(drop);
        (0..work.context.engine.limits.threads).try_for_each(start)
    });
    let flushed = work.committer.flush();
    work.tell(Event::Finished);
    started.map_err(|cause| Error::bug(format!("cannot start a thread: {cause}"))).and(flushed)?;

    let mut errors = Vec::new();
    for (task, ended) in tasks.iter().zip(queue.into_inner().ended) {
        let Some((built, result)) = ended else {
            report.untried.insert(task.snapshot.name().clone());
            if task.computes_rows() {
                report.skipped.push(task.snapshot.name().clone());
                work.log(task, |run| run.outcome = ModelOutcome::Skipped)?;
            }
            continue;
        };
        if let Err(error) = result {
            report.failed.push(built.model.clone());
            errors.push(error);
        }
        report.unchanged.extend(built.unchanged.then(|| built.model.clone()));
        report.built.extend((!built.intervals.is_empty()).then_some(built));
    }
    errors.extend(work.run_late_audits(report.completed(tasks)).err());
    Error::all(errors)
}

/// A panic in the engine fails its model, and leaves the others to finish.
fn attempt(work: &Work, task: &Task) -> (BuiltModel, Result<()>) {
    let model = task.snapshot.name();
    let _span = tracing::debug_span!("task", %model).entered();
    let mut built = BuiltModel { model: model.clone(), intervals: Default::default(), rows: 0, unchanged: false };
    let result = catch_unwind(AssertUnwindSafe(|| work.perform(task, &mut built)));
    let result = result.unwrap_or_else(|_| Err(Error::bug(format!("{model}: the engine panicked"))));
    if let Err(error) = &result {
        tracing::debug!(kind = ?error.kind(), "failed");
    }
    let logged = work.log_end(task, built.unchanged, result.as_ref().err());
    (built, result.and(logged))
}
