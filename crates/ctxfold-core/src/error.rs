//! Why reading or folding can fail.

/// An error of the engine. Whatever failed, the history is unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A message is not what its format allows.
    #[error("{0}")]
    Message(String),

    /// A transcript or request body cannot be read.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Unreadable {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },

    /// A setting is out of range.
    #[error("{0}")]
    Setting(String),

    /// What cannot be compacted already fills the window.
    #[error(
        "the system prompt, tools and pinned text take {fixed} tokens, which leaves no room in a \
         window of {window} with {reserve} reserved for the reply. Use a window of {} or more, or \
         fewer tools",
        roomy_window(*fixed)
    )]
    #[non_exhaustive]
    NoRoom {
        /// The tokens that no fold can remove.
        fixed: usize,
        /// The model's window.
        window: usize,
        /// The tokens kept free for the reply.
        reserve: usize,
    },

    /// The messages that a strategy must keep as they are do not fit.
    #[error(
        "the messages to keep take {kept} tokens, but there is room for {room}: keep fewer, or \
         use the ledger strategy, which clips them"
    )]
    #[non_exhaustive]
    TailTooLarge {
        /// Their size.
        kept: usize,
        /// What is left beside the fixed part, the reserve and a summary.
        room: usize,
    },
}

/// A window in which a fixed part of this size leaves room for a conversation and a reply.
pub(crate) fn roomy_window(fixed: usize) -> usize {
    (fixed.saturating_mul(5) / 2).next_multiple_of(1000)
}
