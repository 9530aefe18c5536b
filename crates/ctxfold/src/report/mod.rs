//! What a report's page shows, as plain data. Each message is in it once; folds refer to numbers.

mod fold;
mod sizes;

use ctxfold_core::recall::readable_for_people;
use serde::Serialize;

use self::fold::FoldEntry;
use self::sizes::{Kinds, Sizes};
use crate::replay::{Moment, Recording, Replay, Subject};
use crate::{Error, History, Message, Role};

/// A conversation's requests, folds and messages.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Whether the folds were made for this report.
    is_simulated: bool,
    is_log: bool,
    /// What a log's usage shows to be missing from it.
    unlogged_tokens: Option<usize>,
    /// What the provider counted for each token of our estimate, where a log shows that.
    density: f64,
    has_fixed_part: bool,
    has_all_folds: bool,
    window: Option<usize>,
    trigger: Option<usize>,
    cache_read_price: f64,
    cache_write_price: f64,
    output_price: f64,
    /// Calls to the model. A point past these is the end of the conversation.
    steps: usize,
    points: Vec<Point>,
    folds: Vec<FoldEntry>,
    /// The system prompt, with the size of the tools added to its own.
    fixed: Entry,
    messages: Vec<Entry>,
}

/// One request, with the costs so far. `endless` is without compaction.
#[derive(Debug, Serialize)]
struct Point {
    kinds: Kinds,
    endless_tokens: usize,
    cost: u64,
    endless_cost: u64,
}

/// A message as people read it.
#[derive(Debug, Serialize)]
struct Entry {
    role: &'static str,
    tokens: usize,
    text: String,
}

impl Report {
    /// What `replay` would have done to a transcript.
    pub async fn of_subject(replay: &Replay, subject: &Subject) -> Result<Self, Error> {
        let (mut report, mut sizes) = (Self::new(replay, &subject.history), Sizes::default());
        (report.is_simulated, report.is_log) = (true, subject.is_agents_own());
        report.unlogged_tokens = subject.calibration.map(|known| known.unlogged);
        report.density = replay.budget.calibrated(&subject.meter()).scaled(1000) as f64 / 1000.0;
        report.fixed.text =
            [subject.system_prompt.as_str(), &report.fixed.text].join("\n\n").trim().into();
        replay.run(subject, |moment| report.add(&moment, &mut sizes)).await?;
        Ok(report)
    }

    /// What was done to a stored conversation, at the prices of `replay`.
    pub fn of_recording(replay: &Replay, recording: &Recording) -> Result<Self, Error> {
        let Recording { ref history, has_fixed_part, has_all_folds, .. } = *recording;
        let mut report = Self { has_fixed_part, has_all_folds, ..Self::new(replay, history) };
        let mut sizes = Sizes::default();
        replay.retrace(recording, |moment| report.add(&moment, &mut sizes))?;
        Ok(report)
    }

    fn new(replay: &Replay, whole: &History) -> Self {
        let messages = (1..=whole.len()).filter_map(|number| whole.message(number));
        let prompt = Vec::from_iter(whole.fixed().iter().map(Message::text));
        Self {
            is_simulated: false,
            is_log: false,
            unlogged_tokens: None,
            density: 1.0,
            has_fixed_part: true,
            has_all_folds: true,
            window: replay.budget.window(),
            trigger: replay.budget.trigger(),
            cache_read_price: replay.prices.cache_read,
            cache_write_price: replay.prices.cache_write,
            output_price: replay.prices.output,
            steps: 0,
            points: Vec::new(),
            folds: Vec::new(),
            fixed: Entry {
                role: "system",
                tokens: whole.fixed_tokens(),
                text: prompt.join("\n\n"),
            },
            messages: messages.map(Entry::of).collect(),
        }
    }

    fn add(&mut self, Moment { history, all, views, changes, scores }: &Moment, sizes: &mut Sizes) {
        let point = self.points.len();
        let entry = |change| FoldEntry::new(change, history, point, self.is_simulated);
        self.folds.extend(changes.iter().map(entry));
        self.steps = scores.steps;
        self.points.push(Point {
            kinds: sizes.next(history, views),
            endless_tokens: history.fixed_tokens() + all.total(),
            cost: scores.ctxfold.cost.round() as u64,
            endless_cost: scores.endless.cost.round() as u64,
        });
    }
}

impl Entry {
    fn of(message: &Message) -> Self {
        let role = match message.role() {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
            _ => "tool",
        };
        Self { role, tokens: message.tokens(), text: readable_for_people(message) }
    }
}
