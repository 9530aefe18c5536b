//! The default strategy: how its room is shared out, and the fold that it writes.

use super::draft::Draft;
use super::tail::Tail;
use super::tail_as_text::TailAsText;
use super::{Folded, Outcome, Unchanged};
use crate::conversation::fold_text::{self, FRAME_TOKENS, FoldText};
use crate::conversation::{Fold, History, Summary, cuts, text_calls};
use crate::count::{Budget, Threshold};
use crate::error::Error;
use crate::fold::SummaryOrder;
use crate::ledger::{self, Kept, Seen, WordRoom};
use crate::text::clip::MIN_CLIPPED_TOKENS;
use crate::text::{estimate_tokens, fair_cap, head, share};
use crate::wire::Role;

/// Shares of the room below the trigger: the tail, and the summary, words and ledger. In replays a
/// token of ledger keeps more of what is needed next than a token of tail, and each further
/// hundredth of either adds about 0.6% to the cost.
const TAIL_SHARE: f64 = 0.04;
const FACTS_SHARE: f64 = 0.36;
/// In a small window the summary and the lists of files and calls would leave no room for names, so
/// the facts get this much if it is within this share.
const FACTS_TOKENS: usize = 2500;
const MAX_FACTS_SHARE: f64 = 0.5;
/// An opening, request or reply up to this share stays whole; a larger one is clipped well below
/// it, since it is no longer exact anyway. The newest messages stay whole whenever they can.
const WHOLE_SHARE: f64 = 0.4;
const CLIPPED_SHARE: f64 = 0.3;
/// Beside newest messages that are larger, the rest of a fold has this share if the window allows,
/// and the least that is of use if it does not. The next fold has all its room again.
const BESIDE_NEWEST_SHARE: f64 = 0.45;
const LEAST_BESIDE_NEWEST: usize = 600;
/// What the user asked for is part of that least, up to this share.
const LEAST_WORDS_SHARE: f64 = 0.1;
/// It fills no more of the room than this, since our count of the large message may be low.
const SAFE_SHARE: f64 = 0.88;
const CARRIED_SHARE: f64 = 0.2;
/// A model reads a longer ledger no better, and it is paid for on every step.
const MAX_FACTS_TOKENS: usize = 28_000;
/// Shares of the facts.
const SUMMARY_SHARE: f64 = 0.2;
/// What governs the work is small beside tool output, and usually takes far less than this.
const WORDS_SHARE: f64 = 0.45;
/// With no tools, or to reach a few messages' worth, the user's words may take this much.
const MAX_WORDS_SHARE: f64 = 0.8;
const WORDS_TOKENS: usize = 400;
const SUMMARY_TOKENS: std::ops::RangeInclusive<usize> = 300..=2500;
const MIN_SUMMARY_TOKENS: usize = 60;
/// A block with less than this shows little but its heading and the line about what is missing.
const MIN_PART_TOKENS: usize = MIN_CLIPPED_TOKENS + fold_text::BLOCK_TOKENS;
/// With no window nothing has to go, so no request or tail is clipped to less than this.
const UNFORCED_PART_TOKENS: usize = 200;
/// Sizes are planned from parts and checked on the whole, which can come out larger.
const ATTEMPTS: usize = 6;

/// A planned fold of the default strategy.
pub struct LedgerPlan<'a> {
    draft: Draft<'a>,
    folded: usize,
    tail: Tail,
}

/// What a fold's view may take, and how much of that is the end of the tail, which stays whole.
#[derive(Clone, Copy)]
struct Goal {
    tokens: usize,
    whole: Option<usize>,
}

/// The tokens for each part of a fold.
struct Layout {
    tail: usize,
    opening: usize,
    current: usize,
    carried: usize,
    /// The summary, the user's other words and the ledger.
    facts: usize,
}

impl<'a> LedgerPlan<'a> {
    /// Plans a fold of `history`. With `keep`, the tail is that many turns if they fit.
    pub fn new(
        history: &'a History,
        budget: Budget,
        keep: Option<usize>,
        handle: Option<&str>,
    ) -> Result<Outcome<Self>, Error> {
        let draft = Draft::new(history, budget, handle)?;
        let folded = draft.start + choose_cut(&draft, keep);
        let Some(tail) = Tail::new(&draft, folded) else {
            return Ok(Outcome::Unchanged(Unchanged::ResultsPending));
        };
        let plan = Self { draft, folded, tail };
        let (room, goal) = (plan.draft.room, plan.goal());
        let layout = plan.layout(goal);
        let least =
            layout.tail + layout.opening + layout.current + layout.carried + FRAME_TOKENS / 2;
        let nothing_new = folded == plan.draft.start && room.used <= goal.tokens;
        // One step later the large message can be folded too, so that one fold does for both.
        let is_large =
            goal.tokens > room.ceiling() && budget.first_threshold() != Some(Threshold::Size);
        let can_wait = is_large && room.fits && budget.is_request;
        let may_fit = room.fits || goal.tokens > room.limit && !budget.is_refused;
        if may_fit
            && (nothing_new || can_wait || !room.gains(least) || plan.clips_for_little(&layout))
        {
            return Ok(Outcome::Unchanged(Unchanged::NothingToGain));
        }
        Ok(Outcome::Ready(plan))
    }

