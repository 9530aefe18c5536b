//! A list of the log's messages as the contents that its model is sent.

use std::collections::HashSet;

use super::entries::{Entry, SNAPSHOT};
use crate::error::Error;
use crate::json::{Node, Object, array, object, quote};
use crate::transcript::builder::{Built, as_note};
use crate::transcript::file::{File, keyword};
use crate::transcript::requests::{LoggedRequest, time_of};
use crate::transcript::unknown;
use crate::wire::{Format, Message};

/// The types of message that are only for the screen.
const NOTICES: [&str; 3] = ["info", "error", "warning"];

#[derive(Default)]
struct Contents {
    built: Built,
    /// The calls and results so far. A result is logged twice, and so is a step that a compaction kept.
    seen: HashSet<(&'static str, String)>,
}

pub(super) fn build(file: &File, entries: &[Entry]) -> Result<Built, Error> {
    let kind = |entry: &Entry| keyword(&entry.fields, "type");
    let sent = Vec::from_iter(entries.iter().filter(|entry| !NOTICES.contains(&&*kind(entry))));
    if let Some(other) = sent.iter().find(|entry| !["user", "gemini"].contains(&&*kind(entry))) {
        return Err(file.error(other.whole, unknown::not_known("Gemini CLI", "type", &kind(other))));
    }
    let (mut contents, mut rest) = (Contents::default(), &sent[..]);
    while let Some(first) = rest.first() {
        let step;
        let end = rest[1..].iter().position(|entry| kind(entry) == "gemini");
        (step, rest) = rest.split_at(end.map_or(rest.len(), |at| at + 1));
        let (reply, users) = step.split_at(usize::from(kind(first) == "gemini"));
        let added = contents.add_step(reply.first().copied(), users, !rest.is_empty());
        added.map_err(|cause| file.error(first.whole, cause))?;
    }
    Ok(contents.built)
}

impl Contents {
    /// Adds a reply, its results, and what the user said next.
    fn add_step(
        &mut self,
        reply: Option<&Entry>,
        users: &[&Entry],
        is_answered: bool,
    ) -> Result<(), String> {
        let (with_results, typed): (Vec<&Entry>, Vec<&Entry>) =
            users.iter().partition(|entry| parts(entry.content).iter().any(|part| is_result(part)));
        let mut results =
            Vec::from_iter(with_results.iter().flat_map(|entry| parts(entry.content)));
        if let Some(reply) = reply {
            self.add_reply(reply)?;
            let logged =
                Vec::from_iter(results.iter().filter_map(|part| id_in(part, "functionResponse")));
            for call in calls(reply) {
                let id = call.string("id").unwrap_or_default();
                let result = reply.results.get(&*id).filter(|_| !logged.contains(&id.to_string()));
                results.extend(result.into_iter().flat_map(|result| result_parts(&call, *result)));
            }
        }
        let (answers, beside): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|part| is_result(part));
        let answers = Vec::from_iter(
            answers.into_iter().filter(|part| self.is_new(part, "functionResponse")),
        );
        if let Some(source) =
            reply.or(with_results.first().copied()).filter(|_| !answers.is_empty())
        {
            let beside = beside.into_iter().map(|part| noted(part, |_| true));
            self.push("user", answers.into_iter().chain(beside).collect(), source)?;
        }
        for (at, entry) in typed.iter().enumerate() {
            let own = parts(entry.content);
            // A command for the program itself gets no reply.
            let is_command = own
                .first()
                .and_then(|first| text_of(first))
                .is_some_and(|text| text.trim_start().starts_with(['/', '?']));
            if !is_command || is_answered && at + 1 == typed.len() {
                let own = own.into_iter().map(|part| noted(part, |text| text.contains(SNAPSHOT)));
                self.push("user", own.collect(), entry)?;
            }
        }
        Ok(())
    }

    /// Thoughts are logged only as summaries, which the model is not sent.
    fn add_reply(&mut self, reply: &Entry) -> Result<(), String> {
        let mut own = parts(reply.content);
        own.retain(|part| !fields(part).is_true("thought"));
        if own.iter().all(|part| fields(part).get("functionCall").is_none()) {
            own.extend(calls(reply).map(|call| {
                object(&[("functionCall", &picked(&call, &["id", "name", "args"], &[]))])
            }));
        }
        own.retain(|part| self.is_new(part, "functionCall"));
        let tokens = reply.fields.object("tokens").and_then(|tokens| tokens.get("input")?.number());
        let (len, time) = (self.built.messages.len(), time_of(&reply.fields));
        let request = LoggedRequest { len, time, tokens: tokens.filter(|tokens| *tokens > 0) };
        self.built.requests.extend((!own.is_empty()).then_some(request));
        self.push("model", own, reply)
    }

    fn is_new(&mut self, part: &str, kind: &'static str) -> bool {
        id_in(part, kind).is_none_or(|id| self.seen.insert((kind, id)))
    }

    fn push(&mut self, role: &str, parts: Vec<String>, source: &Entry) -> Result<(), String> {
        if !parts.is_empty() {
            let json = object(&[("role", &quote(role)), ("parts", &array(&parts))]);
            let message =
                Message::from_string(Format::Gemini, json).map_err(|why| why.to_string())?;
            unknown::check_message(&message)?;
            self.built.messages.push(message);
            self.built.records.push(source.record);
        }
        Ok(())
    }
}

/// Content is a text, a part, or a list of either. Blank text is left out.
fn parts(content: Option<Node>) -> Vec<String> {
    let items =
        content.into_iter().flat_map(|own| if own.is_array() { own.items() } else { vec![own] });
    let part = |item: Node| {
        if item.is_string() { object(&[("text", item.raw())]) } else { item.compact() }
    };
    items
        .map(part)
        .filter(|part| text_of(part).is_none_or(|text| !text.trim().is_empty()))
        .collect()
}

fn calls<'a>(reply: &Entry<'a>) -> impl Iterator<Item = Object<'a>> {
    reply.fields.items("toolCalls").into_iter().filter_map(Node::object)
}

fn result_parts(call: &Object, result: Node) -> Vec<String> {
    if !result.is_string() {
        return parts(Some(result));
    }
    let response = object(&[("output", result.raw())]);
    vec![object(&[(
        "functionResponse",
        &picked(call, &["id", "name"], &[("response", &response)]),
    )])]
}

/// An object with these fields of `call`, and `more`.
fn picked(call: &Object, keys: &[&str], more: &[(&str, &str)]) -> String {
    let own = keys.iter().filter_map(|key| Some((*key, call.get(key)?.raw())));
    Node::trusted(&object(&Vec::from_iter(own.chain(more.iter().copied())))).compact()
}

/// `part` as the agent's note, if it is a text that passes `test`.
fn noted(part: String, test: fn(&str) -> bool) -> String {
    let note = text_of(&part).filter(|text| test(text)).and_then(|text| as_note(&text));
    note.map_or(part, |note| Format::Gemini.wire().text_block(&note))
}

fn fields(part: &str) -> Object<'_> {
    Node::trusted(part).object().unwrap_or_default()
}

fn text_of(part: &str) -> Option<String> {
    fields(part).string("text").map(Into::into)
}

fn is_result(part: &str) -> bool {
    fields(part).get("functionResponse").is_some()
}

fn id_in(part: &str, kind: &str) -> Option<String> {
    fields(part).object(kind)?.string("id").filter(|id| !id.is_empty()).map(Into::into)
}
