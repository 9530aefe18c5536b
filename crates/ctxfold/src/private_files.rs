//! Files and folders that only their owner can read. On Windows they inherit their folder's rights.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::path::Path;

/// Opens `path`. If that creates the file or its folders, they are private from the start.
pub fn open_private(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        options.mode(0o600);
    }
    folders.recursive(true).create(path.parent().unwrap_or(Path::new("")))?;
    options.open(path)
}

/// Takes away what anyone but the owner may do with a file or folder. A device is left as it is,
/// and so is what is missing, another user's, or on a read-only disk.
#[cfg(unix)]
pub fn tighten(path: &Path) -> io::Result<()> {
    use std::io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem};
    use std::os::unix::fs::PermissionsExt;
    let tightened = path.metadata().and_then(|found| match found.permissions().mode() {
        mode if mode & 0o077 == 0 || !found.is_file() && !found.is_dir() => Ok(()),
        mode => std::fs::set_permissions(path, PermissionsExt::from_mode(mode & 0o700)),
    });
    match tightened {
        Err(why) if matches!(why.kind(), NotFound | PermissionDenied | ReadOnlyFilesystem) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// There are no modes to change here.
#[cfg(not(unix))]
pub fn tighten(_path: &Path) -> io::Result<()> {
    Ok(())
}
