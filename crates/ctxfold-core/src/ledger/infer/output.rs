//! A tool's output with its agent's wrapping taken off, how the call ended, and the lines that say so.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::action::Action;
use super::json_lines;
use crate::json::{Node, Object};
use crate::text::notable_lines::{error_lines, pattern, reported_errors};
use crate::text::{head, secrets, whole_words};

/// An output up to this long is quoted whole.
const BRIEF_BYTES: usize = 200;
const BRIEF_LINES: usize = 3;
/// The record that a side effect gives back says what was booked or charged, so more of it is kept.
const RECEIPT_LINES: usize = 8;
const ANSWER_BYTES: usize = 120;
const ERROR_LINE_BYTES: usize = 240;
/// A tool says how a call ended within this much of its first line.
const VERDICT_BYTES: usize = 300;

static EXIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:return[ _]?code|exit[ _]?(?:code|status)|exited with(?: code| status)?)\W{1,3}?(-?\d{1,3})\b",
    )
});
static OPENS_WITH_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^\s*(?:<\w*error>|(?:<\w+>)?\s*(?:error|failed|exception)(?::| [a-z])",
        r"|(?:the )?user (?:doesn't|does not|denied|rejected|declined|refused|said)|permission (?:to|for))",
    ))
});
/// The words stand alone, so that a path such as `src/error.rs` is not taken for one.
static DENIES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:^|\s)(?:no|not|nothing|never|\w+n't|cannot|unable|failed|error|denied|rejected|unchanged",
        r"|must|would|will|if|before|but|invalid|0)(?:[:,\s]|\.?$)",
    ))
});
static CONFIRMS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:^|[\s>])(?:success(?:ful|fully)?|updated|created|edited|applied|written|wrote|saved|replaced",
        r"|overwritten|appended|deleted|removed|done|ok)(?:[:,.!\s<]|$)|\bsuccess:true\b",
    ))
});
static CANNOT_READ: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)no such file|not found|not exist|denied|is a directory|failed to|too large|exceeds",
        r"|(?:cannot|can't|could not|unable to) (?:open|read|access)",
    ))
});
static RUNNING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)^(?:<\w+>)?(?:the )?(?:process|command|script|task|job) (?:is |was )?",
        r"(?:still running|running with \w+ id|(?:running|started|moved) (?:in|to) (?:the )?background)",
        r"|^async agent launched",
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

/// How a call ended. Only what its agent says counts, since a program can print anything.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Outcome {
    #[default]
    Unknown,
    /// Unknown too, but its output reads like a failure. That is quoted, and never stated.
    Suspect,
    Exited(i32),
    /// A tool that changes files said that it did.
    Confirmed,
    /// It was flagged as an error and has no status, as a call that was not allowed.
    Failed,
    Running,
    Unanswered,
}

impl Outcome {
    pub(crate) fn may_be_failure(self) -> bool {
        matches!(self, Self::Suspect | Self::Failed | Self::Exited(_)) && self != Self::Exited(0)
    }
}

pub(crate) struct Output {
    pub(crate) body: String,
    /// Whether the body is JSON, written with a line for each record.
    pub(crate) is_records: bool,
    /// Whether the agent may have cut something out, after which lines cannot be counted.
    pub(crate) is_shortened: bool,
    pub(crate) outcome: Outcome,
}

impl Output {
    pub(crate) fn read(text: &str, flagged: bool, action: &Action) -> Self {
        let text = without_frame(text, action);
        let json = text.starts_with(['{', '[']).then(|| Node::if_shallow(text)).flatten();
        let fields = json.and_then(Node::object).unwrap_or_default();
        let shows_file = action.shown.is_some() || action.looks_only && !action.read.is_empty();
        let unwrapped = from_envelope(&fields).filter(|_| action.is_command || !shows_file);
        let is_records = unwrapped.is_none() && json.is_some() && action.shown.is_none();
        let (header, body, exit) = match (unwrapped, json) {
            (Some((body, exit)), _) => ("", body, exit),
            (None, Some(json)) if is_records => ("", json_lines::lines(json), None),
            (None, _) => {
                let (header, body) = split_header(text);
                let is_verdict = !action.is_command || OPENS_WITH_ERROR.is_match(header.as_bytes());
                let body = if body.trim().is_empty() && is_verdict { header } else { body };
                match exit_code(header) {
                    None if flagged && action.is_command => {
                        let (body, exit) = split_status(body);
                        (header, body.to_owned(), exit)
                    }
                    exit => (header, body.to_owned(), exit),
                }
            }
        };
        // A key's lines cannot be told from other data once they are apart.
        let body = if body.contains("PRIVATE KEY") { secrets::masked(&body) } else { body };
        let body = without_colour(body);
        let status = if header.is_empty() && !shows_file { first_line(&body) } else { header };
        let is_running = RUNNING.is_match(status.as_bytes());
        let is_suspect = if shows_file {
            let is_message = text.len() < 4 * VERDICT_BYTES && text.lines().nth(3).is_none();
            let opens_with_error = OPENS_WITH_ERROR.is_match(text.as_bytes());
            is_message && CANNOT_READ.is_match(text.as_bytes())
                || opens_with_error
                    && (text.starts_with('<')
                        || is_message
                            && first_line(text).contains([':', '.'])
                            && !text.contains('\n'))
        } else {
            OPENS_WITH_ERROR.is_match(head(text, 80).as_bytes())
                || fields
                    .get("error")
                    .is_some_and(|error| !["false", "\"\""].contains(&error.raw()))
                || action.is_command && split_status(&body).1.is_some_and(|exit| exit != 0)
        };
        let outcome = match exit {
            _ if is_running && !flagged => Outcome::Running,
            Some(exit) if (action.is_command || !shows_file) && (exit != 0 || !flagged) => {
                Outcome::Exited(exit)
            }
            _ if flagged => Outcome::Failed,
            _ if is_suspect => Outcome::Suspect,
            _ if action.changes.is_empty() || action.is_command => Outcome::Unknown,
            _ => of_edit(if text.starts_with("<system>") { text } else { &body }),
        };
        Self { body, is_records, is_shortened: SHORTENED.is_match(text.as_bytes()), outcome }
    }

