//! Progress on stderr: a line for each batch, and on a terminal a bar below them.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::terminal::{DIM, GREEN, paint, remark, say};
use super::views::count;
use crate::apply::{Event, Events};
use crate::name::ModelName;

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
                (self.done, self.total) = (0, batches);
                self.bar = (batches > 0 && std::io::stderr().is_terminal()).then(|| bar(batches));
            }
            Event::Building { model } => self.building.push(model),
            Event::Ended { model } => self.building.retain(|other| *other != model),
            Event::Built { model, interval, rows, seconds } => {
                self.done += 1;
                let step = self.step();
                let interval = interval.map_or(String::new(), |interval| format!(" {interval}"));
                let figures = paint(DIM, format_args!("({}, {seconds:.2} s)", count(rows, "row")));
                self.above_bar(|| say(&format!("{step} {} {model}{interval} {figures}", paint(GREEN, "built"))));
            }
            Event::Unchanged { model } => {
                self.done += 1;
                self.above_bar(|| say(&format!("{} {} {model}", self.step(), paint(DIM, "unchanged"))));
            }
            Event::Finished => self.bar.take().into_iter().for_each(|bar| bar.finish_and_clear()),
        }
        if let Some(bar) = &self.bar {
            bar.set_position(self.done);
            bar.set_message(self.building.iter().map(ModelName::as_str).collect::<Vec<_>>().join(", "));
        }
    }

    fn step(&self) -> String {
        paint(DIM, format_args!("[{:>width$}/{}]", self.done, self.total, width = self.total.to_string().len()))
    }

    fn above_bar(&self, write: impl Fn()) {
        self.bar.as_ref().map_or_else(&write, |bar| bar.suspend(&write));
    }
}

fn bar(batches: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(batches).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
