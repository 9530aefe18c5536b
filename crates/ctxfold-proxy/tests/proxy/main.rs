//! The proxy in process, judged by what a strict provider receives from it.

mod counts;
mod errors;
mod excerpts;
mod folds;
mod forwarding;
mod gate;
mod gemini;
mod habits;
mod limits;
mod overflow;
mod recall;
mod replicas;
mod retention;
mod scopes;
mod shadow;
mod signatures;
mod socket;
mod spy;
mod store;
mod streams;
mod summaries;
mod support;
mod windows;
