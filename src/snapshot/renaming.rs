//! Gives a table and its columns other names without rewriting a file.

use std::collections::BTreeMap;

use super::{DataFile, Manifest};
use crate::model::{Column, RenamedColumn, Type};
use crate::name::ModelName;

impl Manifest {
    /// What to clone a renamed version from.
    pub fn renamed(&self, model: &ModelName, columns: &[RenamedColumn]) -> Self {
        let renamed_from = Some(self.model.clone()).filter(|old| old != model);
        let mut renamed = Self { model: model.clone(), renamed_from, ..self.clone() };
        if columns.is_empty() {
            return renamed;
        }
        let new_name = |old: &str| RenamedColumn::new_name(columns, old).to_owned();
        let with_new_name = |column: &Column| Column::new(new_name(&column.name), column.of.clone());
        for file in &mut renamed.files {
            let own = file.columns.take().unwrap_or_else(|| self.columns.clone());
            let names = own.iter().map(|column| (new_name(&column.name), file.stored_name(&column.name).to_owned()));
            let stored_as: BTreeMap<String, String> = names.filter(|(name, stored)| name != stored).collect();
            file.stored_as = stored_as;
            file.stats = file.stats.iter().map(|(name, stats)| (new_name(name), *stats)).collect();
            file.columns = Some(own.iter().map(with_new_name).collect());
        }
        renamed.columns = self.columns.iter().map(with_new_name).collect();
        renamed
    }
}

impl DataFile {
    pub fn stored_name<'n>(&'n self, column: &'n str) -> &'n str {
        self.stored_as.get(column).map_or(column, String::as_str)
    }

    /// The columns of it that count, by the names that they have in the file.
    pub(super) fn stored_columns<'c>(&'c self, of_table: &'c [Column]) -> Vec<(&'c str, &'c Type)> {
        let columns = self.columns.as_deref().unwrap_or(of_table);
        columns.iter().map(|column| (self.stored_name(&column.name), &column.of)).collect()
    }
}
