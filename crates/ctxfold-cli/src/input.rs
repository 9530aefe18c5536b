//! Reading a transcript from a file, from standard input or from the agent that keeps it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ctxfold::Transcript;
use ctxfold::internal::Export;
use same_file::Handle;

use crate::failure::Failure;
use crate::machine::run_export;
use crate::terminal::tell;

pub(crate) fn read_transcript(path: &Path) -> Result<Transcript, Failure> {
    parse_file(path).inspect(|transcript| warn(path, transcript))
}

/// The session called `name`, which an agent prints.
pub(crate) fn read_exported(name: &Path, export: &Export) -> Result<Transcript, Failure> {
    let bytes = run_export(export, Path::new(".")).map_err(|cause| Failure::at(name, cause))?;
    let transcript = Transcript::parse(bytes).map_err(|cause| Failure::at(name, cause))?;
    warn(name, &transcript);
    Ok(transcript)
}

fn warn(name: &Path, transcript: &Transcript) {
    for warning in transcript.warnings() {
        tell(format_args!("warning: {}", Failure::at(name, warning)));
    }
}

/// [`read_transcript`], without its warnings.
pub(crate) fn parse_file(path: &Path) -> Result<Transcript, Failure> {
    Transcript::parse(read_bytes(path)?).map_err(|cause| Failure::at(path, cause))
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, Failure> {
    read_bounded(path).map_err(|cause| Failure::at(path, cause))
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other("it is larger than the limit of 1 GiB");
    let (source, size): (Box<dyn Read>, u64) = if path == Path::new("-") {
        // It has a size when it is redirected from a file.
        let size = Handle::stdin().and_then(|stdin| stdin.as_file().metadata());
        (Box::new(io::stdin()), size.map_or(0, |metadata| metadata.len()))
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    if size > Transcript::MAX_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    source.take(Transcript::MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > Transcript::MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}
