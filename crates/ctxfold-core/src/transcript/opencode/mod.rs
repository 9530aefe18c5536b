//! opencode's conversations.

pub(super) mod message;
