//! Reading one HTTP response into a reply, whether it is a stream, plain JSON or an error.

use std::io::Cursor;
use std::time::Duration;

use ctxfold_core::Reply;
use ctxfold_core::wire::{Outlook, ReplyBuilder, UsageMeter, error_within, refusal};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use reqwest::Response;
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;

use super::client::describe;
use super::connection::Connection;
use super::retry::Failure;
use crate::{ModelError, OnText};

/// The longest replies have 128,000 tokens, and an event of about 300 bytes for each.
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const DONE: &str = "[DONE]";

/// A response body that is bounded in size and in silence.
pub(super) struct Source {
    response: Response,
    idle_timeout: Duration,
    bytes_read: usize,
}

impl Source {
    pub(super) fn new(response: Response, idle_timeout: Duration) -> Self {
        Self { response, idle_timeout, bytes_read: 0 }
    }

    async fn next(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let chunk = timeout(self.idle_timeout, self.response.chunk())
            .await
            .map_err(|_| Failure::new(ModelError::Timeout(self.idle_timeout), Outlook::Passing))?
            .map_err(|why| Failure::passing(format!("the reply broke off: {}", describe(why))))?;
        self.bytes_read += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if self.bytes_read > MAX_REPLY_BYTES {
            let limit = MAX_REPLY_BYTES >> 20;
            return Err(Failure::hopeless(format!("the reply is larger than {limit} MiB")));
        }
        Ok(chunk.map(Vec::from))
    }

    /// Reads on into `bytes` until the body ends or they are `enough`.
    pub(super) async fn fill(
        &mut self,
        bytes: &mut Vec<u8>,
        enough: fn(&[u8]) -> bool,
    ) -> Result<(), Failure> {
        while !enough(bytes) {
            let Some(chunk) = self.next().await? else { break };
            bytes.extend(chunk);
        }
        Ok(())
    }

    /// The events of a body that began with `start`. If it breaks off, `fault` says why.
    fn events<'a>(
        self,
        start: &'a mut Vec<u8>,
        fault: &'a mut Option<Failure>,
    ) -> BoxStream<'a, Result<Sse, sse_stream::Error>> {
        let first = stream::iter([start.clone()]);
        let rest = stream::unfold(Some((self, start, fault)), |state| async move {
            let (mut source, start, fault) = state?;
            match source.next().await {
                Ok(Some(chunk)) => {
                    start.extend(chunk.iter().take(MAX_ERROR_BYTES.saturating_sub(start.len())));
                    Some((chunk, Some((source, start, fault))))
                }
                // Some servers close without the blank line that ends the last event.
                Ok(None) => Some((b"\n\n".to_vec(), None)),
                Err(failure) => {
                    *fault = Some(failure);
                    None
                }
            }
        });
        let chunks = first.chain(rest).map(|chunk| std::io::Result::Ok(Cursor::new(chunk)));
        SseByteStream::new(chunks).boxed()
    }
}

pub(super) async fn read_reply(
    connection: &Connection,
    response: Response,
    on_text: OnText<'_>,
) -> Result<Reply, Failure> {
    let status = response.status();
    if status.is_redirection() {
        let message = "a redirect, which is not followed: check the base URL";
        let error = ModelError::provider(status.as_u16(), message);
        return Err(Failure::new(error, Outlook::Hopeless));
    }
    let mut source = Source::new(response, connection.idle_timeout);
    let mut start = Vec::new();
    if !status.is_success() {
        let read = source.fill(&mut start, |bytes| bytes.len() >= MAX_ERROR_BYTES).await;
        if read.is_err() && start.is_empty() {
            start.extend(b"its explanation broke off");
        }
        return Err(refusal(status.as_u16(), &start).into());
    }
    let mut reader =
        Reader { reply: connection.api.reply_builder(), meter: UsageMeter::new(connection.format) };
    // Servers mislabel both kinds of body, so the first byte decides.
    while start.is_empty() {
        let chunk = source.next().await?;
        start = chunk.ok_or_else(|| Failure::passing("the reply is empty"))?;
        start = start.trim_ascii_start().to_vec();
    }
    let unfinished = if matches!(start[0], b'{' | b'[') {
        source.fill(&mut start, |_| false).await?;
        let body = reader.inspect(&start)?;
        reader.reply.whole(body);
        not_a_reply(connection, &start)
    } else if reader.stream(source, &mut start, on_text).await? {
        Failure::passing("the stream ended before the reply was complete")
    } else {
        not_a_reply(connection, &start)
    };
    let reply = reader.reply.finish().map_err(|error| Failure::new(error, Outlook::Hopeless))?;
    let mut reply = reply.ok_or(unfinished)?;
    reply.usage = reader.meter.usage();
    Ok(reply)
}

/// A body with no reply in it may still be an error in some shape of the server's own.
fn not_a_reply(connection: &Connection, body: &[u8]) -> Failure {
    let mut failure = Failure::from(refusal(200, &body[..body.len().min(MAX_ERROR_BYTES)]));
    if let ModelError::Provider { message, .. } = &mut failure.error {
        *message = format!("not a reply in the {} format: {message}", connection.format);
    }
    failure
}

struct Reader {
    reply: Box<dyn ReplyBuilder>,
    meter: UsageMeter,
}

impl Reader {
    /// Parses an event or a body, and takes from it what all APIs share: errors and usage.
    fn inspect(&mut self, json: &[u8]) -> Result<Value, Failure> {
        let value = serde_json::from_slice(json)
            .map_err(|why| Failure::passing(format!("the reply is not valid JSON: {why}")))?;
        if let Some(failure) = error_within(&value) {
            return Err(failure.into());
        }
        self.meter.read_value(&value);
        Ok(value)
    }

    /// Reads the events that begin with `start`, and says whether there were any. It leaves the
    /// first part of the body in `start`, for an error to quote.
    async fn stream(
        &mut self,
        source: Source,
        start: &mut Vec<u8>,
        on_text: OnText<'_>,
    ) -> Result<bool, Failure> {
        let (mut fault, mut has_events, mut is_done) = (None, false, false);
        let mut events = source.events(start, &mut fault);
        while let Some(event) = events.next().await {
            let event = event
                .map_err(|why| Failure::passing(format!("the stream is unreadable: {why}")))?;
            let data = event.data.as_deref().unwrap_or_default().trim();
            match (event.event.as_deref(), data) {
                (Some("error"), _) => return Err(refusal(200, data.as_bytes()).into()),
                (Some("ping"), _) | (_, "") => {}
                (_, DONE) => {
                    self.reply.done();
                    is_done = true;
                    break;
                }
                _ => {
                    has_events = true;
                    let value = self.inspect(data.as_bytes())?;
                    if self.reply.event(value, on_text) {
                        break;
                    }
                }
            }
        }
        drop(events);
        // What follows the end was read only if it shared a chunk with it, so it must not count.
        if is_done && let Some(at) = start.windows(DONE.len()).position(|at| at == DONE.as_bytes())
        {
            start.truncate(at + DONE.len());
        }
        fault.map_or(Ok(has_events), Err)
    }
}
