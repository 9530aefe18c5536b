//! Changes that leave JSON valid. Most changes to bytes do not, and get no further than its parser.

use std::ops::Range;

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Deserializer, Value};

const ODD_VALUES: [&str; 10] =
    ["null", "true", "0", "-1", "18446744073709551615", "\"\"", "\" \"", "[]", "{}", "[{}]"];

/// For `fuzz_mutator!`. A third of the changes are libFuzzer's own.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let random = &mut Rng::with_seed(seed.into());
    let changed = if random.u8(..3) == 0 { None } else { change_a_value(&data[..size], random) };
    match changed.filter(|changed| changed.len() <= max_size) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
}

fn change_a_value(input: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let (span, value) = any_value(input, random)?;
    let new = match (random.u8(..6), value) {
        (0, _) => random.choice(ODD_VALUES)?.into(),
        (1, _) => any_value(input, random)?.1.to_string(),
        (2, Value::String(text)) => Value::from(text.repeat(random.usize(2..30))).to_string(),
        (_, Value::String(text)) => Value::from(change_text(text)).to_string(),
        (_, Value::Array(mut items)) if !items.is_empty() => {
            let item = items.remove(random.usize(..items.len()));
            for _ in 0..random.u8(..4) {
                items.insert(random.usize(..=items.len()), item.clone());
            }
            Value::from(items).to_string()
        }
        (_, Value::Object(mut fields)) => {
            let key = random.choice(fields.keys())?.clone();
            fields.remove(&key);
            Value::from(fields).to_string()
        }
        _ => return None,
    };
    Some([&input[..span.start], new.as_bytes(), &input[span.end..]].concat())
}

fn change_text(text: String) -> String {
    let (size, mut bytes) = (text.len(), text.into_bytes());
    bytes.resize(size + 40, 0);
    let size = fuzzer_mutate(&mut bytes, size, size + 40);
    String::from_utf8_lossy(&bytes[..size]).into()
}

/// The first value after a random place that is a field's, a list's first, or a line's.
fn any_value(input: &[u8], random: &mut Rng) -> Option<(Range<usize>, Value)> {
    let places = random.usize(..=input.len())..input.len();
    places.filter(|at| b":[\n".contains(&input[*at])).find_map(|at| {
        let mut values = Deserializer::from_slice(&input[at + 1..]).into_iter();
        let value = values.next()?.ok()?;
        Some((at + 1..at + 1 + values.byte_offset(), value))
    })
}
