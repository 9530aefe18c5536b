//! No bad summary lands.

use ctxfold::{Error, Format, Message, ModelError, Reply, Stop, SummarySource};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::case::{Way, cases, seeded};
use crate::support::Summariser;

fn bad_answers() -> Vec<Result<Reply, ModelError>> {
    let text =
        |text: &str, stop| Ok(Reply::new(vec![Message::assistant(Format::Chat, text)], stop));
    let call =
        json!({"id": "c", "type": "function", "function": {"name": "shell", "arguments": "{}"}});
    let call = json!({"role": "assistant", "content": "Spoilt.", "tool_calls": [call]});
    let call = Message::parse(Format::Chat, &call.to_string()).unwrap();
    vec![
        text(" \n", Stop::Finished),
        text("<think>Spoilt.</think>", Stop::Finished),
        text("Spoilt halfw", Stop::Length),
        text("Spoilt.", Stop::Refused),
        text("Spoilt.", Stop::Other),
        text("I'm sorry, that is Spoilt.", Stop::Finished),
        text(&"Spoilt. ".repeat(7_000), Stop::Finished),
        Ok(Reply::new(vec![call], Stop::Finished)),
        Ok(Reply::new(Vec::new(), Stop::Finished)),
        Err(ModelError::Other("Spoilt.".into())),
        Err(ModelError::overflow(None, "Spoilt.")),
    ]
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_bad_reply_never_reaches_the_view(case in cases(), answer in select(bad_answers())) {
        let summariser = Summariser::new(move |_| answer.clone());
        let mut request = case.request(&case.script());
        let before = request.sent();
        let outcome = request.compact_now(&case.compactor_with(summariser.clone()));
        prop_assert!(!request.text().contains("Spoilt"));
        prop_assert!(summariser.asked().len() <= 6);
        if summariser.asked().is_empty() {
            return Ok(());
        }
        if let Way::Simple { .. } = case.way {
            prop_assert!(matches!(outcome, Err(Error::Summary(_) | Error::Model(_))));
            prop_assert!(request.sent() == before);
        } else {
            let result = outcome.unwrap();
            prop_assert!(matches!(result.receipt.summary, SummarySource::Failed(_)));
            prop_assert_eq!(result.receipt.summary_through, None);
            prop_assert!(result.estimated_tokens + case.reserve <= case.window);
        }
    }
}
