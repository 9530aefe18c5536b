//! One conversation of a ShareGPT data set: `{from, value}` turns, with LLaMA-Factory's roles for
//! tools. Calls have no ids, so results are paired with them by order.

use super::builder::{Block, Builder};
use super::file::{File, keyword, objects};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::unknown::{ADVICE, not_known};
use crate::conversation::text_calls::marked_call;
use crate::error::Error;
use crate::json::{Node, Object};
use crate::text::shorten;

#[derive(Debug)]
pub(super) struct ShareGpt;

impl LogFormat for ShareGpt {
    fn name(&self) -> &'static str {
        "sharegpt"
    }

    fn title(&self) -> &'static str {
        "ShareGPT"
    }

    fn owns(&self, File { head, .. }: &File) -> bool {
        let is_turn = |turn: &Object| turn.get("from").is_some() && turn.get("value").is_some();
        let first = head.items("conversations").first().and_then(|turn| turn.object());
        is_turn(first.as_ref().unwrap_or(head))
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        if let [_, second, ..] = file.records[..]
            && file.head.get("conversations").is_some()
        {
            let cause = "this ShareGPT file has several conversations: give one at a time";
            return Err(file.error(second, cause));
        }
        let mut settings = Settings::default();
        settings.add_instructions(&file.head.string("system").unwrap_or_default());
        let tools = file.head.get("tools").map(Node::text).unwrap_or_default();
        let tools = Node::if_shallow(&tools).map(Node::items).unwrap_or_default();
        tools.into_iter().for_each(|tool| settings.add_function(tool));

        let (turns, mut open) = (file.list("conversations")?, Vec::new());
        let all = file.build(&turns, 0..turns.len(), |builder, turn| {
            let value = turn.get("value").map(Node::text).unwrap_or_default();
            match &*keyword(turn, "from") {
                "system" => settings.add_instructions(&value),
                "human" | "user" => builder.user(Block::text(&value)),
                "gpt" | "assistant" | "chatgpt" | "bard" | "bing" => {
                    if let Some(at) = marked_call(&value) {
                        return Err(format!(
                            "this ShareGPT turn has a call in its text, {:?}, instead of in a \
                             \"function_call\" turn. {ADVICE}",
                            shorten(&value[at..], 40)
                        ));
                    }
                    builder.reply(Block::text(&value), None, None);
                }
                "function_call" => open = add_calls(builder, &value)?,
                "observation" => add_results(builder, &value, std::mem::take(&mut open)),
                other => return Err(not_known("ShareGPT", "role", other)),
            }
            Ok(())
        })?;
        Ok(Contents::of_all(all, settings))
    }
}

/// `value` holds one call or a list of them. Gives the ids that it made up.
fn add_calls(builder: &mut Builder, value: &str) -> Result<Vec<String>, String> {
    const WRONG: &str = "a ShareGPT function_call must be JSON with a \"name\"";
    let json = Node::if_shallow(value.trim()).ok_or(WRONG)?;
    let (mut ids, mut blocks) = (Vec::new(), Vec::new());
    for call in objects(&if json.is_array() { json.items() } else { vec![json] }) {
        let id = format!("call_{}_{}", builder.record + 1, ids.len() + 1);
        blocks.push(Block::call(&id, &call.string("name").ok_or(WRONG)?, call.get("arguments")));
        ids.push(id);
    }
    builder.reply(blocks, None, None);
    Ok(ids)
}

/// Several calls are answered by a list with an item for each, or else by one text for all.
fn add_results(builder: &mut Builder, value: &str, open: Vec<String>) {
    let items = Node::if_shallow(value.trim()).map(Node::items).unwrap_or_default();
    match &open[..] {
        [only] => builder.result(only, Block::text(value), false),
        _ if !open.is_empty() && items.len() == open.len() => {
            open.iter()
                .zip(items)
                .for_each(|(id, item)| builder.result(id, Block::output(item), false));
        }
        _ => {
            open.iter().for_each(|id| builder.shared_result(id));
            builder.user(Block::note(value));
        }
    }
}
