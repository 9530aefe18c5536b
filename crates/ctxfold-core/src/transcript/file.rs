//! A file's JSON, before its format is known.

use std::sync::Arc;

use super::builder::{Builder, Built};
use super::{holds_messages, unreadable};
use crate::error::Error;
use crate::json::{Node, Object};

pub(super) struct File<'a> {
    pub(super) source: &'a Arc<String>,
    /// Its lines, or the items of its one list, or else its one value.
    pub(super) records: Vec<Node<'a>>,
    /// The fields of its first record.
    pub(super) head: Object<'a>,
}

impl<'a> File<'a> {
    pub(super) fn new(source: &'a Arc<String>, values: &[Node<'a>]) -> Self {
        let records = match values {
            [only] if only.is_array() => only.items(),
            _ => values.to_vec(),
        };
        let head = records.first().and_then(|first| first.object()).unwrap_or_default();
        Self { source, records, head }
    }

    /// A cheap test that spares most files a walk through their messages.
    pub(super) fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(self.source.as_bytes(), text.as_bytes()).is_some()
    }

    /// Whether `test` holds for a record's `type` and fields. The search ends at the first message,
    /// since a log of events has none among its records.
    pub(super) fn has_event(&self, test: impl Fn(&str, &Object) -> bool) -> bool {
        let objects = self.records.iter().filter_map(|record| record.object());
        objects
            .take_while(|record| record.get("role").is_none() && !holds_messages(record))
            .any(|record| record.string("type").is_some_and(|kind| test(&kind, &record)))
    }

    /// The list under `key` in the file's one object, or else its records.
    pub(super) fn list(&self, key: &str) -> Result<Vec<Node<'a>>, Error> {
        match (self.head.get(key), self.records.get(1)) {
            (None, _) => Ok(self.records.clone()),
            (Some(list), None) if list.is_array() => Ok(list.items()),
            (Some(other), None) => Err(self.error(other, format!("\"{key}\" must be a list"))),
            (Some(_), Some(second)) => Err(self.error(
                *second,
                "this is a whole conversation, and the file has several: give one at a time",
            )),
        }
    }

    /// Whether `test` holds for one of the `messages` of the file's first object, or for a record.
    pub(super) fn has_message(&self, test: impl Fn(&Object) -> bool) -> bool {
        let listed = self.head.get("messages").map(Node::items);
        let messages = listed.as_ref().unwrap_or(&self.records);
        messages.iter().filter_map(|message| message.object()).any(|message| test(&message))
    }

    /// The messages that `add` makes of the `records` at these positions.
    pub(super) fn build(
        &self,
        records: &[Node<'a>],
        positions: impl IntoIterator<Item = usize>,
        mut add: impl FnMut(&mut Builder, &Object<'a>) -> Result<(), String>,
    ) -> Result<Built, Error> {
        let mut builder = Builder::default();
        for at in positions {
            builder.record = at;
            let fields = records[at].object().ok_or("expected an object".to_owned());
            fields
                .and_then(|fields| add(&mut builder, &fields))
                .map_err(|cause| self.error(records[at], cause))?;
        }
        builder.finish()
    }

    pub(super) fn error(&self, at: Node, cause: impl Into<String>) -> Error {
        unreadable(self.source, at, cause.into())
    }
}

/// The fields of each record. One that is no object has none.
pub(super) fn objects<'a>(records: &[Node<'a>]) -> Vec<Object<'a>> {
    records.iter().map(|record| record.object().unwrap_or_default()).collect()
}

/// Whether the field `key` is this text.
pub(super) fn says(fields: &Object, key: &str, text: &str) -> bool {
    fields.string(key).is_some_and(|own| own == text)
}

/// A field that names a role or a type, in lower case.
pub(super) fn keyword(fields: &Object, key: &str) -> String {
    fields.string(key).unwrap_or_default().trim().to_lowercase()
}
