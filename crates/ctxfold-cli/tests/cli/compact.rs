//! The flags of `ctxfold compact`.

use std::fs;

use ctxfold_testkit::{Answer, Api, Provider, count_tokens, validate};

use crate::support::*;

const SUMMARY: &str = "The till rounds each line before adding. The fix is written but untested.";
const RULE: &str = "never change the columns or the dates in the billing export";

#[test]
fn the_example_fits_and_keeps_what_is_needed_to_go_on() {
    let run = ctxfold(&["compact", EXAMPLE, "--window", "8k"]).assert().success();
    run.says("Compacted: ").says("in a window of 8,000");
    assert_eq!(validate(Api::Chat, &run.json()), Ok(()));
    assert!(count_tokens(Api::Chat, &run.json()) + 1024 <= 8000);
    for fact in ["billing run crashed", RULE, "Document it in docs/billing.md", "NameError"] {
        assert!(run.out().contains(fact), "{fact}");
    }
}

#[test]
fn if_needed_passes_a_small_transcript_through() {
    let run = |window| ctxfold(&["compact", EXAMPLE, "--if-needed", "--window", window]).assert();
    let original = fs::read_to_string(EXAMPLE).unwrap();
    run("100k").success().stdout(original).says("below the trigger of 85,000");
    run("8k").success().says("Compacted: ");
}

#[test]
fn keep_counts_user_and_assistant_messages() {
    let messages = chat_messages();
    let run = piped("compact", &["--keep", "3"], to_lines(&messages)).success();
    assert_eq!(from_lines(&run.out())[2..], messages[messages.len() - 4..]);
    assert!(!run.err().contains("honoured"));
}

#[test]
fn keeping_fewer_than_asked_is_noted() {
    let run = piped("compact", &["--keep", "9", "--window", "2k"], to_lines(&chat_messages()));
    let run = run.success();
    let is_turn = |message: &&serde_json::Value| message["role"] != "tool";
    let kept = from_lines(&run.out())[2..].iter().filter(is_turn).count();
    run.says("--keep 9 could not be honoured").says(&format!("messages kept: {kept}."));
}

#[test]
fn markdown_is_the_fold_and_then_the_kept_messages() {
    let note = ctxfold(&["compact", EXAMPLE, "--to", "markdown"]).assert().success().out();
    assert!(note.starts_with("[ctxfold: compacted context]"));
    let (fold, tail) = note.split_once("[end of compacted context]").unwrap();
    assert!(fold.contains(RULE) && tail.contains("NameError"));
    assert!(!note.contains("You are a coding agent"));
}

#[test]
fn a_named_model_writes_the_summary_with_the_focus() {
    for api in ["chat", "anthropic", "responses"] {
        for strategy in ["ledger", "simple"] {
            let provider = Provider::builder().respond(|_| Answer::text(SUMMARY)).start();
            let mut run = ctxfold(&["compact", EXAMPLE, "--window", "32k", "--focus", "rounding"]);
            run.args(["--strategy", strategy, "--api", api, "--model", "small"]);
            let run = run.args(["--base-url", &provider.base_url()]).assert().success();
            run.says("Summarising up to message").says("written by small");
            assert!(run.out().contains(SUMMARY));
            assert!(provider.requests()[0].text().contains("rounding"));
            provider.assert_all_accepted();
        }
    }
}

#[test]
fn a_cut_off_summary_stops_only_the_simple_strategy() {
    let provider = Provider::builder().respond(|_| Answer::cut_off(SUMMARY)).start();
    let run = |strategy| {
        let mut run = ctxfold(&["compact", EXAMPLE, "--strategy", strategy, "--model", "small"]);
        run.args(["--base-url", &provider.base_url()]).assert()
    };
    run("simple").code(1).stdout("");
    let out = run("ledger").success().says("Summary: none").out();
    assert!(out.contains(RULE) && !out.contains(SUMMARY));
}

