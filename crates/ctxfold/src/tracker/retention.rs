//! When a stored conversation expires. The agent holds the original, so the copy need not last.

use std::time::{Duration, SystemTime};

use crate::config::age::Retention;

const DEFAULT: Duration = Duration::from_secs(30 * 24 * 3600);
/// A fold that is in use is renewed at most this often, since each time is a write.
const MOST_RENEWAL_INTERVAL: Duration = Duration::from_secs(60);

/// How long a conversation is kept after its last use, unless that is for ever.
pub fn retention_time(chosen: Option<Retention>) -> Option<Duration> {
    match chosen {
        None => Some(DEFAULT),
        Some(Retention::For(time)) => Some(time),
        Some(Retention::Forever) => None,
    }
}

/// The expiry of a fold that is used now. It allows for later uses that the store is not told of.
pub(crate) fn from_now(chosen: Option<Retention>) -> Option<SystemTime> {
    SystemTime::now().checked_add(retention_time(chosen)?.checked_add(renewal_interval(chosen))?)
}

/// The expiry of a new fold, given that of the fold before it, if any. The default never shortens
/// the life that a conversation was stored with: only the user's own choice does.
pub(crate) fn of_new_fold(
    chosen: Option<Retention>,
    earlier: Option<Option<SystemTime>>,
) -> Option<SystemTime> {
    match earlier.filter(|_| chosen.is_none()) {
        Some(earlier) => Some(earlier?.max(from_now(chosen)?)),
        None => from_now(chosen),
    }
}

pub(crate) fn renewal_interval(chosen: Option<Retention>) -> Duration {
    retention_time(chosen).map_or(Duration::MAX, |time| time / 20).min(MOST_RENEWAL_INTERVAL)
}

/// How long a fold stays listed under its anchor. Unlike the fold, that is not renewed when it is used.
pub(crate) fn of_listing(chosen: Option<Retention>) -> Duration {
    retention_time(chosen).map_or(Duration::MAX, |time| time.saturating_mul(4))
}
