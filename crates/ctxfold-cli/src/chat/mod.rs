//! An agent in a terminal, or at the end of a pipe.

mod lines;
mod screen;
mod slash;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ctxfold::internal::grouped;
use ctxfold::{Agent, Error, ModelError, Role, Stop};

use self::lines::Lines;
use self::screen::{Screen, shortened};
use crate::failure::Failure;
use crate::terminal::tell;

/// How much of its end a resumed conversation shows.
const RECAP_MESSAGES: usize = 4;
const RECAP_CHARS: usize = 300;

pub(crate) struct Chat {
    agent: Agent,
    lines: Lines,
    screen: Arc<Mutex<Screen>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Done,
    Failed,
    Stopped,
}

impl Chat {
    pub(crate) fn new(agent: Agent, window: Option<usize>) -> Result<Self, Failure> {
        let screen = Arc::new(Mutex::new(Screen::new(window)));
        let shared = Arc::clone(&screen);
        let agent = agent.on_event(move |event| lock(&shared).show(event));
        Ok(Self { agent, lines: Lines::new()?, screen })
    }

    pub(crate) async fn run(mut self) -> Result<(), Failure> {
        self.greet().await?;
        let is_typed = self.lines.are_typed();
        let (mut failures, mut last) = (0, Outcome::Done);
        while let Some(line) = self.next_line().await? {
            if line.trim().is_empty() {
                continue;
            }
            if matches!(slash::parse(&line), Some(("quit" | "exit", ""))) {
                break;
            }
            let outcome = self.take(&line).await?;
            failures += usize::from(outcome != Outcome::Done);
            if is_typed {
                tell("");
            } else if (last, outcome) == (Outcome::Stopped, Outcome::Stopped) {
                // Otherwise nothing would end a long script.
                return Err(Failure::Failed("interrupted twice in a row".into()));
            }
            last = outcome;
        }
        let context = self.agent.context();
        if is_typed && !context.is_empty() {
            tell(format_args!("Saved. Resume with --conversation {}", quoted(context.name())));
        }
        match failures + self.lines.skipped() {
            count @ 1.. if !is_typed => {
                Err(Failure::Failed(format!("{count} of the lines failed")))
            }
            _ => Ok(()),
        }
    }

    async fn greet(&self) -> Result<(), Failure> {
        let context = self.agent.context();
        let (name, len) = (quoted(context.name()), context.len());
        match len {
            0 => tell(format_args!("New conversation. Resume it with --conversation {name}")),
            _ => tell(format_args!("Resuming {name} after message {}.", grouped(len))),
        }
        if !self.lines.are_typed() {
            return Ok(());
        }
        for number in len.saturating_sub(RECAP_MESSAGES) + 1..=len {
            let message = context.recall().message(number).await?;
            let text = shortened(&message.text(), RECAP_CHARS);
            match message.role() {
                Role::User => tell(format_args!("  #{number} you: {text}")),
                Role::Assistant if !text.is_empty() => {
                    tell(format_args!("  #{number} model: {text}"))
                }
                _ => {}
            }
        }
        tell("/help lists the commands. Ctrl-C stops a reply, and Ctrl-D leaves.\n");
        Ok(())
    }

    async fn next_line(&mut self) -> Result<Option<String>, Failure> {
        let meter = lock(&self.screen).meter(self.agent.context().token_count_with_pending());
        self.lines.next(&format!("{meter} > ")).await
    }

    /// Runs a turn or a command until it ends or Ctrl-C comes. Only lost output ends the chat.
    async fn take(&mut self, line: &str) -> Result<Outcome, Failure> {
        let work = async {
            if let Some((name, argument)) = slash::parse(line) {
                return slash::run(&mut self.agent, name, argument).await.map(|()| Stop::Finished);
            }
            lock(&self.screen).wait();
            self.agent.run(line).await.map(|turn| turn.stop).map_err(with_advice)
        };
        let ended = tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => None,
            ended = work => Some(ended),
        };
        lock(&self.screen).finish(matches!(ended, Some(Ok(_))))?;
        if matches!(ended, Some(Err(_))) {
            // A step that fails puts back the window that it lowered.
            let window = self.agent.window().await;
            lock(&self.screen).window = window;
        }
        let (outcome, remark) = match ended {
            None => (Outcome::Stopped, "Stopped.".into()),
            Some(Err(failure)) => (Outcome::Failed, format!("error: {failure}")),
            Some(Ok(Stop::Length)) => (Outcome::Done, "The reply hit the output cap.".into()),
            Some(Ok(Stop::Refused)) => (Outcome::Done, "The model declined to answer.".into()),
            Some(Ok(_)) => return Ok(Outcome::Done),
        };
        tell(remark);
        Ok(outcome)
    }
}

fn lock(screen: &Mutex<Screen>) -> MutexGuard<'_, Screen> {
    screen.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ollama says that a model does not support tools; llama.cpp and vLLM, that they require a flag.
fn with_advice(error: Error) -> Failure {
    if let Error::Model(ModelError::Provider { message, .. }) = &error {
        let message = message.to_lowercase();
        if message.contains("tool") && (message.contains("support") || message.contains("require"))
        {
            return Failure::Failed(format!(
                "{error}\nIf this server takes no tools, start the chat with --no-recall."
            ));
        }
    }
    error.into()
}

/// `name` as it is typed in a shell.
fn quoted(name: &str) -> String {
    match name.chars().all(|c| c.is_alphanumeric() || "-_./~".contains(c)) {
        true => name.into(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
