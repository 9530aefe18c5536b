//! The store, and what is built on it: `Context`, `Agent` and recall.
#![cfg(all(feature = "http", feature = "sqlite"))]

mod child;
mod conformance;
mod sqlite_file;
