//! Lengths of time, such as `30d`.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

/// Units of time in seconds, the largest first.
pub const AGE_UNITS: [(char, u64); 5] =
    [('w', 604_800), ('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];

/// A whole number and a unit.
pub fn parse_age(text: &str) -> Result<Duration, String> {
    let seconds = |(unit, size): &(char, u64)| {
        text.strip_suffix(*unit)?.parse::<u64>().ok()?.checked_mul(*size)
    };
    let age = AGE_UNITS.iter().find_map(seconds).map(Duration::from_secs);
    age.ok_or_else(|| "expected a whole number and a unit (s, m, h, d or w), such as 30d".into())
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    reader: D,
) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(reader).unwrap_or_default();
    parse_age(&text).map(Some).map_err(serde::de::Error::custom)
}
