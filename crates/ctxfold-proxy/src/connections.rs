//! Accepting connections. axum's own loop cannot bound their buffers or their waits.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_io_timeout::TimeoutWriter;

/// A connection keeps its read buffer while it lasts, and the default is six times this. It also
/// bounds a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
/// An idle connection is closed then too, so this is longer than clients and balancers keep one.
const HEADER_TIMEOUT: Duration = Duration::from_secs(650);
/// A client that stops reading would otherwise hold its call to the upstream for ever.
const WRITE_TIMEOUT: Duration = Duration::from_secs(300);

/// Serves until `shutdown` completes and the replies under way have ended.
pub(crate) async fn serve(mut listener: TcpListener, routes: Router, shutdown: impl Future) {
    let (drain, draining) = watch::channel(());
    let mut shutdown = pin!(shutdown);
    loop {
        // axum's `accept` waits out errors such as a lack of file descriptors.
        let (stream, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            _ = &mut shutdown => break,
        };
        let _ = stream.set_nodelay(true);
        tokio::spawn(converse(stream, routes.clone(), draining.clone()));
    }
    drop((listener, draining));
    let _ = drain.send(());
    drain.closed().await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite,
    routes: Router,
    mut draining: watch::Receiver<()>,
) {
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIMEOUT));
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .max_header_size(BUFFER_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(routes));
    let mut connection = pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = draining.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
    use tokio::task::JoinHandle;
    use tokio::time::{Instant, sleep};

    use super::*;

    const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nhost: proxy\r\nconnection: close\r\n\r\n";
    const PIPE_BYTES: usize = 1000;

    /// A client of a server whose reply is ten times what the pipe holds. The clock is simulated.
    async fn having_sent(bytes: &[u8]) -> (DuplexStream, JoinHandle<Duration>) {
        let (mut client, server) = duplex(PIPE_BYTES);
        client.write_all(bytes).await.unwrap();
        let lasted = tokio::spawn(async move {
            let routes = Router::new().fallback(async || "x".repeat(10 * PIPE_BYTES));
            let ((_drain, draining), started) = (watch::channel(()), Instant::now());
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
