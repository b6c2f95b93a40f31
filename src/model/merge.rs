//! The queries that work a batch into a table, for the kinds that do not replace an interval.
//!
//! Keys and conditions are the user's own expressions: see `generated.rs`.

use sqlparser::ast::Query;

use super::generated::user_sql;
use super::{BATCH_SCHEMA, Bindings, Column, Kind, MatchAction, Matched, Model, Scd2, Window, find_column};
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

/// The queries that give an SCD2 table's current versions their values in columns that were added after them.
pub struct ColumnFill {
    /// The current versions that the batch has unchanged, with its values in those columns.
    pub filled: Query,
    /// The other rows of the target.
    pub others: Query,
}

struct Writer<'a> {
    /// In our own SQL.
    key: Vec<String>,
    columns: &'a [Column],
}

/// A value by which the versions of an SCD2 row differ.
struct Compared {
    written: String,
    /// In our own SQL.
    sql: String,
}

/// SQL for the fields of `Merge`.
struct Texts {
    repeated_keys: Option<String>,
    additions: Option<String>,
    /// The target, joined with what decides its fate.
    joined: String,
    is_affected: String,
    is_kept: String,
    values: String,
}

impl Merge {
    /// `None` for a kind that leaves the stored rows alone. `columns` are the table's, and `is_first` says that it begins with this batch.
    pub fn of(model: &Model, columns: &[Column], window: Window, is_first: bool) -> Result<Option<Self>> {
        let writer = |key| Writer::new(key, columns);
        let (key, texts) = match &model.kind {
            Kind::UniqueKey { key, when_matched, merge_filter } => (
                &key[..],
                writer(key).upsert(when_matched, &merge_filter.as_deref().map_or("TRUE".to_owned(), user_sql))?,
            ),
            Kind::Partition => (&model.partitioned_by[..], writer(&model.partitioned_by).replace_partitions()),
            // A row goes for being absent from the batch, so any file may be affected.
            Kind::Scd2(scd2) => (
                if scd2.closes_deleted { &[] } else { &scd2.key[..] },
                writer(&scd2.key).history(scd2, is_first, window.interval.end() < model.due_until(window.now)?)?,
            ),
            _ => return Ok(None),
        };
        let bindings = Bindings::of(model, window);
        let query = |sql: String| bindings.generated_query(&sql, model.dialect);
        let Texts { repeated_keys, additions, joined, is_affected, is_kept, values } = texts;
        let is_key = |column: &&Column| key.contains(&column.name) || key.contains(&quote_name(&column.name));
        Ok(Some(Self {
            repeated_keys: repeated_keys.map(query).transpose()?,
            additions: additions.map(query).transpose()?,
            affected: query(format!("SELECT 1 FROM {joined} WHERE {is_affected} LIMIT 1"))?,
            remaining: query(format!("SELECT {values} FROM {joined} WHERE {is_kept}"))?,
            matching_columns: columns.iter().filter(is_key).map(|column| column.name.clone()).collect(),
        }))
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.repeated_keys.iter().chain(&self.additions).chain([&self.affected, &self.remaining])
    }
}

impl ColumnFill {
    /// `added` are those of the table's `columns` that the target lacks.
    pub fn of(model: &Model, scd2: &Scd2, [columns, added]: [&[Column]; 2], window: Window) -> Result<Self> {
        let mut writer = Writer::new(&scd2.key, columns);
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
        let side = |column: &Column| if added.contains(column) { "source" } else { "target" };
        let filled = writer.list(|column, name| format!("{}.{name}", side(column)));
        let kept = writer.list(|_, name| format!("target.{name}"));
        let query = |sql: String| Bindings::of(model, window).generated_query(&sql, model.dialect);
        Ok(Self {
            filled: query(format!("SELECT {filled} FROM {joined} WHERE {is_filled}"))?,
            others: query(format!("SELECT {kept} FROM {joined} WHERE NOT ({is_filled})"))?,
        })
    }
}

/// A row that says by itself that its key is deleted is never added. Otherwise it would be whenever one batch holds both
/// the key's first row and its deletion, as when the table is built again.
fn is_no_deletion(clauses: &[Matched]) -> String {
    let names = |clause: &Matched, input: MergeInput| {
        let mut words = clause.condition.split(|ch: char| !ch.is_alphanumeric() && ch != '_');
        words.any(|word| word.eq_ignore_ascii_case(input.table()))
    };
    let of_row: Vec<_> = clauses.iter().take_while(|clause| !names(clause, Target)).collect();
    let deletes = of_row.iter().any(|clause| clause.action == MatchAction::Delete);
    if !deletes || !names(of_row[0], Source) {
        return "TRUE".to_owned();
    }
    let branch = |clause: &Matched| {
        format!("WHEN ({}) THEN {}", user_sql(&clause.condition), clause.action != MatchAction::Delete)
    };
    format!("CASE {} ELSE TRUE END", of_row.into_iter().map(branch).collect::<Vec<_>>().join(" "))
}

