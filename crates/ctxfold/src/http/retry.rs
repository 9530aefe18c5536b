//! Whether to try again, and when.

use std::time::{Duration, SystemTime};

use ctxfold_core::wire::Outlook;
use reqwest::header::HeaderMap;

use crate::ModelError;

/// A provider that asks for a longer wait is down for the purposes of this call.
const MAX_WAIT: Duration = Duration::from_secs(120);

/// One failed attempt. Its text has not been cleaned yet.
pub(super) struct Failure {
    pub(super) error: ModelError,
    outlook: Outlook,
    wait: Option<Duration>,
}

impl From<(ModelError, Outlook)> for Failure {
    fn from((error, outlook): (ModelError, Outlook)) -> Self {
        Self::new(error, outlook)
    }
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

fn duration(number: &str, per_second: f64) -> Option<Duration> {
    let number = number.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some(Duration::try_from_secs_f64(number / per_second).unwrap_or(Duration::MAX))
}
