//! One file for each command.

pub(crate) mod compact;
pub(crate) mod inspect;
pub(crate) mod store;
