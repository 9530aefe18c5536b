//! The `ctxfold` binary, run as its users run it.

mod chat;
mod claude_code;
mod codex;
mod compact;
mod corpus;
mod folder;
mod formats;
mod inspect;
mod mcp;
mod output;
mod recall;
mod replay;
mod report;
#[cfg(unix)]
mod run;
#[cfg(unix)]
mod run_agents;
mod saved_files;
#[cfg(unix)]
mod serve;
#[cfg(unix)]
mod serving;
mod settings;
mod store;
mod support;
mod unreadable;
mod workplace;
