//! What fills each of a conversation's successive views.

use ctxfold_core::estimate_tokens;

use crate::internal::Breakdown;
use crate::{Fold, History, Message, Role};

/// Tokens of the system prompt with the tools, the fold's text, the user, the assistant,
/// reasoning, tool output and media. The page lists them in this order too.
pub(super) type Kinds = [usize; 7];

/// Reads each message once while the views only grow.
#[derive(Default)]
pub(super) struct Sizes {
    known: Vec<(Message, Kinds)>,
}

impl Sizes {
    pub(super) fn next(&mut self, history: &History) -> Kinds {
        let view = history.view().split_off(history.fixed().len());
        let same = self.known.iter().zip(&view).take_while(|((old, _), new)| old == *new).count();
        self.known.truncate(same);
        let fold_text = history.fold().map(Fold::text).unwrap_or_default();
        let sized = |message: &Message| (message.clone(), kinds_of(message, &fold_text));
        self.known.extend(view[same..].iter().map(sized));

        let fixed = [history.fixed_tokens(), 0, 0, 0, 0, 0, 0];
        let add =
            |sum: Kinds, (_, kinds): &(_, Kinds)| std::array::from_fn(|at| sum[at] + kinds[at]);
        self.known.iter().fold(fixed, add)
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
