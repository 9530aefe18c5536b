//! `ctxfold mcp`, spoken to in JSON-RPC.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;
use crate::workplace::*;

struct Client {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
    id: usize,
}

impl Client {
    fn start(place: &Workplace, args: &[&str]) -> Self {
        let mut command = place.process(args);
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { server, replies, id: 0 };
        let info = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        assert_eq!(client.ask("initialize", hello)["serverInfo"]["name"], "ctxfold");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}));
        let line = self.replies.next().unwrap().unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    fn recall(&mut self, arguments: Value) -> Result<String, String> {
        let result = self.ask("tools/call", json!({"name": "recall", "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap().into();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.server.wait();
    }
}

#[test]
fn its_one_tool_is_read_only() {
    let place = Workplace::new();
    let tools = Client::start(&place, &["mcp"]).ask("tools/list", json!({}))["tools"].take();
    let [tool] = &tools.as_array().unwrap()[..] else { panic!("{tools}") };
    assert_eq!(tool["name"], "recall");
    assert_eq!(tool["annotations"]["readOnlyHint"], true);
    for argument in ["query", "message", "page", "handle"] {
        assert!(tool["inputSchema"]["properties"][argument].is_object(), "{argument}");
    }
}

#[test]
fn a_handle_reaches_its_own_conversation_and_nothing_else() {
    let place = Workplace::new();
    let mut client = Client::start(&place, &["mcp"]);
    assert!(client.recall(json!({"handle": "x", "query": "y"})).unwrap_err().contains("no store"));
    let handle = place.folded("mine", "the code is heron");
    place.folded("theirs", "the code is walrus");

    let found = client.recall(json!({"handle": handle, "query": "code"})).unwrap();
    assert!(found.contains("heron") && !found.contains("walrus"));
    for other in ["theirs", EXAMPLE, "-"] {
        let why = client.recall(json!({"handle": other, "message": 1})).unwrap_err();
        assert!(why.contains("no fold with the handle"), "{why}");
    }
    for (arguments, cause) in [
        (json!({"query": "code"}), "`handle` is missing"),
        (json!({"handle": 7}), "must be a string"),
        (json!({"handle": handle}), "give a query"),
        (json!({"handle": handle, "message": 999}), "no message 999"),
        (json!({"handle": handle, "page": -1}), "whole number"),
    ] {
        assert!(client.recall(arguments).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn the_source_is_searched_as_it_is_at_each_call() {
    let place = Workplace::new();
    let mut client = Client::start(&place, &["mcp", "notes"]);
    assert!(client.recall(json!({"query": "heron"})).is_err());
    for word in ["heron", "walrus"] {
        place.chat("notes", &format!("a {word}\n")).success();
        let found = client.recall(json!({"query": word, "handle": ""})).unwrap();
        assert!(found.contains(&format!("a {word}")));
    }
    place.run(&["mcp", "-"]).code(2).says("standard input");
}

#[test]
fn a_folder_is_searched_and_only_its_files_can_be_read() {
    let place = crate::folder::with_logs();
    let mut client = Client::start(&place, &["mcp", "logs"]);
    let found = client.recall(json!({"query": "4417", "file": "", "message": 0})).unwrap();
    let file = found.split_once("Message 1 of ").unwrap().1.split_once(" (user)").unwrap().0;
    assert!(client.recall(json!({"file": file, "message": 2})).unwrap().contains("Noted."));
    assert!(client.recall(json!({"message": 2})).unwrap_err().contains("needs the `file`"));
    for outside in [EXAMPLE, "logs/../logs/a.jsonl", "-"] {
        let why = client.recall(json!({"file": outside, "message": 1})).unwrap_err();
        assert!(why.contains("not among"), "{why}");
    }
}