#[test]
fn focus_without_a_model_is_a_warning() {
    ctxfold(&["compact", EXAMPLE, "--focus", "x"]).assert().success().says("no model is named");
}

#[test]
fn bad_usage_exits_with_2() {
    for (flags, cause) in [
        (&["--if-needed"][..], "needs a window"),
        (&["--strategy", "simple"], "needs a model"),
        (&["--window", "0"], "such as 32000"),
        (&["--model", "small"], "no base URL"),
        (&["--config", "absent.toml"], "absent.toml"),
    ] {
        ctxfold(&["compact", EXAMPLE]).args(flags).assert().code(2).stdout("").says(cause);
    }
}

#[test]
fn the_readmes_example_is_what_its_command_gives() {
    let readme = include_str!("../../../../README.md").replace("\r\n", "\n");
    let (_, command) = readme.split_once("cargo run -q -p ctxfold-cli -- ").unwrap();
    let arguments = Vec::from_iter(command.lines().next().unwrap().split(' '));
    let run =
        ctxfold(&arguments).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).assert();
    let shown = readme.split("````").nth(1).unwrap().trim_start_matches("text\n");
    assert!(run.success().says("3,087 → 218 tokens").out().starts_with(shown));
}

#[test]
fn the_summariser_is_sent_no_secret() {
    let provider = Provider::builder().respond(|_| Answer::text(SUMMARY)).start();
    let input = script().text(3, "SMTP_PASSWORD=plum7pie\nurl: amqp://till:pear9tart@queue/shop");
    let flags = ["--window", "3k", "--base-url", &provider.base_url(), "--model", "m"];
    piped("compact", &flags, input.body(Api::Chat).to_string()).success();
    let asked = String::from_iter(provider.requests().iter().map(|request| request.text()));
    assert!(
        asked.contains("SMTP_PASSWORD")
            && !asked.contains("plum7pie")
            && !asked.contains("pear9tart")
    );
}

#[test]
fn a_file_that_grows_while_it_is_compacted_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (path, lines) = (folder.path().join("live.jsonl"), to_lines(&chat_messages()));
    let (file, grown) =
        (path.clone(), lines.clone() + "{\"role\":\"user\",\"content\":\"And this.\"}\n");
    fs::write(&path, lines).unwrap();
    let written = grown.clone();
    let appending =
        move |_: &_| fs::write(&file, &written).map(|()| Answer::text(SUMMARY)).unwrap();
    let (provider, name) = (Provider::builder().respond(appending).start(), path.to_str().unwrap());
    let flags = ["--window", "3k", "--base-url", &provider.base_url(), "--model", "m"];
    ctxfold(&["compact", name, "-o", name]).args(flags).assert().failure().says("it changed while");
    assert!(
        fs::read_to_string(&path).unwrap() == grown
            && folder.path().read_dir().unwrap().count() == 1
    );
}

/// A request of so many sentences, and what `compact` makes of it and a reply of so many questions.
fn short_talk(sentences: usize, questions: usize) -> (String, String) {
    let request = "Water the beds by the wall, and then the ones by the gate. ".repeat(sentences);
    let said = |role, text: &str| serde_json::json!({"role": role, "content": text});
    let talk = [said("user", &request), said("assistant", &"Which can? ".repeat(questions))];
    let talk = [&talk[..], &[said("user", "Red."), said("assistant", "Done.")]].concat();
    (request, piped("compact", &[], serde_json::to_string(&talk).unwrap()).success().out())
}

#[test]
fn a_short_request_is_not_clipped_to_halve_a_short_conversation() {
    let (request, out) = short_talk(8, 40);
    assert!(out.contains(request.trim()), "{out}");
}

#[test]
fn a_somewhat_longer_one_is_folded_around_its_whole_request() {
    let (request, out) = short_talk(12, 160);
    assert!(out.contains("compacted context") && out.contains(request.trim()), "{out}");
}
