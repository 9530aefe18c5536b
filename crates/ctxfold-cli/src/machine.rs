//! The files, variables and programs that the log formats ask about.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ctxfold::Transcript;
use ctxfold::internal::{Export, Machine};
use serde_json::value::RawValue;
use walkdir::WalkDir;

use crate::terminal::tell;

/// Codex's first line holds its instructions too.
const FIRST_VALUE_BYTES: u64 = 1 << 20;
/// An export takes a few seconds, most of them to start the agent.
const EXPORT_TIME: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

pub(crate) struct ThisMachine;

impl Machine for ThisMachine {
    fn home(&self) -> PathBuf {
        std::env::home_dir().unwrap_or_default()
    }

    fn variable(&self, name: &str) -> Option<PathBuf> {
        std::env::var_os(name).filter(|path| !path.is_empty()).map(Into::into)
    }

    fn within(&self, folder: &Path, depth: usize) -> Vec<PathBuf> {
        let entries = WalkDir::new(folder).min_depth(1).max_depth(depth).into_iter();
        entries.flatten().map(|entry| entry.into_path()).collect()
    }

    fn first_value(&self, file: &Path) -> Option<String> {
        // Opening a pipe would wait for its other end.
        let start = file.is_file().then(|| File::open(file))?.ok()?.take(FIRST_VALUE_BYTES);
        let values = serde_json::Deserializer::from_reader(BufReader::new(start));
        Some(values.into_iter::<Box<RawValue>>().next()?.ok()?.get().into())
    }

    fn output(&self, command: &Export, folder: &Path) -> Option<String> {
        match run_export(command, folder) {
            Ok(bytes) => String::from_utf8(bytes).ok(),
            // The agent has been uninstalled.
            Err(why) if why.kind() == ErrorKind::NotFound => None,
            Err(why) => {
                tell(format_args!("warning: {}'s sessions are left out: {why}", command.program));
                None
            }
        }
    }
}

/// What the command prints. It prints to a file, since a program that exits at once can cut a pipe short.
pub(crate) fn run_export(export: &Export, folder: &Path) -> io::Result<Vec<u8>> {
    let failure = |kind, what: &dyn std::fmt::Display| {
        io::Error::new(kind, format!("`{} {}` {what}", export.program, export.arguments.join(" ")))
    };
    let (out, err) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = Command::new(export.program)
        .args(&export.arguments)
        .envs(export.variables.iter().copied())
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(out.try_clone()?)
        .stderr(err.try_clone()?)
        .spawn()
        .map_err(|why| failure(why.kind(), &format_args!("cannot be started: {why}")))?;
    let deadline = Instant::now() + EXPORT_TIME;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => std::thread::sleep(POLL),
            None => {
                child.kill().and_then(|()| child.wait())?;
                return Err(failure(ErrorKind::TimedOut, &"did not end within a minute"));
            }
        }
    };
    if !status.success() {
        let said = String::from_utf8_lossy(&written_to(err)?).into_owned();
        let said = console::strip_ansi_codes(said.trim().lines().last().unwrap_or_default());
        return Err(failure(ErrorKind::Other, &format_args!("failed ({status}): {said}")));
    }
    written_to(out)
}

fn written_to(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(Transcript::MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
