//! Ten thousand steps in a small window.

use std::sync::{Arc, Mutex};

use ctxfold::{Agent, Context, Format, Message, Prompt, Reply, ToolResult, Usage};
use ctxfold_testkit::{Api, count_tokens, validate};
use serde_json::json;

use crate::scene::{Events, RULE, Scripted, calling, check, log};

const WINDOW: usize = 8000;
const CAP: usize = 1000;
const TURNS: usize = 200;
const STEPS_PER_TURN: usize = 50;

/// The provider's count of a prompt, which must be valid, fit, and show the rule.
fn judge(prompt: &Prompt) -> usize {
    let tools = prompt.tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    });
    let body =
        json!({"model": "m", "messages": prompt.messages, "tools": tools.collect::<Vec<_>>()});
    assert_eq!(validate(Api::Chat, &body), Ok(()));
    assert!(prompt.messages[0].json().contains(RULE));
    let tokens = count_tokens(Api::Chat, &body);
    assert!(tokens + CAP <= WINDOW, "{tokens}");
    tokens
}

#[tokio::test]
async fn ten_thousand_steps_fit_keep_the_rule_and_can_be_recalled() {
    let script = Arc::new(Mutex::new((0, Vec::new())));
    let shared = Arc::clone(&script);
    let model = Scripted(Format::Chat, move |prompt: &Prompt| {
        let (step, said) = &mut *shared.lock().unwrap();
        *step += 1;
        let (n, lines) = (*step, if *step % 997 == 0 { 1500 } else { 1 + *step % 7 });
        let (reply, results) = match n % STEPS_PER_TURN {
            0 => (Reply::from_text(Format::Chat, &format!("Done up to {n}.")), None),
            _ => (
                calling(n, "check", &json!({"n": n, "lines": lines})),
                Some(ToolResult::ok(format!("call_{n}"), log(n, lines))),
            ),
        };
        said.extend(reply.messages.clone());
        said.extend(Message::tool_results(Format::Chat, results.as_slice()));
        Ok(reply.with_usage(Usage::new(judge(prompt), 20)))
    });
    let agent = Agent::new(model, Context::in_memory(Format::Chat)).tool(check());
    let (mut agent, events) = Events::of(agent.max_context_size(WINDOW).max_output_tokens(CAP));
    for turn in 0..TURNS {
        let text = if turn == 0 {
            format!("Check the units. {RULE}")
        } else {
            format!("Go on with batch {turn}.")
        };
        script.lock().unwrap().1.push(Message::user(Format::Chat, &text));
        agent.run(&text).await.unwrap();
    }

    let (steps, said) = std::mem::take(&mut *script.lock().unwrap());
    let recall = agent.context().recall();
    assert_eq!((steps, recall.len()), (10_000, said.len()));
    for (number, message) in (1..).zip(&said) {
        assert_eq!(recall.message(number).await.unwrap().json(), message.json());
    }
    let best = recall.search("src/unit_12.rs").await.unwrap()[0];
    assert_eq!(said[best - 1].text(), log(12, 6));
    assert!((100..1000).contains(&events.all("ended").len()) && events.all("failed").is_empty());
}
