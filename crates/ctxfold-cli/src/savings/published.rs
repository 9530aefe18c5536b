//! How `status` learns of the proxies that are running. Each keeps its savings in a file beside the store,
//! and holds a lock on another, which the system takes away if it dies.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxfold::internal::open_private;
use tempfile::NamedTempFile;
use tokio::task::JoinHandle;

use super::Savings;
use crate::failure::Failure;
use crate::owner::random_hex;
use crate::store_flag::Place;

/// It gives the programs under a `run` the path of that run's file.
pub(crate) const VARIABLE: &str = "CTXFOLD_STATUS";
const FOLDER: &str = "running";
const INTERVAL: Duration = Duration::from_millis(250);

/// This process's file, which is kept up until this is dropped.
pub(crate) struct Published {
    pub(crate) path: PathBuf,
    writer: JoinHandle<()>,
    _lock: File,
}

impl Published {
    /// `None` if the folder cannot be written, which must not stop a proxy.
    pub(crate) fn start(
        store: &Place,
        savings: impl Fn() -> Savings + Send + 'static,
    ) -> Option<Self> {
        let folder = std::path::absolute(store.beside(FOLDER).ok()?).ok()?;
        let path = folder.join(format!("{}.json", random_hex()));
        let lock = open_private(
            File::options().write(true).create_new(true),
            &path.with_extension("lock"),
        )
        .ok()?;
        lock.lock().ok()?;
        let (mut last, own) = (savings(), path.clone());
        write(&path, &last).ok()?;
        let writer = tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                let now = savings();
                if now != last && write(&own, &now).is_ok() {
                    last = now;
                }
            }
        });
        Some(Self { path, writer, _lock: lock })
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        self.writer.abort();
        remove(&self.path);
        // It stays if another proxy has its files there.
        self.path.parent().map(fs::remove_dir);
    }
}

/// The savings of all that run on this store or, if this process is under one of them, of that one.
pub(crate) fn running(store: &Place) -> Result<Vec<Savings>, Failure> {
    let folder = store.beside(FOLDER)?;
    let is_here = |path: &PathBuf| path.file_name().is_some_and(|name| folder.join(name).exists());
    if let Some(own) =
        std::env::var_os(VARIABLE).map(PathBuf::from).filter(is_here).and_then(|path| read(&path))
    {
        return Ok(vec![own]);
    }
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(
        entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|end| end == "json")),
    );
    paths.sort();
    let (live, dead): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| is_held(path));
    dead.iter().for_each(|path| remove(path));
    Ok(live.iter().filter_map(|path| read(path)).collect())
}

fn is_held(path: &Path) -> bool {
    File::open(path.with_extension("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

fn read(path: &Path) -> Option<Savings> {
    serde_json::from_slice(&fs::read(path).ok().filter(|_| is_held(path))?).ok()
}

/// A reader sees the old file or the new one, and never half of it.
fn write(path: &Path, savings: &Savings) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(&serde_json::to_vec(savings)?)?;
    draft.persist(path).map(drop).map_err(Into::into)
}

fn remove(path: &Path) {
    let _ = (fs::remove_file(path), fs::remove_file(path.with_extension("lock")));
}
