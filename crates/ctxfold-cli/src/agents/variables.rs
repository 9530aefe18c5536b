//! The variables that clients take their base URL from, and where each would have led.

use super::env_files::EnvFiles;
use super::{Agent, variable};

pub(super) const OPENAI: &str = "https://api.openai.com/v1";
pub(super) const GEMINI: &str = "https://generativelanguage.googleapis.com";
pub(super) const GEMINI_VARIABLE: &str = "GOOGLE_GEMINI_BASE_URL";
pub(super) const VERTEX_VARIABLE: &str = "GOOGLE_VERTEX_BASE_URL";
pub(super) const CODE_ASSIST_VARIABLE: &str = "CODE_ASSIST_ENDPOINT";

/// A family of clients that share their variables and their keys.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Api {
    #[value(name = "openai", alias = "chat", alias = "responses")]
    OpenAi,
    Anthropic,
    Kimi,
    Gemini,
    /// These two speak Gemini's API, with credentials that open more than models.
    #[value(skip)]
    Vertex,
    #[value(skip)]
    CodeAssist,
}

pub(super) struct Variable {
    pub(super) name: &'static str,
    pub(super) api: Api,
    /// The URL that clients use when it is unset, and the variables that hold a key for that URL.
    vendor: Option<(&'static str, &'static [&'static str])>,
}

pub(super) const VARIABLES: [Variable; 10] = [
    Variable {
        name: "OPENAI_BASE_URL",
        api: Api::OpenAi,
        vendor: Some((OPENAI, &["OPENAI_API_KEY"])),
    },
    Variable {
        name: "ANTHROPIC_BASE_URL",
        api: Api::Anthropic,
        vendor: Some(("https://api.anthropic.com", &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])),
    },
    // LiteLLM's and LangChain's names.
    Variable { name: "OPENAI_API_BASE", api: Api::OpenAi, vendor: None },
    Variable { name: "ANTHROPIC_API_BASE", api: Api::Anthropic, vendor: None },
    Variable { name: "ANTHROPIC_API_URL", api: Api::Anthropic, vendor: None },
    Variable { name: "KIMI_BASE_URL", api: Api::Kimi, vendor: None },
    Variable { name: "KIMI_MODEL_BASE_URL", api: Api::Kimi, vendor: None },
    Variable {
        name: GEMINI_VARIABLE,
        api: Api::Gemini,
        vendor: Some((GEMINI, &["GEMINI_API_KEY", "GOOGLE_API_KEY"])),
    },
    Variable { name: VERTEX_VARIABLE, api: Api::Vertex, vendor: None },
    Variable { name: CODE_ASSIST_VARIABLE, api: Api::CodeAssist, vendor: None },
];

pub(super) fn is_any_key_exported() -> bool {
    let mut keys =
        VARIABLES.iter().filter_map(|variable| variable.vendor).flat_map(|(_, keys)| keys);
    keys.any(|key| variable(key).is_some())
}

pub(super) enum Destination {
    Url(String),
    /// It is not certain, for this reason, so the variable must stay as it is.
    Uncertain(String),
    /// The command is not known to use the variable.
    Unused,
}

impl Api {
    /// What its clients expect after the host.
    pub(super) fn path(self) -> &'static str {
        if matches!(self, Self::OpenAi | Self::Kimi) { "/v1" } else { "" }
    }
}

impl Variable {
    /// Where it would have led. `configured` is the URL in the agent's own files that it overrides.
    pub(super) fn destination(
        &self,
        agent: Option<Agent>,
        configured: Option<String>,
        files: &EnvFiles,
    ) -> Destination {
        if let Some(url) = variable(self.name) {
            return Destination::Url(url);
        }
        // A project must not choose where an agent's key goes, so no `.env` is followed for one.
        let named = if agent.is_some() { configured } else { files.variable(self.name) };
        let destination = named.map_or_else(|| self.default(agent, files), Destination::Url);
        // The programs that an agent runs inherit the variable, and they do load one.
        let disagreeing = match &destination {
            Destination::Url(url) => files.disagreeing(self.name, Some(url)),
            _ => files.disagreeing(self.name, None).filter(|_| agent.is_none()),
        };
        disagreeing.map_or(destination, |file| {
            Destination::Uncertain(format!(
                "setting it could override {}. Export it with the URL to use",
                file.display()
            ))
        })
    }

    fn default(&self, agent: Option<Agent>, files: &EnvFiles) -> Destination {
        let Some((url, keys)) = self.vendor else { return Destination::Unused };
        let is_set =
            |name: &str| files.variable(name).is_some() || files.disagreeing(name, None).is_some();
        let has_key = keys.iter().any(|key| files.variable(key).is_some());
        let mut siblings =
            VARIABLES.iter().filter(|other| other.api == self.api && other.name != self.name);
        match (agent, siblings.find(|other| is_set(other.name))) {
            (Some(Agent::Claude), _) if self.api == Api::Anthropic => Destination::Url(url.into()),
            (Some(Agent::Claude | Agent::Codex | Agent::Gemini | Agent::Kimi | Agent::Pi), _) => {
                Destination::Unused
            }
            (Some(Agent::Opencode), _) if self.api == Api::Gemini => Destination::Unused,
            // A client that reads both may prefer this one, and would be turned to the vendor.
            (_, Some(other)) => Destination::Uncertain(format!("{} is set instead", other.name)),
            (None, _) if !has_key && self.api == Api::Gemini => Destination::Unused,
            (None, _) if !has_key => {
                Destination::Uncertain(format!("neither it nor {} is set", keys[0]))
            }
            (None | Some(Agent::Opencode), None) => Destination::Url(url.into()),
        }
    }
}
