//! The decisions behind ctxfold.
#![allow(dead_code)]

mod content;
mod error;
mod estimate;
mod format;
mod json;
mod marker;
mod message;
mod part;
mod reply;
mod text;
mod tool;
mod usage;

pub use error::Error;
pub use estimate::estimate_tokens;
pub use format::Format;
pub use message::{Message, Role};
pub use reply::{Reply, Stop};
pub use tool::{ToolCall, ToolResult};
pub use usage::Usage;
