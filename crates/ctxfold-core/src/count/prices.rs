//! What tokens cost, and how long a prompt cache keeps them.

use std::time::Duration;

use crate::conversation::History;
use crate::wire::Format;

/// Anthropic keeps a prompt for five minutes, or for an hour if its cache marker asks for that.
const SHORT_LIFETIME: Duration = Duration::from_secs(300);
/// The life of a prompt whose marker asks for an hour.
pub const LONG_CACHE_LIFETIME: Duration = Duration::from_secs(3600);
/// OpenAI's newer models keep one for half an hour, and its older ones for less.
const UNMARKED_LIFETIME: Duration = Duration::from_secs(1800);

/// Prices, as multiples of the price of plain input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    /// Input that the prompt cache has.
    pub cache_read: f64,
    /// Input that it has not.
    pub cache_write: f64,
    /// A summary's output.
    pub output: f64,
}

impl Default for Prices {
    /// Anthropic's, with its five-minute cache.
    fn default() -> Self {
        Self { cache_read: 0.1, cache_write: 1.25, output: 5.0 }
    }
}

#[doc(hidden)]
impl History {
    /// How long its provider is likely to keep a request in the prompt cache.
    pub fn cache_lifetime(&self) -> Duration {
        match self.cache_marker() {
            Some(marker) if marker.contains("\"1h\"") => LONG_CACHE_LIFETIME,
            None if self.format() != Format::Anthropic => UNMARKED_LIFETIME,
            _ => SHORT_LIFETIME,
        }
    }

    fn cache_marker(&self) -> Option<&str> {
        self.last_marked_before(self.len())?.shape.cache_marker.as_deref()
    }
}
