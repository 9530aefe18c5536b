//! One file for each command.

pub(crate) mod chat;
pub(crate) mod compact;
pub(crate) mod inspect;
pub(crate) mod install;
pub(crate) mod mcp;
pub(crate) mod plugin;
pub(crate) mod recall;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod status;
pub(crate) mod store;
pub(crate) mod windows;
