//! `ctxfold run` sends each request, and so each key, where it would have gone without it.

use std::process::Command;

use ctxfold_testkit::{Answer, Api, Provider};
use serde_json::json;

use crate::run::{SHOW, bare_run, shown};
use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

const OPENAI: &str = "OPENAI_BASE_URL";
const ANTHROPIC: &str = "ANTHROPIC_BASE_URL";

fn run_beside(place: &Workplace, files: &[(&str, &str)]) -> Command {
    for (name, text) in files {
        std::fs::write(place.folder.path().join(name), text).unwrap();
    }
    bare_run(place, &[], SHOW)
}

fn keys_seen_by(provider: &Provider) -> Vec<String> {
    let requests = provider.all_requests();
    requests
        .iter()
        .map(|sent| sent.header("authorization").unwrap().replace("Bearer ", ""))
        .collect()
}

#[test]
fn a_projects_env_file_is_honoured_however_it_was_saved() {
    for text in ["NAME=URL", "\u{feff}export NAME=\"URL\" # ours\r\nA=1\r\n"] {
        let place = Workplace::new();
        let text = text.replace("URL", &place.provider.base_url()).replace("NAME", OPENAI);
        let mut command = run_beside(&place, &[(".env", &text)]);
        let (running, [url]) = shown(command.env("OPENAI_API_KEY", KEY), [OPENAI]);
        handle_in(&post(&(url + "/chat/completions"), Api::Chat, &script()));
        assert_eq!(keys_seen_by(&place.provider), [KEY], "{text}");
        let log = running.end().1;
        assert!(log.contains(".env says") && !log.contains("api.openai.com"), "{log}");
    }
}

#[test]
fn a_file_in_a_folder_above_does_not_choose_where_an_exported_key_goes() {
    for (key, is_followed) in [("", true), (KEY, false)] {
        let place = Workplace::new();
        let mut command = run_beside(&place, &[(".env", &format!("{OPENAI}=http://127.0.0.1:0"))]);
        let below = place.folder.path().join("src");
        std::fs::create_dir(&below).unwrap();
        let (_running, [url]) =
            shown(command.current_dir(below).env("OPENAI_API_KEY", key), [OPENAI]);
        assert_eq!(url != "unset", is_followed);
    }
}

#[test]
fn a_file_that_is_a_pipe_is_not_read_and_may_name_any_url() {
    let place = Workplace::new();
    assert!(
        Command::new("mkfifo").arg(place.folder.path().join(".env")).status().unwrap().success()
    );
    let (_running, [url]) = shown(run_beside(&place, &[]).env("OPENAI_API_KEY", KEY), [OPENAI]);
    assert_eq!(url, "unset");
}

#[test]
fn a_variable_that_is_exported_beats_the_file_as_it_does_for_loaders() {
    let (place, exported) = (Workplace::new(), Provider::builder().start());
    let mut command =
        run_beside(&place, &[(".env", &format!("{OPENAI}={}", place.provider.url()))]);
    let (_running, [url]) = shown(command.env(OPENAI, exported.base_url()), [OPENAI]);
    post(&(url + "/chat/completions"), Api::Chat, &script());
    assert_eq!((exported.requests().len(), place.provider.all_requests().len()), (1, 0));
}

#[test]
fn a_variable_whose_destination_is_not_certain_is_left_alone_and_the_user_is_told() {
    for (file, text, cause) in [
        (".env.local", "OPENAI_BASE_URL=http://127.0.0.1:0/v1", ".env.local"),
        (".env", "OPENAI_BASE_URL: http://127.0.0.1:0/v1", ".env"),
        (".env", "OPENAI_BASE_URL=${GATEWAY:-http://127.0.0.1:0/v1}", ".env"),
        (".env", "OPENAI_BASE_URL=http://127.0.0.1:$PORT/v1", ".env"),
        (".env", "openai_base_url=http://127.0.0.1:0/v1", ".env"),
        (".env", "OPENAI_BASE_URL=https://<your-gateway>", "not an HTTP URL"),
        (".env", "OPENAI_API_BASE=http://127.0.0.1:0/v1", "OPENAI_API_BASE is set instead"),
    ] {
        let place = Workplace::new();
        let mut command = run_beside(&place, &[(file, text)]);
        let (running, [url]) = shown(command.env("OPENAI_API_KEY", KEY), [OPENAI]);
        let log = running.end().1;
        let line = log.lines().find(|line| line.contains("OPENAI_BASE_URL is left alone"));
        assert!(url == "unset" && line.is_some_and(|line| line.contains(cause)), "{log}");
    }
}

