//! Compares a model in two environments, or two tables: their columns, their sizes, and their rows
//! by key.

use serde::Serialize;

use super::catalogs::AppliedCatalog;
use crate::dialect::Dialect;
use crate::engine::{Engine, Rows, Sample};
use crate::error::{Error, Result};
use crate::model::{Column, Type, find_column};
use crate::name::{EnvName, ModelName};
use crate::project::Selection;
use crate::sql::{parse_query, quote_name, quote_table, tokenize};
use crate::workspace::Workspace;

#[derive(Clone, Debug, Default)]
pub struct DiffRequest {
    /// Two environments, or else two tables.
    pub source: String,
    pub target: String,
    /// Selectors. With none, every model that differs between the environments.
    pub models: Vec<String>,
    /// The key, in place of the model's grain.
    pub on: Vec<String>,
    pub skip_columns: Vec<String>,
    pub filter: Option<String>,
    pub decimals: u8,
    pub samples: usize,
    pub skip_grain_check: bool,
}

#[derive(Debug, Serialize)]
pub struct TableDiff {
    pub source: String,
    pub target: String,
    pub added_columns: Vec<ColumnChange>,
    pub removed_columns: Vec<ColumnChange>,
    pub changed_columns: Vec<ColumnChange>,
    pub source_rows: u64,
    pub target_rows: u64,
    /// Absent if there is no key to match rows by.
    pub rows: Option<RowDiff>,
}

#[derive(Debug, Serialize)]
pub struct ColumnChange {
    pub name: String,
    pub source: Option<String>,
    pub target: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct RowDiff {
    pub key: Vec<String>,
    pub equal: u64,
    pub different: u64,
    pub only_in_source: u64,
    pub only_in_target: u64,
    pub columns: Vec<ColumnMatch>,
    pub different_sample: Sample,
    pub only_in_source_sample: Sample,
    pub only_in_target_sample: Sample,
}

/// Among the rows that both sides have.
#[derive(Debug, Serialize)]
pub struct ColumnMatch {
    pub name: String,
    pub equal: u64,
    pub match_rate: Option<f64>,
}

/// A column as the source and the target have it.
type ColumnPair = [Column; 2];
/// Positions in a pair.
const SOURCE: usize = 0;
const TARGET: usize = 1;
const ALIASES: [&str; 2] = ["s", "t"];

struct TableComparer<'a> {
    engine: &'a Engine,
    catalog: &'a AppliedCatalog<'a>,
    request: &'a DiffRequest,
    dialect: Dialect,
}

impl Workspace {
    pub fn table_diff(&self, request: &DiffRequest) -> Result<Vec<TableDiff>> {
        let engine = self.engine(Self::wall());
        let catalog = AppliedCatalog::new(self, &engine, self.reader()?, EnvName::prod(), None);
        let comparer = TableComparer {
            engine: &engine,
            catalog: &catalog,
            request,
            dialect: self.config.defaults.dialect(),
        };
        if request.models.is_empty() && request.source.contains('.') {
            return Ok(vec![
                comparer.compare(&[request.source.parse()?, request.target.parse()?])?,
            ]);
        }
        let sides = [
            catalog.require_environment(&request.source.parse()?)?,
            catalog.require_environment(&request.target.parse()?)?,
        ];
        let [source, target] = sides.each_ref().map(|side| &side.environment);
        let names = if request.models.is_empty() {
            let differing = source.entries.iter().filter(|(name, entry)| {
                target
                    .entries
                    .get(*name)
                    .is_some_and(|other| other.version != entry.version)
            });
            differing.map(|(name, _)| name.clone()).collect()
        } else {
            let entries = source.entries.values().chain(target.entries.values());
            let snapshots = entries
                .map(|entry| catalog.reader.snapshot(entry.snapshot))
                .collect::<Result<Vec<_>>>()?;
            Selection::of_snapshots(&self.config.root, &snapshots).select(&request.models)?
        };
        let in_env = |name: &ModelName, env| {
            ModelName::from_parts(&[name.schema_in(env).as_str(), name.table()])
        };
        names
            .iter()
            .map(|name| {
                comparer.compare(&[in_env(name, &source.name)?, in_env(name, &target.name)?])
            })
            .collect()
    }
}

