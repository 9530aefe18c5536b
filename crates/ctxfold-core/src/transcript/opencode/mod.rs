//! What `opencode export` prints: `{info, messages}`.

pub(super) mod message;
mod store;

use std::collections::HashSet;
use std::path::Path;

use super::builder::Builder;
use super::file::{File, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::sessions::{Export, Found, Machine};
use crate::error::Error;
use crate::json::{Node, Object, array};

#[derive(Debug)]
pub(super) struct Opencode;

impl LogFormat for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn title(&self) -> &'static str {
        "opencode"
    }

    fn owns(&self, file: &File) -> bool {
        let is_its = |message: &Object| {
            message.get("parts").is_some()
                && message.object("info").is_some_and(|info| info.get("role").is_some())
        };
        file.head.object("info").is_some() && file.has_message(is_its)
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let records = file.list("messages")?;
        let messages = objects(&records);
        let infos = Vec::from_iter(messages.iter().map(|m| m.object("info").unwrap_or_default()));
        let all = file.build(&records, 0..records.len(), message::add)?;

        // What the user has undone stays in the store until their next prompt.
        let undone = file.head.object("info").and_then(|info| info.object("revert"));
        let undone = undone.unwrap_or_default();
        let undone_at = undone.string("messageID").and_then(|id| position(&infos, &id));
        let part = undone.string("partID");
        let len = undone_at.map_or(records.len(), |at| at + usize::from(part.is_some()));
        let add = |builder: &mut Builder, whole: &Object| match &part {
            Some(part) if Some(builder.record) == undone_at => {
                let rest = before_part(whole, part);
                message::add(builder, &Node::trusted(&rest).object().unwrap_or_default())
            }
            _ => message::add(builder, whole),
        };
        let compactions = compactions(&messages[..len], &infos[..len]);
        let order = match compactions.last() {
            Some(last) => last.context(len),
            None => (0..len).collect(),
        };
        let live = file.build(&records, order, add)?;

        let mut settings = Settings::default();
        infos.iter().for_each(|info| settings.set_model(info.get("modelID")));
        let compactions = Vec::from_iter(compactions.iter().map(|one| one.asked));
        Ok(Contents::of(all, live, &compactions, settings))
    }

    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        store::sessions(folder, machine)
    }

    fn export(&self, name: &str) -> Option<Export> {
        store::export(name)
    }
}

/// The positions of the messages that make up one compaction.
struct Compaction {
    /// The user's message with the `compaction` part.
    asked: usize,
    summary: usize,
    /// The first of the earlier messages that it kept.
    tail: usize,
}

impl Compaction {
    fn context(&self, len: usize) -> Vec<usize> {
        let Self { asked, summary, tail } = *self;
        (asked..=summary).chain(tail..asked).chain(summary + 1..len).collect()
    }
}

/// Those whose summary was finished.
fn compactions(messages: &[Object], infos: &[Object]) -> Vec<Compaction> {
    let mut seen = HashSet::new();
    let ending_at = |summary: usize| {
        let info = &infos[summary];
        if !info.is_true("summary") || info.get("finish").is_none() || info.get("error").is_some() {
            return None;
        }
        let asked = position(&infos[..summary], &info.string("parentID")?)?;
        let mut parts = messages[asked].items("parts").into_iter().filter_map(Node::object);
        let part = parts.find(|part| says(part, "type", "compaction"))?;
        let tail = part.string("tail_start_id").and_then(|id| position(&infos[..asked], &id));
        seen.insert(asked).then_some(Compaction { asked, summary, tail: tail.unwrap_or(asked) })
    };
    (0..infos.len()).filter_map(ending_at).collect()
}

fn position(infos: &[Object], id: &str) -> Option<usize> {
    infos.iter().rposition(|info| says(info, "id", id))
}

/// `message` without the part `id` and those after it.
fn before_part(message: &Object, id: &str) -> String {
    let is_before = |part: &Node| !part.object().is_some_and(|part| says(&part, "id", id));
    let parts = message.items("parts").into_iter().take_while(is_before);
    message.with("parts", Some(&array(&Vec::from_iter(parts.map(|part| part.raw().into())))))
}
