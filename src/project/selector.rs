//! Expressions that choose models: names, `*`, `tag:`, `git:`, `+` for ancestors and descendants,
//! `&`, `|` and `^`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::Definitions;
use super::graph::ModelGraph;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Kind, Model};
use crate::name::{ModelName, NameIndex};
use crate::snapshot::Snapshot;

const MAX_NESTING: usize = 100;
const SIGNS: [char; 6] = ['(', ')', '&', '|', '^', '+'];

type Names<'a> = BTreeSet<&'a ModelName>;

#[derive(Clone, Copy)]
enum GraphDirection {
    Upstream,
    Downstream,
}

/// The models to choose from.
pub struct Selection<'a> {
    root: &'a Path,
    members: BTreeMap<&'a ModelName, (&'a Model, Vec<ModelName>)>,
}

impl<'a> Selection<'a> {
    pub fn of_snapshots(
        root: &'a Path,
        snapshots: impl IntoIterator<Item = &'a Arc<Snapshot>>,
    ) -> Self {
        let member = |snapshot: &'a Arc<Snapshot>| {
            (
                snapshot.name(),
                (&snapshot.model, snapshot.parents.iter().cloned().collect()),
            )
        };
        Self {
            root,
            members: snapshots.into_iter().map(member).collect(),
        }
    }

    /// Adds the local definitions, which take the place of snapshots of the same name.
    pub fn with_definitions(mut self, definitions: &'a Definitions) -> Self {
        let graph = ModelGraph::new(definitions);
        let member = |(name, model): (&'a ModelName, &'a Model)| {
            (
                name,
                (model, graph.edges[name].parents.keys().cloned().collect()),
            )
        };
        self.members.extend(definitions.models.iter().map(member));
        self
    }

    /// The models that any of the expressions chooses. A plain name that is no model is an error.
    pub fn select(&self, expressions: &[String]) -> Result<BTreeSet<ModelName>> {
        self.choose(expressions, &mut Err)
    }

    /// `None` if there is no expression. A plain name that is no model chooses nothing, as when it
    /// has been disabled.
    pub fn select_if_any(
        &self,
        expressions: &[String],
        unknown: &mut dyn FnMut(Error),
    ) -> Result<Option<BTreeSet<ModelName>>> {
        let chosen = self.choose(expressions, &mut |error| {
            unknown(error);
            Ok(())
        })?;
        Ok((!expressions.is_empty()).then_some(chosen))
    }

    fn choose(
        &self,
        expressions: &[String],
        unknown: &mut dyn FnMut(Error) -> Result<()>,
    ) -> Result<BTreeSet<ModelName>> {
        let mut chosen = BTreeSet::new();
        for expression in expressions {
            let within = |error: Error| error.context(format_args!("the selector `{expression}`"));
            let mut parser = SelectorParser {
                selection: self,
                rest: expression,
                depth: 0,
                unknown: Vec::new(),
            };
            let names = parser.union().and_then(|names| {
                if parser.rest.trim().is_empty() {
                    Ok(names)
                } else {
                    Err(parser.expected("`&` or `|`"))
                }
            });
            chosen.extend(names.map_err(within)?.into_iter().cloned());
            parser
                .unknown
                .into_iter()
                .map(within)
                .try_for_each(&mut *unknown)?;
        }
        Ok(chosen)
    }

    /// The models with all their ancestors.
    pub fn with_ancestors(&self, names: &BTreeSet<ModelName>) -> BTreeSet<ModelName> {
        self.reach(
            self.matching(|name, _| names.contains(name)),
            GraphDirection::Upstream,
        )
        .into_iter()
        .cloned()
        .collect()
    }

    fn matching(&self, test: impl Fn(&ModelName, &Model) -> bool) -> Names<'a> {
        self.members
            .iter()
            .filter(|(name, (model, _))| test(name, model))
            .map(|(name, _)| *name)
            .collect()
    }

    fn reach(&self, from: Names<'a>, direction: GraphDirection) -> Names<'a> {
        let mut next: BTreeMap<&ModelName, Vec<&'a ModelName>> = BTreeMap::new();
        for (child, (_, parents)) in &self.members {
            for (parent, _) in parents
                .iter()
                .filter_map(|parent| self.members.get_key_value(parent))
            {
                let (here, there) = match direction {
                    GraphDirection::Upstream => (child, parent),
                    GraphDirection::Downstream => (parent, child),
                };
                next.entry(*here).or_default().push(*there);
            }
        }
        let mut reached = Names::new();
        let mut pending = Vec::from_iter(from);
        while let Some(name) = pending.pop() {
            if reached.insert(name) {
                pending.extend(next.get(name).into_iter().flatten());
            }
        }
        reached
    }

    fn atom(&self, text: &str, unknown: &mut Vec<Error>) -> Result<Names<'a>> {
        let pattern = |text: &str| {
            let escaped: Vec<String> = text
                .to_lowercase()
                .split('*')
                .map(glob::Pattern::escape)
                .collect();
            glob::Pattern::new(&escaped.join("*").replace("**", "*"))
                .map_err(|cause| Error::invalid(cause.msg))
        };
        match text.split_once(':') {
            Some(("tag", tag)) => {
                let tag = pattern(tag)?;
                Ok(self.matching(|_, model| {
                    model
                        .tags
                        .iter()
                        .any(|own| tag.matches(&own.to_lowercase()))
                }))
            }
            Some(("git", branch)) => {
                let changed = changed_files(self.root, branch)?;
                let seed_changed = |model: &Model| {
                    matches!(
                        &model.kind,
                        Kind::Seed { path, .. } if changed.contains(path)
                    )
                };
                Ok(self.matching(|_, model| {
                    changed.contains(&model.definition.file) || seed_changed(model)
                }))
            }
            Some((other, _)) => Err(Error::invalid(format!("`{other}:` is unknown"))
                .hint("the prefixes are tag: and git:")),
            None if text.contains('*') => {
                let name_pattern = pattern(&text.replace('"', ""))?;
                Ok(self.matching(|name, _| {
                    name_pattern.matches(name.as_str())
                        || name_pattern.matches(name.without_catalog())
                }))
            }
            None => match NameIndex::new(self.members.keys().copied()).require(&text.parse()?) {
                Ok(found) => Ok(self.matching(|name, _| name == found)),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    unknown.push(error);
                    Ok(Names::new())
                }
                Err(error) => Err(error),
            },
        }
    }
}

