//! What the binary arranges once for its process, arranged for each call, since the caller's threads are not ours.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::engine::STACK_BYTES;
use crate::error::{Error, Result};
use crate::python::Python;
use crate::sql::macros::set_foreign;
use crate::workspace::Workspace;

/// Macros find their Python through the process, so one project at a time has calls under way.
static IN_USE: Mutex<Option<InUse>> = Mutex::new(None);
static FREED: Condvar = Condvar::new();

struct InUse {
    project: PathBuf,
    calls: usize,
    _python: Arc<Python>,
}

struct Turn;

impl Turn {
    fn take(Workspace { config, .. }: &Workspace) -> Self {
        let mut in_use = IN_USE.lock();
        FREED.wait_while(&mut in_use, |in_use| in_use.as_ref().is_some_and(|other| other.project != config.root));
        let own = in_use.get_or_insert_with(|| {
            set_foreign(Arc::downgrade(&config.python) as _);
            InUse { project: config.root.clone(), calls: 0, _python: config.python.clone() }
        });
        own.calls += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        IN_USE.lock().take_if(|in_use| {
            in_use.calls -= 1;
            in_use.calls == 0
        });
        FREED.notify_all();
    }
}

pub fn call<T: Send>(
    workspace: &Workspace,
    work: impl FnOnce(&Workspace) -> Result<T> + Send,
) -> Result<T, super::Error> {
    let _turn = Turn::take(workspace);
    Ok(on_deep_stack(|| work(workspace))?)
}

/// Also outside any async runtime of the caller's, in which the engine could not block.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
    pool.map_err(|cause| Error::bug(format!("cannot start a thread: {cause}")))?.install(work)
}

/// Drops its value on a thread of ours: it may hold a runtime, which cannot end inside another.
pub struct Aside<T: Send>(Option<T>);

impl<T: Send> Aside<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("it is emptied only as it ends")
    }
}

impl<T: Send> Deref for Aside<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is emptied only as it ends")
    }
}

impl<T: Send> Drop for Aside<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            _ = on_deep_stack(|| {
                drop(value);
                Ok(())
            });
        }
    }
}
