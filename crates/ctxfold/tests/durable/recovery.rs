//! An agent whose provider refuses or cuts what it is sent.

use ctxfold::{Context, Format, Message, Transcript};
use ctxfold_testkit::{Answer, Api, Outcome, Provider, Script};
use serde_json::json;

use crate::agent::{WINDOW, agent, cases, listing, working};
use crate::scene::talk;

fn refusals(provider: &Provider) -> usize {
    let outcomes: Vec<_> = provider.requests().into_iter().map(|request| request.outcome).collect();
    assert!(!outcomes.iter().any(|outcome| matches!(outcome, Outcome::Invalid(_))), "{outcomes:?}");
    outcomes.iter().filter(|outcome| **outcome == Outcome::Overflow).count()
}

#[tokio::test]
async fn an_unlisted_or_overstated_window_is_learnt_from_an_overflow() {
    for ((api, strategy), stated) in cases().flat_map(|case| [(case, None), (case, Some(100_000))])
    {
        let provider =
            Provider::builder().window(WINDOW).count_output().respond(working(30)).start();
        let (mut agent, events) = agent(api, &provider, strategy);
        if let Some(window) = stated {
            agent = agent.max_context_size(window);
        }
        let case = format!("{api:?} {strategy} {stated:?}");
        assert_eq!(agent.run("Go.").await.expect(&case).steps, 30);
        assert!((1..=4).contains(&refusals(&provider)), "{case}: {}", refusals(&provider));
        assert!((WINDOW * 2 / 3..=WINDOW).contains(&agent.window().await.unwrap()), "{case}");
        // Only Anthropic's requests have an output cap here, and a lower one is tried first.
        assert!(!events.all("window").is_empty(), "{case}");
        assert!(
            api == Api::Anthropic || events.all("begun").contains(&"Overflow".into()),
            "{case}"
        );
    }
}

/// A provider that refuses what is over its window with `message`, and lists nothing.
async fn recovers_from(message: impl Fn(usize) -> String + Copy + Send + Sync + 'static) {
    for (api, strategy) in cases() {
        let work = working(10);
        let provider = Provider::builder()
            .respond(move |request| {
                let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
                let cap =
                    caps.iter().find_map(|key| request.body[key].as_u64()).unwrap_or(0) as usize;
                if request.tokens + cap > WINDOW {
                    Answer::error(400, message(cap))
                } else {
                    work(request)
                }
            })
            .start();
        let (agent, events) = agent(api, &provider, strategy);
        let mut agent = agent.max_output_tokens(500);
        // Four windows' worth, as when a conversation moves to a smaller model.
        talk(agent.context_mut(), 0..140).await;
        agent
            .run("Go.")
            .await
            .unwrap_or_else(|why| panic!("{api:?} {strategy}: {why} {:?}", events.all("window")));
        assert!(agent.window().await.unwrap() > WINDOW / 2);
        provider.assert_all_accepted();
    }
}

#[tokio::test]
async fn an_overflow_with_no_numbers_is_recovered_from() {
    recovers_from(|_| "Your input exceeds the context window of this model.".into()).await;
}

#[tokio::test]
async fn an_overflow_that_is_always_one_token_over_is_recovered_from() {
    recovers_from(|cap| {
        let input = (WINDOW + 1).saturating_sub(cap);
        format!("This model's maximum context length is {WINDOW} tokens. However, you requested {cap} output tokens and your prompt contains at least {input} input tokens, for a total of at least {} tokens.", WINDOW + 1)
    })
    .await;
}

#[tokio::test]
async fn a_provider_that_refuses_everything_is_given_up_on_and_not_believed() {
    for api in Api::ALL {
        let provider =
            listing().queue((0..30).map(|_| Answer::error(400, "prompt is too long"))).start();
        let (agent, _) = agent(api, &provider, "");
        let mut agent = agent.without_summaries();
        talk(agent.context_mut(), 0..20).await;
        let error = agent.run("Go.").await.unwrap_err().to_string();
        assert!(error.contains("prompt is too long"), "{error}");
        assert!(provider.requests().len() <= 9);
        assert_eq!((agent.context().len(), agent.window().await), (41, Some(WINDOW)));
    }
}

#[tokio::test]
async fn signed_reasoning_is_folded_away_when_the_system_prompt_changes() {
    for (api, strategy) in cases().filter(|(api, _)| *api == Api::Anthropic) {
        let provider = listing().start();
        let body = Script::parse("S U A(th,c1) T(c1) A(th)").body(api);
        let transcript = Transcript::parse(body.to_string()).unwrap();
        let (mut agent, events) = agent(api, &provider, strategy);
        let context: &mut Context = agent.context_mut();
        context.extend(transcript.history().view()).await.unwrap();
        agent.run("Go on.").await.unwrap();

        let [refused, .., last] = &provider.requests()[..] else { panic!("a retry") };
        assert!(matches!(refused.outcome, Outcome::Invalid(_)) && last.text().contains("Go on."));
        assert_eq!(events.all("begun"), ["Signature"]);
        agent.run("And on.").await.unwrap();
        assert_eq!(events.all("retrying").len(), 1);
    }
}

#[tokio::test]
async fn a_silent_cut_lowers_the_window_but_a_miscount_does_not() {
    for (reported, window) in [(2050, 2050), (12, 100_000), (1777, 100_000)] {
        let cut = Answer::call("check", json!({"n": 1, "lines": 1})).with_prompt_tokens(reported);
        let provider = Provider::builder().queue([cut]).start();
        let mut agent = agent(Api::Chat, &provider, "").0.max_context_size(100_000);
        talk(agent.context_mut(), 0..50).await;
        agent.context_mut().append(Message::user(Format::Chat, "Go.")).await.unwrap();
        agent.resume().await.unwrap();
        let last = provider.requests().pop().unwrap();
        assert_eq!((agent.window().await, last.tokens < 2050), (Some(window), window == 2050));
        assert_eq!(agent.context().token_count(), last.tokens);
    }
}
