//! The flag that says which store to use.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use ctxfold::internal::postgres_place;
use ctxfold::{PostgresStore, SqliteStore, Store, StoreError};

use crate::failure::Failure;

#[derive(Clone, clap::Args)]
pub(crate) struct StoreFlag {
    /// The store: a file or a postgres:// URL [default: ctxfold/store.db in your data folder]
    #[arg(
        long,
        value_name = "PATH|URL",
        env = "CTXFOLD_STORE",
        hide_env_values = true,
        global = true
    )]
    store: Option<PathBuf>,
}

/// Where a store is. It is displayed without its password.
#[derive(Clone)]
pub(crate) enum Place {
    File(PathBuf),
    Postgres { url: String, shown: String },
}

impl StoreFlag {
    /// The store, which is created if it is missing.
    pub(crate) async fn open(&self) -> Result<Arc<dyn Store>, Failure> {
        Ok(self.place()?.open().await?)
    }

    /// The store if there is one, for commands that add nothing to it.
    pub(crate) async fn open_existing(&self) -> Result<Option<Arc<dyn Store>>, Failure> {
        match self.place()? {
            Place::File(path) => match path.try_exists().map_err(|why| Failure::at(&path, why))? {
                true => self.open().await.map(Some),
                false => Ok(None),
            },
            Place::Postgres { url, .. } => {
                Ok(PostgresStore::connect_existing(&url).await?.map(|store| Arc::new(store) as _))
            }
        }
    }

    /// What another command needs after its arguments to use the same store. A URL may hold a password.
    pub(crate) fn for_other_command(&self) -> Result<String, Failure> {
        let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
        Ok(match self.place()? {
            _ if self.store.as_deref().map(|path| path.as_os_str().to_owned())
                == std::env::var_os("CTXFOLD_STORE")
                || self.store.is_none() =>
            {
                String::new()
            }
            Place::File(path) => match std::path::absolute(&path).unwrap_or(path).to_string_lossy()
            {
                path if path.chars().all(is_plain) => format!(" --store {path}"),
                path => format!(" --store '{}'", path.replace('\'', r"'\''")),
            },
            Place::Postgres { .. } => " --store URL".into(),
        })
    }

    /// The store's file, and those that SQLite keeps beside it.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>, Failure> {
        let Place::File(path) = self.place()? else { return Ok(Vec::new()) };
        let path = path.canonicalize().unwrap_or(path).into_os_string();
        let with = |suffix: &str| OsString::from_iter([&*path, suffix.as_ref()]).into();
        Ok(["", "-wal", "-shm"].map(with).into())
    }

    pub(crate) fn place(&self) -> Result<Place, Failure> {
        let Some(path) = &self.store else { return Ok(Place::File(SqliteStore::default_path()?)) };
        let text = path.to_string_lossy();
        if !is_meant_for_a_database(&text) {
            return Ok(Place::File(path.clone()));
        }
        let shown = postgres_place(&text).map_err(|why| {
            let hint = if text.contains("://") {
                ""
            } else {
                ". Put ./ before a file's name that has a colon"
            };
            Failure::Usage(format!("{why}{hint}"))
        })?;
        Ok(Place::Postgres { url: text.into(), shown })
    }
}

/// Such text may hold a password, so it never becomes a file's name. A colon before the first slash
/// is a URL's, unless it ends a drive's letter.
fn is_meant_for_a_database(text: &str) -> bool {
    let start = text.split(['/', '\\']).next().unwrap_or(text);
    start.contains(':') && start.len() > 2
        || ["://", "postgres:", "postgresql:", "password="].iter().any(|sign| text.contains(sign))
}

impl Place {
    pub(crate) async fn open(self) -> Result<Arc<dyn Store>, StoreError> {
        Ok(match self {
            Self::File(path) => {
                // A locked file holds its opener for long. On a thread of its own, neither a deadline
                // nor the end of the program waits for that.
                let (send, opened) = tokio::sync::oneshot::channel();
                std::thread::spawn(move || send.send(SqliteStore::open(path)));
                Arc::new(opened.await.map_err(|why| StoreError::Other(why.to_string()))??)
            }
            Self::Postgres { url, .. } => Arc::new(PostgresStore::connect(&url).await?),
        })
    }

    /// A file beside the store or, if that is no file, beside the default one.
    pub(crate) fn beside(&self, name: &str) -> Result<PathBuf, Failure> {
        Ok(match self {
            Self::File(path) => path.with_file_name(name),
            Self::Postgres { .. } => SqliteStore::default_path()?.with_file_name(name),
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Postgres { shown, .. } => f.write_str(shown),
        }
    }
}
