//! The columns that the paths of a source's files hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};

use super::column_errors::{ColumnErrors, type_mismatch};
use super::files::SourceFile;
use super::numbers::{Number, NumberMarks};
use super::{SourceRequest, holds};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::cast_array;
use crate::model::{Column, Type, find_column};

/// A column that has one value for each file.
#[derive(Clone, Debug)]
pub struct PathColumn {
    pub column: Column,
    pub values: ArrayRef,
}

impl SourceFile {
    /// The `key=value` folders on the way to the file.
    fn partitions(&self) -> Vec<(&str, &str)> {
        let folders = self
            .label
            .split(['/', '\\'])
            .rev()
            .skip(1)
            .filter_map(|folder| folder.split_once('='));
        let mut partitions: Vec<_> = folders.filter(|(key, _)| !key.is_empty()).collect();
        partitions.sort_unstable();
        partitions
    }
}

impl SourceRequest<'_> {
    /// Whether the paths give a column of that name, if the files do not.
    pub fn is_in_path(&self, name: &str) -> bool {
        let columns = self
            .path_columns(&[], &mut ColumnErrors::default())
            .unwrap_or_default();
        columns
            .iter()
            .any(|path| path.column.name.eq_ignore_ascii_case(name))
    }

    /// The Hive partitions, unless the files hold such columns themselves, and the file's name if
    /// asked for.
    pub fn path_columns(
        &self,
        own: &[Column],
        faults: &mut ColumnErrors,
    ) -> Result<Vec<PathColumn>> {
        let partitions: Vec<_> = self.files.iter().map(SourceFile::partitions).collect();
        let keys = |file: &[(&str, &str)]| {
            file.iter()
                .map(|(key, _)| key.to_lowercase())
                .collect::<Vec<_>>()
        };
        let first = partitions.first().map(Vec::as_slice).unwrap_or_default();
        let stray = partitions.iter().position(|file| keys(file) != keys(first));
        if let (Some(stray), Some(true)) = (stray, self.options.hive_partitioning) {
            let stray = &self.files[stray].label;
            let first = &self.files[0].label;
            return Err(Error::invalid(format!(
                "{stray} and {first} are not partitioned by the same keys"
            )));
        }
        let mut columns = Vec::new();
        let is_partitioned = stray.is_none() && self.options.hive_partitioning != Some(false);
        let used = if is_partitioned { first } else { &[] };
        for (index, (key, _)) in used.iter().enumerate() {
            if find_column(own, key).is_none() {
                let texts = partitions.iter().map(|file| partition_value(file[index].1));
                columns.push(self.partition_column(key, texts.collect(), faults)?);
            }
        }
        if let Some(name) = &self.options.filename {
            columns.push(self.filename_column(name, own)?);
        }
        Ok(columns)
    }

    /// `texts` has the value of the partition `key` for each file.
    fn partition_column(
        &self,
        key: &str,
        mut texts: StringArray,
        faults: &mut ColumnErrors,
    ) -> Result<PathColumn> {
        let types: Vec<Type> = texts
            .iter()
            .map(|text| text.map_or(Type::Unknown, type_of))
            .collect();
        let mut known = types.iter().filter(|of| **of != Type::Unknown);
        let first = known.next().unwrap_or(&Type::Date);
        let found = if known.all(|of| of == first) {
            first.clone()
        } else {
            Type::Text
        };
        let name = self.column_names([key].into_iter()).concat();
        let column = Column::new(&name, self.column_type(&name, found));
        if let Some(planned) = self.planned(&name)
            && let Some(file) = types.iter().position(|of| !holds(&planned.of, of))
        {
            let error = type_mismatch(format_args!("'{}' in the path", texts.value(file)), planned);
            faults.add(&name, self.files[file].error_at(0, error));
            texts = StringArray::new_null(self.files.len());
        }
        Ok(PathColumn {
            values: cast_array(
                &(Arc::new(texts) as ArrayRef),
                &column.of.arrow(),
                Dialect::DuckDb,
            )?,
            column,
        })
    }

    fn filename_column(&self, name: &str, own: &[Column]) -> Result<PathColumn> {
        if find_column(own, name).is_some() {
            return Err(
                Error::invalid(format!("the files have a column `{name}` already"))
                    .hint("write filename = 'another_name'"),
            );
        }
        let labels = arrow::array::StringViewArray::from_iter_values(
            self.files.iter().map(|file| &file.label),
        );
        Ok(PathColumn {
            column: Column::new(name, Type::Text),
            values: Arc::new(labels),
        })
    }
}

fn type_of(text: &str) -> Type {
    if text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok() {
        Type::Date
    } else if Number::read(text, NumberMarks::PLAIN)
        .is_some_and(|number| number.fits_bigint() && !number.padded)
    {
        Type::Int(64)
    } else {
        Type::Text
    }
}

fn partition_value(written: &str) -> Option<String> {
    let decoded = percent_encoding::percent_decode_str(written).decode_utf8_lossy();
    (!["NULL", "__HIVE_DEFAULT_PARTITION__"].contains(&written)).then(|| decoded.into_owned())
}
