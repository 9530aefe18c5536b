//! Accepting connections. axum's own loop cannot bound their buffers or their waits.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::Request;
use axum::serve::Listener;
use futures_util::{StreamExt, stream};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

/// A connection keeps its read buffer while it lasts, and the default is six times this. It also
/// bounds a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
/// An idle connection is closed then too, so this is longer than clients and balancers keep one.
const HEADER_TIMEOUT: Duration = Duration::from_secs(650);
/// A client that stops reading would otherwise hold its call to the upstream for ever.
const WRITE_TIMEOUT: Duration = Duration::from_secs(300);
/// Once the proxy is stopping, a request that is only half sent may be silent for this long.
const LAST_CALL: Duration = Duration::from_secs(2);

/// Serves until `shutdown` completes and the replies under way have ended.
pub(crate) async fn serve(
    mut listener: TcpListener,
    admits: impl Fn(SocketAddr) -> bool,
    routes: Router,
    shutdown: impl Future,
) {
    let (drain, draining) = watch::channel(false);
    let mut shutdown = pin!(shutdown);
    loop {
        // axum's `accept` waits out errors such as a lack of file descriptors.
        let (stream, peer) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            _ = &mut shutdown => break,
        };
        if admits(peer) {
            let _ = stream.set_nodelay(true);
            tokio::spawn(converse(stream, routes.clone(), draining.clone()));
        }
    }
    drop((listener, draining));
    let _ = drain.send(true);
    drain.closed().await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite,
    routes: Router,
    mut draining: watch::Receiver<bool>,
) {
    let (routes, has_request) =
        (TowerToHyperService::new(routes), Arc::new(AtomicBool::new(false)));
    let service = service_fn({
        let (has_request, draining) = (Arc::clone(&has_request), draining.clone());
        move |request: Request<Incoming>| {
            has_request.store(true, Ordering::Relaxed);
            routes.call(request.map(|body| ending_with_the_proxy(body, draining.clone())))
        }
    });
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIMEOUT));
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .max_header_size(BUFFER_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(Box::pin(stream)), service);
    let mut connection = pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = draining.changed() => connection.as_mut().graceful_shutdown(),
    }
    // hyper closes a connection between two requests, but would wait for the headers of its first.
    if timeout(LAST_CALL, &mut connection).await.is_err() && has_request.load(Ordering::Relaxed) {
        let _ = connection.await;
    }
}

/// `body`, which breaks off if it falls silent while the proxy is stopping.
fn ending_with_the_proxy(body: Incoming, draining: watch::Receiver<bool>) -> Body {
    if body.is_end_stream() {
        return Body::empty();
    }
    let state = (Body::new(body).into_data_stream(), draining);
    Body::from_stream(stream::try_unfold(state, |(mut chunks, mut draining)| async move {
        let silence = async {
            let _ = draining.wait_for(|is_draining| *is_draining).await;
            sleep(LAST_CALL).await;
        };
        let chunk = tokio::select! {
            biased;
            chunk = chunks.next() => chunk.transpose()?,
            () = silence => return Err(axum::Error::new(io::Error::other("the proxy is stopping"))),
        };
        Ok(chunk.map(|chunk| (chunk, (chunks, draining))))
    }))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
    use tokio::task::JoinHandle;
    use tokio::time::Instant;

    use super::*;

    const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nhost: proxy\r\nconnection: close\r\n\r\n";
    const PIPE_BYTES: usize = 1000;

    /// A client of a server whose reply is ten times what the pipe holds. The clock is simulated.
    async fn having_sent(bytes: &[u8]) -> (DuplexStream, JoinHandle<Duration>) {
        let (mut client, server) = duplex(PIPE_BYTES);
        client.write_all(bytes).await.unwrap();
        let lasted = tokio::spawn(async move {
            let routes = Router::new().fallback(async || "x".repeat(10 * PIPE_BYTES));
            let ((_drain, draining), started) = (watch::channel(false), Instant::now());
            converse(server, routes, draining).await;
            started.elapsed()
        });
        (client, lasted)
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stops_reading_is_dropped() {
        let (_client, lasted) = having_sent(REQUEST).await;
        assert_eq!(lasted.await.unwrap(), WRITE_TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_reads_slowly_gets_all_of_its_reply() {
        let (mut client, _) = having_sent(REQUEST).await;
        let mut reply = Vec::new();
        while (&mut client).take(500).read_to_end(&mut reply).await.unwrap() > 0 {
            sleep(WRITE_TIMEOUT / 2).await;
        }
        assert!(reply.ends_with("x".repeat(10 * PIPE_BYTES).as_bytes()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stops_in_its_headers_is_dropped() {
        let (_client, lasted) = having_sent(&REQUEST[..20]).await;
        assert_eq!(lasted.await.unwrap(), HEADER_TIMEOUT);
    }
}
