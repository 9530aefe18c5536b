//! The exact shape of the simple strategy's view.

use ctxfold::{Compactor, Config, EngineError, Error, SimpleCompaction};
use ctxfold_testkit::{Api, Script};

use crate::scene::*;
use crate::support::{SUMMARY, Summariser};

#[test]
fn the_prefix_and_summary_come_before_the_last_two_messages() {
    let default = ledger().strategy(SimpleCompaction::default()).summariser(Summariser::good());
    for request in folded(&work("S U", 8, 500, "A U"), 8_000, &default) {
        let (sent, api) = (request.sent(), request.api);
        let (view, all) = (api.messages(&sent), api.messages(&request.original));
        assert_eq!(roles(&request), "UAU");
        assert_eq!(view[view.len() - 2..], all[all.len() - 2..]);
        let note = &view[view.len() - 3];
        let note = note["content"].as_str().or(note["parts"][0]["text"].as_str()).unwrap();
        assert!(note.starts_with("[ctxfold: compacted context]") && note.contains(SUMMARY));
    }
}

#[test]
fn pending_calls_are_kept_even_when_nothing_else_is() {
    for keep in [0, 1] {
        for mut request in requests(&work("U", 8, 500, "A(c1,c2) T(c1)"), 8_000) {
            let view = request.compact_now(&simple(keep)).unwrap().messages;
            let calls: Vec<_> =
                view.iter().flat_map(|m| m.tool_calls()).map(|call| call.arguments).collect();
            assert_eq!(calls, ["c1", "c2"].map(|id| format!(r#"{{"command":"echo {id}"}}"#)));
            assert_eq!(view.last(), request.history().message(request.history().len()));
            // Gemini takes no results in a second message.
            if request.api != Api::Gemini {
                extend(&mut request, &Script::parse("T(c2)"));
                assert_accepted(&request);
            }
        }
    }
}

#[test]
fn a_kept_user_message_is_merged_into_the_summary_whole() {
    let script = work("U", 8, 500, "A U(img)").pad(18, 100);
    for request in folded(&script, 8_000, &simple(1)) {
        assert_eq!(roles(&request), "U");
        assert_in_order(&request.text(), &[SUMMARY, &script.turns[18].text]);
        assert!(request.sent().to_string().contains("image/png"));
    }
}

#[test]
fn the_summary_can_take_the_system_role_and_does_not_pile_up() {
    let toml =
        "[compaction]\nstrategy = 'simple'\nsummary_role = 'system'\nmax_preserved_messages = 1";
    let compactor =
        Compactor::new(&Config::from_toml(toml).unwrap()).summariser(Summariser::good());
    for (ending, shape) in [("A U", "SU"), ("", "SUAT")] {
        let [mut request, ..] = folded(&work("S U", 8, 500, ending), 8_000, &compactor);
        for _ in 0..3 {
            assert_eq!(roles(&request), shape);
            assert!(request.history().view()[1].text().contains(SUMMARY));
            assert_eq!(request.text().matches("User turn mark1x").count(), 1);
            request = continued(&request, &work("", 8, 500, ending));
            request.compact_now(&compactor).unwrap();
        }
    }
}

#[test]
fn it_fails_and_changes_nothing_without_a_model_or_room_for_the_tail() {
    let [mut request, ..] = requests(&work("U", 3, 3_000, ""), 4_000);
    let no_model = ledger().strategy(SimpleCompaction::default());
    assert_eq!(request.compact_now(&no_model).unwrap_err(), Error::NoModel);
    let error = request.compact_now(&simple(2)).unwrap_err();
    assert!(matches!(error, Error::Engine(EngineError::TailTooLarge { .. })));
    assert_eq!(request.sent(), request.original);
}
