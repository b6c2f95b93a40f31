//! The debug log on stderr, which `--debug` or `RUST_LOG` turns on.
//!
//! Events name models, intervals and counts. None holds SQL, a path, an error's text or a value of
//! a row.

use std::io::Write;

use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{EnvFilter, fmt};

use super::terminal::say;
use crate::secrets::hide;

pub fn start(debug: bool) {
    let directives = match std::env::var("RUST_LOG") {
        Ok(directives) if !directives.trim().is_empty() => directives,
        _ if debug => "vulcan=debug".to_owned(),
        _ => return,
    };
    // Whatever `RUST_LOG` says: our dependencies log signed URLs, headers, and SQL with its values.
    let only_ours = filter_fn(|event| event.target().split("::").next() == Some("vulcan"));
    let output = fmt::layer().with_writer(|| WithoutSecrets);
    let subscriber = tracing_subscriber::registry()
        .with(output)
        .with(only_ours)
        .with(EnvFilter::new(directives));
    // It fails only if a program that embeds the command line has a subscriber of its own.
    _ = tracing::subscriber::set_global_default(subscriber);
}

pub fn is_on() -> bool {
    tracing::level_filters::LevelFilter::current() != tracing::level_filters::LevelFilter::OFF
}

/// Each write is one whole event, so no secret is cut in two.
struct WithoutSecrets;

impl Write for WithoutSecrets {
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        say(hide(&String::from_utf8_lossy(event)).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
