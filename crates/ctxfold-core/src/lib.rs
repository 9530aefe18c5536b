//! The decisions behind ctxfold: formats, counting, cuts, the ledger and
//! folds. It does no I/O, reads no clock and has no async, so the same input gives the same bytes.
//!
//! Depend on `ctxfold`, which re-exports what is meant for users. The rest of this crate's
//! interface serves ctxfold's own crates and may change in any release.

mod ahead;
mod breakdown;
mod budget;
mod clip;
mod content;
mod cut;
mod envelope;
mod error;
mod estimate;
mod flat;
mod fold;
mod format;
mod history;
mod identity;
mod inspection;
mod json;
mod ledger;
mod markdown;
mod marker;
mod message;
mod meter;
mod note;
mod pairing;
mod part;
mod plan;
pub mod recall;
pub mod replay;
mod reply;
mod request;
mod resent;
mod sendable;
mod signal;
mod stored;
mod summary;
mod text;
mod tool;
mod transcript;
mod trigger;
mod usage;
mod view;

pub use ahead::{summary_ahead, summary_request_tokens};
pub use breakdown::Breakdown;
pub use budget::{Budget, Threshold, window_after_overflow};
pub use cut::count_turns;
pub use error::Error;
pub use estimate::estimate_tokens;
pub use fold::{Fold, Summary};
pub use format::Format;
pub use history::History;
pub use identity::{MessageId, chain_ids, handle};
pub use inspection::{Inspection, Large, Tally};
pub use ledger::Kept;
pub use message::{Message, Role};
pub use meter::{Measurement, Meter, ViewSize, window_after_truncation};
pub use plan::{Folded, LedgerPlan, Outcome, SimplePlan, SummaryRole, Unchanged};
pub use reply::{Reply, Stop};
pub use request::{Memo, Noted, Outbound, Passed, Request};
pub use resent::Resent;
pub use summary::{Rejection, SummaryJob, SummaryOrder, SummaryRequest, accept_summary};
pub use tool::{ToolCall, ToolResult};
pub use transcript::{KimiEntry, RecordedPrompt, Transcript, decode_text};
pub use trigger::{LoopControl, should_auto_compact};
pub use usage::Usage;
