//! A bound on the bytes of request bodies that are held at one time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::refusal::Refusal;

/// Room for one body of the largest size, packed and unpacked, beside many ordinary ones.
const MAX_BYTES: usize = 640 << 20;

#[derive(Default)]
pub(crate) struct InFlight(AtomicUsize);

/// One request's share, which is given back when it is dropped.
pub(crate) struct Reservation {
    all: Arc<InFlight>,
    bytes: usize,
}

impl InFlight {
    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Reservation {
    pub(crate) fn new(all: &Arc<InFlight>) -> Self {
        Self { all: Arc::clone(all), bytes: 0 }
    }

    /// It never waits: requests that each hold a part and wait for more would block one another.
    pub(crate) fn add(&mut self, bytes: usize) -> Result<(), Refusal> {
        let within = |all: usize| Some(all + bytes).filter(|all| *all <= MAX_BYTES);
        self.all
            .0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, within)
            .map_err(|_| Refusal::Busy)?;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.all.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_would_pass_the_bound_is_refused_until_another_request_ends() {
        let all = Arc::default();
        let (mut first, mut second) = (Reservation::new(&all), Reservation::new(&all));
        first.add(MAX_BYTES - 1).unwrap();
        assert!(matches!(second.add(2), Err(Refusal::Busy)));
        drop(first);
        second.add(2).unwrap();
        assert_eq!(all.bytes(), 2);
    }
}
