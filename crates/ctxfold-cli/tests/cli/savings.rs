//! The receipt of `run`, and `ctxfold status`.

use assert_cmd::prelude::*;
use ctxfold::internal::grouped;
use ctxfold_testkit::{Answer, Api, Provider, Script};
use rustix::process::Signal;
use serde_json::Value;

use crate::run::{SHOW, run, shown};
use crate::serve::serve;
use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

fn steps(count: usize) -> Script {
    let letters: String = (1..=count).map(|n| format!("A(c{n}) T(c{n}) ")).collect();
    let script = Script::parse(&format!("S U {letters}")).text(1, OPENING).field("model", "m");
    (1..=count).fold(script, |script, step| script.pad(1 + 2 * step, 300))
}

/// What `run` prints after it has sent all the steps of `script`.
fn receipt(place: &Workplace, flags: &[&str], script: &Script) -> String {
    let (running, [url]) = shown(&mut run(place, flags, SHOW), ["OPENAI_BASE_URL"]);
    for step in script.prefixes() {
        post(&format!("{url}/chat/completions"), Api::Chat, &step);
    }
    running.end().1
}

fn with_prices(place: &Workplace, prices: &str) -> [&'static str; 2] {
    std::fs::write(place.folder.path().join("c.toml"), format!("[prices]\nm = {{ {prices} }}"))
        .unwrap();
    ["--config", "c.toml"]
}

#[track_caller]
fn row<'a>(receipt: &'a str, label: &str) -> &'a str {
    let found = receipt.lines().find_map(|line| line.trim().strip_prefix(label));
    found.unwrap_or_else(|| panic!("no {label} in {receipt}")).trim()
}

fn status(place: &Workplace) -> Vec<Value> {
    place.run(&["status", "--json"]).success().json().as_array().unwrap().clone()
}

#[test]
fn it_has_the_providers_own_count_and_a_command_that_works() {
    let place = Workplace::new();
    let text = receipt(&place, &with_prices(&place, "input = 100, output = 1"), &steps(30));
    let requests = place.provider.requests();
    let sent: usize = requests.iter().map(|request| request.tokens).sum();
    let cached: usize = requests.iter().map(|request| request.cached_tokens).sum();
    assert!(text.contains("31 steps, "), "{text}");
    let start = format!("{} reported tokens, against an estimated ", grouped(sent));
    let without = row(&text, "Sent").strip_prefix(&start).expect(&text).split(' ').next().unwrap();
    let without: f64 = without.replace(',', "").parse().unwrap();
    let count = |step: Script| ctxfold_testkit::count_tokens(Api::Chat, &step.body(Api::Chat));
    let truly: usize = steps(30).prefixes().map(count).sum();
    assert!((without / truly as f64 - 1.0).abs() < 0.05, "{without} {truly}");
    assert!(
        row(&text, "Cache").starts_with(&format!("{:.0}%", 100.0 * cached as f64 / sent as f64))
    );
    let saved = format!("saved about ${:.2}, ", (without - sent as f64) * 100.0 / 1e6);
    assert!(row(&text, "Net").starts_with(&saved) && text.contains("at your prices"), "{text}");

    let command = Vec::from_iter(row(&text, "Report").split(' ').skip(1).chain(["-o", "-"]));
    assert!(place.run(&command).success().out().contains("café"));
}

#[test]
fn a_loss_is_called_one() {
    let place = Workplace::new();
    let flags = with_prices(&place, "input = 100, output = 1, cache_read = 0");
    assert!(row(&receipt(&place, &flags, &steps(12)), "Net").starts_with("lost about $"));
}

#[test]
fn estimates_are_called_so_and_an_unknown_model_has_no_money() {
    let place = Workplace::with(
        Provider::builder().respond(|_| Answer::text("ok").without_usage()).start(),
    );
    let text = receipt(&place, &[], &steps(12));
    assert!(
        row(&text, "Sent").contains("estimated tokens") && !text.contains("reported tokens"),
        "{text}"
    );
    assert!(row(&text, "Net").contains("\"m\" are not known") && !text.contains('$'), "{text}");
}

