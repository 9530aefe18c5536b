//! The JSON values at the top of a file: one document, or one record after another.

use serde_json::value::RawValue;

use super::line_at;
use crate::error::Error;
use crate::json::{self, MAX_DEPTH, Node};

/// The values, and the number of a last line that was cut short and left out.
pub(super) fn read(text: &str) -> Result<(Vec<Node<'_>>, Option<usize>), Error> {
    if let Some(at) = json::too_deep(text) {
        let cause = format!("the JSON is nested more than {MAX_DEPTH} deep");
        // Text that is not JSON at all is better told so.
        let is_json = |error: serde_json::Error| error.is_eof();
        let first = serde_json::Deserializer::from_str(&text[..at])
            .into_iter::<&RawValue>()
            .find_map(Result::err);
        if first.is_none_or(is_json) {
            return Err(Error::Unreadable { line: line_at(text, at), cause });
        }
    }
    let mut values = Vec::new();
    let mut end = 0;
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let error = match value.map(Node::from) {
            Ok(value) => {
                end = value.span_in(text).end;
                values.push(value);
                continue;
            }
            Err(error) => error,
        };
        let rest = text[end..].trim();
        let line = line_at(text, text.len() - text[end..].trim_start().len());
        let is_cut_short = Node::parse(rest).is_err_and(|error| error.is_eof());
        if !values.is_empty() && is_cut_short && !rest.lines().skip(1).any(is_record) {
            return Ok((values, Some(line)));
        }
        return Err(explain(&error, text, rest, line));
    }
    Ok((values, None))
}

fn is_record(line: &str) -> bool {
    line.starts_with('{') && Node::parse(line).is_ok()
}

/// In JSON Lines, the parser notices a broken line only on the next one.
fn explain(error: &serde_json::Error, text: &str, rest: &str, first_line: usize) -> Error {
    let mut lines = rest.lines().filter(|line| !line.trim().is_empty());
    let (first, second) = (lines.next().unwrap_or(""), lines.next());
    let own = Node::parse(first).err().filter(|_| first.len() > 2 && second.is_some_and(is_record));
    let (error, parsed, line) =
        own.as_ref().map_or((error, text, error.line()), |own| (own, first, first_line));
    let message = error.to_string();
    let cause = match message.rsplit_once(" at line ") {
        _ if error.is_eof() => "the JSON ends before it is complete".into(),
        Some((cause, _)) => {
            let cause = common_slip(parsed, error).unwrap_or(cause);
            format!("this is not valid JSON: {cause} (column {})", error.column())
        }
        None => message,
    };
    Error::Unreadable { line, cause }
}

/// What people and lax writers put in JSON, for which the parser says only "expected value".
fn common_slip(text: &str, error: &serde_json::Error) -> Option<&'static str> {
    let lines_before = text.split_inclusive('\n').take(error.line().checked_sub(1)?);
    let offset = lines_before.map(str::len).sum::<usize>() + error.column().checked_sub(1)?;
    let (before, at) = text.split_at_checked(offset)?;
    let starts = |options: &[&str]| options.iter().any(|start| at.starts_with(start));
    Some(match () {
        () if starts(&["]", "}"]) && before.trim_end().ends_with(',') => "a trailing comma",
        () if starts(&["```"]) => "a Markdown fence",
        () if starts(&["//", "/*", "#"]) => "a comment",
        () if starts(&["NaN", "Infinity"]) => "NaN and Infinity are not allowed",
        () if starts(&["'"]) => "text must be in double quotes",
        () => return None,
    })
}
