//! The store, and what is built on it: `Context`, `Agent` and recall.
#![cfg(all(feature = "http", feature = "sqlite"))]

mod agent;
mod cancel;
mod child;
mod conformance;
mod context;
mod crash;
mod endurance;
#[cfg(unix)]
mod erasing;
mod excerpts;
mod fixture;
mod kimi;
#[cfg(feature = "postgres")]
mod postgres;
mod recall;
mod recovery;
mod scene;
mod sqlite_file;
#[path = "../support/mod.rs"]
mod support;
