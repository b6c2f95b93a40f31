//! Keeps `serve.redb` within its bounds. A server may be writing meanwhile, so each transaction is short, and spares
//! whatever has been used since it was chosen.

use std::collections::{HashMap, HashSet};

use redb::{ReadableTable, ReadableTableMetadata};

use super::records::{Table, decode, get};
use super::serving::{ANSWERS, CACHE, PENDING, QUESTIONS, STATEMENTS, USES};
use super::transaction::{remove, transact};
use super::{ServeLog, failed};
use crate::error::Result;
use crate::snapshot::serving::{CacheEntry, Statement};
use crate::time::Timestamp;

const REMOVED_AT_ONCE: usize = 2000;

/// What stays, beside the work in hand and what perspectives hold.
pub struct Keep {
    pub now: Timestamp,
    pub statements_since: Timestamp,
    pub statements: u64,
    /// Counted from their last use. Beyond the size, those that were used longest ago go.
    pub answers_since: Timestamp,
    pub answer_bytes: u64,
}

impl ServeLog {
    /// Returns the ids of the answers that stay.
    pub fn forget(&self, keep: &Keep) -> Result<HashSet<String>> {
        let reader = self.read()?;
        let saved = reader.perspectives()?.into_iter().map(|perspective| perspective.statement);
        let held: HashSet<String> = saved
            .chain(reader.pending_statements()?)
            .flat_map(|statement| [Some(statement.id), Some(statement.question.to_string()), statement.course.answer])
            .flatten()
            .collect();
        drop(reader);
        let oldest_kept = self.forget_statements(keep, &held)?;

        let reader = self.read()?;
        let uses = reader.entries(USES, .., |key, bytes| Ok((key.to_owned(), decode::<Timestamp>(bytes)?)))?;
        let uses: HashMap<_, _> = uses.into_iter().collect();
        let mut answers = reader.answers()?;
        answers.sort_by_key(|answer| std::cmp::Reverse(uses.get(&answer.id).copied()));
        let mut gone = Vec::<(Table, String)>::new();
        let mut kept = HashSet::new();
        let mut bytes = 0;
        for answer in answers {
            bytes += answer.bytes;
            let is_wanted =
                uses.get(&answer.id).is_some_and(|used| *used > keep.answers_since) && bytes <= keep.answer_bytes;
            if is_wanted || held.contains(&answer.id) {
                _ = kept.insert(answer.id)
            } else {
                gone.push((ANSWERS, answer.id))
            }
        }
        let is_unused = |key: &String| {
            !held.contains(key) && uses.get(key).is_none_or(|used| Statement::id_prefix(*used) < oldest_kept)
        };
        let questions = reader.entries(QUESTIONS, .., |key, _| Ok(key.to_owned()))?;
        gone.extend(questions.into_iter().filter(is_unused).map(|key| (QUESTIONS, key)));
        let is_dead = |entry: CacheEntry| {
            entry.expires_at.is_some_and(|end| end <= keep.now)
                || entry.course.answer.is_some_and(|id| !kept.contains(&id))
        };
        let entries =
            reader.entries(CACHE, .., |key, bytes| Ok(is_dead(decode(bytes)?).then(|| (CACHE, key.to_owned()))))?;
        gone.extend(entries.into_iter().flatten());
        drop(reader);
        for some in gone.chunks(REMOVED_AT_ONCE) {
            transact(&self.database, |transaction| {
                for (table, key) in some {
                    let used: Option<Timestamp> = get(&transaction.open_table(USES).map_err(failed)?, key)?;
                    if used.as_ref() == uses.get(key) {
                        for table in [*table, USES] {
                            remove(transaction, table, key)?;
                        }
                    } else {
                        kept.insert(key.clone());
                    }
                }
                Ok(())
            })?;
        }
        Ok(kept)
    }

    /// Returns the time, as ids start with it, from which all are kept.
    fn forget_statements(&self, keep: &Keep, held: &HashSet<String>) -> Result<String> {
        let mut oldest = Statement::id_prefix(keep.statements_since);
        loop {
            let mut gone = Vec::new();
            if let Some(table) = self.read()?.table(STATEMENTS)? {
                let excess = table.len().map_err(failed)?.saturating_sub(keep.statements);
                for entry in table.iter().map_err(failed)? {
                    let id = entry.map_err(failed)?.0.value().to_owned();
                    if gone.len() == REMOVED_AT_ONCE
                        || (gone.len() as u64 >= excess && id >= Statement::id_prefix(keep.statements_since))
                    {
                        break;
                    }
                    gone.extend((!held.contains(&id)).then_some(id));
                }
            }
            let Some(last) = gone.last() else { return Ok(oldest) };
            oldest = last[..oldest.len()].to_owned().max(oldest);
            transact(&self.database, |transaction| {
                gone.iter().try_for_each(|id| {
                    [STATEMENTS, PENDING].into_iter().try_for_each(|table| remove(transaction, table, id))
                })
            })?;
        }
    }
}
