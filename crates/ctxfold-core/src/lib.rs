//! The decisions behind ctxfold. This crate does no I/O, reads no clock and has no async, so the same
//! input gives the same bytes.
//!
//! Depend on `ctxfold`, which re-exports what is meant for users. The rest of this crate's
//! interface serves ctxfold's own crates and may change in any release.

// Each module imports only from those above it, which `.ci/check_imports.py` checks. The blank lines
// keep rustfmt from sorting them.
mod error;

mod cache;

mod json;

mod text;

pub mod wire;

mod conversation;

mod count;

mod ledger;

mod fold;

pub mod recall;

pub mod session;

mod transcript;

pub mod analysis;

pub use cache::Cache;
pub use conversation::*;
pub use count::*;
pub use error::Error;
pub use fold::*;
pub use ledger::Kept;
pub use text::estimate_tokens;
pub use transcript::{
    Calibration, Changes, Export, Found, Handed, Host, KimiEntry, LoggedRequest, LoggedSession,
    Machine, NewSession, RecordedPrompt, Resumable, SessionStart, Transcript, decode_text,
    export_of, sessions_in,
};
pub use wire::{
    Format, Message, ModelError, OnText, Prompt, Reply, Role, Stop, ToolCall, ToolResult, ToolSpec,
    Usage,
};
