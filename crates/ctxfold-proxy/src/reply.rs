//! The upstream's reply. Its start is read for an error that compaction can cure, and then all of
//! it is passed on as it comes, with its usage noted on the way.

use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use ctxfold::internal::http::{classify, classify_event};
use ctxfold::{Format, ModelError, Usage};
use ctxfold_core::wire::UsageMeter;
use futures_util::{StreamExt, stream};
use memchr::memmem;
use tokio::time::{Instant, timeout_at};

use crate::body;
use crate::upstream::end_to_end;
use crate::usage_filter::UsageFilter;

/// No more of a reply, or of one of its events, is held in order to read it.
const MAX_HELD_BYTES: usize = 4 << 20;
/// The events that open a stream are held back this long at most, in case an overflow follows.
const MAX_HOLD: Duration = Duration::from_secs(15);
/// Events that come before the model has read the prompt.
const PREAMBLE: [&str; 5] =
    ["response.created", "response.in_progress", "response.queued", "ping", "keepalive"];

pub(crate) struct Reply {
    response: reqwest::Response,
    /// What was read of its body.
    start: Vec<u8>,
    /// Why reading it failed, which the client must see in its turn.
    broken: Option<reqwest::Error>,
    /// The error that it holds.
    pub(crate) error: Option<ModelError>,
    /// Whether its usage was asked for by the proxy, and not by the client.
    hides_usage: bool,
}

/// What is learnt from a reply while it is passed on.
pub(crate) enum Observed {
    PromptTokens(usize),
    /// An overflow that came too late to recover from.
    Overflow(ModelError),
    /// The reply is over, and gave this usage.
    End(Option<Usage>),
}

/// Reads a reply's events, or its one JSON body, for its usage and for a late overflow.
pub(crate) struct ReplyWatcher {
    usage: UsageMeter,
    has_reported: bool,
    /// The encoding and the bytes so far of a reply that can be read only when it is over.
    held: Option<(Option<String>, Vec<u8>)>,
    learn: Box<dyn FnMut(Observed) + Send>,
}

impl Reply {
    pub(crate) fn unread(response: reqwest::Response) -> Self {
        Self { response, start: Vec::new(), broken: None, error: None, hides_usage: false }
    }

    /// Reads enough to know whether it is an error. A stream's opening events are held back only
    /// if the request `may_overflow`.
    pub(crate) async fn open(response: reqwest::Response, may_overflow: bool) -> Self {
        let mut reply = Self::unread(response);
        let (status, encoding) = (reply.status(), body::encoding(reply.response.headers()));
        loop {
            // Asked after each chunk, since some servers stream without saying so.
            if status.is_success() && reply.is_stream() {
                if may_overflow && encoding.is_none() {
                    reply.read_preamble().await;
                }
                return reply;
            }
            if status.is_success() && reply.is_list() {
                reply.error = error_in(&reply.start);
                return reply;
            }
            if reply.start.len() >= MAX_HELD_BYTES || !reply.read_chunk().await {
                break;
            }
        }
        let unpacked =
            encoding.and_then(|encoding| body::unpack(&encoding, &reply.start, MAX_HELD_BYTES));
        let whole = unpacked.as_ref().unwrap_or(&reply.start);
        reply.error = if status.is_success() {
            error_in(whole)
        } else {
            Some(classify(status.as_u16(), whole))
        };
        reply
    }

    pub(crate) fn hiding_usage(self) -> Self {
        let is_readable = self.is_stream() && body::encoding(self.response.headers()).is_none();
        Self { hides_usage: is_readable, ..self }
    }

