//! A conversation to replay, with what its file says of the requests that the agent really sent.

use std::time::{Duration, SystemTime};

use ctxfold_core::analysis::replay::{Score, Sent, Step, steps};
use ctxfold_core::{Calibration, LoggedRequest, LoggedSession, Meter, Prices};

use crate::{History, Message, Transcript};

/// A logged request that is below this share of the one before was compacted or cleared, marked or not.
const SHRUNK_SHARE: f64 = 0.8;

/// What a replay is run on.
#[derive(Debug)]
pub struct Subject {
    /// Its fixed part includes what the log left out.
    pub(crate) history: History,
    /// A system prompt that the file keeps apart from the messages.
    pub(crate) system_prompt: String,
    pub(super) steps: Vec<Step>,
    /// `None` if it is not an agent's own file.
    pub(super) session: Option<LoggedSession>,
    /// `None` if it has no sizes either.
    pub(crate) calibration: Option<Calibration>,
    /// The output cap of its requests, as far as that is known.
    pub output_cap: Option<usize>,
    pub(super) window: Option<usize>,
}

impl Subject {
    /// All of the conversation in `transcript`.
    pub fn new(transcript: &Transcript) -> Self {
        let (mut history, session, calibration) =
            (transcript.full_history().clone(), transcript.session(), transcript.calibration());
        history.add_unlogged(calibration.map_or(0, |known| known.unlogged));
        let output_cap =
            transcript.output_cap().or(session.as_ref().and_then(|own| own.output_cap));
        Self {
            steps: steps(&history),
            system_prompt: transcript.system_prompt(),
            history,
            session,
            calibration,
            output_cap,
            window: transcript.recorded_window(),
        }
    }

    /// What each request had beyond the log, as the provider counted. `None` if the log does not show that.
    pub fn unlogged_tokens(&self) -> Option<usize> {
        let Calibration { meter, unlogged } = self.calibration?;
        Some(crate::Budget::default().calibrated(&meter).scaled(unlogged))
    }

    /// The size of the system prompt and the tools, logged or not, as the provider counted.
    pub fn fixed_tokens(&self) -> usize {
        crate::Budget::default().calibrated(&self.meter()).scaled(self.history.fixed_tokens())
    }

    /// Whether it is an agent's own file, which lacks the tools and may lack the system prompt.
    pub fn is_agents_own(&self) -> bool {
        self.session.is_some()
    }

    pub(super) fn logged_compactions(&self) -> usize {
        self.session.as_ref().map_or(0, |session| session.compactions.len())
    }

    pub(crate) fn meter(&self) -> Meter {
        self.calibration.map(|known| known.meter).unwrap_or_default()
    }

    pub(super) fn has_times(&self) -> bool {
        self.requests().iter().any(|request| request.time.is_some())
    }

    pub(super) fn requests(&self) -> &[LoggedRequest] {
        self.session.as_ref().map_or(&[], |session| &session.requests)
    }

    pub(super) fn cache_lifetime(&self, chosen: Option<u64>) -> Duration {
        let logged = self.session.as_ref().and_then(|session| session.cache_lifetime);
        chosen.map(Duration::from_secs).or(logged).unwrap_or_else(|| self.history.cache_lifetime())
    }

    /// For each step, when it was sent and whether the cache had expired by then. Without logged times
    /// the clock stands still.
    pub(super) fn times(&self, lifetime: Duration) -> impl Iterator<Item = (SystemTime, bool)> {
        let first = self.requests().iter().find_map(|request| request.time);
        self.steps.iter().scan(first.unwrap_or(SystemTime::UNIX_EPOCH), move |last, step| {
            let now = self
                .request_at(step.len)
                .and_then(|request| request.time)
                .map_or(*last, |time| time.max(*last));
            Some((
                now,
                now.duration_since(std::mem::replace(last, now)).is_ok_and(|idle| idle > lifetime),
            ))
        })
    }

    /// What the agent really did, priced as a replay is. Only where it compacted does the logged size count,
    /// so that our estimate's error is the same on both sides.
    pub(super) fn as_it_ran(
        &self,
        prices: Prices,
        lifetime: Duration,
        summary_tokens: usize,
    ) -> Score {
        let (history, budget) = (&self.history, crate::Budget::default().calibrated(&self.meter()));
        let compactions = self.session.as_ref().map_or(&[][..], |session| &session.compactions);
        let mut score = Score::new(history.fixed_tokens(), prices);
        let (mut len, mut tokens, mut last_logged) = (0, 0, 0);
        for (step, (_, has_expired)) in self.steps.iter().zip(self.times(lifetime)) {
            let added: usize = (len + 1..=step.len)
                .filter_map(|number| history.message(number))
                .map(Message::tokens)
                .sum();
            let compacted_at = compactions.iter().rfind(|at| (len + 1..=step.len).contains(at));
            let logged = self.request_at(step.len).and_then(|request| request.tokens);
            let has_shrunk =
                logged.is_some_and(|size| (size as f64) < last_logged as f64 * SHRUNK_SHARE);
            if compacted_at.is_some() {
                score.summary(0, summary_tokens);
            }
            if has_expired {
                score.expire();
            }
            let after = logged.map_or(added, |size| {
                budget.estimate_for(size).saturating_sub(history.fixed_tokens())
            });
            let is_rewritten = compacted_at.is_some() || has_shrunk;
            let sent = if is_rewritten {
                Sent { tokens: after, same_tokens: 0 }
            } else {
                Sent { tokens: tokens + added, same_tokens: tokens }
            };
            score.request(sent);
            (len, tokens, last_logged) = (step.len, sent.tokens, logged.unwrap_or(last_logged));
        }
        score
    }

    fn request_at(&self, len: usize) -> Option<&LoggedRequest> {
        let requests = self.requests();
        requests.get(requests.binary_search_by_key(&len, |request| request.len).ok()?)
    }
}
