//! A new session that starts from a fold, for the agent itself to resume. The fold is made as the
//! agent's plugin would have it made, so that the plugin can go on from it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::file::File;
use super::formats::FORMATS;
use super::sessions::{Machine, hex};
use super::{Host, Transcript, values};
use crate::conversation::History;
use crate::error::Error;
use crate::json::quote;

/// How to write one agent's sessions.
pub(super) trait Resume {
    fn host(&self) -> Host;

    /// The folder that the session was held in.
    fn folder(&self, file: &File) -> Option<PathBuf>;

    /// The live context, as the agent's plugin would hand it over.
    fn messages(&self, file: &File, live: &History) -> Vec<String>;

    /// `kept` is the end of [`Resume::messages`].
    fn write(
        &self,
        file: &File,
        start: &SessionStart,
        kept: &[String],
        machine: &dyn Machine,
    ) -> Result<NewSession, Error>;
}

/// A log whose agent can resume a session of ours.
pub struct Resumable<'a> {
    /// The agent.
    pub host: Host,
    /// The folder that the session was held in, if the log says.
    pub folder: Option<PathBuf>,
    /// The live context, as the agent's plugin would hand it over.
    pub messages: Vec<String>,
    resume: &'static dyn Resume,
    file: File<'a>,
}

/// What a new session is made from.
pub struct SessionStart<'a> {
    /// The fold's text.
    pub fold: &'a str,
    /// The position of the first of [`Resumable::messages`] that stays.
    pub keep_from: usize,
    /// The size of the context before the fold.
    pub tokens_before: usize,
    /// The folder to hold it in.
    pub folder: &'a Path,
    /// The present time.
    pub time: SystemTime,
    /// Random bytes, from which its ids are made.
    pub seed: [u8; 16],
}

/// A session that is ready to be saved.
pub struct NewSession {
    /// Where the agent will look for it.
    pub path: PathBuf,
    /// The file's content.
    pub text: String,
    /// The program and the arguments that resume it, in its folder.
    pub command: Vec<String>,
}

impl Transcript {
    /// What it takes to write a new session of the agent whose log this is.
    #[doc(hidden)]
    pub fn resumable(&self) -> Result<Resumable<'_>, Error> {
        let Some(resume) = self.log().and_then(|log| log.format.resume()) else {
            let able = FORMATS.iter().filter(|format| format.resume().is_some());
            return Err(Error::Setting(format!(
                "a new session can be written only from a log of {}, and this file's format is {}",
                Vec::from_iter(able.map(|format| format.title())).join(" or "),
                self.kind()
            )));
        };
        let file = File::new(&self.source, &values::read(&self.source)?.0);
        let (folder, messages) = (resume.folder(&file), resume.messages(&file, &self.history));
        Ok(Resumable { host: resume.host(), folder, messages, resume, file })
    }
}

impl Resumable<'_> {
    /// The session that has the fold in place of the first messages.
    pub fn session(
        &self,
        start: &SessionStart,
        machine: &dyn Machine,
    ) -> Result<NewSession, Error> {
        let kept = self.messages.get(start.keep_from..).unwrap_or_default();
        self.resume.write(&self.file, start, kept, machine)
    }
}

impl SessionStart<'_> {
    /// The session's UUID for 0, and another for each other number.
    pub(super) fn uuid(&self, number: usize) -> String {
        let mut bytes = *blake3::hash(&[&self.seed[..], &number.to_le_bytes()].concat()).as_bytes();
        // These bits say that it is a random one.
        (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group])).join("-")
    }

    pub(super) fn timestamp(&self) -> String {
        humantime::format_rfc3339_millis(self.time).to_string()
    }

    pub(super) fn folder_as_json(&self) -> String {
        quote(&self.folder.to_string_lossy())
    }
}
