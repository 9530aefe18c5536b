//! Why a call of the library can fail.

use ctxfold_core::Rejection;

use crate::{EngineError, ModelError};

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

    /// The configuration is wrong.
    #[error("{0}")]
    Config(String),
}