    /// The summary worth asking for, if any.
    pub fn summary_order(&self) -> Option<SummaryOrder> {
        let tokens = summary_tokens(self.layout(self.goal()).facts);
        let covered =
            self.draft.history.fold().and_then(Fold::summary).map_or(0, |summary| summary.through);
        let is_worthwhile =
            tokens >= MIN_SUMMARY_TOKENS && self.folds_steps() && covered < self.folded;
        is_worthwhile.then_some(SummaryOrder { through: self.folded, tokens })
    }

    /// Writes the fold. With no new summary it shows the one in force, if there is one.
    pub fn finish(&self, summary: Option<Summary>) -> Result<Outcome<Folded>, Error> {
        let draft = &self.draft;
        let summary = summary.or_else(|| draft.history.fold()?.summary().cloned());
        let goal = self.goal();
        let clipping = goal.whole.filter(|_| !draft.room.fits).map(|_| self.goal_with_clipping());
        let mut goals = [goal].into_iter().chain(clipping);
        if let Some((fold, kept)) = goals.find_map(|goal| self.write_within(goal, &summary)) {
            return Ok(draft.conclude(fold, kept));
        }
        if draft.room.fits {
            return Ok(Outcome::Unchanged(Unchanged::NothingToGain));
        }
        if cuts::open_server_call(draft.live()).is_some() {
            return Ok(Outcome::Unchanged(Unchanged::ResultsPending));
        }
        let bare = self.bare(summary).ok_or_else(|| draft.budget.no_room(draft.fixed))?;
        Ok(draft.conclude(bare, Kept::default()))
    }

    /// The trigger is a reason to fold, never to clip. So the newest messages stay whole if they fit
    /// the window beside the least of a fold, or if they may and the provider can be asked.
    fn goal(&self) -> Goal {
        let (Draft { room, budget, .. }, tail) = (&self.draft, &self.tail);
        let is_all_whole = budget.first_threshold() == Some(Threshold::Size)
            && tail.tokens() + room.ceiling() <= room.limit;
        let whole = if is_all_whole { tail.tokens() } else { tail.newest_tokens };
        let words = self.draft.index.words.needs(self.folded);
        let asked = (words.opening + words.current).min(share(room.trigger, LEAST_WORDS_SHARE));
        let least = (LEAST_BESIDE_NEWEST + asked)
            .min(room.used.saturating_sub(whole) + FRAME_TOKENS * usize::from(self.folded > 0));
        let may_fit =
            whole + least <= room.limit || tail.newest_firm_tokens() + least <= room.doubtful_limit;
        if budget.trigger().is_none() || !may_fit {
            let goal = self.goal_with_clipping();
            // Below this, a fold would have room for little but its frame.
            let is_worth_a_fold = room.used >= 3 * UNFORCED_PART_TOKENS;
            let keeps_more = is_worth_a_fold && self.clips_for_little(&self.layout(goal));
            return if keeps_more { Goal { tokens: room.worthwhile(), ..goal } } else { goal };
        }
        let spare = share(room.limit, SAFE_SHARE).saturating_sub(whole);
        let beside = share(room.trigger, BESIDE_NEWEST_SHARE).min(spare).max(least);
        let is_large = whole > share(room.trigger, WHOLE_SHARE);
        Goal { tokens: if is_large { whole + beside } else { room.ceiling() }, whole: Some(whole) }
    }

    fn goal_with_clipping(&self) -> Goal {
        Goal { tokens: self.draft.room.ceiling(), whole: None }
    }

    fn write_within(&self, goal: Goal, summary: &Option<Summary>) -> Option<(Fold, Kept)> {
        let (whole, mut allowed) = (goal.whole.unwrap_or(0), goal);
        for _ in 0..ATTEMPTS {
            let layout = self.layout(allowed);
            if self.clips_for_little(&layout) {
                return None;
            }
            let is_starved = goal.whole.is_none() && self.starves(&layout);
            if let Some(bare) = is_starved.then(|| self.bare(summary.clone())).flatten() {
                return Some((bare, Kept::default()));
            }
            let (fold, kept) = self.write(&layout, goal.whole.is_some(), summary.clone());
            let size = self.draft.size(&fold);
            if size <= goal.tokens {
                return (goal.whole.is_none() || !self.starves(&layout)).then_some((fold, kept));
            }
            let factor = 0.95 * (goal.tokens - whole) as f64 / (size - whole) as f64;
            allowed.tokens = whole + share(allowed.tokens - whole, factor.max(0.7));
        }
        None
    }

