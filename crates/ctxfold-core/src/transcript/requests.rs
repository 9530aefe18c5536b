//! What a log says of each request: when it was sent, and how large the provider found it. From those sizes
//! follow the provider's count for a token of ours, and the size of what the log leaves out.

use std::time::{Duration, SystemTime};

use super::{Transcript, kimi};
use crate::conversation::History;
use crate::count::Meter;
use crate::json::{Node, Object};
use crate::wire::total_tokens;

/// Where the reported size grew by another multiple than these of our estimate, the context was rewritten.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 0.6..=2.5;

/// One request of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoggedRequest {
    /// How many messages of the full history it had.
    pub len: usize,
    /// When it was sent.
    pub time: Option<SystemTime>,
    /// Its size as the provider counted.
    pub tokens: Option<usize>,
}

/// What a log says of its session, apart from the messages.
#[derive(Clone, Debug, Default)]
pub struct LoggedSession {
    /// In order.
    pub requests: Vec<LoggedRequest>,
    /// For each time that the agent compacted, how many messages came before.
    pub compactions: Vec<usize>,
    /// How long the provider kept its requests in the cache, if the log shows that.
    pub cache_lifetime: Option<Duration>,
    /// The output cap that the agent usually asks for.
    pub output_cap: Option<usize>,
    /// The model that answered last.
    pub model: Option<String>,
}

/// How a log's sizes compare with our estimates.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    /// It counts as the provider did.
    pub meter: Meter,
    /// The estimated size of what every request had and the log has not: the system prompt and the tools.
    pub unlogged: usize,
}

impl Calibration {
    /// `None` if no request has a size.
    pub(super) fn of(history: &History, requests: &[LoggedRequest]) -> Option<Self> {
        let sized = Vec::from_iter(
            requests.iter().filter_map(|request| Some((request.len, request.tokens? as f64))),
        );
        let (mut estimated, mut counted) = (0.0, 0.0);
        for pair in sized.windows(2) {
            let added = history.before(pair[1].0).get(pair[0].0..).map_or(0, total_tokens) as f64;
            if PLAUSIBLE.contains(&((pair[1].1 - pair[0].1) / added)) {
                (estimated, counted) = (estimated + added, counted + pair[1].1 - pair[0].1);
            }
        }
        let (meter, (len, tokens)) = (Meter::that_saw(estimated, counted), sized.first()?);
        let logged = history.fixed_tokens() + total_tokens(history.before(*len));
        Some(Self {
            meter,
            unlogged: meter.estimate_of_added(*tokens as usize).saturating_sub(logged),
        })
    }
}

#[doc(hidden)]
impl Transcript {
    /// What an agent's own file says of its session. `None` for any other file.
    pub fn session(&self) -> Option<LoggedSession> {
        self.log()
            .map(|log| log.session.clone())
            .or_else(|| self.is_kimi().then(|| self.kimi_session()))
    }

    /// `None` if it is no agent's own file, or has no sizes.
    pub fn calibration(&self) -> Option<Calibration> {
        Calibration::of(self.full_history(), &self.session()?.requests)
    }

    /// Kimi CLI notes the size before each reply and after it, and no times.
    fn kimi_session(&self) -> LoggedSession {
        let request = |record: &super::Record| {
            let len = record.after.checked_sub(self.history.fixed().len())?;
            let tokens = Object::parse(&record.json)
                .ok()?
                .get("token_count")?
                .number()
                .filter(|tokens| *tokens > 0);
            let is_before_reply =
                self.history.message(len + 1)?.role() == crate::wire::Role::Assistant;
            (record.role == kimi::USAGE && is_before_reply).then_some(LoggedRequest {
                len,
                time: None,
                tokens,
            })
        };
        LoggedSession {
            requests: self.records.iter().filter_map(request).collect(),
            ..LoggedSession::default()
        }
    }
}

/// The time of a log's record.
pub(super) fn time_of(record: &Object) -> Option<SystemTime> {
    humantime::parse_rfc3339_weak(&record.string("timestamp")?).ok()
}

/// A count, also where a tool that rewrote the file has made it `8.0` or `"8"`.
pub(super) fn count_of(fields: &Object, key: &str) -> Option<usize> {
    whole_number(fields.get(key)?)?.try_into().ok()
}

fn whole_number(number: Node) -> Option<u64> {
    let text = number.text();
    text.strip_suffix(".0").unwrap_or(&text).parse().ok()
}

/// A time that is given as milliseconds since 1970.
pub(super) fn time_in_milliseconds(number: Option<Node>) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(whole_number(number?)?))
}

/// The sum of the counts under these keys.
pub(super) fn sum_of(usage: &Object, keys: &[&str]) -> usize {
    keys.iter().filter_map(|key| count_of(usage, key)).fold(0, usize::saturating_add)
}
