//! Folds that are made for cost, in a window that everything fits.

use ctxfold::{Compactor, Config};
use ctxfold_core::session::Summaries;
use ctxfold_testkit::{Api, Rules, Script, Shape};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;
use serde_json::json;

use crate::case::seeded;
use crate::growing::as_cached;
use crate::session::events;
use crate::simulator::{Event, Provider, Record, Simulator};

const WINDOW: usize = 400_000;

fn provider(api: Api) -> Provider {
    Provider {
        api,
        window: WINDOW,
        stated: Some(WINDOW),
        names_window: true,
        reports_usage: true,
        density: 100,
    }
}

fn run(
    api: Api,
    control: &str,
    events: impl Iterator<Item = Event>,
    bodies: &[Value],
) -> Vec<Record> {
    let compactor =
        Compactor::new(&Config::from_toml(&format!("[loop_control]\n{control}")).unwrap());
    let mut simulator = Simulator::new(provider(api), compactor, Summaries::InBackground);
    events.zip(bodies).map(|(event, body)| simulator.step(event, body)).collect()
}

/// The size of the request that is folded first, in steps of about 1,000 tokens with a day's pause before one.
fn first_fold(control: &str, pause_before: usize) -> Option<usize> {
    let letters: String = (1..=45).map(|n| format!("A(c{n}) T(c{n}) ")).collect();
    let script =
        (1..=45).fold(Script::parse(&format!("S U {letters}")), |all, n| all.pad(1 + 2 * n, 1000));
    let bodies = Vec::from_iter(script.prefixes().map(|step| step.body(Api::Chat)));
    let events =
        (0..).map(|step| if step == pause_before { Event::DayPasses } else { Event::Nothing });
    let at = run(Api::Chat, control, events, &bodies)
        .iter()
        .position(|record| !record.folds.is_empty())?;
    Some(provider(Api::Chat).count(&bodies[at]) / 1000)
}

#[test]
fn an_expired_cache_brings_the_fold_forward_unless_there_is_little_to_fold() {
    let (timed, untimed) = ("fold_at = 30000", "fold_at = 30000\ncache_timing = false");
    assert_eq!(first_fold("", 15), None);
    assert_eq!(first_fold(untimed, 15), Some(30));
    assert_eq!(first_fold(timed, 15), Some(15));
    assert_eq!(first_fold(timed, 5), Some(30));
    assert_eq!(first_fold("fold_at = 30000\ncache_seconds = 100000", 15), Some(30));
}

#[test]
fn a_fold_that_would_not_pay_waits_while_the_cache_is_warm_but_not_beyond_twice_the_size() {
    assert_eq!(first_fold("fold_at = 4000\ncache_timing = false", usize::MAX), Some(4));
    assert!(matches!(first_fold("fold_at = 4000", usize::MAX), Some(5..=8)));
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_size_to_fold_at_is_no_limit(
        api in select(&Api::ALL[..]),
        fold_at in 2_000..9_000usize,
        events in events(),
        seed in any::<u64>().no_shrink(),
    ) {
        let shape = Shape { steps: events.len(), result_tokens: 1200, huge_tokens: 20_000 };
        let (field, cap) = match api {
            Api::Chat | Api::Anthropic => ("max_tokens", json!(32_000)),
            Api::Responses => ("max_output_tokens", json!(32_000)),
            Api::Gemini => ("generationConfig", json!({"maxOutputTokens": 32_000})),
        };
        let script = Script::generate(seed, shape).field(field, cap);
        let bodies = Vec::from_iter(script.prefixes().map(|step| step.body(api)));
        let records = run(api, &format!("fold_at = {fold_at}"), events.iter().copied().cycle(), &bodies);

        let mut previous = Vec::new();
        for (step, record) in records.iter().enumerate() {
            prop_assert_eq!(&record.error, &None);
            // A provider that signs its thinking may refuse the first request after a fold.
            let sent = record.sent.last().unwrap();
            let but_for_signatures = Rules { verify_signatures: false, ..Rules::DEFAULT };
            prop_assert_eq!(but_for_signatures.validate(api, sent), Ok(()), "Valid");
            prop_assert_eq!(&sent[field], &bodies[step][field]);
            prop_assert!(record.folds.iter().all(|fold| fold.clipped().is_empty()), "clipped at step {}", step);
            let view = Vec::from_iter(api.messages(sent).iter().map(as_cached));
            prop_assert!(!record.folds.is_empty() || view.starts_with(&previous), "Stable, at step {}", step);
            previous = view;
        }
    }
}
