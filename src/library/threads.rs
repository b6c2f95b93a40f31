//! The binary gives its threads deep stacks once. The caller's threads are not ours, so each call
//! gets its own.

use std::ops::Deref;

use crate::engine::STACK_BYTES;
use crate::error::{Error, Result};

/// Also outside any async runtime of the caller's, in which the engine could not block.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .build();
    pool.map_err(|cause| Error::bug(format!("cannot start a thread: {cause}")))?
        .install(work)
}

/// Drops its value on a thread of ours: it may hold a runtime, which cannot end inside another.
pub struct DropOnOwnThread<T: Send>(Option<T>);

impl<T: Send> DropOnOwnThread<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("it is emptied only as it ends")
    }
}

impl<T: Send> Deref for DropOnOwnThread<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is emptied only as it ends")
    }
}

impl<T: Send> Drop for DropOnOwnThread<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            _ = on_deep_stack(|| {
                drop(value);
                Ok(())
            });
        }
    }
}
