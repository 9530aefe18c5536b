//! Token estimates.

/// About how many tokens `text` takes.
pub fn estimate_tokens(text: &str) -> usize {
    text.len().div_ceil(3)
}
