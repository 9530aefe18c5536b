//! The recall tool that `ctxfold run` gives each agent. `e2e/agents/run` tries it on the real ones.

use std::path::Path;

use serde_json::{Value, json};

use crate::run_agents::{agent_under, assert_leads_to, shown};
use crate::workplace::Workplace;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ctxfold");

fn json_in(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[track_caller]
fn assert_is_ours(server: &Value, place: &Workplace) {
    assert_eq!((&server["command"], &server["args"]), (&json!(PROGRAM), &json!(["mcp"])));
    assert!(
        Path::new(server["env"]["CTXFOLD_STORE"].as_str().unwrap())
            .ends_with(Path::new(place.folder.path().file_name().unwrap()).join("store.db"))
    );
}

#[test]
fn claude_code_gets_it_without_a_prompt_and_its_own_prompt_stays_apart() {
    let place = Workplace::new();
    let (running, words) = shown(agent_under(&[], &place, "claude", &[]).arg("fix-it"));
    let file = words[0].strip_prefix("--mcp-config=").unwrap();
    assert_is_ours(&json_in(file)["mcpServers"]["ctxfold"], &place);
    assert_eq!(words[1..3], ["--allowedTools=mcp__ctxfold__recall", "fix-it"]);
    running.end();
    assert!(!Path::new(file).exists());
}

#[test]
fn none_is_added_if_it_is_turned_off_forbidden_useless_or_there_already() {
    let own = json!({"mcpServers": {"ctxfold": {}}}).to_string();
    let codex = "openai_base_url = 'http://127.0.0.1:9/v1'\n[mcp_servers.ctxfold]";
    for (name, flags, arguments, file) in [
        ("claude", "--no-recall", "", None),
        ("claude", "--no-messages", "", None),
        ("claude", "", "update", None),
        ("claude", "", "--strict-mcp-config", None),
        ("claude", "", "", Some(("home/.claude.json", own.as_str()))),
        (
            "claude",
            "",
            "",
            Some(("home/.claude/remote-settings.json", r#"{"disableSideloadFlags": true}"#)),
        ),
        ("claude", "", "", Some((".mcp.json", own.as_str()))),
        ("codex", "", "", Some(("home/.codex/config.toml", codex))),
        ("opencode", "", "", Some(("resolved.json", r#"{"mcp": {"ctxfold": {}}}"#))),
        ("opencode", "", "", Some(("resolved.json", r#"{"permission": {"*": "deny"}}"#))),
        (
            "kimi",
            "--upstream http://127.0.0.1:9",
            "",
            Some(("help.txt", "Kimi Code has no such flag")),
        ),
    ] {
        let (place, files) =
            (Workplace::new(), Vec::from_iter(file.map(|(path, text)| (path, text.to_owned()))));
        let mut command =
            agent_under(&Vec::from_iter(flags.split_whitespace()), &place, name, &files);
        let (_running, words) = shown(command.args(arguments.split_whitespace()));
        assert!(
            !words.concat().replace(arguments, "").contains("mcp"),
            "{name} {flags} {file:?}: {words:?}"
        );
    }
}

#[test]
fn codex_gets_it_as_toml_with_no_value_of_a_variable() {
    let place = Workplace::new();
    let files =
        [("home/.codex/config.toml", format!("openai_base_url = '{}'", place.provider.base_url()))];
    let (_running, words) = shown(&mut agent_under(&[], &place, "codex", &files));
    let lines =
        Vec::from_iter(words.iter().filter(|word| word.starts_with("mcp_servers")).cloned());
    let config: Value = toml::from_str(&lines.join("\n")).unwrap();
    let server = &config["mcp_servers"]["ctxfold"];
    assert_eq!(
        (&server["command"], &server["env_vars"]),
        (&json!(PROGRAM), &json!(["CTXFOLD_STORE"]))
    );
}

#[test]
fn kimi_keeps_its_usual_servers() {
    let place = Workplace::new();
    let files = [
        ("help.txt", "--mcp-config".into()),
        ("home/.kimi/mcp.json", r#"{"mcpServers": {"other": {}}}"#.into()),
    ];
    let (_running, words) =
        shown(&mut agent_under(&["--upstream", &place.provider.url()], &place, "kimi", &files));
    assert!(json_in(&words[1])["mcpServers"]["other"].is_object());
    assert_is_ours(&json_in(&words[3])["mcpServers"]["ctxfold"], &place);
}

#[test]
fn opencodes_own_rules_keep_their_order() {
    let (place, rules) = (Workplace::new(), r#""permission":{"read":"allow","*":"ask"}"#);
    for (own, expected) in [
        ("{}".into(), r#""permission":{"ctxfold_recall":"allow"}"#),
        (format!("{{{rules}}}"), rules),
    ] {
        let mut command = agent_under(&[], &place, "opencode", &[("resolved.json", "{}".into())]);
        let (_running, words) = shown(command.env("OPENCODE_CONFIG_CONTENT", own));
        let overlay: Value = serde_json::from_str(&words[1]).unwrap();
        assert_eq!(overlay["mcp"]["ctxfold"]["command"], json!([PROGRAM, "mcp"]));
        assert!(words[1].contains(expected), "{}", words[1]);
    }
}

#[test]
fn pi_gets_it_and_its_proxies_from_an_extension() {
    let place = Workplace::new();
    let models = json!({"providers": {"a": {"baseUrl": place.provider.base_url()}}}).to_string();
    let (_running, words) = shown(&mut agent_under(
        &["--window", "3k"],
        &place,
        "pi",
        &[("home/.pi/agent/models.json", models)],
    ));
    let source = std::fs::read_to_string(&words[1]).unwrap();
    let settings = source
        .lines()
        .next()
        .unwrap()
        .trim_start_matches("const settings = ")
        .trim_end_matches(';');
    let settings: Value = serde_json::from_str(settings).unwrap();
    assert_is_ours(&settings["recall"], &place);
    let [own, anthropic, _] = &settings["routes"].as_array().unwrap()[..] else {
        panic!("{settings}")
    };
    assert_leads_to(own["baseUrl"].as_str().unwrap(), &place.provider);
    assert!(!anthropic["baseUrl"].as_str().unwrap().ends_with("/v1"));
}
