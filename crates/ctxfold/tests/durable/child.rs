//! Running one of this binary's ignored tests as another process.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const FOLDER: &str = "CTXFOLD_TEST_FOLDER";

/// A command that runs `test` on `folder`, through the programs in `wrapper` if there are any.
pub(crate) fn command(wrapper: &[&str], test: &str, folder: &Path) -> Command {
    let mut words = wrapper.iter().map(PathBuf::from).chain([std::env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args([test, "--exact", "--ignored", "--nocapture"]);
    command.env(FOLDER, folder).stdout(Stdio::piped());
    command
}

/// The folder that the parent gave, if this is a child.
pub(crate) fn folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(Into::into)
}
