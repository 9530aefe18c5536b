//! Fits, Valid, Stable and Deterministic over conversations in which the user keeps asking about the past,
//! and what holds of every excerpt.

use std::cell::Cell;

use ctxfold::{Compactor, Message};
use ctxfold_core::session::Summaries;
use ctxfold_testkit::{Api, Role, Rules, Script, Shape, Thinking, texts};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use crate::case::seeded;
use crate::growing::as_cached;
use crate::session::{events, providers};
use crate::simulator::{Event, Provider, Record, Simulator};
use crate::support::format;

/// The first script from `seed` on in which the user speaks often. A script's signatures would call for a
/// fold at every step.
fn talkative(seed: u64, steps: usize) -> Script {
    let shape = Shape { steps, result_tokens: 1600, huge_tokens: 0 };
    let mut scripts = (0..).map(|next| Script::generate(seed.wrapping_add(next), shape));
    let is_talkative = |script: &Script| {
        script.thinking == Thinking::Unsigned
            && 3 * script.turns.iter().filter(|turn| turn.role == Role::User).count() > steps
    };
    scripts.find(is_talkative).unwrap().asking()
}

fn run(provider: Provider, events: &[Event], bodies: &[Value]) -> Vec<Record> {
    let mut simulator = Simulator::new(provider, Compactor::default(), Summaries::InBackground);
    events.iter().cycle().zip(bodies).map(|(event, body)| simulator.step(*event, body)).collect()
}

/// Each block's message number, speaker and text.
fn blocks(excerpts: &str) -> Vec<(usize, &str, &str)> {
    fn block(text: &str) -> (usize, &str, &str) {
        let (heading, rest) = text.split_once('\n').unwrap();
        let ((number, speaker), (fence, rest)) =
            (heading.split_once(": ").unwrap(), rest.split_once('\n').unwrap());
        (number.parse().unwrap(), speaker, rest.split_once(&format!("\n{fence}")).unwrap().0)
    }
    excerpts.split("\n### Message ").skip(1).map(block).collect()
}

fn assert_true(api: Api, original: &Value, record: &Record) {
    let parse = |json: &Value| Message::parse(format(api), &json.to_string()).unwrap();
    let messages = api.messages(original).iter().map(parse);
    let messages =
        Vec::from_iter(messages.skip_while(|message| message.role() == ctxfold::Role::System));
    let view = texts(api, record.sent.last().unwrap()).join("\n").replacen(&record.excerpts, "", 1);
    for (number, speaker, text) in blocks(&record.excerpts) {
        let message = &messages[number - 1];
        let spelt = serde_json::to_string(text).unwrap();
        let is_in_call = |call: &ctxfold::ToolCall| {
            call.arguments.contains(text) || call.arguments.contains(&spelt[1..spelt.len() - 1])
        };
        assert!(
            message.text().contains(text) || message.tool_calls().iter().any(is_in_call),
            "{text:?} is not in {message:?}"
        );
        assert_eq!(speaker.starts_with("assistant"), message.role() == ctxfold::Role::Assistant);
        assert!(!speaker.starts_with("user") || !text.contains("Tool turn"), "{text}");
        assert!(!view.contains(text), "{text:?} is in view already");
    }
}

#[test]
fn excerpts_are_true_and_keep_every_guarantee() {
    let (shown, carried) = (Cell::new(0), Cell::new(0));
    let cases = (providers(), events(), any::<u64>().no_shrink());
    let outcome = TestRunner::new(seeded(24)).run(&cases, |(provider, events, seed)| {
        let (api, script) = (provider.api, talkative(seed, 20 + events.len()));
        let bodies = Vec::from_iter(script.prefixes().map(|step| step.body(api)));
        let records = run(provider, &events, &bodies);

        let mut previous = Vec::new();
        for (step, (record, original)) in records.iter().zip(&bodies).enumerate() {
            prop_assert_eq!(&record.error, &None, "Fits, at step {}", step);
            for sent in &record.sent {
                prop_assert_eq!(Rules::DEFAULT.validate(api, sent), Ok(()), "Valid");
            }
            let view =
                Vec::from_iter(api.messages(record.sent.last().unwrap()).iter().map(as_cached));
            if record.folds.is_empty() {
                prop_assert!(view.starts_with(&previous), "Stable, at step {}", step);
                carried.set(
                    carried.get()
                        + Value::from(previous).to_string().matches("[ctxfold: excerpts]").count(),
                );
            }
            assert_true(api, original, record);
            shown.set(shown.get() + usize::from(!record.excerpts.is_empty()));
            previous = view;
        }
        prop_assert!(records == run(provider, &events, &bodies), "Deterministic");
        Ok(())
    });
    outcome.unwrap();
    assert!(shown.get() > 30 && carried.get() > 30, "{shown:?} {carried:?}");
}
