//! Why a call of the library can fail.

use ctxfold_core::Rejection;

use crate::{EngineError, ModelError, StoreError};

/// An error of the library. Whatever failed, the conversation is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is unreadable, a setting is out of range, or no fold can fit.
    #[error(transparent)]
    Engine(#[from] EngineError),

    /// A model gave no reply.
    #[error(transparent)]
    Model(#[from] ModelError),

    /// A model's reply was no summary.
    #[error(transparent)]
    Summary(#[from] Rejection),

    /// The strategy needs a model, and was given none.
    #[error("the simple strategy needs a model to write its summary")]
    NoModel,

    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),

    /// No such conversation, handle, checkpoint or message exists.
    #[error("{0}")]
    NotFound(String),

    /// An agent's turn made as many model calls as it may. What it did so far is in its context.
    #[error("the turn was stopped after {0} steps (max_steps_per_turn)")]
    MaxSteps(usize),

    /// The configuration is wrong.
    #[error("{0}")]
    Config(String),
}
