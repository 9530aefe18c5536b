//! What a view's tokens are spent on.

use crate::part::{MESSAGE_TOKENS, Part, media};
use crate::{History, Role};

/// A view's estimated tokens by kind. They add up to [`History::tokens`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Breakdown {
    /// System and developer messages.
    pub system: usize,
    /// Tool definitions.
    pub tools: usize,
    /// Text in the user's role.
    pub user: usize,
    /// The model's text and tool calls.
    pub assistant: usize,
    /// The model's reasoning.
    pub reasoning: usize,
    /// The text of tool results.
    pub tool_output: usize,
    /// Images, files and sound.
    pub media: usize,
}

impl History {
    /// What fills the view.
    pub fn breakdown(&self) -> Breakdown {
        let tools = self.tokens_of(&[]) - self.system_tokens;
        let mut sizes = Breakdown { system: self.system_tokens, tools, ..Breakdown::default() };
        for message in self.view() {
            let mut own = MESSAGE_TOKENS;
            for part in message.parts() {
                let in_media: usize =
                    media(std::slice::from_ref(&part)).iter().map(|media| media.tokens).sum();
                sizes.media += in_media;
                *match part {
                    Part::Reasoning(_) => &mut sizes.reasoning,
                    Part::Text(_) if message.role() == Role::Tool => &mut sizes.user,
                    _ => &mut own,
                } += part.tokens() - in_media;
            }
            *match message.role() {
                Role::System => &mut sizes.system,
                Role::User => &mut sizes.user,
                Role::Assistant => &mut sizes.assistant,
                Role::Tool => &mut sizes.tool_output,
            } += own;
        }
        sizes
    }
}
