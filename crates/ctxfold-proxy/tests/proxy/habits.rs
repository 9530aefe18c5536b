//! Clients that change what they resend, and users who do.

use std::collections::HashSet;

use ctxfold::Recall;
use ctxfold_testkit::{Answer, Api, Habit, Provider, Received, Rules, Script};
use serde_json::json;

use crate::support::*;

const NOTE: &str =
    "The till's rounding was traced through every step, and the fix is still to be made.";

fn summarising(note: &'static str) -> Provider {
    let answer = move |request: &Received| match request.text().contains("hand-over note now") {
        true => Answer::text(note),
        false => Answer::text("ok"),
    };
    strict().rules(Rules::LENIENT).respond(answer).start()
}

/// A request every third step, of about 1,100 tokens with its two tool steps and its reply.
fn chat(turns: usize) -> Script {
    let letters: String =
        (0..turns).map(|n| format!("U A(a{n}) T(a{n}) A(b{n}) T(b{n}) A ")).collect();
    let script = Script::parse(&format!("S {letters} U")).text(1, OPENING);
    (0..turns).fold(script, |script, n| script.pad(6 * n + 3, 470).pad(6 * n + 5, 470))
}

async fn walk(proxy: &Running, api: Api, steps: impl Iterator<Item = Script>) -> Vec<String> {
    let mut handles = Vec::new();
    for step in steps {
        handles.extend(proxy.send(api, &step).await.handle().map(String::from));
        proxy.settle().await;
    }
    handles.dedup();
    handles
}

