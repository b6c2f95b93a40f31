//! Removes what has outlived its retention. It runs under the writer lock, so no work is in
//! progress.
//!
//! The state forgets first, its copy and the catalog files are put right next, and only then are
//! files removed.

use serde::Serialize;

use super::{ApplyContext, Event, catalog_files};
use crate::config::Retention;
use crate::error::{Remark, Result};
use crate::name::EnvName;
use crate::time::Timestamp;

/// A sweep reads all the past that is kept and lists the warehouse, so runs sweep only this often
/// within the retention.
const SWEEPS_PER_RETENTION: i32 = 20;

#[derive(Debug, Default, Serialize)]
pub struct Swept {
    pub environments: Vec<EnvName>,
    pub versions: usize,
    pub files: usize,
    pub bytes: u64,
}

impl ApplyContext<'_> {
    /// Removes the expired environments `among` those chosen, and every catalog file that no
    /// environment has.
    pub fn remove_expired(&self, among: impl Fn(&EnvName) -> bool) -> Result<Vec<EnvName>> {
        let wall = (self.wall)();
        let removed = self.writer.remove_environments(wall, |env| {
            among(&env.name) && env.expires_at.is_some_and(|expiry| expiry <= wall)
        })?;
        let kept: Vec<String> = self
            .writer
            .read()?
            .environment_names()?
            .iter()
            .flat_map(catalog_files::paths)
            .collect();
        self.engine
            .warehouse
            .remove(&self.engine.warehouse.catalog_files(&kept)?)?;
        Ok(removed)
    }

    /// Sweeps, unless the last sweep was recent. Expired environments go in any case.
    pub fn tidy_after_run(&self, retention: Retention) -> Result<()> {
        let pause = retention.snapshots.min(retention.activity) / SWEEPS_PER_RETENTION;
        let since = self
            .writer
            .read()?
            .swept_at()?
            .map(|last| last.duration_until((self.wall)()));
        if since.is_some_and(|since| since.is_positive() && since < pause) {
            return self.remove_expired(|_| true).map(drop);
        }
        self.sweep(retention).map(drop)
    }

    pub fn sweep(&self, retention: Retention) -> Result<Swept> {
        let warehouse = &self.engine.warehouse;
        let _span = tracing::debug_span!("janitor").entered();
        let environments = self.remove_expired(|_| true)?;
        let wall = (self.wall)();
        let [cutoff, activity_cutoff] = [retention.snapshots, retention.activity]
            .map(|ttl| wall.checked_sub(ttl).unwrap_or(Timestamp::MIN));
        let pruned = self.writer.forget_before(cutoff, wall)?;
        self.writer
            .forget_activity(activity_cutoff, &pruned.held_operations)?;
        let mut swept = Swept {
            environments,
            versions: pruned.versions,
            ..Swept::default()
        };
        // A file that a run wrote and soon replaced is in no manifest, yet a reader may have it
        // open: it too gets its time.
        let mut unheld = warehouse.data_files()?;
        unheld.retain(|file| file.modified <= cutoff && !pruned.held_files.contains(&file.path));
        if !unheld.is_empty() {
            if !self.writer.release_files()? {
                tracing::debug!(files = unheld.len(), "files stay for a running query");
                let notice = "some files stay until the next clean-up, as a query that is running \
                    may read them";
                (self.events)(Event::Remark(Remark::Notice(notice.to_owned())));
                return Ok(swept);
            }
            catalog_files::publish(&*self.writer.read()?.view()?, self.engine, self.project)?;
        }
        swept.files = unheld.len();
        swept.bytes = unheld.iter().map(|file| file.bytes).sum();
        warehouse.remove(&unheld.into_iter().map(|file| file.path).collect::<Vec<_>>())?;
        tracing::debug!(
            environments = swept.environments.len(),
            versions = swept.versions,
            files = swept.files,
            bytes = swept.bytes,
            "removed"
        );
        let stray = self.writer.stray_files()?;
        if !stray.is_empty() {
            self.writer.confirm_ownership()?;
            warehouse.remove(&stray)?;
        }
        Ok(swept)
    }
}
