//! The latest to-do list, from tools that send all of it or one task at a time.

use super::action::find;
use crate::json::{self, Node, Object};
use crate::text::one_line;

const MAX_ITEMS: usize = 100;
const ITEM_BYTES: usize = 600;
const TEXT_KEYS: [&str; 8] =
    ["content", "title", "subject", "step", "task", "text", "name", "description"];

#[derive(Clone, Debug, Default)]
pub(super) struct Todo {
    items: Vec<Item>,
    /// The message that last changed it.
    pub(super) message: usize,
    /// Whether that message showed all of it.
    pub(super) shown_whole: bool,
}

#[derive(Clone, Debug)]
struct Item {
    id: Option<String>,
    text: String,
    status: String,
}

impl Todo {
    /// Takes a call that succeeded, and says whether it was about the list.
    pub(super) fn observe(
        &mut self,
        name: &str,
        arguments: &str,
        output: &str,
        message: usize,
    ) -> bool {
        let Ok(fields) = Object::parse(arguments) else { return false };
        if json::too_deep(arguments).is_some() {
            return false;
        }
        let is_about_tasks =
            |word: &str| ["todo", "task", "plan"].iter().any(|w| word.to_lowercase().contains(w));
        let list = fields.fields().find_map(|(key, value)| {
            let is_cleared = value.is_array() && value.items().is_empty() && is_about_tasks(key);
            whole_list(value).or(is_cleared.then(Vec::new))
        });
        let id = fields
            .fields()
            .find(|(key, _)| key.to_ascii_lowercase().ends_with("id"))
            .map(|(_, id)| id.text());
        let known =
            self.items.iter_mut().find(|item| id.is_some() && item.id.as_deref() == id.as_deref());
        let shown_whole = list.is_some();
        match (list, known, status(&fields)) {
            (Some(list), ..) => self.items = list,
            (None, Some(item), Some(status)) if is_about_tasks(name) => item.status = status,
            (None, None, status) if is_about_tasks(name) && id.is_none() => {
                let text = find(&fields, |key| ["subject", "title"].contains(&key));
                let Some(text) = text else { return false };
                let id =
                    output.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
                let (text, status) =
                    (one_line(&text, ITEM_BYTES), status.unwrap_or("pending".into()));
                self.items.push(Item { id: id.map(Into::into), text, status });
            }
            _ => return false,
        }
        while self.items.len() > MAX_ITEMS {
            self.items.remove(self.items.iter().position(Item::is_done).unwrap_or(0));
        }
        (self.message, self.shown_whole) = (message, shown_whole);
        true
    }

    /// Its lines in order, each with whether it is still open.
    pub(super) fn lines(&self) -> impl Iterator<Item = (String, bool)> {
        self.items.iter().map(|item| {
            let id =
                item.id.as_ref().map(|id| format!("{}. ", one_line(id, 40))).unwrap_or_default();
            (format!("[{}] {id}{}", item.status, item.text), !item.is_done())
        })
    }
}

impl Item {
    fn is_done(&self) -> bool {
        ["done", "complete", "finished", "cancel", "deleted"]
            .iter()
            .any(|s| self.status.starts_with(s))
    }
}

/// A list of records that each have a text and a status, or a Markdown checklist.
fn whole_list(value: Node) -> Option<Vec<Item>> {
    let record = |node: Node| {
        let fields = node.object()?;
        let text = TEXT_KEYS.iter().find_map(|key| fields.string(key))?;
        let id = fields.get("id").map(|id| id.text().into_owned());
        Some(Item { id, text: one_line(&text, ITEM_BYTES), status: status(&fields)? })
    };
    let checkbox = |line: &str| {
        let (mark, text) =
            line.trim_start_matches([' ', '-', '*']).strip_prefix('[')?.split_once("] ")?;
        let status = match mark {
            " " => "pending",
            "x" | "X" => "done",
            "-" | "~" => "in_progress",
            _ => return None,
        };
        Some(Item { id: None, text: one_line(text, ITEM_BYTES), status: status.into() })
    };
    let items: Option<Vec<Item>> = match value.string() {
        Some(text) => text.lines().filter(|line| !line.trim().is_empty()).map(checkbox).collect(),
        None => value.items().into_iter().map(record).collect(),
    };
    items.filter(|items| !items.is_empty())
}

/// A status that a task can have, as opposed to an order's or a flight's.
fn status(fields: &Object) -> Option<String> {
    const STATUSES: [&str; 12] = [
        "pending", "todo", "open", "progress", "doing", "started", "blocked", "done", "complete",
        "finished", "cancel", "deleted",
    ];
    let flag = fields.get("done").or_else(|| fields.get("completed")).map(Node::raw);
    let status = match flag {
        Some("true") => "done".into(),
        Some("false") => "pending".into(),
        _ => one_line(&find(fields, |key| key == "status" || key == "state")?.to_lowercase(), 24),
    };
    STATUSES.iter().any(|known| status.contains(known)).then_some(status)
}
