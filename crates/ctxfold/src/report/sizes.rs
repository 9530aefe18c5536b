//! What fills each of a conversation's successive views.

use ctxfold_core::analysis::replay::GrowingView;
use ctxfold_core::estimate_tokens;

use crate::internal::Breakdown;
use crate::{Fold, History, Message, Role};

/// Tokens of the system prompt with the tools, the fold's text, the user, the assistant,
/// reasoning, tool output and media. The page lists them in this order too.
pub(super) type Kinds = [usize; 7];

/// Reads each message once while the views only grow.
#[derive(Default)]
pub(super) struct Sizes {
    /// For each message of the last view, the sums over it and all before it.
    sums: Vec<Kinds>,
}

impl Sizes {
    pub(super) fn next(&mut self, history: &History, views: &GrowingView) -> Kinds {
        let (view, same) = views.messages();
        self.sums.truncate(same);
        let mut sum = self.sums.last().copied().unwrap_or_default();
        // Once a view has a reply of the model's, what it adds has none of the fold's text.
        let is_at_start = !view[..same].iter().any(|message| message.role() == Role::Assistant);
        let fold = history.fold().filter(|_| is_at_start);
        let fold_text = fold.map(Fold::text).unwrap_or_default();
        for kinds in view[same..].iter().map(|message| kinds_of(message, &fold_text)) {
            sum = std::array::from_fn(|at| sum[at] + kinds[at]);
            self.sums.push(sum);
        }
        sum[0] += history.fixed_tokens();
        sum
    }
}

fn kinds_of(message: &Message, fold_text: &str) -> Kinds {
    let Breakdown { mut system, mut user, mut assistant, reasoning, tool_output, media, .. } =
        message.breakdown();
    let mut fold = 0;
    if holds_fold(message, fold_text) {
        let holder = match message.role() {
            Role::System => &mut system,
            Role::Assistant => &mut assistant,
            _ => &mut user,
        };
        let is_alone = message.text() == fold_text;
        fold = if is_alone { *holder } else { estimate_tokens(fold_text).min(*holder) };
        *holder -= fold;
    }
    [system, fold, user, assistant, reasoning, tool_output, media]
}

/// The user's next message may be merged in after the fold's text.
pub(super) fn holds_fold(message: &Message, fold_text: &str) -> bool {
    !fold_text.is_empty() && message.text().starts_with(fold_text)
}
