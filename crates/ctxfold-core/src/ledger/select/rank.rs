//! Which lines and names are most likely to be needed again: those used often and lately, above
//! all the ones that the agent typed itself.
//!
//! The weights come from replays of recorded sessions; docs/measurements.md has the method.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ledger::Index;
use crate::ledger::infer::files::{File, Path};
use crate::ledger::observe::names;
use crate::ledger::observe::record::{Passage, Record, Source, Span, name_key};

/// A use fades over this many steps. Agents come back to a name for longer than to a line.
const LINE_FADE_STEPS: f32 = 8.0;
const NAME_FADE_STEPS: f32 = 20.0;
/// The names in a file count this many times more just after it was used, fading over as many
/// messages.
const FILE_IN_USE: f32 = 3.0;
const FILE_FADE_MESSAGES: f32 = 20.0;
/// A passage with this many names halves each one's weight: a narrow read shows intent.
const DILUTION: f32 = 60.0;
const RECORD_WEIGHT: f32 = 0.3;
/// A path cannot be guessed, and a wrong one costs a step.
const PATH_WEIGHT: f32 = 5.0;
/// A file that the agent read and then edited, as opposed to one it only read or a scratch script.
const WORK_WEIGHT: f32 = 2.0;
const COMMENT_WEIGHT: f32 = 0.6;
/// A line takes this share of its worth from those within this many lines, and its size counts by
/// this power. Both favour runs of lines, which a model reads better than scattered ones.
const NEIGHBOUR_SHARE: f32 = 0.4;
const NEIGHBOURS: usize = 4;
const LINE_SIZE_POWER: f32 = 0.7;
/// What is worth less than this, over the ledger's size, is left out even if there is room. Old
/// logs were paid for on every step and hardly ever used again.
const LEAST_WORTH: f32 = 80.0;
const SMALL_LEDGER_TOKENS: usize = 7000;
/// Of one edit, this many lines are kept whatever their rank.
const EDIT_LINES: usize = 12;
/// Shorter lines say little alone; they are shown where they join two longer ones.
pub(crate) const MIN_LINE_BYTES: usize = 30;

/// A line or name of a passage of a record, by their indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) record: usize,
    pub(crate) passage: usize,
    pub(crate) item: usize,
}

/// Places in order of worth for their size, the best first.
pub(crate) struct Ranking {
    /// The lines that the latest edits of the work added, newest first.
    pub(crate) edits: Vec<Place>,
    pub(crate) lines: Vec<Place>,
    pub(crate) names: Vec<Place>,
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
    pub(crate) fn at(&self, place: Place) -> (&Record, &Passage) {
        let record = &self.records[place.record];
        (record, &record.passages[place.passage])
    }

    /// Whether the file that a passage is from was since replaced or deleted.
    fn is_superseded(&self, passage: &Passage) -> bool {
        let file = passage.source.path().and_then(|path| self.files.get(path));
        file.is_some_and(|file| file.replaced > passage.message)
    }
}

/// The candidates for a ledger of `tokens`.
pub(crate) fn rank(index: &Index, tokens: usize) -> Ranking {
    let names = tally_names(index);
    let lines = tally_lines(index, &names);
    let least = log2(LEAST_WORTH / tokens.max(SMALL_LEDGER_TOKENS) as f32);
    Ranking {
        edits: edits(index, &lines),
        lines: best_first(&lines, least, |tally, place| line_worth(index, tally, place, &lines)),
        names: best_first(&names, least, |tally, place| name_worth(index, tally, place)),
    }
}

fn tally_names(index: &Index) -> Tallies {
    let mut names = Tallies::default();
    for (first, passage, weights) in passages(index) {
        let spans = &passage.parsed().names;
        let score = weights.name * fading(spans.len(), DILUTION);
        for (item, name) in spans.iter().enumerate() {
            let is_shown = passage.source != Source::Said;
            let home = is_shown.then_some((weights.name_home, Place { item, ..first }));
            names.entry(name.key).or_default().add(score, name, home);
        }
    }
    names
}

