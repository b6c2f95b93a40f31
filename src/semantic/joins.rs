//! The way from one semantic model to others.
//!
//! A join can be taken from either side. The best way turns least often between "to one" and "to many", and of those is
//! the shortest. Two that are equally good are an error.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::{Layer, Relationship};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub relationship: Relationship,
    /// The model that defines the join, and its condition.
    pub defined: (&'a str, &'a str),
}

impl Step<'_> {
    pub fn fans_out(&self) -> bool {
        self.relationship == Relationship::OneToMany
    }
}

impl<'a> Layer<'a> {
    /// The joins that lead from `root` to all of `targets`, each after the one that it builds on.
    pub(super) fn tree<'t>(&self, root: &str, targets: impl IntoIterator<Item = &'t str>) -> Result<Vec<Step<'a>>> {
        let root = self.model(root)?.0;
        let mut tree = Vec::<Step>::new();
        for target in targets {
            if target == root || tree.iter().any(|step| step.to == target) {
                continue;
            }
            for step in self.path(root, target)? {
                match tree.iter().find(|known| known.to == step.to) {
                    None if step.to != root => tree.push(step),
                    Some(known) if *known == step => {}
                    _ => return Err(ambiguous(root, step.to, "the members need it by two different ways")),
                }
            }
        }
        Ok(tree)
    }

    /// Whether a row of `root` has at most one row of each of `targets`.
    pub(super) fn determines<'t>(&self, root: &str, targets: impl IntoIterator<Item = &'t str>) -> bool {
        self.tree(root, targets).is_ok_and(|tree| !tree.iter().any(Step::fans_out))
    }

    fn path(&self, root: &'a str, target: &str) -> Result<Vec<Step<'a>>> {
        // A model is gone through at most twice in each direction, which is enough to find a tie.
        let mut visits: BTreeMap<(&str, Relationship), usize> = BTreeMap::new();
        let mut open = BinaryHeap::from([Reverse(((0, 0), root, Relationship::OneToOne, Vec::<Step>::new()))]);
        let mut best: Option<(_, Vec<Step>)> = None;
        while let Some(Reverse((cost @ (turns, length), at, heading, path))) = open.pop() {
            match &best {
                Some((least, _)) if cost > *least => break,
                Some((_, first)) if at == target => {
                    let [first, second] = [first, &path]
                        .map(|path| path.iter().fold(root.to_owned(), |text, step| format!("{text} -> {}", step.to)));
                    return Err(ambiguous(root, target, &format!("it could be {first} or {second}")));
                }
                None if at == target => {
                    best = Some((cost, path));
                    continue;
                }
                _ => {}
            }
            if *visits.entry((at, heading)).and_modify(|count| *count += 1).or_insert(1) > 2 {
                continue;
            }
            for step in self.steps_from(at).filter(|step| path.iter().all(|taken| taken.from != step.to)) {
                let next = if step.relationship == Relationship::OneToOne { heading } else { step.relationship };
                let cost = (turns + usize::from(heading != Relationship::OneToOne && heading != next), length + 1);
                open.push(Reverse((cost, step.to, next, [&path[..], &[step]].concat())));
            }
        }
        let unjoined =
            || Error::invalid(format!("no joins lead from {root} to {target}")).hint("add one under `joins`");
        best.map(|(_, path)| path).ok_or_else(unjoined)
    }

    /// Where both sides define a join, each uses its own.
    pub(super) fn steps_from(&self, from: &'a str) -> impl Iterator<Item = Step<'a>> + use<'a> {
        let models = &self.semantics.models;
        models.iter().filter(move |(to, _)| *to != from).filter_map(move |(to, other)| {
            let own = models.get(from)?.joins.get(to).map(|join| (from, join, join.relationship));
            let (side, join, relationship) =
                own.or_else(|| other.joins.get(from).map(|join| (to.as_str(), join, join.relationship.reversed())))?;
            Some(Step { from, to, relationship, defined: (side, &join.expression) })
        })
    }
}

fn ambiguous(root: &str, target: &str, why: &str) -> Error {
    Error::invalid(format!("the join path from {root} to {target} is ambiguous: {why}"))
        .hint("join the two directly, or give each meaning a semantic model of its own")
}
