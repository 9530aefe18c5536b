//! The model behind a summary or an agent.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use ctxfold_core::{Format, ModelError, OnText, Prompt, Reply};

/// A language model. Implement it to use one that ctxfold has no client for.
#[async_trait]
pub trait Model: Send + Sync {
    /// Its name, for receipts.
    fn name(&self) -> &str;

    /// The format of the messages that it takes and gives.
    fn format(&self) -> Format {
        Format::Chat
    }

    /// Its context window in tokens, if that can be known.
    async fn window(&self) -> Option<usize> {
        None
    }

    /// Whether it repeats failed calls itself, as often as [`Prompt::max_retries`] says. If not, an
    /// agent repeats them.
    fn retries(&self) -> bool {
        false
    }

    /// Answers a request, passing the reply's text to `on_text` on the way.
    async fn complete(&self, request: &Prompt, on_text: OnText<'_>) -> Result<Reply, ModelError>;
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        M::name(self)
    }

    fn format(&self) -> Format {
        M::format(self)
    }

    async fn window(&self) -> Option<usize> {
        M::window(self).await
    }

    fn retries(&self) -> bool {
        M::retries(self)
    }

    async fn complete(&self, request: &Prompt, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        M::complete(self, request, on_text).await
    }
}

/// One pause for each retry. Jitter adds up to as much again, so they run from about half a second
/// to 8 s, like those of the providers' own SDKs.
pub(crate) fn retry_pauses(retries: usize) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(300))
        .with_max_delay(Duration::from_secs(4))
        .with_max_times(retries)
        .with_jitter()
        .build()
}
