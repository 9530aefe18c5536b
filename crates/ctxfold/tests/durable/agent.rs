//! The agent loop against the strict provider, over every API.

use std::sync::atomic::{AtomicUsize, Ordering};

use ctxfold::{Agent, Context, Error, HttpModel, Message, Stop, estimate_tokens};
use ctxfold_testkit::{Answer, Api, Provider, ProviderBuilder, Received};
use serde_json::json;

use crate::scene::{Events, RULE, SUMMARY, check, compactor, log, talk};
use crate::support::format;

pub(crate) const WINDOW: usize = 6000;
const SIMPLE: &str = "[compaction]\nstrategy = 'simple'";

/// Every API with each strategy's configuration.
pub(crate) fn cases() -> impl Iterator<Item = (Api, &'static str)> {
    Api::ALL.into_iter().flat_map(|api| [(api, ""), (api, SIMPLE)])
}

pub(crate) fn is_summary(request: &Received) -> bool {
    request.body["tools"].is_null()
}

/// A model whose turns each have `steps` replies: calls of `check`, then an answer.
pub(crate) fn working(steps: usize) -> impl Fn(&Received) -> Answer + Send + Sync {
    let count = AtomicUsize::new(1);
    move |request| {
        if is_summary(request) {
            return Answer::text(SUMMARY);
        }
        match count.fetch_add(1, Ordering::Relaxed) {
            n if n % steps == 0 => Answer::text("All done."),
            n => Answer::call("check", json!({"n": n, "lines": 30}))
                .with_call("check", json!({"n": n, "lines": 2})),
        }
    }
}

pub(crate) fn listing() -> ProviderBuilder {
    Provider::builder().window(WINDOW).list_window().count_output()
}

pub(crate) fn client(api: Api, provider: &Provider) -> HttpModel {
    HttpModel::new(format(api), &provider.url(), Provider::MODEL).unwrap()
}

pub(crate) fn agent(api: Api, provider: &Provider, toml: &str) -> (Agent, Events) {
    let agent = Agent::new(client(api, provider), Context::in_memory(format(api)));
    Events::of(agent.system("Be brief.").tool(check()).compactor(compactor(toml)))
}

#[tokio::test]
async fn tool_steps_pass_the_window_many_times_with_pins_in_every_request() {
    for (api, strategy) in cases() {
        let provider = listing().respond(working(20)).start();
        let toml = format!(
            "{}\npinned = ['Use tabs.']",
            if strategy.is_empty() { "[compaction]" } else { strategy }
        );
        let (mut agent, events) = agent(api, &provider, &toml);
        agent.context_mut().pin(RULE).await.unwrap();
        let mut used = 0;
        for request in ["Check all units.", "And again."] {
            let turn = agent.run(request).await.unwrap();
            assert_eq!((&*turn.text, turn.stop, turn.steps), ("All done.", Stop::Finished, 20));
            used += turn.usage.input;
        }
        provider.assert_all_accepted();
        let requests = provider.requests();
        assert_eq!(used, requests.iter().map(|request| request.tokens).sum::<usize>());
        for text in requests.iter().filter(|request| !is_summary(request)).map(Received::text) {
            assert!(
                [RULE, "Use tabs.", "Be brief.", "Check all units."]
                    .iter()
                    .all(|kept| text.contains(kept)),
                "{text}"
            );
        }
        assert!(requests.last().unwrap().text().contains(SUMMARY));
        let (begun, ended) = (events.all("begun"), events.all("ended"));
        assert!((3..15).contains(&begun.len()) && begun.len() == ended.len(), "{ended:?}");
        assert!(ended.iter().all(|receipt| receipt.starts_with("Compacted")), "{ended:?}");
        assert_eq!(events.all("text").concat(), "All done.All done.");
        assert_eq!((events.all("call").len(), events.all("result").len()), (76, 76));
    }
}

#[tokio::test]
async fn a_failed_or_unknown_tool_is_told_to_the_model() {
    for api in Api::ALL {
        let calls = Answer::call("check", json!({}))
            .with_call("nope", json!({}))
            .with_call("recall", json!({"message": 99}));
        let provider = listing().queue([calls]).start();
        let (mut agent, events) = agent(api, &provider, "");
        assert_eq!(agent.run("Go.").await.unwrap().steps, 2);
        let (errors, seen) = (events.all("error"), provider.requests()[1].text());
        assert!(errors.len() == 3 && errors.iter().all(|error| seen.contains(error)), "{errors:?}");
    }
}

#[tokio::test]
async fn the_step_limit_stops_a_turn_that_can_be_resumed() {
    for api in Api::ALL {
        let provider = listing().respond(working(5)).start();
        let (mut agent, _) = agent(api, &provider, "[loop_control]\nmax_steps_per_turn = 3");
        assert!(matches!(agent.resume().await, Err(Error::NotFound(_))));
        assert!(agent.run(" ").await.is_err());
        assert_eq!(agent.run("Go.").await, Err(Error::MaxSteps(3)));
        assert_eq!(agent.resume().await.unwrap().steps, 2);
        let again = agent.resume().await.unwrap();
        assert_eq!((&*again.text, again.steps, provider.requests().len()), ("All done.", 0, 5));
        assert_eq!(agent.run("More.").await, Err(Error::MaxSteps(3)));
        agent.run("Never mind.").await.unwrap();
        provider.assert_all_accepted();
    }
}

