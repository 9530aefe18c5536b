//! `ctxfold run`.

use std::io::Read;
use std::process::Command;

use assert_cmd::prelude::*;
use ctxfold_testkit::Api;
use rustix::process::Signal;

use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

/// Prints the variables that it is given the names of, and waits for its input to end.
pub(crate) const SHOW: &str =
    r#"for name; do echo "$name: $(printenv $name || echo unset)" >&2; done; cat"#;

/// Runs a shell script with no URL or key in its environment.
pub(crate) fn bare_run(place: &Workplace, flags: &[&str], script: &str) -> Command {
    let mut command =
        process(&["run", "--window", "3k", "--no-summary", "--store", "data/store.db"]);
    command.current_dir(&place.folder).args(flags).args(["--", "sh", "-c", script, "sh"]);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command
}

/// [`bare_run`], with both vendors' variables naming the test's provider.
pub(crate) fn run(place: &Workplace, flags: &[&str], script: &str) -> Command {
    let mut command = bare_run(place, flags, script);
    command
        .envs(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"].map(|name| (name, place.provider.url())));
    command.env("NO_PROXY", "intranet");
    command
}

pub(crate) fn shown<const N: usize>(
    command: &mut Command,
    names: [&str; N],
) -> (Running, [String; N]) {
    let mut running = Running::start(command.args(names));
    let values = names.map(|name| running.word_after(&format!("{name}:")));
    (running, values)
}

#[test]
fn only_those_who_know_this_runs_prefix_are_served() {
    let place = Workplace::new();
    let [(_first, [url]), (_second, [other])] =
        [(); 2].map(|()| shown(&mut run(&place, &[], SHOW), ["ANTHROPIC_BASE_URL"]));
    let ((root, prefix), (_, others)) =
        (url.rsplit_once('/').unwrap(), other.rsplit_once('/').unwrap());
    for start in ["", &format!("/{others}"), &format!("/{prefix}0"), &format!("/{}", &prefix[..35])]
    {
        for path in ["/v1/messages", "/ctxfold/recall", "/metrics"] {
            let mut reply = String::new();
            begin("POST", &format!("{root}{start}{path}"), "").read_to_string(&mut reply).unwrap();
            assert!(reply.starts_with("HTTP/1.0 403") && !reply.contains(prefix), "{reply}");
        }
    }
    assert_eq!(place.provider.all_requests().len(), 0);
    post(&format!("{url}/v1/messages"), Api::Anthropic, &script());
    assert_eq!(place.provider.requests()[0].path, "/v1/messages");
}

#[test]
fn a_later_run_with_a_rotated_token_keeps_its_folds() {
    let place = Workplace::new();
    let [first, second] = ["token-of-today", "token-of-tomorrow"].map(|token| {
        let (running, [url]) = shown(&mut run(&place, &[], SHOW), ["OPENAI_BASE_URL"]);
        let reply = post_as(token, &(url + "/chat/completions"), Api::Chat, &script());
        (handle_in(&reply).to_owned(), running.end().1.contains(" fold "))
    });
    assert_eq!((&first.0, first.1, second.1), (&second.0, true, false));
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
    let home = tempfile::tempdir().unwrap();
    let mut command =
        process(&["run", "--upstream", "http://127.0.0.1:0", "--", "sh", "-c", SHOW, "sh"]);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", home.path()).current_dir(&home);
    command.env("CTXFOLD_STORE", "postgres://me:xyzzy@127.0.0.1:0/db").env("PGPASSWORD", "xyzzy");
    let names = ["CTXFOLD_STORE", "PGPASSWORD", "CTXFOLD_PROXY", "OPENAI_BASE_URL"];
    let (_running, [store, password, proxy, base_url]) = shown(&mut command, names);
    assert_eq!([store, password, proxy + "/v1"], ["unset", "unset", &base_url]);
}

#[test]
fn the_log_can_go_to_a_file() {
    let place = Workplace::new();
    let (running, [url]) =
        shown(&mut run(&place, &["--log", "logs/proxy.log"], SHOW), ["OPENAI_BASE_URL"]);
    let reply = post(&(url + "/responses"), Api::Responses, &script());
    assert!(!running.end().1.contains("INFO"));
    let log = std::fs::read_to_string(place.folder.path().join("logs/proxy.log")).unwrap();
    assert!(log.contains("INFO") && log.contains(handle_in(&reply)));
}

#[test]
fn the_commands_output_and_exit_status_are_its_own() {
    let place = Workplace::new();
    run(&place, &[], r#"echo "$1"; exit 7"#)
        .arg("a $x --help")
        .assert()
        .code(7)
        .stdout("a $x --help\n");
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
