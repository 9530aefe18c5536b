//! Context compaction for LLM agents: keep a conversation inside the model's window for as long as
//! it runs.
//!
//! ```
//! use ctxfold::{CompactOptions, Compactor, Format, History, Message};
//!
//! # #[tokio::main] async fn main() -> Result<(), ctxfold::Error> {
//! let compactor = Compactor::default();
//! let options = CompactOptions::new(compactor.budget(4_000, Some(500))?);
//! let mut history = History::new(Format::Chat);
//!
//! for turn in 0..500 {
//!     history.push(Message::user(Format::Chat, &format!("What about order {turn}?")))?;
//!     compactor.compact_if_due(&mut history, &options).await?;
//!     assert!(history.tokens() + 500 <= 4_000);
//!     // Send `history.view()` to the model, and push its reply.
//!     history.push(Message::assistant(Format::Chat, "It has shipped."))?;
//! }
//! # Ok(()) }
//! ```

mod agent;
mod compactor;
mod config;
mod context;
mod driver;
mod error;
#[cfg(feature = "http")]
mod http;
mod model;
#[cfg(all(feature = "sqlite", feature = "tracker"))]
mod plugin;
mod prices;
#[cfg(feature = "sqlite")]
mod private_files;
mod recall;
mod receipt;
mod replay;
mod report;
pub mod store;
mod strategy;
#[cfg(any(feature = "http", feature = "postgres"))]
mod tls;
#[cfg(feature = "tracker")]
mod tracker;
#[cfg(all(feature = "sqlite", feature = "tracker"))]
mod views;

pub use agent::{Agent, Event, Tool, ToolError, Turn, tool_fn};
pub use async_trait::async_trait;
pub use compactor::Compactor;
pub use config::{CompactionConfig, Config, ModelChoice, Strategy};
pub use context::Context;
pub use ctxfold_core::{
    Budget, Error as EngineError, Fold, Format, History, Kept, LoopControl, Measurement, Message,
    Meter, ModelError, OnText, Prompt, Reason, Rejection, Reply, Role, Stop, Summary, SummaryRole,
    Threshold, ToolCall, ToolResult, ToolSpec, Transcript, Unchanged, Usage, estimate_tokens,
    should_auto_compact,
};
pub use error::Error;
#[cfg(feature = "http")]
pub use http::HttpModel;
pub use model::Model;
pub use recall::{Recall, RecallRequest};
pub use receipt::{Receipt, SummarySource};
#[cfg(feature = "postgres")]
pub use store::PostgresStore;
#[cfg(feature = "sqlite")]
pub use store::SqliteStore;
pub use store::{MemoryStore, Store, StoreError};
pub use strategy::{
    CompactOptions, Compaction, CompactionResult, LedgerCompaction, Progress, SimpleCompaction,
};

/// What ctxfold's other crates share with this one. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use ctxfold_core::analysis::inspection::{Inspection, Large, Tally};
    pub use ctxfold_core::recall::{Query, Search, hits_page, readable};
    pub use ctxfold_core::session::USUAL_SUMMARY_TOKENS;
    pub use ctxfold_core::wire::{client_for, usage_of};
    pub use ctxfold_core::{
        Breakdown, Export, Found, HistoryParts, Machine, NewSession, Prices, RecordedPrompt,
        SessionStart, count_turns, decode_text, export_of, sessions_in,
    };

    pub use crate::config::age::{AGE_UNITS, Retention, parse_age};
    pub use crate::driver::{FrontEnd, StepEnd, When, compact_once, run_step};
    #[cfg(all(feature = "sqlite", feature = "tracker"))]
    pub use crate::plugin::{PluginReply, PluginRequest};
    pub use crate::prices::{OwnPrices, PRICE_LIST_DATE, Price};
    #[cfg(feature = "sqlite")]
    pub use crate::private_files::{open_private, tighten};
    pub use crate::receipt::grouped;
    pub use crate::replay::{Comparison, Payoff, Recording, Replay, Subject};
    pub use crate::report::Report;
    pub use crate::store::overview::{Origin, Overview, overview};
    #[cfg(feature = "postgres")]
    pub use crate::store::postgres::postgres_place;
    pub use crate::store::upkeep::{Forgotten, forget, forget_caller};
    pub use crate::strategy::summarise::{Summarised, summarise};
    #[cfg(feature = "tracker")]
    pub use crate::tracker::*;
    #[cfg(all(feature = "sqlite", feature = "tracker"))]
    pub use crate::views::Views;

    /// The parts of the HTTP clients.
    #[cfg(feature = "http")]
    pub mod http {
        pub use crate::http::client::{client_builder, describe};
        pub use crate::http::secrets::{classify, classify_event};
        pub use crate::http::url::{BaseUrl, display_url, for_streams};
    }
}
