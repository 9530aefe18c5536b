//! Spending a fold's budget, in this order: what governs the work, where it stands, what was concluded,
//! what was done, and then exact lines and names.

mod conclusions;
pub(super) mod rank;
pub(super) mod seen;
mod sentences;
mod state;
pub(super) mod steps;
pub(super) mod words;

use seen::Seen;
use steps::Selection;
use words::Quoted;

use super::Index;
use super::observe::inherited::TODO;
use super::render::{self, Entry};
use crate::text::{estimate_tokens, share};

/// The most of the ledger that each part may take. What it leaves goes to those after it.
const TODO_SHARE: f64 = 0.4;
const RUNNING_SHARE: f64 = 0.12;
const FILE_SHARE: f64 = 0.1;
const INHERITED_SHARE: f64 = 0.5;
/// On recorded sessions, this keeps a fifth more of the findings than 0.25 does, for a point of names.
const CONCLUSION_SHARE: f64 = 0.4;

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

/// The quoted `words` with the ledger of the first `folded` messages, which adds `tokens` at most. It leaves
/// out what is `seen`, and what the `summary` says.
pub(crate) fn ledger(
    index: &Index,
    folded: usize,
    words: &Quoted,
    summary: &str,
    tokens: usize,
    mut seen: Seen,
    kept: &mut Kept,
) -> String {
    let words_text = words.text();
    let limit = estimate_tokens(&words_text) + tokens;
    [&words_text, summary].into_iter().for_each(|text| seen.add_text(text));

    let todo = state::todo(index, folded, share(tokens, TODO_SHARE));
    let running = state::running(index, folded, share(tokens, RUNNING_SHARE));
    let files = state::files(index, share(tokens, FILE_SHARE));
    (kept.todo_items, kept.files) = (todo.len(), files.len());
    let state = [
        (&format!("{TODO} (as of #{})", index.todo.message)[..], todo),
        ("Started, and not known to have ended", running),
        ("Files", files),
    ]
    .map(|(heading, lines)| Entry::closing(heading, &lines.join("\n")));
    let mut fixed = Vec::from_iter(state.into_iter().flatten());
    let left = tokens.saturating_sub(fixed.iter().map(Entry::tokens).sum());

    let own = index.records.iter().filter(|record| record.message <= folded);
    let own: usize = own.map(|record| record.bytes() / 8).sum();
    let for_inherited = share(left, INHERITED_SHARE).max(left.saturating_sub(own));
    let inherited =
        index.inherited.write(for_inherited.min(index.inherited.tokens()), index.todo.message > 0);
    fixed.extend((!inherited.is_empty()).then(|| Entry::block(1, inherited)));
    fixed.iter().for_each(|entry| seen.add_text(&entry.text));

    let size = |more: &[Entry]| {
        let text = render::timeline(words.entries.iter().chain(&fixed).chain(more));
        (estimate_tokens(&text), text)
    };
    let least = size(&[]).0;
    let left = limit.saturating_sub(least);
    let ranking = rank::rank(index, left);
    // Each change of speaker costs two headings, which the parts do not count.
    let mut allowed = left.saturating_sub(render::TURN_TOKENS * (1 + words.count)).max(left / 2);
    let mut prose: Option<Vec<Entry>> = None;
    loop {
        let for_prose = if index.has_calls() { share(allowed, CONCLUSION_SHARE) } else { allowed };
        let tokens_of = |entries: &[Entry]| entries.iter().map(Entry::tokens).sum::<usize>();
        // Another round usually has to save little, and takes that from the steps.
        prose.take_if(|prose| !index.has_calls() || tokens_of(prose) > share(for_prose, 1.2));
        let choose = || conclusions::choose(index, folded, &words.asked, summary, for_prose);
        let mut entries = prose.get_or_insert_with(choose).clone();
        let mut seen = seen.clone();
        entries.iter().for_each(|entry| seen.add_text(&entry.text));
        let for_steps = allowed.saturating_sub(tokens_of(&entries));
        let selection = Selection::new(index, &ranking, seen, folded, for_steps);
        entries.extend(render::selected(&selection));
        let (size, text) = size(&entries);
        if size <= limit.max(least) || allowed == 0 {
            selection.count(kept);
            return text;
        }
        allowed = share(allowed, 0.98 * left as f64 / (size - least) as f64);
    }
}
