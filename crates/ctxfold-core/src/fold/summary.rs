//! Asking a model for a summary. The caller makes the calls.
//!
//! A history too large for the summariser goes in pieces. Each piece is sent with the summary
//! of those before it, so the last answer covers all.

use super::judge::{Rejection, accept_summary};
use crate::conversation::{History, Summary, fold_text, passages};
use crate::text::clip::{clip_text, start_within};
use crate::text::notable_lines::error_lines;
use crate::text::secrets::masked;
use crate::text::{estimate_tokens, fenced, share};
use crate::wire::Reply;

const SYSTEM: &str = include_str!("../../prompts/summary-system.md");
const REQUEST: &str = include_str!("../../prompts/summary-request.md");
const FOCUS: &str = include_str!("../../prompts/summary-focus.md");
pub(crate) const EARLIER: &str = include_str!("../../prompts/summary-earlier.md");

/// Assumed of a summariser that does not say; an overflow corrects it.
const DEFAULT_WINDOW: usize = 32_000;
/// The summariser's tokenizer may be this much less dense than the estimate.
const INPUT_SHARE: f64 = 0.85;
/// Models overshoot a word count, and technical words take two tokens.
const WORDS_PER_TOKEN: f64 = 0.35;
/// Reasoning counts against the output cap. Windows under this belong to models that do little.
const REASONING_WINDOW: usize = 16_000;
pub(crate) const REASONING_TOKENS: usize = 4096;
const MIN_PIECE_TOKENS: usize = 100;
const MAX_REJECTIONS: usize = 2;
const MAX_OVERFLOWS: usize = 5;

/// What a plan wants summarised.
#[derive(Clone, Copy, Debug)]
pub struct SummaryOrder {
    /// The last message to cover.
    pub through: usize,
    /// The room for the summary.
    pub tokens: usize,
}

/// One call to make.
#[derive(Debug)]
pub struct SummaryRequest {
    /// The system prompt.
    pub system: &'static str,
    /// The one user message.
    pub text: String,
    /// The output cap.
    pub max_output_tokens: usize,
    /// The last message that it covers, wholly or in part.
    pub through: usize,
}

/// A place in the history: a message, a passage of it, and a byte of that.
#[derive(Clone, Copy, Debug, Default)]
struct Place {
    message: usize,
    passage: usize,
    byte: usize,
}

/// A summary in the making.
#[derive(Debug)]
pub struct SummaryJob<'a> {
    history: &'a History,
    order: SummaryOrder,
    focus: Option<&'a str>,
    window: usize,
    so_far: Option<String>,
    done: Place,
    /// Where the request in flight ends, and its size.
    asked: (Place, usize),
    rejections: usize,
    overflows: usize,
}

impl<'a> SummaryJob<'a> {
    /// A job that goes on from the summary in force, for a summariser with this window.
    pub fn new(
        history: &'a History,
        order: SummaryOrder,
        focus: Option<&'a str>,
        window: Option<usize>,
    ) -> Self {
        let earlier = history.fold().and_then(|fold| fold.summary());
        let message = earlier.map_or(0, |summary| summary.through).max(history.released());
        let done = Place { message, ..Place::default() };
        Self {
            history,
            order,
            focus: focus.filter(|focus| !focus.trim().is_empty()),
            window: window.unwrap_or(DEFAULT_WINDOW),
            so_far: earlier.map(|summary| summary.text.clone()),
            done,
            asked: (done, 0),
            rejections: 0,
            overflows: 0,
        }
    }

    /// Goes on from `summary` instead, if that covers more.
    pub fn resume(&mut self, summary: &Summary) {
        if summary.through > self.done.message {
            self.done = Place { message: summary.through, ..Place::default() };
            self.so_far = Some(summary.text.clone());
        }
    }

