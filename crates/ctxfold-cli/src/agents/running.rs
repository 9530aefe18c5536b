//! What a proxy is told of the agent that `run` has started.

use std::sync::atomic::{AtomicBool, Ordering};

use ctxfold_proxy::{HeaderMap, KnownAgent};

/// The size at which an agent compacts by itself, given a request's model and headers.
pub(super) type CompactsAt = Box<dyn Fn(&str, &HeaderMap) -> Option<usize> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Running {
    /// Each of the agent's own requests has one of these headers, with a value that starts so.
    pub(super) marks: &'static [(&'static str, &'static str)],
    pub(super) compacts_at: Option<CompactsAt>,
    /// Why its own compaction may come before ours.
    pub(crate) caveat: Option<String>,
    has_seen_marks: AtomicBool,
}

impl Running {
    pub(super) fn marked_by(marks: &'static [(&'static str, &'static str)]) -> Self {
        Self { marks, ..Self::default() }
    }
}

impl KnownAgent for Running {
    /// An agent calls its model before it starts anything. So until its marks have been seen, a request
    /// without them is from a version of the agent that sends others.
    fn is_from_child(&self, headers: &HeaderMap) -> bool {
        let has = |(name, start): &(&str, &str)| {
            headers.get(*name).is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()))
        };
        let is_own = self.marks.iter().any(has);
        self.has_seen_marks.fetch_or(is_own, Ordering::Relaxed) && !is_own
    }

    fn compacts_at(&self, model: &str, headers: &HeaderMap) -> Option<usize> {
        self.compacts_at.as_ref()?(model, headers)
    }
}
