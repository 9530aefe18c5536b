//! Settings that an agent is given in files, since other accounts can read its command line.

use std::ffi::OsString;

use tempfile::NamedTempFile;

use crate::failure::Failure;

/// Files that only this account can read, and that last until this is dropped.
#[derive(Default)]
pub(crate) struct PrivateFiles(Vec<NamedTempFile>);

impl PrivateFiles {
    /// Writes one whose name has this ending, and gives its path.
    pub(super) fn add(&mut self, ending: &str, text: &str) -> Result<OsString, Failure> {
        let write = || {
            let file = NamedTempFile::with_suffix(ending)?;
            std::fs::write(&file, text).map(|()| file)
        };
        let file = write()
            .map_err(|why| Failure::Failed(format!("cannot write the agent's settings: {why}")))?;
        let path = file.path().into();
        self.0.push(file);
        Ok(path)
    }
}
