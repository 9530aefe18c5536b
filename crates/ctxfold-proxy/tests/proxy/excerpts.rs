//! Excerpts through the proxy: they stay as they were sent, and cost nothing where they cannot help.

use ctxfold::Store;
use ctxfold_testkit::{Answer, Api, Received, Rules, Script, Thinking};
use serde_json::json;

use crate::support::*;

const FACT: &str = "the spare float is kept under the dresser";
const QUESTION: &str = "Where is the spare float kept?";
/// The steps before the question, which fill the window once.
const STEPS: usize = 18;

/// [`FACT`] deep in an early result, then [`QUESTION`] and two more steps.
fn asking() -> Script {
    let letters: String = (1..=STEPS).map(|n| format!("A(c{n}) T(c{n}) ")).collect();
    let script = Script::parse(&format!("S U {letters} A U A(x) T(x) A(y) T(y)")).text(1, OPENING);
    let mut script = (1..=STEPS).fold(script, |script, step| script.pad(1 + 2 * step, 470));
    script.turns[5].text += &format!("\n{FACT}\n");
    script.pad(5, 200).text(2 * STEPS + 3, QUESTION)
}

fn has_excerpt(request: &Received) -> bool {
    request.text().split_once("[ctxfold: excerpts]").is_some_and(|(_, rest)| rest.contains(FACT))
}

#[tokio::test(flavor = "multi_thread")]
async fn they_outlast_a_change_of_replica_and_go_with_their_conversation() {
    for (api, config) in Api::ALL.into_iter().zip(["", "keep_messages = false", "", ""]) {
        let (provider, script) = (strict().start(), asking());
        let setup = Setup::of(&provider).config(&format!("[proxy]\nsummaries = false\n{config}"));
        let first = setup.start().await;
        first.walk(api, &script.prefix(STEPS + 1)).await;
        let asked = last(&provider);
        assert!(has_excerpt(&asked) && asked.text().ends_with(QUESTION), "{}", asked.text());

        let got = setup.start().await.send(api, &script.prefix(STEPS + 2)).await;
        assert!(extends(&last(&provider), &asked));
        let mut stored = setup.store.facts("fold ").await.unwrap();
        stored.retain(|(key, _)| key.contains("excerpts"));
        assert_eq!((stored.len(), stored[0].1.contains(FACT)), (1, config.is_empty()));

        let reads = setup.store.reads();
        first.send(api, &script).await;
        assert_eq!((setup.store.reads(), setup.store.count("claim(\"fold")), (reads + 1, 1));
        setup.store.forget(got.handle().unwrap()).await.unwrap();
        assert_eq!(setup.store.facts("fold ").await.unwrap(), []);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn they_outlast_a_client_that_blanks_what_they_quote() {
    let (provider, mut script) = (strict().rules(Rules::LENIENT).start(), asking());
    let setup = Setup::of(&provider);
    setup.start().await.walk(Api::Chat, &script.prefix(STEPS + 1)).await;
    let asked = last(&provider);
    (1..=4).for_each(|step| {
        script.turns[1 + 2 * step].text = "[Old tool result content cleared]".into()
    });
    setup.start().await.send(Api::Chat, &script).await;
    assert!(has_excerpt(&asked) && extends(&last(&provider), &asked));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_question_in_the_same_place_gets_its_own() {
    let (provider, script) = (strict().start(), asking().prefix(STEPS + 1));
    let proxy = Setup::of(&provider).start().await;
    proxy.walk(Api::Chat, &script).await;
    proxy.send(Api::Chat, &script.text(2 * STEPS + 3, "continue")).await;
    assert!(!last(&provider).text().contains("[ctxfold: excerpts]"));
}

#[tokio::test(flavor = "multi_thread")]
async fn thinking_that_is_signed_over_them_stays_valid_after_a_restart() {
    let provider = strict().respond(|_| Answer::call("shell", json!({"command": "ls"}))).start();
    let (setup, mut script) = (Setup::of(&provider), asking().prefix(STEPS + 1));
    script.thinking = Thinking::Adaptive;
    let mut body = script.body(Api::Anthropic);
    for _ in 0..3 {
        let content =
            got(setup.start().await.call(Api::Anthropic, &body)).await.ok().json()["content"]
                .take();
        let result =
            json!({"type": "tool_result", "tool_use_id": content[1]["id"], "content": "ok"});
        body["messages"].as_array_mut().unwrap().extend([
            json!({"role": "assistant", "content": content}),
            json!({"role": "user", "content": [result]}),
        ]);
    }
    provider.assert_all_accepted();
    assert!(
        provider.requests().iter().all(has_excerpt)
            && last(&provider).body.to_string().contains("signature")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_is_too_long_only_with_them_is_sent_without_and_not_folded() {
    let picky = |request: &Received| match has_excerpt(request) {
        true => Answer::error(400, "the prompt is too long for this model's context window"),
        false => Answer::text("ok"),
    };
    let (provider, script) = (strict().respond(picky).start(), asking());
    let proxy = Setup::of(&provider).start().await;
    proxy.walk(Api::Chat, &script.prefix(STEPS)).await;
    let before = last(&provider);
    for steps in STEPS + 1..=STEPS + 2 {
        proxy.send(Api::Chat, &script.prefix(steps)).await;
        assert!(extends(&last(&provider), &before));
    }
    assert_eq!(provider.requests().into_iter().filter(has_excerpt).count(), 1);
}
