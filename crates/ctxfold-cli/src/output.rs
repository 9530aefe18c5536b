//! Writing a result to a file: all of it or none, and never at the cost of the input.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::NamedTempFile;

use crate::failure::Failure;
use crate::terminal::{print, tell};

/// Writes `text` to `target`, or to standard output. If `target` is the `input`, the original is
/// first copied beside it.
pub(crate) fn write(text: &str, target: Option<&Path>, input: &Path) -> Result<(), Failure> {
    match target.filter(|target| *target != Path::new("-")) {
        None => print(text),
        Some(target) => write_file(text, target, input).map_err(|cause| Failure::at(target, cause)),
    }
}

fn write_file(text: &str, target: &Path, input: &Path) -> io::Result<()> {
    let existing = fs::metadata(target).ok();
    // A device or a pipe must be written to, not replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return File::options().write(true).open(target)?.write_all(text.as_bytes());
    }
    let target = fs::canonicalize(target).unwrap_or_else(|_| target.to_owned());
    let mut draft = draft_beside(&target)?;
    draft.write_all(text.as_bytes())?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
        if is_input(&target, input) {
            if fs::read(&target)? == text.as_bytes() {
                return Ok(());
            }
            tell(format_args!("The original is kept as {}.", back_up(&target)?.display()));
        }
    }
    draft.as_file().sync_all()?;
    draft.persist(&target).map(drop).map_err(|failed| failed.error)
}

fn is_input(target: &Path, input: &Path) -> bool {
    let input = match input == Path::new("-") {
        true => Handle::stdin(),
        false if input.is_file() => Handle::from_path(input),
        false => return false,
    };
    input.is_ok_and(|input| Handle::from_path(target).is_ok_and(|target| target == input))
}

fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder =
        target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The library's own error would name the temporary file.
    NamedTempFile::new_in(folder).map_err(|error| io::Error::from(error.kind()))
}

/// Copies `original` to the first free name of `FILE.orig`, `FILE.orig.2` and so on.
fn back_up(original: &Path) -> io::Result<PathBuf> {
    let mut copy = draft_beside(original)?;
    io::copy(&mut File::open(original)?, &mut copy)?;
    copy.as_file().sync_all()?;
    let mut attempt = 1;
    loop {
        let mut name = original.as_os_str().to_owned();
        name.push(if attempt == 1 { ".orig".into() } else { format!(".orig.{attempt}") });
        match copy.persist_noclobber(&name) {
            Ok(_) => return Ok(name.into()),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => copy = taken.file,
            Err(failed) => return Err(failed.error),
        }
        attempt += 1;
    }
}
