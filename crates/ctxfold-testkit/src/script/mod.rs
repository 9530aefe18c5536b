//! Conversations that belong to no API, and render to any.

mod gemini;
mod generate;
mod habit;
mod render;
mod samples;

use serde_json::{Map, Value, json};

pub use generate::{Shape, scripts};
pub use habit::Habit;

/// Who speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// `S`.
    System,
    /// `D`, which is a system message on Anthropic.
    Developer,
    /// `U`.
    #[default]
    User,
    /// `A`.
    Assistant,
    /// `T`, one tool result.
    Tool,
}

/// How reasoning is rendered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Thinking {
    /// With no signature, encrypted content or server ids.
    #[default]
    Unsigned,
    /// Signed. Anthropic requests ask for adaptive thinking.
    Adaptive,
    /// Signed. Anthropic requests enable thinking, so every tool loop must open with it.
    Enabled,
}

/// A tool call.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The id that its result gives.
    pub id: String,
    /// The tool.
    pub name: String,
    /// A JSON object.
    pub arguments: Value,
}

/// One message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    /// Who speaks.
    pub role: Role,
    /// A word unique to this turn, in its text or, if it has only calls, in their arguments.
    /// An empty tool result does not show its marker.
    pub marker: String,
    /// The text.
    pub text: String,
    /// An assistant's reasoning.
    pub reasoning: Option<String>,
    /// An assistant's tool calls.
    pub calls: Vec<Call>,
    /// The call that a tool result answers.
    pub call_id: String,
    /// Adds an image, except to a tool result on Chat, which cannot hold one.
    pub image: bool,
    /// Renders content as blocks even where a string would do.
    pub blocks: bool,
    /// Puts a cache marker with this TTL on the last block, on Anthropic.
    pub cache_ttl: Option<&'static str>,
    /// More fields for the message.
    pub extra: Map<String, Value>,
}

impl Turn {
    fn new(role: Role, index: usize) -> Self {
        let marker = format!("mark{index}x");
        Turn { role, text: format!("{role:?} turn {marker}"), marker, ..Turn::default() }
    }
}

/// A conversation and the request around it. Turns are indexed from 0, system turns included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    /// The messages.
    pub turns: Vec<Turn>,
    /// Defines the tools `shell`, `read_file`, `write_file`, `edit_file`, `todo_write` and
    /// `lookup_record`.
    pub tools: bool,
    /// How reasoning is rendered.
    pub thinking: Thinking,
    /// On Chat, renders adjacent user turns as parts of one message, so that roles alternate.
    pub join_user_turns: bool,
    /// More fields for the body, which replace any of the same name.
    pub extra: Map<String, Value>,
}

impl Script {
    /// Reads role letters, such as `S U A(c1,c2) T(c1) T(c2) A(th,c3) T(c3) U(img)`.
    ///
    /// In brackets, `th` is signed reasoning, `img` an image, `cache` a cache marker, and anything
    /// else the id of a `shell` call. The order is not checked, so a script can be invalid on
    /// purpose. Panics on an unknown letter.
    #[track_caller]
    pub fn parse(letters: &str) -> Self {
        let mut script = Script::default();
        for (index, word) in letters.split_whitespace().enumerate() {
            let (letter, options) = word.split_once('(').unwrap_or((word, ""));
            let role = match letter {
                "S" => Role::System,
                "D" => Role::Developer,
                "U" => Role::User,
                "A" => Role::Assistant,
                "T" => Role::Tool,
                _ => panic!("`{word}` does not start with S, D, U, A or T"),
            };
            let mut turn = Turn::new(role, index);
            for option in options.trim_end_matches(')').split_terminator(',') {
                match (option, role) {
                    ("img", _) => turn.image = true,
                    ("cache", _) => turn.cache_ttl = Some("5m"),
                    ("th", Role::Assistant) => {
                        turn.reasoning = Some(format!("Reasoning thought{index}x"));
                        script.thinking = Thinking::Adaptive;
                    }
                    (id, Role::Assistant) => {
                        let arguments = json!({"command": format!("echo {id}")});
                        turn.calls.push(Call { id: id.into(), name: "shell".into(), arguments });
                        script.tools = true;
                    }
                    (id, Role::Tool) => turn.call_id = id.into(),
                    _ => panic!("`{word}` cannot take `{option}`"),
                }
            }
            script.turns.push(turn);
        }
        script
    }

    /// Replaces a turn's whole text, marker included.
    #[track_caller]
    pub fn text(mut self, turn: usize, text: impl Into<String>) -> Self {
        self.turns[turn].text = text.into();
        self
    }

    /// Appends about this many tokens of prose to a turn's text.
    #[track_caller]
    pub fn pad(mut self, turn: usize, tokens: usize) -> Self {
        self.turns[turn].text += &format!("\n{}", samples::Dice::new(turn as u64).prose(tokens));
        self
    }

    /// Sets the tool and arguments of the first call with this id.
    #[track_caller]
    pub fn call(mut self, id: &str, name: &str, arguments: Value) -> Self {
        let mut calls = self.turns.iter_mut().flat_map(|turn| &mut turn.calls);
        let Some(call) = calls.find(|call| call.id == id) else { panic!("no call `{id}`") };
        (call.name, call.arguments) = (name.into(), arguments);
        self
    }

    /// Has each later message of the user's ask about the turn that came half as far into the script.
    pub fn asking(mut self) -> Self {
        let first_reply = self.turns.iter().position(|turn| turn.role == Role::Assistant);
        for at in first_reply.unwrap_or(self.turns.len())..self.turns.len() {
            if self.turns[at].role == Role::User {
                self.turns[at].text = format!("What did {} say?", self.turns[at / 2].marker);
            }
        }
        self
    }

    /// Sets a field of the body.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.extra.insert(name.into(), value.into());
        self
    }

    /// The word that shows whether a turn survived.
    #[track_caller]
    pub fn marker(&self, turn: usize) -> &str {
        &self.turns[turn].marker
    }

    /// The number of assistant turns.
    pub fn steps(&self) -> usize {
        self.turns.iter().filter(|turn| turn.role == Role::Assistant).count()
    }

    /// The request made after this many steps: all that precedes the next assistant turn.
    /// In every API, its messages are a prefix of the whole script's.
    pub fn prefix(&self, steps: usize) -> Script {
        let mut starts = (0..self.turns.len()).filter(|&n| self.turns[n].role == Role::Assistant);
        let end = starts.nth(steps).unwrap_or(self.turns.len());
        Script { turns: self.turns[..end].to_vec(), extra: self.extra.clone(), ..*self }
    }

    /// Every prefix in order, from the opening to the whole script.
    pub fn prefixes(&self) -> impl Iterator<Item = Script> + '_ {
        (0..=self.steps()).map(|steps| self.prefix(steps))
    }
}