    /// Whether the window is so small that headings would crowd out the opening or the tail.
    /// Pending calls need their place all the same.
    fn starves(&self, layout: &Layout) -> bool {
        let draft = &self.draft;
        let opening = draft.index.words.needs(self.folded).opening;
        let is_short = layout.opening < opening.min(MIN_PART_TOKENS)
            || layout.tail < self.tail.tokens().min(MIN_PART_TOKENS);
        is_short && draft.budget.window().is_some() && !cuts::is_unfinished(draft.live())
    }

    /// Whether the input is so small that `layout` leaves only scraps of what matters most.
    fn clips_for_little(&self, layout: &Layout) -> bool {
        let least = self.least_part();
        if least == 0 {
            return false;
        }
        let words = self.draft.index.words.needs(self.folded);
        let parts = [
            (layout.opening, words.opening),
            (layout.current, words.current),
            (layout.tail, self.tail.tokens()),
        ];
        parts.iter().any(|(room, needed)| *room < least.min(*needed))
    }

    fn least_part(&self) -> usize {
        let budget = self.draft.budget;
        if budget.trigger().is_none() && !budget.is_refused { UNFORCED_PART_TOKENS } else { 0 }
    }

    /// Whether more than the opening is folded.
    fn folds_steps(&self) -> bool {
        let history = self.draft.history;
        self.draft.start > 0
            || history
                .before(self.folded)
                .iter()
                .any(|m| m.role() == Role::Assistant || fold_text::opens(m))
    }

    fn layout(&self, goal: Goal) -> Layout {
        let (draft, room, whole) = (&self.draft, self.draft.room, goal.whole.unwrap_or(0));
        let ceiling = goal.tokens - whole;
        let has_note =
            self.folded > 0 || self.tail.is_bound() || !draft.history.pinned().is_empty();
        let left = ceiling.saturating_sub(if has_note { FRAME_TOKENS.min(ceiling / 3) } else { 0 });
        let bounded =
            |tokens| match tokens <= share(room.trigger, WHOLE_SHARE) || !self.folds_steps() {
                true => tokens,
                false => share(room.trigger, CLIPPED_SHARE).max(self.least_part().min(tokens)),
            };
        let words = draft.index.words.needs(self.folded);
        let carried = draft.carried_tokens().min(share(room.trigger, CARRIED_SHARE));
        let wanted = [
            bounded(self.tail.tokens() - whole),
            bounded(words.opening),
            bounded(words.current),
            carried,
        ];
        let cap = fair_cap(wanted, if self.folds_steps() { share(left, 0.87) } else { left });
        let [tail, opening, current, carried] = wanted.map(|tokens| tokens.min(cap));

        let taken = tail + opening + current + carried;
        let facts = facts_tokens(room.trigger.min(room.used));
        let worthwhile = share(room.used, 0.8).saturating_sub(whole + taken + FRAME_TOKENS);
        let facts = facts.min(left - taken).min(worthwhile).min(MAX_FACTS_TOKENS);
        Layout { tail: tail + whole, opening, current, carried, facts }
    }

