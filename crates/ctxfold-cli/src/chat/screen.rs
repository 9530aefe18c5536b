//! Showing a turn: the reply on standard output, and all else on standard error.

use std::io::{self, IsTerminal, Write};
use std::mem::take;

use ctxfold::Event;
use ctxfold::internal::grouped;

use crate::failure::Failure;
use crate::terminal::{print, printable, tell};

const ERASE_LINE: &str = "\r\x1b[K";
const WAITING: &str = "…";
const COMPACTING: &str = "Compacting… (Ctrl-C stops)";
const ARGUMENT_CHARS: usize = 100;

#[derive(Default)]
pub(super) struct Screen {
    pub(super) window: Option<usize>,
    can_erase: bool,
    /// If not, each reply is held until it is whole, so that a script never reads a void one.
    streams: bool,
    held: String,
    has_status: bool,
    is_mid_line: bool,
    unwritable: Option<Failure>,
}

impl Screen {
    pub(super) fn new(window: Option<usize>) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            window,
            can_erase: io::stderr().is_terminal() && !is_dumb,
            streams: io::stdin().is_terminal() || io::stdout().is_terminal(),
            ..Self::default()
        }
    }

    pub(super) fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Text(text) if self.streams => self.write(text),
            Event::Text(text) => self.held += text,
            Event::ToolCall(call) => {
                self.note(&format!(
                    "[{} {}]",
                    call.name,
                    shortened(&call.arguments, ARGUMENT_CHARS)
                ));
            }
            Event::CompactionBegun(_) => self.set_status(COMPACTING),
            Event::CompactionEnded(receipt) => self.note(&receipt.to_string()),
            Event::CompactionFailed(why) => self.note(&format!("Not compacted: {why}")),
            Event::Retrying(why) => {
                self.held.clear();
                self.note(&format!("Trying again: {why}"));
            }
            Event::WindowLowered(window) => {
                self.window = Some(window);
                self.note(&format!("The window is {} tokens at most.", grouped(window)));
            }
            _ => {}
        }
    }

    pub(super) fn wait(&mut self) {
        self.set_status(WAITING);
    }

    /// Ends a turn or a command. Held text is dropped unless it is whole.
    pub(super) fn finish(&mut self, is_whole: bool) -> Result<(), Failure> {
        if !is_whole {
            self.held.clear();
        }
        self.end_line();
        self.unwritable.take().map_or(Ok(()), Err)
    }

    /// The context meter, for a request of `tokens`.
    pub(super) fn meter(&self, tokens: usize) -> String {
        match self.window {
            Some(window) => {
                format!(
                    "{}/{} ({}%)",
                    grouped(tokens),
                    grouped(window),
                    tokens * 100 / window.max(1)
                )
            }
            None => format!("{} tokens", grouped(tokens)),
        }
    }

    fn note(&mut self, text: &str) {
        self.end_line();
        tell(text);
        self.wait();
    }

    fn end_line(&mut self) {
        self.erase_status();
        let held = take(&mut self.held);
        self.write(&held);
        if self.is_mid_line {
            self.write("\n");
        }
    }

    fn write(&mut self, text: &str) {
        let text = printable(text);
        if text.is_empty() {
            return;
        }
        self.erase_status();
        self.is_mid_line = !text.ends_with('\n');
        if let Err(failure) = print(&text) {
            self.unwritable = Some(failure);
        }
    }

    fn set_status(&mut self, status: &str) {
        self.end_line();
        self.has_status = self.can_erase && write!(io::stderr(), "{status}").is_ok();
    }

    fn erase_status(&mut self) {
        if take(&mut self.has_status) {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }
}

/// `text` on one line, cut after `chars` characters.
pub(super) fn shortened(text: &str, chars: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
