//! Moving the state: to and from a file, and out of a warehouse.

use std::path::{Path, PathBuf};

use crate::apply::catalog_files;
use crate::config::clone_folder;
use crate::error::{Error, ErrorKind, Result};
use crate::name::EnvName;
use crate::snapshot::{Manifest, Operation, OperationKind, Outcome, no_environment};
use crate::state::{NewStateFile, Ownership, StateExport, Writer};
use crate::storage::{Address, Warehouse, create_folder};
use crate::workspace::Workspace;

impl Workspace {
    pub fn export_state(&self, only: &[EnvName]) -> Result<StateExport> {
        let reader = self.reader()?;
        if reader.exists() {
            reader.export(only)
        } else {
            Err(no_environment(&EnvName::prod(), [].iter()))
        }
    }

    /// The snapshots of the local files, for other tools to read.
    pub fn export_local(&self) -> Result<StateExport> {
        let project = self.local_project()?;
        Ok(StateExport::of_snapshots(
            project.snapshots.into_values().collect(),
        ))
    }

    /// An export holds no rows, so the files that it names must be in the warehouse already.
    pub fn import_state(&self, file: &Path, replace: bool) -> Result<Vec<EnvName>> {
        let bytes = std::fs::read(file).map_err(|cause| Error::io("read", file, cause))?;
        let mut export = StateExport::read(&bytes)
            .map_err(|error| error.in_file(&file.display().to_string(), ""))?;
        let lock = self.lock("state import")?;
        let ownership = Ownership::read(&self.config.warehouse)?;
        let is_replacing = replace || self.reader()?.last_operation()?.is_none();
        if let Err(refusal) = ownership.check(&self.reader()?) {
            match ownership
                .owner
                .as_ref()
                .filter(|owner| is_replacing && export.id.as_ref() == Some(&owner.state))
            {
                Some(owner) if !replace && owner.commits > export.commits => {
                    return Err(Error::conflict(
                        "the export is older than the state that last wrote to the warehouse",
                    )
                    .hint(
                        "`vulcan state restore` brings that one back; --replace goes back to the \
                         export",
                    ));
                }
                Some(_) => {}
                None => return Err(refusal),
            }
        }
        self.keep_usable(&mut export, is_replacing)?;
        let writer = self.writer_taking_over(lock, ownership)?;
        if is_replacing {
            writer.replace_with(&export)?;
        } else {
            Self::merge_environments(&writer, &export)?;
        }
        self.publish_new_state(&writer)?;
        Ok(export
            .environments
            .into_iter()
            .map(|environment| environment.name)
            .collect())
    }

    /// Makes the state again from its copy in the warehouse. Returns its environments, and where a
    /// file that was in the way went.
    pub fn restore_state(&self) -> Result<(Vec<EnvName>, Option<PathBuf>)> {
        let lock = self.lock("state restore")?;
        let path = &self.config.state;
        let warehouse = &self.config.warehouse;
        let ownership = Ownership::read(warehouse)?;
        match self
            .reader()
            .and_then(|state| state.check_records().map(|()| state))
        {
            Ok(state) if ownership.owner.is_some() && ownership.check(&state).is_ok() => {
                return Err(Error::invalid(
                    "there is nothing to restore: this state is the warehouse's own, and is sound",
                )
                .hint("to undo a plan, use `vulcan revert`"));
            }
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            _ => {}
        }
        let new = NewStateFile::restored(path, warehouse)?;
        self.config.check_gateway(&new.read()?, &warehouse.root)?;
        let aside = path.exists().then(|| {
            path.with_added_extension(Self::wall().strftime("before-%Y%m%dT%H%M%S%.f").to_string())
        });
        if let Some(aside) = &aside {
            std::fs::rename(path, aside).map_err(|cause| Error::io("move", path, cause))?;
        }
        new.install()?;
        let writer = self.writer(lock)?;
        writer.acquire_token()?;
        Ok((self.publish_new_state(&writer)?, aside))
    }

