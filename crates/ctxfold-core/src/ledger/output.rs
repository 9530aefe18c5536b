//! A tool's output with its agent's wrapping taken off, and how the call ended.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::action::Action;
use crate::json::{self, Node, Object};
use crate::text::notable_lines::{error_lines, pattern, reported_errors};
use crate::text::{head, one_line};

const VERDICT_BYTES: usize = 140;
const ERROR_LINE_BYTES: usize = 240;
/// A record of JSON up to this long stays on one line.
const RECORD_BYTES: usize = 160;

static EXIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:return[ _]?code|exit[ _]?(?:code|status)|exited with(?: code| status)?)\W{1,3}?(-?\d{1,3})\b",
    )
});
static OPENS_WITH_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^\s*(?:<\w*error>|(?:<\w+>)?\s*(?:error|failed|exception)(?::| [a-z]))")
});
/// The words stand alone, so that a path such as `src/error.rs` is not taken for one.
static MENTIONS_FAILURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:^|\s)(?:failed|error)(?:[:,\s]|\.?$)"));
static DENIES_FAILURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:no|0|without) (?:failed|error)|success"));
static CANNOT_READ: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)no such file|not found|not exist|denied|is a directory|failed to|too large",
        r"|(?:cannot|can't|could not|unable to) (?:open|read|access)",
    ))
});
static RUNNING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)^(?:<\w+>)?(?:the )?(?:process|command|script|task|job) (?:is |was )?",
        r"(?:still running|running with \w+ id|(?:running|started|moved) (?:in|to) (?:the )?background)",
    ))
});
static TALLY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b\d+ (?:passed|failed|passing|failing|errors?)\b|^(?:ok|pass|fail|failed)\b|test result:",
    )
});
static SHORTENED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)elided|truncated|omitted|too long"));

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;?]*[A-Za-z]"));

pub(super) struct Output {
    pub(super) body: String,
    /// Whether the body is JSON, written with a line for each record.
    pub(super) is_records: bool,
    exit: Option<i32>,
    pub(super) failed: bool,
    /// Whether the agent reported an error and no status, as for a call that was not allowed.
    pub(super) refused: bool,
    pub(super) is_running: bool,
}

impl Output {
    pub(super) fn read(text: &str, flagged: bool, action: &Action) -> Self {
        let is_json = text.starts_with(['{', '[']) && json::too_deep(text).is_none();
        let json = is_json.then(|| Node::parse(text).ok()).flatten();
        let fields = json.and_then(Node::object).unwrap_or_default();
        let unwrapped = from_envelope(&fields);
        let is_records = unwrapped.is_none() && json.is_some() && action.shown.is_none();
        let shows_file = action.shown.is_some() || action.looks_only && !action.read.is_empty();
        let mut is_running = false;
        let (body, exit) = match (unwrapped, json) {
            (Some(unwrapped), _) => unwrapped,
            (None, Some(json)) if is_records => (records(json), None),
            (None, _) => {
                let (header, body) = split_header(text);
                let status =
                    if header.is_empty() && !shows_file { first_line(body) } else { header };
                is_running = RUNNING.is_match(status.as_bytes());
                let body = if body.trim().is_empty() && !action.is_command { header } else { body };
                let (body, exit) = match exit_code(header) {
                    _ if is_running => (body, None),
                    None if action.is_command => match split_status(body) {
                        (rest, Some(1..)) if shows_file && !flagged && is_content(rest) => {
                            (body, None)
                        }
                        split => split,
                    },
                    exit => (body, exit),
                };
                (body.to_owned(), exit)
            }
        };
        let says_error = OPENS_WITH_ERROR.is_match(head(text, 80).as_bytes())
            || fields.get("error").is_some_and(|error| !["false", "\"\""].contains(&error.raw()));
        let body = without_colour(body);
        let says_error = if shows_file {
            let is_message = !action.is_command
                && first_line(text).contains(':')
                && text.lines().nth(2).is_none();
            says_error && (text.starts_with('<') || is_message || !is_content(text))
        } else {
            let only_edits = action.is_atomic
                && !action.changes.is_empty()
                && (action.is_alone || !action.is_command);
            let line = head(first_line(&body), VERDICT_BYTES).as_bytes();
            let is_rejected = MENTIONS_FAILURE.is_match(line) && !DENIES_FAILURE.is_match(line);
            says_error || only_edits && is_rejected
        };
        let failed = flagged || exit.map_or(says_error, |exit| exit != 0);
        Self { body, is_records, exit, failed, refused: flagged && exit.is_none(), is_running }
    }

