//! Runs tasks side by side, each once those before it have succeeded. A failure skips its
//! descendants and no others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::{Condvar, Mutex};

use super::{BuiltModel, Event, OperationReport, Work};
use crate::engine::STACK_BYTES;
use crate::error::{Error, Result};
use crate::plan::Task;
use crate::snapshot::ModelOutcome;

/// Tasks go by their position in the operation's list.
struct TaskQueue {
    children: Vec<Vec<usize>>,
    /// For each task, the length of the longest chain of tasks that wait for it.
    chain_lengths: Vec<usize>,
    /// The task with the longest chain goes first, and of those the earliest.
    ready: BinaryHeap<(usize, Reverse<usize>)>,
    unfinished_parents: Vec<usize>,
    running: usize,
    results: Vec<Option<TaskResult>>,
}

struct TaskResult {
    built: BuiltModel,
    result: Result<()>,
}

impl TaskQueue {
    fn new(tasks: &[Task]) -> Self {
        let mut children = vec![Vec::new(); tasks.len()];
        let mut chain_lengths = vec![0; tasks.len()];
        let mut ready = BinaryHeap::new();
        for (index, task) in tasks.iter().enumerate().rev() {
            for &parent in &task.after {
                children[parent].push(index);
                chain_lengths[parent] = chain_lengths[parent].max(chain_lengths[index] + 1);
            }
            if task.after.is_empty() {
                ready.push((chain_lengths[index], Reverse(index)));
            }
        }
        Self {
            children,
            chain_lengths,
            ready,
            unfinished_parents: tasks.iter().map(|task| task.after.len()).collect(),
            running: 0,
            results: tasks.iter().map(|_| None).collect(),
        }
    }

    fn finish(&mut self, index: usize, ended: TaskResult) {
        self.running -= 1;
        if ended.result.is_ok() {
            for &child in &self.children[index] {
                self.unfinished_parents[child] -= 1;
                if self.unfinished_parents[child] == 0 {
                    self.ready.push((self.chain_lengths[child], Reverse(child)));
                }
            }
        }
        self.results[index] = Some(ended);
    }
}

/// `tasks` are in order, parents first.
pub fn run(work: &Work, tasks: &[Task], report: &mut OperationReport) -> Result<()> {
    let queue = Mutex::new(TaskQueue::new(tasks));
    let changed = Condvar::new();
    let worker = || {
        let mut queue = queue.lock();
        while !queue.ready.is_empty() || queue.running > 0 {
            let Some((_, Reverse(index))) = queue.ready.pop() else {
                changed.wait(&mut queue);
                continue;
            };
            queue.running += 1;
            let ended =
                parking_lot::MutexGuard::unlocked(&mut queue, || attempt(work, &tasks[index]));
            queue.finish(index, ended);
            changed.notify_all();
        }
    };

    let batches = tasks
        .iter()
        .filter(|task| task.computes_rows())
        .map(Task::batch_count)
        .sum();
    work.emit(Event::Started { batches });
    let started = std::thread::scope(|scope| {
        let start = |_| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, worker)
                .map(drop)
        };
        (0..work.context.engine.limits.threads).try_for_each(start)
    });
    let flushed = work.committer.flush();
    work.emit(Event::Finished);
    started.map_err(|cause| Error::bug(format!("cannot start a thread: {cause}")))?;
    flushed?;

    let mut errors = report_results(work, tasks, queue.into_inner().results, report)?;
    errors.extend(work.run_late_audits(report.completed(tasks)).err());
    Error::all(errors)
}

/// Returns the errors of the tasks that failed.
fn report_results(
    work: &Work,
    tasks: &[Task],
    results: Vec<Option<TaskResult>>,
    report: &mut OperationReport,
) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    for (task, ended) in tasks.iter().zip(results) {
        let Some(TaskResult { built, result }) = ended else {
            report.untried.insert(task.snapshot.name().clone());
            if task.computes_rows() {
                report.skipped.push(task.snapshot.name().clone());
                work.log_run(task, |run| run.outcome = ModelOutcome::Skipped)?;
            }
            continue;
        };
        if let Err(error) = result {
            report.failed.push(built.model.clone());
            errors.push(error);
        }
        if built.unchanged {
            report.unchanged.push(built.model.clone());
        }
        if !built.intervals.is_empty() {
            report.built.push(built);
        }
    }
    Ok(errors)
}

/// A panic in the engine fails its model, and leaves the others to finish.
fn attempt(work: &Work, task: &Task) -> TaskResult {
    let model = task.snapshot.name();
    let _span = tracing::debug_span!("task", %model).entered();
    let mut built = BuiltModel {
        model: model.clone(),
        intervals: Default::default(),
        rows: 0,
        unchanged: false,
    };
    let result = catch_unwind(AssertUnwindSafe(|| work.perform(task, &mut built)));
    let result =
        result.unwrap_or_else(|_| Err(Error::bug(format!("{model}: the engine panicked"))));
    if let Err(error) = &result {
        tracing::debug!(kind = ?error.kind(), "failed");
    }
    let logged = work.log_end(task, built.unchanged, result.as_ref().err());
    TaskResult {
        built,
        result: result.and(logged),
    }
}