impl<'a> Writer<'a> {
    fn new(key: &[String], columns: &'a [Column]) -> Self {
        Self { key: key.iter().map(|sql| user_sql(sql)).collect(), columns }
    }

    fn upsert(&self, clauses: &[Matched], filter: &str) -> Result<Texts> {
        let source = self.keyed(Source, &[]);
        let target = self.keyed(Target, &[]);
        let on = format!("{} AND ({filter})", self.same_key("source", "target"));
        let mut texts = Texts {
            repeated_keys: Some(self.repeated(&table(Source), None)),
            joined: format!("{target} AS target LEFT JOIN {source} AS source ON {on}"),
            ..self.replace_partitions()
        };
        if clauses.is_empty() {
            return Ok(texts);
        }
        let assigned =
            clauses.iter().flat_map(|clause| if let MatchAction::Set(set) = &clause.action { &set[..] } else { &[] });
        for (name, _) in assigned {
            self.column(name).map(drop)?;
        }
        let first_that_holds = |then: &dyn Fn(&MatchAction) -> String, otherwise: &str| {
            let branch = |clause: &Matched| {
                format!("WHEN source.vulcan_found AND ({}) THEN {}", user_sql(&clause.condition), then(&clause.action))
            };
            format!("CASE {} ELSE {otherwise} END", clauses.iter().map(branch).collect::<Vec<_>>().join(" "))
        };
        texts.is_kept = first_that_holds(&|action| (*action != MatchAction::Delete).to_string(), "TRUE");
        texts.values = self.list(|column, name| {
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
        texts.additions = Some(format!(
            "SELECT {} FROM {source} AS source LEFT JOIN {target} AS target ON {on} \
             WHERE target.vulcan_found IS NULL AND {}",
            self.list(|_, name| format!("source.{name}")),
            is_no_deletion(clauses)
        ));
        Ok(texts)
    }

    fn replace_partitions(&self) -> Texts {
        Texts {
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

    fn history(&self, scd2: &Scd2, is_first: bool, is_past: bool) -> Result<Texts> {
        let from = self.column(&scd2.valid_from)?;
        let to = self.column(&scd2.valid_to)?;
        let time = |sql: &str| format!("CAST({sql} AS {})", scd2.time_type);
        let updated_at = scd2.updated_at.as_deref().map(|name| self.column(name)).transpose()?;
        let now = time(&user_sql("@execution_ts"));
        let compared = self.compared(scd2)?;
        let mut extras = vec![format!("{} AS vulcan_at", updated_at.as_deref().map_or(now.clone(), time))];
        extras.extend(
            compared.iter().enumerate().map(|(index, value)| format!("{} AS vulcan_compared_{index}", value.sql)),
        );
        let differs = |index| format!("source.vulcan_compared_{index} IS DISTINCT FROM latest.vulcan_compared_{index}");
        let by_time = scd2.compared.is_none();
        let has_changed = if by_time {
            "source.vulcan_at > latest.vulcan_at OR (latest.vulcan_at IS NULL AND source.vulcan_at IS NOT NULL)"
                .to_owned()
        } else {
            (0..compared.len()).map(differs).collect::<Vec<_>>().join(" OR ")
        };
        // By time, each key's first version reaches back; by column, only those of the first load do.
        let reaches_back = match (scd2.starts_at_change, by_time) {
            (true, _) => "FALSE".to_owned(),
            (false, true) => "past.vulcan_found IS NULL".to_owned(),
            (false, false) => is_first.to_string(),
        };
        let in_order =
            |of: &str| format!("OVER (PARTITION BY {} ORDER BY {of}.vulcan_at NULLS FIRST)", self.keys_of(of));
        let epoch = time("'1970-01-01 00:00:00'");
        // No version starts before the one before it did, or before its key was deleted.
        let start = format!(
            "CASE WHEN {reaches_back} AND ROW_NUMBER() {} = 1 THEN {epoch} \
             ELSE GREATEST(COALESCE(source.vulcan_at, {now}), past.vulcan_from, past.vulcan_to) END",
            in_order("source")
        );
        let batch = batch_rows(scd2);
        let edges = [format!("MAX({from}) AS vulcan_from"), format!("MAX({to}) AS vulcan_to")];
        let versions = format!(
            "SELECT source.*, {start} AS vulcan_start FROM {} AS source \
             LEFT JOIN {} AS latest ON {} {} WHERE latest.vulcan_found IS NULL OR {has_changed}",
            self.keyed_rows(&batch, &extras),
            self.keyed_rows(&format!("{} WHERE {to} IS NULL", table(Target)), &extras),
            self.same_key("source", "latest"),
            self.join_by_key(Target, "past", "source", &edges),
        );
        let bounded = self.list(|_, name| match name {
            _ if name == from => "vulcan_start".to_owned(),
            _ if name == to => "vulcan_end".to_owned(),
            _ => name.to_owned(),
        });
        let additions = format!(
            "SELECT {bounded} FROM (SELECT *, LEAD(vulcan_start) {} AS vulcan_end FROM ({versions}) AS versions) AS bounded \
             WHERE vulcan_end IS DISTINCT FROM vulcan_start",
            in_order("versions")
        );

        let mut joined = format!(
            "{} AS target {}",
            self.keyed(Target, &[]),
            self.join_by_key(Added, "added", "target", &[format!("MIN({from}) AS vulcan_from")])
        );
        let mut end = "added.vulcan_from".to_owned();
        if scd2.closes_deleted {
            joined += &self.join_by_key(Source, "source", "target", &[]);
            // Where old snapshots of a table are gone through, a row went when the first one without it was taken.
            let deleted = if is_past && !by_time && updated_at.is_some() { time(&user_sql("@start_ts")) } else { now };
            end =
                format!("CASE WHEN source.vulcan_found IS NULL THEN GREATEST({deleted}, target.{from}) ELSE {end} END");
        }
        Ok(Texts {
            repeated_keys: Some(self.repeated(&batch, updated_at.as_deref().filter(|_| by_time))),
            additions: Some(additions),
            joined,
            is_affected: format!("target.{to} IS NULL AND ({end}) IS NOT NULL"),
            is_kept: "TRUE".to_owned(),
            values: self.list(|_, name| {
                if name == to { format!("COALESCE(target.{to}, {end})") } else { format!("target.{name}") }
            }),
        })
    }

    /// What a new version differs in. None, if it is told by its time.
    fn compared(&self, scd2: &Scd2) -> Result<Vec<Compared>> {
        let from = self.column(&scd2.valid_from)?;
        let to = self.column(&scd2.valid_to)?;
        let is_own = |name: &String| *name != from && *name != to;
        Ok(match &scd2.compared {
            None => Vec::new(),
            Some(all) if all.is_empty() => {
                let names = self.columns.iter().map(|column| quote_name(&column.name)).filter(is_own);
                names.map(|name| Compared { written: name.clone(), sql: name }).collect()
            }
            Some(some) => some.iter().map(|sql| Compared { written: sql.clone(), sql: user_sql(sql) }).collect(),
        })
    }

    fn repeated(&self, rows: &str, also: Option<&str>) -> String {
        let key = self.key.iter().map(String::as_str).chain(also).collect::<Vec<_>>().join(", ");
        format!("SELECT {key}, COUNT(*) AS \"rows\" FROM {rows} GROUP BY {key} HAVING COUNT(*) > 1")
    }

    fn keyed(&self, input: MergeInput, extras: &[String]) -> String {
        self.keyed_rows(&table(input), extras)
    }

    /// The rows with their keys computed, and a mark that an outer join leaves NULL where it finds nothing.
    fn keyed_rows(&self, rows: &str, extras: &[String]) -> String {
        format!("(SELECT *, {} FROM {rows})", self.key_columns(extras))
    }

    /// Joins one row for each key of `input`, with `aggregates`.
    fn join_by_key(&self, input: MergeInput, alias: &str, other: &str, aggregates: &[String]) -> String {
        let list = self.key_columns(aggregates);
        let key = self.key.join(", ");
        format!(
            " LEFT JOIN (SELECT {list} FROM {} GROUP BY {key}) AS {alias} ON {}",
            table(input),
            self.same_key(alias, other)
        )
    }

    fn key_columns(&self, extras: &[String]) -> String {
        let keys = self.key.iter().enumerate().map(|(index, sql)| format!("{sql} AS vulcan_key_{index}"));
        keys.chain(["TRUE AS vulcan_found".to_owned()]).chain(extras.iter().cloned()).collect::<Vec<_>>().join(", ")
    }

    fn keys_of(&self, alias: &str) -> String {
        (0..self.key.len()).map(|index| format!("{alias}.vulcan_key_{index}")).collect::<Vec<_>>().join(", ")
    }

    fn same_key(&self, left: &str, right: &str) -> String {
        let same = |index| format!("({left}.vulcan_key_{index} IS NOT DISTINCT FROM {right}.vulcan_key_{index})");
        (0..self.key.len()).map(same).collect::<Vec<_>>().join(" AND ")
    }

    /// A value for each column, which is also given by its quoted name.
    fn list(&self, value: impl Fn(&Column, &str) -> String) -> String {
        let item =
            |column: &Column| format!("{} AS {}", value(column, &quote_name(&column.name)), quote_name(&column.name));
        self.columns.iter().map(item).collect::<Vec<_>>().join(", ")
    }

    /// The column's name, quoted.
    fn column(&self, name: &str) -> Result<String> {
        find_column(self.columns, name).map(|index| quote_name(&self.columns[index].name)).ok_or_else(|| {
            Error::not_found(format!("the model has no column `{name}`"))
                .suggest(name, self.columns.iter().map(|column| &column.name))
                .hint("select it in the query")
        })
    }
}

/// By time, a batch may repeat a row.
fn batch_rows(scd2: &Scd2) -> String {
    if scd2.compared.is_none() {
        format!("(SELECT DISTINCT * FROM {}) AS source", table(Source))
    } else {
        table(Source)
    }
}

pub(super) fn table(input: MergeInput) -> String {
    format!("{BATCH_SCHEMA}.{}", input.table())
}
