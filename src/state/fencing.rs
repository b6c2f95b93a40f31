//! A writer's fencing token: acquired before its first change, so that every other copy of the
//! state is refused.
//!
//! The writer ends by updating the state's copy in the warehouse.

use std::collections::BTreeSet;

use super::copy::RecordKeys;
use super::lease::Lease;
use super::ownership::Owner;
use super::transaction::{Transaction, put, put_format, transact};
use super::{Ownership, StateReader, Writer, records};
use crate::error::Result;
use crate::hash::random_id;

pub struct FencingToken {
    ownership: Ownership,
    is_acquired: bool,
    has_changes: bool,
    /// The records in which the state differs from its copy. `None` if that is unknown, as after a
    /// writer was killed.
    changed: Option<RecordKeys>,
}

impl FencingToken {
    pub fn new(ownership: Ownership, state: &StateReader) -> Result<Self> {
        let is_copied = ownership.check(state).is_ok()
            && ownership.owner.as_ref().map(|owner| owner.commits) == Some(state.commits()?);
        Ok(Self {
            ownership,
            is_acquired: false,
            has_changes: false,
            changed: is_copied.then(RecordKeys::new),
        })
    }
}

impl Writer {
    pub(super) fn transact(&self, change: impl FnOnce(&Transaction) -> Result<()>) -> Result<()> {
        self.acquire_token()?;
        let mut token = self.token.lock();
        let current_token = Vec::from_iter(
            token
                .ownership
                .owner
                .as_ref()
                .map(|owner| owner.token.clone()),
        );
        let changed = transact(&self.database, |transaction| {
            change(transaction)?;
            // An earlier format differs only in fields that have defaults, so its first change is
            // its migration.
            put_format(transaction)?;
            put(
                transaction,
                records::META,
                records::FENCING_TOKENS_KEY,
                &current_token,
            )
        })?;
        if let Some(keys) = &mut token.changed {
            keys.extend(changed.iter().cloned());
        }
        token.has_changes = true;
        Ok(())
    }

    /// Makes every other copy of the state outdated. The first change does this too.
    pub fn acquire_token(&self) -> Result<()> {
        if self.token.lock().is_acquired {
            return Ok(());
        }
        self.acquire_token_as(|_| Ok(()))
    }

    /// `become_owner` comes first, so that a state which fails to become another never owns that
    /// one's warehouse.
    pub(super) fn acquire_token_as(
        &self,
        become_owner: impl FnOnce(&Transaction) -> Result<()>,
    ) -> Result<()> {
        let mut token = self.token.lock();
        let before = token.ownership.owner.clone().unwrap_or_default();
        let state = self.read()?;
        let new_token = random_id()?;
        let commits = state.commits()?.max(before.commits);
        // An earlier try may have got through, although it seemed to fail.
        let mut tokens: BTreeSet<String> = state
            .get(records::META, records::FENCING_TOKENS_KEY)?
            .unwrap_or_default();
        tokens.extend([before.token.clone(), new_token.clone()]);
        transact(&self.database, |transaction| {
            become_owner(transaction)?;
            if let Some(name) = &self.gateway {
                put(transaction, records::META, "gateway", name)?;
            }
            put(transaction, records::META, "commits", &commits)?;
            put(
                transaction,
                records::META,
                records::FENCING_TOKENS_KEY,
                &tokens,
            )
        })?;
        token.ownership.replace(Owner {
            state: self.read()?.id()?.unwrap_or_default(),
            token: new_token,
            ..before
        })?;
        token.is_acquired = true;
        token.has_changes = true;
        Ok(())
    }

    /// The next copy is a whole one: for a change that `put` and `remove` do not see, or a copy
    /// that is damaged.
    pub fn require_full_copy(&self) {
        self.token.lock().changed = None;
    }

    /// Fails if another copy of the state has taken the warehouse since.
    pub fn confirm_ownership(&self) -> Result<()> {
        self.token.lock().ownership.confirm()
    }

    /// Makes it safe to remove the files that the state does not name: its copy names none of them
    /// afterwards, and no query reads one. False if a query may still do so.
    pub fn release_files(&self) -> Result<bool> {
        self.acquire_token()?;
        self.update_copy()?;
        self.confirm_ownership()?;
        Lease::outlast_readers(&self.lock.state)
    }

    /// The parts of copies that interrupted commands left behind.
    pub fn stray_files(&self) -> Result<Vec<String>> {
        self.token.lock().ownership.stray_parts()
    }

    pub fn update_copy(&self) -> Result<()> {
        let FencingToken {
            ownership,
            has_changes,
            changed,
            ..
        } = &mut *self.token.lock();
        if std::mem::take(has_changes) {
            ownership.update_copy(&self.read()?, &self.lock.state, changed.take())?;
            *changed = Some(RecordKeys::new());
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // So that no reader has to create its file.
        Lease::take(&self.lock.state);
        if let Err(error) = self.update_copy() {
            (self.warn)(error);
        }
        let ownership = &self.token.lock().ownership;
        if ownership.owner.is_some() {
            super::reserve::fill(&self.lock.state, &ownership.warehouse);
        }
    }
}
