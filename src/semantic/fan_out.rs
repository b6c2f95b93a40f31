//! Aggregates over joins that may give a row several partners.
//!
//! The rows are numbered before the joins, and brought back to one for each group after them. So an
//! order's total counts once however many items it has, and no primary key is needed.

use std::collections::BTreeSet;

use super::expression::Sql;
use super::grouping::{Aggregate, GroupedQuery, RowSelection, key_name, select, subquery};
use super::joins::JoinStep;
use super::over_time::axis::reads_bucket;
use crate::error::Result;
use crate::sql::quote_name;

const ROW: &str = "\"#row\"";

impl<'a> GroupedQuery<'_, 'a> {
    /// As `aggregated`, where a join of `tree` may repeat the rows of `selection`.
    pub(super) fn aggregated_once_per_row(
        &self,
        selection: RowSelection,
        values: &[usize],
        tree: &[JoinStep],
    ) -> Result<String> {
        let key_names: Vec<String> = (0..selection.keys.len()).map(key_name).collect();
        // The select lists of three nested queries: the joined rows, each row once in a group, and
        // the groups.
        let mut joined_columns = selection.key_columns();
        let mut row_columns = key_names.clone();
        let mut group_columns = key_names;
        joined_columns.push(ROW.to_owned());
        row_columns.push(ROW.to_owned());
        let read: BTreeSet<_> = values
            .iter()
            .flat_map(|position| &self.aggregates[*position].call.columns)
            .collect();
        for (model, name) in read {
            let column = Sql::column(model, name);
            joined_columns.push(format!("{} AS {}", column.text, column.flat));
            row_columns.push(column.flat);
        }
        let row_key_count = row_columns.len();

        let mut having = String::new();
        for &position in values {
            let aggregate = &self.aggregates[position];
            let mut passes = None;
            if let Some(filter) = aggregate.filter() {
                joined_columns.push(format!(
                    "{} AS meets_{position}",
                    self.in_aggregate_dialect(position, filter)
                ));
                row_columns.push(format!("bool_or(meets_{position}) AS passes_{position}"));
                passes = Some(format!("passes_{position}"));
            }
            having +=
                &self.one_value_for_each_row(aggregate, selection.passes.iter().chain(&passes));
            group_columns.push(self.value_column(position, &aggregate.call.flat, passes));
        }

        let key_count = selection.keys.len();
        let joined = self.numbered_and_joined(selection, &joined_columns, tree)?;
        let rows = select(
            &row_columns,
            &format!("{} AS joined", subquery(&joined)),
            &[],
            row_key_count,
        );
        Ok(select(
            &group_columns,
            &format!("{} AS each_row_once", subquery(&rows)),
            &[],
            key_count,
        ) + &having)
    }

    /// A query for `columns` of the rows of `selection`, which get their numbers before they are
    /// joined.
    fn numbered_and_joined(
        &self,
        selection: RowSelection,
        columns: &[String],
        tree: &[JoinStep],
    ) -> Result<String> {
        let owner = selection.owner;
        // Numbering keeps the engine from moving a condition down to the scan, so that is done
        // here.
        let reads_only_owner = |condition: &Sql| {
            !reads_bucket(condition) && condition.models().all(|model| model == owner)
        };
        let (before_joins, after_joins): (Vec<_>, Vec<_>) =
            selection.conditions.into_iter().partition(reads_only_owner);
        let with_number = [format!("*, row_number() OVER () AS {ROW}")];
        let numbered = select(&with_number, &self.layer.table(owner)?, &before_joins, 0);
        let from = self.layer.with_joins(
            &format!("{} AS {}", subquery(&numbered), quote_name(owner)),
            tree,
        )?;
        Ok(select(
            columns,
            &(from + &selection.bucket_join),
            &after_joins,
            0,
        ))
    }

    /// A model whose columns the aggregate reads, and of which a row may have several.
    pub(super) fn repeating_source(&self, aggregate: &Aggregate) -> Option<&'a str> {
        let tree = self
            .layer
            .join_tree(&aggregate.owner, aggregate.call.models())
            .ok()?;
        tree.iter()
            .find(|step| self.layer.may_repeat(step))
            .map(|step| step.to)
    }

    /// A HAVING that fails the query if a row has several values to add, since none of them is the
    /// right one.
    fn one_value_for_each_row<'t>(
        &self,
        aggregate: &Aggregate,
        counts_if: impl Iterator<Item = &'t String>,
    ) -> String {
        if ["min(", "max(", "count(DISTINCT "]
            .iter()
            .any(|prefix| aggregate.calls(prefix))
        {
            return String::new();
        }
        let Some(source) = self.repeating_source(aggregate) else {
            return String::new();
        };
        let counted = counts_if.fold("TRUE".to_owned(), |all, test| format!("{all} AND {test}"));
        let row = format!("CASE WHEN {counted} THEN {ROW} END");
        let message = format!(
            "{} reads {source}, where a row of {} has several partners with different values; \
             narrow the join or the query to one of them",
            if aggregate.member.is_empty() {
                "an aggregate"
            } else {
                &aggregate.member
            },
            aggregate.owner
        );
        let failure = self.layer.failing_condition(&message, "count(*)");
        format!(
            "\nHAVING CASE WHEN count({row}) = count(DISTINCT {row}) THEN TRUE ELSE {failure} END"
        )
    }
}
