//! The guarantees, as seeded properties over generated histories in every wire format. Each
//! runs through the session and the driver that every front end uses.
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.

mod case;
mod cost;
mod excerpts;
mod growing;
mod kept;
mod mangled;
mod no_worse;
mod replayed;
mod session;
mod simulator;
mod size;
mod summary;
#[path = "../support/mod.rs"]
mod support;
#[cfg(unix)]
mod truth;
mod valid;
