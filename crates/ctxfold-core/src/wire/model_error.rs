//! Why a model gave no reply.

use std::time::Duration;

/// A failed model call, after any retries.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The prompt is too long for the model.
    #[error("the prompt does not fit the model's window: {message}")]
    #[non_exhaustive]
    Overflow {
        /// The window, if the provider named it.
        window: Option<usize>,
        /// The provider's words.
        message: String,
        /// What shows that it is one.
        #[doc(hidden)]
        sign: OverflowSign,
    },

    /// The provider refused signed reasoning, since what came before it has changed.
    #[error("the provider refused earlier reasoning: {0}")]
    Signature(String),

    /// The provider answered with any other error.
    #[error("the provider answered {status}: {message}")]
    #[non_exhaustive]
    Provider {
        /// The HTTP status; 200 for an error inside a stream.
        status: u16,
        /// The provider's words.
        message: String,
    },

    /// No whole reply came within the deadline.
    #[error("the model did not answer within {} s", .0.as_secs_f32())]
    Timeout(Duration),

    /// The connection failed, the reply was unreadable, or a model of your own failed.
    #[error("{0}")]
    Other(String),
}

/// What shows that a request was too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverflowSign {
    /// The provider said so.
    Words,
    /// It said that there are too many images or pages, which says nothing of its window.
    TooMuchMedia,
    /// Only its status suggests it, so it may be some other error.
    Status,
    /// It answered, but its usage shows that it read only part of the prompt.
    Truncation,
}

impl ModelError {
    /// An overflow, on which ctxfold sends less and tries again.
    pub fn overflow(window: Option<usize>, message: impl Into<String>) -> Self {
        Self::Overflow { window, message: message.into(), sign: OverflowSign::Words }
    }

    /// Any other answer from the provider. Its HTTP status decides whether it is worth a retry.
    pub fn provider(status: u16, message: impl Into<String>) -> Self {
        Self::Provider { status, message: message.into() }
    }
}
