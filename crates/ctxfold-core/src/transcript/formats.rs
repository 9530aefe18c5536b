//! The list of log formats, and what each of them must say about itself.

use std::fmt::Debug;
use std::path::Path;

use super::file::File;
use super::log::{Contents, Settings};
use super::resume::Resume;
use super::sessions::{Export, Found, Machine};
use super::*;
use crate::count::Budget;

/// A file is of the first format that owns it.
pub(super) const FORMATS: &[&dyn LogFormat] = &[
    &claude_code::ClaudeCode,
    &codex::Codex,
    &pi::Pi,
    &opencode::Opencode,
    &gemini_cli::GeminiCli,
    &kimi_code::KimiCode,
    &copilot::Copilot,
    &cline::ClineSdk,
    &cline_xml::ClineXml,
    &atif::Atif,
    &ai_sdk::AiSdk,
    &bedrock::Bedrock,
    &sharegpt::ShareGpt,
];

/// All that is known about one kind of log: a file that is read, but never written back.
pub(super) trait LogFormat: Debug + Sync + std::panic::RefUnwindSafe {
    /// As `inspect --json` gives it.
    fn name(&self) -> &'static str;

    /// As a person knows it.
    fn title(&self) -> &'static str;

    /// The API whose messages it is read as.
    fn format(&self) -> Format {
        Format::Anthropic
    }

    /// Whether the file could be in no other format.
    fn owns(&self, file: &File) -> bool;

    fn read(&self, file: &File) -> Result<Contents, Error>;

    /// A request that its API accepts without whatever the log lacks.
    fn request(&self, settings: &Settings, history: &History, budget: &Budget) -> String {
        anthropic_request::write(settings, history, budget)
    }

    /// The sessions that were held in `folder`, without those of sub-agents.
    fn sessions(&self, _folder: &Path, _machine: &dyn Machine) -> Vec<Found> {
        Vec::new()
    }

    /// How to get a session that is in no file, if `name` is one that [`LogFormat::sessions`] gives.
    fn export(&self, _name: &str) -> Option<Export> {
        None
    }

    /// How to write a new session, if the agent can resume one of ours.
    fn resume(&self) -> Option<&dyn Resume> {
        None
    }
}