    /// The lines that say what went wrong: the first, and the last few.
    pub(crate) fn errors(&self, action: &Action) -> Vec<String> {
        let has_failed = self.outcome.may_be_failure();
        let mut lines = match (has_failed, action.looks_only) {
            (true, _) => error_lines(&self.body),
            (false, false) if action.is_command => reported_errors(&self.body),
            (false, _) => Vec::new(),
        };
        lines.dedup();
        lines.retain(|line| !line.starts_with("Traceback") && !line.starts_with("====="));
        if lines.is_empty() && has_failed && !(action.looks_only && action.is_command) {
            lines.extend(self.lines().next_back());
        }
        // A traceback's last frame says where its exception came from.
        let at = |line: &str| line.as_ptr().addr();
        let frame = || self.body.lines().rfind(|line| line.trim_start().starts_with("File \""));
        let frame = lines.first().and_then(|_| frame());
        let after_frame =
            frame.and_then(|frame| lines.iter().position(|line| at(line) > at(frame)));
        if let Some((frame, place)) = frame.zip(after_frame) {
            lines.insert(place, frame);
        }
        if lines.len() > 5 {
            lines.drain(2..lines.len() - 3);
        }
        let lines =
            if self.is_brief() && !lines.is_empty() { self.lines().collect() } else { lines };
        lines.into_iter().map(|line| whole_words(line.trim(), ERROR_LINE_BYTES)).collect()
    }

    /// The few lines that answer the call: all of a brief output, or else its last error, its tally of tests,
    /// or its first and last lines.
    pub(crate) fn answer(&self, action: &Action, errors: &[String]) -> Vec<String> {
        let tally = || self.lines().rev().take(6).find(|line| TALLY.is_match(line.as_bytes()));
        let (first, last) = (self.lines().next(), self.lines().next_back());
        let status =
            first.filter(|line| self.outcome == Outcome::Suspect && exit_code(line).is_some());
        let mut lines: Vec<&str> = match errors.last() {
            _ if self.outcome == Outcome::Confirmed => Vec::new(),
            None if self.outcome == Outcome::Exited(0)
                && !action.is_command
                && !action.changes.is_empty() =>
            {
                Vec::new()
            }
            _ if self.is_brief() => {
                return self.lines().map(|line| line.trim().to_owned()).collect();
            }
            Some(error) if self.outcome.may_be_failure() => {
                status.into_iter().chain([&**error]).collect()
            }
            Some(error) => [&**error].into_iter().chain(tally().or(last)).collect(),
            None if action.looks_only => Vec::new(),
            None if self.is_records && action.is_outward => {
                let lines = self.lines().take(RECEIPT_LINES);
                return lines.map(|line| whole_words(line, 2 * ERROR_LINE_BYTES)).collect();
            }
            None if !action.is_command => first.into_iter().collect(),
            None => {
                tally().map_or_else(|| first.into_iter().chain(last).collect(), |line| vec![line])
            }
        };
        lines.dedup_by(|one, other| one.trim() == other.trim());
        let quoted = |line: &&str| {
            let quoted = whole_words(line.trim_matches(['=', ' ', '\t']), ANSWER_BYTES);
            // The first line must not pass for all that was printed.
            let goes_on = Some(*line) == first && first != last && !quoted.ends_with('…');
            if goes_on { quoted + " …" } else { quoted }
        };
        lines.iter().map(quoted).collect()
    }

    fn is_brief(&self) -> bool {
        self.body.trim().len() <= BRIEF_BYTES && self.lines().nth(BRIEF_LINES).is_none()
    }

    fn lines(&self) -> impl DoubleEndedIterator<Item = &str> {
        let lines = self.body.split(['\n', '\r']);
        lines.filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with("</"))
    }
}

