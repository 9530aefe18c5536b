//! Where the user's lines come from: a line editor, or a pipe.

use std::io::{self, BufRead, IsTerminal};

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio::sync::mpsc;

use crate::failure::Failure;
use crate::terminal::tell;

pub(super) enum Lines {
    Typed(Box<DefaultEditor>),
    Piped(mpsc::Receiver<io::Result<String>>),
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
            io::stdin().lock().lines().try_for_each(|line| sender.blocking_send(line)).ok()
        });
        Ok(Self::Piped(lines))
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
            Self::Piped(lines) => tokio::select! {
                biased;
                Ok(()) = tokio::signal::ctrl_c() => Err(Failure::Failed("interrupted".into())),
                line = lines.recv() => line.transpose().map_err(unreadable),
            },
        }
    }
}

fn unreadable(why: impl std::fmt::Display) -> Failure {
    Failure::Failed(format!("cannot read standard input: {why}"))
}