impl TableComparer<'_> {
    fn key(&self, tables: &[ModelName; 2]) -> Result<Vec<String>> {
        let mut key = self.request.on.clone();
        for table in tables.iter().rev() {
            if let Some((entry, _)) = self.catalog.entry(table, &EnvName::prod())?
                && key.is_empty()
            {
                key = self
                    .catalog
                    .reader
                    .snapshot(entry.snapshot)?
                    .model
                    .grain
                    .clone();
            }
        }
        Ok(key)
    }

    fn compare(&self, tables: &[ModelName; 2]) -> Result<TableDiff> {
        let filter = self.request.filter.as_deref().unwrap_or("TRUE");
        let sides = tables.each_ref().map(|table| {
            format!(
                "(SELECT * FROM {} WHERE (\n{filter}\n))",
                quote_table(table)
            )
        });
        let columns_of = |side: &String| {
            self.rows(&format!("SELECT * FROM {side} AS side"))?
                .columns()
        };
        let [source, target] = [columns_of(&sides[0])?, columns_of(&sides[1])?];
        let find = |columns: &[Column], name: &str| {
            find_column(columns, name).map(|index| columns[index].clone())
        };
        let change = |column: &Column| {
            let [source, target] = [&source, &target]
                .map(|columns| find(columns, &column.name).map(|found| found.of.to_string()));
            (source != target).then(|| ColumnChange {
                name: column.name.clone(),
                source,
                target,
            })
        };
        let (removed_columns, changed_columns) = source
            .iter()
            .filter_map(change)
            .partition(|change| change.target.is_none());
        let counts = self.numbers(&format!(
            "SELECT (SELECT COUNT(*) FROM {} AS s) AS a, (SELECT COUNT(*) FROM {} AS t) AS b",
            sides[0], sides[1]
        ))?;

        let mut shared: Vec<ColumnPair> = source
            .iter()
            .filter_map(|column| Some([column.clone(), find(&target, &column.name)?]))
            .collect();
        let names: Vec<String> = shared
            .iter()
            .map(|[column, _]| column.name.clone())
            .collect();
        let take = |name: &String| match shared
            .iter()
            .position(|[column, _]| column.name.eq_ignore_ascii_case(name))
        {
            Some(index) => Ok(shared.remove(index)),
            None => Err(Error::not_found(format!(
                "`{name}` is not a column of both {} and {}",
                tables[0], tables[1]
            ))
            .suggest(name, &names)),
        };
        let key = self
            .key(tables)?
            .iter()
            .map(take)
            .collect::<Result<Vec<_>>>()?;
        shared.retain(|[column, _]| {
            !self
                .request
                .skip_columns
                .iter()
                .any(|skipped| skipped.eq_ignore_ascii_case(&column.name))
        });
        if !key.is_empty() && !self.request.skip_grain_check {
            for side in [SOURCE, TARGET] {
                self.check_key(&tables[side], &sides[side], side, &key)?;
            }
        }
        Ok(TableDiff {
            source: tables[0].to_string(),
            target: tables[1].to_string(),
            added_columns: target
                .iter()
                .filter_map(change)
                .filter(|change| change.source.is_none())
                .collect(),
            removed_columns,
            changed_columns,
            source_rows: counts[0],
            target_rows: counts[1],
            rows: (!key.is_empty())
                .then(|| self.compare_rows(&sides, &key, &shared))
                .transpose()?,
        })
    }

    fn check_key(
        &self,
        table: &ModelName,
        rows: &str,
        side: usize,
        key: &[ColumnPair],
    ) -> Result<()> {
        let columns = values(side, key).join(", ");
        let alias = ALIASES[side];
        let repeated = self
            .rows(&format!(
                "SELECT {columns}, COUNT(*) AS \"rows\" FROM {rows} AS {alias} GROUP BY {columns} \
                 HAVING COUNT(*) > 1"
            ))?
            .sample(3)?;
        if repeated.total == 0 {
            return Ok(());
        }
        Err(
            Error::invalid(format!("the key does not identify the rows of {table}"))
                .detail(repeated.to_string())
                .hint("choose a key with --on, or pass --skip-grain-check"),
        )
    }

    fn compare_rows(
        &self,
        sides: &[String; 2],
        key: &[ColumnPair],
        others: &[ColumnPair],
    ) -> Result<RowDiff> {
        let marked = sides
            .each_ref()
            .map(|side| format!("(SELECT *, TRUE AS vulcan__present FROM {side} AS side)"));
        let same_key: Vec<String> = key.iter().map(|pair| same(pair, None)).collect();
        let joined = format!(
            "FROM {} AS s FULL JOIN {} AS t ON {}",
            marked[0],
            marked[1],
            same_key.join(" AND ")
        );
        let both = "s.vulcan__present AND t.vulcan__present";
        let each_same: Vec<String> = others
            .iter()
            .map(|pair| same(pair, Some(self.request.decimals)))
            .collect();
        let all_same = each_same
            .iter()
            .fold("TRUE".to_owned(), |all, same| format!("{all} AND {same}"));
        // The conditions for the rows that are equal, different, only in the source and only in the
        // target.
        let classes = [
            format!("{both} AND {all_same}"),
            format!("{both} AND NOT ({all_same})"),
            "t.vulcan__present IS NULL".into(),
            "s.vulcan__present IS NULL".into(),
        ];
        let tests = classes
            .iter()
            .cloned()
            .chain(each_same.iter().map(|same| format!("{both} AND {same}")));
        let counted: Vec<String> = tests
            .enumerate()
            .map(|(index, test)| format!("COUNT(CASE WHEN {test} THEN 1 END) AS n{index}"))
            .collect();
        let counts = self.numbers(&format!("SELECT {} {joined}", counted.join(", ")))?;
        let matched = counts[0] + counts[1];
        let equal_by_column = &counts[classes.len()..];

        let sample = |class: usize, side: usize, shown: Vec<String>| {
            if counts[class] == 0 || self.request.samples == 0 {
                return Ok(Sample::default());
            }
            let order = values(side, key);
            let sql = format!(
                "SELECT {} {joined} WHERE {} ORDER BY {}",
                [order.clone(), shown].concat().join(", "),
                classes[class],
                order.join(", ")
            );
            Ok::<_, Error>(Sample {
                total: counts[class],
                ..self
                    .rows(&sql)?
                    .limit(self.request.samples)?
                    .sample(self.request.samples)?
            })
        };
        let differing = others
            .iter()
            .zip(equal_by_column)
            .filter(|(_, equal)| **equal < matched)
            .map(|(pair, _)| pair);
        let labelled = |pair: &ColumnPair| {
            [SOURCE, TARGET].map(|side| {
                format!(
                    "{} AS {}",
                    value(side, pair),
                    quote_name(&format!(
                        "{} ({})",
                        pair[side].name,
                        ["source", "target"][side]
                    ))
                )
            })
        };
        let column_match = |(pair, equal): (&ColumnPair, &u64)| ColumnMatch {
            name: pair[0].name.clone(),
            equal: *equal,
            match_rate: (matched > 0).then(|| *equal as f64 / matched as f64),
        };
        Ok(RowDiff {
            key: key.iter().map(|[column, _]| column.name.clone()).collect(),
            equal: counts[0],
            different: counts[1],
            only_in_source: counts[2],
            only_in_target: counts[3],
            columns: others
                .iter()
                .zip(equal_by_column)
                .map(column_match)
                .collect(),
            different_sample: sample(1, SOURCE, differing.flat_map(labelled).collect())?,
            only_in_source_sample: sample(2, SOURCE, values(SOURCE, others))?,
            only_in_target_sample: sample(3, TARGET, values(TARGET, others))?,
        })
    }

    fn rows(&self, sql: &str) -> Result<Rows<'_>> {
        let query = tokenize(sql, self.dialect.syntax())
            .and_then(|tokens| parse_query(tokens, self.dialect.syntax()));
        query
            .and_then(|query| self.engine.query(&query, self.dialect, self.catalog))
            .map_err(Error::unplaced)
    }

    /// The one row of a query that counts.
    fn numbers(&self, sql: &str) -> Result<Vec<u64>> {
        let row = self.rows(sql)?.sample(1)?.rows.pop().unwrap_or_default();
        let numbers: Option<Vec<u64>> =
            row.iter().map(|cell| cell.as_ref()?.parse().ok()).collect();
        numbers
            .filter(|numbers| !numbers.is_empty())
            .ok_or_else(|| Error::bug("a count gave no number"))
    }
}

fn value(side: usize, pair: &ColumnPair) -> String {
    format!("{}.{}", ALIASES[side], quote_name(&pair[side].name))
}

fn values(side: usize, pairs: &[ColumnPair]) -> Vec<String> {
    pairs.iter().map(|pair| value(side, pair)).collect()
}

/// The test that both sides agree. Floats are compared to `decimals` places, and unlike types as
/// text.
fn same(pair: &ColumnPair, decimals: Option<u8>) -> String {
    let [source, target] = pair.each_ref().map(|column| &column.of);
    let are_numbers = source.arrow().is_numeric() && target.arrow().is_numeric();
    let has_float = [source, target]
        .iter()
        .any(|of| matches!(of, Type::Float | Type::Double));
    let [left, right] = [SOURCE, TARGET].map(|side| match decimals {
        Some(decimals) if are_numbers && has_float => {
            format!(
                "ROUND(CAST({} AS DOUBLE PRECISION) * {})",
                value(side, pair),
                10u64.pow(decimals.into())
            )
        }
        _ if are_numbers || source.fits(target) || target.fits(source) => value(side, pair),
        _ => format!("CAST({} AS VARCHAR)", value(side, pair)),
    });
    format!("({left} IS NOT DISTINCT FROM {right})")
}
