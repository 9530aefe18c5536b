//! What one line of the log says.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::error::Error;
use crate::json::{Node, Object};
use crate::transcript::log::is_blank;
use crate::transcript::requests::sum_of;
use crate::transcript::{unknown, unreadable};

pub(super) type Id<'a> = Cow<'a, str>;

pub(super) struct Line<'a> {
    pub(super) record: Node<'a>,
    pub(super) uuid: Option<Id<'a>>,
    pub(super) parent: Parent<'a>,
    pub(super) kind: Kind<'a>,
    pub(super) blocks: Vec<Block<'a>>,
    is_sidechain: bool,
}

pub(super) enum Parent<'a> {
    Root,
    Named(Id<'a>),
    Unknown,
}

pub(super) enum Kind<'a> {
    User,
    Reply(Reply<'a>),
    /// The start of a compacted context.
    Boundary(Preserved<'a>),
    /// From here on, the results of these calls are no longer sent.
    Clearing(Vec<Id<'a>>),
    /// No model is sent it, but it can be a parent.
    Other,
}

/// A piece of an assistant message.
pub(super) struct Reply<'a> {
    /// Shared by all the pieces.
    pub(super) id: Option<Id<'a>>,
    pub(super) model: Option<Node<'a>>,
    pub(super) prompt_tokens: usize,
    /// Whether its prompt was written to the cache that lasts an hour.
    pub(super) is_cached_long: bool,
}

/// The earlier lines that a compaction kept, which go after `anchor`.
#[derive(Default)]
pub(super) struct Preserved<'a> {
    pub(super) anchor: Option<Id<'a>>,
    pub(super) listed: Vec<Id<'a>>,
    /// The first and the last, from the versions that list none.
    pub(super) ends: Option<(Id<'a>, Id<'a>)>,
}

pub(super) struct Block<'a> {
    /// An object, or a string of text.
    pub(super) json: Node<'a>,
    pub(super) call: Option<Id<'a>>,
    pub(super) answers: Option<Id<'a>>,
}

/// The lines of the log's own conversation, each once. Sub-agents' lines count only in a file
/// that has no others.
pub(super) fn read_all<'a>(source: &str, records: &[Node<'a>]) -> Result<Vec<Line<'a>>, Error> {
    let mut lines = Vec::new();
    let mut seen = HashSet::new();
    for record in records {
        let line = Line::read(*record).map_err(|cause| unreadable(source, *record, cause))?;
        if line.uuid.clone().map_or(line.speaks(), |uuid| seen.insert(uuid)) {
            lines.push(line);
        }
    }
    if lines.iter().any(|line| line.speaks() && !line.is_sidechain) {
        lines.retain(|line| !line.is_sidechain);
    }
    Ok(lines)
}

impl<'a> Line<'a> {
    pub(super) fn reply(&self) -> Option<&Reply<'a>> {
        match &self.kind {
            Kind::Reply(reply) => Some(reply),
            _ => None,
        }
    }

    pub(super) fn speaks(&self) -> bool {
        matches!(self.kind, Kind::User | Kind::Reply(_))
    }

    fn read(record: Node<'a>) -> Result<Self, String> {
        let fields = record.object().unwrap_or_default();
        let (kind, content) = kind_of(&fields);
        let has_parent_field = fields.fields().any(|(key, _)| key == "parentUuid");
        let parent = match fields.string("parentUuid") {
            Some(uuid) => Parent::Named(uuid),
            None if has_parent_field => Parent::Root,
            None => Parent::Unknown,
        };
        let blocks: Vec<Block> = match content {
            None => Vec::new(),
            Some(text) if text.is_string() => Block::read(text).into_iter().collect(),
            Some(list) if list.is_array() => {
                list.items().into_iter().filter_map(Block::read).collect()
            }
            Some(_) => return Err("\"content\" must be text or a list of blocks".into()),
        };
        // Other agents write logs much like these, with calls in shapes of their own.
        unknown::check_record(&fields.string("type").unwrap_or_default())?;
        for block in blocks.iter().filter(|block| block.call.is_none() && block.answers.is_none()) {
            unknown::check_block(&block.json.object().unwrap_or_default())?;
        }
        if content.is_none() && fields.object("message").is_some_and(|m| m.get("parts").is_some()) {
            return Err(unknown::not_known("Claude Code", "message with", "parts"));
        }
        let is_sidechain = fields.is_true("isSidechain");
        Ok(Self { record, uuid: fields.string("uuid"), parent, kind, blocks, is_sidechain })
    }
}

fn kind_of<'a>(record: &Object<'a>) -> (Kind<'a>, Option<Node<'a>>) {
    let part = |key| record.object(key).unwrap_or_default();
    match (record.string("type").as_deref(), record.string("subtype").as_deref()) {
        (Some("user"), _) => (Kind::User, part("message").get("content")),
        (Some("assistant"), _) => {
            let message = part("message");
            // Claude Code writes errors and fillers in the assistant's name.
            let is_made_up = message.string("model").is_some_and(|model| model == "<synthetic>");
            if is_made_up || record.is_true("isApiErrorMessage") {
                return (Kind::Other, None);
            }
            (Kind::Reply(Reply::read(&message)), message.get("content"))
        }
        // What the user types while tools run is logged only as this.
        (Some("attachment"), _) => match part("attachment") {
            queued if queued.string("type").is_some_and(|kind| kind == "queued_command") => {
                (Kind::User, queued.get("prompt"))
            }
            _ => (Kind::Other, None),
        },
        (Some("system"), Some("compact_boundary")) => {
            (Kind::Boundary(Preserved::read(&part("compactMetadata"))), None)
        }
        (Some("system"), Some("microcompact_boundary")) => {
            (Kind::Clearing(ids(&part("microcompactMetadata"), "compactedToolIds")), None)
        }
        _ => (Kind::Other, None),
    }
}

impl<'a> Reply<'a> {
    fn read(message: &Object<'a>) -> Self {
        let usage = message.object("usage").unwrap_or_default();
        let keys = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        Self {
            id: message.string("id"),
            model: message.get("model").filter(|model| model.is_string()),
            is_cached_long: usage
                .object("cache_creation")
                .and_then(|written| written.get("ephemeral_1h_input_tokens")?.number())
                > Some(0),
            prompt_tokens: sum_of(&usage, &keys),
        }
    }
}

impl<'a> Preserved<'a> {
    fn read(metadata: &Object<'a>) -> Self {
        let kept = metadata.object("preservedMessages");
        let kept = kept.or_else(|| metadata.object("preservedSegment")).unwrap_or_default();
        Self {
            anchor: kept.string("anchorUuid"),
            listed: ids(&kept, "uuids"),
            ends: kept.string("headUuid").zip(kept.string("tailUuid")),
        }
    }
}

impl<'a> Block<'a> {
    /// `None` for blank text.
    fn read(json: Node<'a>) -> Option<Self> {
        let fields = json.object().unwrap_or_default();
        if is_blank(&fields) || json.string().is_some_and(|text| text.trim().is_empty()) {
            return None;
        }
        let kind = fields.string("type");
        let id = |wanted, key| fields.string(key).filter(|_| kind.as_deref() == Some(wanted));
        let call = id("tool_use", "id").filter(|_| fields.string("name").is_some());
        Some(Self { json, call, answers: id("tool_result", "tool_use_id") })
    }
}

fn ids<'a>(fields: &Object<'a>, key: &str) -> Vec<Id<'a>> {
    fields.items(key).into_iter().filter_map(Node::string).collect()
}
