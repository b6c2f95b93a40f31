//! Incremental equals fresh: whatever has happened to a project, its tables are those of one build
//! from nothing. That build has every file there ever was, so no row may be lost with a file that
//! was archived or overwritten.
//!
//! `VULCAN_HISTORIES=n` plays more histories, and `VULCAN_SEED=n` starts from another seed.

mod advice;
mod events;
mod exports;
pub mod graph;
mod versions;

use std::collections::HashMap;

use events::{DAYS, LateRow};
use graph::{Graph, Random};
use rayon::prelude::*;

use crate::project::{Project, setting};

const STEPS: usize = 16;

/// What an environment is made from.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Inputs {
    graph: Graph,
    corrections: Vec<u64>,
}

struct History {
    seed: u64,
    random: Random,
    project: Project,
    /// The files on disk.
    local: Inputs,
    late: Vec<LateRow>,
    drafts: Vec<Graph>,
    /// Prod after each promotion that is still retained, with the operation's id.
    applied: Vec<(u64, Inputs)>,
    dev: Option<Graph>,
    /// Prod is built up to this day of January.
    today: u64,
    log: Vec<String>,
    fresh: HashMap<(Inputs, u64, usize), Vec<String>>,
}

#[test]
fn any_history_ends_in_the_rows_of_a_build_from_nothing() {
    play_seeds(|seed| {
        let mut history = History::new(seed);
        history.plan_prod("");
        for _ in 0..STEPS {
            history.step();
        }
        history.plan_prod("");
    });
}

