//! Context compaction for LLM agents.

mod model;

pub use async_trait::async_trait;
pub use ctxfold_core::{Format, Message, Reply, Role, Stop, ToolCall, ToolResult, Usage};
pub use model::{Model, ModelError, OnText, Prompt, ToolSpec};
