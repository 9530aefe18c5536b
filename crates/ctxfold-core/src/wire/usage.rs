//! Token counts as providers report them.

use std::ops::AddAssign;

use serde_json::Value;

use super::Format;
use super::client::count;

/// What one or more model calls used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, cached or not.
    pub input: usize,
    /// The part of `input` that was read from the prompt cache.
    pub cached_input: usize,
    /// The part of `input` that was written to it, if the provider says.
    pub written_input: usize,
    /// The reply, reasoning included.
    pub output: usize,
    /// The size of the prompt as it was sent, where that is not `input`.
    sent: Option<usize>,
}

impl Usage {
    /// Usage with nothing read from a cache.
    pub fn new(input: usize, output: usize) -> Self {
        Self { input, cached_input: 0, written_input: 0, output, sent: None }
    }

    /// The size of the prompt as it was sent. It is 0 if the provider gave only a sum over several
    /// rounds of its own tools, or a count after it had edited the prompt.
    pub fn prompt_size(&self) -> usize {
        self.sent.unwrap_or(self.input)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached_input = self.cached_input.saturating_add(other.cached_input);
        self.written_input = self.written_input.saturating_add(other.written_input);
        self.output = self.output.saturating_add(other.output);
    }
}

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
    pub(super) uncached: usize,
    pub(super) cache_written: usize,
    pub(super) cache_read: usize,
    pub(super) output: usize,
    /// Whether the last event opened a stream, and the prompt that such an event reported.
    pub(super) is_opening: bool,
    opening: Option<usize>,
    /// Whether a later event will have the final counts.
    pub(super) is_partial: bool,
    pub(super) is_summed: bool,
    pub(super) is_edited: bool,
}

impl UsageMeter {
    /// A meter that has seen nothing.
    pub fn new(format: Format) -> Self {
        let (uncached, cache_written, cache_read, output) = Default::default();
        let (is_opening, opening, is_partial, is_summed, is_edited) = Default::default();
        Self {
            format,
            uncached,
            cache_written,
            cache_read,
            output,
            is_opening,
            opening,
            is_partial,
            is_summed,
            is_edited,
        }
    }

    /// Reads one event's data, or a whole body. Anything without usage is ignored.
    pub fn read(&mut self, json: &[u8]) {
        let key = self.format.wire().usage_key().as_bytes();
        let is_quoted =
            |at: usize| json[..at].ends_with(b"\"") && json.get(at + key.len()) == Some(&b'"');
        if memchr::memmem::find_iter(json, key).any(is_quoted)
            && let Ok(value) = serde_json::from_slice(json)
        {
            self.read_value(&value);
        }
    }

    /// The usage so far. A prompt of no tokens is a placeholder, and counts as no report.
    pub fn usage(&self) -> Option<Usage> {
        let cached = self.cache_written.saturating_add(self.cache_read);
        let mut usage = Usage::new(self.uncached.saturating_add(cached), self.output);
        (usage.cached_input, usage.written_input) = (self.cache_read, self.cache_written);
        let sent = self.opening.or(self.is_summed.then_some(0));
        usage.sent =
            if self.is_edited { Some(0) } else { sent.filter(|sent| *sent != usage.input) };
        (usage.input > 0).then_some(usage)
    }

    /// Whether a later event may yet correct the prompt's size.
    pub fn is_provisional(&self) -> bool {
        self.is_opening || self.is_partial
    }

    /// [`UsageMeter::read`], for JSON that is already parsed.
    pub fn read_value(&mut self, value: &Value) {
        if let Some(events) = value.as_array() {
            return events.iter().for_each(|event| self.read_value(event));
        }
        let key = self.format.wire().usage_key();
        // Kimi reports inside the choice, and Groq in a field of its own.
        let holders =
            [&value["choices"][0], &value["x_groq"], &value["message"], &value["response"]];
        for usage in holders.into_iter().chain([value]).map(|holder| &holder[key]) {
            self.format.wire().read_usage(usage, self);
            let mut uses = usage["server_tool_use"].as_object().into_iter().flatten();
            self.is_summed |= uses.any(|(_, times)| count(times) > Some(0));
        }
        self.format.wire().read_rounds(value, self);
        if self.is_opening {
            self.opening = self.usage().map(|usage| usage.input);
        }
    }

    /// OpenAI's prompt count already includes what was cached.
    pub(super) fn read_totals(&mut self, usage: &Value, input_key: &str, output_key: &str) {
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
