//! The recall tool that `run` gives an agent for one run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// What the agent calls the server. A user who has registered one of this name keeps theirs.
pub(super) const NAME: &str = "ctxfold";

/// How an agent starts `ctxfold mcp`.
pub(crate) struct RecallServer {
    /// This very program, which need not be on the `PATH`.
    pub(crate) program: String,
    /// The variables that lead it to the folds. Not every agent passes on its own.
    pub(crate) variables: BTreeMap<&'static str, String>,
}

impl RecallServer {
    /// Its entry among the `mcpServers` of an `mcp.json`.
    pub(super) fn entry(&self) -> Value {
        json!({"command": self.program, "args": ["mcp"], "env": self.variables})
    }

    /// An `mcp.json` that has only this server.
    pub(super) fn config(&self) -> String {
        json!({"mcpServers": {NAME: self.entry()}}).to_string()
    }
}

/// Whether an `mcp.json`, or a part of a larger file that is shaped like one, has a server of our name.
pub(super) fn is_in(config: &Value) -> bool {
    config["mcpServers"].get(NAME).is_some()
}
