//! Kept messages that refer to folded ones. The client does not know of the fold, so it may answer a
//! read with "unchanged", or keep a citation, when what those point at is no longer in view.

use crate::conversation::History;
use crate::conversation::answers::calls_of;
use crate::json::{Node, quote, splice};
use crate::wire::gist::output_of;
use crate::wire::part::{Outcome, Part, results};
use crate::wire::tool::is_stub;
use crate::wire::{Message, ToolCall};

/// The arguments that name what a call reads.
const SUBJECT_KEYS: [&str; 3] = ["path", "file", "url"];
const MAX_READ_BYTES: usize = 400;

impl History {
    /// The messages from `cut` on, made to stand without the first `folded`. Only those before
    /// `made_at` can cite a folded message.
    pub(crate) fn tail(&self, cut: usize, folded: usize, made_at: usize) -> Vec<Message> {
        let (kept, mut restored) = (self.since(cut), Vec::new());
        let mended = |(message, position): (&Message, usize)| match () {
            () if folded == 0 => message.clone(),
            () if message.shape.has_stub => self.with_originals(position, folded, &mut restored),
            () if message.ties().cites && position < made_at => {
                self.format().wire().without_lost_citations(message, &kept[..made_at - cut])
            }
            () => message.clone(),
        };
        kept.iter().zip(cut..).map(mended).collect()
    }

    /// The message at `position`, with the result that each of its stubs points at, if that is folded
    /// and not among those that are `restored` already.
    fn with_originals(
        &self,
        position: usize,
        folded: usize,
        restored: &mut Vec<(usize, String)>,
    ) -> Message {
        let (earlier, message) = (self.before(position), &self.since(position)[0]);
        let mut edits = Vec::new();
        let parts = message.parts();
        for (stub, asked) in results(&parts).zip(calls_of(message, earlier.iter().rev())) {
            let ([Part::Text(own)], true) = (&stub.content[..], is_stub(stub)) else { continue };
            let Some((back, asked)) = asked else { continue };
            let Some((at, text)) = original(stub, &asked, earlier.len() - 1 - back, earlier) else {
                continue;
            };
            let source = (self.released() + at + 1, text);
            if source.0 <= folded && !restored.contains(&source) {
                let (number, text) = &source;
                let intro = format!(
                    "[ctxfold: the earlier result, message {number}, was compacted. It said:]"
                );
                let whole = format!("{}\n\n{intro}\n{text}", own.text());
                edits.push((own.span_in(message.json()), quote(&whole)));
                restored.push(source);
            }
        }
        match edits.is_empty() {
            true => message.clone(),
            false => Message::built(message.format(), splice(message.json(), edits)),
        }
    }
}

/// The latest full result of the call `asked`, which `stub` answers, with its position in `earlier`. Failing
/// that, it is the result of a call to the same tool about the same file.
fn original(
    stub: &Outcome,
    asked: &ToolCall,
    asked_at: usize,
    earlier: &[Message],
) -> Option<(usize, String)> {
    let calls = |end: usize| {
        let numbered = earlier[..end].iter().enumerate().rev();
        numbered
            .flat_map(|(at, message)| message.tool_calls().into_iter().map(move |call| (at, call)))
    };
    // A call with long arguments writes, and its result is about that call alone.
    let about = subject(asked).filter(|_| asked.arguments.len() <= MAX_READ_BYTES);
    let mut similar = None;
    for (at, call) in calls(asked_at) {
        let is_same = (&call.name, &call.arguments) == (&asked.name, &asked.arguments);
        let is_about_it =
            is_same || about.as_ref().is_some_and(|about| call.arguments.contains(about));
        if is_about_it && call.name != asked.name {
            // Another tool may have changed the file, so that what came before is not what is unchanged.
            break;
        }
        let is_fuller = |(_, text): &(usize, String)| text.len() > output_of(&stub.text()).len();
        match is_about_it.then(|| full_result(&call, earlier, at)).flatten().filter(is_fuller) {
            Some(found) if is_same => return Some(found),
            found => similar = similar.or(found.filter(|_| subject(&call) == about)),
        }
    }
    similar
}

fn full_result(call: &ToolCall, messages: &[Message], asked_at: usize) -> Option<(usize, String)> {
    let key = messages[asked_at].format().call_key(&call.id);
    let at = (asked_at..messages.len()).find(|at| messages[*at].shape.results.contains(&key))?;
    let (parts, calls) =
        (messages[at].parts(), calls_of(&messages[at], messages[..at].iter().rev()));
    let is_it =
        |asked: &Option<(usize, ToolCall)>| asked.as_ref().is_some_and(|(_, own)| own == call);
    let (result, _) = results(&parts)
        .zip(calls)
        .find(|(result, asked)| is_it(asked) && !result.failed && !is_stub(result))?;
    Some((at, result.text().into_owned()))
}

fn subject(call: &ToolCall) -> Option<String> {
    let arguments = Node::parse(&call.arguments).ok()?.object()?;
    let names_it = |key: &str| SUBJECT_KEYS.iter().any(|word| key.to_lowercase().contains(word));
    arguments.fields().find(|(key, _)| names_it(key)).map(|(_, value)| value.text().into_owned())
}
