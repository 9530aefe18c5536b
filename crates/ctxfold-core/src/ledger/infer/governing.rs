//! What governs the work although it is not in a message of the user's: their answer to a tool, a plan,
//! or instructions that a tool loaded. The patterns are the frames that agents put around such text.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::action::{Action, find};
use super::output::{Outcome, Output};
use crate::json::Node;
use crate::ledger::observe::record::split_number;
use crate::ledger::observe::words::Speaker;
use crate::text::notable_lines::pattern;
use crate::text::{head, tags};

const INSTRUCTION_FILES: [&str; 7] = [
    "AGENTS.md",
    "CLAUDE.md",
    "GEMINI.md",
    "SKILL.md",
    ".cursorrules",
    ".clinerules",
    "copilot-instructions.md",
];
/// A shorter result only says that a skill was started, or a plan was taken.
const MIN_DOCUMENT_BYTES: usize = 60;

/// Tools whose result is the user's answer. A server's `ask_question` may ask anything, so it is none.
static ASKS_USER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:^|__|\.)(?:ask_?(?:the_?)?(?:user|human|followup|clarif[a-z]+)(?:_?questions?)?",
        r"|(?:request|get)_?(?:user|human)_?input)$",
        r"|^(?:ask_?)?questions?$",
    ))
});
static FEEDBACK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?is)^\s*(?:error: )?(?:the )?user\b.{0,400}?",
        r"(?:<(?:feedback|answer|user_message)>(.*)</(?:feedback|answer|user_message)>|(?:said|feedback):(.*))",
        r"|^<system>[^\n<]{0,80}rejected by the user\.[^\n<]{0,40}feedback:(.*?)</system>",
        r#"|^\{\s*"status":\s*"(?:denied|approved)".{0,200}?"feedback":\s*"(.*)"\s*\}"#,
        r"|^\s*<(?:feedback|answer|user_message)>(.*)</(?:feedback|answer|user_message)>",
    ))
});
static TYPED_MEANWHILE: LazyLock<Regex> = LazyLock::new(|| {
    let lead = r"the user (?:has )?(?:sent|typed|wrote)[^\n:]{0,80}:";
    pattern(&format!(r"(?is)^<[\w-]+>\s*{lead}(.*)</[\w-]+>$|^\s*{lead}(.*)"))
});

/// The governing texts of a call and its `result`.
pub(crate) fn in_call(
    name: &str,
    arguments: &str,
    action: &Action,
    output: &Output,
    result: &str,
) -> Vec<(Speaker, String)> {
    let tool = name.to_ascii_lowercase();
    let has_failed = output.outcome.may_be_failure();
    let mut found = Vec::new();

    let plan = || find(&Node::if_shallow(arguments)?.object()?, |key| key == "plan");
    if let Some(plan) = tool.contains("plan").then(plan).flatten() {
        found.push((Speaker::Plan, plan));
    } else if tool.contains("exit") && tool.contains("plan") && !has_failed {
        found.push((Speaker::Plan, output.body.clone()));
    }
    let reads =
        |file: &&str| action.read.iter().any(|(path, _)| path.rsplit('/').next() == Some(file));
    if !has_failed && (starts_skill(name) || INSTRUCTION_FILES.iter().any(reads)) {
        let lines = output.body.lines().map(|line| match split_number(line) {
            Some((_, text)) if line.contains(['\t', '→']) => text,
            _ => line,
        });
        found.push((Speaker::Instructions, Vec::from_iter(lines).join("\n")));
    }
    found.retain(|(_, text)| text.len() >= MIN_DOCUMENT_BYTES);

    // A file or a page can imitate an agent's frame. It cannot flag its own call as refused, nor write
    // the result of an edit or of a tool that talks to the user.
    let is_agents_own = output.outcome == Outcome::Failed
        || !action.is_command && !action.changes.is_empty()
        || ["attempt_completion", "exitplanmode", "exit_plan_mode"].contains(&tool.as_str());
    let speaker = if is_agents_own { Speaker::Answer } else { Speaker::Unsure };
    let result = result
        .split_once("] Result:")
        .filter(|_| result.starts_with('['))
        .map_or(result, |(_, rest)| rest);
    let (own, notes) = tags::split_notes(result.trim_start());
    let loaded = notes.iter().filter(|note| loads_instructions(note));
    found.extend(loaded.map(|note| (Speaker::Instructions, (*note).to_owned())));
    if ASKS_USER.is_match(name.as_bytes()) && !has_failed {
        found.push((Speaker::Answer, own.to_owned()));
    } else {
        let feedback =
            [own, result].into_iter().find_map(|text| captured(&FEEDBACK, head(text, 64 << 10)));
        found.extend(feedback.map(|words| (speaker, words.into())));
    }
    let typed = notes.into_iter().filter_map(typed_meanwhile);
    found.extend(typed.map(|words| (speaker, words.to_owned())));
    found
}

/// Whether an agent's note passes on a skill, or a file of instructions.
pub(crate) fn loads_instructions(note: &str) -> bool {
    let start = head(note, 400);
    let is_file = ["Contents of ", "Instructions from"].iter().any(|lead| start.contains(lead))
        && INSTRUCTION_FILES.iter().any(|file| start.contains(file));
    is_file || start.trim_start().starts_with(tags::SKILL_START)
}

/// Whether a result is too short to be more than word that something was started.
pub(crate) fn is_receipt(result: &str) -> bool {
    result.len() < 2 * MIN_DOCUMENT_BYTES && !result.trim().contains('\n')
}

/// Whether a tool with this name starts a skill, whose text may follow its result.
pub(crate) fn starts_skill(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("skill")
}

/// The user's words in an agent's note that passes on what they typed during a turn.
pub(crate) fn typed_meanwhile(note: &str) -> Option<&str> {
    captured(&TYPED_MEANWHILE, note)
}

/// What the assistant tells the user, or itself, in a call's arguments.
pub(crate) fn said_in(name: &str, arguments: &str) -> Option<String> {
    let fields = Node::if_shallow(arguments)?.object()?;
    let is_question = |key: &str| ["question", "prompt", "message", "text"].contains(&key);
    if ASKS_USER.is_match(name.as_bytes()) {
        let nested = fields.items("questions").into_iter().filter_map(Node::object);
        let questions =
            nested.filter_map(|one| find(&one, is_question)).chain(find(&fields, is_question));
        return Some(Vec::from_iter(questions).join("\n"));
    }
    find(&fields, |key| key == "thought" || key == "result" && name == "attempt_completion")
}

/// Whether a call hands a task to another agent, whose report is its result.
pub(crate) fn asks_an_agent(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["task", "new_task", "delegate"].contains(&name.as_str()) || name.ends_with("agent")
}

fn captured<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    pattern.is_match(text.as_bytes()).then_some(())?;
    let range = pattern.captures(text.as_bytes())?.iter().skip(1).flatten().next()?.range();
    text.get(range).map(str::trim).filter(|words| !words.is_empty())
}
