//! The guarantees, as seeded properties over generated histories in every wire format.
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.

mod case;
mod growing;
mod kept;
mod mangled;
mod replayed;
mod size;
mod summary;
#[path = "../support/mod.rs"]
mod support;
mod valid;
