//! Buffers for request bodies, used again. A fresh one comes from the system a page at a time, which
//! was a fifth of all that the proxy added to a request.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

const SPARES: usize = 4;
/// The allocator reuses smaller ones by itself.
const WORTH_KEEPING: RangeInclusive<usize> = 64 << 10..=8 << 20;

/// The latest bodies. One that nothing else holds any more is free.
#[derive(Default)]
pub(crate) struct Buffers(Mutex<Vec<Arc<String>>>);

impl Buffers {
    /// An empty buffer for `bytes`, and not for many more.
    pub(crate) fn take(&self, bytes: usize) -> Vec<u8> {
        let mut bodies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let suits =
            |body: &Arc<String>| Arc::strong_count(body) == 1 && body.capacity() / 2 <= bytes;
        let spare =
            bodies.iter().rposition(suits).and_then(|at| Arc::into_inner(bodies.remove(at)));
        drop(bodies);
        let mut buffer = spare.unwrap_or_default().into_bytes();
        buffer.clear();
        buffer.reserve_exact(bytes);
        buffer
    }

    /// Notes a body whose buffer can be taken once its request is over.
    pub(crate) fn offer(&self, body: &Arc<String>) {
        if WORTH_KEEPING.contains(&body.capacity()) {
            let mut bodies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            bodies.push(Arc::clone(body));
            if bodies.len() > SPARES {
                bodies.remove(0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_reused_only_when_it_is_free_and_not_far_too_large() {
        let (buffers, body) = (Buffers::default(), Arc::new("x".repeat(100_000)));
        buffers.offer(&body);
        assert_eq!(buffers.take(90_000).capacity(), 90_000);
        drop(body);
        assert_eq!(buffers.take(1000).capacity(), 1000);
        let reused = buffers.take(90_000);
        assert_eq!((reused.len(), reused.capacity()), (0, 100_000));
    }
}
