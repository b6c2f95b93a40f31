//! Keeps `serve.redb` within its bounds. A server may be writing meanwhile, so each transaction is
//! short, and spares whatever has been used since it was chosen.

use std::collections::{HashMap, HashSet};

use redb::{ReadableTable, ReadableTableMetadata};

use super::records::{RecordTable, decode, get};
use super::serving::{ANSWERS, CACHE, PENDING, QUESTIONS, STATEMENTS, USES};
use super::transaction::{remove, transact};
use super::{ServeLog, catch_damaged_page, redb_error};
use crate::error::Result;
use crate::snapshot::serving::{CacheEntry, StatementRecord};
use crate::time::Timestamp;

const REMOVED_AT_ONCE: usize = 2000;

/// The limits of the log. What pending statements and perspectives need stays in any case.
pub struct ServeLogLimits {
    pub now: Timestamp,
    pub statements_since: Timestamp,
    pub statements: u64,
    /// Counted from their last use. Beyond the size, those that were used longest ago go.
    pub answers_since: Timestamp,
    pub answer_bytes: u64,
}

impl ServeLog {
    /// Returns the ids of the answers that stay.
    pub fn forget(&self, keep: &ServeLogLimits) -> Result<HashSet<String>> {
        let held = self.held_keys()?;
        let oldest_kept = self.forget_statements(keep, &held)?;

        let reader = self.read()?;
        let uses = reader.entries(USES, .., |key, bytes| {
            Ok((key.to_owned(), decode::<Timestamp>(bytes)?))
        })?;
        let uses: HashMap<_, _> = uses.into_iter().collect();
        let mut answers = reader.answers()?;
        answers.sort_by_key(|answer| std::cmp::Reverse(uses.get(&answer.id).copied()));
        let mut expired = Vec::new();
        let mut kept = HashSet::new();
        let mut bytes = 0;
        for answer in answers {
            bytes += answer.bytes;
            let is_recent = uses
                .get(&answer.id)
                .is_some_and(|used| *used > keep.answers_since);
            if (is_recent && bytes <= keep.answer_bytes) || held.contains(&answer.id) {
                kept.insert(answer.id);
            } else {
                expired.push((ANSWERS, answer.id));
            }
        }
        for key in reader.entries(QUESTIONS, .., |key, _| Ok(key.to_owned()))? {
            let is_old = uses
                .get(&key)
                .is_none_or(|used| StatementRecord::id_prefix(*used) < oldest_kept);
            if is_old && !held.contains(&key) {
                expired.push((QUESTIONS, key));
            }
        }
        let is_dead = |entry: CacheEntry| {
            entry.expires_at.is_some_and(|end| end <= keep.now)
                || entry.course.answer.is_some_and(|id| !kept.contains(&id))
        };
        let dead = reader.entries(CACHE, .., |key, bytes| {
            Ok(is_dead(decode(bytes)?).then(|| key.to_owned()))
        })?;
        expired.extend(dead.into_iter().flatten().map(|key| (CACHE, key)));
        drop(reader);
        kept.extend(self.remove_unless_used(&expired, &uses)?);
        Ok(kept)
    }

    /// The keys of the statements, questions and answers that perspectives and pending statements
    /// need.
    fn held_keys(&self) -> Result<HashSet<String>> {
        let reader = self.read()?;
        let saved = reader
            .perspectives()?
            .into_iter()
            .map(|perspective| perspective.statement);
        let mut held = HashSet::new();
        for statement in saved.chain(reader.pending_statements()?) {
            held.insert(statement.id);
            held.insert(statement.question.to_string());
            held.extend(statement.course.answer);
        }
        Ok(held)
    }

    /// Returns the keys that are spared, because they were used again after `uses` was read.
    fn remove_unless_used(
        &self,
        expired: &[(RecordTable, String)],
        uses: &HashMap<String, Timestamp>,
    ) -> Result<Vec<String>> {
        let mut spared = Vec::new();
        for chunk in expired.chunks(REMOVED_AT_ONCE) {
            transact(&self.database, |transaction| {
                for (table, key) in chunk {
                    let used: Option<Timestamp> =
                        get(&transaction.open_table(USES).map_err(redb_error)?, key)?;
                    if used.as_ref() == uses.get(key) {
                        remove(transaction, *table, key)?;
                        remove(transaction, USES, key)?;
                    } else {
                        spared.push(key.clone());
                    }
                }
                Ok(())
            })?;
        }
        Ok(spared)
    }

    /// Returns the time, as ids start with it, from which all are kept.
    fn forget_statements(&self, keep: &ServeLogLimits, held: &HashSet<String>) -> Result<String> {
        let mut oldest = StatementRecord::id_prefix(keep.statements_since);
        loop {
            let gone = catch_damaged_page(|| self.expired_statements(keep, held))?;
            let Some(last) = gone.last() else {
                return Ok(oldest);
            };
            oldest = last[..oldest.len()].to_owned().max(oldest);
            transact(&self.database, |transaction| {
                for id in &gone {
                    remove(transaction, STATEMENTS, id)?;
                    remove(transaction, PENDING, id)?;
                }
                Ok(())
            })?;
        }
    }

    /// The ids of the oldest that are past a limit, as many as one transaction removes.
    fn expired_statements(
        &self,
        keep: &ServeLogLimits,
        held: &HashSet<String>,
    ) -> Result<Vec<String>> {
        let mut expired = Vec::new();
        let Some(table) = self.read()?.table(STATEMENTS)? else {
            return Ok(expired);
        };
        let excess = table
            .len()
            .map_err(redb_error)?
            .saturating_sub(keep.statements);
        let first_kept = StatementRecord::id_prefix(keep.statements_since);
        for entry in table.iter().map_err(redb_error)? {
            let id = entry.map_err(redb_error)?.0.value().to_owned();
            if expired.len() == REMOVED_AT_ONCE
                || (expired.len() as u64 >= excess && id >= first_kept)
            {
                break;
            }
            if !held.contains(&id) {
                expired.push(id);
            }
        }
        Ok(expired)
    }
}
