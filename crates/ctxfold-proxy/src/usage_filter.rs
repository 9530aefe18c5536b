//! Taking out of a Chat stream the usage that the proxy asked for and the client did not. That event
//! has no choices, and many clients fail on one that has none.

use bytes::Bytes;
use serde_json::Value;

/// A line that is longer is passed on without waiting for its end.
const MAX_HELD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct UsageFilter {
    line: Vec<u8>,
    /// Whether the last line was taken out, so that the blank one after it goes too.
    has_dropped: bool,
}

impl UsageFilter {
    /// What to pass on now that `chunk` has come.
    pub(crate) fn feed(&mut self, chunk: &[u8]) -> Bytes {
        let mut kept = Vec::with_capacity(chunk.len());
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() > MAX_HELD_BYTES {
                let is_its_end = self.has_dropped && self.line.trim_ascii().is_empty();
                self.has_dropped = is_only_usage(&self.line);
                if !self.has_dropped && !is_its_end {
                    kept.extend_from_slice(&self.line);
                }
                self.line.clear();
            }
        }
        kept.into()
    }

    /// What is left when the stream has ended.
    pub(crate) fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.line).into()
    }
}

fn is_only_usage(line: &[u8]) -> bool {
    let data = line
        .strip_prefix(b"data:")
        .filter(|data| memchr::memmem::find(data, b"prompt_tokens").is_some());
    data.and_then(|data| serde_json::from_slice::<Value>(data).ok()).is_some_and(|event| {
        event["usage"].is_object() && event["choices"][0].is_null() && event["error"].is_null()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_event_with_no_choices_goes_wherever_the_chunks_end() {
        let said = "data: {\"choices\":[{}],\"usage\":{\"prompt_tokens\":1}}\r\n\r\n";
        let stream = format!(
            "{said}data: {{\"choices\":[],\"usage\":{{\"prompt_tokens\":9}}}}\n\ndata: [DONE]"
        );
        for size in 1..stream.len() {
            let mut filter = UsageFilter::default();
            let mut out =
                Vec::from_iter(stream.as_bytes().chunks(size).flat_map(|chunk| filter.feed(chunk)));
            out.extend(filter.finish());
            assert_eq!(String::from_utf8(out).unwrap(), format!("{said}data: [DONE]"));
        }
    }
}