    /// Becomes a copy of the state of the warehouse at `origin`, whose files it reads in place.
    /// Returns its environments.
    pub fn clone_state(&mut self, origin: &str) -> Result<Vec<EnvName>> {
        let lock = self.lock("state clone")?;
        let path = &self.config.state;
        let stores = self.config.warehouse.stores.clone();
        let here =
            std::env::current_dir().map_err(|cause| Error::io("open", ".".as_ref(), cause))?;
        let origin = Warehouse::new(stores.address(&here, origin)?, stores.clone());
        let folder = clone_folder(path);
        if path.exists() && !self.config.is_clone {
            return Err(Error::conflict(format!(
                "there is a state here already: {}",
                path.display()
            ))
            .hint("clone into a fresh checkout, or into another --gateway"));
        }
        if let Address::Local(root) = &origin.root
            && let (Ok(root), Ok(own)) = (root.canonicalize(), folder.canonicalize())
            && root.starts_with(own)
        {
            return Err(Error::invalid("a clone cannot be made from itself")
                .hint("name another project's warehouse"));
        }
        // A damaged clone is replaced, but not another gateway's.
        if let Some(refusal) = self
            .reader()
            .err()
            .filter(|error| error.kind() == ErrorKind::Conflict)
        {
            return Err(refusal);
        }
        let new = NewStateFile::cloned(path, &origin)?;
        self.remove_state_files()?;
        // The folder comes before the state, which without it would take the configured warehouse
        // for its own.
        let emptied = if folder.exists() {
            std::fs::remove_dir_all(&folder)
        } else {
            Ok(())
        };
        emptied
            .and_then(|()| create_folder(&folder))
            .map_err(|cause| Error::io("create", &folder, cause))?;
        new.install()?;
        self.config.warehouse = Warehouse::new(Address::Local(folder), stores);
        self.config.is_clone = true;
        let writer = self.writer(lock)?;
        writer.acquire_token()?;
        self.publish_new_state(&writer)
    }

    /// Makes the catalog files follow a state that has changed as a whole.
    fn publish_new_state(&self, writer: &Writer) -> Result<Vec<EnvName>> {
        let state = writer.read()?.view()?;
        let engine = self.engine(Self::wall());
        catalog_files::publish(&state, &engine, &self.config.root)?;
        self.context(&engine, writer, &state)
            .remove_expired(|_| false)?;
        Ok(state.environments.keys().cloned().collect())
    }

    /// Drops what has lost its files since the export, and fails if an environment needs any of
    /// that.
    fn keep_usable(&self, export: &mut StateExport, is_replacing: bool) -> Result<()> {
        let warehouse = &self.config.warehouse;
        let state = self.reader()?.view()?;
        let gone = warehouse.missing(export.files())?;
        let missing = |manifest: &Manifest| {
            let is_kept_as_it_is = !is_replacing && state.ledger.contains(&manifest.version);
            manifest
                .files
                .iter()
                .find(|file| !is_kept_as_it_is && gone.contains(&file.path))
                .map(|file| warehouse.shown(&file.path))
        };
        let used = export.used_versions();
        let mut needed = export
            .manifests
            .iter()
            .filter(|head| used.contains(&head.version));
        if let Some((model, path)) = needed.find_map(|head| Some((&head.model, missing(head)?))) {
            return Err(
                Error::not_found(format!("{model} needs {path}, which is not there"))
                    .hint("an export holds no rows: copy the warehouse first; nothing was changed"),
            );
        }
        export.manifests.retain(|head| missing(head).is_none());
        export.forget_history_without(|path| !gone.contains(path));
        Ok(())
    }

    fn merge_environments(writer: &Writer, export: &StateExport) -> Result<()> {
        let wall = Self::wall();
        for environment in &export.environments {
            let begun = Operation::begin(
                writer.read()?.view()?.next_op,
                OperationKind::Import,
                environment.name.clone(),
                wall,
                wall,
            );
            writer.merge(
                export,
                environment,
                &Operation {
                    outcome: Outcome::Success,
                    finished_at: Some(wall),
                    promoted: true,
                    ..begun
                },
                wall,
            )?;
        }
        Ok(())
    }
}
