//! What every kind of source is given, and the rules for columns that they share.

use super::column_errors::{ColumnErrors, missing_column};
use super::csv;
use super::files::SourceFile;
use super::options::ReadOptions;
use crate::error::Result;
use crate::model::{Column, Type, find_column, unused_name};

#[derive(Clone, Copy)]
pub struct SourceRequest<'a> {
    pub files: &'a [SourceFile],
    pub options: &'a ReadOptions,
    /// Unquoted names are lower case in this dialect, so plain headers are lowered to match.
    pub fold_names: bool,
    /// The columns as declared or as applied. They settle what the values leave open, such as an
    /// empty column's type.
    pub expected: &'a [Column],
    /// Where `files` are only some of the source's: how all of them spell their values.
    pub siblings: Option<&'a dyn Fn() -> Result<csv::Spellings>>,
}

impl SourceRequest<'_> {
    /// The names of a file's columns as queries see them: trimmed, never empty and never alike.
    pub fn column_names<'n>(&self, written: impl Iterator<Item = &'n str>) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for (index, name) in written.map(str::trim).enumerate() {
            let is_plain = name.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
            let name = match name {
                "" => format!("column{index}"),
                _ if self.options.normalize_names => {
                    let words = name
                        .split(|ch: char| !ch.is_alphanumeric() && ch != '_')
                        .filter(|word| !word.is_empty());
                    words.collect::<Vec<_>>().join("_").to_lowercase()
                }
                _ if self.fold_names && is_plain => name.to_ascii_lowercase(),
                _ => name.to_owned(),
            };
            names.push(unused_name(&name, names.iter()));
        }
        names
    }

    /// One list of columns for all files, which are matched by name.
    pub fn unite(
        &self,
        each_file: &[Vec<Column>],
        common: impl Fn(&Type, &Type) -> Type,
        faults: &mut ColumnErrors,
    ) -> Vec<Column> {
        let mut united: Vec<Column> = Vec::new();
        for column in each_file.iter().flatten() {
            match find_column(&united, &column.name) {
                Some(index) => united[index].of = common(&united[index].of, &column.of),
                None => united.push(column.clone()),
            }
        }
        if self.options.is_planned {
            let is_gone = |planned: &&Column| find_column(&united, &planned.name).is_none();
            let gone = self
                .expected
                .iter()
                .filter(is_gone)
                .filter(|planned| !self.is_in_path(&planned.name));
            united.extend(gone.cloned().collect::<Vec<_>>());
        }
        // A file with no record in it has no header either, and lacks nothing.
        let with_columns = self
            .files
            .iter()
            .zip(each_file)
            .filter(|(_, columns)| !columns.is_empty());
        for (file, columns) in with_columns.filter(|_| !self.options.union_by_name) {
            for missing in united
                .iter()
                .filter(|column| find_column(columns, &column.name).is_none())
            {
                faults.add(&missing.name, missing_column(&file.label, &missing.name));
            }
        }
        united
    }

    /// The column as the plan fixed it, unless the call itself gives its type.
    pub fn planned(&self, name: &str) -> Option<&Column> {
        let is_fixed = self.options.is_planned && find_column(&self.options.types, name).is_none();
        find_column(self.expected, name)
            .filter(|_| is_fixed)
            .map(|index| &self.expected[index])
    }

    /// The type to read a column of text as, given the narrowest that holds its values.
    pub fn column_type(&self, name: &str, found: Type) -> Type {
        if let Some(index) = find_column(&self.options.types, name) {
            return self.options.types[index].of.clone();
        }
        match find_column(self.expected, name).map(|index| &self.expected[index].of) {
            _ if self.options.all_varchar => Type::Text,
            Some(expected) if self.options.is_planned || holds(expected, &found) => {
                expected.clone()
            }
            _ => found.or_known(&Type::Text),
        }
    }

    /// Fails if a file of text is empty.
    pub fn require_text(&self) -> Result<()> {
        self.files
            .iter()
            .try_for_each(|file| file.require_text(self.options.encoding))
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }
}

/// Whether text whose narrowest type is `found` can be read as `expected`.
pub fn holds(expected: &Type, found: &Type) -> bool {
    match (expected, found) {
        (Type::Text, _) | (Type::Double, Type::Int(64)) => true,
        (Type::Decimal(38, scale), Type::Decimal(_, needed)) => needed <= scale,
        (Type::Decimal(_, 1..), Type::Int(_) | Type::Double | Type::Decimal(..)) => true,
        _ => found.fits(expected),
    }
}

/// The narrowest type that holds the values of both, if they are of one family.
pub fn wider(left: &Type, right: &Type) -> Option<Type> {
    let whole = Type::Decimal(38, 0);
    match (left, right) {
        _ if left.fits(right) => Some(right.clone()),
        _ if right.fits(left) => Some(left.clone()),
        (Type::Int(_) | Type::UInt(_), Type::Float | Type::Double)
        | (Type::Float | Type::Double, Type::Int(_) | Type::UInt(_)) => Some(Type::Double),
        (Type::Decimal(_, left), Type::Decimal(_, right)) => {
            Some(Type::Decimal(38, *left.max(right)))
        }
        (Type::Decimal(_, scale), Type::Int(_) | Type::UInt(_))
        | (Type::Int(_) | Type::UInt(_), Type::Decimal(_, scale)) => {
            Some(Type::Decimal(38, *scale))
        }
        _ => (left.fits(&whole) && right.fits(&whole)).then_some(whole),
    }
}