/// From loosest to tightest: `|`, `&`, `^`, then `+` on either side of a name or a bracket.
struct SelectorParser<'s, 'a> {
    selection: &'s Selection<'a>,
    rest: &'s str,
    depth: usize,
    /// For each plain name that is no model.
    unknown: Vec<Error>,
}

impl<'a> SelectorParser<'_, 'a> {
    fn union(&mut self) -> Result<Names<'a>> {
        let mut names = self.intersection()?;
        while self.take('|') {
            names.extend(self.intersection()?);
        }
        Ok(names)
    }

    fn intersection(&mut self) -> Result<Names<'a>> {
        let mut names = self.term()?;
        while self.take('&') {
            names = &names & &self.term()?;
        }
        Ok(names)
    }

    fn term(&mut self) -> Result<Names<'a>> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(Error::invalid(format!(
                "it is nested more than {MAX_NESTING} deep"
            )));
        }
        let names = if self.take('^') {
            let excluded = self.term()?;
            self.selection.matching(|name, _| !excluded.contains(name))
        } else {
            let upstream = self.take('+');
            let operand = self.operand()?;
            let downstream = self.take('+');
            let mut names = operand.clone();
            if upstream {
                names.extend(
                    self.selection
                        .reach(operand.clone(), GraphDirection::Upstream),
                );
            }
            if downstream {
                names.extend(self.selection.reach(operand, GraphDirection::Downstream));
            }
            names
        };
        self.depth -= 1;
        Ok(names)
    }

    fn operand(&mut self) -> Result<Names<'a>> {
        if self.take('(') {
            let names = self.union()?;
            return if self.take(')') {
                Ok(names)
            } else {
                Err(self.expected("`)`"))
            };
        }
        let length = self
            .rest
            .find(|ch: char| ch.is_whitespace() || SIGNS.contains(&ch))
            .unwrap_or(self.rest.len());
        if length == 0 {
            return Err(self.expected("a model's name, a pattern, tag:NAME or git:BRANCH"));
        }
        let (atom, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.selection.atom(atom, &mut self.unknown)
    }

    fn take(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(sign) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn expected(&self, what: &str) -> Error {
        let found = if self.rest.is_empty() {
            "nothing".to_owned()
        } else {
            format!("`{}`", self.rest.trim())
        };
        Error::invalid(format!("expected {what}, found {found}"))
    }
}

/// The files that differ from where this checkout left `branch`, committed or not, relative to the
/// project.
fn changed_files(root: &Path, branch: &str) -> Result<BTreeSet<String>> {
    let git = |arguments: &[&str]| {
        let output = Command::new("git")
            .args(arguments)
            .current_dir(root)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|cause| Error::io("run", "git".as_ref(), cause))?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(Error::invalid(format!(
                "git cannot compare with `{branch}`: {}",
                stderr.lines().next().unwrap_or("no common commit")
            ))
            .hint("fetch that branch, or name another"));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let base = git(&["merge-base", "--end-of-options", branch, "HEAD"])?;
    let listed = git(&[
        "diff",
        "--name-only",
        "--no-renames",
        "--relative",
        "-z",
        base.trim(),
        "--",
    ])? + &git(&["ls-files", "--others", "--exclude-standard", "-z"])?;
    Ok(listed.split('\0').map(str::to_owned).collect())
}
