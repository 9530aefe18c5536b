//! Looking at a conversation without changing it: what fills it, and how a policy scores on it.

pub mod inspection;
pub mod replay;
