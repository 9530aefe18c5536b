//! Patches: unified diffs, and the `*** Begin Patch` form that OpenAI's models write.

use super::action::{Change, ChangeKind};
use super::effect::Proof;

pub(crate) fn is_patch(text: &str) -> bool {
    let text = text.trim_start();
    ["*** Begin Patch", "diff --git ", "--- "].iter().any(|start| text.starts_with(start))
}

pub(crate) fn read(patch: &str) -> Vec<Change> {
    const HEADERS: [(&str, ChangeKind); 4] = [
        ("*** Update File: ", ChangeKind::Edited),
        ("*** Add File: ", ChangeKind::Rewritten),
        ("*** Delete File: ", ChangeKind::Deleted),
        ("+++ ", ChangeKind::Edited),
    ];
    let mut changes: Vec<Change> = Vec::new();
    for line in patch.lines() {
        let header =
            HEADERS.iter().find_map(|(start, kind)| Some((line.strip_prefix(start)?, *kind)));
        if let Some((path, kind)) = header {
            let path = path.split('\t').next().unwrap_or(path).trim();
            let path = if line.starts_with('+') { path.trim_start_matches("b/") } else { path };
            changes
                .push(Change { proof: Proof::Confirmation, ..Change::of(path.to_owned(), kind) });
        } else if let Some(change) = changes.last_mut().filter(|_| !line.starts_with("--- ")) {
            let sides: &mut [&mut String] = match line.bytes().next() {
                Some(b'+') => &mut [&mut change.added],
                Some(b'-') => &mut [&mut change.removed],
                Some(b' ') => &mut [&mut change.added, &mut change.removed],
                Some(b'@') if !change.added.is_empty() => {
                    change.added.push_str("…\n");
                    continue;
                }
                _ => continue,
            };
            sides.iter_mut().for_each(|side| side.extend([&line[1..], "\n"]));
        }
    }
    changes.retain(|change| change.path != "/dev/null");
    changes
}
