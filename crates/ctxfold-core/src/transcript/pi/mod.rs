//! pi's conversations.

pub(super) mod message;
