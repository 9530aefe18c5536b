//! Where the user's lines come from: a line editor, or a pipe.

use std::io::{self, BufRead, IsTerminal};

use ctxfold::internal::decode_text;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio::sync::mpsc;

use crate::failure::Failure;
use crate::terminal::tell;

pub(super) enum Lines {
    Typed(Box<DefaultEditor>),
    Piped { lines: mpsc::Receiver<io::Result<Vec<u8>>>, read: usize, skipped: usize },
}

impl Lines {
    pub(super) fn new() -> Result<Self, Failure> {
        if io::stdin().is_terminal() {
            // The prompt goes to the terminal even if the replies are redirected.
            let config = Config::builder().behavior(Behavior::PreferTerm).auto_add_history(true);
            let editor = DefaultEditor::with_config(config.build()).map_err(unreadable)?;
            return Ok(Self::Typed(Box::new(editor)));
        }
        let (sender, lines) = mpsc::channel(1);
        // A read cannot be cancelled, and the runtime would wait for one of its own threads.
        std::thread::spawn(move || {
            let send = |line| sender.blocking_send(line).ok();
            match as_utf8(io::stdin().lock()) {
                Ok(input) => input.split(b'\n').try_for_each(send),
                Err(why) => send(Err(why)),
            }
        });
        Ok(Self::Piped { lines, read: 0, skipped: 0 })
    }

    /// How many piped lines were not text.
    pub(super) fn skipped(&self) -> usize {
        if let Self::Piped { skipped, .. } = self { *skipped } else { 0 }
    }

    pub(super) fn are_typed(&self) -> bool {
        matches!(self, Self::Typed(_))
    }

    /// The next line, or pasted text. `None` is the end.
    pub(super) async fn next(&mut self, prompt: &str) -> Result<Option<String>, Failure> {
        match self {
            Self::Typed(editor) => loop {
                match tokio::task::block_in_place(|| editor.readline(prompt)) {
                    Ok(line) => return Ok(Some(line)),
                    Err(ReadlineError::Eof) => return Ok(None),
                    Err(ReadlineError::Interrupted) => tell("Ctrl-D or /quit leaves."),
                    Err(ReadlineError::Io(why)) if why.kind() == io::ErrorKind::InvalidData => {
                        tell("error: that was not UTF-8 text");
                    }
                    Err(why) => return Err(unreadable(why)),
                }
            },
            Self::Piped { lines, read, skipped } => loop {
                let line = tokio::select! {
                    biased;
                    Ok(()) = tokio::signal::ctrl_c() => return Err(Failure::Failed("interrupted".into())),
                    line = lines.recv() => line.transpose().map_err(unreadable)?,
                };
                let Some(line) = line else { return Ok(None) };
                *read += 1;
                if let Ok(line) = std::str::from_utf8(&line) {
                    return Ok(Some(
                        line.trim_start_matches('\u{feff}').trim_end_matches('\r').into(),
                    ));
                }
                *skipped += 1;
                tell(format_args!("error: line {read} is not UTF-8 text, and was left out"));
            },
        }
    }
}

/// UTF-16 comes from a saved file, so it can be read whole.
fn as_utf8(mut input: impl BufRead + 'static) -> io::Result<Box<dyn BufRead>> {
    if !matches!(input.fill_buf()?, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) {
        return Ok(Box::new(input));
    }
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    Ok(Box::new(io::Cursor::new(decode_text(bytes).map_err(io::Error::other)?)))
}

fn unreadable(why: impl std::fmt::Display) -> Failure {
    Failure::Failed(format!("cannot read standard input: {why}"))
}
