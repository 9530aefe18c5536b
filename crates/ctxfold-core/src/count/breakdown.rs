//! What a view's tokens are spent on.

use std::ops::AddAssign;

use crate::conversation::History;
use crate::wire::part::{Part, media};
use crate::wire::{Message, Role};

/// Estimated tokens by kind. They add up to [`History::tokens`] or [`Message::tokens`].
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

impl Breakdown {
    /// Each kind's name and size, in the order of the fields.
    pub fn kinds(&self) -> impl Iterator<Item = (&'static str, usize)> + use<> {
        [
            ("system", self.system),
            ("tools", self.tools),
            ("user", self.user),
            ("assistant", self.assistant),
            ("reasoning", self.reasoning),
            ("tool_output", self.tool_output),
            ("media", self.media),
        ]
        .into_iter()
    }
}

impl AddAssign for Breakdown {
    fn add_assign(&mut self, other: Self) {
        self.system += other.system;
        self.tools += other.tools;
        self.user += other.user;
        self.assistant += other.assistant;
        self.reasoning += other.reasoning;
        self.tool_output += other.tool_output;
        self.media += other.media;
    }
}

#[doc(hidden)]
impl Message {
    /// What fills it.
    pub fn breakdown(&self) -> Breakdown {
        let mut sizes = Breakdown::default();
        for part in self.parts() {
            if self.is_for_program(&part) {
                continue;
            }
            let in_media = media_tokens(&part);
            sizes.media += in_media;
            match part {
                Part::Reasoning(_) => sizes.reasoning += part.tokens(),
                Part::Text(_) if self.role() == Role::Tool => sizes.user += part.tokens(),
                _ => {}
            }
        }
        let own = self.tokens() - sizes.media - sizes.reasoning - sizes.user;
        *match self.role() {
            Role::System => &mut sizes.system,
            Role::User => &mut sizes.user,
            Role::Assistant => &mut sizes.assistant,
            Role::Tool => &mut sizes.tool_output,
        } += own;
        sizes
    }
}

#[doc(hidden)]
impl History {
    /// What fills the view.
    pub fn breakdown(&self) -> Breakdown {
        let (system, tools) = (self.system_tokens, self.tool_tokens);
        let mut sizes = Breakdown { system, tools, ..Breakdown::default() };
        self.view().iter().for_each(|message| sizes += message.breakdown());
        sizes
    }
}

pub(crate) fn media_tokens(part: &Part) -> usize {
    media(std::slice::from_ref(part)).iter().map(|media| media.tokens).sum()
}
