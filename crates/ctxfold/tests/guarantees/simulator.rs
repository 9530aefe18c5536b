//! A front end whose provider, clock and summaries are simulated, for tests of the session.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ctxfold::internal::{FrontEnd, StepEnd, run_step};
use ctxfold::{CompactOptions, Compactor, Error, Fold, History, ModelError, Summary};
use ctxfold_core::recall::{PassageIndex, add_excerpts};
use ctxfold_core::session::{
    Call, ExcerptOrder, FoldOrder, Session, Settings, SharedModel, Summaries,
};
use ctxfold_core::{Anchor, Excerpts, Habits, ReadCache, Request};
use ctxfold_testkit::{Api, Rules, count_tokens};
use futures_util::FutureExt;
use serde_json::Value;

use crate::support::{SUMMARY, format};

/// What a provider does with requests, and what it tells of that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Provider {
    pub(crate) api: Api,
    pub(crate) window: usize,
    /// The window that the user or a listing states, which may be wrong.
    pub(crate) stated: Option<usize>,
    pub(crate) names_window: bool,
    pub(crate) reports_usage: bool,
    /// What its tokenizer counts for each hundred of the test kit's.
    pub(crate) density: usize,
}

impl Provider {
    pub(crate) fn count(&self, body: &Value) -> usize {
        count_tokens(self.api, body) * self.density / 100
    }
}

/// What happens before a step.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    Nothing,
    /// The summary that is being written arrives.
    SummaryArrives,
    /// Only what was stored is left.
    Restart,
    /// So long that a learnt window expires.
    DayPasses,
}

pub(crate) struct Simulator {
    provider: Provider,
    compactor: Compactor,
    summaries: Summaries,
    session: Session,
    now: SystemTime,
    /// Every fold so far, with its anchor.
    stored_folds: Vec<(Option<Anchor>, String)>,
    /// The excerpts under the newest fold, by the hashes of their places.
    stored_excerpts: HashMap<[u8; 32], Excerpts>,
    index: PassageIndex,
    /// The client's habits, if it has any. If so, its folds are found by their anchors.
    pub(crate) habits: Option<Habits>,
    writing: Option<Summary>,
    written: Option<Summary>,
}

/// What one step came to.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Record {
    /// Each request that was sent. If the step succeeded, the last was accepted.
    pub(crate) sent: Vec<Value>,
    pub(crate) folds: Vec<Arc<Fold>>,
    /// Those that it added last.
    pub(crate) excerpts: String,
    pub(crate) error: Option<Error>,
}

struct Step<'a> {
    simulator: &'a mut Simulator,
    request: Request,
    original: &'a Value,
    record: Record,
}

impl Simulator {
    pub(crate) fn new(provider: Provider, compactor: Compactor, summaries: Summaries) -> Self {
        let settings = Settings { hears_refusals: true, ..compactor.session_settings(summaries) };
        let (session, now) =
            (Session::new(settings, SharedModel::default()), SystemTime::UNIX_EPOCH);
        let (stored_folds, stored_excerpts, index, habits, writing, written) = Default::default();
        Self {
            provider,
            compactor,
            summaries,
            session,
            now,
            stored_folds,
            stored_excerpts,
            index,
            habits,
            writing,
            written,
        }
    }

    fn find_fold(&self, history: &mut History) -> Option<()> {
        let (anchor, stored) = self.stored_folds.last()?;
        let fold = Fold::from_stored(history.format(), stored).unwrap();
        match (self.habits, anchor) {
            (None, _) => history.apply(fold).unwrap(),
            (Some(habits), anchor) => {
                let places = history
                    .anchors(history.len())
                    .filter(|own| Some(own.hash) == anchor.map(|a| a.hash));
                (*history, _) = fold.applied_to_edited(
                    history,
                    &Vec::from_iter(places.map(|own| own.number)),
                    habits,
                )?;
            }
        }
        for place in history.excerpt_places() {
            if let Some(excerpts) = self.stored_excerpts.get(&place.hash) {
                history.show_excerpts(place.position, excerpts.clone());
            }
        }
        Some(())
    }

