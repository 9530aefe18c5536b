//! A made-up coding session of any length, in which an agent reads and edits this project's source.

use std::sync::LazyLock;

use serde_json::json;

const LINES_READ: usize = 60;

static FILES: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten();
    let sources = entries.filter(|entry| entry.path().extension().is_some_and(|end| end == "rs"));
    let read = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(root).unwrap().display().to_string();
        (name, std::fs::read_to_string(entry.path()).unwrap())
    };
    sources.map(read).filter(|(_, text)| text.lines().count() > LINES_READ).collect()
});

/// A Chat Completions request that grows by a step at a time.
pub(crate) struct Session {
    messages: String,
    steps: usize,
}

impl Session {
    /// A session of at least `bytes`. Those with different `seed`s share no message.
    pub(crate) fn new(seed: usize, bytes: usize) -> Self {
        let system = json!({"role": "system", "content": "You are a careful programmer."});
        let request = json!({"role": "user", "content": format!("Tidy the crates, task {seed}.")});
        let mut session = Self { messages: format!("{system},{request}"), steps: seed * 1000 };
        while session.messages.len() < bytes {
            session.step();
        }
        session
    }

    pub(crate) fn step(&mut self) {
        self.steps += 1;
        let (id, (path, text)) =
            (format!("call_{}", self.steps), &FILES[self.steps / 3 % FILES.len()]);
        let first = self.steps * 37 % (text.lines().count() - LINES_READ);
        let lines: Vec<&str> = text.lines().skip(first).take(LINES_READ).collect();
        let (name, arguments, output) = if self.steps.is_multiple_of(3) {
            let old = lines[..8].join("\n");
            let new = format!("// Checked in step {}.\n{old}", self.steps);
            ("edit", json!({"path": path, "old": old, "new": new}), "Edited.".into())
        } else {
            let command = format!("sed -n {},{}p {path}", first + 1, first + LINES_READ);
            ("bash", json!({"command": command}), lines.join("\n"))
        };
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let calls = json!([{"id": id, "type": "function", "function": function}]);
        let call = json!({"role": "assistant", "content": "Next.", "tool_calls": calls});
        let result = json!({"role": "tool", "tool_call_id": id, "content": output});
        self.messages += &format!(",{call},{result}");
    }

    /// Adds a question about one of the files, which is another at each step.
    pub(crate) fn ask(&mut self) {
        let (path, text) = &FILES[self.steps * 7 % FILES.len()];
        let topic = text.lines().next().unwrap().trim_start_matches("//!");
        let question = format!("Earlier you read {path}. What did it say about this:{topic}?");
        let turn = [("assistant", "Done."), ("user", &question)]
            .map(|(role, text)| json!({"role": role, "content": text}));
        self.messages += &format!(",{},{}", turn[0], turn[1]);
    }

    pub(crate) fn body(&self, stream: bool) -> String {
        let messages = &self.messages;
        format!(r#"{{"model":"m","max_tokens":1000,"stream":{stream},"messages":[{messages}]}}"#)
    }
}
