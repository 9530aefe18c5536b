//! Writing to people. Text from transcripts and providers reaches the terminal only as text.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ctxfold::{Progress, Role};
use indicatif::{ProgressBar, ProgressFinish};

use crate::failure::Failure;

/// A line on standard error. There is nobody to tell if that fails.
pub(crate) fn tell(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// A result on standard output: byte for byte into a pipe or a file, and [`printable`] on a terminal.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    if io::stdout().is_terminal() { print_styled(&printable(text)) } else { print_styled(text) }
}

/// [`print()`], for text that has our own colours and whose other parts were made [`printable`]. A
/// reader that has had enough is no failure.
pub(crate) fn print_styled(text: &str) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// [`print()`], after which a terminal's prompt starts on a line of its own.
pub(crate) fn print_whole(text: &str) -> Result<(), Failure> {
    print(text)?;
    if io::stdout().is_terminal() && !text.ends_with('\n') { print("\n") } else { Ok(()) }
}

/// A writer of whole lines that makes them [`printable`].
pub(crate) struct Printable<W>(pub(crate) W);

impl<W: Write> Write for Printable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(printable(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// `text` with control characters made visible, so that no escape code acts on the terminal and
/// nothing turns the direction of what follows.
pub(crate) fn printable(text: &str) -> String {
    let visible = |c: char| match c {
        '\n' | '\t' => Some(c),
        '\r' => None,
        '\x1b' => Some('␛'),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some(char::REPLACEMENT_CHARACTER),
        _ if c.is_control() => Some(char::REPLACEMENT_CHARACTER),
        _ => Some(c),
    };
    text.chars().filter_map(visible).collect()
}

/// Such as "1 fold" or "1,200 folds".
pub(crate) fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", ctxfold::internal::grouped(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn role_name(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
        _ => "tool",
    }
}

/// Shows a summary's progress: a spinner on a terminal, else a line for each model call. It is
/// cleared when dropped.
pub(crate) fn summary_progress() -> impl Fn(Progress) + Send + Sync {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let announced = AtomicUsize::new(0);
    move |Progress { through, total, written, .. }| {
        let doing = format!("Summarising up to message {through} of {total}");
        let is_new = announced.swap(through, Ordering::Relaxed) != through;
        if io::stderr().is_terminal() {
            spinner.set_message(format!("{doing}: {written} characters"));
            if is_new {
                spinner.enable_steady_tick(Duration::from_millis(100));
            }
        } else if is_new {
            tell(format_args!("{doing}…"));
        }
    }
}
