//! Claude Code's logs: a tree of lines, each with a piece of an Anthropic message or with none.

mod line;
mod tree;
mod turns;

use std::collections::HashSet;
use std::sync::Arc;

use self::line::{Kind, Line};
use super::log::{Agent, Contents, Settings};
use super::recorded::Measured;
use super::requests::{LoggedRequest, LoggedSession, time_of};
use crate::conversation::History;
use crate::count::{Budget, LONG_CACHE_LIFETIME};
use crate::error::Error;
use crate::json::{Node, Object, array, object};
use crate::wire::{Format, Message};

/// The API needs a cap and the log has none. Every Claude model since 3.5 allows this one.
const OUTPUT_CAP: usize = 8192;
/// What Claude Code itself asks for.
const USUAL_OUTPUT_CAP: usize = 32_000;

#[derive(Debug)]
pub(super) struct ClaudeCode;

impl Agent for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn format(&self) -> Format {
        Format::Anthropic
    }

    fn owns(&self, kind: &str, record: &Object) -> bool {
        kind == "file-history-snapshot"
            || record.fields().any(|(key, _)| ["parentUuid", "leafUuid"].contains(&key))
            || ["user", "assistant"].contains(&kind) && record.object("message").is_some()
    }

    fn read(&self, source: &Arc<String>, records: &[Node]) -> Result<Contents, Error> {
        let lines = line::read_all(source, records)?;
        let everything: Vec<usize> = (0..lines.len()).collect();
        let all = turns::assemble(source, &lines, &everything, &HashSet::new())?;
        let order = tree::live(&lines);
        let cleared = order.iter().flat_map(|at| match &lines[*at].kind {
            Kind::Clearing(calls) => &calls[..],
            _ => &[],
        });
        let cleared = cleared.map(AsRef::as_ref).collect();
        let live = turns::assemble(source, &lines, &order, &cleared)?;

        // A reply that a compaction kept was measured with all that it dropped.
        let is_boundary = |at: &&usize| matches!(lines[**at].kind, Kind::Boundary(_));
        let since = order.iter().find(is_boundary).copied().unwrap_or(0);
        let measured = live.iter().enumerate().rev().find_map(|(messages, (at, _))| {
            let tokens = lines[*at].reply()?.prompt_tokens;
            (tokens > 0 && *at >= since).then_some(Measured { tokens, messages })
        });
        let model = lines.iter().rev().filter_map(Line::reply).find_map(|reply| reply.model);
        let messages = |list: Vec<(usize, Message)>| list.into_iter().map(|(_, m)| m).collect();
        Ok(Contents {
            session: session(&lines, &all),
            live: messages(live),
            all: messages(all),
            measured,
            settings: Settings {
                model: model.map(|name| name.raw().into()),
                ..Settings::default()
            },
        })
    }

    fn request(&self, settings: &Settings, history: &History, budget: &Budget) -> String {
        let message = |message: &Message| {
            let blocks = message.fields().items("content");
            let blocks: Vec<String> = blocks.into_iter().filter_map(sendable).collect();
            match message.fields().get("content") {
                Some(text) if text.is_string() => Some(message.json().to_owned()),
                _ if blocks.is_empty() => None,
                _ => Some(message.fields().with("content", Some(&array(&blocks)))),
            }
        };
        let messages = array(&history.sendable().iter().filter_map(message).collect::<Vec<_>>());
        let cap = budget
            .lowered_cap(Some(OUTPUT_CAP).into(), budget.count(history))
            .unwrap_or(OUTPUT_CAP);
        let cap = cap.to_string();
        let mut fields = Vec::new();
        fields.extend(settings.model.as_deref().map(|model| ("model", model)));
        fields.extend([("max_tokens", cap.as_str()), ("messages", &messages)]);
        object(&fields)
    }
}

/// `all` has each message with the position of its last line.
fn session(lines: &[Line], all: &[(usize, Message)]) -> LoggedSession {
    let request = |(len, pair): (usize, &[(usize, Message)])| {
        let ([before, own], len) = ([&lines[pair[0].0], &lines[pair[1].0]], len + 1);
        let tokens = Some(own.reply().filter(|_| before.reply().is_none())?.prompt_tokens)
            .filter(|tokens| *tokens > 0);
        Some(LoggedRequest {
            len,
            time: before.record.object().and_then(|record| time_of(&record)),
            tokens,
        })
    };
    let boundaries = (0..lines.len()).filter(|at| matches!(lines[*at].kind, Kind::Boundary(_)));
    LoggedSession {
        requests: all.windows(2).enumerate().filter_map(request).collect(),
        compactions: boundaries
            .map(|at| all.iter().filter(|(line, _)| *line < at).count())
            .collect(),
        cache_lifetime: lines
            .iter()
            .filter_map(Line::reply)
            .any(|reply| reply.is_cached_long)
            .then_some(LONG_CACHE_LIFETIME),
        output_cap: Some(USUAL_OUTPUT_CAP),
        model: None,
    }
}

/// A block as it can be sent without the system prompt and tools: thinking is signed with them,
/// and a reference to a tool needs its definition.
fn sendable(block: Node) -> Option<String> {
    let fields = block.object().unwrap_or_default();
    match fields.string("type").as_deref() {
        Some("thinking" | "redacted_thinking") => None,
        Some("tool_reference") => Some(Format::Anthropic.wire().text_block(&block.compact())),
        Some("tool_result") if block.raw().contains("\"tool_reference\"") => {
            let inner = fields.items("content").into_iter().filter_map(sendable);
            let inner: Vec<String> = inner.collect();
            Some(match inner.is_empty() {
                true => block.raw().into(),
                false => fields.with("content", Some(&array(&inner))),
            })
        }
        _ => Some(block.raw().into()),
    }
}
