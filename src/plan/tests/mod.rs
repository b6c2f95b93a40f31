//! The planner on its own: values in, tasks out.

mod world;

use self::world::{World, days, options, project, run_options, snapshot, task};
use super::{Action, Build, Category, ChangeKind, Plan, PlanOptions, RunOptions, Wait};
use crate::error::Error;
use crate::name::EnvName;
use crate::project::Project;
use crate::snapshot::Preview;

/// `s.orders` with this query, and `s.revenue`, which reads it.
fn shop(orders_query: &str) -> Project {
    let orders = snapshot("s.orders", orders_query, None);
    let revenue = snapshot("s.revenue", "SELECT day FROM s.orders", Some(&orders));
    project([orders, revenue])
}

fn first_shop() -> Project {
    shop("SELECT day FROM a")
}

fn edited_shop() -> Project {
    shop("SELECT day FROM a WHERE is_paid")
}

/// Prod has the first shop, with January 1 to 3.
fn deployed() -> World {
    let mut world = World::default();
    world.deploy(&first_shop(), &options("prod", 4));
    world
}

fn changes(plan: &Plan) -> Vec<(&str, ChangeKind, Category)> {
    plan.changes
        .iter()
        .map(|change| (change.model.as_str(), change.change, change.category))
        .collect()
}

#[test]
fn a_new_model_is_built_from_its_start_and_after_its_parent() {
    let plan = World::default().plan(&first_shop(), &options("prod", 4));
    assert!(
        plan.is_new
            && plan
                .changes
                .iter()
                .all(|change| change.change == ChangeKind::Added)
    );
    for task in &plan.tasks {
        assert_eq!(
            (&task.build, &task.intervals),
            (&Build::Compute, &days(1, 4))
        );
        assert!(task.create.is_some() && !task.draft);
    }
    assert_eq!(task(&plan.tasks, "s.revenue").after, [0]);
}

#[test]
fn an_unchanged_model_is_left_for_a_run_even_when_it_is_due() {
    assert!(
        deployed()
            .plan(&first_shop(), &options("prod", 6))
            .is_empty()
    );
}

#[test]
fn prod_reuses_the_versions_that_dev_has_built() {
    let mut world = deployed();
    let in_dev = world.deploy(&edited_shop(), &options("dev", 4));
    let plan = world.plan(&edited_shop(), &options("prod", 4));
    assert_eq!(plan.environment.entries, in_dev.environment.entries);
    assert!(plan.has_differences() && plan.backfills().next().is_none());
}

#[test]
fn a_breaking_change_rebuilds_its_children_in_new_versions() {
    let world = deployed();
    let plan = world.plan(&edited_shop(), &options("prod", 4));
    assert_eq!(
        changes(&plan),
        [
            ("s.orders", ChangeKind::Direct, Category::Breaking),
            (
                "s.revenue",
                ChangeKind::Indirect,
                Category::IndirectBreaking
            )
        ]
    );
    assert_eq!(plan.changes[1].reasons, ["the rows of s.orders can change"]);
    for task in &plan.tasks {
        assert!(!world.state.ledger.contains(&task.version));
        assert_eq!(task.intervals, days(1, 4));
    }
}

#[test]
fn a_change_that_is_called_non_breaking_spares_its_children() {
    let categories = [("s.orders".parse().unwrap(), Category::NonBreaking)].into();
    let plan = deployed().plan(
        &edited_shop(),
        &PlanOptions {
            categories,
            ..options("prod", 4)
        },
    );
    assert_eq!(plan.changes[1].category, Category::IndirectNonBreaking);
    assert!(task(&plan.tasks, "s.revenue").create.is_none());
}

#[test]
fn a_forward_only_change_clones_the_table_and_builds_nothing() {
    let plan = deployed().plan(
        &edited_shop(),
        &PlanOptions {
            forward_only: true,
            ..options("prod", 4)
        },
    );
    assert!(
        plan.changes
            .iter()
            .all(|change| change.category == Category::ForwardOnly)
    );
    let clone = task(&plan.tasks, "s.orders").create.as_ref().unwrap();
    assert_eq!((&clone.done, &clone.inherited), (&days(1, 4), &days(1, 4)));
    assert!(plan.backfills().next().is_none());
}

#[test]
fn a_forward_only_change_in_dev_previews_the_last_day() {
    let plan = deployed().plan(
        &edited_shop(),
        &PlanOptions {
            forward_only: true,
            preview: true,
            ..options("dev", 4)
        },
    );
    let orders = task(&plan.tasks, "s.orders");
    assert_eq!(
        orders.create.as_ref().unwrap().preview,
        Some(Preview::ForwardOnly {
            effective_from: None
        })
    );
    assert_eq!(orders.intervals, days(3, 4));
}

#[test]
fn a_restatement_redoes_its_window_in_the_children_too_as_a_draft() {
    let window = days(2, 3).span().unwrap();
    let restate = ["s.orders".parse().unwrap()].into();
    let options = PlanOptions {
        restate,
        start: Some(window.start()),
        end: Some(window.end()),
        ..options("prod", 4)
    };
    let plan = deployed().plan(&first_shop(), &options);
    assert_eq!(plan.tasks.len(), 2);
    for task in &plan.tasks {
        assert_eq!((&task.redo, &task.intervals), (&days(2, 3), &days(2, 3)));
        assert!(task.draft && task.create.is_none());
    }
}

#[test]
fn a_run_builds_the_intervals_that_are_due() {
    let world = deployed();
    assert!(
        world
            .run(&run_options(4))
            .tasks
            .iter()
            .all(|task| !task.has_work())
    );
    let run = world.run(&run_options(6));
    assert_eq!(
        run.tasks
            .iter()
            .map(|task| &task.intervals)
            .collect::<Vec<_>>(),
        [&days(4, 6); 2]
    );
}

#[test]
fn a_child_waits_for_a_paused_parent() {
    let run = deployed().run(&RunOptions {
        paused: ["s.orders".parse().unwrap()].into(),
        ..run_options(6)
    });
    assert!(run.tasks.iter().all(|task| !task.has_work()));
    let waits: Vec<_> = run
        .outlooks
        .iter()
        .map(|outlook| outlook.missing[0].waits.clone())
        .collect();
    assert_eq!(
        waits,
        [
            Wait::Resume,
            Wait::Parents {
                models: vec!["s.orders".parse().unwrap()]
            }
        ]
    );
}

#[test]
fn an_unreadable_source_fails_a_task_that_would_not_notice_it() {
    let error = Error::invalid("unreadable");
    let run = |day| {
        let source_errors = [("s.orders".parse().unwrap(), error.clone())].into();
        deployed().run(&RunOptions {
            source_errors,
            ..run_options(day)
        })
    };
    assert_eq!(
        task(&run(4).tasks, "s.orders").build,
        Build::Fail(error.clone())
    );
    assert_eq!(task(&run(6).tasks, "s.orders").build, Build::Compute);
    assert_eq!((run(4).warnings.len(), run(6).warnings.len()), (0, 1));
}

#[test]
fn a_revert_goes_back_to_the_old_versions() {
    let mut world = deployed();
    let before = world.state.environments[&EnvName::prod()].clone();
    let snapshots = world.state.snapshots_of(&before).unwrap();
    world.deploy(&edited_shop(), &options("prod", 4));
    let revert = world.revert_last_plan(&before, snapshots);
    assert_eq!(revert.environment.entries, before.entries);
    assert_eq!(revert.effects.len(), 2);
    for effect in &revert.effects {
        assert!(effect.action == Action::RestoreDefinition && effect.dropped.is_empty());
    }
}
