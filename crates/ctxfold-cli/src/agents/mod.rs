//! Where a command takes its base URLs from, and how `run` replaces them.
//!
//! Each URL gets a proxy whose upstream is that URL, so a key goes where it would have gone.

mod claude;
mod codex;
mod env_files;
mod gemini;
mod kimi;
mod opencode;
mod pi;
mod private_files;
mod recall;
mod running;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use ctxfold::Format;
use ctxfold::internal::http::BaseUrl;
use tokio::process::Command;

use self::env_files::EnvFiles;
use self::private_files::PrivateFiles;
pub(crate) use self::recall::RecallServer;
use self::running::Running;
pub(crate) use self::variables::Api;
use self::variables::{Destination, GEMINI_VARIABLE, VARIABLES};
use crate::failure::Failure;

/// Programs that start the one named after them, and their subcommands that do so.
const LAUNCHERS: [&str; 9] = ["bunx", "env", "npx", "pipx", "pnpx", "uv", "uvx", "run", "tool"];
/// The launchers' flags whose value is the next word.
const VALUE_FLAGS: [&str; 8] =
    ["--env-file", "--from", "--package", "--python", "--spec", "--with", "-p", "-u"];

/// Tells ctxfold's plugins that a proxy is doing the folding.
pub(crate) const UNDER_RUN: &str = "CTXFOLD_RUN";
/// How long an agent may take to print its settings. A launcher may have to download it first.
const ASKING_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Agent {
    Claude,
    Codex,
    Gemini,
    Kimi,
    Opencode,
    Pi,
}

/// A base URL that the command would use.
pub(crate) struct Route {
    pub(crate) place: Place,
    pub(crate) upstream: String,
    /// The `.env` file that names the upstream, if one does.
    pub(crate) source: Option<PathBuf>,
    /// What follows the proxy's address.
    path: &'static str,
}

/// Where the command looks for a base URL.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Variable(&'static str),
    /// A key in the agent's own configuration, which no variable overrides.
    Setting(String),
}

/// What an agent's own configuration says.
#[derive(Default)]
struct Configured {
    /// The URL that each place has, or would override.
    urls: BTreeMap<Place, String>,
    /// The places of the provider that it starts with, if that is known.
    in_use: Vec<Place>,
    /// The places that must stay as they are, and why.
    left_alone: Vec<(Place, String)>,
    running: Running,
    /// Whether it can be given the recall tool for one run, and has none of ours yet.
    takes_recall: bool,
}

/// What the user gave as `--upstream` and `--upstream-api`.
pub(crate) struct Takeover<'a> {
    pub(crate) url: &'a str,
    pub(crate) api: Option<Api>,
}

/// A command, and the base URLs that it would use.
pub(crate) struct Launch<'a> {
    /// Up to the agent's name, and after it.
    program: &'a [OsString],
    arguments: &'a [OsString],
    agent: Option<Agent>,
    pub(crate) env_files: EnvFiles,
    pub(crate) routes: Vec<Route>,
    /// The places that the command may use and that get no proxy, and why.
    pub(crate) left_alone: Vec<(Place, String)>,
    pub(crate) running: Arc<Running>,
    pub(crate) takes_recall: bool,
}

