//! The `ctxfold` binary, run as its users run it.

mod chat;
mod claude_code;
mod codex;
mod compact;
mod corpus;
mod folder;
#[cfg(unix)]
mod forget;
mod formats;
mod inspect;
mod install;
mod logs;
mod mcp;
mod output;
mod plugin;
mod recall;
mod replay;
mod report;
#[cfg(unix)]
mod run;
#[cfg(unix)]
mod run_agents;
#[cfg(unix)]
mod run_destinations;
#[cfg(unix)]
mod run_gemini;
#[cfg(unix)]
mod run_recall;
mod saved_files;
#[cfg(unix)]
mod savings;
#[cfg(unix)]
mod serve;
#[cfg(unix)]
mod serving;
#[cfg(unix)]
mod sessions;
mod settings;
mod store;
mod support;
mod unreadable;
mod workplace;
