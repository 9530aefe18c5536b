//! The `api_conversation_history.json` of the editor extensions Cline and Roo Code, where a call is
//! XML in a reply's text and its result is the text of the next user's message.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::builder::{Block, Builder};
use super::cline::{add_results, as_note, as_text, blocks, split_element};
use super::file::{File, keyword, objects};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::requests::time_in_milliseconds;
use crate::error::Error;
use crate::json::{Node, Object, object, quote};
use crate::text::notable_lines::pattern;

/// The first line of a result, such as `[read_file for 'a.py'] Result:`.
static HEADER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*\[([a-z_]+)(?: (?s-u:.)*?)?\] Result:"));
/// A tag that starts a line.
static OPENING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*<([a-z]+(?:_[a-z]+)+)>"));
/// The tags that hold the user's words, in a message that is otherwise the extension's.
const USERS_TAGS: [&str; 4] = ["task", "user_message", "feedback", "answer"];
/// How the extension starts what it adds to a reply that it has cut short, perhaps inside a call.
const INTERRUPTED: &str = "\n\n[Response interrupted by ";

#[derive(Debug)]
pub(super) struct ClineXml;

impl LogFormat for ClineXml {
    fn name(&self) -> &'static str {
        "cline-xml"
    }

    fn title(&self) -> &'static str {
        "Cline or Roo Code"
    }

    /// A request, which has a system prompt, stays in its own format so that it can be written back.
    fn owns(&self, file: &File) -> bool {
        let role = |message: &Object| keyword(message, "role");
        let has_call = |message: &Object| {
            role(message) == "assistant"
                && texts(message).iter().any(|text| call_in(text, &[]).is_some())
        };
        file.head.get("role").is_some()
            && file.mentions("environment_details>")
            && !file
                .has_message(|message| ["system", "developer", "tool"].contains(&&*role(message)))
            && file.has_message(has_call)
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let messages = objects(&file.records);
        let build = |order: Vec<usize>| {
            let mut open = VecDeque::new();
            file.build(&file.records, order, |builder, message| {
                match (&*keyword(message, "role"), message.is_true("isSummary")) {
                    (_, true) => builder.user(blocks(message, as_note)?),
                    ("assistant", _) => open = add_reply(builder, &messages)?,
                    ("user", _) => add_answer(builder, message, std::mem::take(&mut open))?,
                    // Roo Code keeps encrypted reasoning as records with no role.
                    _ => {}
                }
                Ok(())
            })
        };
        // Roo Code keeps the messages that it has condensed or truncated, and marks them.
        let summaries =
            Vec::from_iter((0..messages.len()).filter(|at| messages[*at].is_true("isSummary")));
        let is_hidden = |at: &usize| {
            ["condenseParent", "truncationParent"].iter().any(|k| messages[*at].get(k).is_some())
        };
        let live =
            (summaries.last().copied().unwrap_or(0)..messages.len()).filter(|at| !is_hidden(at));
        let (all, live) = (build((0..messages.len()).collect())?, build(live.collect())?);
        Ok(Contents::of(all, live, &summaries, Settings::default()))
    }
}

/// Gives the ids that it made up for the reply's calls.
fn add_reply(builder: &mut Builder, messages: &[Object]) -> Result<VecDeque<String>, String> {
    let (at, mut ids) = (builder.record, VecDeque::new());
    let next = messages.get(at + 1).map(texts).unwrap_or_default();
    let answered = Vec::from_iter(next.iter().filter_map(|text| Some(header(text)?.0)));
    let content = blocks(&messages[at], |whole| {
        let mut blocks = Vec::new();
        let (mut text, notice) = whole.split_at(whole.rfind(INTERRUPTED).unwrap_or(whole.len()));
        while let Some([before, name, inner, after]) = call_in(text, &answered) {
            let id = format!("call_{}_{}", at + 1, ids.len() + 1);
            blocks.extend(as_text(before));
            blocks.push(Block::call(&id, name, Some(Node::trusted(&arguments(inner)))));
            ids.push_back(id);
            text = after;
        }
        blocks.into_iter().chain(as_text(text)).chain(as_text(notice.trim())).collect()
    })?;
    let sent = at.checked_sub(1).and_then(|before| messages[before].get("ts"));
    builder.reply(content, time_in_milliseconds(sent), None);
    Ok(ids)
}