/// What a tool that changes files says of it. The words can only confirm, so others leave it unknown.
fn of_edit(text: &str) -> Outcome {
    let line = head(first_line(text), VERDICT_BYTES);
    let verdict = line.split(". ").next().unwrap_or(line).as_bytes();
    match (DENIES.is_match(verdict), CONFIRMS.is_match(verdict)) {
        (false, true) => Outcome::Confirmed,
        (true, false) => Outcome::Suspect,
        _ => Outcome::Unknown,
    }
}

fn first_line(text: &str) -> &str {
    head(text.trim_start().lines().next().unwrap_or(""), 600)
}

/// The status in a command's first or last line, and the rest.
fn split_status(text: &str) -> (&str, Option<i32>) {
    let (first, after) = text.split_once('\n').unwrap_or((text, ""));
    let (before, last) = text.rsplit_once('\n').unwrap_or(("", text));
    let status = |line: &str| exit_code(line).filter(|exit| *exit != 0 && line.len() < 60);
    match (status(first), status(last)) {
        (Some(one), Some(other)) if one != other => (text, None),
        (Some(exit), _) => (after, Some(exit)),
        (None, Some(exit)) => (before, Some(exit)),
        (None, None) => (text, None),
    }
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

/// Gemini CLI puts a tag around what a tool gave, and around a command's output a label and its process.
fn without_frame<'a>(text: &'a str, action: &Action) -> &'a str {
    let tagged = text.strip_prefix("<untrusted_context").and_then(|rest| rest.split_once(">\n"));
    // The end is gone if it has shortened an old result.
    let text =
        tagged.map_or(text, |(_, rest)| rest.trim_end().trim_end_matches("</untrusted_context>"));
    let Some(printed) = text.strip_prefix("Output: ").filter(|_| action.is_command) else {
        return text;
    };
    match printed.rsplit_once("\nProcess Group PGID: ") {
        Some((own, _)) => own.trim_start_matches("(empty)"),
        None if tagged.is_some() => printed,
        None => text,
    }
}

/// Agents put status lines or a tagged note before the output, and tags or reminders after it.
fn split_header(text: &str) -> (&str, &str) {
    let mut at = 0;
    let mut start = text.split_inclusive('\n').take(8).find_map(|line| {
        at += line.len();
        let names_tool =
            at == line.len() && line.starts_with('[') && line.trim_end().ends_with("] Result:");
        (names_tool || matches!(line.trim(), "<output>" | "Output:" | "<stdout>")).then_some(at)
    });
    for tag in ["system", "returncode"] {
        if start.is_none() && text.starts_with(&format!("<{tag}>")) {
            start = text.find(&format!("</{tag}>")).map(|at| at + tag.len() + 3);
            start = start.map(|at| at + usize::from(text[at..].starts_with('\n')));
        }
    }
    let (header, body) = text.split_at(start.unwrap_or(0));
    let mut body = body.trim_end();
    while let Some((own, _)) =
        body.rsplit_once("\n<system-reminder>").filter(|_| body.ends_with("</system-reminder>"))
    {
        body = own.trim_end();
    }
    let body = body.strip_suffix("</output>").or(body.strip_suffix("</stdout>")).unwrap_or(body);
    (header.trim_start_matches("<system>").trim_end().trim_end_matches("</system>"), body)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str, flagged: bool) -> (Outcome, Vec<String>) {
        let action = Action::of_command("make test", None);
        let output = Output::read(output, flagged, &action);
        (output.outcome, output.answer(&action, &output.errors(&action)))
    }

    #[test]
    fn a_status_is_found_in_any_wrapping() {
        for (output, flagged) in [
            ("<returncode>2</returncode>\n<output>\nKeyError: 'x'\n</output>", false),
            ("Wall time: 1s\nProcess exited with code 2\nOutput:\nKeyError: 'x'\n", false),
            ("<system>ERROR: Command failed with exit code: 2.</system>\nKeyError: 'x'", false),
            ("Exit code 2\nKeyError: 'x'", true),
            (r#"{"output":"KeyError: 'x'","metadata":{"exit_code":2}}"#, false),
        ] {
            assert_eq!(read(output, flagged), (Outcome::Exited(2), vec!["KeyError: 'x'".into()]));
        }
    }

    #[test]
    fn a_status_that_the_program_may_have_printed_is_only_quoted() {
        assert_eq!(read("Exit code 2", false), (Outcome::Suspect, vec!["Exit code 2".into()]));
        assert_eq!(read("Exit code 0", false), (Outcome::Unknown, vec!["Exit code 0".into()]));
    }

    #[test]
    fn a_failure_behind_a_pipe_is_still_seen() {
        let output = "<returncode>0</returncode>\n<output>\nFAILED (errors=1)\n</output>";
        assert_eq!(read(output, false), (Outcome::Exited(0), vec!["FAILED (errors=1)".into()]));
    }
}
