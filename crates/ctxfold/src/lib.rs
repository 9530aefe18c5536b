//! Context compaction for LLM agents.

#[cfg(feature = "http")]
mod http;
mod model;

pub use async_trait::async_trait;
pub use ctxfold_core::{Format, Message, Reply, Role, Stop, ToolCall, ToolResult, Usage};
#[cfg(feature = "http")]
pub use http::HttpModel;
pub use model::{Model, ModelError, OnText, Prompt, ToolSpec};

/// What ctxfold's other crates share with this one. It may change in any release.
#[doc(hidden)]
pub mod internal {
    /// The parts of the HTTP clients.
    #[cfg(feature = "http")]
    pub mod http {
        pub use crate::http::classify::{classify, classify_event};
        pub use crate::http::client::{client_builder, describe};
        pub use crate::http::url::{BaseUrl, display_url};
        pub use crate::http::usage::{UsageMeter, usage_of};
    }
}
