//! The queries that work a batch into a table, for the kinds that do not replace an interval.
//!
//! Keys and conditions are the user's own expressions: see `generated.rs`.

mod scd2;

pub use scd2::ColumnFill;
use sqlparser::ast::Query;

use super::generated::user_sql;
use super::{
    BATCH_SCHEMA, Bindings, Column, Kind, MatchAction, Matched, Model, Window, find_column,
};
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::sql::quote_name;

/// The tables that the queries read. Each has the model's columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MergeInput {
    /// The batch.
    Source,
    /// The stored rows, or some files of them.
    Target,
    /// What `additions` gave.
    Added,
}

impl MergeInput {
    pub fn named(name: &ModelName) -> Option<Self> {
        [Source, Target, Added]
            .into_iter()
            .find(|input| name.schema() == Some(BATCH_SCHEMA) && input.table() == name.table())
    }

    fn table(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Target => "target",
            Self::Added => "added",
        }
    }
}

use MergeInput::{Added, Source, Target};

pub struct Merge {
    /// The keys that the batch has more than once, and must not.
    pub repeated_keys: Option<Query>,
    /// The rows to add, if they are not simply the batch.
    pub additions: Option<Query>,
    /// The rows of the target that change or go.
    pub affected: Query,
    /// The rows of the target afterwards.
    pub remaining: Query,
    /// Columns in which a stored row must equal one of the batch to be affected.
    pub matching_columns: Vec<String>,
}

/// Writes the SQL of one model's merge.
struct MergeSql<'a> {
    /// In our own SQL.
    key: Vec<String>,
    columns: &'a [Column],
}

/// SQL for the fields of `Merge`.
struct MergeParts {
    repeated_keys: Option<String>,
    additions: Option<String>,
    /// The target, joined with what decides its fate.
    joined: String,
    is_affected: String,
    is_kept: String,
    values: String,
}

impl Merge {
    /// `None` for a kind that leaves the stored rows alone. `columns` are the table's, and
    /// `is_first` says that it begins with this batch.
    pub fn of(
        model: &Model,
        columns: &[Column],
        window: Window,
        is_first: bool,
    ) -> Result<Option<Self>> {
        let writer = |key| MergeSql::new(key, columns);
        let (key, parts) = match &model.kind {
            Kind::UniqueKey {
                key,
                when_matched,
                merge_filter,
            } => (
                &key[..],
                writer(key).upsert(
                    when_matched,
                    &merge_filter.as_deref().map_or("TRUE".to_owned(), user_sql),
                )?,
            ),
            Kind::Partition => (
                &model.partitioned_by[..],
                writer(&model.partitioned_by).replace_partitions(),
            ),
            // A row goes for being absent from the batch, so any file may be affected.
            Kind::Scd2(scd2) => (
                if scd2.closes_deleted {
                    &[]
                } else {
                    &scd2.key[..]
                },
                writer(&scd2.key).scd2(
                    scd2,
                    is_first,
                    window.interval.end() < model.due_until(window.now)?,
                )?,
            ),
            Kind::Full
            | Kind::View
            | Kind::MaterializedView
            | Kind::Embedded
            | Kind::External
            | Kind::Audit
            | Kind::Seed { .. }
            | Kind::TimeRange { .. }
            | Kind::Unmanaged => return Ok(None),
        };
        let bindings = Bindings::of(model, window);
        let query = |sql: String| bindings.generated_query(&sql, model.dialect);
        let MergeParts {
            repeated_keys,
            additions,
            joined,
            is_affected,
            is_kept,
            values,
        } = parts;
        let is_key = |column: &&Column| {
            key.contains(&column.name) || key.contains(&quote_name(&column.name))
        };
        Ok(Some(Self {
            repeated_keys: repeated_keys.map(query).transpose()?,
            additions: additions.map(query).transpose()?,
            affected: query(format!(
                "SELECT 1 FROM {joined} WHERE {is_affected} LIMIT 1"
            ))?,
            remaining: query(format!("SELECT {values} FROM {joined} WHERE {is_kept}"))?,
            matching_columns: columns
                .iter()
                .filter(is_key)
                .map(|column| column.name.clone())
                .collect(),
        }))
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.repeated_keys
            .iter()
            .chain(&self.additions)
            .chain([&self.affected, &self.remaining])
    }
}

/// A row that says by itself that its key is deleted is never added. Otherwise it would be whenever
/// one batch holds both the key's first row and its deletion, as when the table is built again.
fn is_no_deletion(clauses: &[Matched]) -> String {
    let names = |clause: &Matched, input: MergeInput| {
        let mut words = clause
            .condition
            .split(|ch: char| !ch.is_alphanumeric() && ch != '_');
        words.any(|word| word.eq_ignore_ascii_case(input.table()))
    };
    let of_row: Vec<_> = clauses
        .iter()
        .take_while(|clause| !names(clause, Target))
        .collect();
    let deletes = of_row
        .iter()
        .any(|clause| clause.action == MatchAction::Delete);
    if !deletes || !names(of_row[0], Source) {
        return "TRUE".to_owned();
    }
    let branch = |clause: &Matched| {
        format!(
            "WHEN ({}) THEN {}",
            user_sql(&clause.condition),
            clause.action != MatchAction::Delete
        )
    };
    format!(
        "CASE {} ELSE TRUE END",
        of_row.into_iter().map(branch).collect::<Vec<_>>().join(" ")
    )
}

impl<'a> MergeSql<'a> {
    fn new(key: &[String], columns: &'a [Column]) -> Self {
        Self {
            key: key.iter().map(|sql| user_sql(sql)).collect(),
            columns,
        }
    }