    /// Whether the agent cut something out, after which line numbers cannot be counted.
    pub(super) fn is_shortened(text: &str) -> bool {
        SHORTENED.is_match(text.as_bytes())
    }

    /// The lines that say what went wrong: the first, and the last few.
    pub(super) fn errors(&self, action: &Action) -> Vec<String> {
        let mut lines = match (self.failed, action.looks_only) {
            (true, _) => error_lines(&self.body),
            (false, false) if action.is_command => reported_errors(&self.body),
            (false, _) => Vec::new(),
        };
        lines.dedup();
        lines.retain(|line| !line.starts_with("Traceback") && !line.starts_with("====="));
        if lines.is_empty() && self.failed && !(action.looks_only && action.is_command) {
            lines.extend(self.last_line());
        }
        // A traceback's last frame says where its exception came from.
        let at = |line: &str| line.as_ptr().addr();
        let frame = self.body.lines().rfind(|line| line.trim_start().starts_with("File \""));
        let after_frame =
            frame.and_then(|frame| lines.iter().position(|line| at(line) > at(frame)));
        if let Some((frame, place)) = frame.zip(after_frame) {
            lines.insert(place, frame);
        }
        if lines.len() > 5 {
            lines.drain(2..lines.len() - 3);
        }
        lines.into_iter().map(|line| one_line(line, ERROR_LINE_BYTES)).collect()
    }

    /// How the call ended, in a few words.
    pub(super) fn outcome(&self, action: &Action, errors: &[String]) -> String {
        let status = match self.exit {
            Some(exit) if action.is_command || self.failed => format!("exit {exit}"),
            _ if self.failed => "failed".into(),
            _ if self.is_running => "still running".into(),
            _ if errors.is_empty() => "ok".into(),
            _ => "ran".into(),
        };
        let is_brief = self.body.trim().len() <= VERDICT_BYTES;
        let tally = || self.body.lines().rev().take(6).find(|line| TALLY.is_match(line.as_bytes()));
        let verdict = match errors.last() {
            Some(error) => Some(error.as_str()),
            None if !action.changes.is_empty() && !action.is_command => None,
            None if is_brief => Some(self.body.trim()),
            None if action.is_command && !action.looks_only => tally().or_else(|| self.last_line()),
            None => None,
        };
        match verdict.filter(|verdict| !verdict.is_empty()) {
            Some(verdict) => {
                format!("{status}: {}", one_line(verdict.trim_matches(['=', ' ']), VERDICT_BYTES))
            }
            None => status,
        }
    }

    fn last_line(&self) -> Option<&str> {
        self.body
            .lines()
            .rfind(|line| line.contains(char::is_alphanumeric) && !line.starts_with("</"))
    }
}

fn first_line(text: &str) -> &str {
    head(text.trim_start().lines().next().unwrap_or(""), 600)
}

/// Whether a call that shows a file gave that file, and not the reason why it could not.
fn is_content(text: &str) -> bool {
    let last = text.trim_end().lines().next_back().unwrap_or("");
    !last.is_empty()
        && ![first_line(text), last].iter().any(|line| CANNOT_READ.is_match(line.as_bytes()))
}

/// Without a header, only a command's own first or last line can give its status.
fn split_status(text: &str) -> (&str, Option<i32>) {
    let (first, after) = text.split_once('\n').unwrap_or((text, ""));
    let (before, last) = text.rsplit_once('\n').unwrap_or(("", text));
    let status = |line: &str, rest| {
        Some((if line.len() < 40 { rest } else { text }, Some(exit_code(line)?)))
    };
    status(first, after).or_else(|| status(last, before)).unwrap_or((text, None))
}

fn without_colour(text: String) -> String {
    if !text.contains('\x1b') {
        return text;
    }
    String::from_utf8_lossy(&COLOUR.replace_all(text.as_bytes(), &b""[..])).into_owned()
}

