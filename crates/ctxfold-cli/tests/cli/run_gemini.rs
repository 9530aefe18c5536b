//! `ctxfold run -- gemini`, played by a script that prints its variables.

use crate::run_agents::agent_under;
use crate::serving::*;
use crate::workplace::Workplace;

const AGENT: &str = r#"#!/bin/sh
echo "shown: $GOOGLE_GEMINI_BASE_URL|$CODE_ASSIST_ENDPOINT|$GEMINI_CLI_AUTH_OVERRIDE" >&2"#;
const SETTINGS: &str = "home/.gemini/settings.json";

/// Whether the API and Code Assist lead through ctxfold, the login that is forced, and all that was said.
fn started(files: &[(&str, String)], variables: &[(&str, &str)]) -> (bool, bool, String, String) {
    let place = Workplace::new();
    let mut command = agent_under(&[], &place, "gemini", files);
    std::fs::write(place.folder.path().join("gemini"), AGENT).unwrap();
    let mut running = Running::start(command.envs(variables.iter().copied()));
    let shown = Vec::from_iter(running.word_after("shown:").split('|').map(String::from));
    let is_ours = |at: usize| shown[at].starts_with("http://127.0.0.1");
    (is_ours(0), is_ours(1), shown[2].clone(), running.end().1)
}

fn login(kind: &str) -> [(&'static str, String); 1] {
    let text =
        format!("// Mine.\n{{\"security\": {{\"auth\": {{\"selectedType\": \"{kind}\"}}}}}}");
    [(SETTINGS, text)]
}

#[test]
fn only_the_service_that_it_logs_in_to_gets_a_proxy() {
    let (api, code_assist, forced, said) = started(&login("gemini-api-key"), &[]);
    assert!(api && !code_assist && forced.is_empty());
    assert!(said.contains("to https://generativelanguage.googleapis.com"));

    let (api, code_assist, forced, said) =
        started(&login("oauth-personal"), &[("GEMINI_API_KEY", "k")]);
    assert!(!api && code_assist && forced.is_empty());
    assert!(said.contains("to https://cloudcode-pa.googleapis.com"));

    let (api, code_assist, _, said) = started(&login("vertex-ai"), &[]);
    assert!(!api && !code_assist && said.contains("GOOGLE_VERTEX_BASE_URL is left alone"));
}

#[test]
fn with_no_login_chosen_it_goes_on_using_its_key() {
    let in_file = [("home/.gemini/.env", "GEMINI_API_KEY=k".to_owned())];
    for (api, _, forced, _) in [started(&[], &[("GEMINI_API_KEY", "k")]), started(&in_file, &[])] {
        assert!(api && forced == "gemini-api-key");
    }
    let (api, _, forced, _) = started(&[], &[]);
    assert!(!api && forced.is_empty());
}

#[test]
fn a_base_url_in_its_own_files_or_a_sandbox_is_left_alone() {
    let gateway = [(".gemini/.env", "GOOGLE_GEMINI_BASE_URL=https://gateway.test".to_owned())];
    let key = ("GEMINI_API_KEY", "k");
    for (api, _, _, said) in
        [started(&gateway, &[key]), started(&[], &[key, ("GEMINI_SANDBOX", "docker")])]
    {
        assert!(!api && said.contains("GOOGLE_GEMINI_BASE_URL is left alone"), "{said}");
    }
}
