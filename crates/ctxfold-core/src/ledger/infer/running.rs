//! Work that was started and is not known to have ended.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::text::notable_lines::pattern;
use crate::text::{head, whole_words};

const MAX_JOBS: usize = 12;
const SEARCHED_BYTES: usize = 600;
const LINE_BYTES: usize = 160;

static ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:\b[Ii]d|_id|Id|ID|\bpid)\b["']?[:= ]+["']?([\w-]+)"#));
static ENDED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)status\W{1,4}(?:completed|failed|killed|stopped)|successfully (?:killed|stopped)"#,
    )
});

#[derive(Clone, Debug, Default)]
pub(crate) struct Running {
    pub(crate) jobs: Vec<Job>,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) message: usize,
    pub(crate) label: String,
    /// The line of the result that gives its id.
    pub(crate) line: String,
    id: String,
    /// The last message that named it without saying that it had ended.
    pub(crate) last_named: Option<usize>,
}

impl Running {
    /// Takes a `result` that says that the work goes on.
    pub(crate) fn start(&mut self, message: usize, label: &str, result: &str) {
        let with_id = |line: &'_ str| {
            // A shell gives a process's id with no word before it.
            let bare = line
                .split(' ')
                .next_back()
                .filter(|pid| line.len() < 16 && pid.parse::<u32>().is_ok());
            let id = bare.or_else(|| line.get(ID.captures(line.as_bytes())?.get(1)?.range()))?;
            Some((whole_words(line, LINE_BYTES), id.to_owned()))
        };
        let lines = head(result, SEARCHED_BYTES).lines().filter(|line| !line.starts_with("Chunk"));
        let Some((line, id)) = lines.into_iter().find_map(with_id) else { return };
        if self.jobs.iter().all(|job| job.id != id) {
            self.jobs.push(Job { message, label: label.into(), line, id, last_named: None });
            self.jobs.drain(..self.jobs.len().saturating_sub(MAX_JOBS));
        }
    }

    /// Takes a later call with its result, or a notice. `has_exited` if it gives an exit status.
    pub(crate) fn follow(&mut self, message: usize, asked: &str, text: &str, has_exited: bool) {
        let text = head(text, SEARCHED_BYTES);
        self.jobs.retain_mut(|job| {
            let is_named = ID
                .captures_iter(head(asked, SEARCHED_BYTES).as_bytes())
                .any(|id| &id[1] == job.id.as_bytes());
            let is_named = is_named || text.contains(&format!(">{}<", job.id));
            job.last_named = is_named.then_some(message).or(job.last_named);
            !(is_named && (has_exited || ENDED.is_match(text.as_bytes())))
        });
    }
}
