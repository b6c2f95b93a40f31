//! The models that runs are to pass over. A pause goes by name, so it outlasts plans.

use std::collections::{BTreeMap, BTreeSet};

use super::transaction::{put, remove};
use super::{StateReader, Writer, records};
use crate::error::Result;
use crate::name::{EnvName, ModelName};
use crate::time::Timestamp;

impl StateReader {
    pub(super) fn pauses(&self) -> Result<BTreeMap<EnvName, BTreeMap<ModelName, Timestamp>>> {
        let all = self.entries(records::PAUSES, .., |key, bytes| {
            let (env, model) = key.split_once('/').unwrap_or_default();
            Ok((env.parse()?, model.parse()?, records::decode(bytes)?))
        })?;
        let mut pauses: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (env, model, since) in all {
            pauses.entry(env).or_default().insert(model, since);
        }
        Ok(pauses)
    }

    pub fn paused(&self, env: &EnvName) -> Result<BTreeSet<ModelName>> {
        // `0` is the character after `/`, so this range has just the keys that start with `<env>/`.
        let first = format!("{env}/");
        let end = format!("{env}0");
        let names = self.entries(records::PAUSES, first.as_str()..end.as_str(), |key, _| {
            key[first.len()..].parse()
        })?;
        Ok(names.into_iter().collect())
    }
}

impl Writer {
    /// With no `since`, the models are resumed.
    pub fn set_paused(
        &self,
        env: &EnvName,
        models: &BTreeSet<ModelName>,
        since: Option<Timestamp>,
    ) -> Result<()> {
        self.transact(|transaction| {
            models
                .iter()
                .map(|model| records::model_key(env, model))
                .try_for_each(|key| match since {
                    Some(since) => put(transaction, records::PAUSES, &key, &since),
                    None => remove(transaction, records::PAUSES, &key),
                })
        })
    }
}