/// A result is a header and the texts that follow it, up to the extension's account of the editor.
fn add_answer(
    builder: &mut Builder,
    message: &Object,
    mut open: VecDeque<String>,
) -> Result<(), String> {
    let (mut results, mut is_in_result): (Vec<(String, Vec<Block>)>, _) = (Vec::new(), false);
    let rest = blocks(message, |mut text| {
        if let Some((_, output)) = header(text).filter(|_| !open.is_empty()) {
            results.extend(open.pop_front().map(|id| (id, Vec::new())));
            (is_in_result, text) = (true, output);
        }
        let (own, details) =
            text.split_at(text.rfind("<environment_details>").unwrap_or(text.len()));
        let mut rest = Vec::new();
        match results.last_mut().filter(|_| is_in_result) {
            Some((_, result)) => result.extend(Block::text(own)),
            None => rest = words(own),
        }
        is_in_result &= details.is_empty();
        rest.into_iter().chain(as_note(details)).collect()
    })?;
    results.into_iter().for_each(|(id, result)| builder.result(&id, result, false));
    add_results(builder, message)?;
    builder.user(rest);
    Ok(())
}

fn words(text: &str) -> Vec<Block> {
    let tagged = USERS_TAGS.iter().filter_map(|tag| split_element(text, tag));
    match tagged.min_by_key(|[before, ..]| before.len()) {
        Some([before, own, after]) => {
            [as_note(before), as_text(own.trim()), as_note(after)].into_iter().flatten().collect()
        }
        None => as_note(text),
    }
}

/// The tool that a result names, and what follows its header.
fn header(text: &str) -> Option<(&str, &str)> {
    let found = HEADER.captures(text.as_bytes())?;
    Some((text.get(found.get(1)?.range())?, text.get(found.get(0)?.end()..)?))
}

/// The text before the first call, the tool's name, the call's inside and the text after it. Prose has
/// tags too, so a call is one that was `answered`, or that ends the reply and holds parameters.
fn call_in<'a>(reply: &'a str, answered: &[&str]) -> Option<[&'a str; 4]> {
    let starting = |at: usize, name: &'a str| {
        let rest = reply.get(at..)?.split_once('>')?.1;
        let closed = rest.split_once(&format!("</{name}>"));
        let (inner, after) = closed.unwrap_or((rest, ""));
        let is_last =
            closed.is_some() && after.trim().is_empty() && inner.trim_start().starts_with('<');
        (is_last || answered.contains(&name)).then(|| [&reply[..at], name, inner, after])
    };
    let in_a_line = |name: &&str| {
        let at = reply.find(&format!("<{name}>"))?;
        starting(at, &reply[at + 1..at + 1 + name.len()])
    };
    OPENING
        .captures_iter(reply.as_bytes())
        .find_map(|tag| starting(tag.get(0)?.start(), reply.get(tag.get(1)?.range())?))
        .or_else(|| answered.iter().find_map(in_a_line))
}

/// The elements of a call as a JSON object. One that is never closed takes the rest.
fn arguments(mut inner: &str) -> String {
    let mut fields = Vec::new();
    while let Some((key, rest)) =
        inner.trim_start().strip_prefix('<').and_then(|tag| tag.split_once('>'))
    {
        let value;
        (value, inner) = rest.split_once(&format!("</{key}>")).unwrap_or((rest, ""));
        fields.push((key, quote(value.trim_matches('\n'))));
    }
    fields.extend((!inner.trim().is_empty()).then(|| ("input", quote(inner.trim()))));
    object(&Vec::from_iter(fields.iter().map(|(key, value)| (*key, value.as_str()))))
}

fn texts(message: &Object) -> Vec<String> {
    let blocks = message.items("content").into_iter().filter_map(|b| b.object()?.string("text"));
    message.string("content").into_iter().chain(blocks).map(Into::into).collect()
}
