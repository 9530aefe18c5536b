//! The lines of an output that report errors.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Of more matching lines than any window could show, those in the middle are not listed.
const LINES_AT_EACH_END: usize = 50_000;

/// Byte-wise word boundaries keep the regex engine on its fast path in non-ASCII text.
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is valid")
}

static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i:\b(?:errors?|exception|traceback|fail|failed|failures?|fatal|panic|panicked|denied",
        r"|not found|no such|timed out|segmentation fault)\b)|[a-z](?:Error|Exception)\b",
        r"|(?u:错误|失败|异常)",
    ))
});

/// How tools report an error, as opposed to code or prose that mentions one.
static REPORTED_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)^(?:E +)?[\w.]*(?:Error|Exception|DoesNotExist)(?::|$)|^(?:\w+\.)+(?:exceptions|errors)\.\w+:|^(?:--- )?(?:FAIL|FAILED|ERROR|FATAL)\b",
        r"|^(?:error|fatal|panic)(?:\[\w+\])?:|^\S+:\d+(?::\d+)?: (?:fatal )?error\b|\berror TS\d+",
        r"|^thread '.*panicked|^npm (?:ERR!|error)|: command not found|: No module named |: No such file or directory",
    ))
});

pub(crate) fn error_lines(text: &str) -> Vec<&str> {
    let reported = reported_errors(text);
    if reported.is_empty() { matching_lines(&ERROR, text) } else { reported }
}

pub(crate) fn reported_errors(text: &str) -> Vec<&str> {
    matching_lines(&REPORTED_ERROR, text)
}

fn matching_lines<'a>(pattern: &Regex, text: &'a str) -> Vec<&'a str> {
    let (bytes, mut lines, mut from) = (text.as_bytes(), Vec::new(), 0);
    while let Some(found) = pattern.find_at(bytes, from) {
        let start = memchr::memrchr(b'\n', &bytes[..found.start()]).map_or(0, |at| at + 1);
        from =
            memchr::memchr(b'\n', &bytes[found.end()..]).map_or(bytes.len(), |at| found.end() + at);
        lines.push(text[start..from].trim_end());
        if lines.len() == 3 * LINES_AT_EACH_END {
            lines.drain(LINES_AT_EACH_END..2 * LINES_AT_EACH_END);
        }
    }
    lines
}