    /// The size of the prompt, if what has been read of a successful reply gives it.
    pub(crate) fn prompt_size(&self, format: Format) -> Option<usize> {
        let mut meter = UsageMeter::new(format);
        match self.is_stream() {
            true => Events::default().feed(&self.start, |data| meter.read(data)),
            false => meter.read(&self.start),
        }
        Some(meter.usage().filter(|_| self.error.is_none())?.prompt_size())
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(crate) fn is_overflow(&self) -> bool {
        matches!(self.error, Some(ModelError::Overflow { .. }))
    }

    /// The reply for the client. Dropping it closes the upstream's connection.
    pub(crate) fn relay(self, mut watcher: Option<ReplyWatcher>) -> Response {
        let encoding = body::encoding(self.response.headers());
        let is_held = encoding.is_some() || self.is_list();
        if let Some(watcher) = watcher.as_mut().filter(|_| is_held) {
            watcher.held = Some((encoding, Vec::new()));
        }
        if let Some(mut watcher) = watcher.take_if(|_| !self.is_stream() && !is_held) {
            watcher.read(&self.start);
        }
        let (status, mut headers) = (self.status(), end_to_end(self.response.headers()));
        let Self { response, start, broken, hides_usage, .. } = self;
        let start = (!start.is_empty()).then(|| Ok(Bytes::from(start)));
        let mut events = Events::default();
        let chunks =
            stream::iter(start.into_iter().chain(broken.map(Err))).chain(response.bytes_stream());
        let chunks = chunks.inspect(move |chunk| {
            if let (Some(watcher), Ok(chunk)) = (&mut watcher, chunk) {
                match &mut watcher.held {
                    Some((_, bytes)) if bytes.len() < MAX_HELD_BYTES => {
                        bytes.extend_from_slice(chunk)
                    }
                    Some(_) => {}
                    None => events.feed(chunk, |data| watcher.read(data)),
                }
            }
        });
        // A pause lets the server send what it has before an error closes the connection.
        let chunks = chunks.then(async |chunk| {
            if chunk.is_err() {
                tokio::task::yield_now().await;
            }
            chunk
        });
        let mut relayed = Response::new(if hides_usage {
            headers.remove(header::CONTENT_LENGTH);
            let mut filter = UsageFilter::default();
            Body::from_stream(chunks.map(Some).chain(stream::iter([None])).map(move |chunk| {
                match chunk {
                    Some(chunk) => chunk.map(|chunk| filter.feed(&chunk)),
                    None => Ok(filter.finish()),
                }
            }))
        } else {
            Body::from_stream(chunks)
        });
        (*relayed.status_mut(), *relayed.headers_mut()) = (status, headers);
        relayed
    }

    fn is_stream(&self) -> bool {
        let kind = self
            .response
            .headers()
            .get(header::CONTENT_TYPE)
            .map_or(&[][..], |kind| kind.as_bytes());
        kind.starts_with(b"text/event-stream")
            || self.start.starts_with(b"data:")
            || self.start.starts_with(b"event:")
    }

    /// Gemini streams a reply as one JSON list, unless it is asked for events.
    fn is_list(&self) -> bool {
        self.start.starts_with(b"[")
    }

    /// False at the end.
    async fn read_chunk(&mut self) -> bool {
        match self.response.chunk().await {
            Ok(chunk) => chunk.map(|chunk| self.start.extend_from_slice(&chunk)).is_some(),
            Err(error) => {
                self.broken = Some(error);
                false
            }
        }
    }

    async fn read_preamble(&mut self) {
        let deadline = Instant::now() + MAX_HOLD;
        let (mut events, mut has_begun, mut read) = (Events::default(), false, 0);
        loop {
            events.feed(&self.start[read..], |data| {
                if !has_begun {
                    self.error = error_in(data);
                    has_begun = self.error.is_some() || !is_preamble(data);
                }
            });
            read = self.start.len();
            if has_begun || read >= MAX_HELD_BYTES {
                return;
            }
            if timeout_at(deadline, self.read_chunk()).await != Ok(true) {
                // Some servers label a plain error as a stream.
                self.error = error_in(&self.start);
                return;
            }
        }
    }
}

impl ReplyWatcher {
    pub(crate) fn new(format: Format, learn: impl FnMut(Observed) + Send + 'static) -> Self {
        Self {
            usage: UsageMeter::new(format),
            has_reported: false,
            held: None,
            learn: Box::new(learn),
        }
    }

    fn read(&mut self, json: &[u8]) {
        self.usage.read(json);
        if !self.usage.is_provisional() {
            self.report();
        }
        if let Some(error @ ModelError::Overflow { .. }) = error_in(json) {
            (self.learn)(Observed::Overflow(error));
        }
    }

    fn report(&mut self) {
        if let Some(usage) = self.usage.usage().filter(|_| !self.has_reported) {
            self.has_reported = true;
            (self.learn)(Observed::PromptTokens(usage.prompt_size()));
        }
    }
}

/// A stream that was cut short has given all the usage that it will.
impl Drop for ReplyWatcher {
    fn drop(&mut self) {
        if tokio::runtime::Handle::try_current().is_ok() {
            let unpacked = |(encoding, bytes): (Option<String>, Vec<u8>)| match encoding {
                Some(encoding) => body::unpack(&encoding, &bytes, 4 * MAX_HELD_BYTES),
                None => Some(bytes),
            };
            if let Some(whole) = self.held.take().and_then(unpacked) {
                self.usage.read(&whole);
                Events::default().feed(&whole, |data| self.usage.read(data));
            }
            self.report();
            (self.learn)(Observed::End(self.usage.usage()));
        }
    }
}

/// Most events are text, and are not parsed.
fn error_in(json: &[u8]) -> Option<ModelError> {
    memmem::find(json, b"error\"").or_else(|| memmem::find(json, b"failed\""))?;
    classify_event(json)
}

fn is_preamble(data: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Typed {
        r#type: String,
    }
    let kind = serde_json::from_slice::<Typed>(data).map(|event| event.r#type);
    kind.is_ok_and(|kind| PREAMBLE.contains(&kind.as_str()) || kind.ends_with("rate_limits"))
}

/// Finds the `data:` lines of a stream in its chunks, without changing or delaying them.
#[derive(Default)]
struct Events {
    line: Vec<u8>,
}

impl Events {
    fn feed(&mut self, chunk: &[u8], mut on_data: impl FnMut(&[u8])) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() < MAX_HELD_BYTES {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                // llama.cpp has sent its errors in a field of their own.
                let line = std::mem::take(&mut self.line);
                let error = line
                    .strip_prefix(b"error:")
                    .map(|error| [b"{\"error\":", error, b"}"].concat());
                line.strip_prefix(b"data:")
                    .or(error.as_deref())
                    .map(<[u8]>::trim_ascii)
                    .into_iter()
                    .for_each(&mut on_data);
            }
        }
    }
}