    fn upsert(&self, clauses: &[Matched], filter: &str) -> Result<MergeParts> {
        let source = self.keyed(Source, &[]);
        let target = self.keyed(Target, &[]);
        let on = format!("{} AND ({filter})", self.same_key("source", "target"));
        let mut parts = MergeParts {
            repeated_keys: Some(self.repeated(&table(Source), None)),
            joined: format!("{target} AS target LEFT JOIN {source} AS source ON {on}"),
            ..self.replace_partitions()
        };
        if clauses.is_empty() {
            return Ok(parts);
        }
        let assigned = clauses.iter().flat_map(|clause| {
            if let MatchAction::Set(set) = &clause.action {
                &set[..]
            } else {
                &[]
            }
        });
        for (name, _) in assigned {
            self.column(name)?;
        }
        let first_that_holds = |then: &dyn Fn(&MatchAction) -> String, otherwise: &str| {
            let branch = |clause: &Matched| {
                format!(
                    "WHEN source.vulcan_found AND ({}) THEN {}",
                    user_sql(&clause.condition),
                    then(&clause.action)
                )
            };
            format!(
                "CASE {} ELSE {otherwise} END",
                clauses.iter().map(branch).collect::<Vec<_>>().join(" ")
            )
        };
        parts.is_kept = first_that_holds(
            &|action| (*action != MatchAction::Delete).to_string(),
            "TRUE",
        );
        parts.values = self.list(|column, name| {
            let old = format!("target.{name}");
            let value = |action: &MatchAction| match action {
                MatchAction::Set(set) => set
                    .iter()
                    .find(|(set, _)| set.eq_ignore_ascii_case(&column.name))
                    .map_or(old.clone(), |(_, value)| user_sql(value)),
                MatchAction::SetAll => format!("source.{name}"),
                MatchAction::Delete => old.clone(),
            };
            first_that_holds(&value, &old)
        });
        parts.additions = Some(format!(
            "SELECT {} FROM {source} AS source LEFT JOIN {target} AS target ON {on} \
             WHERE target.vulcan_found IS NULL AND {}",
            self.list(|_, name| format!("source.{name}")),
            is_no_deletion(clauses)
        ));
        Ok(parts)
    }

    fn replace_partitions(&self) -> MergeParts {
        MergeParts {
            repeated_keys: None,
            additions: None,
            joined: format!(
                "{} AS target {}",
                self.keyed(Target, &[]),
                self.join_by_key(Source, "source", "target", &[])
            ),
            is_affected: "source.vulcan_found".to_owned(),
            is_kept: "source.vulcan_found IS NULL".to_owned(),
            values: self.list(|_, name| format!("target.{name}")),
        }
    }

    fn repeated(&self, rows: &str, also: Option<&str>) -> String {
        let key = self
            .key
            .iter()
            .map(String::as_str)
            .chain(also)
            .collect::<Vec<_>>()
            .join(", ");
        format!("SELECT {key}, COUNT(*) AS \"rows\" FROM {rows} GROUP BY {key} HAVING COUNT(*) > 1")
    }

    fn keyed(&self, input: MergeInput, extras: &[String]) -> String {
        self.keyed_rows(&table(input), extras)
    }

    /// The rows with their keys computed, and a mark that an outer join leaves NULL where it finds
    /// nothing.
    fn keyed_rows(&self, rows: &str, extras: &[String]) -> String {
        format!("(SELECT *, {} FROM {rows})", self.key_columns(extras))
    }

    /// Joins one row for each key of `input`, with `aggregates`.
    fn join_by_key(
        &self,
        input: MergeInput,
        alias: &str,
        other: &str,
        aggregates: &[String],
    ) -> String {
        let list = self.key_columns(aggregates);
        let key = self.key.join(", ");
        format!(
            " LEFT JOIN (SELECT {list} FROM {} GROUP BY {key}) AS {alias} ON {}",
            table(input),
            self.same_key(alias, other)
        )
    }

    fn key_columns(&self, extras: &[String]) -> String {
        let keys = self
            .key
            .iter()
            .enumerate()
            .map(|(index, sql)| format!("{sql} AS vulcan_key_{index}"));
        keys.chain(["TRUE AS vulcan_found".to_owned()])
            .chain(extras.iter().cloned())
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn keys_of(&self, alias: &str) -> String {
        (0..self.key.len())
            .map(|index| format!("{alias}.vulcan_key_{index}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn same_key(&self, left: &str, right: &str) -> String {
        let same = |index| {
            format!("({left}.vulcan_key_{index} IS NOT DISTINCT FROM {right}.vulcan_key_{index})")
        };
        (0..self.key.len())
            .map(same)
            .collect::<Vec<_>>()
            .join(" AND ")
    }

    /// A value for each column, which is also given by its quoted name.
    fn list(&self, value: impl Fn(&Column, &str) -> String) -> String {
        let item = |column: &Column| {
            format!(
                "{} AS {}",
                value(column, &quote_name(&column.name)),
                quote_name(&column.name)
            )
        };
        self.columns.iter().map(item).collect::<Vec<_>>().join(", ")
    }

    /// The column's name, quoted.
    fn column(&self, name: &str) -> Result<String> {
        find_column(self.columns, name)
            .map(|index| quote_name(&self.columns[index].name))
            .ok_or_else(|| {
                Error::not_found(format!("the model has no column `{name}`"))
                    .suggest(name, self.columns.iter().map(|column| &column.name))
                    .hint("select it in the query")
            })
    }
}

pub(super) fn table(input: MergeInput) -> String {
    format!("{BATCH_SCHEMA}.{}", input.table())
}
