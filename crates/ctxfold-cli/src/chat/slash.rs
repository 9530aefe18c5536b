//! The commands that start with a slash.

use ctxfold::internal::readable;
use ctxfold::{Agent, Context, RecallRequest};

use crate::failure::Failure;
use crate::terminal::{print, printable, tell};

const HELP: &str = "\
/compact [FOCUS]  Compact now; FOCUS is what the summary should give most room to
/undo             Undo the last compaction
/pin [TEXT]       Keep TEXT word for word through every compaction; alone, list the pins
/unpin [N|TEXT]   Remove a pin
/recall QUERY     Search the whole conversation; /recall #N shows message N
/clear            Start again; the old messages stay in the store
/help             Show this
/quit             Leave, as Ctrl-D does
Ctrl-C stops a reply or a compaction. To send a line such as /tmp, put a space before it.";

/// The name and the argument, if `line` is a command. A path such as `/etc/hosts` is not one.
pub(super) fn parse(line: &str) -> Option<(&str, &str)> {
    let rest = line.strip_prefix('/')?;
    let (name, argument) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_word.then(|| (name, argument.trim()))
}

pub(super) async fn run(agent: &mut Agent, name: &str, argument: &str) -> Result<(), Failure> {
    let context = agent.context_mut();
    match (name, argument) {
        ("compact", focus) => {
            agent.compact_context(Some(focus)).await?;
        }
        ("undo", "") => tell(match context.undo_compaction().await? {
            true => "Undid the last compaction.",
            false => "There is no compaction to undo.",
        }),
        ("pin", "") if context.pinned().is_empty() => tell("Nothing is pinned."),
        ("pin", "") => {
            let line = |(pin, number)| format!("{number}. {pin}\n");
            print(&printable(&context.pinned().iter().zip(1..).map(line).collect::<String>()))?;
        }
        ("pin", text) => {
            context.pin(text).await?;
            tell("Pinned.");
        }
        ("unpin", which) => unpin(context, which).await?,
        ("recall", query) => recall(context, query).await?,
        ("clear", "") => {
            let had_messages = !context.is_empty();
            context.clear().await?;
            tell(match had_messages {
                true => "Cleared. `ctxfold store list` shows where the old messages are kept.",
                false => "Cleared.",
            });
        }
        ("help", _) => tell(HELP),
        ("undo" | "clear" | "quit" | "exit", _) => {
            return Err(Failure::Failed(format!("/{name} takes nothing after it")));
        }
        _ => return Err(Failure::Failed(format!("there is no command /{name}: see /help"))),
    }
    Ok(())
}

async fn unpin(context: &mut Context, which: &str) -> Result<(), Failure> {
    let pins = context.pinned();
    let numbered = which.parse::<usize>().ok().and_then(|number| pins.get(number.checked_sub(1)?));
    let named = || pins.iter().find(|pin| *pin == which || which.is_empty() && pins.len() == 1);
    let Some(pin) = numbered.or_else(named).cloned() else {
        return Err(Failure::Failed(match pins.len() {
            0 => "nothing is pinned".into(),
            _ => "give a pin's number or its text: /pin lists them".into(),
        }));
    };
    context.unpin(&pin).await?;
    tell(format_args!("Unpinned: {pin}"));
    Ok(())
}

async fn recall(context: &Context, query: &str) -> Result<(), Failure> {
    let text = match query.strip_prefix('#').and_then(|number| number.parse().ok()) {
        Some(number) => readable(&context.recall().message(number).await?) + "\n",
        None => context.recall().answer(&RecallRequest::search(query)).await?,
    };
    print(&printable(&text))
}
