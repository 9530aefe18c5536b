//! Counting tokens as a provider does, and the room that a window leaves for them.

pub(crate) mod breakdown;
pub(crate) mod budget;
mod meter;
mod prices;
mod trigger;

pub use breakdown::Breakdown;
pub use budget::{Budget, Threshold};
pub use meter::{Measurement, Meter};
pub use prices::{LONG_CACHE_LIFETIME, Prices};
pub use trigger::{LoopControl, should_auto_compact};
