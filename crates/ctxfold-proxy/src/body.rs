//! Reading a request's body, within the limits, and unpacking it.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::body::BodyDataStream;
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::task::block_in_place;

use crate::buffers::Buffers;
use crate::in_flight::Reservation;
use crate::refusal::{MAX_BODY_BYTES, Refusal};

/// The limit on a body, both as it comes and unpacked.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(10);
/// Room is made for a body's stated length only once one part in this many has come. A body that is
/// only announced then takes no memory, and one that does come is hardly ever moved.
const PROOF_SHARE: usize = 16;
/// No more than this is unpacked before its size is known.
const TRUSTED_BYTES: usize = 8 << 20;
/// A decoder holds its whole window, whose size the sender chooses. HTTP allows zstd 8 MiB (RFC 9659)
/// and Brotli 16 MiB, but the libraries go up to 128 MiB and, after this first byte, to 1 GiB.
const ZSTD_WINDOW_LOG: u32 = 23;
const BROTLI_LARGE_WINDOW: u8 = 0x11;

pub(crate) struct Received {
    /// Exactly as it came.
    pub(crate) bytes: Bytes,
    /// Unpacked, if it is text that can be.
    pub(crate) text: Option<Arc<String>>,
}

struct SharedText(Arc<String>);

impl AsRef<[u8]> for SharedText {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// The stated length, if it is within the limit.
pub(crate) fn stated_length(headers: &HeaderMap) -> Result<Option<usize>, Refusal> {
    let length =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if length > Some(MAX_BODY_BYTES) { Err(Refusal::TooLarge) } else { Ok(length) }
}

pub(crate) async fn receive(
    headers: &HeaderMap,
    chunks: &mut BodyDataStream,
    held: &mut Reservation,
    buffers: &Buffers,
) -> Result<Received, Refusal> {
    let (stated, mut bytes) = (stated_length(headers)?.unwrap_or(0), Vec::new());
    while let Some(chunk) =
        tokio::time::timeout(IDLE_TIMEOUT, chunks.next()).await.map_err(|_| Refusal::SlowBody)?
    {
        let chunk = chunk.map_err(|_| Refusal::BadRequest("the request's body was cut short"))?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(Refusal::TooLarge);
        }
        held.add(chunk.len())?;
        if bytes.capacity() < stated && bytes.len() + chunk.len() >= stated / PROOF_SHARE {
            let start = std::mem::replace(&mut bytes, buffers.take(stated));
            bytes.extend_from_slice(&start);
        }
        bytes.extend_from_slice(&chunk);
    }
    if let Some(encoding) = encoding(headers) {
        let unpacked = block_in_place(|| unpack_within_limit(&encoding, &bytes, held))?;
        let text = unpacked.and_then(|unpacked| String::from_utf8(unpacked).ok()).map(Arc::new);
        return Ok(Received { bytes: bytes.into(), text });
    }
    Ok(match String::from_utf8(bytes).map(Arc::new) {
        Ok(text) => {
            buffers.offer(&text);
            Received { bytes: Bytes::from_owner(SharedText(Arc::clone(&text))), text: Some(text) }
        }
        Err(not_text) => Received { bytes: not_text.into_bytes().into(), text: None },
    })
}

/// Most clients send all of a body before they read, and would see a broken connection in place of
/// a refusal if the rest were not taken from them.
pub(crate) fn discard_in_background(mut chunks: BodyDataStream) {
    let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
    tokio::spawn(tokio::time::timeout(LINGER, discard));
}

/// The `content-encoding`, unless there is none to speak of.
pub(crate) fn encoding(headers: &HeaderMap) -> Option<String> {
    let name = String::from_utf8_lossy(headers.get(header::CONTENT_ENCODING)?.as_bytes())
        .trim()
        .to_lowercase();
    Some(name).filter(|name| !name.is_empty() && name != "identity")
}

/// The first `limit` bytes of `packed`, unpacked. `None` if its encoding is unknown or it is broken.
pub(crate) fn unpack(encoding: &str, packed: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut unpacked = Vec::new();
    decoder(encoding, packed)?.take(limit as u64).read_to_end(&mut unpacked).ok()?;
    Some(unpacked)
}

/// A large body is measured before it is kept, so that a compression bomb takes no memory.
fn unpack_within_limit(
    encoding: &str,
    packed: &[u8],
    held: &mut Reservation,
) -> Result<Option<Vec<u8>>, Refusal> {
    let Some(start) = unpack(encoding, packed, TRUSTED_BYTES) else { return Ok(None) };
    if start.len() < TRUSTED_BYTES {
        return held.add(start.len()).map(|()| Some(start));
    }
    let measure = || {
        io::copy(&mut decoder(encoding, packed)?.take(MAX_BODY_BYTES as u64 + 1), &mut io::sink())
            .ok()
    };
    match measure().map(|size| size as usize) {
        Some(size) if size > MAX_BODY_BYTES => Err(Refusal::TooLarge),
        Some(size) => held.add(size).map(|()| unpack(encoding, packed, size)),
        None => Ok(None),
    }
}

fn decoder<'a>(encoding: &str, packed: &'a [u8]) -> Option<Box<dyn Read + 'a>> {
    Some(match encoding {
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(packed)),
        "zstd" => {
            let mut decoder = zstd::Decoder::with_buffer(packed).ok()?;
            decoder.window_log_max(ZSTD_WINDOW_LOG).ok()?;
            Box::new(decoder)
        }
        "br" if packed.first() == Some(&BROTLI_LARGE_WINDOW) => return None,
        "br" => Box::new(brotli_decompressor::Decompressor::new(packed, 1 << 16)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::response::IntoResponse;
    use futures_util::stream;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stops_arriving_gets_408() {
        let chunks = stream::iter([Ok::<_, io::Error>("{")]).chain(stream::pending());
        let mut chunks = Body::from_stream(chunks).into_data_stream();
        let (mut held, started) = (Reservation::new(&Arc::default()), tokio::time::Instant::now());
        let outcome = receive(&HeaderMap::new(), &mut chunks, &mut held, &Buffers::default()).await;
        assert_eq!(outcome.err().unwrap().into_response().status(), 408);
        assert_eq!(started.elapsed(), IDLE_TIMEOUT);
    }
}
