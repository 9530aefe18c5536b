//! The `ctxfold` command. It is a library so that the Python package can hold it too.

mod agents;
mod chat;
mod commands;
mod failure;
mod folder;
mod input;
mod inspect;
mod logging;
mod machine;
mod new_session;
mod output;
mod owner;
mod page;
mod plugins;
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

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{compact, install, mcp, recall, replay, report, run, serve, store};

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
    /// Put ctxfold inside an agent, as a plugin that needs no proxy
    Install(install::Args),
    /// Take that plugin out again
    Uninstall(install::Args),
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
    /// Answer one JSON request of a plugin's, from standard input
    Plugin(commands::plugin::Args),
    /// List, search and delete saved conversations
    Store(store::Args),
    /// Show or reset the windows that the proxy has learnt from its providers
    Windows(commands::windows::Args),
}

/// Runs the command with `arguments`, of which the first is its name, and gives its exit code. Agents
/// are told to start it again as `program`.
#[tokio::main]
pub async fn execute(arguments: Vec<OsString>, program: Option<PathBuf>) -> u8 {
    let matches = settings::without_empty_variables(Cli::command()).get_matches_from(arguments);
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
        Command::Run(args) => match run::run(args, program.as_deref()).await {
            Ok(code) => return code,
            Err(failure) => Err(failure),
        },
        Command::Install(args) => install::install(&args, program.as_deref()),
        Command::Uninstall(args) => install::uninstall(&args),
        Command::Plugin(args) => commands::plugin::run(args).await,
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
        Ok(()) => 0,
        Err(failure) => {
            terminal::tell(format_args!("error: {failure}"));
            failure.exit_code()
        }
    }
}
