//! Either end of a connection, written by hand, for tests of what is sent when.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::support::PATIENCE;

pub(crate) struct Socket(BufReader<TcpStream>);

pub(crate) async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

impl Socket {
    pub(crate) async fn connect(url: &str) -> Self {
        Self(BufReader::new(TcpStream::connect(url.trim_start_matches("http://")).await.unwrap()))
    }

    /// The next connection, with its request read.
    pub(crate) async fn accept(listener: &TcpListener) -> Self {
        let (stream, _) = timeout(PATIENCE, listener.accept()).await.unwrap().unwrap();
        let mut socket = Self(BufReader::new(stream));
        let head = socket.head().await;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        socket.0.read_exact(&mut vec![0; length.unwrap().parse().unwrap()]).await.unwrap();
        socket
    }

    pub(crate) async fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let read = timeout(PATIENCE, self.0.read_line(&mut head)).await.unwrap().unwrap();
            assert!(read > 0, "closed after {head:?}");
        }
        head
    }

    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    /// Starts a stream that ends when this is dropped.
    pub(crate) async fn start_stream(&mut self) {
        self.write(
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n",
        )
        .await;
    }

    /// Waits for the other end to hang up.
    pub(crate) async fn is_hung_up(&mut self) -> bool {
        matches!(timeout(PATIENCE, self.0.read(&mut [0])).await, Ok(Ok(0) | Err(_)))
    }
}
