//! What the assistant and its sub-agents wrote in prose.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::text::end_lines;
use crate::text::sentences::Prose;

/// Older remarks would not rank high enough to be shown.
const MAX_REMARKS: usize = 400;
const MAX_BYTES: usize = 160 << 10;
/// Of a longer remark, the lines of its start and its end are kept.
const REMARK_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Remarks {
    pub(crate) all: VecDeque<Remark>,
    bytes: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Remark {
    pub(crate) message: usize,
    pub(crate) kind: RemarkKind,
    pub(crate) prose: Arc<Prose>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RemarkKind {
    /// Said on the way, between calls.
    Aside,
    /// Said to the user, who then spoke.
    Reply,
    /// A sub-agent's report.
    Report,
}

impl Remarks {
    pub(crate) fn add(&mut self, message: usize, kind: RemarkKind, text: &str) {
        let text = text.trim();
        let prose = Prose::new(end_lines(text, REMARK_BYTES, "\n[…]\n"));
        self.bytes += prose.text.len();
        self.all.extend((!text.is_empty()).then(|| Remark { message, kind, prose: prose.into() }));
        while self.all.len() > MAX_REMARKS || self.bytes > MAX_BYTES {
            let mut older_half = self.all.iter().take(self.all.len() / 2);
            let aside = older_half.position(|remark| remark.kind == RemarkKind::Aside);
            self.bytes -= self.all.remove(aside.unwrap_or(0)).map_or(0, |old| old.prose.text.len());
        }
    }

    /// Marks the newest remark as one that the user spoke after, if it is from `message` or later.
    pub(crate) fn close_turn(&mut self, message: usize) {
        if let Some(last) = self.all.back_mut().filter(|last| last.message >= message) {
            last.kind = RemarkKind::Reply;
        }
    }
}
