//! `ctxfold run` with agents that keep their base URL in their own configuration. Each is played
//! by a script that prints what it was started with.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use assert_cmd::prelude::*;
use ctxfold_testkit::{Api, Provider};
use serde_json::{Value, json};

use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

const AGENT: &str = r#"#!/bin/sh
[ "$1" = debug ] && exec cat resolved.json
[ "$1" = --help ] && exec cat help.txt
[ "$1" = --list-models ] && exec cat models.txt
[ "$1" = models ] && exec cat models.txt
(IFS='|'; echo "shown: $*|$OPENCODE_CONFIG_CONTENT|$KIMI_BASE_URL|$OPENAI_BASE_URL") >&2
cat"#;

fn agent(place: &Workplace, name: &str, files: &[(&str, String)]) -> Command {
    agent_under(&["--window", "3k", "--no-recall"], place, name, files)
}

pub(crate) fn agent_under(
    flags: &[&str],
    place: &Workplace,
    name: &str,
    files: &[(&str, String)],
) -> Command {
    for (path, text) in files.iter().chain([&(name, AGENT.to_owned())]) {
        let path = place.folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
    }
    let mut command = process(&["run", "--no-summary", "--store", "store.db"]);
    command.args(flags).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", place.folder.path().join("home")).current_dir(&place.folder);
    command.args(["--", "env", &format!("./{name}")]);
    command
}

/// The agent's arguments, then the three variables.
pub(crate) fn shown(command: &mut Command) -> (Running, Vec<String>) {
    let mut running = Running::start(command);
    let words = running.word_after("shown:").split('|').map(Into::into).collect();
    (running, words)
}

#[track_caller]
pub(crate) fn assert_leads_to(base_url: &str, provider: &Provider) {
    let before = provider.requests().len();
    handle_in(&post(&format!("{base_url}/chat/completions"), Api::Chat, &script()));
    assert_eq!(provider.requests().len(), before + 1);
}

#[test]
fn each_of_codexs_providers_keeps_its_own_upstream() {
    let (place, [profiled, flagged]) =
        (Workplace::new(), [(); 2].map(|()| Provider::builder().start()));
    let entry = |id: &str, url: String| format!("[model_providers.{id}]\r\nbase_url = '{url}'\r\n");
    let config = ["a", "b"].map(|id| entry(id, place.provider.base_url())).concat();
    let files = [
        ("home/.codex/config.toml", format!("\u{feff}{config}")),
        ("home/.codex/work.config.toml", entry("b", profiled.base_url())),
    ];
    let own = format!("openai_base_url={}", flagged.base_url());
    let arguments = ["exec", "-c", &own, "--profile=work", "task"];
    let (running, words) = shown(agent(&place, "codex", &files).args(arguments));

    assert_eq!(words[..3], arguments[..3]);
    assert_eq!(words[9..11], arguments[3..]);
    let keys = ["model_providers.a.base_url=", "model_providers.b.base_url=", "openai_base_url="];
    for ((pair, key), provider) in
        words[3..9].chunks(2).zip(keys).zip([&place.provider, &profiled, &flagged])
    {
        assert_eq!(pair[0], "-c");
        assert_leads_to(pair[1].strip_prefix(key).unwrap(), provider);
    }
    assert!(!running.end().1.contains("warning"));
}

