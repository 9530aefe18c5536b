//! Which lines and names are most likely to be needed again: those used often and lately, above
//! all the ones that the agent typed itself.

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::{File, Path};
use super::record::{Passage, Record, Source, Span, name_key};
use super::{Index, names};

/// A use this many steps ago counts half.
const HALF_LIFE_STEPS: f32 = 20.0;
/// A passage of this many lines or names counts half for each: a narrow read shows intent.
const DILUTION: f32 = 60.0;
const RECORD_WEIGHT: f32 = 0.3;
/// Of one edit, this many lines are kept whatever their rank.
const EDIT_LINES: usize = 12;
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
    /// The lines that the latest edits of the work added, newest first.
    pub(super) edits: Vec<Place>,
    pub(super) lines: Vec<Place>,
    pub(super) names: Vec<Place>,
}

type Tallies = FxHashMap<u64, Tally>;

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
    let mut names: Tallies = Tallies::default();
    for (first, passage, weights) in passages(index) {
        let spans = &passage.parsed().names;
        let score = weights.name * diluted(spans.len());
        for (item, name) in spans.iter().enumerate() {
            names.entry(name.key).or_default().add(
                score,
                name,
                Some((weights.name_home, Place { item, ..first })),
            );
        }
    }
    let mut lines = Tallies::default();
    for (first, passage, weights) in passages(index) {
        let score = weights.line * diluted(passage.parsed().lines.len());
        for (item, span) in worthy_lines(passage) {
            let tally = lines.entry(span.key).or_default();
            if let Source::Removed(path) = &passage.source {
                tally.home.take_if(|(_, home)| index.at(*home).1.source.path() == Some(path));
            }
            let score = match passage.source {
                Source::Records => score + RECORD_WEIGHT * best_name(passage.at(span), &names),
                _ => score,
            };
            tally.add(score, span, weights.line_home.map(|rank| (rank, Place { item, ..first })));
        }
    }
    Ranking { edits: edits(index, &lines), lines: best_first(lines), names: best_first(names) }
}

/// Every passage with its place and its weights, which fall with its age.
fn passages(index: &Index) -> impl Iterator<Item = (Place, &Passage, Weights)> {
    index.records.iter().enumerate().flat_map(move |(at, record)| {
        let recency = HALF_LIFE_STEPS / (HALF_LIFE_STEPS + (index.step - record.step) as f32);
        record.passages.iter().enumerate().map(move |(part, passage)| {
            let weights = weights(index, passage);
            let weights =
                Weights { line: weights.line * recency, name: weights.name * recency, ..weights };
            (Place { record: at, passage: part, item: 0 }, passage, weights)
        })
    })
}

fn diluted(count: usize) -> f32 {
    (DILUTION / (DILUTION + count as f32)).sqrt()
}

fn worthy_lines(passage: &Passage) -> impl Iterator<Item = (usize, &Span)> {
    let spans = passage.parsed().lines.iter().map(|line| &line.span).enumerate();
    let says_enough =
        |line: &str| line.len() >= MIN_LINE_BYTES && line.contains(char::is_alphanumeric);
    spans.filter(move |(_, span)| span.tokens > 0 && says_enough(passage.at(span).trim_start()))
}

/// A record is worth as much as the id in it that is used most.
fn best_name(line: &str, names: &Tallies) -> f32 {
    let tallies = names::spans(line).filter_map(|span| names.get(&name_key(&line[span])));
    tallies.map(|tally| tally.score).fold(0.0, f32::max)
}

/// What the agent added to the files that are its work, as far as it still stands. For an edit by
/// script or `sed`, that is the command.
fn edits(index: &Index, lines: &Tallies) -> Vec<Place> {
    let is_work = |path: &Path| index.files.get(path).is_some_and(File::is_work);
    let mut places = Vec::new();
    for record in index.records.iter().rev().filter(|record| record.changed.iter().any(is_work)) {
        let from = |is_source: fn(&Source) -> bool| {
            record.passages.iter().filter(move |p| is_source(&p.source))
        };
        let keys = |passage| worthy_lines(passage).map(|(_, span)| span.key);
        let kept: FxHashSet<u64> =
            from(|source| matches!(source, Source::Removed(_))).flat_map(keys).collect();
        let written = from(|source| matches!(source, Source::Written(_))).next_back();
        let added = written
            .or_else(|| from(|source| *source == Source::Typed).next())
            .into_iter()
            .flat_map(keys);
        let homes = added.filter(|key| !kept.contains(key)).filter_map(|key| lines.get(&key)?.home);
        places.extend(homes.map(|(_, place)| place).take(EDIT_LINES));
    }
    places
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
    let heat = if file.is_some_and(File::is_work) { 2.5 } else { 1.0 };
    let (line, name, home) = match passage.source {
        Source::Typed => (2.0, 4.0, 1),
        Source::Written(_) => (1.3 * heat, 2.0 * heat, 2),
        Source::Removed(_) => (0.5, 2.0, 0),
        Source::Read(_) => (heat, heat, 2),
        Source::Matched(_) => (0.7 * heat, heat, 2),
        Source::Output => (0.2, 0.7, 1),
        Source::Records => (0.1, 1.5, 2),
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

fn best_first(tallies: Tallies) -> Vec<Place> {
    let worth = |tally: Tally| Some((tally.score / (tally.tokens + 2) as f32, tally.home?.1));
    let mut ranked: Vec<(f32, Place)> = tallies.into_values().filter_map(worth).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
    ranked.into_iter().map(|(_, place)| place).collect()
}
