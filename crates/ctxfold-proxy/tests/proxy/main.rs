//! The proxy in process, judged by what a strict provider receives from it.

mod errors;
mod folds;
mod forwarding;
mod limits;
mod overflow;
mod recall;
mod replicas;
mod scopes;
mod signatures;
mod socket;
mod spy;
mod store;
mod streams;
mod summaries;
mod support;
mod windows;
