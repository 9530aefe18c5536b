//! Stable, and the other guarantees over a conversation that is folded again and again.

use std::sync::Arc;

use ctxfold::Fold;
use ctxfold_testkit::{Role, Rules, Script};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::case::{cases, seeded};
use crate::kept::assert_carried;

/// Puts the cache markers on the two newest inputs, as agents do on every request.
fn with_moved_markers(mut script: Script) -> Script {
    let inputs =
        script.turns.iter_mut().rev().filter(|t| matches!(t.role, Role::User | Role::Tool));
    inputs.enumerate().for_each(|(age, turn)| turn.cache_ttl = (age < 2).then_some("5m"));
    script
}

/// A message as a prompt cache sees it: with no markers, and a string the same as one text block.
pub(crate) fn as_cached(value: &Value) -> Value {
    let field = |(key, value): (&String, &Value)| match value {
        Value::String(text) if key == "content" => {
            (key.clone(), json!([{"type": "text", "text": text}]))
        }
        _ => (key.clone(), as_cached(value)),
    };
    match value {
        Value::Array(items) => items.iter().map(as_cached).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| *key != "cache_control").map(field).collect()
        }
        _ => value.clone(),
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn between_folds_each_view_extends_the_one_before(case in cases()) {
        let (whole, compactor) = (case.script(), case.compactor());
        let (mut fold, mut previous): (Option<Arc<Fold>>, Vec<Value>) = Default::default();
        let mut excerpts = Vec::new();
        for script in whole.prefixes().map(with_moved_markers) {
            let mut request = case.request(&script);
            if let Some(fold) = &fold {
                request.history_mut().apply(Arc::clone(fold)).unwrap();
            }
            excerpts.drain(..).for_each(|(at, shown)| request.history_mut().show_excerpts(at, shown));
            let outcome = request.compact_if_due(&compactor);
            let Some(result) = case.allowed(&request, outcome) else { break };
            let (new, sent) = (result.and_then(|result| result.fold), request.sent());
            let view: Vec<Value> = case.api.messages(&sent).iter().map(as_cached).collect();

            // A script signs its later steps over the whole history, not over the view.
            let rules = Rules { verify_signatures: new.is_some(), ..Rules::DEFAULT };
            prop_assert_eq!(rules.validate(case.api, &sent), Ok(()), "step {}", script.steps());
            prop_assert!(request.history().tokens() + case.reserve <= case.window);
            let is_marked = |body: &Value| body[case.api.messages_key()].to_string().contains("cache_control");
            prop_assert_eq!(is_marked(&sent), is_marked(&request.original));
            match new {
                Some(new) => {
                    prop_assert!(fold.is_none_or(|old| old.folded() <= new.folded()));
                    assert_carried(&case, &script, &request);
                    fold = Some(new);
                }
                None => prop_assert!(view.starts_with(&previous), "step {}", script.steps()),
            }
            previous = view;
            let history = request.history();
            excerpts.extend((0..history.len()).filter_map(|at| Some((at, history.excerpts_at(at)?.clone()))));
        }
    }
}
