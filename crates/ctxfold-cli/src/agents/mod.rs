//! Where a command takes its base URLs from, and how `run` replaces them.
//!
//! Each URL gets a proxy whose upstream is that URL, so a key goes where it would have gone.

mod claude;
mod codex;
mod kimi;
mod opencode;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::failure::Failure;

const OPENAI: &str = "https://api.openai.com/v1";
/// The variables that clients take their base URL from, with the path that each expects and the
/// provider that it stands for when unset.
const VARIABLES: [(&str, &str, Option<&str>); 5] = [
    ("OPENAI_BASE_URL", "/v1", Some(OPENAI)),
    ("ANTHROPIC_BASE_URL", "", Some("https://api.anthropic.com")),
    ("OPENAI_API_BASE", "/v1", None),
    ("KIMI_BASE_URL", "/v1", None),
    ("KIMI_MODEL_BASE_URL", "/v1", None),
];
/// Programs that start the one named among their arguments.
const LAUNCHERS: [&str; 7] = ["bunx", "env", "npx", "pipx", "pnpx", "uv", "uvx"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Agent {
    Claude,
    Codex,
    Kimi,
    Opencode,
}

/// A base URL that the command would use.
pub(crate) struct Route {
    place: Place,
    pub(crate) upstream: String,
    /// What follows the proxy's address.
    path: &'static str,
}

enum Place {
    Variable(&'static str),
    /// A key in the agent's own configuration, which no variable overrides.
    Setting(String),
}

/// A command, and the base URLs that it would use.
pub(crate) struct Launch<'a> {
    /// Up to the agent's name, and after it.
    program: &'a [OsString],
    arguments: &'a [OsString],
    agent: Option<Agent>,
    pub(crate) routes: Vec<Route>,
}

impl<'a> Launch<'a> {
    /// `upstream`, if given, takes the place of every URL.
    pub(crate) async fn new(
        words: &'a [OsString],
        upstream: Option<&str>,
    ) -> Result<Self, Failure> {
        let found = find_agent(words);
        let agent = found.map(|(_, agent)| agent);
        let (program, arguments) = words.split_at(found.map_or(1, |(at, _)| at + 1));
        let route = |place, path, own: String| match upstream {
            Some(given) => Route { place, path, upstream: given.into() },
            None if has_unversioned_path(&own) => Route { place, path: "", upstream: own },
            None => Route { place, path, upstream: own },
        };

        let mut routes = Vec::new();
        for (name, path, vendor) in VARIABLES {
            let mut own = upstream.map(Into::into).or_else(|| variable(name));
            if own.is_none() && agent == Some(Agent::Kimi) {
                own = kimi::url_overridden_by(name, arguments)?;
            }
            // Clients prefer the newer name, so setting it would turn them to the vendor.
            let is_displacing = name == "OPENAI_BASE_URL" && variable("OPENAI_API_BASE").is_some();
            let own = own.or(vendor.filter(|_| !is_displacing).map(Into::into));
            routes.extend(own.map(|own| route(Place::Variable(name), path, own)));
        }
        let (path, settings) = match agent {
            Some(Agent::Claude) => ("", claude::base_urls(arguments)),
            Some(Agent::Codex) => ("/v1", codex::base_urls(arguments)?),
            Some(Agent::Opencode) => ("/v1", opencode::base_urls(program).await),
            Some(Agent::Kimi) | None => ("", Vec::new()),
        };
        let is_http = |url: &str| url.starts_with("http://") || url.starts_with("https://");
        let settings = settings.into_iter().filter(|(_, own)| is_http(own));
        routes.extend(settings.map(|(key, own)| route(Place::Setting(key), path, own)));
        Ok(Self { program, arguments, agent, routes })
    }

    /// The command, pointed at the proxy whose root `proxy_for` gives for each upstream.
    pub(crate) fn command(&self, proxy_for: impl Fn(&str) -> String) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]);
        let mut settings = Vec::new();
        for Route { place, upstream, path } in &self.routes {
            let url = proxy_for(upstream) + path;
            match place {
                Place::Variable(name) => drop(command.env(name, url)),
                Place::Setting(key) => settings.push((key.as_str(), url)),
            }
        }
        match self.agent.filter(|_| !settings.is_empty()) {
            Some(Agent::Claude) => command.args(claude::flags(&settings)).args(self.arguments),
            Some(Agent::Codex) => command.args(codex::arguments(self.arguments, &settings)),
            Some(Agent::Opencode) => {
                command.env(opencode::OVERLAY, opencode::overlay(&settings)).args(self.arguments)
            }
            Some(Agent::Kimi) | None => command.args(self.arguments),
        };
        command
    }

    pub(crate) fn is_agent(&self) -> bool {
        self.agent.is_some()
    }
}

