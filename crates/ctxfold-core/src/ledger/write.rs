//! The ledger's text: to-do list, files, steps, errors, then the lines of files.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::files::File;
use super::inherited::TODO;
use super::record::Kind;
use super::selection::Selection;
use super::{Index, Seen, excerpt, rank, steps};
use crate::conversation::fold_text::{self, BLOCK_TOKENS};
use crate::text::{estimate_tokens, share, shorten};

/// The most of the ledger that each short section may take. What they leave goes to the rest.
const TODO_SHARE: f64 = 0.4;
const FILE_SHARE: f64 = 0.12;
const ERROR_SHARE: f64 = 0.08;
const INHERITED_SHARE: f64 = 0.5;
const MIN_ERROR_TOKENS: usize = 200;
const MAX_ERRORS: usize = 4;

/// How much of each kind a fold kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kept {
    /// The newest messages, as they were or clipped.
    pub recent_messages: usize,
    /// The user's earlier messages.
    pub user_messages: usize,
    /// Items of the to-do list.
    pub todo_items: usize,
    /// Files changed or read.
    pub files: usize,
    /// Commands and other calls.
    pub calls: usize,
    /// Errors.
    pub errors: usize,
    /// Exact lines.
    pub lines: usize,
    /// Names, apart from those in the lines.
    pub names: usize,
}

/// The ledger of the first `folded` messages within `tokens`, leaving out what is `seen`.
pub(crate) fn write(
    index: &Index,
    folded: usize,
    tokens: usize,
    mut seen: Seen,
    kept: &mut Kept,
) -> String {
    let mut section = |heading: &str, entries: Vec<String>, count: &mut usize| {
        *count = entries.len();
        let text = entries.join("\n");
        seen.add_names(&text);
        block(heading, &text)
    };
    let todo_heading = format!("{TODO} (as of #{})", index.todo.message);
    let todo = section(
        &todo_heading,
        todo(index, folded, share(tokens, TODO_SHARE)),
        &mut kept.todo_items,
    );
    let files = section("Files", files(index, share(tokens, FILE_SHARE)), &mut kept.files);
    let errors = section(
        "Errors",
        errors(index, folded, share(tokens, ERROR_SHARE).max(MIN_ERROR_TOKENS.min(tokens / 6))),
        &mut kept.errors,
    );
    let left = tokens
        .saturating_sub([&todo, &files, &errors].map(|text| estimate_tokens(text)).iter().sum());

    let own = index
        .records
        .iter()
        .filter(|record| record.message <= folded)
        .map(|record| record.bytes() / 8);
    let for_inherited = share(left, INHERITED_SHARE).max(left.saturating_sub(own.sum()));
    let inherited =
        index.inherited.write(for_inherited.min(index.inherited.tokens()), index.todo.message > 0);
    seen.add_text(&inherited);
    let left = left.saturating_sub(estimate_tokens(&inherited));

    let ranking = rank::rank(index, left);
    let mut allowed = left.saturating_sub(2 * BLOCK_TOKENS);
    loop {
        let selection = Selection::new(index, &ranking, seen.clone(), folded, allowed);
        let steps = block("Steps", &steps::write(&selection));
        let lines = block("Lines of files ([n] is a line number)", &excerpt::write(&selection));
        let size = estimate_tokens(&steps) + estimate_tokens(&lines);
        if size <= left {
            count(&selection, kept);
            return [inherited, todo, files, steps, errors, lines].concat();
        }
        allowed = share(allowed, 0.99 * left as f64 / size as f64);
    }
}

fn block(heading: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { fold_text::block(heading, text) }
}

fn count(selection: &Selection, kept: &mut Kept) {
    let is_call = |at: &&usize| selection.index.records[**at].kind != Kind::Remark;
    let chosen =
        || selection.steps.values().map(|(_, chosen)| chosen).chain(selection.files.values());
    kept.calls = selection.steps.keys().filter(is_call).count();
    kept.lines = chosen().map(|chosen| chosen.lines.len()).sum();
    kept.names = chosen().map(|chosen| chosen.names.len()).sum();
}

/// Of `entries`, given best first with their places in the output, those that fit, in place.
fn fitting<K: Ord>(entries: impl Iterator<Item = (K, String)>, tokens: usize) -> Vec<String> {
    let mut left = tokens.saturating_sub(BLOCK_TOKENS / 2);
    let mut fits = |entry: &str| {
        left.checked_sub(estimate_tokens(entry) + 1).map(|rest| left = rest).is_some()
    };
    let mut entries: Vec<(K, String)> = entries.filter(|(_, entry)| fits(entry)).collect();
    entries.sort();
    entries.into_iter().map(|(_, entry)| entry).collect()
}

fn todo(index: &Index, folded: usize, tokens: usize) -> Vec<String> {
    if index.todo.message > folded && index.todo.shown_whole {
        return Vec::new();
    }
    let mut items: Vec<_> = index.todo.lines().enumerate().collect();
    items.sort_by_key(|(_, (_, is_open))| !is_open);
    fitting(items.into_iter().map(|(at, (line, _))| (at, line)), tokens)
}

fn files(index: &Index, tokens: usize) -> Vec<String> {
    let order = |file: &File| match (file.deleted, file.changed.is_empty()) {
        (false, false) => 0,
        (false, true) => 1,
        (true, _) => 2,
    };
    let mut files: Vec<_> = index.files.iter().collect();
    files.sort_by_key(|(_, file)| (!file.is_work(), file.deleted, Reverse(file.last_use())));
    let entry = |(path, file): (&super::files::Path, &File)| {
        let changes = file.changed.iter().rev().take(3).rev().map(|message| format!("#{message}"));
        let line = match order(file) {
            0 => format!("changed {path} {}", changes.collect::<Vec<_>>().join(" ")),
            1 => format!("read {path} #{}", file.last_use()),
            _ => format!("deleted {path} #{}", file.last_use()),
        };
        (order(file), line)
    };
    fitting(files.into_iter().map(entry), tokens)
}

/// The latest distinct errors, each saying so if the same call later went through.
fn errors(index: &Index, folded: usize, tokens: usize) -> Vec<String> {
    let mut listed = FxHashSet::default();
    let failed = index
        .records
        .iter()
        .rev()
        .filter(|record| record.message <= folded && !record.errors.is_empty());
    let entries = failed.filter(|record| listed.insert(record.errors.last())).take(MAX_ERRORS).map(
        |record| {
            let last_run =
                index.records.iter().rfind(|later| later.key.is_some() && later.key == record.key);
            let passed = last_run.filter(|later| later.succeeded && later.errors.is_empty());
            let passed =
                passed.map(|later| format!(" (no error when run again at #{})", later.message));
            let label = shorten(&record.label, 80);
            let text = format!(
                "#{} {label}{}\n  | {}",
                record.message,
                passed.unwrap_or_default(),
                record.errors.join("\n  | ")
            );
            (record.message, text)
        },
    );
    fitting(entries, tokens)
}
