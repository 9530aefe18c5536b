//! A conversation's title, for lists.

use super::without_excerpts;
use crate::text::tags::without_injected;
use crate::text::{head, secrets, squeezed};
use crate::wire::part::Part;
use crate::wire::{Message, Role};

const TITLE_CHARS: usize = 60;
/// Codex sends the project's instructions in the user's role, with no tag around them.
const INSTRUCTIONS: &str = "# AGENTS.md instructions";

/// The start of the user's own words in `message` on one line, if it has any.
pub fn title_of(message: &Message) -> Option<String> {
    let title = |part: &Part| {
        let Part::Text(text) = part else { return None };
        let text = text.text();
        let words = without_injected(without_excerpts(&text)).trim();
        let line = squeezed(&secrets::masked(head(words, 20 * TITLE_CHARS)));
        let cut = line.char_indices().nth(TITLE_CHARS).map(|(end, _)| format!("{}…", &line[..end]));
        (!words.is_empty() && !words.starts_with(INSTRUCTIONS)).then(|| cut.unwrap_or(line))
    };
    message.parts().iter().filter(|_| message.role() == Role::User).find_map(title)
}
