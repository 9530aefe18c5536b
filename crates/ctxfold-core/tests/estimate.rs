//! The estimator against the o200k tokenizer.

use ctxfold_core::estimate_tokens;
use serde_json::json;
use tiktoken_rs::o200k_base_singleton;

macro_rules! texts {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("texts/", $name, ".txt")))),*] };
}

const CODE: [(&str, &str); 5] = texts!["rust", "python", "typescript", "go", "c"];
const PROSE: [(&str, &str); 3] = texts!["english", "chinese", "chinese_story"];

fn exact_tokens(text: &str) -> usize {
    o200k_base_singleton().encode_ordinary(text).len()
}

fn assert_close<T: AsRef<str>>(texts: impl IntoIterator<Item = (&'static str, T)>) {
    let mut misses = Vec::new();
    for (name, text) in texts {
        let exact = exact_tokens(text.as_ref());
        let ratio = estimate_tokens(text.as_ref()) as f64 / exact as f64;
        println!("{name}: {ratio:.2} of {exact} tokens");
        if !(0.90..=1.15).contains(&ratio) {
            misses.push((name, ratio));
        }
    }
    assert!(misses.is_empty(), "over 15% high or 10% low: {misses:?}");
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

/// Two hundred lines, each made from its index and a random number.
fn lines(line: impl Fn(usize, u32) -> String) -> String {
    let bytes = noise(800);
    let numbers = bytes.as_chunks().0.iter().map(|&four| u32::from_le_bytes(four));
    numbers.enumerate().map(|(index, number)| line(index, number) + "\n").collect()
}

fn base64(bytes: &[u8]) -> String {
    let alphabet: Vec<char> =
        ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['+', '/']).collect();
    let groups = bytes.as_chunks().0.iter().map(|&[a, b, c]| u32::from_be_bytes([0, a, b, c]));
    groups.flat_map(|bits| [18, 12, 6, 0].map(|by| alphabet[(bits >> by) as usize % 64])).collect()
}

#[test]
fn only_empty_text_is_free() {
    assert_eq!(estimate_tokens(""), 0);
    for character in ('\0'..=char::MAX).filter(|&c| c < '\u{800}' || u32::from(c) % 61 == 0) {
        let tokens = estimate_tokens(&character.to_string());
        assert!((1..=4).contains(&tokens), "{character:?} is {tokens} tokens");
    }
}

#[test]
fn code() {
    assert_close(CODE);
}

#[test]
fn code_with_windows_line_ends() {
    assert_close(CODE.map(|(name, text)| (name, text.replace('\n', "\r\n"))));
}

#[test]
fn code_escaped_as_json() {
    assert_close(CODE.map(|(name, text)| (name, json!(text).to_string())));
}

#[test]
fn prose() {
    assert_close(PROSE);
    assert_close(texts!["japanese", "korean", "russian", "emoji"]);
}

/// Accents stand in for the language, so everyday French or German is priced like jargon.
#[test]
fn accented_prose_errs_high() {
    let text = include_str!("texts/accented.txt");
    let ratio = estimate_tokens(text) as f64 / exact_tokens(text) as f64;
    assert!((1.0..=1.2).contains(&ratio), "{ratio}");
}

#[test]
fn numeric_logs() {
    let service = lines(|i, n| {
        let (minute, second, took) = (i / 60, i % 60, n % 900);
        format!("2025-06-14T09:{minute:02}:{second:02}Z INFO request={n} status=200 took={took}ms")
    });
    let columns = lines(|i, n| format!("{i:>6} {:>12.4} {:>10.3e}", f64::from(n) / 1e6, n));
    let csv = lines(|i, n| format!("{i},{},-{:.6}", n % 5000, f64::from(n) / 4e9));
    assert_close([("service log", service), ("columns", columns), ("csv", csv)]);
}

#[test]
fn base64_text() {
    let code = CODE.map(|(_, text)| text).concat();
    let texts = [
        ("base64 of noise", base64(&noise(6000))),
        ("base64 of code", base64(code.as_bytes())),
        ("base64 of prose", base64(PROSE[0].1.as_bytes())),
        ("base64 of zeros", base64(&[0; 3000])),
    ];
    assert_close(texts);
}

#[test]
fn identifiers_and_json() {
    let hex = |n: u32| blake3::hash(&n.to_le_bytes()).to_hex();
    let uuids =
        lines(|_, n| [0..8, 8..12, 12..16, 16..20, 20..32].map(|r| hex(n)[r].to_owned()).join("-"));
    let paths = lines(|i, n| {
        let folder = ["src/api/handlers", "./node_modules/left-pad/lib", "/var/lib/app"][i % 3];
        let file = ["index.js", "user_profile.py", "README.md", "mod.rs"][n as usize % 4];
        format!("{folder}/{file}")
    });
    let order = |n: u32| {
        let items = json!([{"name": "Desk lamp", "price": f64::from(n % 9000) / 100.0}]);
        json!({"order_id": n, "status": "shipped", "gift": false, "note": null, "items": items})
    };
    let texts = [
        ("hex", lines(|_, n| hex(n).to_string())),
        ("uuids", uuids),
        ("paths", paths),
        ("compact json", lines(|_, n| order(n).to_string())),
        ("indented json", lines(|_, n| format!("{:#}", order(n)))),
    ];
    assert_close(texts);
}

#[test]
fn long_runs() {
    let units = [" ", "\t", "\n", "\r\n", "-", "=", ".", "~", "!", ">", "(", "}", "a", "7"];
    assert_close(units.map(|unit| (unit, unit.repeat(2048))));
}

#[test]
fn one_enormous_word() {
    let word =
        |first: u8| noise(3000).iter().map(|n| char::from(first + n % 26)).collect::<String>();
    assert_close([("small letters", word(b'a')), ("capitals", word(b'A'))]);
    let bases =
        noise(3000).iter().map(|&n| char::from(b"acgt"[usize::from(n % 4)])).collect::<String>();
    assert_close([("bases", bases)]);
}

/// The sum runs high, as o200k joins a line break to the punctuation or break before it.
#[test]
fn lines_add_up_to_about_the_whole() {
    for (name, text) in CODE.into_iter().chain(PROSE) {
        let sum: usize = text.lines().map(|line| estimate_tokens(line) + 1).sum();
        let ratio = sum as f64 / estimate_tokens(text) as f64;
        println!("{name} by line: {ratio:.2}");
        assert!((0.98..=1.15).contains(&ratio), "{name}: {ratio}");
    }
}