fn tally_lines(index: &Index, names: &Tallies) -> Tallies {
    let mut lines = Tallies::default();
    for (first, passage, weights) in passages(index) {
        let score = weights.line * fading(passage.parsed().lines.len(), DILUTION).sqrt();
        for (item, span) in worthy_lines(passage) {
            let tally = lines.entry(span.key).or_default();
            if let Source::Removed(path) = &passage.source {
                tally.home.take_if(|(_, home)| index.at(*home).1.source.path() == Some(path));
            }
            let score = match passage.source {
                Source::Records => score + RECORD_WEIGHT * best_name(passage.at(span), names),
                _ => score,
            };
            tally.add(score, span, weights.line_home.map(|rank| (rank, Place { item, ..first })));
        }
    }
    lines
}

fn line_worth(index: &Index, tally: &Tally, place: Place, lines: &Tallies) -> f32 {
    let passage = index.at(place).1;
    let all = &passage.parsed().lines;
    let near = place.item.saturating_sub(NEIGHBOURS)..all.len().min(place.item + NEIGHBOURS + 1);
    let near = all[near].iter().filter_map(|line| lines.get(&line.span.key));
    let (count, logs) = near.fold((0.0, 0.0), |(n, sum), near| (n + 1.0, sum + log2(near.score)));
    let text = passage.at(&all[place.item].span).trim_start();
    let is_comment = passage.source != Source::Output
        && ["//", "# ", "* "].iter().any(|mark| text.starts_with(mark));
    let own = tally.score * if is_comment { COMMENT_WEIGHT } else { 1.0 };
    let score = (1.0 - NEIGHBOUR_SHARE) * log2(own) + NEIGHBOUR_SHARE * logs / count;
    score - LINE_SIZE_POWER * log2((tally.tokens + 2) as f32)
}

fn name_worth(index: &Index, tally: &Tally, place: Place) -> f32 {
    let passage = index.at(place).1;
    let name = passage.at(&passage.parsed().names[place.item]);
    let is_path = name.rsplit_once('/').is_some_and(|(_, file)| file.contains('.'));
    log2(tally.score * if is_path { PATH_WEIGHT } else { 1.0 } / (tally.tokens + 2) as f32)
}

/// Straight between powers of two. The library's logarithm differs between platforms in its last
/// bit, and a fold must be the same on all.
fn log2(value: f32) -> f32 {
    value.to_bits() as f32 / (1 << 23) as f32 - 127.0
}

/// Every passage with its place and its weights, which fall with its age.
fn passages(index: &Index) -> impl Iterator<Item = (Place, &Passage, Weights)> {
    index.records.iter().enumerate().flat_map(move |(at, record)| {
        let age = index.step - record.step;
        let (line, name) = (fading(age, LINE_FADE_STEPS), fading(age, NAME_FADE_STEPS));
        record.passages.iter().enumerate().map(move |(part, passage)| {
            let mut weights = weights(index, passage);
            weights.line *= line * line.sqrt();
            weights.name *= name;
            (Place { record: at, passage: part, item: 0 }, passage, weights)
        })
    })
}

/// From 1 at nothing to a half at `half`.
fn fading(amount: usize, half: f32) -> f32 {
    half / (half + amount as f32)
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
    let unused = file.map(|file| index.len() - file.last_use());
    let in_use = 1.0 + unused.map_or(0.0, |since| FILE_IN_USE * fading(since, FILE_FADE_MESSAGES));
    let work = if file.is_some_and(File::is_work) { WORK_WEIGHT } else { 1.0 };
    let heat = in_use * work;
    let (line, name, home) = match passage.source {
        Source::Typed => (2.0, 4.0, 1),
        Source::Written(_) => (3.0 * work, 4.0 * heat, 2),
        Source::Removed(_) => (0.5, 2.0, 0),
        Source::Read(_) => (work, heat, 2),
        Source::Matched(_) => (0.5 * work, heat, 2),
        Source::Output => (0.15, 1.4, 1),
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

/// Worth is the logarithm of a score for its size.
fn best_first(tallies: &Tallies, least: f32, worth: impl Fn(&Tally, Place) -> f32) -> Vec<Place> {
    let entry = |tally: &Tally| tally.home.map(|(_, place)| (worth(tally, place), place));
    let mut ranked: Vec<(f32, Place)> =
        tallies.values().filter_map(entry).filter(|(worth, _)| *worth >= least).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
    ranked.into_iter().map(|(_, place)| place).collect()
}
