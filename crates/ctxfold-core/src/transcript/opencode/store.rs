//! opencode keeps its sessions in a database whose layout changes, so its own commands read that.

use std::path::Path;

use crate::json::Node;
use crate::transcript::requests::time_in_milliseconds;
use crate::transcript::sessions::{Export, Found, Machine, names};

const PREFIX: &str = "opencode:";
/// Looking must not run a project's plugins, or reach the network.
const QUIET: &[(&str, &str)] = &[
    ("OPENCODE_PURE", "1"),
    ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
    ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
    ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
    ("npm_config_offline", "true"),
];

pub(super) fn sessions(folder: &Path, machine: &dyn Machine) -> Vec<Found> {
    // Starting opencode is slow, and would make a store for someone who has none.
    let store = machine.folder("XDG_DATA_HOME", ".local/share").join("opencode");
    if machine.within(&store, 1).is_empty() {
        return Vec::new();
    }
    let listed = machine.output(&command(&["session", "list", "--format", "json"]), folder);
    let listed = listed.as_deref().and_then(Node::if_shallow).map(Node::items).unwrap_or_default();
    // The list covers the whole repository.
    let found = |session: Node| {
        let session = session.object().filter(|own| names(own, "directory", folder))?;
        let name = format!("{PREFIX}{}", session.string("id")?);
        Some(Found::Exported { name, updated: time_in_milliseconds(session.get("updated"))? })
    };
    listed.into_iter().filter_map(found).collect()
}

pub(super) fn export(name: &str) -> Option<Export> {
    let id = name.strip_prefix(PREFIX)?;
    let is_id =
        id.starts_with("ses_") && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    is_id.then(|| command(&["export", id]))
}

fn command(arguments: &[&str]) -> Export {
    let arguments = arguments.iter().map(|word| (*word).into()).collect();
    Export { program: "opencode", arguments, variables: QUIET }
}
