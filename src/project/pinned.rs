//! Pins the stored ids of `fixtures/formats/v1`, which has each kind, each type and the common
//! parts of a plan.

use std::path::Path;

use super::{Definitions, Project};
use crate::config::{Config, Location};
use crate::engine::{Engine, Limits};
use crate::name::EnvName;
use crate::snapshot::StateView;

/// Each model with its `id`, `code_id` and `content_id`.
const IDS: &str = "
large_orders 4d9c47af25b03d8d7da0e78334902200 a0b52856f827642f836dc3ac40d0ea1b 4589d95e46106815b83705d2377780d6
p.by_column d62a75d1b75a01495a0da47e12146392 1ca195857279a02c2a722fe0d4dfa748 89ba6f5ecdde26ebe5c1e264d2ee5028
p.by_time 72c89a36b917b2984ae1e97b79072c2f 97855f0a8ee2387e634779d6df9d52f1 72f9bf7c502f74eaaf282e5ea8ea2948
p.customers 61212b56c5359a40c7a4686d901f65ed 8c6e8000852d893c8cba302f7d4dc60b bf215c6977b993beed4e586a0f1385ff
p.dated 49a61b2c112c6432872da8e7f5780d5a 33f38b08ca2303e6ff7704c61c4431be b840672abc8a0edafa9ad2c7852c8645
p.in_eu e8be1dfaa65c46aced7ea5167e9bd019 60fdff8faabb26d73ff89c60389d32e1 518781c270f8f92aea51e562467af2b8
p.in_us 2b18d5abe63e7a153e483d69f93998f7 94ab2fcb5540a155c42347ee49a981a9 c39b061604adac390fc3868b9e742f58
p.joined ec9028830d9347d2bce647b024cf0f90 26d0bc486af03edce7838712d101c710 ad54ce0624c6213b66fcdb36ce2e5a66
p.latest 2c04ddd49dfcd9af1b9d0d7162a1c4c6 f181cf70145f5a26e06b304c691d309e 390eb2fc3dabc9072884de8c0b1b0921
p.lists 9cec9d468183a6abdf79986034362224 e5cd8ffbb899bc85b1f7c88cf5e10d97 64f02eae558675d8b237b03495a6124b
p.orders 682ac2d81e7127db31334c002833fcee 4c3d91570b8d74a8b61d757366f24773 67c60901466fcbd30a970b09069b7a88
p.parts 2835bee234f22f90ce88879edf0d5d40 15c58970915f1da011f6ae30736062cc 1811ed20849f06d088b339df3fb6cde9
p.types 4e2e39229e84ae7e4870b61479453f5b 900820c33afc14bee82e1d4ffae82e00 eef69088cfafee04bae7c79dfffd4753
p.windows 1a45faf891b402e3167e0a0981386e6d e3661a0c9a2167b0550c4817b6e89202 c4a1f4ec8f4ea09c1c8b5d8e2bdd7955
raw.orders c7b53522c453cbda4e448db216c87501 7eb3d2e0c8b102202294b49189025286 11fbae5728a6bd9ed3dbaa386f916e27
";

/// If an id or a data id moves, the change would rebuild every user's warehouse. If only content
/// ids do, as when the tracer is mended, `typing::earlier_releases` must keep the applied digests,
/// or an edit rebuilds all that reads it.
#[test]
fn stored_ids_never_move() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/formats/v1");
    let config = Config::load(&Location {
        root,
        ..Location::default()
    })
    .unwrap()
    .ignore_remarks();
    let now = "2026-02-01T00:00:00Z".parse().unwrap();
    let engine = Engine::new(
        config.root.clone(),
        config.warehouse.clone(),
        Limits::new(None, None),
        now,
    );
    let mut definitions = Definitions::read(&config).unwrap().ignore_remarks();
    let mut project = Project::build(
        &mut definitions,
        &StateView::default(),
        &EnvName::prod(),
        &engine,
    )
    .ignore_remarks()
    .unwrap();
    project.snapshots.sort_keys();
    let mut ids = "\n".to_owned();
    for (name, snapshot) in &project.snapshots {
        assert!(
            snapshot.lineage.columns.iter().all(|trace| !trace.volatile),
            "{name} was not traced"
        );
        ids += &format!(
            "{name} {} {} {}\n",
            snapshot.id(),
            snapshot.code_id(),
            snapshot.content_id()
        );
    }
    assert!(ids == IDS, "{ids}");
}
