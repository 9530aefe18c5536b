//! How a command can fail, and the exit code for it.

use std::fmt::Display;
use std::path::Path;

use ctxfold::{EngineError, Error, StoreError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The flags or the configuration cannot work.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    pub(crate) fn at(path: &Path, cause: impl Display) -> Self {
        let name = if path == Path::new("-") {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        Self::Failed(format!("{name}: {cause}"))
    }

    pub(crate) fn exit_code(&self) -> u8 {
        if matches!(self, Self::Usage(_)) { 2 } else { 1 }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::NoModel => Self::Usage(format!(
                "{error}: name one with --model and --base-url, or in --config"
            )),
            Error::Config(_) | Error::Engine(EngineError::Setting(_)) => {
                Self::Usage(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}