#[tokio::test]
async fn retries_are_bounded_and_a_broken_reply_is_not_kept() {
    let case = async |api| {
        let busy = || Answer::error(503, "busy").with_header("retry-after", "0");
        let broken = Answer::text("word ".repeat(200)).closed_after(2);
        let provider = listing()
            .queue([busy(), busy(), broken, Answer::text("Whole."), Answer::blank()])
            .start();
        let (mut agent, events) = agent(api, &provider, "[loop_control]\nmax_retries_per_step = 1");
        assert!(agent.run("Go.").await.unwrap_err().to_string().contains("busy"));
        assert_eq!(provider.requests().len(), 2);
        assert_eq!(agent.run("Go now.").await.unwrap().text, "Whole.");
        assert_eq!(agent.run("Again.").await.unwrap().text, "ok");
        assert_eq!(agent.context().len(), 5);
        assert_eq!(events.all("retrying").last().unwrap(), "the model's reply was empty");
        provider.assert_all_accepted();
    };
    futures_util::future::join_all(Api::ALL.map(case)).await;
}

#[tokio::test]
async fn an_unanswered_message_is_sent_with_the_next_and_stored_apart() {
    for api in Api::ALL {
        let provider = listing().queue([Answer::error(400, "no luck")]).start();
        let (mut agent, _) = agent(api, &provider, "");
        agent.run("First.").await.unwrap_err();
        agent.run("Second.").await.unwrap();
        let [_, joined, _] = &agent.context().view()[..] else { panic!("one user message") };
        assert_eq!(joined.text().split_whitespace().collect::<Vec<_>>(), ["First.", "Second."]);
        let sent = provider.requests()[1].text();
        assert!(sent.contains("First.") && sent.contains("Second."));
        assert_eq!(agent.context().recall().message(2).await.unwrap().text(), "Second.");
        provider.assert_all_accepted();
    }
}

#[tokio::test]
async fn with_auto_off_it_compacts_only_when_asked() {
    for api in Api::ALL {
        let provider = listing().respond(working(16)).start();
        let (mut agent, events) = agent(api, &provider, "[compaction]\nauto = false");
        assert!(agent.run("Go.").await.unwrap_err().to_string().contains("does not fit"));
        assert!(events.all("begun").is_empty());
        assert!(agent.compact_context(Some("the rudder")).await.unwrap().fold.is_some());
        assert!(provider.requests().last().unwrap().text().contains("the rudder"));
        provider.push(Answer::text("It fits again."));
        assert_eq!(agent.resume().await.unwrap().text, "It fits again.");
    }
}

#[tokio::test]
async fn with_the_summariser_down_only_the_simple_strategy_stops() {
    for (api, strategy) in cases() {
        let work = working(20);
        let provider = listing()
            .respond(move |request| {
                if is_summary(request) { Answer::error(400, "no summaries") } else { work(request) }
            })
            .start();
        let (mut agent, events) = agent(api, &provider, strategy);
        let outcome = agent.run("Go.").await;
        assert_eq!(
            (outcome.is_ok(), agent.context().fold().is_some()),
            (strategy.is_empty(), strategy.is_empty())
        );
        let kind = if strategy.is_empty() { "ended" } else { "failed" };
        assert!(events.all(kind)[0].contains("no summaries"));
        provider.assert_all_accepted();
    }
}

#[tokio::test]
async fn recall_gets_back_a_clipped_result_within_its_share_of_the_window() {
    for api in Api::ALL {
        let answers = [
            Answer::call("check", json!({"n": 7, "lines": 3000})),
            Answer::call("recall", json!({"query": "found part 1500 in"})),
            Answer::call("recall", json!({"message": "#3", "page": 2})),
        ];
        let provider = listing().queue(answers).start();
        let (agent, events) = agent(api, &provider, "");
        let mut agent = agent.without_summaries();
        agent.run("Go.").await.unwrap();
        provider.assert_all_accepted();
        let [_, clipped, found, _] = &provider.requests()[..] else { panic!("four requests") };
        let line = "unit_7.rs and found part 1500 in order";
        assert!(!clipped.text().contains(line) && found.text().contains(line));
        let results = events.all("result");
        assert!(results[2].contains("page 2 of"));
        assert!(results[1..].iter().all(|page| estimate_tokens(page) <= WINDOW / 8));
        assert_eq!(
            agent.context().recall().message(3).await.as_ref().map(Message::text),
            Ok(log(7, 3000))
        );
    }
}

#[tokio::test]
async fn a_summary_that_was_decided_on_does_not_outlive_a_clear() {
    let provider = listing().respond(|_| Answer::text(SUMMARY).without_usage()).start();
    let (agent, events) = agent(Api::Chat, &provider, "");
    let mut agent = agent.max_context_size(WINDOW);
    while agent.context().token_count_with_pending() < 4100 {
        agent.run(&log(1, 20)).await.unwrap();
    }
    assert!(events.all("begun").is_empty());
    let near_trigger = agent.context().len();
    agent.context_mut().clear().await.unwrap();
    talk(agent.context_mut(), 0..near_trigger).await;
    agent.run(&log(1, 20)).await.unwrap();
    let fold = agent.context().fold().unwrap();
    assert_eq!(fold.summary().unwrap().through, fold.folded());
}

#[tokio::test]
async fn no_summary_is_asked_for_where_the_fold_has_no_room_for_one() {
    let provider = Provider::builder().start();
    let agent = Agent::new(client(Api::Chat, &provider), Context::in_memory(format(Api::Chat)));
    let (mut agent, events) = Events::of(agent.max_context_size(1024).max_output_tokens(24));
    for n in 0..12 {
        agent.run(&log(n, 18)).await.unwrap();
    }
    assert!(events.all("ended").len() > 2 && !provider.requests().iter().any(is_summary));
}
