//! The merge of an SCD2 table: it adds a version for each row that has changed, and closes the
//! version before.

use sqlparser::ast::Query;

use super::MergeInput::{Added, Source, Target};
use super::{MergeParts, MergeSql, table};
use crate::error::Result;
use crate::model::generated::user_sql;
use crate::model::{Bindings, Column, Model, Scd2, Window};
use crate::sql::quote_name;

/// The queries that give an SCD2 table's current versions their values in columns that were added
/// after them.
pub struct ColumnFill {
    /// The current versions that the batch has unchanged, with its values in those columns.
    pub filled: Query,
    /// The other rows of the target.
    pub others: Query,
}

/// A value by which the versions of an SCD2 row differ.
struct Compared {
    written: String,
    /// In our own SQL.
    sql: String,
}

impl ColumnFill {
    /// `added` are those of the table's `columns` that the target lacks.
    pub fn of(
        model: &Model,
        scd2: &Scd2,
        [columns, added]: [&[Column]; 2],
        window: Window,
    ) -> Result<Self> {
        let mut writer = MergeSql::new(&scd2.key, columns);
        let to = writer.column(&scd2.valid_to)?;
        let mut compared = Vec::new();
        for Compared { written, sql } in writer.compared(scd2)? {
            if model.columns_in(&[written], added)?.is_empty() {
                compared.push(sql);
            }
        }
        if let (None, Some(updated_at)) = (&scd2.compared, &scd2.updated_at) {
            compared.push(writer.column(updated_at)?);
        }
        // A row is unchanged if it is equal in these, so they serve as further parts of the key.
        writer.key.extend(compared);
        let joined = format!(
            "{} AS target LEFT JOIN {} AS source ON {}",
            writer.keyed(Target, &[]),
            writer.keyed_rows(&batch_rows(scd2), &[]),
            writer.same_key("source", "target")
        );
        let is_filled = format!("target.{to} IS NULL AND source.vulcan_found IS NOT NULL");
        let side = |column: &Column| {
            if added.contains(column) {
                "source"
            } else {
                "target"
            }
        };
        let filled = writer.list(|column, name| format!("{}.{name}", side(column)));
        let kept = writer.list(|_, name| format!("target.{name}"));
        let query = |sql: String| Bindings::of(model, window).generated_query(&sql, model.dialect);
        Ok(Self {
            filled: query(format!("SELECT {filled} FROM {joined} WHERE {is_filled}"))?,
            others: query(format!(
                "SELECT {kept} FROM {joined} WHERE NOT ({is_filled})"
            ))?,
        })
    }
}

