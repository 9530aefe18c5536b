//! Claude Code's logs: a tree of lines, each with a piece of an Anthropic message or with none.

mod line;
mod projects;
mod resume;
mod tree;
mod turns;

use std::collections::HashSet;
use std::path::Path;

use self::line::{Kind, Line};
use super::file::File;
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::recorded::Measured;
use super::requests::{LoggedRequest, LoggedSession, time_of};
use super::resume::Resume;
use super::sessions::{Found, Machine};
use crate::count::LONG_CACHE_LIFETIME;
use crate::error::Error;
use crate::wire::Message;

/// What Claude Code itself asks for.
const USUAL_OUTPUT_CAP: usize = 32_000;

#[derive(Debug)]
pub(super) struct ClaudeCode;

impl LogFormat for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn owns(&self, file: &File) -> bool {
        file.has_event(|kind, record| {
            kind == "file-history-snapshot"
                || record.fields().any(|(key, _)| ["parentUuid", "leafUuid"].contains(&key))
                || ["user", "assistant"].contains(&kind) && record.object("message").is_some()
        })
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let source = file.source;
        let lines = line::read_all(source, &file.records)?;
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
            ..Contents::default()
        })
    }

    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        projects::sessions(folder, machine)
    }

    fn resume(&self) -> Option<&dyn Resume> {
        Some(self)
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
