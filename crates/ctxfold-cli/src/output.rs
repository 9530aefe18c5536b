//! Writing a result to a file: all of it or none, and never at the cost of the input.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use same_file::Handle;
use tempfile::NamedTempFile;

use crate::failure::Failure;
use crate::terminal::{Printable, print, tell};

/// Linux gives up on a chain of symbolic links at this length.
const MAX_LINKS: usize = 40;

/// Where a result goes. It is checked first, so that no model call is wasted on it.
pub(crate) struct Output<'a> {
    /// `None` is standard output.
    target: Option<&'a Path>,
    input: &'a Path,
    /// The input's length and time of change, from before it was read.
    input_was: Option<(u64, SystemTime)>,
    is_private: bool,
}

impl<'a> Output<'a> {
    pub(crate) fn new(target: Option<&'a Path>, input: &'a Path) -> Result<Self, Failure> {
        let target = target.filter(|target| *target != Path::new("-"));
        match target {
            Some(target) => check_writable(target).map_err(|cause| Failure::at(target, cause))?,
            None if is_input(Handle::stdout(), input) => {
                return Err(Failure::Usage(
                    "standard output is the input file: use -o to replace it".into(),
                ));
            }
            None => {}
        }
        Ok(Self { target, input, input_was: version_of(input), is_private: false })
    }

    /// Only its owner can read the file, whoever can read the one that it replaces.
    pub(crate) fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    pub(crate) fn replaces_input(&self) -> bool {
        // Opening a pipe to compare it would wait for its other end.
        let file = self.target.filter(|target| target.is_file());
        file.is_some_and(|file| is_input(Handle::from_path(file), self.input))
    }

    /// If the target is the input, the original is first copied beside it.
    pub(crate) fn write(&self, text: &str) -> Result<(), Failure> {
        let Some(target) = self.target else { return print(text) };
        write_file(text, target, self).map_err(|cause| Failure::at(target, cause))
    }
}

fn check_writable(target: &Path) -> io::Result<()> {
    let problem = match fs::metadata(target) {
        Ok(existing) if existing.is_dir() => "it is a folder".into(),
        Ok(existing) if existing.permissions().readonly() => "it is read-only".into(),
        Ok(existing) if !existing.is_file() => return Ok(()),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => match follow_links(target) {
            file if folder_of(&file).is_dir() => return draft_beside(&file).map(drop),
            file => format!("the folder {} does not exist", folder_of(&file).display()),
        },
    };
    Err(io::Error::other(problem))
}

fn write_file(text: &str, target: &Path, output: &Output) -> io::Result<()> {
    let Output { input, input_was, is_private, .. } = *output;
    let existing = fs::metadata(target).ok();
    // A device or a pipe must be written to, not replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        let mut device = File::options().write(true).open(target)?;
        return match device.is_terminal() {
            true => Printable(device).write_all(text.as_bytes()),
            false => device.write_all(text.as_bytes()),
        };
    }
    let target = follow_links(target);
    let mut draft = draft_beside(&target)?;
    draft.write_all(text.as_bytes())?;
    // A new file is private, as the draft is. One that the user made keeps the mode that it has.
    if let Some(existing) = existing.filter(|_| !is_private) {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.as_file().sync_all()?;
    if is_input(Handle::from_path(&target), input) {
        if fs::read(&target)? == text.as_bytes() {
            return Ok(());
        }
        let backup = back_up(&target)?;
        // Last of all, since whatever a program adds from here on would be lost with the old file.
        if input_was.is_some_and(|was| Some(was) != version_of(&target)) {
            fs::remove_file(backup)?;
            return Err(io::Error::other(
                "it changed while it was being compacted, so it was left as it is. Stop the program \
                 that writes it, or give -o another file",
            ));
        }
        tell(format_args!("The original is kept as {}.", backup.display()));
    }
    draft.persist(&target).map(drop).map_err(|failed| failed.error)
}

fn version_of(file: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(file).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// The file that `path` leads to, whether or not it exists yet.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MAX_LINKS + 1).last().unwrap_or_default()
}

fn is_input(output: io::Result<Handle>, input: &Path) -> bool {
    let input = match input == Path::new("-") {
        true => Handle::stdin(),
        false if input.is_file() => Handle::from_path(input),
        false => return false,
    };
    let (Ok(input), Ok(output)) = (input, output) else { return false };
    // A terminal is both input and output, and comes to no harm.
    input == output && input.as_file().metadata().is_ok_and(|metadata| metadata.is_file())
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    // The library's own error would name the temporary file.
    NamedTempFile::new_in(folder_of(target)).map_err(|error| io::Error::from(error.kind()))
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
