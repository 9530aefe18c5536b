//! What the targets share. An input is one line of settings, and then the bytes to be read.

mod mutate;

use std::sync::LazyLock;
use std::time::SystemTime;

use ctxfold::internal::Inspection;
use ctxfold::{
    Budget, CompactOptions, Compactor, EngineError, Error, Format, History, Message, Recall,
    RecallRequest, Transcript, Unchanged,
};
use ctxfold_core::session::{Session, Summaries};
use futures_util::FutureExt;

pub use crate::mutate::mutate;

/// An input's first line, and the rest.
pub fn split(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = input.iter().position(|byte| *byte == b'\n')?;
    Some((&input[..end], &input[end + 1..]))
}

/// An input whose first line is a number.
pub fn numbered(input: &[u8]) -> Option<(u16, &[u8])> {
    let (line, rest) = split(input)?;
    Some((str::from_utf8(line).ok()?.parse().ok()?, rest))
}

/// Does what the commands do with a file, at a window in the input's first line. What was written
/// is compacted again, since a fold's own text is parsed too.
pub fn check_file(input: &[u8], is_wanted: fn(&Transcript) -> bool) -> libfuzzer_sys::Corpus {
    let Some((window, bytes)) = numbered(input) else { return libfuzzer_sys::Corpus::Reject };
    let Ok(transcript) = Transcript::parse(bytes) else { return libfuzzer_sys::Corpus::Keep };
    if !is_wanted(&transcript) {
        return libfuzzer_sys::Corpus::Reject;
    }
    Inspection::of(transcript.history());
    transcript.recorded_prompt();
    let recall = Recall::of_history(transcript.full_history());
    finished(recall.answer(&RecallRequest::search("Error in é"))).expect("a search cannot fail");
    if let Some(written) = compact_and_reread(transcript, window.into()) {
        compact_and_reread(written, usize::from(window) * 2 / 3);
    }
    libfuzzer_sys::Corpus::Keep
}

fn compact_and_reread(mut transcript: Transcript, window: usize) -> Option<Transcript> {
    let budget = Compactor::default().budget(window, transcript.output_cap()).ok()?;
    let fits = compact(transcript.history_mut(), budget);
    transcript.history().to_markdown();
    let written = transcript.write(&budget);
    let reread = Transcript::parse(written.as_str());
    let reread = reread.unwrap_or_else(|why| panic!("{why}, in what was written:\n{written}"));
    // A fold can leave nothing that tells the formats apart, and each is counted in its own way.
    if fits && reread.history().format() == transcript.history().format() {
        let tokens = reread.history().tokens() + budget.reserve();
        assert!(tokens <= window, "{tokens} tokens were written for {window}:\n{written}");
    }
    Some(reread)
}

/// Compacts a small conversation under a budget that a provider's figures have shaped.
pub fn check_budget(budget: Budget) {
    compact(&mut conversation(), budget);
    let settings = Compactor::default().session_settings(Summaries::Never);
    let (mut session, history) = (Session::within(&budget, settings), conversation());
    session.begin_step(SystemTime::UNIX_EPOCH, budget.window(), Some(8192).into());
    session.poll(&history, history.view_size());
}

/// A conversation of about 1,500 tokens.
pub fn conversation() -> History {
    static MESSAGES: LazyLock<[Message; 3]> = LazyLock::new(|| {
        let (user, rows) = (|text| Message::user(Format::Chat, text), "A row. ".repeat(500));
        [user("List the rows."), Message::assistant(Format::Chat, &rows), user("Thanks.")]
    });
    History::from_messages(MESSAGES.clone()).expect("they have one format")
}

/// True if the view now fits. Otherwise there must be one of the two reasons that are documented.
pub fn compact(history: &mut History, budget: Budget) -> bool {
    budget.is_due(history);
    match finished(Compactor::default().compact(history, &CompactOptions::new(budget))) {
        Ok(result) if result.receipt.unchanged == Some(Unchanged::ResultsPending) => false,
        Ok(result) => {
            let room = budget.window().expect("every target has one") - budget.reserve();
            assert!(result.estimated_tokens <= room, "over {room}: {}", result.receipt);
            true
        }
        Err(Error::Engine(EngineError::NoRoom { .. })) => false,
        Err(other) => panic!("compaction failed: {other}"),
    }
}

fn finished<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("with no model and no store, nothing waits")
}
