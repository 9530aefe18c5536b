//! Token counts, added up by each API's own rule.

use ctxfold_core::{Format, Usage};
use serde_json::Value;

/// The usage in a whole reply body.
pub fn usage_of(format: Format, body: &[u8]) -> Option<Usage> {
    let mut meter = UsageMeter::new(format);
    meter.read(body);
    meter.usage()
}

/// Gathers the usage of one reply, which a stream may spread over several events.
#[derive(Clone, Copy, Debug)]
pub struct UsageMeter {
    format: Format,
    uncached: usize,
    cache_written: usize,
    cache_read: usize,
    output: usize,
}

impl UsageMeter {
    /// A meter that has seen nothing.
    pub fn new(format: Format) -> Self {
        Self { format, uncached: 0, cache_written: 0, cache_read: 0, output: 0 }
    }

    /// Reads one event's data, or a whole body. Anything without usage is ignored.
    pub fn read(&mut self, json: &[u8]) {
        if json.windows(7).any(|bytes| bytes == b"\"usage\"")
            && let Ok(value) = serde_json::from_slice(json)
        {
            self.read_value(&value);
        }
    }

    /// The usage so far. A prompt of no tokens is a placeholder, and counts as no report.
    pub fn usage(&self) -> Option<Usage> {
        let cached = self.cache_written.saturating_add(self.cache_read);
        let mut usage = Usage::new(self.uncached.saturating_add(cached), self.output);
        usage.cached_input = self.cache_read;
        (usage.input > 0).then_some(usage)
    }

    pub(super) fn read_value(&mut self, value: &Value) {
        // Kimi reports inside the choice, and Groq in a field of its own.
        let holders =
            [&value["choices"][0], &value["x_groq"], &value["message"], &value["response"]];
        for usage in holders.into_iter().chain([value]).map(|holder| &holder["usage"]) {
            match self.format {
                Format::Anthropic => self.read_parts(usage),
                Format::Responses => self.read_totals(usage, "input_tokens", "output_tokens"),
                _ => self.read_totals(usage, "prompt_tokens", "completion_tokens"),
            }
        }
    }

    /// Anthropic splits the prompt in three, and a later event may repeat any of the counts.
    fn read_parts(&mut self, usage: &Value) {
        let keys = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let [uncached, written, read] = keys.map(|key| count(&usage[key]));
        if [uncached, written, read].iter().flatten().any(|tokens| *tokens > 0) {
            self.uncached = uncached.unwrap_or(self.uncached);
            self.cache_written = written.unwrap_or(self.cache_written);
            self.cache_read = read.unwrap_or(self.cache_read);
        }
        self.output = count(&usage["output_tokens"]).unwrap_or(self.output);
    }

    /// OpenAI's prompt count already includes what was cached.
    fn read_totals(&mut self, usage: &Value, input_key: &str, output_key: &str) {
        let Some(input) = count(&usage[input_key]).filter(|tokens| *tokens > 0) else { return };
        let cached = [
            &usage["prompt_tokens_details"]["cached_tokens"],
            &usage["input_tokens_details"]["cached_tokens"],
            &usage["prompt_cache_hit_tokens"],
            &usage["cached_tokens"],
        ];
        self.cache_read = cached.into_iter().filter_map(count).max().unwrap_or(0).min(input);
        self.uncached = input - self.cache_read;
        // Some servers count reasoning only in the total.
        let rest = count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(input);
        self.output = count(&usage[output_key]).unwrap_or(0).max(rest);
    }
}

pub(super) fn count(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}
