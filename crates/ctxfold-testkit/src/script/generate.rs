//! Varied histories, valid in every API under the default rules, as are all their prefixes.

use proptest::prelude::{Strategy, any};
use serde_json::json;

use super::samples::Dice;
use super::{Call, Role, Script, Thinking, Turn};

/// The size of a generated history.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The number of assistant turns.
    pub steps: usize,
    /// The most tokens in an ordinary tool result, roughly. Other texts are a quarter of that.
    pub result_tokens: usize,
    /// The size of the one huge user message, result or argument that a quarter of histories
    /// have. Zero means none.
    pub huge_tokens: usize,
}

impl Default for Shape {
    fn default() -> Self {
        Shape { steps: 30, result_tokens: 400, huge_tokens: 24_000 }
    }
}

/// Histories of up to `shape.steps` steps. They shrink towards fewer steps and nothing huge.
pub fn scripts(shape: Shape) -> impl Strategy<Value = Script> {
    (any::<u64>().no_shrink(), 0..=shape.steps, any::<u8>()).prop_map(move |(seed, steps, huge)| {
        let huge_tokens = if huge == 0 { 0 } else { shape.huge_tokens };
        Script::generate(seed, Shape { steps, huge_tokens, ..shape })
    })
}

impl Script {
    /// The history for a seed. It never ends on an assistant turn or an unanswered call.
    pub fn generate(seed: u64, shape: Shape) -> Script {
        let mut dice = Dice::new(seed);
        let script = Script {
            tools: !dice.one_in(6),
            thinking: dice.pick(&[
                Thinking::Unsigned,
                Thinking::Unsigned,
                Thinking::Adaptive,
                Thinking::Enabled,
            ]),
            join_user_turns: true,
            ..Script::default()
        };
        let mut writer = Writer {
            reasons: script.thinking != Thinking::Unsigned || dice.one_in(2),
            reuses_ids: dice.one_in(4),
            reminds: dice.one_in(3),
            cache_markers: dice.pick(&[0, 3]),
            steps_per_request: dice.pick(&[2, 5, 1000]),
            dice,
            shape,
            script,
        };
        writer.opening();
        (0..shape.steps).for_each(|_| writer.step());
        if shape.huge_tokens > 0 && writer.dice.one_in(4) {
            writer.inflate_one();
        }
        writer.script
    }
}

/// One history in the making, and the habits of the agent that writes it.
struct Writer {
    dice: Dice,
    shape: Shape,
    script: Script,
    reasons: bool,
    reuses_ids: bool,
    reminds: bool,
    cache_markers: usize,
    steps_per_request: usize,
}

impl Writer {
    fn opening(&mut self) {
        if self.dice.one_in(3) {
            self.script.extra.insert("x_routing".into(), json!({"tier": 2, "tags": ["a", null]}));
        }
        if !self.dice.one_in(4) {
            let ttl = (self.cache_markers > 0).then(|| self.dice.pick(&["1h", "5m"]));
            self.say(Role::System).cache_ttl = ttl;
            if self.dice.one_in(5) {
                self.say(Role::Developer);
            }
        }
        for _ in 0..self.dice.pick(&[1, 1, 2, 3]) {
            self.say(Role::User);
        }
    }

    fn step(&mut self) {
        let answers = !self.script.tools || self.dice.one_in(self.steps_per_request);
        let thinks =
            self.script.thinking == Thinking::Enabled || (self.reasons && !self.dice.one_in(4));
        let index = self.script.turns.len();
        let reasoning = thinks.then(|| format!("thought{index}x {}", self.dice.prose(20)));
        self.say(Role::Assistant).reasoning = reasoning;
        if !answers {
            self.use_tools(index);
        }
        if answers || self.dice.one_in(self.steps_per_request * 4) {
            self.say(Role::User);
        }
        if self.reminds && self.dice.one_in(6) {
            let role = self.dice.pick(&[Role::System, Role::Developer]);
            self.say(role);
        }
    }

    fn use_tools(&mut self, caller: usize) {
        if self.dice.one_in(2) {
            self.script.turns[caller].text.clear();
        }
        for n in 0..self.dice.pick(&[1, 1, 1, 2, 3]) {
            let id =
                if self.reuses_ids { format!("call_{n}") } else { format!("call_{caller}_{n}") };
            let tokens = self.dice.below(self.shape.result_tokens);
            let (name, arguments, output) = self.dice.tool_use(self.script.marker(caller), tokens);
            let call = Call { id: id.clone(), name: name.into(), arguments };
            self.script.turns[caller].calls.push(call);
            let empty = self.dice.one_in(12);
            let result = self.say(Role::Tool);
            result.text =
                if empty { String::new() } else { format!("{}\n{output}", result.marker) };
            result.call_id = id;
        }
    }

    fn say(&mut self, role: Role) -> &mut Turn {
        let mut turn = Turn::new(role, self.script.turns.len());
        let tokens = self.dice.below(self.shape.result_tokens / 4);
        turn.text += &format!("\n{}", self.dice.text(tokens));
        turn.blocks = self.dice.one_in(3);
        if matches!(role, Role::User | Role::Tool) {
            turn.image = self.dice.one_in(if role == Role::User { 12 } else { 40 });
            if self.cache_markers > 0 && self.dice.one_in(6) {
                self.cache_markers -= 1;
                turn.cache_ttl = Some("5m");
            }
        }
        if self.dice.one_in(10) {
            turn.extra.insert("x_trace".into(), json!({"span": self.dice.below(1000)}));
        }
        self.script.turns.push(turn);
        self.script.turns.last_mut().expect("a turn was just added")
    }

    fn inflate_one(&mut self) {
        let turns = self.script.turns.iter_mut();
        let mut candidates: Vec<_> = turns
            .filter(|t| matches!(t.role, Role::User | Role::Tool) || !t.calls.is_empty())
            .collect();
        let turn = candidates.swap_remove(self.dice.below(candidates.len()));
        let huge = self.dice.text(self.shape.huge_tokens);
        match turn.calls.first_mut() {
            Some(call) => {
                call.name = "write_file".into();
                call.arguments =
                    json!({"file_path": format!("data/{}.txt", turn.marker), "content": huge});
            }
            None => turn.text = format!("{}\n{huge}", turn.marker),
        }
    }
}