impl MergeSql<'_> {
    /// `is_first` says that the table begins with this batch, and `is_past` that later batches are
    /// due already.
    pub(super) fn scd2(&self, scd2: &Scd2, is_first: bool, is_past: bool) -> Result<MergeParts> {
        let from = self.column(&scd2.valid_from)?;
        let to = self.column(&scd2.valid_to)?;
        let updated_at = scd2
            .updated_at
            .as_deref()
            .map(|name| self.column(name))
            .transpose()?;
        let by_time = scd2.compared.is_none();
        let additions = self.new_versions(scd2, updated_at.as_deref(), is_first)?;

        let first_added = self.join_by_key(
            Added,
            "added",
            "target",
            &[format!("MIN({from}) AS vulcan_from")],
        );
        let mut joined = format!("{} AS target {first_added}", self.keyed(Target, &[]));
        let mut end = "added.vulcan_from".to_owned();
        if scd2.closes_deleted {
            joined += &self.join_by_key(Source, "source", "target", &[]);
            // Where old snapshots of a table are gone through, a row went when the first one
            // without it was taken.
            let is_old_snapshot = is_past && !by_time && updated_at.is_some();
            let deleted = as_time(
                scd2,
                &user_sql(if is_old_snapshot {
                    "@start_ts"
                } else {
                    "@execution_ts"
                }),
            );
            let closed_at = format!("GREATEST({deleted}, target.{from})");
            end = format!("CASE WHEN source.vulcan_found IS NULL THEN {closed_at} ELSE {end} END");
        }
        let also_unique = if by_time { updated_at.as_deref() } else { None };
        Ok(MergeParts {
            repeated_keys: Some(self.repeated(&batch_rows(scd2), also_unique)),
            additions: Some(additions),
            joined,
            is_affected: format!("target.{to} IS NULL AND ({end}) IS NOT NULL"),
            is_kept: "TRUE".to_owned(),
            values: self.list(|_, name| {
                if name == to {
                    format!("COALESCE(target.{to}, {end})")
                } else {
                    format!("target.{name}")
                }
            }),
        })
    }

    /// The batch's rows that are new or have changed, each valid until the next of its key.
    fn new_versions(
        &self,
        scd2: &Scd2,
        updated_at: Option<&str>,
        is_first: bool,
    ) -> Result<String> {
        let from = self.column(&scd2.valid_from)?;
        let to = self.column(&scd2.valid_to)?;
        let now = as_time(scd2, &user_sql("@execution_ts"));
        let changed_at = updated_at.map_or(now.clone(), |column| as_time(scd2, column));
        let compared = self.compared(scd2)?;
        let mut extras = vec![format!("{changed_at} AS vulcan_at")];
        for (index, value) in compared.iter().enumerate() {
            extras.push(format!("{} AS vulcan_compared_{index}", value.sql));
        }
        let edges = [
            format!("MAX({from}) AS vulcan_from"),
            format!("MAX({to}) AS vulcan_to"),
        ];
        let versions = format!(
            "SELECT source.*, {} AS vulcan_start FROM {} AS source \
             LEFT JOIN {} AS latest ON {} {} WHERE latest.vulcan_found IS NULL OR {}",
            self.version_start(scd2, &now, is_first),
            self.keyed_rows(&batch_rows(scd2), &extras),
            self.keyed_rows(&format!("{} WHERE {to} IS NULL", table(Target)), &extras),
            self.same_key("source", "latest"),
            self.join_by_key(Target, "past", "source", &edges),
            has_changed(scd2, compared.len()),
        );
        let bounded = self.list(|_, name| match name {
            _ if name == from => "vulcan_start".to_owned(),
            _ if name == to => "vulcan_end".to_owned(),
            _ => name.to_owned(),
        });
        let next_start = format!("LEAD(vulcan_start) {}", self.in_time_order("versions"));
        Ok(format!(
            "SELECT {bounded} \
             FROM (SELECT *, {next_start} AS vulcan_end FROM ({versions}) AS versions) AS bounded \
             WHERE vulcan_end IS DISTINCT FROM vulcan_start"
        ))
    }

    fn version_start(&self, scd2: &Scd2, now: &str, is_first: bool) -> String {
        // By time, each key's first version reaches back to 1970. By column, only those of the
        // first load do.
        let reaches_back = if scd2.starts_at_change {
            "FALSE".to_owned()
        } else if scd2.compared.is_none() {
            "past.vulcan_found IS NULL".to_owned()
        } else {
            is_first.to_string()
        };
        let epoch = as_time(scd2, "'1970-01-01 00:00:00'");
        // No version starts before the one before it did, or before its key was deleted.
        format!(
            "CASE WHEN {reaches_back} AND ROW_NUMBER() {} = 1 THEN {epoch} ELSE \
             GREATEST(COALESCE(source.vulcan_at, {now}), past.vulcan_from, past.vulcan_to) END",
            self.in_time_order("source")
        )
    }

    fn in_time_order(&self, alias: &str) -> String {
        let key = self.keys_of(alias);
        format!("OVER (PARTITION BY {key} ORDER BY {alias}.vulcan_at NULLS FIRST)")
    }

    /// What a new version differs in. None, if it is told by its time.
    fn compared(&self, scd2: &Scd2) -> Result<Vec<Compared>> {
        let from = self.column(&scd2.valid_from)?;
        let to = self.column(&scd2.valid_to)?;
        let is_own = |name: &String| *name != from && *name != to;
        Ok(match &scd2.compared {
            None => Vec::new(),
            Some(all) if all.is_empty() => {
                let names = self
                    .columns
                    .iter()
                    .map(|column| quote_name(&column.name))
                    .filter(is_own);
                names
                    .map(|name| Compared {
                        written: name.clone(),
                        sql: name,
                    })
                    .collect()
            }
            Some(some) => some
                .iter()
                .map(|sql| Compared {
                    written: sql.clone(),
                    sql: user_sql(sql),
                })
                .collect(),
        })
    }
}

fn as_time(scd2: &Scd2, sql: &str) -> String {
    format!("CAST({sql} AS {})", scd2.time_type)
}

/// Whether the batch's row `source` differs from its key's `latest` version.
fn has_changed(scd2: &Scd2, compared_count: usize) -> String {
    if scd2.compared.is_none() {
        let is_later = "source.vulcan_at > latest.vulcan_at";
        return format!(
            "{is_later} OR (latest.vulcan_at IS NULL AND source.vulcan_at IS NOT NULL)"
        );
    }
    let differs = |index| {
        format!("source.vulcan_compared_{index} IS DISTINCT FROM latest.vulcan_compared_{index}")
    };
    (0..compared_count)
        .map(differs)
        .collect::<Vec<_>>()
        .join(" OR ")
}

/// By time, a batch may repeat a row.
fn batch_rows(scd2: &Scd2) -> String {
    if scd2.compared.is_none() {
        format!("(SELECT DISTINCT * FROM {}) AS source", table(Source))
    } else {
        table(Source)
    }
}
