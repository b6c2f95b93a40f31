//! A writer's turn at the warehouse: taken before its first change, and ended with a copy of the state.

use std::collections::BTreeSet;

use super::copy::Keys;
use super::ownership::Owner;
use super::transaction::{Transaction, put, put_format, transact};
use super::{Custody, Lease, Reader, Writer, records};
use crate::error::Result;
use crate::hash::random_id;

pub struct Turn {
    custody: Custody,
    is_taken: bool,
    has_changes: bool,
    /// Where the state differs from its copy, unless an earlier writer left that behind.
    changed: Option<Keys>,
}

impl Turn {
    pub fn new(custody: Custody, state: &Reader) -> Result<Self> {
        let is_copied =
            custody.check(state).is_ok() && custody.owner.as_ref().map(|owner| owner.commits) == Some(state.commits()?);
        Ok(Self { custody, is_taken: false, has_changes: false, changed: is_copied.then(Keys::new) })
    }
}

impl Writer {
    pub(super) fn transact(&self, change: impl FnOnce(&Transaction) -> Result<()>) -> Result<()> {
        self.take_turn()?;
        let mut turn = self.turn.lock();
        let own = Vec::from_iter(turn.custody.owner.as_ref().map(|owner| owner.turn.clone()));
        let changed = transact(&self.database, |transaction| {
            change(transaction)?;
            // An earlier format differs only in fields that have defaults, so its first change is its migration.
            put_format(transaction)?;
            put(transaction, records::META, "turns", &own)
        })?;
        for keys in &mut turn.changed {
            keys.extend(changed.iter().cloned());
        }
        turn.has_changes = true;
        Ok(())
    }

    /// Every other copy of the state is outdated from then on. The first change does this too.
    pub fn take_turn(&self) -> Result<()> {
        if self.turn.lock().is_taken {
            return Ok(());
        }
        self.take_turn_as(|_| Ok(()))
    }

    /// The turn comes after `become_owner`, so that a state which fails to become another never owns that one's warehouse.
    pub(super) fn take_turn_as(&self, become_owner: impl FnOnce(&Transaction) -> Result<()>) -> Result<()> {
        let mut turn = self.turn.lock();
        let before = turn.custody.owner.clone().unwrap_or_default();
        let state = self.read()?;
        let new = random_id()?;
        let commits = state.commits()?.max(before.commits);
        // An earlier try may have got through, although it seemed to fail.
        let mut turns: BTreeSet<String> = state.get(records::META, "turns")?.unwrap_or_default();
        turns.extend([before.turn.clone(), new.clone()]);
        transact(&self.database, |transaction| {
            become_owner(transaction)?;
            for name in &self.gateway {
                put(transaction, records::META, "gateway", name)?;
            }
            put(transaction, records::META, "commits", &commits)?;
            put(transaction, records::META, "turns", &turns)
        })?;
        turn.custody.replace(Owner { state: self.read()?.id()?.unwrap_or_default(), turn: new, ..before })?;
        turn.is_taken = true;
        turn.has_changes = true;
        Ok(())
    }

    /// The next copy is a whole one: for a change that `put` and `remove` do not see, or a copy that is damaged.
    pub fn copy_anew(&self) {
        self.turn.lock().changed = None;
    }

    /// Fails if another copy of the state has taken the warehouse since.
    pub fn confirm_custody(&self) -> Result<()> {
        self.turn.lock().custody.confirm()
    }

    /// Makes it safe to remove the files that the state does not name: its copy names none of them afterwards, and no
    /// query reads one. False if a query may still do so.
    pub fn release_files(&self) -> Result<bool> {
        self.take_turn().and_then(|()| self.update_copy()).and_then(|()| self.confirm_custody())?;
        Lease::outlast_readers(&self.lock.state)
    }

    /// The parts of copies that interrupted commands left behind.
    pub fn stray_files(&self) -> Result<Vec<String>> {
        self.turn.lock().custody.stray_parts()
    }

    pub fn update_copy(&self) -> Result<()> {
        let Turn { custody, has_changes, changed, .. } = &mut *self.turn.lock();
        if std::mem::take(has_changes) {
            custody.update_copy(&self.read()?, &self.lock.state, changed.take())?;
            *changed = Some(Keys::new());
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // So that no reader has to create its file.
        Lease::take(&self.lock.state);
        self.update_copy().unwrap_or_else(&self.warn);
        let custody = &self.turn.lock().custody;
        if custody.owner.is_some() {
            super::reserve::fill(&self.lock.state, &custody.warehouse);
        }
    }
}
