//! The `ctxfold` command.

mod agents;
mod chat;
mod commands;
mod failure;
mod folder;
mod input;
mod inspect;
mod logging;
mod output;
mod owner;
mod page;
mod proxy_flags;
mod reader;
mod resources;
mod savings;
mod sessions;
mod settings;
mod signals;
mod source;
mod store_flag;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{compact, mcp, recall, replay, report, run, serve, store};

/// Keeps an LLM conversation inside the model's window.
#[derive(Parser)]
#[command(name = "ctxfold", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a compacted transcript, in the format of the input
    Compact(compact::Args),
    /// Show what fills the window
    Inspect(commands::inspect::Args),
    /// Run the proxy: any agent gets endless context by changing its base URL
    Serve(serve::Args),
    /// Run a command with its base URLs pointed at a proxy that ends with it
    Run(run::Args),
    /// Show what the proxies that are running have sent and saved
    Status(commands::status::Args),
    /// Search a conversation, or print one of its messages
    Recall(recall::Args),
    /// Show what compaction would have kept and cost on recorded conversations
    Replay(replay::Args),
    /// Write one HTML page that charts a conversation and shows each fold
    Report(report::Args),
    /// Talk to a model in a conversation that is saved and never overflows
    Chat(commands::chat::Args),
    /// Serve the recall tool over MCP on standard input and output
    Mcp(mcp::Args),
    /// List, search and delete saved conversations
    Store(store::Args),
    /// Show or reset the windows that the proxy has learnt from its providers
    Windows(commands::windows::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let matches = settings::without_empty_variables(Cli::command()).get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Command::Recall(recall::Args { reader, .. }) | Command::Mcp(mcp::Args { reader, .. }) =
        &mut cli.command
        && let Some((_, matches)) = matches.subcommand()
    {
        reader.drop_outranked_proxy(matches);
    }
    let outcome = match cli.command {
        Command::Compact(args) => compact::run(args).await,
        Command::Inspect(args) => commands::inspect::run(args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Run(args) => match run::run(args).await {
            Ok(code) => return code,
            Err(failure) => Err(failure),
        },
        Command::Status(args) => commands::status::run(args).await,
        Command::Recall(args) => recall::run(args).await,
        Command::Replay(args) => replay::run(args).await,
        Command::Report(args) => report::run(args).await,
        Command::Chat(args) => commands::chat::run(args).await,
        Command::Mcp(args) => mcp::run(args).await,
        Command::Store(args) => store::run(args).await,
        Command::Windows(args) => commands::windows::run(args).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::tell(format_args!("error: {failure}"));
            failure.exit_code()
        }
    }
}