    fn write(&self, layout: &Layout, keeps_newest: bool, summary: Option<Summary>) -> (Fold, Kept) {
        let (draft, folded) = (&self.draft, self.folded);
        let (history, pointer) = (draft.history, &draft.pointer);
        let parts = draft.summary_parts(summary.as_ref());
        // The summary says most for its size, so nothing but the least of the words comes before it.
        let for_summary = layout.facts - WORDS_TOKENS.min(layout.facts / 3);
        let mut note = draft.note(folded, summary.as_ref(), &parts.account, for_summary);
        let (mut fold, mut kept, mut seen) =
            (draft.fold(folded, summary), Kept::default(), Seen::default());

        let (latest, shown) = self.tail.write(&mut fold, layout.tail, keeps_newest, pointer);
        shown.iter().for_each(|message| seen.add_message(message));
        fold.carried = draft.carried(fold.cut, layout.carried);
        if fold.cut == 0 && history.pinned().is_empty() {
            return (fold, kept);
        }

        let left = layout.facts.saturating_sub(note.tokens().saturating_sub(FRAME_TOKENS / 3));
        let needs = draft.index.words.needs(folded);
        let for_words =
            share(left, if draft.index.has_calls() { WORDS_SHARE } else { MAX_WORDS_SHARE });
        let others =
            needs.others.min(for_words.max(WORDS_TOKENS.min(share(left, MAX_WORDS_SHARE))));
        let room = WordRoom { opening: layout.opening, current: layout.current, others };
        let words =
            draft.index.words.quote(folded, history.pinned(), &parts.in_force, room, pointer);
        kept.user_messages = words.count;

        seen.add_text(&latest.text);
        history.fixed().iter().chain(&fold.carried).for_each(|message| seen.add_message(message));
        let left = left - words.others_tokens;
        note.push(&match self.folds_steps() || !fold.clipped.is_empty() {
            true => {
                ledger::ledger(&draft.index, folded, &words, &parts.account, left, seen, &mut kept)
            }
            false => words.text(),
        });
        TailAsText::add_to(&mut note, &latest.text);
        fold.note = Some(draft.user_message(&note.finish(), &[words.media, latest.media].concat()));
        (fold, kept)
    }

    /// For when there is hardly any room: the pinned text, and the starts of the opening and of
    /// the newest message.
    fn bare(&self, summary: Option<Summary>) -> Option<Fold> {
        let (draft, history) = (&self.draft, self.draft.history);
        let latest = self.tail.last_text();
        let opening = draft.index.words.request();
        let mut bytes = draft.room.limit.min(1 << 20) * 2;
        loop {
            let cut = [opening, &latest].map(|text| format!("{}…", head(text, bytes)));
            let text = FoldText::bare(&[history.pinned(), &cut].concat().join("\n\n"));
            let mut fold = draft.fold(self.folded, summary.clone());
            (fold.cut, fold.note) = (history.len(), Some(draft.user_message(&text, &[])));
            fold.carried = draft.carried(fold.cut, 0);
            let size = draft.size(&fold);
            if size <= draft.room.ceiling() || bytes == 0 {
                return (size <= draft.room.limit).then_some(fold);
            }
            bytes = share(bytes, 0.7).min(estimate_tokens(&text) * 8);
        }
    }
}

fn facts_tokens(room: usize) -> usize {
    share(room, FACTS_SHARE).max(FACTS_TOKENS.min(share(room, MAX_FACTS_SHARE)))
}

/// About what a fold leaves of a view that takes `tokens` beside its fixed part.
pub(crate) fn usual_fold_tokens(tokens: usize) -> usize {
    facts_tokens(tokens).min(MAX_FACTS_TOKENS) + share(tokens, TAIL_SHARE) + FRAME_TOKENS
}

/// The room for a summary among `facts`.
fn summary_tokens(facts: usize) -> usize {
    let (least, most) = SUMMARY_TOKENS.into_inner();
    share(facts, SUMMARY_SHARE).clamp(least, most).min(facts / 2)
}

/// The room that a fold at the trigger will have for a summary, if that is worth asking for.
pub(crate) fn summary_tokens_at(trigger: usize) -> Option<usize> {
    Some(summary_tokens(facts_tokens(trigger))).filter(|tokens| *tokens >= MIN_SUMMARY_TOKENS)
}

/// The earliest step from which the tail is within its share, or else the newest step.
fn choose_cut(draft: &Draft, keep: Option<usize>) -> usize {
    let (live, room) = (draft.live(), draft.room);
    let (earliest, allowed) = match keep {
        Some(count) => (cuts::keeping(live, count), share(room.trigger, WHOLE_SHARE)),
        None if draft.budget.is_refused => (0, share(room.trigger.min(2 * room.used), WHOLE_SHARE)),
        None => (0, share(room.trigger.min(room.used), TAIL_SHARE)),
    };
    let mut tokens = 0;
    let within = live.iter().rev().take_while(|message| {
        tokens += message.tokens();
        tokens <= allowed
    });
    let earliest = earliest.max(live.len() - within.count());
    if keep == Some(0) && earliest == live.len() && !cuts::is_unfinished(live) {
        return earliest;
    }
    let mut cuts = cuts::legal(live);
    let is_kept_turn =
        |cut: usize| keep.is_some() && cut >= earliest && !text_calls::parts_a_call(live, cut);
    cuts.retain(|cut| live[*cut].role() == Role::Assistant || is_kept_turn(*cut));
    if draft.budget.is_request {
        // A prefill is no step of its own, so the messages that it answers stay too.
        cuts.retain(|cut| *cut <= cuts::newest(live));
    }
    cuts.iter().find(|cut| **cut >= earliest).or(cuts.last()).copied().unwrap_or(0)
}
