//! Reasoning that is bound to all that came before it.

use ctxfold_testkit::{Answer, Api, Outcome, Provider, Rules, Thinking};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_that_echoes_signed_thinking_is_never_refused() {
    for thinking in [Thinking::Adaptive, Thinking::Enabled] {
        let provider =
            strict().respond(|_| Answer::call("shell", json!({"command": "ls"}))).start();
        let proxy = Setup::of(&provider).start().await;
        let mut script = session(30);
        script.thinking = thinking;
        let mut body = script.prefix(0).body(Api::Anthropic);
        for step in 1..=30 {
            let content =
                got(proxy.call(Api::Anthropic, &body)).await.ok().json()["content"].take();
            let (id, output) = (&content[1]["id"], &script.turns[2 * step + 1].text);
            let result = json!({"type": "tool_result", "tool_use_id": id, "content": output});
            body["messages"].as_array_mut().unwrap().extend([
                json!({"role": "assistant", "content": content}),
                json!({"role": "user", "content": [result]}),
            ]);
        }
        provider.assert_all_accepted();
        let is_thinking_after_fold = |sent: &ctxfold_testkit::Received| {
            sent.text().contains(FOLD)
                && sent.body["messages"][1]["content"][0]["type"] == "thinking"
        };
        assert!(provider.requests().iter().any(is_thinking_after_fold));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_signature_error_gets_one_fold_which_lasts() {
    for (window, is_streamed) in [(Some(WINDOW), false), (None, true)] {
        let provider = strict().start();
        let proxy = Setup::of(&provider).window(window).start().await;
        let script = session_of(3, "th,").field("stream", is_streamed);
        let mut body = script.body(Api::Anthropic);
        body["system"] = "A prompt that the thinking was not signed under.".into();
        for _ in 0..2 {
            got(proxy.call(Api::Anthropic, &body)).await.ok();
        }
        let [refused, cured, again] = &provider.requests()[..] else {
            panic!("not three requests")
        };
        assert!(matches!(&refused.outcome, Outcome::Invalid(why) if why.contains("signature")));
        assert!(cured.raw == again.raw && cured.text().contains(script.marker(7)));
        assert_eq!(proxy.metric("folds_total{reason=\"signature\"}").await, 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_signature_error_is_passed_on() {
    let refusal = "messages.1.content.0: Invalid `signature` in `thinking` block";
    let provider = Provider::builder().respond(move |_| Answer::error(400, refusal)).start();
    let proxy = Setup::of(&provider).start().await;
    let reply = proxy.send_as(KEY, Api::Anthropic, &session_of(3, "th,")).await;
    assert_eq!((reply.status, &reply.json()["error"]["message"]), (400, &json!(refusal)));
    assert_eq!(provider.requests().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn unsigned_reasoning_stays_for_providers_that_need_it() {
    let provider = strict().rules(Rules::DEEPSEEK).start();
    let mut script = session_of(18, "th,");
    script.thinking = Thinking::Unsigned;
    Setup::of(&provider).start().await.walk(Api::Chat, &script).await;
    provider.assert_all_accepted();
    assert!(last(&provider).text().contains(FOLD));
}
