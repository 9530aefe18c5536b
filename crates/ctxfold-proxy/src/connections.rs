//! Accepting connections. axum's own loop cannot bound their buffers or their wait for headers.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// A connection keeps its read buffer while it lasts, and the default is six times this. It also
/// bounds a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
/// An idle connection is closed then too, so this is longer than clients and balancers keep one.
const HEADER_TIMEOUT: Duration = Duration::from_secs(650);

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
        tokio::spawn(converse(stream, routes.clone(), draining.clone()));
    }
    drop((listener, draining));
    let _ = drain.send(());
    drain.closed().await;
}

async fn converse(stream: TcpStream, routes: Router, mut draining: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    let mut connection = pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = draining.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
