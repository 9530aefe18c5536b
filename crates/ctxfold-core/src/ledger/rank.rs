//! Which lines and names are most likely to be needed again: those used often and lately, above
//! all the ones that the agent typed itself.

use rustc_hash::FxHashMap;

use super::Index;
use super::record::{Passage, Record, Source, Span};

/// A use this many steps ago counts half.
const HALF_LIFE_STEPS: f32 = 20.0;
/// A passage of this many lines or names counts half for each: a narrow read shows intent.
const DILUTION: f32 = 60.0;
/// Shorter lines say little alone; they are shown where they join two longer ones.
pub(super) const MIN_LINE_BYTES: usize = 24;

/// A line or name of a passage of a record, by their indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) record: usize,
    pub(super) passage: usize,
    pub(super) item: usize,
}

/// Places in order of worth for their size, the best first.
pub(super) struct Ranking {
    pub(super) lines: Vec<Place>,
    pub(super) names: Vec<Place>,
}

#[derive(Default)]
struct Tally {
    score: f32,
    tokens: u32,
    /// Where to show it, and how good a place that is.
    home: Option<(u8, Place)>,
}

impl Index {
    pub(super) fn at(&self, place: Place) -> (&Record, &Passage) {
        let record = &self.records[place.record];
        (record, &record.passages[place.passage])
    }

    /// Whether the file that a passage is from was since replaced or deleted.
    fn is_superseded(&self, passage: &Passage) -> bool {
        let file = passage.source.path().and_then(|path| self.files.get(path));
        file.is_some_and(|file| file.replaced > passage.message)
    }
}

pub(super) fn rank(index: &Index) -> Ranking {
    let mut lines: FxHashMap<u64, Tally> = FxHashMap::default();
    let mut names: FxHashMap<u64, Tally> = FxHashMap::default();
    for (at, record) in index.records.iter().enumerate() {
        let recency = HALF_LIFE_STEPS / (HALF_LIFE_STEPS + (index.step - record.step) as f32);
        for (part, passage) in record.passages.iter().enumerate() {
            let (parsed, weights) = (passage.parsed(), weights(index, passage));
            let place = |item| Place { record: at, passage: part, item };
            let diluted = |count: usize| recency * (DILUTION / (DILUTION + count as f32)).sqrt();

            let score = weights.line * diluted(parsed.lines.len());
            for (item, line) in parsed.lines.iter().enumerate() {
                if line.span.tokens == 0
                    || passage.at(&line.span).trim_start().len() < MIN_LINE_BYTES
                {
                    continue;
                }
                let tally = lines.entry(line.span.key).or_default();
                if let Source::Removed(path) = &passage.source {
                    tally.home.take_if(|(_, home)| index.at(*home).1.source.path() == Some(path));
                }
                tally.add(score, &line.span, weights.line_home.map(|rank| (rank, place(item))));
            }
            let score = weights.name * diluted(parsed.names.len());
            for (item, name) in parsed.names.iter().enumerate() {
                names.entry(name.key).or_default().add(
                    score,
                    name,
                    Some((weights.name_home, place(item))),
                );
            }
        }
    }
    Ranking { lines: best_first(lines), names: best_first(names) }
}

struct Weights {
    line: f32,
    name: f32,
    /// How good a place the passage is to show a line in; `None` if it may not be shown there.
    line_home: Option<u8>,
    name_home: u8,
}

fn weights(index: &Index, passage: &Passage) -> Weights {
    let file = passage.source.path().and_then(|path| index.files.get(path));
    let heat = if file.is_some_and(|file| !file.changed.is_empty()) { 2.0 } else { 1.0 };
    let (line, name, home) = match passage.source {
        Source::Typed => (3.0, 4.0, 1),
        Source::Written(_) => (3.0, 4.0, 2),
        Source::Removed(_) => (0.5, 2.0, 0),
        Source::Read(_) => (heat, heat, 2),
        Source::Matched(_) => (0.7 * heat, heat, 2),
        Source::Output => (0.2, 1.0, 1),
        Source::Said => (0.3, 2.0, 0),
    };
    let is_shown = home > 0 && !index.is_superseded(passage);
    Weights {
        line,
        name,
        line_home: is_shown.then_some(home),
        name_home: if is_shown { home } else { 0 },
    }
}

impl Tally {
    fn add(&mut self, score: f32, span: &Span, home: Option<(u8, Place)>) {
        self.score += score;
        if home > self.home {
            (self.home, self.tokens) = (home, span.tokens);
        }
    }
}

fn best_first(tallies: FxHashMap<u64, Tally>) -> Vec<Place> {
    let worth = |tally: Tally| Some((tally.score / (tally.tokens + 2) as f32, tally.home?.1));
    let mut ranked: Vec<(f32, Place)> = tallies.into_values().filter_map(worth).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
    ranked.into_iter().map(|(_, place)| place).collect()
}
