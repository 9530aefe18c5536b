//! A `ctxfold` that goes on running, and calls to its proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use ctxfold_testkit::{Api, Script};
use rustix::process::{Pid, Signal, kill_process};

pub(crate) const KEY: &str = "sk-caller-0123456789";

/// It is killed when dropped.
pub(crate) struct Running {
    child: Child,
    stderr: BufReader<ChildStderr>,
    log: String,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stderr: BufReader::new(child.stderr.take().unwrap()), child, log: String::new() }
    }

    /// Reads standard error up to a line that has `text`, and gives the word after that.
    #[track_caller]
    pub(crate) fn word_after(&mut self, text: &str) -> String {
        loop {
            let start = self.log.len();
            let read = self.stderr.read_line(&mut self.log).unwrap();
            assert!(read > 0, "expected {text:?} in {:?}", self.log);
            if let Some((_, rest)) = self.log[start..].split_once(text) {
                return rest.split_whitespace().next().unwrap_or("").into();
            }
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and gives its exit code and all of its standard error.
    pub(crate) fn end(mut self) -> (Option<i32>, String) {
        drop(self.child.stdin.take());
        self.stderr.read_to_string(&mut self.log).unwrap();
        (self.child.wait().unwrap().code(), std::mem::take(&mut self.log))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Sends a request to a URL, and leaves its reply to be read.
pub(crate) fn begin(method: &str, url: &str, body: &str) -> TcpStream {
    begin_as(KEY, method, url, body)
}

pub(crate) fn begin_as(key: &str, method: &str, url: &str, body: &str) -> TcpStream {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let head = format!("{method} /{path} HTTP/1.0\r\nauthorization: Bearer {key}\r\n");
    write!(stream, "{head}content-length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream
}

/// The whole reply, which must be a success.
#[track_caller]
pub(crate) fn finish(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
    reply
}

#[track_caller]
pub(crate) fn post(url: &str, api: Api, script: &Script) -> String {
    post_as(KEY, url, api, script)
}

#[track_caller]
pub(crate) fn post_as(key: &str, url: &str, api: Api, script: &Script) -> String {
    finish(begin_as(key, "POST", url, &script.body(api).to_string()))
}

pub(crate) fn handle_in(reply: &str) -> &str {
    reply.lines().find_map(|line| line.strip_prefix("x-ctxfold-handle: ")).unwrap()
}
