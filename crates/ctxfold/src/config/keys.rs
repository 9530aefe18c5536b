//! Finding misspelt keys, in a file that may also hold another tool's settings.

use toml::{Table, Value};

/// Each list ends with the keys that only Kimi CLI uses.
const TOP: &[&str] =
    &["default_model", "providers", "models", "loop_control", "compaction", "proxy", "prices"];
const LOOP_CONTROL: &[&str] = &[
    "compaction_trigger_ratio",
    "reserved_context_size",
    "fold_at",
    "cache_timing",
    "cache_seconds",
    "max_steps_per_turn",
    "max_steps_per_run",
    "max_retries_per_step",
    "max_ralph_iterations",
];
const COMPACTION: &[&str] =
    &["strategy", "auto", "excerpts", "max_preserved_messages", "summary_role", "pinned"];
const PROXY: &[&str] = &[
    "summaries",
    "summary_model",
    "shared",
    "credential_headers",
    "allowed_origins",
    "allowed_hosts",
    "retention",
    "keep_messages",
];
const PROVIDER: &[&str] = &[
    "type",
    "base_url",
    "api_key",
    "api_key_env",
    "custom_headers",
    "env",
    "reasoning_key",
    "oauth",
];
const MODEL: &[&str] = &["provider", "model", "max_context_size", "capabilities", "display_name"];

/// What to do with a key that resembles none of ours.
#[derive(Clone, Copy)]
enum Foreign {
    Ignore,
    Warn,
    Refuse,
}

/// Whether `key` is one of ours. Any other text before an `=` may be a pasted secret.
pub(super) fn is_known(key: &str) -> bool {
    let name = key.rsplit('.').next().unwrap_or(key);
    [TOP, LOOP_CONTROL, COMPACTION, PROXY, PROVIDER, MODEL]
        .iter()
        .any(|known| known.contains(&name))
}

/// An error for a misspelt key, else a warning for each unknown one.
pub(super) fn check(top: &Table) -> Result<Vec<String>, String> {
    let mut tables = vec![("the top level".to_owned(), top, TOP, Foreign::Ignore)];
    for (name, known, foreign) in [
        ("loop_control", LOOP_CONTROL, Foreign::Warn),
        ("compaction", COMPACTION, Foreign::Refuse),
        ("proxy", PROXY, Foreign::Refuse),
    ] {
        tables.extend(
            top.get(name)
                .and_then(Value::as_table)
                .map(|table| (format!("[{name}]"), table, known, foreign)),
        );
    }
    for (group, known) in [("providers", PROVIDER), ("models", MODEL)] {
        for (name, entry) in top.get(group).and_then(Value::as_table).into_iter().flatten() {
            tables.extend(
                entry
                    .as_table()
                    .map(|table| (format!("[{group}.{name}]"), table, known, Foreign::Warn)),
            );
        }
    }

    let mut warnings = Vec::new();
    for (place, table, known, foreign) in tables {
        for key in table.keys().filter(|key| !known.contains(&key.as_str())) {
            let unknown = format!("unknown key `{key}` in {place}");
            let home = [("[loop_control]", LOOP_CONTROL), ("[compaction]", COMPACTION)];
            let home = home.into_iter().find(|(_, keys)| keys.contains(&key.as_str()));
            match (nearest(key, known), home, foreign) {
                (_, Some((home, _)), _) => return Err(format!("{unknown}: it belongs in {home}")),
                (Some(meant), ..) => return Err(format!("{unknown}: did you mean `{meant}`?")),
                (None, _, Foreign::Refuse) => {
                    return Err(format!("{unknown}: expected {}", known.join(", ")));
                }
                (None, _, Foreign::Warn) => warnings.push(format!("{unknown} is ignored")),
                (None, _, Foreign::Ignore) => {}
            }
        }
    }
    Ok(warnings)
}

fn nearest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let key = key.to_lowercase();
    let distance = |known: &str| {
        if key.len() > 8 && known.contains(&key) { 0 } else { strsim::osa_distance(&key, known) }
    };
    known
        .iter()
        .copied()
        .filter(|known| distance(known) <= (known.len() / 5).max(1))
        .min_by_key(|known| distance(known))
}
