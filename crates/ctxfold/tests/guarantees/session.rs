//! The guarantees over whole conversations, among refusals, late summaries and restarts.

use ctxfold::{Compactor, Format, Reply};
use ctxfold_core::session::Summaries;
use ctxfold_testkit::{Api, Rules, Script, Shape};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use crate::case::seeded;
use crate::growing::as_cached;
use crate::simulator::{Event, Provider, Record, Simulator};
use crate::support::Summariser;

const REFUSAL: &str = "I cannot summarise the zeppelin.";

#[derive(Clone, Copy, Debug)]
enum Writer {
    InBackground,
    AtTheFold,
    Refusing,
}

pub(crate) fn providers() -> impl Strategy<Value = Provider> {
    let stated_times = select(&[None, Some(1), Some(1), Some(4)][..]);
    (select(&Api::ALL[..]), 4_000..12_000usize, stated_times, any::<[bool; 2]>()).prop_map(
        |(api, window, times, [names_window, reports_usage])| {
            let stated = times.map(|times| times * window);
            Provider { api, window, stated, names_window, reports_usage, density: 100 }
        },
    )
}

pub(crate) fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        6 => Just(Event::Nothing),
        4 => Just(Event::SummaryArrives),
        1 => Just(Event::Restart),
        1 => Just(Event::DayPasses),
    ];
    proptest::collection::vec(event, 10..30)
}

fn run(provider: Provider, writer: Writer, events: &[Event], bodies: &[Value]) -> Vec<Record> {
    let refusing = Summariser::new(|_| Ok(Reply::from_text(Format::Chat, REFUSAL)));
    let (compactor, summaries) = match writer {
        Writer::InBackground => (Compactor::default(), Summaries::InBackground),
        Writer::AtTheFold => {
            (Compactor::default().summariser(Summariser::good()), Summaries::AtTheFold)
        }
        Writer::Refusing => (Compactor::default().summariser(refusing), Summaries::AtTheFold),
    };
    let mut simulator = Simulator::new(provider, compactor, summaries);
    events.iter().cycle().zip(bodies).map(|(event, body)| simulator.step(*event, body)).collect()
}

/// A body without the fields that compaction may change.
fn rest_of(api: Api, body: &Value) -> Value {
    let mut rest = body.clone();
    for key in
        [api.messages_key(), "max_tokens", "max_completion_tokens", "max_output_tokens", "thinking"]
    {
        rest.as_object_mut().unwrap().remove(key);
    }
    rest
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_step_gets_through_whatever_happens_before_it(
        provider in providers(),
        writer in select(&[Writer::InBackground, Writer::AtTheFold, Writer::Refusing][..]),
        events in events(),
        seed in any::<u64>().no_shrink(),
        huge_tokens in select(&[0, 12_000][..]),
        asks in any::<bool>(),
    ) {
        let (api, shape) = (provider.api, Shape { steps: events.len(), result_tokens: 1200, huge_tokens });
        let script = Script::generate(seed, shape);
        let script = if asks { script.asking() } else { script };
        let bodies = Vec::from_iter(script.prefixes().map(|step| step.body(api)));
        let records = run(provider, writer, &events, &bodies);

        let mut previous = Vec::new();
        for (step, (record, original)) in records.iter().zip(&bodies).enumerate() {
            // The provider accepts only what fits and is valid.
            prop_assert_eq!(&record.error, &None, "Fits, at step {}", step);
            let but_for_signatures = Rules { verify_signatures: false, ..Rules::DEFAULT };
            for sent in &record.sent {
                prop_assert_eq!(but_for_signatures.validate(api, sent), Ok(()), "Valid");
                prop_assert_eq!(rest_of(api, sent), rest_of(api, original), "Untouched");
                prop_assert!(!sent.to_string().contains(REFUSAL), "No bad summary lands");
            }
            let repeats = record.sent.windows(2).any(|pair| pair[0] == pair[1]);
            prop_assert!(!repeats && record.folds.len() <= record.sent.len(), "Progress, at step {}", step);
            let view = Vec::from_iter(api.messages(record.sent.last().unwrap()).iter().map(as_cached));
            prop_assert!(!record.folds.is_empty() || view.starts_with(&previous), "Stable, at step {}", step);
            previous = view;
        }
        prop_assert!(records == run(provider, writer, &events, &bodies), "Deterministic");
    }
}

/// Without this, the property above could hold because nothing ever went wrong.
#[test]
fn the_simulator_brings_refusals_and_late_summaries() {
    for api in Api::ALL {
        let provider = Provider {
            api,
            window: 6000,
            stated: None,
            names_window: false,
            reports_usage: true,
            density: 100,
        };
        let script = Script::generate(3, Shape { steps: 40, result_tokens: 1200, huge_tokens: 0 });
        let bodies = Vec::from_iter(script.prefixes().map(|step| step.body(api)));
        let events = [Event::Nothing, Event::Nothing, Event::Nothing, Event::SummaryArrives];
        let records = run(provider, Writer::InBackground, &events, &bodies);

        assert!(records.iter().any(|record| record.sent.len() > 1), "{api:?}");
        let folds = Vec::from_iter(records.iter().flat_map(|record| &record.folds));
        let is_late = |pair: &[&std::sync::Arc<ctxfold::Fold>]| {
            pair[1].summary().is_some_and(|summary| summary.through < pair[0].made_at())
        };
        assert!(folds.windows(2).any(is_late), "{api:?}");
    }
}
