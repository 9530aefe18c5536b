//! What fills a view, in more detail than its [`Breakdown`](crate::count::Breakdown).

mod calls;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use crate::conversation::History;
use crate::count::breakdown::media_tokens;
use crate::ledger::files_read;
use crate::text::one_line;
use crate::wire::part::Part;
use crate::wire::{Message, Role, ToolCall};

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

/// The latest call with each id, since some agents use an id again.
#[derive(Default)]
struct Calls(HashMap<String, ToolCall>);

impl Inspection {
    /// Inspects a history that has no fold.
    pub fn of(history: &History) -> Self {
        let (mut tools, mut files, mut made) = <(Tallies, Tallies, Calls)>::default();
        for message in history.view() {
            made.note(&message);
            for (id, tokens) in results(&message) {
                let call = made.0.get(&id);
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

impl Calls {
    fn note(&mut self, message: &Message) {
        self.0.extend(message.tool_calls().into_iter().map(|call| (call.id.clone(), call)));
    }
}

/// The id and size of each result in a message. The first also bears the message's wrapping.
fn results(message: &Message) -> Vec<(String, usize)> {
    if message.role() != Role::Tool {
        return Vec::new();
    }
    let sized = |part: &Part| match part {
        Part::Result(result) => Some((result.id.to_string(), part.tokens() - media_tokens(part))),
        _ => None,
    };
    let mut results: Vec<_> = message.parts().iter().filter_map(sized).collect();
    let rest =
        message.breakdown().tool_output - results.iter().map(|(_, size)| size).sum::<usize>();
    match results.first_mut() {
        Some((_, size)) => *size += rest,
        None => results.push((String::new(), rest)),
    }
    results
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
    match parts.iter().max_by_key(|part| part.tokens()) {
        Some(Part::Result(result)) => {
            let mut made = earlier.iter().rev().flat_map(Message::tool_calls);
            let call = made.find(|call| call.id == result.id);
            let call =
                call.map_or(message.text(), |call| calls::label(&call.name, &call.arguments));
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
