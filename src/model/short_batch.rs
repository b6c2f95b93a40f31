//! Holds a batch that was built without some of its input against the stored rows that it would
//! replace.

use sqlparser::ast::Query;

use super::MergeInput::{Source, Target};
use super::generated::user_sql;
use super::merge::table;
use super::{Bindings, Column, Model, Window, find_column};
use crate::error::Result;
use crate::sql::quote_name;

pub struct ShortBatch<'a> {
    pub model: &'a Model,
    pub columns: &'a [Column],
    /// The condition for the stored rows that may come from the lost input.
    pub at_risk: String,
    pub window: Window,
}

impl<'a> ShortBatch<'a> {
    /// With all the stored rows at risk.
    pub fn of(model: &'a Model, columns: &'a [Column], window: Window) -> Self {
        Self {
            model,
            columns,
            at_risk: "TRUE".to_owned(),
            window,
        }
    }

    /// The stored rows whose key the batch lacks, while it has the part of it that is the key of
    /// `part`.
    pub fn relabelled(&self, part: &Self) -> Result<Query> {
        let [whole, part] = [self, part].map(|batch| batch.row(&[]));
        self.rows_where(&format!(
            "max(vulcan_new) OVER (PARTITION BY {whole}) = 0 \
             AND max(vulcan_new) OVER (PARTITION BY {part}) = 1"
        ))
    }

    /// The stored rows of the batch's partitions that have no equal in it, by the `compared`
    /// columns.
    pub fn lacking(&self, compared: &[Column]) -> Result<Query> {
        let row = self.row(compared);
        self.rows_where(&format!(
            "vulcan_new = 0 AND max(vulcan_new) OVER (PARTITION BY {}) = 1 \
             AND row_number() OVER (PARTITION BY {row}, vulcan_new) \
             > sum(vulcan_new) OVER (PARTITION BY {row})",
            self.key().collect::<Vec<_>>().join(", ")
        ))
    }

    /// The stored rows that have no equal in the batch, by their key and the `compared` columns.
    pub fn unmatched(&self, compared: &[Column]) -> Result<Query> {
        self.rows_where(&format!(
            "max(vulcan_new) OVER (PARTITION BY {}) = 0",
            self.row(compared)
        ))
    }

    /// The batch without the keys or partitions that are stored.
    pub fn others(&self) -> Result<Query> {
        self.rows_where(&format!(
            "min(vulcan_new) OVER (PARTITION BY {}) = 1",
            self.key().collect::<Vec<_>>().join(", ")
        ))
    }

    fn row(&self, compared: &[Column]) -> String {
        let names = compared.iter().map(|column| quote_name(&column.name));
        names.chain(self.key()).collect::<Vec<_>>().join(", ")
    }

    fn key(&self) -> impl Iterator<Item = String> {
        self.model
            .kind
            .key()
            .unwrap_or(&self.model.partitioned_by)
            .iter()
            .map(|sql| {
                find_column(self.columns, sql).map_or_else(
                    || user_sql(sql),
                    |position| quote_name(&self.columns[position].name),
                )
            })
    }

    fn rows_where(&self, condition: &str) -> Result<Query> {
        let names = self
            .columns
            .iter()
            .map(|column| quote_name(&column.name))
            .collect::<Vec<_>>()
            .join(", ");
        let sql = format!(
            "SELECT {names} FROM (SELECT {names}, {condition} AS vulcan_chosen FROM (\
             SELECT {names}, 0 AS vulcan_new FROM {} WHERE {} \
             UNION ALL SELECT {names}, 1 AS vulcan_new FROM {}\
             ) AS vulcan_both) AS vulcan_rows WHERE vulcan_chosen",
            table(Target),
            self.at_risk,
            table(Source)
        );
        Bindings::of(self.model, self.window).generated_query(&sql, self.model.dialect)
    }
}
