//! What follows from the calls and their results. A guess may lower a rank or raise a doubt, but the
//! ledger states only what is certain.

pub(super) mod action;
pub(super) mod command;
pub(super) mod effect;
pub(super) mod files;
pub(super) mod governing;
pub(super) mod json_lines;
pub(super) mod output;
pub(super) mod patch;
pub(super) mod reach;
pub(super) mod result;
pub(super) mod running;
pub(super) mod script;
pub(super) mod shell;
pub(super) mod speaker;
pub(super) mod todo;
