//! The latest to-do list, from tools that send all of it or one task at a time.

use super::action::find;
use crate::json::{self, Node, Object};
use crate::text::one_line;

const MAX_ITEMS: usize = 100;
const ITEM_BYTES: usize = 600;
const TEXT_KEYS: [&str; 8] =
    ["content", "title", "subject", "step", "task", "text", "name", "description"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Todo {
    items: Vec<Item>,
    /// The message that last changed it.
    pub(crate) message: usize,
    /// Whether that message showed all of it.
    pub(crate) shown_whole: bool,
}

#[derive(Clone, Debug)]
struct Item {
    id: Option<String>,
    text: String,
    status: String,
}

impl Todo {
    /// Takes a call that succeeded, and says whether it was about the list.
    pub(crate) fn observe(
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
        let mut lists =
            fields.fields().filter(|(key, _)| is_about_tasks(key) || is_about_tasks(name));
        let list = lists.find_map(|(key, value)| {
            let is_cleared = value.is_array() && value.items().is_empty() && is_about_tasks(key);
            whole_list(value).or(is_cleared.then(Vec::new))
        });
        let merges = fields.get("merge").is_some_and(|merge| merge.raw() == "true")
            || list.iter().flatten().any(|item| item.text.is_empty());
        let id = fields
            .fields()
            .find(|(key, _)| key.to_ascii_lowercase().ends_with("id"))
            .map(|(_, id)| id.text());
        let known =
            self.items.iter_mut().find(|item| id.is_some() && item.id.as_deref() == id.as_deref());
        let shown_whole = list.is_some() && !merges;
        match (list, known, status(&fields)) {
            (Some(list), ..) if merges => {
                list.into_iter().take(MAX_ITEMS).for_each(|item| self.merge(item))
            }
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
        self.drop_excess();
        (self.message, self.shown_whole) = (message, shown_whole);
        true
    }

    fn merge(&mut self, item: Item) {
        let is_it = |known: &&mut Item| match item.id {
            Some(_) => known.id == item.id,
            None => known.text == item.text,
        };
        match self.items.iter_mut().find(is_it) {
            Some(known) if item.text.is_empty() => known.status = item.status,
            Some(known) => *known = item,
            None => self.items.push(item),
        }
    }

    /// The oldest finished items go first, and then the oldest open ones.
    fn drop_excess(&mut self) {
        let mut excess = self.items.len().saturating_sub(MAX_ITEMS);
        self.items.retain(|item| {
            let goes = excess > 0 && item.is_done();
            excess -= usize::from(goes);
            !goes
        });
        self.items.drain(..excess);
    }

    /// Its lines in order, each with whether it is still open.
    pub(crate) fn lines(&self) -> impl Iterator<Item = (String, bool)> {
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

/// A list of records that each have a status and a text or an id, or a Markdown checklist.
fn whole_list(value: Node) -> Option<Vec<Item>> {
    let record = |node: Node| {
        let fields = node.object()?;
        let id = fields.get("id").map(|id| id.text().into_owned());
        let text = TEXT_KEYS.iter().find_map(|key| fields.string(key));
        let text = text.or(id.as_ref().map(|_| "".into()))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_too_many_items_the_finished_go_first_and_then_the_oldest() {
        let item = |n: usize| {
            let status = if n.is_multiple_of(2) { "completed" } else { "pending" };
            serde_json::json!({"content": format!("task {n}."), "status": status})
        };
        for (count, first_open, open) in [(150, 1, 75), (200_000, 199_801, MAX_ITEMS)] {
            let arguments = serde_json::json!({"todos": Vec::from_iter((0..count).map(item))});
            let (mut todo, arguments) = (Todo::default(), arguments.to_string());
            assert!(todo.observe("write_todos", &arguments, "ok", 1));
            let lines = Vec::from_iter(todo.lines());
            let still_open = Vec::from_iter(lines.iter().filter(|(_, is_open)| *is_open));
            assert_eq!((lines.len(), still_open.len()), (MAX_ITEMS, open));
            assert!(still_open[0].0.contains(&format!("task {first_open}.")));
        }
    }
}
