//! Asking less often of a model whose summaries are rejected, since the caller pays for each.

/// A model that starts to write good ones is noticed within this many folds.
const MOST_SKIPPED: u32 = 15;

/// Which attempts at a summary are left out.
#[derive(Debug, Default)]
pub struct SummaryBackoff {
    /// How many attempts are left out after the next rejection.
    penalty: u32,
    to_skip: u32,
}

impl SummaryBackoff {
    /// Whether this attempt is left out.
    pub fn skips(&mut self) -> bool {
        let skips = self.to_skip > 0;
        self.to_skip -= u32::from(skips);
        skips
    }

    /// Notes a summary that could not be used.
    pub fn rejected(&mut self) {
        (self.to_skip, self.penalty) = (self.penalty, (2 * self.penalty + 1).min(MOST_SKIPPED));
    }

    /// Notes a good summary.
    pub fn accepted(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gaps_double_up_to_a_bound_and_a_good_summary_ends_them() {
        let mut backoff = SummaryBackoff::default();
        let gap_after_rejection = |backoff: &mut SummaryBackoff| {
            backoff.rejected();
            (0..).take_while(|_| backoff.skips()).count()
        };
        assert_eq!([(); 6].map(|()| gap_after_rejection(&mut backoff)), [0, 1, 3, 7, 15, 15]);
        backoff.accepted();
        assert_eq!(gap_after_rejection(&mut backoff), 0);
    }
}
