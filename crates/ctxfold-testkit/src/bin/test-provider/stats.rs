//! What the provider tells a test about the requests that it was sent.

use std::collections::HashSet;

use ctxfold_testkit::{Outcome, Received, count_text};
use serde_json::{Value, json};

use crate::prompt::{Prompt, Purpose};

pub(crate) fn totals(log: &[Received]) -> Value {
    let all: Vec<_> = calls(log).map(|request| (request, Prompt::read(request))).collect();
    let accepted = || all.iter().filter(|(request, _)| request.outcome == Outcome::Accepted);
    let prompts = || accepted().map(|(_, prompt)| prompt);
    let meant_as = |purpose| prompts().filter(|prompt| prompt.purpose() == purpose).count();
    let invalid = calls(log).filter_map(|request| match &request.outcome {
        Outcome::Invalid(why) => Some(why),
        _ => None,
    });
    json!({
        "requests": all.len(),
        "refusals": calls(log).filter(|request| request.outcome == Outcome::Overflow).count(),
        "invalid": invalid.collect::<Vec<_>>(),
        "largest_prompt": accepted().map(|(request, _)| request.tokens).max().unwrap_or(0),
        "largest_message": prompts().map(|prompt| count_text(prompt.newest())).max().unwrap_or(0),
        "steps": all.iter().map(|(_, prompt)| prompt.finished()).max().unwrap_or(0),
        "turns": meant_as(Purpose::Step),
        "summaries": meant_as(Purpose::Summary),
        "own_compactions": meant_as(Purpose::OwnCompaction),
        "folds": prompts().filter_map(Prompt::handle).collect::<HashSet<_>>().len(),
        "last_fold": prompts().rev().find_map(Prompt::fold),
    })
}

pub(crate) fn requests(log: &[Received]) -> Value {
    let entry = |request: &Received| {
        json!({
            "path": request.path,
            "purpose": format!("{:?}", Prompt::read(request).purpose()),
            "outcome": format!("{:?}", request.outcome),
            "tokens": request.tokens,
            "cached_tokens": request.cached_tokens,
            "body": request.body,
        })
    };
    calls(log).map(entry).collect()
}

fn calls(log: &[Received]) -> impl Iterator<Item = &Received> {
    log.iter().filter(|request| request.api.is_some())
}