/// A client adds no `/v1` to such a URL, so none may be added for it.
fn has_unversioned_path(url: &str) -> bool {
    let mut segments = url.trim_end_matches('/').split('/').skip(3).peekable();
    segments.peek().is_some()
        && !segments.any(|segment| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]))
}

fn find_agent(words: &[OsString]) -> Option<(usize, Agent)> {
    // `@openai/codex@1.2`, `kimi-cli==1.49.0` and `claude.exe` all name an agent.
    fn name(word: &OsString) -> Option<&str> {
        Path::new(word).file_name()?.to_str()?.split(['@', '=', '.']).next()
    }
    let is_launched = name(words.first()?).is_some_and(|first| LAUNCHERS.contains(&first));
    let candidates = words.iter().enumerate().take(if is_launched { words.len() } else { 1 });
    let is_program = |(at, word): &(usize, &OsString)| {
        let is_script = Path::new(word).extension().is_some_and(|end| end == "py" || end == "js");
        let is_value = *at > 0 && ["--from", "--package", "-p"].iter().any(|f| words[at - 1] == *f);
        !(is_launched && is_script || is_value)
    };
    candidates.filter(is_program).find_map(|(at, word)| match name(word)? {
        "claude" | "claude-code" => Some((at, Agent::Claude)),
        "codex" => Some((at, Agent::Codex)),
        "kimi" | "kimi-cli" => Some((at, Agent::Kimi)),
        "opencode" | "opencode-ai" => Some((at, Agent::Opencode)),
        _ => None,
    })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// An agent's folder: where its variable says, or under the home folder.
fn folder(name: &str, default: &str) -> PathBuf {
    let given = std::env::var_os(name).filter(|path| !path.is_empty());
    given.map_or_else(|| std::env::home_dir().unwrap_or_default().join(default), Into::into)
}

/// The value of each `FLAG VALUE` and `FLAG=VALUE`, with the flag's place.
fn values<'a>(arguments: &'a [OsString], flags: &[&str]) -> Vec<(usize, &'a str)> {
    let value = |at: usize| match arguments[at].to_str()? {
        word if flags.contains(&word) => arguments.get(at + 1)?.to_str(),
        word => word.split_once('=').filter(|(flag, _)| flags.contains(flag)).map(|(_, rest)| rest),
    };
    let before_dashes = (0..arguments.len()).take_while(|at| arguments[*at] != "--");
    before_dashes.filter_map(|at| Some((at, value(at)?))).collect()
}

/// A TOML or JSON file of an agent's; null if there is none.
fn read(path: &Path) -> Result<serde_json::Value, Failure> {
    match std::fs::read(path) {
        Ok(bytes) => parse(&String::from_utf8_lossy(&bytes))
            .ok_or_else(|| Failure::at(path, "it cannot be parsed, so its providers are unknown")),
        Err(why) if why.kind() == std::io::ErrorKind::NotFound => Ok(serde_json::Value::Null),
        Err(why) => Err(Failure::at(path, why)),
    }
}

/// The parser's message is dropped, since it quotes the text, which holds keys.
fn parse(text: &str) -> Option<serde_json::Value> {
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(text).ok().or_else(|| toml::from_str(text).ok())
}
