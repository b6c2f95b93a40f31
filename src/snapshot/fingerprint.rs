//! The three hashes that say whether, and how, a model changed.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Kind, MatchAction, Matched, Model};
use crate::sql::{Fragment, canonical, macros};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// What decides the rows and their layout.
    pub data: Digest,
    /// Everything else in the definition.
    pub metadata: Digest,
    /// The data of everything upstream.
    pub parents: Digest,
}

impl Fingerprint {
    pub fn data_hash(model: &Model) -> Result<Digest> {
        let mut hasher = Hasher::new("data");
        hasher.digest(Self::frame_hash(model)?);
        hash_sql(&mut hasher, "query", &model.query, model)?;
        hash_sql(
            &mut hasher,
            "python",
            &model.routine().map(|_| Model::own_call("")),
            model,
        )?;
        hash_sql(&mut hasher, "local", &model.locals, model)?;
        for (name, layout) in [
            ("partitioned_by", &model.partitioned_by),
            ("clustered_by", &model.clustered_by),
        ] {
            for sql in layout.iter() {
                hasher.text(name).text(sql);
            }
        }
        for column in &model.columns {
            hasher.text("column").text(&column.name).text(&column.of);
        }
        if let Kind::Seed {
            content, options, ..
        } = &model.kind
        {
            hasher.text("seed").digest(*content);
            for (name, setting) in options.iter() {
                setting.add_to(hasher.text(name));
            }
        }
        Ok(hasher.finish())
    }

    /// The part of the data hash that the query's lineage cannot see. A change in it changes every
    /// row.
    pub fn frame_hash(model: &Model) -> Result<Digest> {
        let mut hasher = Hasher::new("frame");
        hasher
            .text(model.kind.to_string())
            .text(model.dialect.to_string())
            .field("stamp", model.stamp.as_ref());
        hash_kind(&mut hasher, model);
        if model.has_statements() {
            hash_sql(&mut hasher, "local", &model.locals, model)?;
        }
        hash_sql(&mut hasher, "pre", &model.pre_statements, model)?;
        hash_sql(&mut hasher, "post", &model.post_statements, model)?;
        Ok(hasher.finish())
    }

    pub fn metadata_hash(model: &Model) -> Result<Digest> {
        let mut hasher = Hasher::new("metadata");
        hasher
            .text(&model.cron.expression)
            .text(model.unit.name())
            .field("cron_tz", model.cron.zone.as_ref())
            .field("start", model.start.as_ref())
            .field("end", model.end.as_ref())
            .field("batch_size", model.batch_size)
            .field("lookback", Some(model.lookback))
            .field("forward_only", Some(model.forward_only))
            .field("disable_restatement", Some(model.disable_restatement))
            .field(
                "on_late_data",
                model.restates_late_data.then_some("restate"),
            )
            .field(
                "on_late_data",
                model.only_warns_of_late_data.then_some("warn"),
            )
            .field("allow_partials", model.allow_partials.then_some(true))
            .field(
                "auto_restatement_cron",
                model
                    .auto_restatement_cron
                    .as_ref()
                    .map(|cron| &cron.expression),
            )
            .field(
                "auto_restatement_intervals",
                model.auto_restatement_intervals,
            )
            .field("renamed_from", model.renamed_from.as_ref())
            .text(model.on_destructive_change.name())
            .text(model.on_additive_change.name());
        for column in &model.renamed_columns {
            hasher
                .text("renamed_column")
                .text(&column.new)
                .text(&column.old);
        }
        hash_audits_signals_and_checks(&mut hasher, model)?;
        for column in &model.profiles {
            hasher.text("profile").text(column);
        }
        let tags = model.tags.iter().map(|tag| ("tag", tag.as_str()));
        let grain = model.grain.iter().map(|column| ("grain", column.as_str()));
        let depends_on = model
            .depends_on
            .iter()
            .map(|parent| ("depends_on", parent.as_str()));
        let labels = model
            .labels
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in tags.chain(grain).chain(depends_on).chain(labels) {
            hasher.text(name).text(value);
        }
        hash_sql(
            &mut hasher,
            "on_virtual_update",
            &model.on_virtual_update,
            model,
        )?;
        Ok(hasher.finish())
    }

    /// `parents` are the data ids of the parents, in the order of their names.
    pub fn upstream_hash(parents: impl Iterator<Item = Digest>) -> Digest {
        let mut hasher = Hasher::new("parents");
        for parent in parents {
            hasher.digest(parent);
        }
        hasher.finish()
    }

    /// Files are parents too: when they change the columns that a model gives, its data has
    /// changed.
    pub fn with_columns_from_files(upstream: Digest, columns: &[Column]) -> Digest {
        let mut hasher = Hasher::new("files");
        hasher.digest(upstream);
        for column in columns.iter() {
            hasher.text(&column.name).text(column.of.to_string());
        }
        hasher.finish()
    }
}

fn hash_audits_signals_and_checks(hasher: &mut Hasher, model: &Model) -> Result<()> {
    for audit in &model.audits {
        hasher.text("audit").digest(audit.digest(model)?);
    }
    for signal in &model.signals {
        hasher.text("signal").text(&signal.name);
        for (name, sql) in &signal.arguments {
            hasher.text("argument").text(name).text(sql);
        }
        for name in macros::reach(signal.mentioned(model.dialect)?, &model.variables) {
            hasher.field(&name, model.variables.get(&name).map(macros::Value::sql));
        }
    }
    for check in &model.checks {
        hasher.text("rule").text(&check.name).text(&check.rule);
        for (name, text) in &check.options {
            hasher.text("option").text(name).text(text.trim());
        }
        hash_sql(hasher, "check", &check.sql(), model)?;
    }
    Ok(())
}