    pub(crate) fn step(&mut self, event: Event, original: &Value) -> Record {
        match event {
            Event::Nothing => {}
            Event::SummaryArrives => self.written = self.writing.take().or(self.written.take()),
            Event::Restart => {
                let fresh = Self::new(self.provider, self.compactor.clone(), self.summaries);
                (self.session, self.index, self.writing) = (fresh.session, fresh.index, None);
            }
            Event::DayPasses => self.now += Duration::from_secs(24 * 3600),
        }
        let (format, body) = (format(self.provider.api), Arc::new(original.to_string()));
        let mut request = Request::parse(format, body, &ReadCache::default()).unwrap();
        if self.find_fold(&mut request.history).is_none() && !self.stored_folds.is_empty() {
            self.session.view_rewritten();
        }
        self.session.begin_step(self.now, self.provider.stated, request.output_cap());

        let mut step = Step { simulator: self, request, original, record: Record::default() };
        let end = run_step(&mut step).now_or_never().expect("nothing in it waits");
        let mut record = step.record;
        match end {
            Ok(StepEnd::Accepted(order)) => {
                let started = order.map(|order| Summary::new(SUMMARY, order.through));
                self.writing = started.or(self.writing.take());
                if self.provider.reports_usage {
                    self.session.counted(self.provider.count(record.sent.last().unwrap()));
                }
            }
            Ok(StepEnd::Refused(error)) => record.error = Some(error.into()),
            Err(error) => record.error = Some(error),
        }
        record
    }
}

impl FrontEnd for Step<'_> {
    type Error = Error;

    fn parts(&mut self) -> (&mut Session, &History) {
        (&mut self.simulator.session, &self.request.history)
    }

    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Error> {
        let Simulator { compactor, written, stored_folds, habits, .. } = self.simulator;
        let options = CompactOptions::ordered(order, None);
        let options = written.clone().into_iter().fold(options, CompactOptions::summary);
        let Some(fold) = compactor.compact(&mut self.request.history, &options).await?.fold else {
            return Ok(false);
        };
        let mut stored = Fold::clone(&fold);
        let anchor = stored.add_outline(&self.request.history, habits.unwrap_or_default());
        stored_folds.push((anchor, stored.to_stored()));
        *written = None;
        self.simulator.stored_excerpts.clear();
        self.record.folds.push(fold);
        Ok(true)
    }

    async fn excerpt(&mut self, ExcerptOrder { position, tokens }: ExcerptOrder) {
        let history = &mut self.request.history;
        add_excerpts(history, &mut self.simulator.index, position, tokens);
        let place = history.excerpt_places().into_iter().find(|own| own.position == position);
        let excerpts = history.excerpts_at(position).unwrap().clone();
        self.record.excerpts = excerpts.text().into();
        self.simulator.stored_excerpts.insert(place.unwrap().hash, excerpts);
    }

    async fn send(&mut self, call: Call) -> Result<Option<ModelError>, Error> {
        let Provider { api, window, names_window, .. } = self.simulator.provider;
        let body = self.request.body(call.cap).map(|body| serde_json::from_str(&body).unwrap());
        let body = body.unwrap_or_else(|| self.original.clone());
        // A script signs its steps over the whole history, so a fold makes later ones invalid.
        let rules = if self.simulator.habits.is_some() { Rules::LENIENT } else { Rules::DEFAULT };
        let refusal = match rules.validate(api, &body) {
            _ if self.simulator.provider.count(&body) + call.cap.unwrap_or(0) > window => {
                Some(ModelError::overflow(names_window.then_some(window), "too long"))
            }
            outcome => outcome.err().map(ModelError::Signature),
        };
        self.record.sent.push(body);
        Ok(refusal)
    }
}
