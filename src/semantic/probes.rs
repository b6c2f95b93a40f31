//! Validates definitions: for each one, writes a query that can be typed only if the definition is
//! sound.

use std::collections::BTreeSet;

use super::grouping::{GroupedQuery, select};
use super::json::filter::require_time;
use super::layer::{Member, MemberRole};
use super::{Compiled, DefinitionPlace, Layer, Metric, Query, SemanticModel};
use crate::error::{Error, Result};
use crate::time::Timestamp;

pub struct Probe<'a> {
    /// As in "measure orders.total".
    pub subject: String,
    pub origin: &'a DefinitionPlace,
    pub query: Result<Compiled>,
}

impl<'a> Layer<'a> {
    pub fn model_probes(&self) -> Vec<Probe<'a>> {
        let layer = self.with_hidden();
        let mut probes = Vec::new();
        let mut add = |subject: String, origin, sql: Result<String>| {
            let query = sql.map(|sql| Compiled {
                sql,
                parameters: Default::default(),
                is_relative: false,
            });
            probes.push(Probe {
                subject,
                origin,
                query,
            });
        };
        for (name, semantic) in &self.semantics.models {
            add(
                format!("semantic model {name}"),
                &semantic.origin,
                layer.probe_dimensions(name, semantic),
            );
            for member in layer.members(name) {
                match member.role {
                    MemberRole::Dimension(..) => {}
                    MemberRole::Measure(measure) => {
                        add(
                            format!("measure {member}"),
                            &measure.origin,
                            layer.probe_measure(member),
                        );
                    }
                    MemberRole::Segment(segment) => {
                        add(
                            format!("segment {member}"),
                            &segment.origin,
                            layer.probe_segment(name, &segment.expression),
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

    /// Hidden members are left out, since a client has to be able to query a metric.
    pub fn metric_probes(&self) -> Vec<Probe<'a>> {
        let mut probes = Vec::new();
        for (name, metric) in &self.semantics.metrics {
            let query = self.probe_metric(name, metric);
            probes.push(Probe {
                subject: format!("metric {name}"),
                origin: &metric.origin,
                query,
            });
        }
        probes
    }

    fn probe_metric(&self, name: &str, metric: &Metric) -> Result<Compiled> {
        let dimensions = metric.dimensions.keys().cloned().collect();
        let query = Query {
            metric: Some(name.to_owned()),
            dimensions,
            ..Query::default()
        };
        match self.compile(&query, Timestamp::UNIX_EPOCH) {
            Err(error)
                if self
                    .with_hidden()
                    .compile(&query, Timestamp::UNIX_EPOCH)
                    .is_ok() =>
            {
                Err(error.hint("it is hidden, and a metric shows its members to clients"))
            }
            compiled => compiled,
        }
    }

    fn probe_measure(&self, member: Member) -> Result<String> {
        let mut grouping = GroupedQuery::new(self);
        let value = grouping.measure(member)?;
        // A rolling window needs a time to move along, and this query has none.
        for aggregate in &mut grouping.aggregates {
            aggregate.window = None;
        }
        Ok(select(&[value], &grouping.table(&[])?, &[], 0))
    }

    fn probe_dimensions(&self, name: &str, semantic: &SemanticModel) -> Result<String> {
        let named: BTreeSet<_> = semantic
            .includes
            .iter()
            .chain(&semantic.excludes)
            .chain(semantic.dimensions.keys())
            .collect();
        let check = |written: &String| -> Result<()> {
            let column = self.column(name, written)?;
            if semantic
                .dimensions
                .get(written)
                .is_some_and(|dimension| !dimension.granularities.is_empty())
            {
                require_time(&column.of).map_err(|error| error.context(written))?;
            }
            Ok(())
        };
        Error::gather(named.into_iter().map(check))?;
        Ok(select(&["1".to_owned()], &self.table(name)?, &[], 0))
    }

    fn probe_segment(&self, name: &str, expression: &str) -> Result<String> {
        let condition = self.condition(name, expression)?;
        let from = self.with_joins(
            &self.table(name)?,
            &self.join_tree(name, condition.models())?,
        )?;
        Ok(select(&["1".to_owned()], &from, &[condition], 0))
    }

    fn probe_join(&self, name: &str, other: &str, expression: &str) -> Result<String> {
        if other == name || self.model(other)?.0 != other {
            return Err(Error::invalid(
                "a join names another semantic model, spelled as that is",
            ));
        }
        let condition = self.condition(name, expression)?;
        if condition.models().collect::<BTreeSet<_>>() != BTreeSet::from([name, other]) {
            return Err(Error::invalid(format!(
                "its expression must compare columns of {name} and {other}, and of no other model"
            )));
        }
        Ok(format!(
            "SELECT 1 FROM {} JOIN {} ON {}",
            self.table(name)?,
            self.table(other)?,
            condition.text
        ))
    }
}
