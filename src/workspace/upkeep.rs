//! Ending environments, cleaning up, and moving the state.

use std::path::Path;

use jiff::SignedDuration;

use super::Workspace;
use crate::apply::catalog_files;
use crate::apply::janitor::Swept;
use crate::error::{Error, Result};
use crate::name::EnvName;
use crate::project::{Definitions, Retention};
use crate::snapshot::{Manifest, Operation, OperationKind, Outcome, no_environment};
use crate::state::{Export, ServeLog, Writer, WriterLock, serve_path};

impl Workspace {
    /// Lets the environment expire now. With `sync` it is removed at once; otherwise by the next janitor.
    pub fn invalidate(&self, env: &EnvName, sync: bool) -> Result<()> {
        if env.is_prod() {
            return Err(Error::invalid("prod cannot be invalidated")
                .hint("`vulcan revert` undoes a plan; `vulcan destroy` removes everything"));
        }
        if !self.config.state.exists() {
            return Err(no_environment(env, [].iter()));
        }
        let writer = self.writer(self.lock("invalidate")?)?;
        let (state, engine) = (writer.read()?.view()?, self.engine(Self::wall()));
        writer.set_expiry(state.environment(env)?, Self::wall())?;
        self.context(&engine, &writer, &state).remove_expired(|expired| sync && expired == env).map(drop)
    }

    pub fn janitor(&self, ignore_ttl: bool) -> Result<Swept> {
        if !self.config.state.exists() {
            return Ok(Swept::default());
        }
        let writer = self.writer(self.lock("janitor")?)?;
        let (state, engine) = (writer.read()?.view()?, self.engine(Self::wall()));
        catalog_files::publish(&state, &engine, &self.config.root)?;
        let kept = self.config.retention;
        let retention = if ignore_ttl { Retention { snapshots: SignedDuration::ZERO, ..kept } } else { kept };
        let mut swept = self.context(&engine, &writer, &state).sweep(retention)?;
        if let Some(path) = Some(serve_path(&self.config.state)).filter(|path| path.exists()) {
            let removed = self.sweep_serving(&ServeLog::open(&path, None)?, ignore_ttl)?;
            (swept.files, swept.bytes) = (swept.files + removed.len(), swept.bytes + removed.iter().sum::<u64>());
        }
        Ok(swept)
    }

    /// What `destroy` would remove.
    pub fn holdings(&self) -> Result<Swept> {
        let (reader, warehouse) = (self.reader()?, self.warehouse());
        let files = if warehouse.check_owner(&reader.id()?.unwrap_or_default())? {
            warehouse.data_files()?
        } else {
            Vec::new()
        };
        Ok(Swept {
            environments: reader.environment_names()?,
            versions: reader.view()?.ledger.iter().count(),
            files: files.len(),
            bytes: files.iter().map(|file| file.bytes).sum(),
        })
    }

    /// Removes the state and the files that we wrote. Anything else in the warehouse's directory stays.
    pub fn destroy(&self) -> Result<Swept> {
        if !self.config.state.exists() {
            return self.holdings();
        }
        let (writer, warehouse, path) = (self.writer(self.lock("destroy")?)?, self.warehouse(), &self.config.state);
        let (held, id) = (self.holdings()?, writer.read()?.id()?);
        // The state forgets first, so that an interrupted destroy leaves no manifest without its files.
        writer.replace_with(&Export::empty(id))?;
        let data = warehouse.data_files()?.into_iter().chain(warehouse.result_files()?).map(|file| file.path);
        warehouse.catalog_files()?.into_iter().chain(data).try_for_each(|file| warehouse.remove(&file))?;
        warehouse.release()?;
        // The lock file stays: another process may be waiting on it.
        for path in [&serve_path(path), path].into_iter().filter(|path| path.exists()) {
            std::fs::remove_file(path).map_err(|cause| Error::io("remove", path, cause))?;
        }
        Ok(held)
    }

    pub fn export_state(&self, only: &[EnvName]) -> Result<Export> {
        let reader = self.reader()?;
        if reader.exists() { reader.export(only) } else { Err(no_environment(&EnvName::prod(), [].iter())) }
    }

    /// The snapshots of the local files, for other tools to read.
    pub fn export_local(&self) -> Result<Export> {
        let project = self.build(
            &mut Definitions::read(&self.config)?,
            &self.reader()?.view()?,
            &EnvName::prod(),
            &self.engine(Self::wall()),
        )?;
        Ok(Export::of_snapshots(project.snapshots.into_values().collect()))
    }

    /// An export holds no rows, so the files that it names must be in the warehouse already.
    pub fn import_state(&self, file: &Path, replace: bool) -> Result<Vec<EnvName>> {
        let bytes = std::fs::read(file).map_err(|cause| Error::io("read", file, cause))?;
        let mut export = Export::read(&bytes).map_err(|error| error.in_file(&file.display().to_string(), ""))?;
        let (lock, warehouse) = (self.lock("state import")?, self.warehouse());
        let (own_id, id) = (self.reader()?.id()?, export.id.clone().unwrap_or_default());
        let is_replacing = replace || self.reader()?.last_operation()?.is_none();
        warehouse
            .check_owner(own_id.as_deref().unwrap_or(&id))
            .or_else(|foreign| if is_replacing { warehouse.check_owner(&id) } else { Err(foreign) })?;
        self.keep_usable(&mut export, is_replacing)?;
        let writer = self.import(lock, &export, is_replacing)?;
        let (state, engine) = (writer.read()?.view()?, self.engine(Self::wall()));
        catalog_files::publish(&state, &engine, &self.config.root)?;
        self.context(&engine, &writer, &state).remove_expired(|_| false)?;
        Ok(export.environments.into_iter().map(|environment| environment.name).collect())
    }

    /// Drops what has lost its files since the export, and fails if an environment needs any of that.
    fn keep_usable(&self, export: &mut Export, is_replacing: bool) -> Result<()> {
        let (warehouse, state) = (self.warehouse(), self.reader()?.view()?);
        let missing = |manifest: &Manifest| {
            let is_kept_as_it_is = !is_replacing && state.ledger.contains(&manifest.version);
            manifest
                .files
                .iter()
                .map(|file| warehouse.path(&file.path))
                .find(|path| !is_kept_as_it_is && !path.is_file())
        };
        let used = export.used_versions();
        if let Some((model, path)) = export
            .manifests
            .iter()
            .filter(|head| used.contains(&head.version))
            .find_map(|head| Some((&head.model, missing(head)?)))
        {
            return Err(Error::not_found(format!("{model} needs {}, which is not there", path.display()))
                .hint("an export holds no rows: copy the warehouse first; nothing was changed"));
        }
        export.manifests.retain(|head| missing(head).is_none());
        export.forget_history_without(|path| warehouse.path(path).is_file());
        Ok(())
    }

    fn import(&self, lock: WriterLock, export: &Export, is_replacing: bool) -> Result<Writer> {
        if is_replacing {
            let writer = Writer::open(lock)?;
            self.warehouse().release()?;
            writer.replace_with(export)?;
            return self.warehouse().claim(export.id.as_deref().unwrap_or_default()).map(|()| writer);
        }
        let (writer, wall) = (self.writer(lock)?, Self::wall());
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
                &Operation { outcome: Outcome::Success, finished_at: Some(wall), promoted: true, ..begun },
                wall,
            )?;
        }
        Ok(writer)
    }
}
