//! Gives a table and its columns other names without rewriting a file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DataFile, Manifest};
use crate::model::{Column, RenamedColumn, Type};
use crate::name::ModelName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rename {
    /// The model's name before it.
    pub former_name: ModelName,
    pub columns: Vec<RenamedColumn>,
}

impl Manifest {
    /// The renames of columns, in order, that give it the names of another version of the model.
    pub fn renames_to(&self, other: &Self) -> Vec<Vec<RenamedColumn>> {
        let shared = self
            .renames
            .iter()
            .zip(&other.renames)
            .take_while(|(own, other)| own == other)
            .count();
        let back = |column: &RenamedColumn| RenamedColumn {
            new: column.old.clone(),
            old: column.new.clone(),
        };
        let undone = self.renames[shared..]
            .iter()
            .rev()
            .map(|rename| rename.columns.iter().map(back).collect());
        undone
            .chain(
                other.renames[shared..]
                    .iter()
                    .map(|rename| rename.columns.clone()),
            )
            .collect()
    }

    /// This table under the names that `other`, another version of the model, has.
    pub fn named_as(&self, other: &Self) -> Self {
        let mut renamed = self.clone();
        for columns in self.renames_to(other) {
            renamed = renamed.renamed(&other.model, &columns);
        }
        Self {
            model: other.model.clone(),
            renames: other.renames.clone(),
            ..renamed
        }
    }

    /// This table with the new names, from which a renamed version is cloned.
    pub fn renamed(&self, model: &ModelName, columns: &[RenamedColumn]) -> Self {
        let mut renamed = Self {
            model: model.clone(),
            ..self.clone()
        };
        if *model != self.model || !columns.is_empty() {
            renamed.renames.push(Rename {
                former_name: self.model.clone(),
                columns: columns.to_vec(),
            });
        }
        if columns.is_empty() {
            return renamed;
        }
        let new_name = |old: &str| RenamedColumn::new_name(columns, old).to_owned();
        let with_new_name =
            |column: &Column| Column::new(new_name(&column.name), column.of.clone());
        for file in &mut renamed.files {
            let old_columns = file.columns.take().unwrap_or_else(|| self.columns.clone());
            let names = old_columns.iter().map(|column| {
                (
                    new_name(&column.name),
                    file.stored_name(&column.name).to_owned(),
                )
            });
            let stored_as: BTreeMap<String, String> =
                names.filter(|(name, stored)| name != stored).collect();
            file.stored_as = stored_as;
            file.stats = file
                .stats
                .iter()
                .map(|(name, stats)| (new_name(name), *stats))
                .collect();
            file.columns = Some(old_columns.iter().map(with_new_name).collect());
        }
        renamed.columns = self.columns.iter().map(with_new_name).collect();
        renamed
    }
}

impl DataFile {
    pub fn stored_name<'n>(&'n self, column: &'n str) -> &'n str {
        self.stored_as.get(column).map_or(column, String::as_str)
    }

    /// The file's columns that still count, by the names that they have in the file.
    pub(super) fn stored_columns<'c>(&'c self, of_table: &'c [Column]) -> Vec<(&'c str, &'c Type)> {
        let columns = self.columns.as_deref().unwrap_or(of_table);
        columns
            .iter()
            .map(|column| (self.stored_name(&column.name), &column.of))
            .collect()
    }
}