    /// The next call, or `None` when all is covered.
    pub fn next_request(&mut self) -> Result<Option<SummaryRequest>, Rejection> {
        if self.done.message >= self.order.through {
            return Ok(None);
        }
        let earlier = self.so_far.as_deref().map(|text| {
            let intro = EARLIER.replace("{through}", &self.done.message.max(1).to_string());
            format!(
                "{intro}{}\n",
                fenced(&clip_text(&masked(text), self.window / 4, "it was longer", error_lines))
            )
        });
        let (earlier, ask) = (earlier.unwrap_or_default(), self.instruction());
        let max_output_tokens = self.output_cap();
        let frame = [SYSTEM, &earlier, &ask].map(estimate_tokens).iter().sum::<usize>() + 20;
        let room = share(self.window - max_output_tokens, INPUT_SHARE).saturating_sub(frame);
        if room < MIN_PIECE_TOKENS {
            return Err(Rejection::WindowTooSmall);
        }
        let (piece, end) = self.piece(room);
        if piece.is_empty() {
            self.done = end;
            return Ok(None);
        }
        let text = format!("{earlier}{piece}\n{ask}");
        self.asked = (end, estimate_tokens(&text) + max_output_tokens);
        let through =
            (end.message + usize::from(end.passage + end.byte > 0)).min(self.order.through);
        Ok(Some(SummaryRequest { system: SYSTEM.trim_end(), text, max_output_tokens, through }))
    }

    /// Takes the answer to the last request. A bad one is asked for again, once; then it is an error.
    pub fn answered(&mut self, reply: &Reply) -> Result<(), Rejection> {
        let earlier = self.so_far.as_ref().map(|text| Summary::new(text, self.done.message));
        let order = SummaryOrder { through: self.asked.0.message + 1, tokens: self.limit() };
        match accept_summary(reply, self.history, order, earlier.as_ref()) {
            Ok(text) => (self.so_far, self.done, self.rejections) = (Some(text), self.asked.0, 0),
            Err(why) => {
                self.rejections += 1;
                if self.rejections >= MAX_REJECTIONS {
                    return Err(why);
                }
            }
        }
        Ok(())
    }

    /// Takes an overflow of the last request; false if it is time to give up. The sizes in such
    /// errors can be made up, so the next request is smaller by a share, not by the stated excess.
    pub fn overflowed(&mut self, window: Option<usize>) -> bool {
        let named = window.filter(|window| *window < self.window);
        self.window = named.unwrap_or_else(|| share(self.asked.1.min(self.window), 0.7));
        self.overflows += 1;
        self.overflows <= MAX_OVERFLOWS
    }

    /// The summary of all that was covered so far.
    pub fn finish(self) -> Option<Summary> {
        self.so_far.map(|text| Summary::new(text, self.done.message))
    }

    fn limit(&self) -> usize {
        self.order.tokens.min(self.window / 4)
    }

    fn output_cap(&self) -> usize {
        let reasons = self.window >= REASONING_WINDOW || self.rejections > 0;
        let headroom = if reasons { REASONING_TOKENS << self.rejections } else { 0 };
        self.limit() + headroom.min(self.window / 8)
    }

    fn instruction(&self) -> String {
        instruction(self.limit() >> self.rejections, self.focus)
    }

    /// The transcript from `done` on, within `room`, and where it ends.
    fn piece(&self, room: usize) -> (String, Place) {
        let (mut piece, mut left, mut at) = (String::new(), room, self.done);
        let messages = self.history.since(at.message).iter().take(self.order.through - at.message);
        for message in messages {
            for passage in passages::passages(message).iter().skip(at.passage) {
                // The summariser may be at another provider, which has no need of the user's keys.
                let whole = masked(&passage.text);
                let rest = &whole[at.byte..];
                let space =
                    left.saturating_sub(fold_text::BLOCK_TOKENS + estimate_tokens(&passage.source));
                let size = estimate_tokens(rest);
                let fits_next_piece = size < room / 2 || left < room / 2;
                if size > space && fits_next_piece && !piece.is_empty() {
                    return (piece, at);
                }
                // Output too large for a piece keeps its ends. What people wrote is sent whole.
                let (text, is_all) = match passage.is_output {
                    true => {
                        (clip_text(rest, space, "the summary can do without", error_lines), true)
                    }
                    false => (start_within(rest, space).into(), size <= space),
                };
                let block = passage.block(at.message + 1, &text);
                left = left.saturating_sub(estimate_tokens(&block));
                piece.push_str(&block);
                if !is_all {
                    return (piece, Place { byte: at.byte + text.len(), ..at });
                }
                at = Place { passage: at.passage + 1, byte: 0, ..at };
            }
            at = Place { message: at.message + 1, ..Place::default() };
        }
        (piece, at)
    }
}

/// What asks for a summary of `tokens` at most.
pub(crate) fn instruction(tokens: usize, focus: Option<&str>) -> String {
    let words = share(tokens, WORDS_PER_TOKEN).max(20);
    let focus = focus.map(|focus| format!("\n{FOCUS}{}", fenced(focus))).unwrap_or_default();
    REQUEST.replace("{words}", &words.to_string()) + &focus
}
