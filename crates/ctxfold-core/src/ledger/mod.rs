//! The ledger: facts that code copies from the history, exactly, with no model.
//!
//! [`Index`] reads messages one at a time into a bounded state. [`write`] turns that state into
//! text within a budget.

mod action;
mod attached;
mod command;
mod doubt;
mod excerpt;
mod files;
mod index;
mod inherited;
mod names;
mod of_history;
mod output;
mod oversized;
mod patch;
mod rank;
mod record;
mod script;
mod seen;
mod selection;
mod shell;
mod steps;
mod todo;
mod voice;
mod words;
mod write;

pub(crate) use action::files_read;
pub(crate) use index::Index;
pub(crate) use record::bare_line;
pub(crate) use seen::Seen;
pub(crate) use voice::call_in_text;
pub(crate) use words::WordRoom;
pub use write::Kept;
pub(crate) use write::write;