fn play_seeds(play: fn(u64)) {
    let first: u64 = setting("VULCAN_SEED", 1);
    let count = setting(
        "VULCAN_HISTORIES",
        if std::env::var("VULCAN_SEED").is_ok() {
            1
        } else {
            6
        },
    );
    let failed: Vec<u64> = (first..first + count)
        .into_par_iter()
        .filter(|seed| std::panic::catch_unwind(|| play(*seed)).is_err())
        .collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn write(project: &Project, inputs: &Inputs, late: &[LateRow], failing: bool) {
    events::write(project, &inputs.corrections, late);
    for (path, text) in inputs.graph.files(failing) {
        project.write(path, text);
    }
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let local = Inputs {
            graph: Graph::random(&mut random),
            corrections: vec![0; DAYS as usize],
        };
        let (late, drafts, applied, log, fresh) = Default::default();
        let project = Project::empty();
        for day in 1..5 {
            project.write(format!("ready/2026-01-{day:02}"), "");
        }
        Self {
            seed,
            random,
            project,
            local,
            late,
            drafts,
            applied,
            dev: None,
            today: 5,
            log,
            fresh,
        }
    }

    fn step(&mut self) {
        if self.random.below(3) > 0 {
            self.drafts.push(self.local.graph.clone());
            for _ in 0..=self.random.below(2) {
                self.local.graph.edit(&mut self.random);
            }
        } else if !self.drafts.is_empty() && self.random.below(2) == 0 {
            self.local.graph =
                self.drafts[self.random.below(self.drafts.len() as u64) as usize].clone();
        }
        match self.random.below(27) {
            0..=3 => self.plan_prod(""),
            4..=6 => self.plan_dev(),
            7 => self.plan_partly(),
            8 | 9 => self.run(),
            10 | 11 => self.restate(),
            12 | 13 => self.revert(),
            14 => self.fail(),
            15 | 16 if self.local.graph.restates => self.correct_source(),
            15 | 16 | 20..=22 => self.deliver_late(),
            23..=25 => self.take_file_away(),
            #[cfg(target_os = "linux")]
            17..=19 => self.suffer_faults(),
            _ => self.clean_up(),
        }
    }

    fn plan_prod(&mut self, flags: &str) {
        self.apply_to_prod(flags);
        self.check("prod", self.local.clone());
    }

    /// A restatement takes no edits, so a plan goes before it.
    fn apply_to_prod(&mut self, flags: &str) {
        if flags.contains("--restate-model") {
            self.apply_to_prod("");
        }
        write(&self.project, &self.local, &self.late, false);
        self.plan(flags);
    }

    fn plan(&mut self, flags: &str) {
        let report = self.call(&format!("plan {} --auto-apply {flags}", self.clock()), 0);
        self.applied
            .extend(report["id"].as_u64().map(|id| (id, self.local.clone())));
    }

    fn restate(&mut self) {
        self.apply_to_prod("");
        let day = self.random.below(self.today - 1);
        self.local.corrections[day as usize] += 1;
        write(&self.project, &self.local, &self.late, false);
        self.plan(&format!(
            "--restate-model x.m0 --start {0} --end {0}",
            events::date(day)
        ));
        self.check("prod", self.local.clone());
    }

    fn deliver_late(&mut self) {
        let day = self.random.below(self.today - 1);
        let appended_to = (self.random.below(2) == 0).then_some(day);
        self.late.push(LateRow { day, appended_to });
        self.log.push(format!(
            "a late row for {}, appended: {}",
            events::date(day),
            appended_to.is_some()
        ));
        if self.random.below(3) == 0 {
            return self.plan_prod("");
        }
        events::write(
            &self.project,
            &self.applied.last().unwrap().1.corrections,
            &self.late,
        );
        self.catch_up();
    }

    /// While a day's file is archived or overwritten, a plan either keeps its rows or is refused.
    fn take_file_away(&mut self) {
        self.local
            .corrections
            .clone_from(&self.applied.last().unwrap().1.corrections);
        write(&self.project, &self.local, &self.late, false);
        let day = self.random.below(self.today - 1);
        let is_archived = self.random.below(3) > 0;
        self.log.push(format!(
            "{} goes, archived: {is_archived}",
            events::path(day)
        ));
        if is_archived {
            std::fs::remove_file(self.project.path(events::path(day))).unwrap();
        } else {
            events::overwrite(&self.project, day);
        }
        if self.random.below(2) == 0 {
            self.run_a_day();
        }
        let flags = self.random.pick(&["", "", "--restate-model x.m0"]);
        let line = format!("plan {} --auto-apply {flags} --format json", self.clock());
        self.log.push(format!("vulcan {line}"));
        let ended = self.project.call(&line);
        let is_refused =
            ended.status == Some(1) && ended.err.contains("--allow-destructive-model x.m0");
        assert!(
            is_refused || (ended.status == Some(0) && flags.is_empty()),
            "{}\n{}",
            self.story(),
            ended.err
        );
        if !is_refused {
            let report: serde_json::Value = serde_json::from_str(&ended.out).unwrap();
            self.applied
                .extend(report["id"].as_u64().map(|id| (id, self.local.clone())));
        }
        self.catch_up();
        self.log.push("it comes back".to_owned());
        write(&self.project, &self.local, &self.late, false);
        self.catch_up();
    }

    fn run_a_day(&mut self) {
        self.start_next_day();
        self.catch_up();
        self.dev
            .clone()
            .inspect(|_| _ = self.call(&format!("run dev {}", self.clock()), 0));
    }

    fn start_next_day(&mut self) {
        if self.today < DAYS {
            self.project
                .write(format!("ready/2026-01-{:02}", self.today), "");
            self.today += 1;
        }
    }

    /// Nobody restates anything: the run has to notice.
    fn correct_source(&mut self) {
        self.local.corrections[self.random.below(self.today - 1) as usize] += 1;
        self.applied
            .last_mut()
            .unwrap()
            .1
            .corrections
            .clone_from(&self.local.corrections);
        write(&self.project, &self.local, &self.late, false);
        self.catch_up();
    }

    fn plan_dev(&mut self) {
        let flags = self.random.pick(&[
            "",
            "",
            "",
            "--start 2026-01-03",
            "--skip-backfill",
            "--restate-model x.m1",
        ]);
        write(&self.project, &self.local, &self.late, false);
        if flags.contains("--restate-model") {
            self.call(&format!("plan dev {} --auto-apply", self.clock()), 0);
        }
        self.call(
            &format!("plan dev {} --auto-apply {flags}", self.clock()),
            0,
        );
        self.dev = Some(self.local.graph.clone());
        if flags.is_empty() {
            self.check("dev", self.local.clone());
        }
    }

    fn plan_partly(&mut self) {
        let flags = self.random.pick(&[
            "--start 2026-01-02 --end 2026-01-03",
            "--skip-backfill",
            "--backfill-model x.m2",
        ]);
        self.apply_to_prod(flags);
        self.catch_up();
    }

    /// Dev goes first, and so builds from parents that prod then fills. The signals of the new days
    /// come in any order, with a run before each.
    fn run(&mut self) {
        let mut days: Vec<u64> =
            (self.today..(self.today + 1 + self.random.below(2)).min(DAYS)).collect();
        self.today += days.len() as u64;
        while !days.is_empty() {
            // Before the later of the crons has ticked.
            self.call(&format!("run @2026-01-{:02}T01:00:00", self.today), 0);
            let day = days.remove(self.random.below(days.len() as u64) as usize);
            self.log.push(format!("touch ready/2026-01-{day:02}"));
            self.project.write(format!("ready/2026-01-{day:02}"), "");
        }
        if self.random.below(2) == 0 {
            self.call(&format!("run @2026-01-{:02}T01:00:00", self.today), 0);
        }
        let run_dev = format!("run dev {}", self.clock());
        self.dev.clone().inspect(|_| _ = self.call(&run_dev, 0));
        self.catch_up();
        if let Some(graph) = self.dev.clone() {
            self.call(&run_dev, 0);
            self.check(
                "dev",
                Inputs {
                    graph,
                    ..self.local.clone()
                },
            );
        }
    }

    fn catch_up(&mut self) {
        self.call(&format!("run {}", self.clock()), 0);
        self.check("prod", self.applied.last().unwrap().1.clone());
    }

    fn revert(&mut self) {
        let Some(last) = self.applied.len().checked_sub(2) else {
            return;
        };
        let back_to = if self.random.below(3) == 0 {
            self.random.below(last as u64 + 1) as usize
        } else {
            last
        };
        let (id, then) = self.applied[back_to].clone();
        let flags = if back_to == last {
            String::new()
        } else {
            format!("--to {id}")
        };
        let report = self.call(&format!("revert --auto-apply {flags}"), 0);
        self.applied
            .push((report["id"].as_u64().unwrap(), then.clone()));
        let sources_differ = self.applied[back_to..]
            .iter()
            .any(|(_, inputs)| inputs.corrections != self.local.corrections);
        if back_to == last || !sources_differ {
            write(&self.project, &then, &self.late, false);
            self.catch_up();
        }
        if sources_differ {
            // Rows from before a correction are back, while other versions have it. A restatement
            // ends that.
            write(&self.project, &self.local, &self.late, false);
            let restate = "--restate-model x.m0 --allow-destructive-model x.m0";
            let report = self.call(&format!("plan {} --auto-apply {restate}", self.clock()), 0);
            let corrected = Inputs {
                corrections: self.local.corrections.clone(),
                ..then
            };
            self.applied
                .push((report["id"].as_u64().unwrap(), corrected));
            self.catch_up();
        }
    }

    fn fail(&mut self) {
        let flags = self
            .random
            .pick(&["", "--restate-model x.m0 --select-model 'x.*'"]);
        write(&self.project, &self.local, &self.late, true);
        self.call(&format!("plan {} --auto-apply {flags}", self.clock()), 1);
        self.check("prod", self.applied.last().unwrap().1.clone());
    }

    /// The disk fails or the power goes, in a plan, a run and the janitor. Each is then simply
    /// started again.
    #[cfg(target_os = "linux")]
    fn suffer_faults(&mut self) {
        use crate::faults::disk::{FAULTS, strike};
        let suffer = |history: &mut Self, line: &str| {
            let fault = FAULTS[history.random.below(5) as usize];
            let at = 1 + history.random.below(150);
            let call = strike(&history.project, line, fault, at).call;
            history
                .log
                .push(format!("vulcan {line}, with {fault:?} at {call:?}"));
        };
        let flags = self.random.pick(&["", "--restate-model x.m0"]);
        write(&self.project, &self.local, &self.late, false);
        suffer(self, &format!("plan {} --auto-apply {flags}", self.clock()));
        // The plan may have been applied all the same.
        let environments = self.project.json("environments");
        let prod = environments
            .as_array()
            .unwrap()
            .iter()
            .find(|env| env["name"] == "prod")
            .unwrap();
        let operation = prod["operation"].as_u64().unwrap();
        let (last, before) = self.applied.last().unwrap().clone();
        if operation != last {
            self.applied.push((
                operation,
                if flags.is_empty() {
                    self.local.clone()
                } else {
                    before
                },
            ));
        }
        self.plan_prod(flags);
        self.start_next_day();
        suffer(self, &format!("run {}", self.clock()));
        self.catch_up();
        self.dev
            .clone()
            .inspect(|_| _ = self.call(&format!("run dev {}", self.clock()), 0));
        suffer(self, "janitor --ignore-ttl");
        self.clean_up();
    }

    fn clean_up(&mut self) {
        if self.dev.take_if(|_| self.random.below(2) == 0).is_some() {
            self.call("invalidate dev", 0);
        }
        self.call("janitor --ignore-ttl", 0);
        self.applied.drain(..self.applied.len() - 1);
        self.check("prod", self.applied[0].1.clone());
    }

    fn clock(&self) -> String {
        format!("@2026-01-{:02}T07:00:00", self.today)
    }

    fn call(&mut self, line: &str, status: i32) -> serde_json::Value {
        self.log.push(format!("vulcan {line}"));
        let ended = self.project.call(&format!("{line} --format json"));
        assert_eq!(
            ended.status,
            Some(status),
            "{}\n{}",
            self.story(),
            ended.err
        );
        serde_json::from_str(&ended.out).unwrap()
    }

    fn check(&mut self, env: &str, inputs: Inputs) {
        let query = inputs.graph.dump();
        let clock = self.clock();
        let found = self.project.rows(&if env == "dev" {
            query.replace("x.m", "x__dev.m")
        } else {
            query.clone()
        });
        let build = |(inputs, ..): &(Inputs, u64, usize)| {
            let fresh = Project::empty();
            write(&fresh, inputs, &self.late, false);
            fresh.ok(&format!("plan {clock} --auto-apply"));
            fresh.rows(&query)
        };
        let expected = self
            .fresh
            .entry((inputs.clone(), self.today, self.late.len()))
            .or_insert_with_key(build)
            .clone();
        let difference = found
            .iter()
            .map(Some)
            .chain([None])
            .zip(expected.iter().map(Some).chain([None]))
            .find(|(a, b)| a != b);
        let models: Vec<String> = inputs
            .graph
            .files(false)
            .into_iter()
            .map(|(_, text)| text)
            .collect();
        assert!(
            difference.is_none(),
            "{}\n{env} differs from a fresh build, first at {difference:?}\n{}",
            self.story(),
            models.join("\n")
        );
    }

    fn story(&self) -> String {
        format!("VULCAN_SEED={}\n{}", self.seed, self.log.join("\n"))
    }
}
