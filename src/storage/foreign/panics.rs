//! The Parquet decoder trusts parts of what it reads, and may panic on a file that is damaged.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will become an error, and so need not be printed.
pub fn is_decoding() -> bool {
    IS_DECODING.get()
}

/// The error is the panic's message.
pub fn without_panic<T>(decode: impl FnOnce() -> T) -> Result<T, String> {
    let before = IS_DECODING.replace(true);
    let decoded = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(before);
    decoded.map_err(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        message.unwrap_or("the decoder gave up").to_owned()
    })
}
