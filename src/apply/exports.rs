//! Writes the files of `COPY`. A plan of prod that is not promoted puts back those that it has
//! replaced.

use std::collections::hash_map::Entry;
use std::io::BufWriter;
use std::path::Path;

use super::Work;
use crate::engine::{ExportFormat, Rows};
use crate::error::{Error, Result};
use crate::storage::{COPIES, OWNER_FILE, normalized, replace_file};

impl Work<'_> {
    /// The file gets its name only when it is whole.
    pub(super) fn export(&self, rows: &Rows, path: &str, format: ExportFormat) -> Result<()> {
        let target = self.context.project.join(path);
        let folder = target.parent().unwrap_or(self.context.project);
        let own_warehouse = self.context.engine.warehouse.root.to_string();
        let is_other_warehouse = |above: &&Path| {
            above.join(OWNER_FILE).is_file()
                && above.join(COPIES).is_dir()
                && **above != *own_warehouse
                && !self.context.project.starts_with(above)
        };
        if let Some(warehouse) = normalized(folder).ancestors().find(is_other_warehouse) {
            return Err(Error::invalid(format!(
                "cannot write {path}: {} is the warehouse of another state",
                warehouse.display()
            ))
            .hint("write to a folder outside it"));
        }
        if self.plan.is_some() && self.environment.name.is_prod() {
            self.keep_replaced_export(&target, path.as_ref())?;
        }
        replace_file(&target, path.as_ref(), |file| {
            rows.export(format, &mut BufWriter::new(file))
        })
    }

    fn keep_replaced_export(&self, target: &Path, shown: &Path) -> Result<()> {
        let mut kept = self.replaced_exports.lock();
        let (Entry::Vacant(entry), Some(folder)) =
            (kept.entry(normalized(target)), target.parent())
        else {
            return Ok(());
        };
        // Not every file system has hard links.
        let keep = |copy: &Path| {
            std::fs::hard_link(target, copy).or_else(|_| std::fs::copy(target, copy).map(drop))
        };
        if !target.is_file() {
            entry.insert(None);
            return Ok(());
        }
        let copy = tempfile::Builder::new()
            .prefix(".")
            .make_in(folder, keep)
            .map_err(|cause| Error::io("write", shown, cause))?;
        entry.insert(Some(copy.into_temp_path()));
        Ok(())
    }

    pub(super) fn restore_exports(&self) -> Result<()> {
        let mut kept = self.replaced_exports.lock();
        let mut errors = Vec::new();
        for (target, copy) in kept.drain() {
            if let Some(copy) = copy
                && let Err(failure) = copy.persist(&target)
            {
                errors.push(Error::io("restore", &target, failure.error));
            }
        }
        Error::all(errors)
    }
}
