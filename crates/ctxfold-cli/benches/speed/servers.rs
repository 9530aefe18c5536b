//! An upstream that takes no time to think, and the proxies in front of it.

use std::hash::{BuildHasher, RandomState};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Body;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};

/// A stream lasts about two seconds.
const EVENTS: usize = 100;
const EVENT_PAUSE: Duration = Duration::from_millis(20);

/// LiteLLM will not start without a strong key.
pub(crate) static KEY: LazyLock<String> = LazyLock::new(|| {
    let random = || format!("{:016x}", RandomState::new().hash_one(0));
    format!("sk-{}{}{}{}", random(), random(), random(), random())
});

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) process: Child,
    _folder: TempDir,
}

/// Starts the upstream, and gives its URL.
pub(crate) async fn upstream() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap());
    let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
    tokio::spawn(async { axum::serve(listener, routes).await });
    url
}

async fn answer(body: Body) -> ([(&'static str, &'static str); 1], Body) {
    let (mut chunks, mut start) = (body.into_data_stream(), Vec::new());
    while let Some(Ok(chunk)) = chunks.next().await {
        start.extend(chunk.iter().take(100 - start.len()));
    }
    if !String::from_utf8_lossy(&start).contains("\"stream\":true") {
        let message = json!({"role": "assistant", "content": "Done."});
        let choices = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
        let reply =
            json!({"id": "1", "object": "chat.completion", "created": 0, "choices": choices});
        return ([("content-type", "application/json")], reply.to_string().into());
    }
    let events = stream::iter(1..=EVENTS).then(async |count| {
        tokio::time::sleep(EVENT_PAUSE).await;
        let (stop, end) =
            if count == EVENTS { (Some("stop"), "data: [DONE]\n\n") } else { (None, "") };
        let choice = json!({"index": 0, "delta": {"content": "word "}, "finish_reason": stop});
        Ok::<_, std::io::Error>(format!("data: {}\n\n{end}", json!({"choices": [choice]})))
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events))
}

impl Server {
    /// `ctxfold serve` with a new SQLite store.
    pub(crate) async fn ctxfold(program: &str, upstream: &str, window: &str) -> Self {
        Self::ctxfold_with(program, &["--upstream", upstream, "--window", window]).await
    }

    pub(crate) async fn ctxfold_with(program: &str, flags: &[&str]) -> Self {
        Self::start(|folder, port| {
            let mut command = Command::new(program);
            command.arg("serve").args(flags);
            command.args(["--listen", &format!("127.0.0.1:{port}"), "--store"]);
            command.arg(folder.path().join("store.db"));
            command
        })
        .await
    }

    pub(crate) async fn litellm(program: &str, upstream: &str) -> Self {
        Self::start(|folder, port| {
            let model = json!({"model": "openai/m", "api_base": upstream, "api_key": "none"});
            let models = json!([{"model_name": "m", "litellm_params": model}]);
            let config = json!({"model_list": models, "litellm_settings": {"telemetry": false}});
            let path = folder.path().join("config.yaml");
            std::fs::write(&path, config.to_string()).unwrap();
            let mut command = Command::new(program);
            command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--config"]);
            command.arg(path).env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
            command.env("LITELLM_MASTER_KEY", &*KEY);
            command
        })
        .await
    }

    async fn start(command: impl FnOnce(&TempDir, u16) -> Command) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
        let folder = TempDir::new().unwrap();
        let mut command = command(&folder, address.port());
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { url: format!("http://{address}/v1"), process, _folder: folder };
        while TcpStream::connect(address).await.is_err() {
            assert!(server.process.try_wait().unwrap().is_none(), "{command:?} ended at once");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
