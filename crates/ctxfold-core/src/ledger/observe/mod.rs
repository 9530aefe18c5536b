//! What was said and by whom, and which call got which result, as exact text.

pub(super) mod attached;
pub(super) mod inherited;
pub(super) mod names;
pub(super) mod oversized;
pub(super) mod record;
pub(super) mod remarks;
pub(super) mod words;
