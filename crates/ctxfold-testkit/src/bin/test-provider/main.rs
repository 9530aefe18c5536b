//! The strict provider as a program, for tests that are not written in Rust.

mod prompt;
mod stats;
mod task;
mod tools;

use std::time::Duration;

use clap::{Parser, ValueEnum};
use ctxfold_testkit::{Answer, Provider, Received, Rules};

use crate::prompt::{Prompt, Purpose};
use crate::task::Task;

const SLOW: Duration = Duration::from_secs(30);

/// Serves Chat Completions, Messages, Responses and Gemini's API on a loopback port, and prints its URL.
///
/// Its model works through a task with the caller's shell tool. GET /stats counts what it was
/// sent, and GET /requests lists it. It ends when its standard input is closed.
#[derive(Parser)]
struct Args {
    /// Refuse prompts above this many tokens
    #[arg(long, default_value_t = 32_000)]
    window: usize,

    /// Leave the window out of /v1/models
    #[arg(long)]
    unlisted: bool,

    /// Reason at every step, and refuse thinking whose prefix has changed
    #[arg(long)]
    signed_thinking: bool,

    /// Keep no record of requests, which leaves /stats empty
    #[arg(long)]
    forgetful: bool,

    /// How ctxfold's requests for a summary are answered
    #[arg(long, value_enum, default_value_t = Summary::Ok)]
    summary: Summary,

    #[command(flatten)]
    task: Task,
}

#[derive(Clone, Copy, ValueEnum)]
enum Summary {
    Ok,
    Blank,
    #[value(name = "500")]
    ServerError,
    /// After 30 seconds
    Slow,
}

impl Args {
    fn answer(&self, request: &Received) -> Answer {
        let prompt = Prompt::read(request);
        let summary = || Answer::text(self.task.progress(&prompt));
        match (prompt.purpose(), self.summary) {
            (Purpose::Summary, Summary::Ok) | (Purpose::OwnCompaction, _) => summary(),
            (Purpose::Summary, Summary::Blank) => Answer::blank(),
            (Purpose::Summary, Summary::ServerError) => Answer::error(500, "No summary today."),
            (Purpose::Summary, Summary::Slow) => summary().delayed(SLOW),
            (Purpose::Other, _) => Answer::text("ok"),
            (Purpose::Step, _) if self.signed_thinking => {
                self.task.next(&prompt).with_reasoning("On to what comes next.")
            }
            (Purpose::Step, _) => self.task.next(&prompt),
        }
    }
}

fn main() -> std::io::Result<()> {
    let args = Args::parse();
    let mut builder = Provider::builder()
        .window(args.window)
        .rules(Rules { verify_signatures: args.signed_thinking, ..Rules::LENIENT })
        .report("/stats", stats::totals)
        .report("/requests", stats::requests);
    if !args.unlisted {
        builder = builder.list_window();
    }
    if args.forgetful {
        builder = builder.forgetful();
    }
    let provider = builder.respond(move |request| args.answer(request)).start();
    println!("{}", provider.url());
    // A test that dies closes the pipe, so it leaves no server behind.
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)
}