impl<'a> Launch<'a> {
    pub(crate) async fn new(
        words: &'a [OsString],
        takeover: Option<Takeover<'_>>,
    ) -> Result<Self, Failure> {
        let mut env_files = EnvFiles::of_command(words, !variables::is_any_key_exported());
        let found = find_agent(words);
        let agent = found.map(|(_, agent)| agent);
        let (program, arguments) = words.split_at(found.map_or(1, |(at, _)| at + 1));
        if agent == Some(Agent::Gemini) {
            env_files.add_others(gemini::env_files());
        }
        let Configured { mut urls, in_use, mut left_alone, running, takes_recall } = match agent {
            Some(Agent::Claude) => claude::configured(arguments),
            Some(Agent::Codex) => codex::configured(program, arguments).await?,
            Some(Agent::Gemini) => gemini::configured(arguments, &env_files),
            Some(Agent::Kimi) => kimi::configured(program, arguments).await?,
            Some(Agent::Opencode) => opencode::configured(program, arguments).await,
            Some(Agent::Pi) => pi::configured(program, arguments).await,
            None => Configured::default(),
        };
        for variable in &VARIABLES {
            let place = Place::Variable(variable.name);
            if left_alone.iter().any(|(other, _)| *other == place) {
                continue;
            }
            match variable.destination(agent, urls.remove(&place), &env_files) {
                Destination::Url(url) => drop(urls.insert(place, url)),
                Destination::Uncertain(why) => left_alone.push((place, why)),
                Destination::Unused => {}
            }
        }
        let (mut urls, unusable): (BTreeMap<_, _>, BTreeMap<_, _>) =
            urls.into_iter().partition(|(_, url)| BaseUrl::parse(Format::Chat, url).is_ok());
        left_alone
            .extend(unusable.into_keys().map(|place| (place, "it is not an HTTP URL".into())));

        let mut routes = Vec::new();
        if let Some(Takeover { url, api }) = takeover {
            for place in taken_over(agent, api, in_use, &urls) {
                let original = urls.remove(&place);
                left_alone.retain(|(other, _)| *other != place);
                let path = place.path(agent, original.as_deref().unwrap_or(url));
                routes.push(Route { place, upstream: url.into(), source: None, path });
            }
        }
        routes.extend(urls.into_iter().map(|(place, upstream)| {
            let path =
                if has_unversioned_path(&upstream) { "" } else { place.path(agent, &upstream) };
            let source = match place {
                Place::Variable(name) if agent.is_none() => env_files.source_of(name),
                _ => None,
            };
            Route { source: source.map(Into::into), place, upstream, path }
        }));
        Ok(Self {
            program,
            arguments,
            agent,
            env_files,
            routes,
            left_alone,
            running: running.into(),
            takes_recall,
        })
    }

    /// The command, pointed at the proxy whose root `proxy_for` gives for each upstream, and at `recall`.
    /// Its files must last as long as it runs.
    pub(crate) fn command(
        &self,
        proxy_for: impl Fn(&str) -> String,
        recall: Option<&RecallServer>,
    ) -> Result<(Command, PrivateFiles), Failure> {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]);
        let (own, mut settings, mut files) = (self.arguments, Vec::new(), PrivateFiles::default());
        for Route { place, upstream, path, .. } in &self.routes {
            let url = proxy_for(upstream) + path;
            match place {
                Place::Variable(name) => drop(command.env(name, url)),
                Place::Setting(key) => settings.push((key.as_str(), url)),
            }
        }
        match self.agent.filter(|_| !settings.is_empty() || recall.is_some()) {
            Some(Agent::Claude) => {
                command.args(claude::arguments(own, &settings, recall, &mut files)?)
            }
            Some(Agent::Codex) => command.args(codex::arguments(own, &settings, recall)),
            Some(Agent::Kimi) => command.args(kimi::arguments(own, recall, &mut files)?),
            Some(Agent::Opencode) => {
                command.env(opencode::OVERLAY, opencode::overlay(&settings, recall)).args(own)
            }
            Some(Agent::Pi) => command.args(pi::arguments(own, &settings, recall, &mut files)?),
            Some(Agent::Gemini) | None => command.args(own),
        };
        // Any command may start Gemini CLI, and the variable would change how that logs in.
        if self.routes.iter().any(|route| route.place == Place::Variable(GEMINI_VARIABLE)) {
            command.envs(gemini::login_variable(self.agent.map(|_| own), &self.env_files));
        }
        Ok((command, files))
    }

    /// The agent's name, or else the program's.
    pub(crate) fn name(&self) -> String {
        let program =
            || Path::new(&self.program[0]).file_name().unwrap_or_default().to_string_lossy().into();
        self.agent.map_or_else(program, |agent| format!("{agent:?}").to_lowercase())
    }

    pub(crate) fn is_agent(&self) -> bool {
        self.agent.is_some()
    }

    /// Codex takes its URLs in no other way, short of a change to the user's files.
    pub(crate) fn has_urls_on_command_line(&self) -> bool {
        self.agent == Some(Agent::Codex)
    }
}

/// The places that `--upstream` is for. Each provider has a key of its own, so it is for only one.
fn taken_over(
    agent: Option<Agent>,
    api: Option<Api>,
    in_use: Vec<Place>,
    urls: &BTreeMap<Place, String>,
) -> Vec<Place> {
    let spoken = match agent {
        Some(Agent::Claude) => Some(Api::Anthropic),
        Some(Agent::Codex) => Some(Api::OpenAi),
        Some(Agent::Gemini) => Some(Api::Gemini),
        Some(Agent::Kimi) => Some(Api::Kimi),
        Some(Agent::Opencode | Agent::Pi) | None => None,
    };
    if !in_use.is_empty() && (api.is_none() || api == spoken) {
        return in_use;
    }
    let api = api.or(spoken).unwrap_or(Api::OpenAi);
    let variables = VARIABLES.iter().filter(|variable| variable.api == api);
    let setting = opencode::provider_of(api).filter(|place| urls.contains_key(place));
    variables.map(|variable| Place::Variable(variable.name)).chain(setting).collect()
}

