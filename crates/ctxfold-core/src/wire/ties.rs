//! What ties a message to other messages, or to state at the provider, beyond a call and its result.
//! Few messages have any of this, and each API's module says which do.

/// The ties of one message. Ids are fingerprints.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ties {
    /// Calls that the provider runs and answers itself.
    pub(crate) opens: Vec<u64>,
    /// The calls of that kind that it answers.
    pub(crate) closes: Vec<u64>,
    /// Calls and results that belong to a program at the provider. The model never reads the results.
    pub(crate) of_program: Vec<u64>,
    /// Calls that may be answered any number of turns later, and results that a later one replaces.
    pub(crate) still_running: Vec<u64>,
    /// Why it must outlast a fold.
    pub(crate) standing: Option<Standing>,
    /// Whether it is a system message that holds only for the request or turn that it ends.
    pub(crate) is_passing: bool,
    /// Whether another agent wrote it.
    pub(crate) is_from_agent: bool,
    /// Whether its text cites a search result or a document.
    pub(crate) cites: bool,
    /// Whether it points at an item that only the provider holds.
    pub(crate) is_reference: bool,
}

/// The kinds of message that text cannot stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standing {
    /// The vendor's own compaction of what came before it.
    Compaction,
    /// A change of configuration, or of the tools on offer.
    Setting,
    /// The result of a search for tools, which the model can call only while that is in view.
    FoundTools,
    /// Another agent's message, which only the provider can decrypt.
    SealedMessage,
}

impl Ties {
    pub(super) const NONE: &Self = &Self {
        opens: Vec::new(),
        closes: Vec::new(),
        of_program: Vec::new(),
        still_running: Vec::new(),
        standing: None,
        is_passing: false,
        is_from_agent: false,
        cites: false,
        is_reference: false,
    };
}
