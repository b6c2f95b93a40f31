//! Snapshots that are typed by hand, and a state in memory that plans can be applied to. All days
//! are in January 2026.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::hash::{Digest, Hasher};
use crate::model::{Column, Defaults, Type, read_model};
use crate::name::{EnvName, ModelName};
use crate::plan::{
    self, Analyzer, Backfill, Plan, PlanOptions, QueryAnalysis, Revert, RevertTarget, RunOptions,
    RunPlan, Task,
};
use crate::project::Project;
use crate::snapshot::{
    AppliedSettings, BatchRecord, Environment, Fingerprint, Inputs, Lineage, Manifest, OpId,
    Operation, OperationKind, Snapshot, StateView, Trace,
};
use crate::sql::Fragment;
use crate::time::{Interval, IntervalSet, Timestamp};

fn midnight(day: u8) -> Timestamp {
    format!("2026-01-{day:02}T00:00:00Z").parse().unwrap()
}

/// Without `end` itself.
pub fn days(start: u8, end: u8) -> IntervalSet {
    IntervalSet::between(midnight(start), midnight(end))
}

/// A daily model with the one column `day`. Any edit to its query, or above it, changes its rows.
pub fn snapshot(name: &str, query: &str, parent: Option<&Arc<Snapshot>>) -> Arc<Snapshot> {
    let text = format!(
        "MODEL (name {name}, kind INCREMENTAL_BY_TIME_RANGE (time_column day), \
         start '2026-01-01'); {query}"
    );
    let defaults = Defaults::new(Default::default()).unwrap();
    let model = read_model(&Fragment::whole("m.sql", &text), &defaults, &[])
        .unwrap()
        .models
        .remove(0);
    let above = parent.map_or(Digest::default(), |parent| parent.lineage.rows.digest);
    let rows = Trace {
        digest: Hasher::new("rows").text(query).digest(above).finish(),
        ..Trace::default()
    };
    let parents = Fingerprint::upstream_hash(parent.iter().map(|parent| parent.code_id()));
    let data = Fingerprint::data_hash(&model).unwrap();
    let metadata = Fingerprint::metadata_hash(&model).unwrap();
    Arc::new(Snapshot {
        model,
        fingerprint: Fingerprint {
            data,
            metadata,
            parents,
        },
        parents_without_files: parents,
        parents: parent.iter().map(|parent| parent.name().clone()).collect(),
        prerequisites: Default::default(),
        late_audits: Default::default(),
        columns: vec![Column::new("day", Type::Date)],
        lineage: Lineage::new(rows, vec![Trace::default()]),
        sources: Vec::new(),
        ids: Default::default(),
    })
}

/// Parents first.
pub fn project(snapshots: impl IntoIterator<Item = Arc<Snapshot>>) -> Project {
    Project {
        snapshots: snapshots
            .into_iter()
            .map(|snapshot| (snapshot.name().clone(), snapshot))
            .collect(),
        seeds: Default::default(),
        settings: AppliedSettings {
            vde: true,
            ..AppliedSettings::default()
        },
        semantics: Default::default(),
        renames: Default::default(),
    }
}

pub fn options(env: &str, today: u8) -> PlanOptions {
    PlanOptions {
        env: env.parse().unwrap(),
        create_from: EnvName::prod(),
        now: midnight(today),
        wall: midnight(today),
        ttl: None,
        start: None,
        end: None,
        min_intervals: 0,
        restate: Default::default(),
        backfill_only: None,
        backfill: Backfill::Compute,
        run: false,
        ignore_cron: false,
        no_gaps: false,
        forward_only: false,
        effective_from: None,
        preview: false,
        allow_destructive: Default::default(),
        allow_additive: Default::default(),
        categories: Default::default(),
        use_finalized_state: false,
    }
}

pub fn run_options(today: u8) -> RunOptions {
    RunOptions {
        now: midnight(today),
        wall: midnight(today),
        start: None,
        end: None,
        ignore_cron: false,
        only: None,
        wait_for_parents: true,
        paused: Default::default(),
        resting: Default::default(),
        forced: Default::default(),
        last_checked: Default::default(),
        source_errors: Default::default(),
    }
}

pub fn task<'a>(tasks: &'a [Task], name: &str) -> &'a Task {
    tasks
        .iter()
        .find(|task| task.snapshot.name().as_str() == name)
        .unwrap()
}

#[derive(Default)]
pub struct World {
    pub state: StateView,
}

impl World {
    pub fn plan(&self, project: &Project, options: &PlanOptions) -> Plan {
        plan::plan(project, &self.state, options, &SameDay).unwrap()
    }

    /// Plans, and records the plan as applied, with no files.
    pub fn deploy(&mut self, project: &Project, options: &PlanOptions) -> Plan {
        let plan = self.plan(project, options);
        let state = &mut self.state;
        for task in &plan.tasks {
            task.prepare(&mut state.ledger).unwrap();
            for (interval, partial_until) in task.batches() {
                let fill = BatchRecord {
                    interval,
                    thinned: Default::default(),
                    files: None,
                    inputs: None,
                    audits: Default::default(),
                    lacks: task.lacks.clone(),
                    empty: false,
                    partial_until,
                };
                state.ledger.fill(&task.version, fill).unwrap();
            }
            state
                .snapshots
                .insert(task.snapshot.id(), task.snapshot.clone());
        }
        let environment = Environment {
            op: state.next_op,
            finalized: true,
            ..plan.environment.clone()
        };
        state
            .environments
            .insert(options.env.clone(), Arc::new(environment));
        state.next_op = OpId(state.next_op.0 + 1);
        plan
    }

    /// Of prod, with no signal in the way.
    pub fn run(&self, options: &RunOptions) -> RunPlan {
        let prod = &self.state.environments[&EnvName::prod()];
        plan::schedule_run(&self.state, prod, options, &SameDay, &|_, _, _| {
            Ok(IntervalSet::default())
        })
        .unwrap()
    }

    pub fn revert_last_plan(
        &self,
        to: &Environment,
        snapshots: BTreeMap<ModelName, Arc<Snapshot>>,
    ) -> Revert {
        let now = midnight(4);
        let last = Operation::begin(
            self.state.next_op.previous(),
            OperationKind::Plan,
            to.name.clone(),
            now,
            now,
        );
        let target = RevertTarget {
            environment: to.clone(),
            snapshots,
            undone: vec![last],
            revisions: Default::default(),
            allow_destructive: Default::default(),
        };
        plan::revert(&self.state, target, now, &SameDay).unwrap()
    }
}

/// Stands in for the engine: each day of a model reads the same day of its input.
struct SameDay;

impl Analyzer for SameDay {
    fn analyze<'a>(&'a self, _: &'a Snapshot) -> Box<dyn QueryAnalysis + 'a> {
        Box::new(Self)
    }
}

impl QueryAnalysis for SameDay {
    fn looks_up(&self, _: &ModelName, _: &IntervalSet) -> bool {
        false
    }

    fn intervals_reading_parent(
        &self,
        _: &ModelName,
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        among.intersect(&span.into())
    }

    fn intervals_reading_sources(
        &self,
        _: &Inputs,
        times: &IntervalSet,
        among: &IntervalSet,
    ) -> IntervalSet {
        among.intersect(times)
    }

    fn stores_exact_time(&self, _: &Manifest) -> bool {
        true
    }
}