fn last_view(provider: &Provider) -> String {
    let mut texts = provider.requests().into_iter().map(|request| request.text());
    texts.rfind(|text| !text.contains("hand-over note now")).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_habit_costs_few_folds_and_neither_the_summary_nor_a_second_copy() {
    let script = chat(18);
    let mut apis = Api::ALL.into_iter().cycle();
    let usual =
        walk(&Setup::of(&summarising(NOTE)).config("").start().await, Api::Chat, script.prefixes())
            .await
            .len();
    for (habit, api) in Habit::ALL.into_iter().zip(&mut apis) {
        let provider = summarising(NOTE);
        let setup = Setup::of(&provider).config("");
        let steps = script.prefixes().enumerate().map(|(step, script)| habit.applied(script, step));
        let handles = walk(&setup.start().await, api, steps).await;
        provider.assert_all_accepted();
        // A habit counts once three folds have shown it, and the next is the first to be made for it.
        assert!((2..=usual + 4).contains(&handles.len()), "{habit:?}: {} folds", handles.len());
        assert!(last_view(&provider).contains(NOTE), "{habit:?}");

        let writes = setup.store.writes().concat();
        let stored = writes.split("StoredMessage { tip: ").skip(1).map(|rest| &rest[..24]);
        let most = if habit == Habit::SlidingWindow { 2.0 } else { 1.3 };
        assert!(
            (HashSet::<_>::from_iter(stored).len() as f64)
                < most * api.messages(&script.body(api)).len() as f64,
            "{habit:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_folds_numbers_still_recall_their_messages_after_a_window_has_slid() {
    let (provider, script) = (strict().start(), session(45));
    let setup = Setup::of(&provider);
    let slid = script.prefixes().map(|mut step| {
        step.turns.drain(2..step.turns.len().saturating_sub(36).max(2));
        step
    });
    let handles = walk(&setup.start().await, Api::Chat, slid).await;
    let recall = Recall::of_handle(setup.store.clone(), &handles[handles.len() - 1]).await.unwrap();
    for number in 1..=recall.len() {
        assert_eq!(recall.message(number).await.unwrap().text(), script.turns[number].text);
    }
    let folded = format!("messages 1 to {} ", recall.len() - 2);
    assert!(recall.len() > 60 && last_view(&provider).contains(&folded));
}

#[tokio::test(flavor = "multi_thread")]
async fn words_that_the_user_has_changed_or_removed_are_never_shown() {
    const SAYS: &str =
        "The user wants 4100 crates sent to Lisbon by 14:30, and the till is to be fixed.";
    let original = chat(9)
        .text(1, "Send 4100 crates by 14:30.")
        .text(7, "Send them to Lisbon.\n<why>a fair</why>");
    let without = |turns: std::ops::Range<usize>| {
        let mut script = original.clone();
        script.turns.drain(turns);
        script
    };
    for (api, (edited, gone)) in Api::ALL.into_iter().cycle().zip([
        (original.clone().text(1, "Send 4200 crates by 14:30."), "4100"),
        (original.clone().text(1, "Send 4100 crates by 15:30."), "14:30"),
        (original.clone().text(7, "Send them to Porto.\n<why>a fair</why>"), "Lisbon"),
        (original.clone().text(7, "Send them to Lisbon."), "a fair"),
        (original.clone().text(1, "Send 14:30 crates by 4100."), "4100 crates"),
        (original.clone().text(3, "[REDACTED]"), "mark3x"),
        (without(2..4), "mark3x"),
        (without(7..13), "Lisbon"),
        (without(1..7), "4100"),
    ]) {
        let provider = summarising(SAYS);
        let setup = Setup::of(&provider).config("");
        let proxy = setup.start().await;
        walk(&proxy, api, original.prefixes()).await;
        assert!(last_view(&provider).contains(SAYS));
        let handle = proxy.send(api, &edited).await.handle().map(String::from).unwrap();
        let recall = Recall::of_handle(setup.store.clone(), &handle).await.unwrap();
        assert!(!last_view(&provider).contains(gone), "{gone}");
        for number in 1..=recall.len() {
            assert!(!recall.message(number).await.unwrap().text().contains(gone), "{gone}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_is_shown_as_it_is_now_and_only_to_its_own_caller() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let at = |time: &str, steps| session(steps).text(1, format!("Fix the till. It is {time}."));
    let first = setup.start().await.send(Api::Chat, &at("09:15", 18)).await;
    let proxy = setup.start().await;
    assert_eq!(proxy.send(Api::Chat, &at("09:16", 19)).await.handle(), first.handle());
    assert!(
        last_view(&provider).contains("It is 09:16.") && !last_view(&provider).contains("09:15")
    );
    let other = proxy.send_as(OTHER_KEY, Api::Chat, &at("09:17", 19)).await;
    assert!(other.handle().is_some() && other.handle() != first.handle());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_and_its_summary_outlast_another_model_and_window() {
    let (provider, script) = (summarising(NOTE), session(19));
    let setup = Setup::of(&provider).config("");
    let handles = walk(&setup.start().await, Api::Chat, script.prefix(18).prefixes()).await;
    for (window, is_same) in [(100_000, true), (3000, false)] {
        let proxy = setup.clone().window(Some(window)).start().await;
        let reply = proxy.send(Api::Chat, &script.clone().field("model", "another")).await;
        assert_eq!(reply.handle() == Some(&handles[0]), is_same);
        assert!(last_view(&provider).contains(NOTE));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_must_repeat_the_last_gets_its_view_and_its_cap() {
    let (provider, api) = (Provider::builder().start(), Api::Anthropic);
    let proxy = Setup::of(&provider).start().await;
    for script in
        [session(9), session(18).pad(37, 3 * WINDOW)].map(|script| script.field("max_tokens", 5000))
    {
        proxy.send(api, &script).await;
        let first = last(&provider).body;
        proxy
            .send(
                api,
                &script.clone().field("model", "another").field("fallback_credit_token", "t"),
            )
            .await;
        let mut resumed = script.field("resumption", json!({"token": "t"}));
        resumed.turns.extend(Script::parse("A").pad(0, 4000).turns);
        let again = last(&provider).body;
        proxy.send(api, &resumed).await;
        for sent in [again, last(&provider).body] {
            assert!(api.messages(&sent).starts_with(api.messages(&first)));
            assert_eq!(sent["max_tokens"], first["max_tokens"]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_before_claude_codes_own_compaction_can_be_recalled() {
    let (provider, api) = (strict().start(), Api::Anthropic);
    let setup = Setup::of(&provider);
    let send = async |script: Script| {
        let request = setup.start().await.call(api, &script.body(api)).bearer_auth(KEY);
        got(request.header("x-claude-code-session-id", "s1")).await.ok();
    };
    let compact = |mut script: Script| {
        script.turns.extend(
            Script::parse("U").text(0, "Your task is to create a detailed summary of it.").turns,
        );
        send(script)
    };
    let continued = session(1)
        .text(1, "This session is being continued from a previous conversation. It went well.");
    compact(session(3)).await;
    send(continued.clone()).await;
    let first = last(&provider);
    let handle = first.text().split("under the handle ").nth(1).unwrap()[..16].to_owned();
    let recall = Recall::of_handle(setup.store.clone(), &handle).await.unwrap();
    assert!(recall.message(7).await.unwrap().text().starts_with(&session(3).turns[7].text));

    // A second compaction that is never used leaves the conversation as it was.
    compact(continued.clone()).await;
    send(continued).await;
    assert_eq!(last(&provider).raw, first.raw);
}
