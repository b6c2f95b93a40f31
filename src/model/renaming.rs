//! A definition as it would read with other names, so that it can be compared with the one that has
//! them.

use std::sync::Arc;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Kind, MatchAction, Model, RenamedColumn};
use crate::error::Result;
use crate::name::ModelName;
use crate::sql::macros::{RoutineRole, Value};
use crate::sql::{canonical, quote_table, quote_text, tokenize, written};

impl RenamedColumn {
    /// What the column `old` is called afterwards.
    pub fn new_name<'n>(all: &'n [Self], old: &'n str) -> &'n str {
        all.iter()
            .find(|column| column.old.eq_ignore_ascii_case(old))
            .map_or(old, |column| &column.new)
    }
}

impl Model {
    /// With the new names in its kind and its partitioning. The query is left as it is.
    pub fn with_renamed_columns(&self, renamed: &[RenamedColumn]) -> Result<Self> {
        let mut model = self.clone();
        let mut names: Vec<&mut String> = Vec::new();
        let mut expressions: Vec<&mut String> = model.partitioned_by.iter_mut().collect();
        match &mut model.kind {
            Kind::TimeRange { time_column, .. } => names.push(time_column),
            Kind::UniqueKey {
                key,
                when_matched,
                merge_filter,
            } => {
                expressions.extend(key.iter_mut().chain(merge_filter));
                for clause in when_matched {
                    expressions.push(&mut clause.condition);
                    let MatchAction::Set(set) = &mut clause.action else {
                        continue;
                    };
                    for (column, value) in set {
                        names.push(column);
                        expressions.push(value);
                    }
                }
            }
            Kind::Scd2(scd2) => {
                let scd2 = &mut **scd2;
                expressions.extend(
                    scd2.key
                        .iter_mut()
                        .chain(scd2.compared.iter_mut().flatten()),
                );
                names.extend(
                    scd2.updated_at
                        .iter_mut()
                        .chain([&mut scd2.valid_from, &mut scd2.valid_to]),
                );
            }
            _ => {}
        }
        for name in names {
            *name = RenamedColumn::new_name(renamed, name).to_owned();
        }
        for sql in expressions {
            let before = tokenize(sql, self.dialect.syntax())?;
            let mut tokens = before.clone();
            for token in &mut tokens {
                if let Token::Word(word) = &mut token.token {
                    word.value = RenamedColumn::new_name(renamed, &word.value).to_owned();
                }
            }
            if tokens != before {
                *sql = written(&tokens);
            }
        }
        Ok(model)
    }

    /// With each of `tables` in its SQL replaced by the name beside it. Good only for hashing.
    pub fn with_renamed_tables(&self, tables: &[(&ModelName, &ModelName)]) -> Result<Self> {
        let mut model = self.clone();
        // A model's function goes by the model's name.
        for value in model.variables.values_mut() {
            if let Value::Python(routine) = value
                && routine.role == RoutineRole::Model
            {
                Arc::make_mut(routine).name.clear();
            }
        }
        let statements = model
            .pre_statements
            .iter_mut()
            .chain(&mut model.post_statements);
        for sql in model
            .query
            .iter_mut()
            .chain(&mut model.locals)
            .chain(statements)
        {
            let before = sql.tokens(self.dialect.syntax())?;
            let mut tokens = Vec::new();
            let mut at = 0;
            while let Some(token) = before.get(at) {
                let found = tables
                    .iter()
                    .find_map(|(old, new)| Some((length_of_name(&before[at..], old)?, new)));
                match found {
                    Some((_, new)) => {
                        tokens.extend(tokenize(&quote_table(new), self.dialect.syntax())?)
                    }
                    None => tokens.push(token.clone()),
                }
                at += found.map_or(1, |(length, _)| length);
            }
            // As one string, it hashes alike wherever its tokens came from. It then mentions no
            // variable.
            sql.text = quote_text(&canonical(&tokens));
        }
        Ok(model)
    }
}

/// How many of the first tokens spell the name. One with no schema could as well be a column's, and
/// is never found.
fn length_of_name(tokens: &[TokenWithSpan], name: &ModelName) -> Option<usize> {
    name.schema()?;
    let length = 2 * name.as_str().split('.').count() - 1;
    let piece = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) => Some(word.value.to_lowercase()),
        Token::Period => Some(".".to_owned()),
        _ => None,
    };
    let spelled: String = tokens
        .get(..length)?
        .iter()
        .map(piece)
        .collect::<Option<_>>()?;
    (spelled == name.as_str()).then_some(length)
}