#[test]
fn it_says_why_nothing_was_folded() {
    let place = Workplace::new();
    let text = receipt(&place, &[], &steps(2));
    assert!(
        row(&text, "No fold").contains("and folds start at 2,") && !text.contains("Net"),
        "{text}"
    );
    let idle = run(&place, &[], "true").assert().success().stdout("").err();
    assert!(idle.contains("no request came through the proxy"), "{idle}");
}

#[test]
fn refused_steps_and_a_delayed_fold_are_told() {
    let place = Workplace::with(Provider::builder().window(1000).start());
    let (running, [url]) = shown(&mut run(&place, &["--shadow"], SHOW), ["OPENAI_BASE_URL"]);
    let mut reply =
        begin("POST", &format!("{url}/chat/completions"), &steps(8).body(Api::Chat).to_string());
    std::io::copy(&mut reply, &mut std::io::sink()).unwrap();
    assert!(
        row(&running.end().1, "Failed")
            .starts_with("1 more, which the provider refused, 1 as too long")
    );

    let text = receipt(&Workplace::new(), &["--fold-at", "1000"], &steps(4));
    assert!(row(&text, "No fold").contains("would not pay while the cache is warm"), "{text}");
}

#[test]
fn a_summary_is_counted_as_the_provider_did_though_the_agent_does_not_stream() {
    let place = Workplace::new();
    let (_server, url) = serve(&place, &[]);
    steps(12).prefixes().for_each(|step| _ = post(&url, Api::Chat, &step));
    let is_counted = || {
        let streamed =
            place.provider.requests().into_iter().filter(|request| request.body["stream"] == true);
        let tokens: usize = streamed.map(|request| request.tokens).sum();
        tokens > 0 && status(&place)[0]["summary_input_tokens"] == tokens
    };
    let pause = || std::thread::sleep(std::time::Duration::from_millis(50));
    assert!((0..600).inspect(|_| pause()).any(|_| is_counted()), "{:?}", status(&place));
}

#[test]
fn shadow_mode_predicts_the_folds_of_a_real_run() {
    let [real, shadow] =
        [&[][..], &["--shadow"]].map(|flags| receipt(&Workplace::new(), flags, &steps(30)));
    let folds = |text: &str| -> usize {
        let line = text.lines().find(|line| line.contains("31 steps")).expect(text);
        line.rsplit(' ').nth(1).unwrap().parse().unwrap()
    };
    assert!(folds(&real) > 2 && folds(&real).abs_diff(folds(&shadow)) <= 1, "{real}{shadow}");
    assert!(row(&shadow, "Net").starts_with("would have "), "{shadow}");
}

#[test]
fn status_shows_what_is_running_and_nothing_that_was_killed() {
    let place = Workplace::new();
    place.run(&["status", "--line"]).success().stdout("ctxfold: not running\n");
    let (server, url) = serve(&place, &["--no-summary"]);
    let mut follow = place.process(&["status", "--follow", "--line"]);
    let mut follow = follow.stdout(std::process::Stdio::piped()).spawn().unwrap();
    post(&url, Api::Chat, &script());
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(follow.stdout.take().unwrap()));
    assert!(lines.any(|line| line.unwrap().contains("1 fold")));
    follow.kill().and_then(|()| follow.wait()).unwrap();

    let [shown] = &status(&place)[..] else { panic!("one is running") };
    assert_eq!(shown["reported_tokens"], place.provider.requests()[0].tokens);
    assert!(place.run(&["status"]).success().out().contains("1 step, 1 fold."));
    server.signal(Signal::KILL);
    server.end();
    assert!(status(&place).is_empty());
}

#[test]
fn under_run_it_shows_that_run_alone() {
    let place = Workplace::new();
    let _other = serve(&place, &[]);
    let script = format!("'{}' status --line --store data/store.db", env!("CARGO_BIN_EXE_ctxfold"));
    run(&place, &[], &script).assert().success().stdout("ctxfold: 0 folds\n");
}
