//! What fills a view, in more detail than its [`Breakdown`](crate::count::Breakdown).

mod calls;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::conversation::History;
use crate::conversation::answers::calls_of;
use crate::count::breakdown::media_tokens;
use crate::ledger::files_read;
use crate::text::one_line;
use crate::wire::part::{Part, results};
use crate::wire::{Message, Role};

const LARGEST: usize = 5;
const ABOUT_BYTES: usize = 200;

/// Where a conversation's tokens went. Each list has the largest first.
#[derive(Debug)]
pub struct Inspection {
    /// The output of each tool. They add up to the breakdown's `tool_output`.
    pub tools: Vec<Tally>,
    /// The files that were read more than once.
    pub rereads: Vec<Tally>,
    /// The largest messages after the fixed part.
    pub largest: Vec<Large>,
}

/// The results that came from one tool or file.
#[derive(Debug)]
pub struct Tally {
    /// The tool's name or the file's path.
    pub name: String,
    /// How many there are.
    pub count: usize,
    /// Their text's size.
    pub tokens: usize,
}

/// One of the largest messages.
#[derive(Debug)]
pub struct Large {
    /// Its number in the history.
    pub number: usize,
    /// Who it is from.
    pub role: Role,
    /// Its size.
    pub tokens: usize,
    /// On one line, its largest piece: a call, the call behind a result, or the start of a text.
    pub about: String,
}

#[derive(Default)]
struct Tallies(BTreeMap<String, (usize, usize)>);

impl Inspection {
    /// Inspects a history that has no fold.
    pub fn of(history: &History) -> Self {
        let (mut tools, mut files, view) = (Tallies::default(), Tallies::default(), history.view());
        for (at, message) in view.iter().enumerate() {
            let calls = calls_of(message, view[..at].iter().rev());
            for (nth, tokens) in result_sizes(message).into_iter().enumerate() {
                let call = calls.get(nth).and_then(Option::as_ref).map(|(_, call)| call);
                tools.add(call.map_or("unknown", |call| &call.name), tokens);
                let read = call.map(files_read).unwrap_or_default();
                read.iter().for_each(|path| files.add(path, tokens / read.len()));
            }
        }
        let mut rereads = files.sorted();
        rereads.retain(|file| file.count > 1);
        Self { tools: tools.sorted(), rereads, largest: largest(history.since(0)) }
    }
}

impl Tallies {
    fn add(&mut self, name: &str, tokens: usize) {
        let (count, total) = self.0.entry(name.into()).or_default();
        (*count, *total) = (*count + 1, *total + tokens);
    }

    fn sorted(self) -> Vec<Tally> {
        let tally = |(name, (count, tokens))| Tally { name, count, tokens };
        let mut tallies: Vec<Tally> = self.0.into_iter().map(tally).collect();
        tallies.sort_by_key(|tally| Reverse(tally.tokens));
        tallies
    }
}

/// The size of each result in a message. The first also bears the message's wrapping.
fn result_sizes(message: &Message) -> Vec<usize> {
    if message.role() != Role::Tool {
        return Vec::new();
    }
    let parts = message.parts();
    let results = parts.iter().filter(|part| matches!(part, Part::Result(_)));
    let mut sizes = Vec::from_iter(results.map(|part| part.tokens() - media_tokens(part)));
    let rest = message.breakdown().tool_output - sizes.iter().sum::<usize>();
    match sizes.first_mut() {
        Some(size) => *size += rest,
        None => sizes.push(rest),
    }
    sizes
}

fn largest(messages: &[Message]) -> Vec<Large> {
    let mut order: Vec<usize> = (0..messages.len()).collect();
    order.sort_by_key(|at| Reverse(messages[*at].tokens()));
    let large = |at: usize| Large {
        number: at + 1,
        role: messages[at].role(),
        tokens: messages[at].tokens(),
        about: one_line(&about(&messages[at], &messages[..at]), ABOUT_BYTES),
    };
    order.into_iter().take(LARGEST).map(large).collect()
}

fn about(message: &Message, earlier: &[Message]) -> String {
    let parts = message.parts();
    let largest = (0..parts.len()).max_by_key(|at| parts[*at].tokens()).unwrap_or(0);
    match parts.get(largest) {
        Some(Part::Result(_)) => {
            let nth = results(&parts[..largest]).count();
            let call = calls_of(message, earlier.iter().rev()).swap_remove(nth);
            let call =
                call.map_or(message.text(), |(_, call)| calls::label(&call.name, &call.arguments));
            match message.shape.results.len() {
                1 => call,
                count => format!("{count} results, mostly {call}"),
            }
        }
        Some(Part::Call(call)) => calls::label(&call.name, &call.arguments_text()),
        Some(Part::Reasoning(_)) => format!("[reasoning] {}", message.text()),
        Some(Part::Opaque(_)) => format!("[provider data] {}", message.text()),
        _ => message.text(),
    }
}
