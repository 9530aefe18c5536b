//! `ctxfold run`.

use std::process::Command;

use assert_cmd::prelude::*;
use ctxfold_testkit::{Answer, Api, Provider};
use rustix::process::Signal;
use serde_json::json;

use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

const VARIABLES: [&str; 5] = [
    "OPENAI_BASE_URL",
    "ANTHROPIC_BASE_URL",
    "OPENAI_API_BASE",
    "KIMI_BASE_URL",
    "KIMI_MODEL_BASE_URL",
];
/// Prints the variables that it is given the names of, and waits for its input to end.
const SHOW: &str = r#"for name; do echo "$name: $(printenv $name || echo unset)" >&2; done; cat"#;

/// Runs a shell script, with every vendor's variable naming the test's provider.
fn run(place: &Workplace, flags: &[&str], script: &str) -> Command {
    let mut command =
        process(&["run", "--window", "3k", "--no-summary", "--store", "data/store.db"]);
    command.current_dir(&place.folder).args(flags).args(["--", "sh", "-c", script, "sh"]);
    VARIABLES.iter().fold(&mut command, |command, name| command.env_remove(name));
    command.envs(VARIABLES[..2].iter().map(|name| (name, place.provider.url())));
    command.env_remove("no_proxy").env("NO_PROXY", "intranet");
    command
}

fn shown<const N: usize>(command: &mut Command, names: [&str; N]) -> (Running, [String; N]) {
    let mut running = Running::start(command.args(names));
    let values = names.map(|name| running.word_after(&format!("{name}:")));
    (running, values)
}

#[test]
fn every_base_url_leads_through_the_proxy_to_the_upstream() {
    let (place, upstream) = (Workplace::new(), Provider::builder().window(3000).start());
    let (running, urls) =
        shown(&mut run(&place, &["--upstream", &upstream.url()], SHOW), VARIABLES);
    for (name, url) in VARIABLES.iter().zip(urls) {
        match *name {
            "ANTHROPIC_BASE_URL" => post(&(url + "/v1/messages"), Api::Anthropic, &script()),
            _ => post(&(url + "/chat/completions"), Api::Chat, &script()),
        };
    }
    let (code, log) = running.end();
    assert!(code == Some(0) && log.contains(" fold "), "{log}");
    upstream.assert_all_accepted();
    assert_eq!((upstream.requests().len(), place.provider.requests().len()), (5, 0));
}

#[test]
fn with_no_upstream_each_variable_keeps_its_own_provider() {
    let gateway =
        Provider::builder().route("/team/chat/completions", Answer::json(200, json!({}))).start();
    let (place, mut names) = (Workplace::new(), VARIABLES);
    names.swap(0, 2);
    let mut command = run(&place, &[], SHOW);
    command.env_remove("OPENAI_BASE_URL").env("OPENAI_API_BASE", gateway.url() + "/team");
    let (_running, [older, anthropic, newer, kimi, _]) = shown(&mut command, names);

    assert_eq!([newer, kimi], ["unset", "unset"]);
    handle_in(&post(&(older + "/chat/completions"), Api::Chat, &script()));
    handle_in(&post(&(anthropic + "/v1/messages"), Api::Anthropic, &script()));
    assert_eq!((gateway.all_requests().len(), place.provider.requests().len()), (1, 1));
}

#[test]
fn the_command_can_find_the_store_and_get_past_a_web_proxy() {
    let place = Workplace::new();
    let names = ["CTXFOLD_STORE", "NO_PROXY", "no_proxy"];
    let (_running, [store, upper, lower]) = shown(&mut run(&place, &[], SHOW), names);
    assert_eq!(std::path::Path::new(&store), place.store().canonicalize().unwrap());
    assert_eq!([upper, lower], ["intranet,127.0.0.1"; 2]);
}

#[test]
fn the_command_gets_a_proxy_in_place_of_the_databases_password() {
    let mut command =
        process(&["run", "--upstream", "http://127.0.0.1:0", "--", "sh", "-c", SHOW, "sh"]);
    command.env("CTXFOLD_STORE", "postgres://me:xyzzy@127.0.0.1:0/db").env("PGPASSWORD", "xyzzy");
    let names = ["CTXFOLD_STORE", "PGPASSWORD", "CTXFOLD_PROXY", "ANTHROPIC_BASE_URL"];
    let (_running, [store, password, proxy, base_url]) = shown(&mut command, names);
    assert_eq!([store, password, proxy], ["unset", "unset", &base_url]);
}

#[test]
fn the_log_can_go_to_a_file() {
    let place = Workplace::new();
    let (running, [url]) =
        shown(&mut run(&place, &["--log", "logs/proxy.log"], SHOW), [VARIABLES[0]]);
    let reply = post(&(url + "/responses"), Api::Responses, &script());
    assert_eq!(running.end().1.lines().count(), 1);
    let log = std::fs::read_to_string(place.folder.path().join("logs/proxy.log")).unwrap();
    assert!(log.contains(handle_in(&reply)));
}

#[test]
fn the_commands_output_and_exit_status_are_its_own() {
    let place = Workplace::new();
    run(&place, &[], r#"echo "$1"; exit 7"#)
        .arg("a $x --help")
        .assert()
        .code(7)
        .stdout("a $x --help\n")
        .stderr("");
    run(&place, &[], "kill -KILL $$").assert().code(137);
}

#[test]
fn a_signal_reaches_the_command_and_the_proxy_lasts_as_long_as_it_does() {
    // On a terminal an interrupt is taken to have reached the command already.
    let has_terminal = std::fs::File::open("/dev/tty").is_ok();
    for signal in [Some(Signal::TERM), (!has_terminal).then_some(Signal::INT)].into_iter().flatten()
    {
        let place = Workplace::new();
        let waiting = r#"trap 'echo caught >&2; cat; exit 9' TERM INT
            echo "$1: $OPENAI_BASE_URL" >&2; while kill -0 $PPID; do sleep 0.05; done"#;
        let (mut running, [url]) = shown(&mut run(&place, &[], waiting), ["url"]);
        running.signal(signal);
        running.word_after("caught");
        post(&(url + "/chat/completions"), Api::Chat, &script());
        assert_eq!(running.end().0, Some(9));
    }
}

#[test]
fn a_command_that_is_missing_is_named() {
    let place = Workplace::new();
    place.run(&["run"]).code(2).says("COMMAND");
    let upstream = place.provider.url();
    place
        .run(&["run", "--upstream", &upstream, "--", "./no-such-agent"])
        .code(1)
        .says("no-such-agent");
}