fn exit_code(text: &str) -> Option<i32> {
    let found = EXIT.captures(head(text, 600).as_bytes())?;
    std::str::from_utf8(&found[1]).ok()?.parse().ok()
}

/// JSON that wraps a program's output and status.
fn from_envelope(fields: &Object) -> Option<(String, Option<i32>)> {
    let output = fields.string("output").or_else(|| fields.string("stdout"))?;
    let status = fields.fields().filter(|(_, value)| !value.is_string());
    let exit =
        status.into_iter().find_map(|(key, value)| exit_code(&format!("{key}:{}", value.raw())));
    let errors = fields.string("stderr").map(|text| format!("\n{text}")).unwrap_or_default();
    Some((format!("{output}{errors}"), exit))
}

/// Agents put status lines or a tagged note before the output, and tags or reminders after it.
fn split_header(text: &str) -> (&str, &str) {
    let mut at = 0;
    let mut start = text.split_inclusive('\n').take(8).find_map(|line| {
        at += line.len();
        matches!(line.trim(), "<output>" | "Output:" | "<stdout>").then_some(at)
    });
    for tag in ["system", "returncode"] {
        if start.is_none() && text.starts_with(&format!("<{tag}>")) {
            start = text.find(&format!("</{tag}>")).map(|at| at + tag.len() + 3);
            start = start.map(|at| at + usize::from(text[at..].starts_with('\n')));
        }
    }
    let (header, body) = text.split_at(start.unwrap_or(0));
    let body = body.rsplit_once("\n<system-reminder>").map_or(body, |(body, _)| body).trim_end();
    let body = body.strip_suffix("</output>").or(body.strip_suffix("</stdout>")).unwrap_or(body);
    (header.trim_start_matches("<system>").trim_end().trim_end_matches("</system>"), body)
}

/// JSON with a line for each record, so that an id stays beside its other fields.
fn records(json: Node) -> String {
    let mut lines = String::new();
    write_record("", json, &mut lines);
    lines
}

fn write_record(key: &str, node: Node, lines: &mut String) {
    let plain = |node: Node| {
        node.string().map_or_else(|| node.compact().replace('"', "").replace(',', ", "), Into::into)
    };
    let prefix = if key.is_empty() { String::new() } else { format!("{key}: ") };
    if node.raw().len() <= RECORD_BYTES || !(node.is_array() || node.is_object()) {
        lines.extend([&prefix, &plain(node), "\n"]);
    } else if let Some(fields) = node.object() {
        let (small, large): (Vec<_>, Vec<_>) =
            fields.fields().partition(|(_, value)| value.raw().len() <= 80);
        let pairs: Vec<String> =
            small.iter().map(|(key, value)| format!("{key}:{}", plain(*value))).collect();
        pairs.chunks(8).for_each(|pairs| lines.extend([&prefix, &pairs.join(", "), "\n"]));
        large.into_iter().for_each(|(key, value)| write_record(key, value, lines));
    } else {
        node.items().into_iter().for_each(|item| write_record(key, item, lines));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(output: &str) -> String {
        let action = Action::of_command("make test", None);
        let output = Output::read(output, false, &action);
        output.outcome(&action, &output.errors(&action))
    }

    #[test]
    fn a_status_is_found_in_any_wrapping() {
        let wrapped = [
            "<returncode>2</returncode>\n<output>\nKeyError: 'x'\n</output>",
            "Wall time: 1s\nProcess exited with code 2\nOutput:\nKeyError: 'x'\n",
            "<system>ERROR: Command failed with exit code: 2.</system>\nKeyError: 'x'",
            "Exit code 2\nKeyError: 'x'",
            r#"{"output":"KeyError: 'x'","metadata":{"exit_code":2}}"#,
        ];
        for output in wrapped {
            assert_eq!(outcome(output), "exit 2: KeyError: 'x'", "{output}");
        }
    }

    #[test]
    fn a_failure_behind_a_pipe_is_still_seen() {
        let output = "<returncode>0</returncode>\n<output>\nFAILED (errors=1)\n</output>";
        assert_eq!(outcome(output), "exit 0: FAILED (errors=1)");
    }
}
