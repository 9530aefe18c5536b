//! The ledger: facts that code copies from the history, exactly, with no model.
//!
//! It is made in four stages. `observe` holds who said what and which call got which result. `infer`
//! adds outcomes and effects, which are unknown unless something proves them. [`Index`] runs those
//! two on each message as it arrives. At a fold, `select` spends the budget, and `render` writes out
//! what was selected.

mod index;
mod infer;
mod observe;
mod of_history;
mod render;
mod select;

pub(crate) use index::Index;
pub(crate) use infer::action::files_read;
pub(crate) use infer::speaker::{call_in_text, may_be_output};
pub(crate) use observe::record::bare_line;
pub use select::Kept;
pub(crate) use select::ledger;
pub(crate) use select::seen::Seen;
pub(crate) use select::words::WordRoom;
