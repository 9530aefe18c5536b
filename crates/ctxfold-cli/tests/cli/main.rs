//! The `ctxfold` binary, run as its users run it.

mod compact;
mod corpus;
mod formats;
mod inspect;
mod output;
mod saved_files;
mod settings;
mod support;
mod unreadable;
