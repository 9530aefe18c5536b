//! `ctxfold chat`, with a pipe for its input.

use ctxfold_testkit::{Answer, Provider};
use serde_json::json;

use crate::support::*;
use crate::workplace::*;

#[test]
fn each_line_is_a_turn_and_a_name_resumes() {
    for api in ["chat", "anthropic", "responses"] {
        let answers = [Answer::text("one"), Answer::text("\x1b]0;two\x07")];
        let place = Workplace::with(Provider::builder().queue(answers).start());
        let flags = ["chat", "--api", api, "--system", "Be brief.", "--max-output-tokens", "77"];
        let run = place.feed(&flags, "first\r\n\n/etc/hosts\n/quit\nunsent\n");
        let run = run.success().stdout("one\n␛]0;two\u{fffd}\n");
        let body = place.provider.requests().pop().unwrap().body;
        assert!(body.as_object().unwrap().values().any(|value| *value == 77), "{body}");

        let name = place.listed()[0]["name"].as_str().unwrap().to_owned();
        run.says(&format!("--conversation {name}"));
        let run = place.feed(&["chat", "--api", api, "--conversation", &name], "third");
        run.success().stdout("ok\n").says("after message 4");
        for text in ["Be brief.", "first", "one", "/etc/hosts", "third"] {
            assert!(place.last_prompt().contains(text), "{api}: {text}");
        }
        place.provider.assert_all_accepted();
    }
}

#[test]
fn lines_are_read_however_they_were_saved() {
    let place = Workplace::new();
    let feed =
        |bytes| assert_cmd::Command::from(place.process(&["chat"])).write_stdin(bytes).assert();
    let text = "\u{feff}/help\r\ncafé\r\n";
    for saved in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        feed(saved).success();
        assert!(place.last_prompt().contains("café") && !place.last_prompt().contains("/help"));
    }
    feed(b"caf\xe9\nsecond\n".into()).code(1).stdout("ok\n").says("line 1 is not UTF-8");
}

#[test]
fn a_long_chat_stays_in_the_window_with_its_pin() {
    let place = Workplace::with(Provider::builder().window(4000).list_window().start());
    let input = format!("hello\n/pin Answer in Welsh.\n{}", long_turns(40));
    let run = place.feed(&["chat"], &input).success().stdout("ok\n".repeat(41));
    assert!(run.err().matches("Compacted: ").count() >= 3, "{}", run.err());
    assert!(place.last_prompt().contains("Answer in Welsh."));
    place.provider.assert_all_accepted();
}

#[test]
fn compact_takes_a_focus_and_can_be_undone() {
    let place = Workplace::new();
    let input = format!("/undo\n{}/compact the hosepipe\n", long_turns(12));
    place.chat("a", &input).success().says("no compaction to undo").says("Compacted: ");
    assert!(place.last_prompt().contains("the hosepipe"));
    for (input, is_folded) in [("next\n", true), ("/undo\nnext\n", false)] {
        place.chat("a", input).success();
        assert_eq!(place.last_prompt().contains("compacted context]"), is_folded);
    }
}

#[test]
fn pins_are_listed_and_removed() {
    let place = Workplace::new();
    let run = place.chat("a", "/pin red\n/pin green\n/pin blue\n/unpin 1\n/unpin blue\n/pin\n");
    run.success().stdout("1. green\n");
    place.chat("a", "/unpin 2\n/unpin\n/pin\n").code(1).says("pin's number").says("Nothing is");
}

#[test]
fn the_user_and_the_model_both_recall() {
    let place = Workplace::new();
    place.folded("a", "the code is heron");
    place.chat("a", "/recall #1\n").success().stdout("the code is heron\n");
    assert!(place.chat("a", "/recall HERON\n").success().out().contains("Message 1 (user)"));
    place.provider.push(Answer::call("recall", json!({"query": "heron"})));
    place.chat("a", "which code?\n").success().stdout("ok\n").says("[recall {");
    assert!(place.last_prompt().contains("Message 1 (user)"));
}

#[test]
fn clear_starts_again_and_keeps_the_old_messages() {
    let place = Workplace::new();
    place.chat("a", "heron\n/clear\n/help\nwalrus\n").success().says("/compact [FOCUS]");
    assert!(!place.last_prompt().contains("heron"));
    let archive = place.listed().into_iter().find(|entry| entry["name"] != "a").unwrap();
    place.run(&["recall", archive["name"].as_str().unwrap(), "--message", "1"]).stdout("heron");
}

#[test]
fn a_failed_line_does_not_stop_the_rest() {
    let place = Workplace::with(Provider::builder().queue([Answer::error(400, "no luck")]).start());
    let run = place.chat("a", "one\n/nonsense\ntwo\n").code(1).stdout("ok\n");
    run.says("no luck").says("no command /nonsense").says("2 of the lines failed");
    assert!(!run.err().contains("--no-recall"));
}

#[test]
fn a_reply_that_broke_off_does_not_reach_a_script() {
    let broken = Answer::text("a reply that never gets to its end").closed_after(3);
    let place = Workplace::with(Provider::builder().queue([broken]).start());
    place.chat("a", "one\n").success().stdout("ok\n").says("Trying again");
}

#[test]
fn a_server_that_refuses_tools_works_with_no_recall() {
    let provider = Provider::builder().respond(|request| match request.body.get("tools") {
        Some(_) => Answer::error(400, "gemma does not support tools"),
        None => Answer::text("hello"),
    });
    let place = Workplace::with(provider.start());
    place.chat("a", "hi\n").code(1).says("--no-recall");
    place.feed(&["chat", "--conversation", "a", "--no-recall"], "hi\n").success().stdout("hello\n");
}

#[test]
fn bad_usage_exits_with_2() {
    let place = Workplace::new();
    ctxfold(&["chat", "--store"]).arg(place.store()).assert().code(2).says("needs a model");
    assert!(!place.store().exists());
    place.chat("a~1", "hi\n").code(2).says("name");
    place.chat("a", "hi\n").success();
    place.run(&["chat", "--conversation", "a", "--api", "anthropic"]).code(2).says("chat format");
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_a_turn_or_a_compaction_and_the_chat_goes_on() {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use assert_cmd::assert::OutputAssertExt;

    for line in ["a question", "/compact"] {
        let place = Workplace::new();
        place.chat("a", &long_turns(12)).success();
        place.provider.push(Answer::hang());
        let mut command = place.process(&["chat", "--conversation", "a", "--window", "8k"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut chat = command.spawn().unwrap();
        writeln!(chat.stdin.take().unwrap(), "{line}\nthe next").unwrap();
        while place.provider.requests().len() == 12 && chat.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        Command::new("sh").args(["-c", &format!("kill -INT {}", chat.id())]).assert().success();
        chat.wait_with_output().unwrap().assert().code(1).stdout("ok\n").says("Stopped.");
        assert!(place.listed()[0]["fold"].is_null());
        place.provider.assert_all_accepted();
    }
}
