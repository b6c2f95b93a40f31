//! Progress on stderr: lines for the batches, and on a terminal a bar below them.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::terminal::{DIM, GREEN, paint, remark, say};
use super::views::count;
use crate::apply::{Event, Events};
use crate::name::ModelName;

/// With more batches than this, only the first, the slow ones and each twentieth of the way get a
/// line.
const BATCHES_LISTED: u64 = 200;
const FIRST_BATCHES: u64 = 10;
const SLOW_SECONDS: f64 = 1.0;

#[derive(Default)]
struct Progress {
    bar: Option<ProgressBar>,
    building: Vec<ModelName>,
    done: u64,
    total: u64,
}

pub fn watcher(ignore_warnings: bool) -> Events {
    let progress = Mutex::new(Progress::default());
    Arc::new(move |event| {
        if !(ignore_warnings && matches!(event, Event::Remark(_))) {
            progress.lock().show(event);
        }
    })
}

impl Progress {
    fn show(&mut self, event: Event) {
        match event {
            Event::Remark(text) => self.above_bar(|| remark(&text)),
            Event::Started { batches } => {
                self.done = 0;
                self.total = batches;
                // The log's lines would tear the bar.
                let has_room = std::io::stderr().is_terminal() && !super::log::is_on();
                self.bar = (batches > 0 && has_room).then(|| bar(batches));
            }
            Event::Building { model } => self.building.push(model),
            Event::Ended { model } => self.building.retain(|other| *other != model),
            Event::Built {
                model,
                interval,
                rows,
                seconds,
            } => {
                let interval = interval.map_or(String::new(), |interval| format!(" {interval}"));
                let figures = paint(
                    DIM,
                    format_args!("({}, {seconds:.2} s)", count(rows, "row")),
                );
                self.count(
                    &format!("{} {model}{interval} {figures}", paint(GREEN, "built")),
                    seconds >= SLOW_SECONDS,
                );
            }
            Event::Unchanged { model } => {
                self.count(&format!("{} {model}", paint(DIM, "unchanged")), false)
            }
            Event::Finished => {
                if let Some(bar) = self.bar.take() {
                    bar.finish_and_clear();
                }
            }
        }
        if let Some(bar) = &self.bar {
            bar.set_position(self.done);
            bar.set_message(
                self.building
                    .iter()
                    .map(ModelName::as_str)
                    .collect::<Vec<_>>()
                    .join(", "),
            );
        }
    }

    fn count(&mut self, batch: &str, is_slow: bool) {
        self.done += 1;
        // Changes in a parent may call for more batches than were foreseen.
        let done = self.done;
        let total = self.total.max(self.done);
        if total <= BATCHES_LISTED
            || done <= FIRST_BATCHES
            || is_slow
            || done == total
            || done.is_multiple_of(total / 20)
        {
            let step = paint(
                DIM,
                format_args!("[{done:>width$}/{total}]", width = total.to_string().len()),
            );
            self.above_bar(|| say(&format!("{step} {batch}")));
        }
    }

    fn above_bar(&self, write: impl Fn()) {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

fn bar(batches: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(batches).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
