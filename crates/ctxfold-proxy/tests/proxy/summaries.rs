//! Summaries, which are written beside the conversation and never hold it up.

use std::sync::{Arc, Mutex, mpsc};

use ctxfold::{Format, HttpModel};
use ctxfold_testkit::{Answer, Api, Outcome, Provider, Received, Rules};
use serde_json::json;

use crate::support::*;

const NOTE: &str = "Goal: mend the till. Done: the drawer opens. Next: the receipt printer.";

fn asks_for_summary(request: &Received) -> bool {
    request.text().contains("Write the hand-over note")
}

fn summarising(answer: Answer) -> impl Fn(&Received) -> Answer {
    move |request| if asks_for_summary(request) { answer.clone() } else { Answer::text("ok") }
}

/// The requests for a summary, and the agent's own.
fn sorted(provider: &Provider) -> (Vec<Received>, Vec<Received>) {
    provider.requests().into_iter().partition(asks_for_summary)
}

fn last_step(provider: &Provider) -> String {
    sorted(provider).1.pop().unwrap().text()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_upstream_writes_one_ahead_of_the_trigger_from_its_cache() {
    for (api, script) in modes(&session(16)) {
        let provider = strict().api_key(KEY).respond(summarising(Answer::text(NOTE))).start();
        let proxy = Setup::of(&provider).config("").start().await;
        proxy.walk(api, &script).await;

        provider.assert_all_accepted();
        let (asked, steps) = sorted(&provider);
        let folds = proxy.metric("folds_total{reason=\"trigger\"}").await;
        let written = proxy.metric("summaries_total{outcome=\"written\"}").await;
        assert!(written == asked.len() && written <= folds + 1, "{api:?}: {written} summaries");
        let asked = &asked[0];
        assert!(asked.cached_tokens > asked.tokens * 3 / 4, "{api:?}");
        assert!(asked.body["tools"] == steps[1].body["tools"] && asked.is_streamed());
        let first_fold = steps.iter().map(Received::text).find(|text| text.contains(FOLD));
        assert!(first_fold.unwrap().contains(NOTE), "{api:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_step_waits_for_a_late_one_and_the_next_fold_takes_it() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let provider = strict().respond(move |request| {
        if asks_for_summary(request) {
            let _ = released.lock().unwrap().recv();
        }
        summarising(Answer::text(NOTE))(request)
    });
    let provider = provider.start();
    let (proxy, script) = (Setup::of(&provider).config("").start().await, session(36));
    for step in script.prefix(16).prefixes() {
        proxy.send(Api::Chat, &step).await;
    }
    until(async || !sorted(&provider).0.is_empty()).await;
    assert!(last_step(&provider).contains(FOLD) && !last_step(&provider).contains(NOTE));

    drop(release);
    proxy.settle().await;
    proxy.send(Api::Chat, &script).await;
    assert!(last_step(&provider).contains(NOTE));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_one_never_lands_and_is_not_asked_for_on_every_step() {
    for bad in [
        Answer::blank(),
        Answer::cut_off(NOTE),
        Answer::refusal(NOTE),
        Answer::call("shell", json!({"command": NOTE})),
        Answer::reasoning_only(NOTE),
        Answer::text(NOTE.repeat(400)),
        Answer::error(500, NOTE).with_header("retry-after-ms", "1"),
    ] {
        let provider = strict().respond(summarising(bad)).start();
        let proxy = Setup::of(&provider).config("").start().await;
        proxy.walk(Api::Chat, &session(16)).await;

        provider.assert_all_accepted();
        assert!(last_step(&provider).contains(FOLD) && !last_step(&provider).contains(NOTE));
        assert!(sorted(&provider).0.len() <= 3);
        assert_eq!(proxy.metric("summaries_total{outcome=\"failed\"}").await, 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_that_keeps_writing_bad_ones_is_asked_less_often_but_one_that_is_down_is_not() {
    let down = Answer::error(503, "busy").with_header("retry-after-ms", "1");
    for (answer, is_paid) in [(Answer::blank(), true), (down, false)] {
        let provider = strict().respond(summarising(answer)).start();
        let proxy = Setup::of(&provider).config("").start().await;
        proxy.walk(Api::Chat, &session(80)).await;

        let failed = proxy.metric("summaries_total{outcome=\"failed\"}").await;
        let skipped = proxy.metric("summaries_total{outcome=\"skipped\"}").await;
        assert!(failed + skipped >= 7, "{failed} failed and {skipped} were skipped");
        assert!(if is_paid { failed <= 4 } else { skipped == 0 }, "{failed}, {skipped}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_template_that_refuses_the_agents_form_gets_flat_transcripts_from_then_on() {
    let provider = strict().rules(Rules::MISTRAL).respond(summarising(Answer::text(NOTE))).start();
    let proxy = Setup::of(&provider).config("").start().await;
    proxy.walk(Api::Chat, &session(30)).await;

    assert!(last_step(&provider).contains(NOTE));
    assert!(proxy.metric("summaries_total{outcome=\"written\"}").await >= 2);
    let refused = provider.requests().into_iter().filter(|sent| sent.outcome != Outcome::Accepted);
    assert_eq!(refused.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_separate_model_writes_them_with_its_own_key() {
    let provider = strict().api_key(KEY).start();
    let writer = Provider::builder().api_key(OTHER_KEY).respond(|_| Answer::text(NOTE)).start();
    let model = HttpModel::new(Format::Chat, &writer.url(), "writer").unwrap().api_key(OTHER_KEY);
    let setup = Setup { summary_model: Some(Arc::new(model)), ..Setup::of(&provider) };
    setup.config("").start().await.walk(Api::Anthropic, &session(16)).await;

    assert!(sorted(&provider).0.is_empty() && last_step(&provider).contains(NOTE));
    assert_eq!(last(&writer).body["model"], "writer");
    assert!(!format!("{:?}", writer.all_requests()).contains(KEY));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_summaries_off_the_upstream_gets_only_the_agents_requests() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).config("[proxy]\nsummaries = false").start().await;
    proxy.walk(Api::Chat, &session(16)).await;
    assert_eq!(provider.all_requests().len(), 17);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_outlasts_a_restart_but_never_reaches_a_fork_that_it_does_not_describe() {
    let provider = strict().respond(summarising(Answer::text(NOTE))).start();
    let (setup, script) = (Setup::of(&provider).config(""), session(18));
    let proxy = setup.start().await;
    for step in script.prefixes() {
        if !sorted(&provider).0.is_empty() {
            break;
        }
        assert_eq!(proxy.send(Api::Chat, &step).await.handle(), None);
        proxy.settle().await;
    }
    proxy.send(Api::Chat, &script.clone().text(7, "another result")).await;
    assert!(last_step(&provider).contains(FOLD) && !last_step(&provider).contains(NOTE));
    setup.start().await.send(Api::Chat, &script).await;
    assert!(last_step(&provider).contains(NOTE));
}

#[tokio::test(flavor = "multi_thread")]
async fn conversations_that_start_with_the_same_reply_each_get_their_own() {
    let own_task = |request: &Received| {
        let task = ["task one", "task two"].into_iter().find(|task| request.text().contains(task));
        summarising(Answer::text(format!("{NOTE} It is of {}.", task.unwrap_or("none"))))(request)
    };
    let provider = strict().respond(own_task).start();
    let setup = Setup::of(&provider).config("");
    let (writer, folder) = (setup.start().await, setup.start().await);
    let script = |task: &str| session(18).text(3, "Hello.").text(5, task);
    for task in ["task one", "task two"] {
        let asked = sorted(&provider).0.len();
        for step in script(task).prefixes() {
            if sorted(&provider).0.len() == asked {
                assert_eq!(writer.send(Api::Chat, &step).await.handle(), None, "{task}");
                writer.settle().await;
            }
        }
    }
    for task in ["task one", "task two"] {
        folder.send(Api::Chat, &script(task)).await;
        assert!(last_step(&provider).contains(&format!("It is of {task}.")), "{task}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_simple_strategy_gives_way_to_the_ledger_when_its_summary_fails() {
    for (answer, is_simple) in [(Answer::text(NOTE), true), (Answer::blank(), false)] {
        let provider = strict().respond(summarising(answer)).start();
        let proxy =
            Setup::of(&provider).config("[compaction]\nstrategy = \"simple\"").start().await;
        proxy.walk(Api::Chat, &session(16)).await;
        provider.assert_all_accepted();
        let text = last_step(&provider);
        assert_eq!((text.contains(NOTE), text.contains("## Ledger")), (is_simple, !is_simple));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_call_is_the_agents_in_the_users_language_and_above_the_thinking_budget() {
    let provider = Provider::builder().respond(summarising(Answer::text(NOTE))).start();
    let proxy = Setup::of(&provider).window(Some(32_000)).config("").start().await;
    for step in
        session(50).field("max_tokens", 900).field("thinking_budget", 800).prefixes().skip(44)
    {
        let request = proxy.call(Api::Chat, &step.body(Api::Chat)).bearer_auth(KEY);
        got(request.header("x-initiator", "user")).await.ok();
        proxy.settle().await;
    }
    let asked = sorted(&provider).0.remove(0);
    assert_eq!(asked.header("x-initiator"), Some("agent"));
    assert!(asked.text().contains("language that the user writes in"));
    assert!(asked.body["max_tokens"].as_u64() > Some(1000) && asked.body["thinking_budget"] == 800);
}
