//! Estimates the tokens in a text without a vocabulary.
//!
//! `machine` says what each byte costs after the bytes before it, with the figures in `weights`.
//! This file turns that into a table and runs it.

mod machine;
mod weights;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use machine::State;
use weights::TOKEN;

/// Estimates how many tokens the o200k tokenizer makes of `text`.
///
/// On a page of code, prose, logs or encoded data, expect from 10% under to 15% over. A single
/// line, or a page of unusual words, can be further off. Empty text is 0 and any other text is
/// at least 1.
///
/// ```
/// use ctxfold_core::estimate_tokens;
///
/// assert_eq!(estimate_tokens(""), 0);
/// assert_eq!(estimate_tokens("the cat sat on the mat"), 6);
/// ```
pub fn estimate_tokens(text: &str) -> usize {
    if text.is_empty() {
        return 0;
    }
    let tokens = (TABLE.cost(text.as_bytes()) + u64::from(TOKEN / 2)) / u64::from(TOKEN);
    usize::try_from(tokens).unwrap_or(usize::MAX).max(1)
}

static TABLE: LazyLock<Table> = LazyLock::new(Table::build);

/// A cache line more than 256 entries, so that the rows' letters fall in different cache sets.
const ROW_LEN: usize = 272;
/// An entry holds a cost in its low bits and the offset of the next row above them.
const COST_BITS: u32 = 13;
/// Below this length, joining the lanes takes longer than they save.
const MIN_LEN_FOR_LANES: usize = 128;

/// One row for each reachable state, and in it one entry for each byte.
struct Table(Vec<u32>);

/// A reading position. The default is the start of a text.
#[derive(Clone, Copy, Default)]
struct Cursor {
    row: usize,
    cost: u64,
}

impl Table {
    fn build() -> Self {
        let mut states = vec![State::Start];
        let mut rows = FxHashMap::from_iter([(State::Start, 0)]);
        let mut entries = Vec::new();
        while let Some(&state) = states.get(entries.len() / ROW_LEN) {
            for byte in 0..=u8::MAX {
                let (next, cost) = state.read(byte);
                let row = *rows.entry(next).or_insert_with(|| {
                    states.push(next);
                    ((states.len() - 1) * ROW_LEN) as u32
                });
                debug_assert!(cost < 1 << COST_BITS && row.leading_zeros() >= COST_BITS);
                entries.push(row << COST_BITS | cost);
            }
            entries.resize(entries.len().next_multiple_of(ROW_LEN), 0);
        }
        Self(entries)
    }

    #[inline(always)]
    fn advance(&self, cursor: &mut Cursor, byte: u8) {
        let entry = self.0[cursor.row + usize::from(byte)];
        cursor.row = (entry >> COST_BITS) as usize;
        cursor.cost += u64::from(entry & ((1 << COST_BITS) - 1));
    }

    fn read(&self, mut cursor: Cursor, bytes: &[u8]) -> Cursor {
        for &byte in bytes {
            self.advance(&mut cursor, byte);
        }
        cursor
    }

    /// Each lookup waits for the one before it, so four parts of the text are read side by side.
    fn cost(&self, bytes: &[u8]) -> u64 {
        if bytes.len() < MIN_LEN_FOR_LANES {
            return self.read(Cursor::default(), bytes).cost;
        }
        let len = bytes.len() / 4;
        let parts: [&[u8]; 4] = std::array::from_fn(|lane| &bytes[lane * len..][..len]);
        let mut lanes = [Cursor::default(); 4];
        for at in 0..len {
            for (lane, part) in lanes.iter_mut().zip(parts) {
                self.advance(lane, part[at]);
            }
        }
        let joined = (1..4).fold(lanes[0], |before, i| self.join(before, parts[i], lanes[i]));
        self.read(joined, &bytes[4 * len..]).cost
    }

    /// Carries `cursor` over `part`, which `lane` has read as if it began a text. The two
    /// readings reach the same state within a word or so, and agree from there on.
    fn join(&self, mut cursor: Cursor, part: &[u8], lane: Cursor) -> Cursor {
        let mut replay = Cursor::default();
        for &byte in part {
            if cursor.row == replay.row {
                return Cursor { row: lane.row, cost: cursor.cost + lane.cost - replay.cost };
            }
            self.advance(&mut cursor, byte);
            self.advance(&mut replay, byte);
        }
        cursor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_give_the_cost_of_reading_byte_by_byte() {
        let mixed = "let größe = 1234567;\n\t// 上下文 🦀 HTTPServer -----\n".repeat(12);
        for text in [mixed, "7".repeat(600), "é".repeat(300)] {
            let (mut state, mut expected) = (State::Start, 0);
            for (at, byte) in text.bytes().enumerate() {
                let (next, cost) = state.read(byte);
                (state, expected) = (next, expected + u64::from(cost));
                assert_eq!(TABLE.cost(&text.as_bytes()[..=at]), expected, "at byte {at}");
            }
        }
    }
}
