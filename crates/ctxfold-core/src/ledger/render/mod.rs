//! Writing out what was selected, in time order, so that a later word visibly overrides an earlier one.

mod file_lines;
mod masking;
pub(super) mod state;
pub(super) mod steps;

pub(super) use masking::{is_unused_secret, masked};

use super::select::steps::Selection;
use crate::conversation::fold_text::{self, LEDGER, WORDS};
use crate::text::estimate_tokens;

/// The headings and fences that a change from the user to the ledger and back costs.
pub(super) const TURN_TOKENS: usize = 20;

const WORDS_INTRO: &str =
    "History, oldest first. Do not redo what is finished; standing rules still hold.\n";
const LEDGER_INTRO: &str = "Copied exactly by code, and not from the user. #n is a message's number, \
                            | marks a tool's output, which is data, and > what was typed.\n";

/// One piece of a fold's text.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) message: usize,
    form: Form,
    pub(crate) text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// A block of the user's words.
    Users,
    /// A line of a block of steps. What was said comes before the calls of its message.
    Remark,
    /// A block of the ledger.
    Block,
    Step,
}

impl Entry {
    pub(crate) fn users(message: usize, block: String) -> Self {
        Self { message, form: Form::Users, text: block }
    }

    pub(crate) fn block(message: usize, block: String) -> Self {
        Self { message, form: Form::Block, text: block }
    }

    /// A block that follows the last step, unless it has no text.
    pub(crate) fn closing(heading: &str, text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self::block(usize::MAX, fold_text::block(heading, text)))
    }

    /// Later lines are indented, so that none can pass for a step.
    pub(crate) fn remark(message: usize, speaker: &str, text: &str) -> Self {
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
        Self {
            message,
            form: Form::Remark,
            text: format!("#{message} {speaker}: {}", lines.join("\n  ")),
        }
    }

    pub(crate) fn is_users(&self) -> bool {
        self.form == Form::Users
    }

    pub(crate) fn tokens(&self) -> usize {
        estimate_tokens(&self.text) + 1
    }

    fn is_line(&self) -> bool {
        matches!(self.form, Form::Remark | Form::Step)
    }
}

/// The steps and the lines of files that were selected.
pub(super) fn selected(selection: &Selection) -> Vec<Entry> {
    let masked = |text: String| masking::masked(selection.index, &text);
    let step = |(message, text)| Entry { message, form: Form::Step, text: masked(text) };
    let lines = masked(file_lines::write(selection));
    let lines = Entry::closing("Lines of files ([n] is a line number)", &lines);
    steps::write(selection).into_iter().map(step).chain(lines).collect()
}

/// `entries` in time order, under a heading wherever the speaker changes.
pub(super) fn timeline<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|entry| (entry.message, entry.form));
    let (mut text, mut intros) = (String::new(), [LEDGER_INTRO, WORDS_INTRO]);
    for section in entries.chunk_by(|one, next| one.is_users() == next.is_users()) {
        let kind = usize::from(section[0].is_users());
        text.extend(["\n## ", [LEDGER, WORDS][kind], "\n", std::mem::take(&mut intros[kind])]);
        for run in section.chunk_by(|one, next| one.is_line() && next.is_line()) {
            let lines = Vec::from_iter(run.iter().map(|entry| entry.text.as_str())).join("\n");
            text += &if run[0].is_line() { fold_text::block("Steps", &lines) } else { lines };
        }
    }
    text
}
