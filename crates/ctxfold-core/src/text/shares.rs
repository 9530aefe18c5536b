//! Dividing a number of tokens.

pub(crate) fn share(tokens: usize, part: f64) -> usize {
    (tokens as f64 * part) as usize
}

/// The highest cap under which `sizes` add up to `total` at most: small ones stay whole, and the
/// large ones share what is left equally.
pub(crate) fn fair_cap(sizes: impl IntoIterator<Item = usize>, total: usize) -> usize {
    let mut sizes: Vec<usize> = sizes.into_iter().collect();
    sizes.sort_unstable();
    let mut left = total;
    for (done, size) in sizes.iter().enumerate() {
        let cap = left / (sizes.len() - done);
        if *size > cap {
            return cap;
        }
        left -= size;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_sizes_stay_whole_and_large_ones_share() {
        assert_eq!(fair_cap([10, 500, 900], 410), 200);
        assert_eq!(fair_cap([10, 20], 30), usize::MAX);
    }
}
