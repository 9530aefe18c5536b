//! Gemini CLI. It takes MCP servers only from its settings, so `run` cannot give it the recall tool.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;

use serde_json::Value;

use super::env_files::EnvFiles;
use super::variables::{CODE_ASSIST_VARIABLE, GEMINI, GEMINI_VARIABLE, VERTEX_VARIABLE};
use super::{Configured, Place, Running, folder, variable};

const MARKS: &[(&str, &str)] = &[("user-agent", "GeminiCLI"), ("user-agent", "CloudCodeVSCode")];
/// Where it sends requests after a login with Google.
const CODE_ASSIST: &str = "https://cloudcode-pa.googleapis.com";
/// It takes every model to have one of these windows, and by default compacts at this share of it.
const WINDOW: f64 = 1_048_576.0;
const GEMMA_WINDOW: f64 = 256_000.0;
const THRESHOLD: f64 = 0.5;

pub(super) fn configured(arguments: &[OsString], files: &EnvFiles) -> Configured {
    let mut configured = Configured { running: Running::marked_by(MARKS), ..Configured::default() };
    let places = [GEMINI_VARIABLE, CODE_ASSIST_VARIABLE, VERTEX_VARIABLE].map(Place::Variable);
    if is_in_container(arguments) {
        let why = "its sandbox could not reach the proxy";
        configured.left_alone.extend(places.map(|place| (place, why.into())));
        return configured;
    }
    let [api, code_assist, vertex] = places;
    let login = login(files);
    let uses = |kinds: &[&str]| login.as_deref().is_none_or(|login| kinds.contains(&login));
    // With no login chosen, the base URL's variable would choose one for it.
    if login.is_some() && uses(&["gemini-api-key"]) || login.is_none() && is_interactive(arguments)
    {
        configured.urls.insert(api, GEMINI.into());
    }
    if uses(&["oauth-personal", "compute-default-credentials"]) {
        configured.urls.insert(code_assist, CODE_ASSIST.into());
    }
    if login.as_deref() == Some("vertex-ai") && variable(VERTEX_VARIABLE).is_none() {
        configured
            .left_alone
            .push((vertex, "it is not set. Export it with your region's URL".into()));
    }
    let threshold = setting(&["model", "compressionThreshold"]).as_f64().unwrap_or(THRESHOLD);
    configured.running.compacts_at = Some(Box::new(move |model, _| {
        Some((threshold * if model.starts_with("gemma") { GEMMA_WINDOW } else { WINDOW }) as usize)
    }));
    configured
}

/// Without a terminal and with no login in its settings, it takes the base URL's variable to mean a
/// kind of login that it then refuses. This variable keeps it to the key that it would have used.
pub(super) fn login_variable(
    arguments: Option<&[OsString]>,
    files: &EnvFiles,
) -> Option<(&'static str, &'static str)> {
    let is_needed = variable(GEMINI_VARIABLE).is_none()
        && !arguments.is_some_and(is_interactive)
        && chosen_login().is_none()
        && login(files)? == "gemini-api-key";
    is_needed.then_some(("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key"))
}

/// The `.env` files of which it loads the first that is there and that it trusts.
pub(super) fn env_files() -> Vec<PathBuf> {
    let (here, home) = (std::env::current_dir().unwrap_or_default(), home());
    let folders = here.ancestors().chain([home.as_path()]);
    folders.flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]).collect()
}

/// How it will log in: as its settings say, or else as its variables suggest.
fn login(files: &EnvFiles) -> Option<String> {
    let suggested = [
        ("GOOGLE_GENAI_USE_GCA", "oauth-personal"),
        ("GOOGLE_GENAI_USE_VERTEXAI", "vertex-ai"),
        ("GEMINI_API_KEY", "gemini-api-key"),
    ];
    let is_on = |name| match variable(name) {
        Some(value) => value != "false",
        None => files.disagreeing(name, Some("false")).is_some(),
    };
    chosen_login().or_else(|| Some(suggested.into_iter().find(|(name, _)| is_on(name))?.1.into()))
}

fn chosen_login() -> Option<String> {
    let in_settings = || setting(&["security", "auth", "selectedType"]).as_str().map(Into::into);
    variable("GEMINI_CLI_AUTH_OVERRIDE").or_else(in_settings)
}

/// The sandbox of macOS shares the machine's network, and is the default there.
fn is_in_container(arguments: &[OsString]) -> bool {
    let by_flag = has_flag(arguments, &["-s", "--sandbox"]).then_some(Value::Bool(true));
    let chosen = variable("GEMINI_SANDBOX").map(Value::from).or(by_flag);
    let chosen = chosen.unwrap_or_else(|| setting(&["tools", "sandbox"]));
    let kind = match &chosen {
        Value::Object(_) if chosen["enabled"] != true => &Value::Null,
        Value::Object(fields) => fields.get("command").unwrap_or(&Value::Bool(true)),
        other => other,
    };
    match kind.as_str().map_or_else(|| kind.to_string(), str::to_lowercase).as_str() {
        "null" | "false" | "0" | "sandbox-exec" => false,
        "true" | "1" => !cfg!(target_os = "macos"),
        _ => true,
    }
}

fn is_interactive(arguments: &[OsString]) -> bool {
    std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && !has_flag(arguments, &["-p", "--prompt"])
}

fn has_flag(arguments: &[OsString], flags: &[&str]) -> bool {
    let names = arguments.iter().filter_map(|word| word.to_str()?.split('=').next());
    names.take_while(|name| *name != "--").any(|name| flags.contains(&name))
}

/// The project's value, or else the user's. The files may have comments.
fn setting(path: &[&str]) -> Value {
    let in_folder = |folder: PathBuf| {
        let text = std::fs::read_to_string(folder.join(".gemini/settings.json")).ok()?;
        let settings: Value =
            serde_json::from_reader(json_comments::StripComments::new(text.as_bytes())).ok()?;
        Some(path.iter().try_fold(&settings, |holder, key| holder.get(key))?.clone())
    };
    [PathBuf::new(), home()].into_iter().find_map(in_folder).unwrap_or_default()
}

fn home() -> PathBuf {
    folder("GEMINI_CLI_HOME", "")
}
