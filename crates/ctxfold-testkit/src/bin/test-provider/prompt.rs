//! What a request shows of the task. The model keeps no state, so this is all that it knows.

use ctxfold_testkit::{Api, Received, texts};
use serde_json::json;

use crate::tools::Tools;

/// Each step prints this and its number.
pub(crate) const FINISHED: &str = "finished step ";
/// The model's summaries start with this.
pub(crate) const GOAL: &str = "Goal: read the gauges";
const FOLD: &str = "[ctxfold: compacted context]";
const SUMMARY_REQUEST: &str = "Write the hand-over note now";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Step,
    /// ctxfold asks for a summary.
    Summary,
    /// The agent asks for one, to compact its history itself.
    OwnCompaction,
    /// It has nothing to do with the task, like a request for a title.
    Other,
}

pub(crate) struct Prompt<'a> {
    pub(crate) tools: Tools<'a>,
    /// Each message's text.
    pub(crate) messages: Vec<String>,
}

impl<'a> Prompt<'a> {
    pub(crate) fn read(request: &'a Received) -> Self {
        let api = request.api.unwrap_or(Api::Chat);
        let text = |message| texts(api, &json!({api.messages_key(): [message]})).join("\n");
        let messages = api.messages(&request.body).iter().map(text).collect();
        Self { tools: Tools::of(api, &request.body), messages }
    }

    pub(crate) fn purpose(&self) -> Purpose {
        let newest = self.newest();
        // A message that holds a summary may speak of it too.
        let asks_for_summary =
            newest.contains("summary") && !newest.contains(FOLD) && !newest.contains(GOAL);
        match (self.finished() > 0, self.tools.has_shell()) {
            _ if newest.contains(SUMMARY_REQUEST) => Purpose::Summary,
            (true, false) => Purpose::OwnCompaction,
            (true, true) if asks_for_summary => Purpose::OwnCompaction,
            (_, true) => Purpose::Step,
            (false, false) => Purpose::Other,
        }
    }

    pub(crate) fn newest(&self) -> &str {
        self.messages.last().map_or("", String::as_str)
    }

    /// The latest step whose output is in sight.
    pub(crate) fn finished(&self) -> usize {
        let numbers = self.messages.iter().flat_map(|text| numbers_after(text, FINISHED));
        numbers.max().unwrap_or(0)
    }

    pub(crate) fn fold(&self) -> Option<&str> {
        self.messages.iter().find_map(|text| Some(&text[text.find(FOLD)?..]))
    }

    pub(crate) fn handle(&self) -> Option<&str> {
        self.in_fold_header("(handle ", ')')
    }

    /// The tool that the fold tells the model to use.
    pub(crate) fn recall_tool(&self) -> Option<&str> {
        self.in_fold_header("`", '`')
    }

    fn in_fold_header(&self, start: &str, end: char) -> Option<&str> {
        let (_, rest) = self.fold()?.lines().next()?.split_once(start)?;
        Some(rest.split_once(end)?.0)
    }
}

pub(crate) fn numbers_after<'a>(text: &'a str, lead: &'a str) -> impl Iterator<Item = usize> + 'a {
    let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    text.split(lead).skip(1).filter_map(number)
}
