//! Writing a transcript back in the format that it was read in.

use std::borrow::Cow;

use super::{Container, Record, Transcript, kimi};
use crate::conversation::Fold;
use crate::count::Budget;
use crate::json::Node;
use crate::wire::Message;

impl Transcript {
    /// The file with the view in place of its messages. All else is as it was, but for an output
    /// cap that [`Transcript::lowered_cap`] lowers. For a log, it is a request to the API
    /// whose messages it was read as.
    pub fn write(&self, budget: &Budget) -> String {
        let view = self.history.fold().map(|fold| (fold, self.history.view()));
        let entries = || match &view {
            Some((fold, view)) => self.folded_entries(fold, view),
            None => self.own_entries(),
        };
        let text = match &self.container {
            Container::Lines => {
                return entries().iter().map(|entry| on_one_line(entry) + "\n").collect();
            }
            Container::Array => list_like(self.source.trim(), &entries()),
            Container::Log(log) => {
                on_one_line(&log.format.request(&log.settings, &self.history, budget))
            }
            Container::Object(envelope) => {
                let original = &self.source[envelope.messages.clone()];
                let list = (view.is_some() || original.starts_with('['))
                    .then(|| list_like(original, &entries()));
                let pieces = list.as_deref().map(|list| vec![list]);
                envelope.write(&self.source, pieces, self.lowered_cap(budget))
            }
        };
        format!("{}\n", text.trim())
    }

    /// A lower output cap for the request, if its own would overflow the window.
    #[doc(hidden)]
    pub fn lowered_cap(&self, budget: &Budget) -> Option<usize> {
        // No refusal will be heard, so the request must suit the strictest provider.
        let mut budget = *budget;
        budget.counts_cap = true;
        budget.lowered_cap(self.envelope()?.output_cap(), budget.count(&self.history))
    }

    fn own_entries(&self) -> Vec<Cow<'_, str>> {
        let mut records = self.records.iter().peekable();
        let mut entries = Vec::new();
        for (count, message) in self.history.fixed().iter().chain(self.history.since(0)).enumerate()
        {
            while let Some(record) = records.next_if(|record| record.after == count) {
                entries.push(record.json.as_str().into());
            }
            entries.push(message.json().into());
        }
        entries.extend(records.map(|record| record.json.as_str().into()));
        entries
    }

    /// Records from before the first message stay first, and those among the kept ones go last.
    fn folded_entries<'a>(&'a self, fold: &Fold, view: &'a [Message]) -> Vec<Cow<'a, str>> {
        let fixed = self.history.fixed().len();
        let records = |wanted: &dyn Fn(&Record) -> bool| {
            let current = self.records.iter().filter(|record| !kimi::is_outdated_by_fold(record));
            current
                .filter(|record| wanted(record))
                .map(|record| record.json.as_str().into())
                .collect::<Vec<_>>()
        };
        let mut entries = records(&|record| record.after <= fixed);
        entries.extend(self.is_kimi().then(|| kimi::checkpoint(0).into()));
        entries.extend(view.iter().map(|message| message.json().into()));
        entries
            .extend(records(&|record| record.after > fixed && record.after >= fixed + fold.folded));
        entries.extend(self.is_kimi().then(|| kimi::usage(self.history.tokens()).into()));
        entries
    }
}

fn on_one_line(json: &str) -> String {
    if json.contains('\n') { Node::trusted(json).compact() } else { json.to_owned() }
}

/// A JSON list of `entries`, laid out as `original` is.
fn list_like(original: &str, entries: &[Cow<str>]) -> String {
    let inner = original.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or("");
    let indent = &inner[..inner.len() - inner.trim_start().len()];
    let end = &inner[inner.trim_end().len()..];
    format!("[{indent}{}{end}]", entries.join(&format!(",{indent}")))
}
