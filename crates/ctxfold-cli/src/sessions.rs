//! The sessions that were held in a folder: ours in the store, and those in the agents' own logs.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ctxfold::Store;
use ctxfold::internal::{Found, overview, sessions_in};

use crate::failure::Failure;
use crate::machine::ThisMachine;

/// Where a session is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Session {
    Stored {
        handle: String,
    },
    /// A file, or the name of a session that its agent exports.
    Log(PathBuf),
}

/// Those of `folder`, the one that was used last first.
pub(crate) async fn held_in(
    folder: &Path,
    store: Option<&dyn Store>,
) -> Result<Vec<Session>, Failure> {
    let folder = folder.canonicalize().map_err(|why| Failure::at(folder, why))?;
    let dated = |found| match found {
        Found::File(log) => Some((changed(&log)?, Session::Log(log))),
        Found::Exported { name, updated } => Some((updated, Session::Log(name.into()))),
    };
    let mut all = Vec::from_iter(sessions_in(&folder, &ThisMachine).into_iter().filter_map(dated));
    if let Some(store) = store {
        let here = overview(store)
            .await?
            .into_iter()
            .filter(|one| one.origin.folder.as_deref() == folder.to_str());
        all.extend(
            here.map(|one| (one.listing.updated, Session::Stored { handle: one.listing.name })),
        );
    }
    all.sort();
    Ok(all.into_iter().rev().map(|(_, session)| session).collect())
}

/// When a file was last written to, unless it is empty.
pub(crate) fn changed(file: &Path) -> Option<SystemTime> {
    file.metadata().ok().filter(|found| found.len() > 0)?.modified().ok()
}