fn hash_kind(hasher: &mut Hasher, model: &Model) {
    match &model.kind {
        Kind::MaterializedView => {
            hasher.text("materialized");
        }
        Kind::TimeRange {
            time_column,
            format,
        } => {
            hasher
                .text(time_column.to_lowercase())
                .field("format", format.as_ref());
        }
        Kind::UniqueKey {
            key,
            when_matched,
            merge_filter,
        } => {
            hasher.field("merge_filter", merge_filter.as_ref());
            hash_list(hasher, "key", key);
            for Matched { condition, action } in when_matched {
                hasher.text("when_matched").text(condition);
                match action {
                    MatchAction::Set(set) => {
                        for (column, value) in set {
                            hasher.text(column).text(value);
                        }
                    }
                    MatchAction::SetAll => {
                        hasher.text("*");
                    }
                    MatchAction::Delete => {
                        hasher.text("delete");
                    }
                }
            }
        }
        Kind::Partition => hash_list(hasher, "key", &model.partitioned_by),
        Kind::Scd2(scd2) => {
            hash_list(hasher, "key", &scd2.key);
            hash_list(
                hasher,
                "compared",
                scd2.compared.as_deref().unwrap_or_default(),
            );
            hasher
                .field("updated_at", scd2.updated_at.as_ref())
                .text(&scd2.valid_from)
                .text(&scd2.valid_to);
            hasher
                .text(&scd2.time_type)
                .text(scd2.closes_deleted.to_string())
                .text(scd2.starts_at_change.to_string());
        }
        Kind::Full
        | Kind::View
        | Kind::Embedded
        | Kind::External
        | Kind::Audit
        | Kind::Seed { .. }
        | Kind::Unmanaged => {}
    }
    if model.kind.is_incremental() {
        hasher.text(model.unit.name());
    }
}

fn hash_list(hasher: &mut Hasher, name: &str, items: &[String]) {
    for item in items {
        hasher.text(name).text(item);
    }
}

/// SQL counts together with the values of the variables that it uses.
fn hash_sql<'a>(
    hasher: &mut Hasher,
    part: &str,
    sql: impl IntoIterator<Item = &'a Fragment>,
    model: &Model,
) -> Result<()> {
    for fragment in sql {
        let tokens = fragment.tokens(model.dialect.syntax())?;
        hasher.text(part).text(canonical(&tokens));
        for name in macros::reach(macros::mentioned(&tokens), &model.variables) {
            hasher.field(&name, model.variables.get(&name).map(macros::Value::sql));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Defaults, read_model};

    const ORDERS: &str = "
        MODEL (
          name shop.orders,
          kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 7),
          cron '@daily',
          audits (not_null(columns := (id))),
          description 'One row per order'
        );
        SELECT id, amount * @rate AS amount, day FROM raw.orders WHERE day BETWEEN @start_date AND @end_date";

    fn hashes(text: &str, rate: &str) -> (Digest, Digest) {
        let variables = [("rate", rate), ("unused", rate)]
            .map(|(name, sql)| (name.into(), macros::Value::Sql(sql.into())));
        let defaults = Defaults::new(variables.into()).unwrap();
        let model = read_model(&Fragment::whole("orders.sql", text), &defaults, &[])
            .unwrap()
            .models
            .remove(0);
        (
            Fingerprint::data_hash(&model).unwrap(),
            Fingerprint::metadata_hash(&model).unwrap(),
        )
    }

    /// If this fails, the change would rebuild every user's warehouse.
    #[test]
    fn a_fingerprint_never_moves() {
        let (data, metadata) = hashes(ORDERS, "2");
        let parents = Fingerprint::upstream_hash([data].into_iter());
        assert_eq!(
            [data, metadata, parents].map(|hash| hash.to_string()),
            [
                "588d35a7d8df506f67b1bfb41183be60",
                "e9c00e94a3f440af0621ad0a241550cd",
                "b878f4cfed17d12b1250fb1d2a2d1df7"
            ]
        );
    }

    #[test]
    fn each_edit_moves_only_its_own_part() {
        let (data, metadata) = hashes(ORDERS, "2");
        let moved = |old: &str, new: &str, rate: &str| {
            let edited = hashes(&ORDERS.replace(old, new), rate);
            (edited.0 != data, edited.1 != metadata)
        };
        assert_eq!(
            moved("SELECT id,", "-- ids\nselect\n  ID ,", "2"),
            (false, false)
        );
        assert_eq!(moved("amount *", "amount +", "2"), (true, false));
        assert_eq!(
            moved("time_column day", "time_column id", "2"),
            (true, false)
        );
        assert_eq!(moved("", "", "3"), (true, false));
        assert_eq!(moved("batch_size 7", "batch_size 1", "2"), (false, true));
        assert_eq!(moved("(id))", "(day))", "2"), (false, true));
        assert_eq!(moved("One row", "A row", "2"), (false, true));
        assert_eq!(moved("'@daily'", "'0 6 * * *'", "2"), (false, true));
        assert_eq!(moved("'@daily'", "'@monthly'", "2"), (true, true));
    }
}
