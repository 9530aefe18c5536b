//! The sentences that a summariser says still govern the work. They stand at the end of its summary,
//! and code carries them on, so that a rule does not wear away by being retold.

use crate::text::squeezed;

/// These start the lines, as `prompts/summary-request.md` asks.
const KEEP: &str = "KEEP:";
const LIFTED: &str = "LIFTED:";
const MAX_SENTENCES: usize = 40;
const SENTENCE_BYTES: std::ops::RangeInclusive<usize> = 8..=600;

/// A summary's text in its parts.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) account: String,
    pub(crate) in_force: Vec<String>,
    lifted: Vec<String>,
}

impl Parts {
    pub(crate) fn of(text: &str) -> Self {
        let mut parts = Self::default();
        for line in text.split_inclusive('\n') {
            let after = |mark: &str| {
                let rest = line.trim_start_matches([' ', '-', '*']).strip_prefix(mark)?;
                Some(squeezed(rest.trim().trim_matches(['*', ' ', '"', '“', '”'])))
            };
            match (after(KEEP), after(LIFTED)) {
                (Some(sentence), _) => parts.in_force.push(sentence),
                (_, Some(sentence)) => parts.lifted.push(sentence),
                _ => parts.account.push_str(line),
            }
        }
        parts.account.truncate(parts.account.trim_end().len());
        for sentences in [&mut parts.in_force, &mut parts.lifted] {
            sentences.retain(|sentence| SENTENCE_BYTES.contains(&sentence.len()));
        }
        parts
    }

    /// Takes over the sentences of an `earlier` summary, but for those that this one says were lifted.
    pub(crate) fn carry_on(&mut self, earlier: Self) {
        let is_among = |all: &[String], one: &String| {
            // A fragment could be part of many rules.
            all.iter().any(|other| {
                other.contains(one) || one.contains(other) && 2 * other.len() > one.len()
            })
        };
        let mut carried = earlier.in_force;
        carried.retain(|sentence| !is_among(&self.in_force, sentence));
        carried.append(&mut self.in_force);
        carried.retain(|sentence| !is_among(&self.lifted, sentence));
        self.in_force = carried.split_off(carried.len().saturating_sub(MAX_SENTENCES));
    }

    pub(crate) fn text(&self) -> String {
        let lines = self.in_force.iter().flat_map(|sentence| ["\n", KEEP, " ", sentence]);
        [self.account.as_str()].into_iter().chain(lines).collect()
    }
}
