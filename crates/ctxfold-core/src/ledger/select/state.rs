//! Where the work stands: the to-do list, what is still running, and the files.

use std::cmp::Reverse;

use crate::conversation::fold_text::BLOCK_TOKENS;
use crate::ledger::Index;
use crate::ledger::infer::files::File;
use crate::ledger::render::state;
use crate::text::estimate_tokens;

pub(crate) fn todo(index: &Index, folded: usize, tokens: usize) -> Vec<String> {
    if index.todo.message > folded && index.todo.shown_whole {
        return Vec::new();
    }
    let mut items: Vec<_> = index.todo.lines().enumerate().collect();
    items.sort_by_key(|(_, (_, is_open))| !is_open);
    fitting(items.into_iter().map(|(at, (line, _))| (at, line)), tokens)
}

pub(crate) fn running(index: &Index, folded: usize, tokens: usize) -> Vec<String> {
    let jobs = index.running.jobs.iter().rev().filter(|job| job.message <= folded);
    fitting(jobs.map(|job| (job.message, state::job(job))), tokens)
}

pub(crate) fn files(index: &Index, tokens: usize) -> Vec<String> {
    let mut files = Vec::from_iter(index.files.iter().map(|(_, file)| file));
    files.sort_by_key(|file| (!file.is_work(), file.changed.is_empty(), Reverse(file.last_use())));
    let place = |file: &File| (file.is_deleted(), file.changed.is_empty());
    fitting(files.into_iter().map(|file| (place(file), state::file(file))), tokens)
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
