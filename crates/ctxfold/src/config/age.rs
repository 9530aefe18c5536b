//! Lengths of time, such as `30d`.

use std::str::FromStr;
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

/// How long the proxy keeps a conversation after its last use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// For this long, which is above 0.
    For(Duration),
    /// Until the user removes it.
    Forever,
}

impl FromStr for Retention {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_age(text) {
            _ if text == "forever" => Ok(Self::Forever),
            Ok(Duration::ZERO) => Err("retention must be above 0, or `forever`".into()),
            Ok(time) => Ok(Self::For(time)),
            Err(why) => Err(format!("{why}, or `forever`")),
        }
    }
}

impl<'de> Deserialize<'de> for Retention {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        String::deserialize(reader).unwrap_or_default().parse().map_err(serde::de::Error::custom)
    }
}
