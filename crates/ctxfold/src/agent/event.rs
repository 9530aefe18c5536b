//! What an agent reports while it works.

use crate::{Error, Reason, Receipt, Stop, ToolCall, ToolResult, Usage};

/// Something that happened in a turn.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A piece of the model's reply.
    Text(&'a str),
    /// A tool is about to run.
    ToolCall(&'a ToolCall),
    /// A tool has run.
    ToolResult(&'a ToolResult),
    /// A compaction starts.
    CompactionBegun(Reason),
    /// It ended; the receipt says whether anything changed.
    CompactionEnded(&'a Receipt),
    /// It failed, and the context is as it was.
    CompactionFailed(&'a Error),
    /// The model call failed and is made again. Any text that it gave is void.
    Retrying(&'a Error),
    /// The window turned out to be this many tokens at most: the provider refused a request as too
    /// long, or silently cut it.
    WindowLowered(usize),
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Turn {
    /// The model's last reply.
    pub text: String,
    /// Why that reply ended.
    pub stop: Stop,
    /// How many replies the turn had.
    pub steps: usize,
    /// What it used, summaries included.
    pub usage: Usage,
}
