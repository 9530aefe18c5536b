//! ctxfold's proxy. An agent resends its whole history, and the provider gets the view.
//!
//! Use it through `ctxfold serve`. This crate's interface serves that command, and may change in
//! any release.

mod accounting;
mod billing;
mod body;
mod buffers;
mod caller;
mod connections;
mod exchange;
mod fold_lease;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gate;
mod in_flight;
mod learnt_windows;
mod metrics;
mod models;
mod origin;
mod own_compaction;
mod recall;
mod refusal;
mod reply;
mod routes;
mod server;
mod settings;
mod shadow;
mod state;
mod step;
mod summaries;
mod summary_task;
mod tally;
mod two_upstreams;
mod upkeep;
mod upstream;
mod usage_filter;
mod verdicts;

pub use axum::http::HeaderMap;
pub use billing::{StepSize, Tokens};
pub use caller::caller_id;
pub use learnt_windows::{StoredWindow, learnt_windows, reset_windows};
pub use recall::RemoteRecall;
pub use server::Proxy;
pub use settings::{KnownAgent, OpenStore, Owner, Settings};
pub use tally::{Calls, ModelTally, Tally};
