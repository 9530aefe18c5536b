//! The list of messages that a session's records build up, as Gemini CLI does when it resumes.

use std::collections::{HashMap, HashSet};

use crate::json::{Node, Object};
use crate::transcript::file::says;

/// How the summary starts that it writes when it compacts.
pub(super) const SNAPSHOT: &str = "<state_snapshot>";

/// One message of the log.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    id: String,
    /// The position of the record that first had it.
    pub(super) record: usize,
    pub(super) whole: Node<'a>,
    pub(super) fields: Object<'a>,
    /// Its content and its calls' results, as they were last patched.
    pub(super) content: Option<Node<'a>>,
    pub(super) results: HashMap<String, Node<'a>>,
}

#[derive(Default)]
pub(super) struct Lists<'a> {
    /// Every message, before any patch shortened it.
    pub(super) all: Vec<Entry<'a>>,
    pub(super) live: Vec<Entry<'a>>,
    /// The positions of the records at which it compacted.
    pub(super) compactions: Vec<usize>,
    /// Each id's place in `all`.
    places: HashMap<String, usize>,
}

pub(super) fn read<'a>(records: &[Node<'a>]) -> Lists<'a> {
    let mut lists = Lists::default();
    for (at, record) in records.iter().enumerate() {
        let fields = record.object().unwrap_or_default();
        if let Some(id) = fields.string("$rewindTo") {
            lists.live.truncate(lists.live.iter().position(|entry| entry.id == id).unwrap_or(0));
        } else if let Some(patch) = fields.object("$patch") {
            lists.patch(&patch);
        } else if let Some(entry) = Entry::read(*record, at) {
            lists.put(entry);
        } else if let Some(list) = fields.object("$set").unwrap_or(fields).get("messages") {
            lists.set(list.items().into_iter().filter_map(|item| Entry::read(item, at)));
        }
    }
    lists
}

impl<'a> Entry<'a> {
    fn read(whole: Node<'a>, record: usize) -> Option<Self> {
        let fields = whole.object()?;
        let (id, content) = (fields.string("id")?.into_owned(), fields.get("content"));
        let mut entry = Self { id, record, whole, fields, content, results: HashMap::new() };
        entry.set_results(&entry.fields.clone());
        Some(entry)
    }

    fn set_results(&mut self, holder: &Object<'a>) {
        let calls = holder.items("toolCalls").into_iter().filter_map(Node::object);
        let result =
            |call: Object<'a>| Some((call.string("id")?.into_owned(), call.get("result")?));
        self.results.extend(calls.filter_map(result));
    }

    fn is_snapshot(&self) -> bool {
        let text = self.content.and_then(|content| content.strings().first()?.string());
        says(&self.fields, "type", "user") && text.is_some_and(|text| text.contains(SNAPSHOT))
    }
}

impl<'a> Lists<'a> {
    /// A message is written again whenever it grows.
    fn put(&mut self, entry: Entry<'a>) {
        let Some(&place) = self.places.get(&entry.id) else {
            self.live.push(entry.clone());
            return self.add_to_all(entry);
        };
        let entry = Entry { record: self.all[place].record, ..entry };
        match self.live.iter_mut().rfind(|own| own.id == entry.id) {
            Some(own) => *own = entry.clone(),
            None => self.live.push(entry.clone()),
        }
        self.all[place] = entry;
    }

    /// The new list may hold earlier messages under new ids.
    fn set(&mut self, entries: impl Iterator<Item = Entry<'a>>) {
        let said = |entry: &Entry| {
            entry.content.map(|content| {
                Vec::from_iter(content.strings().into_iter().map(|text| text.text().into_owned()))
            })
        };
        let earlier: HashSet<_> = self.live.drain(..).filter_map(|entry| said(&entry)).collect();
        for mut entry in entries {
            match self.places.get(&entry.id) {
                Some(place) => entry.record = self.all[*place].record,
                None if said(&entry).is_some_and(|text| earlier.contains(&text)) => {}
                None => self.add_to_all(entry.clone()),
            }
            self.live.push(entry);
        }
    }

    fn patch(&mut self, patch: &Object<'a>) {
        let updates = patch.items("updates").into_iter().filter_map(Node::object);
        for update in [patch.clone()].into_iter().chain(updates) {
            if let Some(entry) = self.live.iter_mut().rfind(|own| says(&update, "id", &own.id)) {
                entry.content = update.get("content").or(entry.content);
                entry.set_results(&update);
            }
        }
        let places = |key| -> HashMap<_, _> {
            patch.items(key).into_iter().map(Node::text).zip(0..).collect()
        };
        let (removed, order) = (places("removeIds"), places("orderIds"));
        self.live.retain(|entry| !removed.contains_key(entry.id.as_str()));
        self.live.sort_by_key(|entry| order.get(entry.id.as_str()));
    }

    fn add_to_all(&mut self, entry: Entry<'a>) {
        self.compactions.extend(entry.is_snapshot().then_some(entry.record));
        self.places.insert(entry.id.clone(), self.all.len());
        self.all.push(entry);
    }
}
