//! Pausing models, ending environments, and cleaning up.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::apply::{Swept, catalog_files};
use crate::config::Retention;
use crate::error::{Error, Result};
use crate::name::{EnvName, ModelName};
use crate::plan::Task;
use crate::project::Selection;
use crate::serving::sweep_results;
use crate::state::{ServeLog, StateExport, release_reserve, serve_path};
use crate::storage::{OWNER_FILE, SPARE_OWNER_FILE};
use crate::workspace::Workspace;

impl Workspace {
    /// Lets the environment expire now. With `sync` it is removed at once; otherwise by the next
    /// janitor.
    pub fn invalidate(&self, env: &EnvName, sync: bool) -> Result<()> {
        if env.is_prod() {
            return Err(Error::invalid("prod cannot be invalidated")
                .hint("`vulcan revert` undoes a plan; `vulcan destroy` removes everything"));
        }
        let writer = self.writer_for(env, "invalidate")?;
        let state = writer.read()?.view()?;
        let engine = self.engine(Self::wall());
        writer.set_expiry(state.environment(env)?, Self::wall())?;
        self.context(&engine, &writer, &state)
            .remove_expired(|expired| sync && expired == env)
            .map(drop)
    }

    /// Returns the models that this changes.
    pub fn set_paused(
        &self,
        selectors: &[String],
        env: Option<EnvName>,
        paused: bool,
    ) -> Result<BTreeSet<ModelName>> {
        let env = self.env_or_default(env);
        let writer = self.writer_for(&env, if paused { "pause" } else { "resume" })?;
        let state = writer.read()?.view()?;
        let before = writer.read()?.paused(&env)?;
        let snapshots = state.snapshots_of(state.environment(&env)?)?;
        let mut chosen =
            Selection::of_snapshots(&self.config.root, snapshots.values()).select(selectors)?;
        chosen.retain(|name| !paused || Task::is_ever_built(&snapshots[name]));
        if chosen.is_empty() {
            return Err(Error::not_found(format!(
                "{} matches no model that a run builds",
                selectors.join(" ")
            ))
            .hint("name a table; views and external models are never built"));
        }
        chosen.retain(|name| before.contains(name) != paused);
        writer.set_paused(&env, &chosen, paused.then(Self::wall))?;
        Ok(chosen)
    }

    pub fn janitor(&self, ignore_ttl: bool) -> Result<Swept> {
        if !self.config.state.exists() {
            return self.config.check_ownership().map(|_| Swept::default());
        }
        let lock = self.lock("janitor")?;
        self.config.check_ownership()?;
        release_reserve(&self.config.state, &self.config.warehouse);
        let writer = self.writer(lock)?;
        let state = writer.read()?.view()?;
        let engine = self.engine(Self::wall());
        catalog_files::publish(&state, &engine, &self.config.root)?;
        let kept = self.config.retention;
        let retention = if ignore_ttl {
            Retention {
                snapshots: SignedDuration::ZERO,
                ..kept
            }
        } else {
            kept
        };
        let mut swept = self.context(&engine, &writer, &state).sweep(retention)?;
        let path = serve_path(&self.config.state);
        if path.exists() {
            let removed = sweep_results(
                &self.config,
                &ServeLog::open(&path, None)?,
                Self::wall(),
                ignore_ttl,
            )?;
            swept.files += removed.len();
            swept.bytes += removed.iter().sum::<u64>();
        }
        // Only now, as it takes the reserve back.
        drop(writer);
        Ok(swept)
    }

    /// What `destroy` would remove.
    pub fn holdings(&self) -> Result<Swept> {
        let files = if self.config.check_ownership()?.owner.is_some() {
            self.config.warehouse.data_files()?
        } else {
            Vec::new()
        };
        let reader = self.reader()?;
        Ok(Swept {
            environments: reader.environment_names()?,
            versions: reader.view()?.ledger.iter().count(),
            files: files.len(),
            bytes: files.iter().map(|file| file.bytes).sum(),
        })
    }

    /// Removes the state and the files that we wrote. Anything else in the warehouse's directory
    /// stays.
    pub fn destroy(&self) -> Result<Swept> {
        if !self.config.state.exists() {
            return self.holdings();
        }
        let writer = self.writer(self.lock("destroy")?)?;
        let warehouse = &self.config.warehouse;
        let held = self.holdings()?;
        let id = writer.read()?.id()?;
        // The state forgets first, so that an interrupted destroy leaves no manifest without its
        // files.
        writer.replace_with(&StateExport::empty(id))?;
        writer.update_copy()?;
        let data = warehouse
            .data_files()?
            .into_iter()
            .chain(warehouse.result_files()?)
            .map(|file| file.path);
        warehouse.remove(
            &warehouse
                .catalog_files(&[])?
                .into_iter()
                .chain(data)
                .collect::<Vec<_>>(),
        )?;
        warehouse.remove(&[SPARE_OWNER_FILE.to_owned()])?;
        warehouse.remove(&[OWNER_FILE.to_owned()])?;
        warehouse.remove(
            &warehouse
                .copy_files()?
                .into_iter()
                .map(|file| file.path)
                .collect::<Vec<_>>(),
        )?;
        self.remove_state_files()?;
        release_reserve(&self.config.state, warehouse);
        Ok(held)
    }

    /// The lock file stays: another process may be waiting on it.
    pub(super) fn remove_state_files(&self) -> Result<()> {
        let paths = [serve_path(&self.config.state), self.config.state.clone()];
        paths
            .iter()
            .filter(|path| path.exists())
            .try_for_each(|path| {
                std::fs::remove_file(path).map_err(|cause| Error::io("remove", path, cause))
            })
    }
}
