//! Token counts as providers report them.

use std::ops::AddAssign;

/// What one or more model calls used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, cached or not.
    pub input: usize,
    /// The part of `input` that was read from the prompt cache.
    pub cached_input: usize,
    /// The reply, reasoning included.
    pub output: usize,
}

impl Usage {
    /// Usage with nothing read from a cache.
    pub fn new(input: usize, output: usize) -> Self {
        Self { input, cached_input: 0, output }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached_input = self.cached_input.saturating_add(other.cached_input);
        self.output = self.output.saturating_add(other.output);
    }
}