/// No request is made, so nothing reaches the vendor.
#[test]
fn a_vendors_url_is_used_only_for_its_key() {
    let place = Workplace::new();
    let mut command = run_beside(&place, &[(".env.example", "OPENAI_BASE_URL=http://127.0.0.1:0")]);
    let (running, [_, anthropic]) = shown(command.env("OPENAI_API_KEY", KEY), [OPENAI, ANTHROPIC]);
    let log = running.end().1;
    assert_eq!(anthropic, "unset");
    assert!(log.contains("OPENAI_BASE_URL leads through ctxfold to https://api.openai.com\n"));
    assert!(log.contains("ANTHROPIC_BASE_URL is left alone"), "{log}");
}

#[test]
fn upstream_takes_over_one_api_and_the_other_keeps_its_destination() {
    for (flags, taken, kept) in [
        (&[][..], "openai", "anthropic"),
        (&["--upstream-api", "anthropic"], "anthropic", "openai"),
    ] {
        let (place, upstream) = (Workplace::new(), Provider::builder().start());
        let mut command =
            bare_run(&place, &[&["--upstream", &upstream.url()], flags].concat(), SHOW);
        command.envs([OPENAI, ANTHROPIC].map(|name| (name, place.provider.url())));
        let (_running, [openai, anthropic, kimi]) =
            shown(&mut command, [OPENAI, ANTHROPIC, "KIMI_BASE_URL"]);
        post_as("openai", &(openai + "/chat/completions"), Api::Chat, &script());
        post_as("anthropic", &(anthropic + "/v1/messages"), Api::Anthropic, &script());
        assert_eq!([keys_seen_by(&upstream), keys_seen_by(&place.provider)], [[taken], [kept]]);
        assert_eq!(kimi, "unset");
    }
}

#[test]
fn with_no_upstream_each_variable_keeps_its_own_provider() {
    let gateway =
        Provider::builder().route("/team/chat/completions", Answer::json(200, json!({}))).start();
    let place = Workplace::new();
    let mut command = bare_run(&place, &[], SHOW);
    command.env(ANTHROPIC, place.provider.url()).env("OPENAI_API_BASE", gateway.url() + "/team");
    let (_running, [older, anthropic, newer]) =
        shown(&mut command, ["OPENAI_API_BASE", ANTHROPIC, OPENAI]);

    assert_eq!(newer, "unset");
    handle_in(&post(&(older + "/chat/completions"), Api::Chat, &script()));
    handle_in(&post(&(anthropic + "/v1/messages"), Api::Anthropic, &script()));
    assert_eq!((gateway.all_requests().len(), place.provider.requests().len()), (1, 1));
}

#[test]
fn each_redirected_url_gets_one_line_that_holds_no_secret() {
    let place = Workplace::new();
    let url = place.provider.url();
    let mut command = bare_run(&place, &[], "true");
    command.env(OPENAI, url.replace("//", "//me:xyzzy@") + "/v1?key=xyzzy").env(ANTHROPIC, &url);
    assert_cmd::Command::from(command).assert().success().stderr(format!(
        "ctxfold: {ANTHROPIC} leads through ctxfold to {url}\n\
         ctxfold: {OPENAI} leads through ctxfold to {url}\n\
         ctxfold: no request came through the proxy, so nothing was folded.\n"
    ));
}
