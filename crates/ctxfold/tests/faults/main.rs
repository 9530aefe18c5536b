//! The ways in which compaction is known to go wrong, one module for each kind.
#![cfg(feature = "http")]

mod bad_summary;
mod characters;
mod config;
mod control;
mod counting;
mod excerpts;
mod folds;
mod gemini;
mod governing;
mod instructions;
mod items;
mod oversized;
mod pairing;
mod progress;
mod reasoning;
mod scene;
mod simple;
#[path = "../support/mod.rs"]
mod support;
mod templates;
mod too_full;
mod truth;
mod waiting;
