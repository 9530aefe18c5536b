//! No worse than without: what the provider would have taken is neither failed nor clipped.

use ctxfold::Compactor;
use ctxfold_core::Habits;
use ctxfold_core::session::Summaries;
use ctxfold_testkit::{Api, Habit, Role, Rules, Script, Shape, texts};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::case::seeded;
use crate::simulator::{Event, Provider, Simulator};

/// `body` with a block of a kind that we do not know in each of the user's messages. It looks far larger
/// than the provider finds it.
fn with_unknown_blocks(api: Api, mut body: Value, block: &Value) -> Value {
    let kind = if api == Api::Responses { "input_text" } else { "text" };
    for message in body[api.messages_key()].as_array_mut().unwrap() {
        if message["role"] == "user" && message["content"].is_string() {
            message["content"] = json!([{"type": kind, "text": message["content"]}, block]);
        }
    }
    body
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_request_that_the_provider_would_take_arrives_with_its_newest_messages_whole(
        api in select(&Api::ALL[..]),
        window in 6_000..12_000usize,
        density in 90..150usize,
        [is_stated, names_window, reports_usage] in any::<[bool; 3]>(),
        habit in proptest::option::weighted(0.85, select(&Habit::ALL[..])),
        unknown_bytes in select(&[0, 40, 3_000][..]),
        (large_step, large_percent) in (0..6usize, 40..100usize),
        seed in any::<u64>().no_shrink(),
    ) {
        let stated = is_stated.then_some(window);
        let provider = Provider { api, window, stated, names_window, reports_usage, density };
        let mut simulator = Simulator::new(provider, Compactor::default(), Summaries::InBackground);
        simulator.habits = Some(Habits { slides: true, blanks: true, ticks: u64::MAX });

        let script = Script::generate(seed, Shape { steps: 30, result_tokens: 500, huge_tokens: 0 });
        let large = script.prefix(large_step).turns.len() - 1;
        let script = script.pad(large, window * large_percent / density).field("max_tokens", 200);
        let block = json!({"type": "hologram", "data": "x".repeat(unknown_bytes)});
        let (mut folds, mut tokens) = (0, 0);
        for (step, prefix) in script.prefixes().enumerate() {
            let sent = habit.into_iter().fold(prefix.clone(), |prefix, habit| habit.applied(prefix, step));
            let body = sent.body(api);
            let body = if unknown_bytes > 0 { with_unknown_blocks(api, body, &block) } else { body };
            prop_assume!(Rules::LENIENT.validate(api, &body).is_ok());

            let record = simulator.step(Event::SummaryArrives, &body);
            prop_assert_eq!(&record.error, &None, "at step {}", step);
            (folds, tokens) = (folds + record.folds.len(), provider.count(&prefix.body(api)));
            if provider.count(&body) + 200 <= window {
                let last = record.sent.last().unwrap();
                let seen = texts(api, last).join("\n");
                for turn in prefix.turns.iter().rev().take_while(|turn| turn.role != Role::Assistant) {
                    prop_assert!(seen.contains(&turn.text), "{:?} is clipped at step {}", turn.role, step);
                }
                let has_block = |body: &Value| {
                    let newest = api.messages(body).iter().rev().take_while(|m| m["role"] == "user" || m["role"] == "system");
                    newest.map(Value::to_string).any(|json| json.contains("hologram"))
                };
                prop_assert!(has_block(last) || !has_block(&body), "a block is dropped at step {}", step);
            }
        }
        prop_assert!(folds <= 3 + 5 * tokens / window, "{} folds for {} tokens", folds, tokens);
    }
}
