//! The flag that says which store to use.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use ctxfold::{SqliteStore, Store};

use crate::failure::Failure;

#[derive(Clone, clap::Args)]
pub(crate) struct StoreFlag {
    /// The store's file [default: ctxfold/store.db in your data folder]
    #[arg(long, value_name = "PATH", env = "CTXFOLD_STORE", hide_env_values = true, global = true)]
    store: Option<PathBuf>,
}

impl StoreFlag {
    /// The store, which is created if it is missing.
    pub(crate) async fn open(&self) -> Result<Arc<dyn Store>, Failure> {
        Ok(Arc::new(SqliteStore::open(self.path()?)?))
    }

    /// The store if there is one, for commands that add nothing to it.
    pub(crate) async fn open_existing(&self) -> Result<Option<Arc<dyn Store>>, Failure> {
        let path = self.path()?;
        match path.try_exists().map_err(|cause| Failure::at(&path, cause))? {
            true => self.open().await.map(Some),
            false => Ok(None),
        }
    }

    /// The store's file, and those that SQLite keeps beside it.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>, Failure> {
        let path = self.path()?;
        let path = path.canonicalize().unwrap_or(path).into_os_string();
        let with = |suffix: &str| OsString::from_iter([&*path, suffix.as_ref()]).into();
        Ok(["", "-wal", "-shm"].map(with).into())
    }

    pub(crate) fn path(&self) -> Result<PathBuf, Failure> {
        match &self.store {
            // A URL may hold a password, so it is not repeated.
            Some(path) if path.to_string_lossy().contains("://") => Err(Failure::Usage(
                "the store must be a file's path: URLs, such as PostgreSQL's, are not supported"
                    .into(),
            )),
            Some(path) => Ok(path.clone()),
            None => Ok(SqliteStore::default_path()?),
        }
    }
}
