//! Finds the path of joins from one semantic model to others.
//!
//! A join can be taken from either side. The best path turns least often between "to one" and "to
//! many", and of those is the shortest. Two that are equally good are an error.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::{Layer, Relationship};
use crate::error::{Error, Result};

/// A join, in the direction in which it is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct JoinStep<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub relationship: Relationship,
    /// The side whose definition has the join.
    pub defined_in: &'a str,
    pub condition: &'a str,
}

/// A path that the search may extend. Paths are ordered by their fields, so the cheapest comes
/// first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PartialPath<'a> {
    /// The number of turns, then the number of joins.
    cost: (usize, usize),
    end: &'a str,
    /// The last relationship on the path that is not one to one, if there is any.
    heading: Relationship,
    steps: Vec<JoinStep<'a>>,
}

impl<'a> PartialPath<'a> {
    fn extended(&self, step: JoinStep<'a>) -> Self {
        let heading = if step.relationship == Relationship::OneToOne {
            self.heading
        } else {
            step.relationship
        };
        let is_turn = self.heading != Relationship::OneToOne && self.heading != heading;
        let (turns, length) = self.cost;
        let steps = [&self.steps[..], &[step]].concat();
        Self {
            cost: (turns + usize::from(is_turn), length + 1),
            end: step.to,
            heading,
            steps,
        }
    }

    /// As in `orders -> customers`.
    fn describe(&self, root: &str) -> String {
        self.steps.iter().fold(root.to_owned(), |text, step| {
            format!("{text} -> {}", step.to)
        })
    }
}

impl JoinStep<'_> {
    pub fn fans_out(&self) -> bool {
        self.relationship == Relationship::OneToMany
    }
}

impl<'a> Layer<'a> {
    /// The joins that lead from `root` to all of `targets`, each after the one that it builds on.
    pub(super) fn join_tree<'t>(
        &self,
        root: &str,
        targets: impl IntoIterator<Item = &'t str>,
    ) -> Result<Vec<JoinStep<'a>>> {
        let root = self.model(root)?.0;
        let mut tree = Vec::<JoinStep>::new();
        for target in targets {
            if target == root || tree.iter().any(|step| step.to == target) {
                continue;
            }
            for step in self.best_path(root, target)? {
                match tree.iter().find(|known| known.to == step.to) {
                    None if step.to != root => tree.push(step),
                    Some(known) if *known == step => {}
                    _ => {
                        return Err(ambiguous(
                            root,
                            step.to,
                            "the members need it by two different ways",
                        ));
                    }
                }
            }
        }
        Ok(tree)
    }

    /// Whether a row of `root` has at most one row of each of `targets`.
    pub(super) fn determines<'t>(
        &self,
        root: &str,
        targets: impl IntoIterator<Item = &'t str>,
    ) -> bool {
        self.join_tree(root, targets)
            .is_ok_and(|tree| !tree.iter().any(JoinStep::fans_out))
    }

    fn best_path(&self, root: &'a str, target: &str) -> Result<Vec<JoinStep<'a>>> {
        // A model is gone through at most twice in each direction, which is enough to find a tie.
        let mut visits: BTreeMap<(&str, Relationship), usize> = BTreeMap::new();
        let start = PartialPath {
            cost: (0, 0),
            end: root,
            heading: Relationship::OneToOne,
            steps: Vec::new(),
        };
        let mut open = BinaryHeap::from([Reverse(start)]);
        let mut best: Option<PartialPath> = None;
        while let Some(Reverse(path)) = open.pop() {
            if best.as_ref().is_some_and(|best| path.cost > best.cost) {
                break;
            }
            if path.end == target {
                if let Some(first) = &best {
                    let why = format!(
                        "it could be {} or {}",
                        first.describe(root),
                        path.describe(root)
                    );
                    return Err(ambiguous(root, target, &why));
                }
                best = Some(path);
                continue;
            }
            let visit_count = visits.entry((path.end, path.heading)).or_default();
            *visit_count += 1;
            if *visit_count > 2 {
                continue;
            }
            for step in self.steps_from(path.end) {
                if path.steps.iter().all(|taken| taken.from != step.to) {
                    open.push(Reverse(path.extended(step)));
                }
            }
        }
        match best {
            Some(path) => Ok(path.steps),
            None => Err(
                Error::invalid(format!("no joins lead from {root} to {target}"))
                    .hint("add one under `joins`"),
            ),
        }
    }

    /// The joins that lead away from a model. Where both sides define a join, each uses its own.
    pub(super) fn steps_from(&self, from: &'a str) -> impl Iterator<Item = JoinStep<'a>> + use<'a> {
        let models = &self.semantics.models;
        models
            .iter()
            .filter(move |(to, _)| *to != from)
            .filter_map(move |(to, other)| {
                if let Some(join) = models.get(from)?.joins.get(to) {
                    let relationship = join.relationship;
                    return Some(JoinStep {
                        from,
                        to,
                        relationship,
                        defined_in: from,
                        condition: &join.expression,
                    });
                }
                let join = other.joins.get(from)?;
                let relationship = join.relationship.reversed();
                Some(JoinStep {
                    from,
                    to,
                    relationship,
                    defined_in: to,
                    condition: &join.expression,
                })
            })
    }

    /// The first of `models` whose rows determine those of the others, or else the first.
    pub(super) fn finest_model<'m>(&self, models: &[&'m str]) -> Result<&'m str> {
        let finest = models
            .iter()
            .find(|model| self.determines(model, models.iter().copied()))
            .or(models.first());
        finest
            .copied()
            .ok_or_else(|| Error::invalid("the query has no measure and no dimension"))
    }

    /// What stands in FROM: the table `root`, and a LEFT JOIN for each step.
    pub(super) fn with_joins(&self, root: &str, tree: &[JoinStep]) -> Result<String> {
        let mut from = root.to_owned();
        for step in tree {
            let table = self.table(step.to)?;
            let condition =
                self.in_definition_dialect(&self.condition(step.defined_in, step.condition)?.text);
            from += &format!("\nLEFT JOIN {table} ON {condition}");
        }
        Ok(from)
    }
}

fn ambiguous(root: &str, target: &str, why: &str) -> Error {
    Error::invalid(format!(
        "the join path from {root} to {target} is ambiguous: {why}"
    ))
    .hint("join the two directly, or give each meaning a semantic model of its own")
}
