//! Gemini CLI's sessions: a header, then messages and the edits that were made to their list.

mod contents;
mod entries;

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::file::{File, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::sessions::{Found, Machine, hex, name_of};
use crate::conversation::History;
use crate::count::Budget;
use crate::error::Error;
use crate::json::{array, object};
use crate::wire::Format;

#[derive(Debug)]
pub(super) struct GeminiCli;

impl LogFormat for GeminiCli {
    fn name(&self) -> &'static str {
        "gemini-cli"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn format(&self) -> Format {
        Format::Gemini
    }

    fn owns(&self, file: &File) -> bool {
        ["sessionId", "projectHash"].iter().all(|key| file.head.get(key).is_some())
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let lists = entries::read(&file.records);
        let (all, live) = (contents::build(file, &lists.all)?, contents::build(file, &lists.live)?);
        let mut settings = Settings::default();
        lists.all.iter().for_each(|entry| settings.set_model(entry.fields.get("model")));
        Ok(Contents::of(all, live, &lists.compactions, settings))
    }

    fn request(&self, _settings: &Settings, history: &History, _budget: &Budget) -> String {
        let contents = Vec::from_iter(history.sendable().iter().map(|own| own.json().into()));
        object(&[("contents", &array(&contents))])
    }

    /// Older versions name a project's folder by its hash, and write each session as one document.
    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        let hash = hex(&Sha256::digest(folder.to_string_lossy().as_bytes()));
        let projects =
            machine.within(&machine.folder("GEMINI_CLI_HOME", "").join(".gemini/tmp"), 1);
        let of_project = |project: PathBuf| {
            let mut logs = machine.within(&project.join("chats"), 1);
            let is_its =
                |log: &Path| machine.starts_with(log, |head| says(head, "projectHash", &hash));
            logs.retain(|log| {
                name_of(log).starts_with("session-") && (name_of(&project) == hash || is_its(log))
            });
            logs
        };
        projects.into_iter().flat_map(of_project).map(Found::File).collect()
    }
}
