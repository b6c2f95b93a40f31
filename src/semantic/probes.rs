//! For each definition, a query that can be typed only if the definition is sound.

use std::collections::BTreeSet;

use super::expression::Sql;
use super::grouping::{Grouping, select};
use super::layer::Role;
use super::{Compiled, Layer, Metric, Origin, Query, SemanticModel};
use crate::error::{Error, Result};
use crate::time::Timestamp;

pub struct Probe<'a> {
    /// As in "measure orders.total".
    pub subject: String,
    pub origin: &'a Origin,
    pub query: Result<Compiled>,
}

impl<'a> Layer<'a> {
    pub fn model_probes(&self) -> Vec<Probe<'a>> {
        let layer = self.with_hidden();
        let mut probes = Vec::new();
        let mut add = |subject: String, origin, sql: Result<String>| {
            let query = sql.map(|sql| Compiled { sql, parameters: Default::default(), is_relative: false });
            probes.push(Probe { subject, origin, query });
        };
        for (name, semantic) in &self.semantics.models {
            add(format!("semantic model {name}"), &semantic.origin, layer.probe_dimensions(name, semantic));
            for member in layer.members(name) {
                match member.role {
                    Role::Dimension(..) => {}
                    Role::Measure(measure) => {
                        let mut grouping = Grouping::new(&layer);
                        let sql = grouping.measure(member).and_then(|value| {
                            for aggregate in &mut grouping.aggregates {
                                aggregate.window = None;
                            }
                            Ok(select(&[value], &grouping.table(&[])?, &[], 0))
                        });
                        add(format!("measure {member}"), &measure.origin, sql);
                    }
                    Role::Segment(segment) => {
                        let condition = layer.condition(name, &segment.expression);
                        add(
                            format!("segment {member}"),
                            &segment.origin,
                            condition.and_then(|test| layer.probe_rows(name, test)),
                        );
                    }
                }
            }
            for (other, join) in &semantic.joins {
                add(
                    format!("the join of {name} to {other}"),
                    &join.origin,
                    layer.probe_join(name, other, &join.expression),
                );
            }
        }
        probes
    }

    /// With the eyes of a client, who has to be able to query it.
    pub fn metric_probes(&self) -> Vec<Probe<'a>> {
        let probe = |(name, metric): (&String, &'a Metric)| {
            let dimensions = metric.dimensions.keys().cloned().collect();
            let asked = Query { metric: Some(name.clone()), dimensions, ..Query::default() };
            let query = self.compile(&asked, Timestamp::UNIX_EPOCH);
            let is_hidden = |_: &Error| self.with_hidden().compile(&asked, Timestamp::UNIX_EPOCH).is_ok();
            let query = query.map_err(|error| {
                if is_hidden(&error) {
                    error.hint("it is hidden, and a metric shows its members to clients")
                } else {
                    error
                }
            });
            Probe { subject: format!("metric {name}"), origin: &metric.origin, query }
        };
        self.semantics.metrics.iter().map(probe).collect()
    }

    fn probe_dimensions(&self, name: &str, semantic: &SemanticModel) -> Result<String> {
        let named: BTreeSet<_> =
            semantic.includes.iter().chain(&semantic.excludes).chain(semantic.dimensions.keys()).collect();
        let check = |written: &String| {
            let column = self.column(name, written)?;
            let said = semantic.dimensions.get(written);
            let has_buckets = said.is_some_and(|said| !said.granularities.is_empty());
            if has_buckets {
                super::json::filter::require_time(&column.of).map_err(|error| error.context(written))
            } else {
                Ok(())
            }
        };
        Error::gather(named.into_iter().map(check))?;
        Ok(select(&["1".to_owned()], &self.table(name)?, &[], 0))
    }

    fn probe_rows(&self, name: &str, condition: Sql) -> Result<String> {
        let from = self.joined(&self.table(name)?, &self.tree(name, condition.models())?)?;
        Ok(select(&["1".to_owned()], &from, &[condition], 0))
    }

    fn probe_join(&self, name: &str, other: &str, expression: &str) -> Result<String> {
        if other == name || self.model(other)?.0 != other {
            return Err(Error::invalid("a join names another semantic model, spelled as that is"));
        }
        let condition = self.condition(name, expression)?;
        if condition.models().collect::<BTreeSet<_>>() != BTreeSet::from([name, other]) {
            return Err(Error::invalid(format!(
                "its expression must compare columns of {name} and {other}, and of no other model"
            )));
        }
        Ok(format!("SELECT 1 FROM {} JOIN {} ON {}", self.table(name)?, self.table(other)?, condition.text))
    }
}
