//! Failures that do not yet name the database.

use std::error::Error;

use deadpool_postgres::PoolError;
use tokio_postgres::error::SqlState;

use crate::StoreError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{}", describe(.0))]
    Postgres(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Damaged(&'static str),
    #[error("version {found}")]
    Newer { found: u32, known: u32 },
    #[error("it is not the store that was opened, since its secret differs: restart ctxfold")]
    Replaced,
    #[error("no connection was made in time")]
    NoConnection,
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            _ => Self::NoConnection,
        }
    }
}

impl Fault {
    /// Whether another writer got in the way, so that the same transaction may now succeed.
    pub(super) fn is_race(&self) -> bool {
        let races = [
            SqlState::UNIQUE_VIOLATION,
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::T_R_SERIALIZATION_FAILURE,
        ];
        self.code().is_some_and(|code| races.contains(code))
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)
    }

    pub(super) fn at(self, place: &str) -> StoreError {
        let is_damage = matches!(
            self.code(),
            Some(
                &SqlState::DATA_CORRUPTED
                    | &SqlState::INDEX_CORRUPTED
                    | &SqlState::UNDEFINED_TABLE
                    | &SqlState::UNDEFINED_COLUMN
            )
        );
        match self {
            Self::Store(error) => error,
            Self::Newer { found, known } => StoreError::Newer { place: place.into(), found, known },
            _ if self.code() == Some(&SqlState::DISK_FULL) => StoreError::Full(place.into()),
            _ if is_damage || matches!(self, Self::Damaged(_)) => StoreError::Damaged(format!(
                "{place} is damaged or not a ctxfold store, and was left as it is: {self}"
            )),
            _ => StoreError::Other(format!("{place}: {self}{}", self.advice())),
        }
    }

    fn advice(&self) -> &'static str {
        let text = self.to_string();
        if self.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
            ". The role must own the schema `ctxfold`, or be able to create it"
        } else if text.contains("UnknownIssuer") {
            ". Give the certificate that signed the server's as sslrootcert"
        } else if text.contains("does not support TLS") {
            ". To send the password and the conversations unencrypted, add sslmode=disable"
        } else if text.contains("password missing") {
            ". Put it in the URL or in PGPASSWORD"
        } else {
            ""
        }
    }

    fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Postgres(error) => error.code(),
            _ => None,
        }
    }
}

/// An error with its causes. The server's details are left out, since they quote stored values.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().into();
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
