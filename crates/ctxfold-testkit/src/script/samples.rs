//! Seeded text and tool calls of the kinds that agents produce.

use serde_json::{Map, Value, json};

use crate::{Api, count_text};

/// Each tool's name, description and parameters.
const TOOLS: [(&str, &str, &[&str]); 6] = [
    ("shell", "Runs a command and returns its output.", &["command"]),
    ("read_file", "Returns a file's text.", &["path"]),
    ("write_file", "Creates or replaces a file.", &["file_path", "content"]),
    ("edit_file", "Replaces one string in a file.", &["path", "old_string", "new_string"]),
    ("todo_write", "Replaces the to-do list.", &["todos"]),
    ("lookup_record", "Fetches a customer's order.", &["order_id", "reason"]),
];

pub(super) fn tool_definitions(api: Api) -> Value {
    let define = |(name, description, keys): &(&str, &str, &[&str])| {
        let property = |key: &&str| {
            (key.to_string(), json!({"type": if *key == "todos" { "array" } else { "string" }}))
        };
        let properties: Map<_, _> = keys.iter().map(property).collect();
        let mut tool = json!({"name": name, "description": description});
        tool[if api == Api::Anthropic { "input_schema" } else { "parameters" }] =
            json!({"type": "object", "properties": properties, "required": keys});
        match api {
            Api::Chat => tool = json!({"type": "function", "function": tool}),
            Api::Responses => tool["type"] = "function".into(),
            Api::Anthropic | Api::Gemini => {}
        }
        tool
    };
    let tools: Value = TOOLS.iter().map(define).collect();
    if api == Api::Gemini { json!([{"functionDeclarations": tools}]) } else { tools }
}

/// Random choices that depend on the seed alone, whatever the platform.
pub(super) struct Dice(blake3::OutputReader);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Dice(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof())
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        let mut bytes = [0; 4];
        self.0.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % bound.max(1)
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// About this many tokens of one kind of text.
    pub(super) fn text(&mut self, tokens: usize) -> String {
        match self.below(8) {
            0 => self.lines(tokens, Self::chinese),
            1 => self.lines(tokens, |dice| format!("{} 🎉 👩‍💻 naïve café", dice.sentence())),
            2 => format!("```rust\n{}\n```", self.lines(tokens, Self::code)),
            3 => self.lines(tokens, Self::log),
            _ => self.prose(tokens),
        }
    }

    pub(super) fn prose(&mut self, tokens: usize) -> String {
        self.lines(tokens, Self::sentence)
    }

    /// A tool's name, arguments that hold the marker, and output of about this many tokens.
    pub(super) fn tool_use(
        &mut self,
        marker: &str,
        tokens: usize,
    ) -> (&'static str, Value, String) {
        let path = format!("src/{}/{marker}.rs", self.noun());
        let name = self.pick(&[0, 0, 0, 1, 1, 2, 3, 4, 5].map(|n| TOOLS[n].0));
        let (arguments, output) = match name {
            "shell" => {
                let failure =
                    format!("error[E0425]: cannot find `{}` in {path}\nexit code: 1", self.noun());
                let verdict = self.pick(&[&failure, "test result: ok. 12 passed\nexit code: 0"]);
                (
                    json!({"command": format!("cargo test {marker}")}),
                    format!("{}\n{verdict}", self.text(tokens)),
                )
            }
            "read_file" => (json!({"path": path}), self.text(tokens)),
            "write_file" => (
                json!({"file_path": path, "content": self.lines(tokens, Self::code)}),
                format!("Wrote {path}"),
            ),
            "edit_file" => (
                json!({"path": path, "old_string": self.code(), "new_string": self.code()}),
                format!("Edited {path}"),
            ),
            "todo_write" => {
                let todos = ["completed", "in_progress", "pending"].map(|status| {
                    json!({"content": format!("Fix the {} for {marker}", self.noun()), "status": status})
                });
                (json!({"todos": todos}), "The list was updated.".into())
            }
            _ => {
                let id = format!("ORD-{:06}", self.below(1_000_000));
                let record =
                    json!({"order_id": id, "cents": self.below(90_000), "note": self.text(tokens)});
                (json!({"order_id": id, "reason": marker}), record.to_string())
            }
        };
        (name, arguments, output)
    }

    fn lines(&mut self, tokens: usize, line: fn(&mut Self) -> String) -> String {
        let mut text = line(self);
        let mut size = count_text(&text);
        while size < tokens {
            let next = format!("\n{}", line(self));
            size += count_text(&next);
            text += &next;
        }
        text
    }

    fn noun(&mut self) -> &'static str {
        self.pick(&["parser", "cache", "invoice", "queue", "session", "index", "router", "schema"])
    }

    fn sentence(&mut self) -> String {
        let verb = self.pick(&["depends on", "is slower than", "writes to", "was moved into"]);
        let when = self.pick(&["after a restart", "under load", "in the nightly build", "for now"]);
        format!("The {} {verb} the {} {when}.", self.noun(), self.noun())
    }

    fn chinese(&mut self) -> String {
        let subject = self.pick(&["解析器", "缓存层", "订单队列", "会话索引"]);
        let rest =
            self.pick(&["在重启之后丢失了部分数据", "的测试已经全部通过", "需要先检查配置文件"]);
        format!("{subject}{rest}，请继续处理。")
    }

    fn code(&mut self) -> String {
        let (a, b, n) = (self.noun(), self.noun(), self.below(500));
        format!("    let {a}_size = {b}.get({n}).map(|entry| entry.len())?;")
    }

    fn log(&mut self) -> String {
        let [second, id, micros] = [60, 1_000_000, 100_000].map(|bound| self.below(bound));
        format!("2025-03-14 09:26:{second:02} INFO {} id={id} took={micros}us", self.noun())
    }
}
