//! Whether to try again, and when.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::header::HeaderMap;

use crate::ModelError;

/// A provider that asks for a longer wait is down for the purposes of this call.
const MAX_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outlook {
    /// Worth repeating, unless the provider says otherwise.
    Passing,
    /// Not worth repeating, unless the provider says otherwise.
    Lasting,
    /// Never repeated.
    Hopeless,
}

/// One failed attempt. Its text has not been cleaned yet.
pub(super) struct Failure {
    pub(super) error: ModelError,
    outlook: Outlook,
    wait: Option<Duration>,
}

impl Failure {
    pub(super) fn new(error: ModelError, outlook: Outlook) -> Self {
        Self { error, outlook, wait: None }
    }

    pub(super) fn passing(why: impl Into<String>) -> Self {
        Self::new(ModelError::Other(why.into()), Outlook::Passing)
    }

    pub(super) fn hopeless(why: impl Into<String>) -> Self {
        Self::new(ModelError::Other(why.into()), Outlook::Hopeless)
    }

    /// Takes the provider's advice on retrying.
    pub(super) fn advised_by(self, headers: &HeaderMap) -> Self {
        let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
        let outlook = match header("x-should-retry") {
            _ if self.outlook == Outlook::Hopeless => Outlook::Hopeless,
            Some("true") => Outlook::Passing,
            Some("false") => Outlook::Lasting,
            _ => self.outlook,
        };
        let wait = header("retry-after-ms").and_then(|text| duration(text, 1000.0));
        let wait = wait.or_else(|| {
            let text = header("retry-after")?;
            duration(text, 1.0).or_else(|| {
                let date = httpdate::parse_http_date(text).ok()?;
                date.duration_since(SystemTime::now()).ok()
            })
        });
        Self { outlook, wait, ..self }
    }

    /// The pause before the next attempt, if there is to be one in the time that is left.
    pub(super) fn pause(&self, backoff: Option<Duration>, left: Duration) -> Option<Duration> {
        let pause = self.wait.unwrap_or(backoff?);
        let is_allowed = backoff.is_some() && self.outlook == Outlook::Passing;
        (is_allowed && pause <= MAX_WAIT && pause < left).then_some(pause)
    }
}

/// One pause for each retry. Jitter adds up to as much again, so they run from about half a second
/// to 8 s, like those of the providers' own SDKs.
pub(super) fn backoff(retries: usize) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(300))
        .with_max_delay(Duration::from_secs(4))
        .with_max_times(retries)
        .with_jitter()
        .build()
}

pub(super) fn is_passing_status(status: u16) -> bool {
    matches!(status, 408 | 409 | 429 | 500..=599)
}

fn duration(number: &str, per_second: f64) -> Option<Duration> {
    let number = number.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some(Duration::try_from_secs_f64(number / per_second).unwrap_or(Duration::MAX))
}
