//! The proxy's log.

use std::io::Write;

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::terminal::Printable;

/// Lines beyond these are dropped while nobody reads the log, so that no request waits for a reader.
const WAITING_LINES: usize = 4096;

/// Logs to `writer` until the result is dropped, which writes the lines that still wait. Only
/// ctxfold's own lines are logged: its libraries' can hold URLs and headers.
pub(crate) fn log_to(writer: impl Write + Send + 'static) -> WorkerGuard {
    let queue = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(WAITING_LINES);
    let (writer, guard) = queue.finish(Printable(writer));
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer);
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("ctxfold", Level::INFO))
        .try_init();
    guard
}
