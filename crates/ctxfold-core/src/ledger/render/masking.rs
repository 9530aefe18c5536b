//! A secret that only passed by in some output is not carried from fold to fold. Recall still has it.

use crate::ledger::Index;
use crate::ledger::observe::record::Source;
use crate::text::secrets;

/// `text` without the secrets that the work has not used.
pub(crate) fn masked(index: &Index, text: &str) -> String {
    secrets::masked_unless(text, |secret| is_used(index, secret))
}

/// Whether `name` is part of such a secret in `line`, which is what gives it away.
pub(crate) fn is_unused_secret(index: &Index, name: &str, line: &str) -> bool {
    !masked(index, line).contains(name)
}

fn is_used(index: &Index, secret: &str) -> bool {
    let passages = index.records.iter().flat_map(|record| &record.passages);
    let mut typed = passages.filter(|one| matches!(one.source, Source::Typed | Source::Written(_)));
    typed.any(|passage| passage.text.contains(secret))
}