fn kimi_config(providers: &[(&str, String)]) -> [(&'static str, String); 1] {
    let entry = |(n, (kind, url)): (usize, &(&str, String))| {
        format!("providers.p{n} = {{ type = '{kind}', base_url = '{url}' }}\n")
    };
    [("home/.kimi/config.toml", providers.iter().enumerate().map(entry).collect())]
}

#[test]
fn kimis_keys_go_to_its_configured_providers_and_not_to_openai() {
    let (place, other) = (Workplace::new(), Provider::builder().start());
    let files =
        kimi_config(&[("kimi", place.provider.base_url()), ("openai_legacy", other.base_url())]);
    let (_running, words) = shown(&mut agent(&place, "kimi", &files));
    assert_leads_to(&words[2], &place.provider);
    assert_leads_to(&words[3], &other);
}

#[test]
fn kimi_is_not_started_if_two_providers_would_share_an_address() {
    let place = Workplace::new();
    let url = place.provider.url();
    let files =
        kimi_config(&[("openai_legacy", url.clone() + "/a"), ("openai_responses", url + "/b")]);
    let refusal = agent(&place, "kimi", &files).assert().code(2);
    assert!(String::from_utf8_lossy(&refusal.get_output().stderr).contains("--upstream"));
}

#[test]
fn a_configuration_that_cannot_be_parsed_is_named_and_not_quoted() {
    let (place, files) = (Workplace::new(), [("home/.kimi/config.toml", "api_key = sk-1".into())]);
    let refusal = agent(&place, "kimi", &files).assert().code(1);
    let message = String::from_utf8_lossy(&refusal.get_output().stderr);
    assert!(message.contains("config.toml") && !message.contains("sk-1"), "{message}");
}

#[test]
fn opencodes_overlay_keeps_the_users_own() {
    let place = Workplace::new();
    let resolved = json!({"provider": {"a": {"options": {"baseURL": place.provider.base_url()}}}});
    let mut command = agent(&place, "opencode", &[("resolved.json", resolved.to_string())]);
    let (_running, words) = shown(command.env("OPENCODE_CONFIG_CONTENT", r#"{"model":"a/m"}"#));
    let overlay: Value = serde_json::from_str(&words[1]).unwrap();
    assert_eq!(overlay["model"], "a/m");
    assert_leads_to(
        overlay["provider"]["a"]["options"]["baseURL"].as_str().unwrap(),
        &place.provider,
    );
}

#[test]
fn claude_codes_url_is_taken_from_the_users_settings_but_never_a_projects() {
    let place = Workplace::new();
    let settings = |url: String| json!({"env": {"ANTHROPIC_BASE_URL": url}}).to_string();
    let own = [("home/.claude/settings.json", settings(place.provider.url()))];
    let (_running, words) = shown(&mut agent(&place, "claude", &own));
    let given: Value = serde_json::from_slice(&std::fs::read(&words[1]).unwrap()).unwrap();
    assert_eq!(std::fs::metadata(&words[1]).unwrap().mode() & 0o077, 0);
    assert_eq!(words[0], "--settings");
    assert_leads_to(given["env"]["ANTHROPIC_BASE_URL"].as_str().unwrap(), &place.provider);

    let projects = [(".claude/settings.json", settings(place.provider.url() + "/other"))];
    let (running, words) = shown(&mut agent(&place, "claude", &projects));
    assert_eq!(words[0], "");
    assert!(running.end().1.contains("no request came through the proxy"));
}

#[test]
fn upstream_takes_over_only_the_provider_that_an_agent_starts_with() {
    let (place, upstream) = (Workplace::new(), Provider::builder().start());
    let entry = |id| format!("model_providers.{id}.base_url = '{}'\n", place.provider.base_url());
    let config = format!("model_provider = 'b'\n{}{}", entry("a"), entry("b"));
    let mut command = agent(&place, "codex", &[("home/.codex/config.toml", config)]);
    let (_running, words) = shown(command.env("CTXFOLD_UPSTREAM", upstream.url()));
    let url_of = |key| words.iter().find_map(|word| word.strip_prefix(key)).unwrap();
    assert_leads_to(url_of("model_providers.a.base_url="), &place.provider);
    assert_leads_to(url_of("model_providers.b.base_url="), &upstream);

    let mut command = agent(&place, "claude", &[]);
    let (running, words) = shown(command.env("CTXFOLD_UPSTREAM", upstream.url()));
    assert_eq!(words[3], "", "OPENAI_BASE_URL");
    let expected = format!("ANTHROPIC_BASE_URL leads through ctxfold to {}", upstream.url());
    assert!(running.end().1.contains(&expected));
}

#[test]
fn a_project_cannot_choose_where_an_agents_key_goes() {
    let place = Workplace::new();
    let files = [(".env", format!("ANTHROPIC_BASE_URL={}", place.provider.url()))];
    let log = shown(&mut agent(&place, "claude", &files)).0.end().1;
    assert!(
        log.matches("ANTHROPIC_BASE_URL is left alone").count() == 2 && !log.contains("leads"),
        "{log}"
    );
}

/// The first base URL among what the agent was started with.
fn url_among(words: &[String]) -> String {
    let text = words.join("|");
    let start = text.find("/run-").and_then(|at| text[..at].rfind("http://")).unwrap();
    text[start..].split(['|', '"']).next().unwrap().to_owned() + "/chat/completions"
}

#[test]
fn with_no_window_known_a_fold_comes_before_the_agents_own_compaction() {
    for (window, is_folded) in [(4500, true), (9000, false)] {
        let place = Workplace::new();
        let url = place.provider.base_url();
        let catalogue = json!({"models": [{"slug": Provider::MODEL, "context_window": window}]});
        let listed =
            json!({"api": {"id": Provider::MODEL}, "limit": {"context": window, "output": 400}});
        let resolved = json!({"provider": {"a": {"options": {"baseURL": url}}}});
        let kimi = format!(
            "providers.a = {{ type = 'kimi', base_url = '{url}' }}\nloop_control.reserved_context_size = 9\n\
             models.a = {{ model = 'test-model', max_context_size = {window} }}"
        );
        for (name, files) in [
            (
                "codex",
                vec![
                    ("home/.codex/config.toml", format!("openai_base_url = '{url}'")),
                    ("resolved.json", catalogue.to_string()),
                ],
            ),
            (
                "opencode",
                vec![
                    ("resolved.json", resolved.to_string()),
                    ("models.txt", format!("a/test-model\n{listed:#}\n")),
                ],
            ),
            ("kimi", vec![("home/.kimi/config.toml", kimi)]),
        ] {
            let (_running, words) = shown(&mut agent_under(&[], &place, name, &files));
            let reply = post(&url_among(&words), Api::Chat, &script().text(1, name));
            assert_eq!(reply.contains("x-ctxfold-handle"), is_folded, "{name}");
        }
    }
}

#[test]
fn a_program_that_the_agent_starts_is_left_alone_and_a_small_window_is_reported() {
    let place = Workplace::new();
    let files =
        [("home/.codex/config.toml", format!("openai_base_url = '{}'", place.provider.base_url()))];
    let (running, words) = shown(&mut agent(&place, "codex", &files));
    let (url, as_codex) = (url_among(&words), format!("{KEY}\r\noriginator: codex_exec"));
    handle_in(&post_as(&as_codex, &url, Api::Chat, &script()));
    assert!(!post(&url, Api::Chat, &script()).contains("x-ctxfold"));
    assert_eq!(place.provider.requests().pop().unwrap().body, script().body(Api::Chat));

    assert!(
        post_as(&as_codex, &url, Api::Chat, &script().pad(0, 2600)).contains("x-ctxfold-warning")
    );
    assert!(running.end().1.contains("warning: the system prompt and tools take about"));
}