impl Place {
    /// What the client expects after the proxy's root, in place of `url`.
    fn path(&self, agent: Option<Agent>, url: &str) -> &'static str {
        let variable = VARIABLES.iter().find(|variable| *self == Self::Variable(variable.name));
        let of_agent = match agent {
            Some(Agent::Claude) => Api::Anthropic,
            // Its providers speak either API, and only the URLs for OpenAI's end in a version.
            Some(Agent::Pi) if !has_version(url) => Api::Anthropic,
            _ => Api::OpenAi,
        };
        variable.map_or(of_agent, |variable| variable.api).path()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Variable(name) => f.write_str(name),
            Self::Setting(key) => write!(f, "the setting for {key}"),
        }
    }
}

/// A client adds no `/v1` to such a URL, so none may be added for it.
fn has_unversioned_path(url: &str) -> bool {
    url.trim_end_matches('/').split('/').nth(3).is_some() && !has_version(url)
}

fn has_version(url: &str) -> bool {
    url.split('/').skip(3).any(|segment| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]))
}

fn find_agent(words: &[OsString]) -> Option<(usize, Agent)> {
    // `@openai/codex@1.2`, `kimi-cli==1.49.0` and `claude.exe` all name an agent.
    fn name(word: &OsString) -> Option<&str> {
        Path::new(word).file_name()?.to_str()?.split(['@', '=', '.']).next()
    }
    let is_launchers = |at: usize| {
        let word = words[at].to_string_lossy();
        let is_assignment = word.split_once('=').is_some_and(|(_, value)| !value.starts_with('='));
        let is_option = word.starts_with('-') || is_assignment;
        at > 0 && (is_option || VALUE_FLAGS.iter().any(|flag| words[at - 1] == *flag))
            || name(&words[at])
                .is_some_and(|name| LAUNCHERS.contains(&name) && !is_script(&words[at]))
    };
    let at = (0..words.len()).find(|at| !is_launchers(*at))?;
    let agent = match name(&words[at]).filter(|_| at == 0 || !is_script(&words[at]))? {
        "claude" | "claude-code" => Agent::Claude,
        "codex" => Agent::Codex,
        "gemini" | "gemini-cli" => Agent::Gemini,
        "kimi" | "kimi-cli" => Agent::Kimi,
        "opencode" | "opencode-ai" => Agent::Opencode,
        "pi" | "pi-coding-agent" => Agent::Pi,
        _ => return None,
    };
    Some((at, agent))
}

fn is_script(word: &OsString) -> bool {
    Path::new(word).extension().is_some_and(|end| end == "py" || end == "js" || end == "sh")
}

/// What the agent prints when it is given these arguments.
async fn ask(program: &[OsString], arguments: &[&str]) -> Option<String> {
    let mut ask = Command::new(&program[0]);
    // An installed plugin will be off, so what it would add to the settings must not show.
    ask.env(UNDER_RUN, "1");
    ask.args(&program[1..]).args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(ASKING_DEADLINE, ask.output()).await.ok()?.ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}

/// A number of tokens in an agent's configuration.
fn tokens(value: &serde_json::Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// An agent's folder: where its variable says, or under the home folder.
pub(crate) fn folder(name: &str, default: &str) -> PathBuf {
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

fn starts_with_one_of(arguments: &[OsString], subcommands: &[&str]) -> bool {
    arguments.first().is_some_and(|first| subcommands.iter().any(|word| first == word))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_only_ever_the_program_that_is_started() {
        for (command, expected) in [
            ("/opt/bin/claude --model codex", Some((0, Agent::Claude))),
            ("npx -y @openai/codex@1.2 exec", Some((2, Agent::Codex))),
            ("env A=1 uv tool run --from kimi-cli==1.49.0 kimi", Some((7, Agent::Kimi))),
            ("uvx kimi-cli==1.49.0", Some((1, Agent::Kimi))),
            ("env python3 a.py --model claude", None),
            ("uv run claude.py codex", None),
            ("uv run run.py claude", None),
            ("python3 claude", None),
        ] {
            let words = Vec::from_iter(command.split(' ').map(OsString::from));
            assert_eq!(find_agent(&words), expected, "{command}");
        }
    }
}
