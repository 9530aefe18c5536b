//! Masking keys and passwords in text that goes to someone who need not see them.

use std::ops::Range;
use std::sync::LazyLock;

use leakguard::{Kind, Redactor};
use regex::bytes::Regex;

use super::notable_lines::pattern;
use super::{head, tail};
use crate::json::splice;

const MASK: &str = "[secret]";
/// The longest secret is a private key, which takes up to 3.3 kB.
const CONTEXT_BYTES: usize = 3500;

/// The kinds of key that can be told by their form.
static BY_FORM: LazyLock<Redactor> = LazyLock::new(|| {
    use Kind::*;
    let kinds = [
        PrivateKey,
        Jwt,
        AwsAccessKey,
        UrlCredentials,
        GitHubToken,
        SlackToken,
        StripeKey,
        GoogleApiKey,
        OpenAiKey,
        AzureConnectionString,
        TelegramToken,
        DiscordToken,
    ];
    Redactor::only(&kinds)
});

/// The names that a secret is given.
const NAME: &str = r"(?:(?i:secret|passw(?:or)?d|passphrase|token|credential|(?:api|access|private|secret|signing|encryption)[_-]?key)(?:_\w+)?|_(?:KEY|PASS|PWD))";

/// Any other is told by what stands before it. Each pattern has the secret in its one group. Quotes may be
/// escaped, as in a call's arguments.
static BY_CONTEXT: LazyLock<Regex> = LazyLock::new(|| {
    let quote = r#"\\?["']"#;
    let patterns = [
        format!(r#"(?:{NAME}|"auth){quote}?[ \t]*[:=][ \t]*{quote}([^"'\\\n]{{4,}}){quote}"#),
        // A variable's value may be anything but another variable.
        format!(r#"(?m:^|[\s"']|\\n)[A-Z0-9_]*{NAME}=([^\s"'\\$][^\s"'\\]{{5,}}|\$[a-z][^\s"'\\]{{5,}})"#),
        // In code the value is a name, a type or a call, and the line seldom ends with it.
        format!(r#"{NAME}(?:[ \t]*[:=][ \t]*)([\w+/=@!#%^&*~-]*\d[\w+/=@!#%^&*~.-]{{3,}}|[\w+/=@!#%^&*~-]{{5,}}\d)(?:$|[\s"'\\,;&])"#),
        r"(?m)(?i:passw(?:or)?d|secret)[ \t]*[:=][ \t]*([a-z][a-zA-Z-]{7,})[ \t\r]*$".into(),
        format!(r"<\w*{NAME}>([^<\s]{{4,}})</"),
        format!(r"name: \w*{NAME}\s+value: (\S{{4,}})"),
        r"\blogin \S+\s+password (\S+)".into(),
        r#"\bcurl\b[^\n]* (?:-u|--user) ["']?[^\s:]+:([^\s"'\\]+)"#.into(),
        r"(?i:\bbearer|authorization: basic|--password|--token|--api-key) ([\w.~+/=-]*\d[\w.~+/=-]{5,})".into(),
        r"(?i:secret_access_key|key-data|cookie)[ \t]*[:=][ \t]*(\S{16,})".into(),
        r"(?mi:passw(?:or)?d[ \t]*[:=][ \t]*([a-z]\w*\d\w*[$!@#%][^\s(]*)[ \t\r]*$)".into(),
        r"(?m)(?:^| )[a-z][\w-]*(?:\.[\w-]+)*:(?:5432|\*):[\w*-]+:[\w-]+:(\S+)$".into(),
        r"PRIVATE KEY-----\s+((?:[\w+/=]{16,}\s*)+)".into(),
        r"\b(ya29\.[\w.-]{16,})".into(),
        r"\b((?:hf_|glpat-|npm_|pypi-|gsk_|xai-|sk-)[\w-]{20,})".into(),
    ];
    pattern(&patterns.join("|"))
});

/// Names that look like a secret's, for values that are none. They end within this much before the value.
const NAME_BYTES: usize = 40;
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:(?:page|next|continuation)_?token|token_(?:limit|count|budget|type)",
        r"|(?:sort|primary|foreign|partition|cache)_key)\W+$",
    ))
});

static ENDS_IN_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{NAME}$")));

/// Whether a value under this name is a key or a password.
pub(crate) fn is_secrets_name(name: &str) -> bool {
    ENDS_IN_NAME.is_match(name.as_bytes()) && !HARMLESS.is_match(format!("{name}=").as_bytes())
}

/// `text` with each key and password replaced by a mark.
pub(crate) fn masked(text: &str) -> String {
    masked_unless(text, |_| false)
}

/// The same, but for those that are `wanted`.
pub(crate) fn masked_unless(text: &str, wanted: impl Fn(&str) -> bool) -> String {
    let mask = |text: &str, found: Vec<Range<usize>>| {
        let unwanted = found.into_iter().filter(|range| !wanted(&text[range.clone()]));
        splice(text, unwanted.map(|range| (range, MASK)).collect())
    };
    let text = mask(text, by_form(text));
    mask(&text, by_context(&text))
}

/// The `part` of `text`, masked. What shows that it holds a secret may stand outside it.
pub(crate) fn masked_part(text: &str, part: Range<usize>) -> String {
    let from = part.start - tail(&text[..part.start], CONTEXT_BYTES).len();
    let around = &text[from..part.end + head(&text[part.end..], CONTEXT_BYTES).len()];
    let mut found = [by_form(around), by_context(around)].concat();
    found.sort_by_key(|secret| secret.start);
    let (mut masked, mut next) = (String::new(), part.start);
    for (start, end) in found.into_iter().map(|secret| (from + secret.start, from + secret.end)) {
        if end > next && start < part.end {
            masked.extend([&text[next..start.max(next)], MASK]);
            next = end.min(part.end);
        }
    }
    masked + &text[next..part.end]
}

fn by_context(text: &str) -> Vec<Range<usize>> {
    let secret = |found: regex::bytes::Captures| {
        let secret = found.iter().skip(1).flatten().next()?.range();
        let name = tail(text.get(..secret.start)?, NAME_BYTES);
        (!HARMLESS.is_match(name.as_bytes())).then_some(secret)
    };
    BY_CONTEXT.captures_iter(text.as_bytes()).filter_map(secret).collect()
}

/// Looking for each form is slow, so only the lines that could hold one are searched.
fn by_form(text: &str) -> Vec<Range<usize>> {
    let is_random = |run: &[u8]| {
        run.len() >= 30
            || run.len() >= 10
                && (run.iter().any(u8::is_ascii_digit) || !run.iter().any(u8::is_ascii_lowercase))
    };
    let may_hold = |line: &&str| {
        line.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()).any(is_random)
            || line.contains('@') && line.contains("://")
            || line.contains("Key=")
    };
    let pieces = match text.contains("PRIVATE KEY") {
        true => vec![text],
        false => text.lines().filter(may_hold).collect(),
    };
    let found_in = |piece: &str| {
        let at = piece.as_ptr().addr() - text.as_ptr().addr();
        BY_FORM.find(piece).into_iter().map(move |found| at + found.start..at + found.end)
    };
    pieces.into_iter().flat_map(found_in).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_passwords_are_masked_by_form_or_by_name() {
        let github = format!("ghp_{}", "a1B2".repeat(9));
        for (text, secret) in [
            (format!("pushed with {github} today"), github.as_str()),
            ("mysql://root:opensesame@db/x".into(), "opensesame"),
            ("MAIL_PASSWORD=correcthorse\nPORT=25".into(), "correcthorse"),
            ("DB_PASSWORD=Xk(mQvLp".into(), "mQvLp"),
            ("db:\n  password: batterystaple\n".into(), "batterystaple"),
            ("<password>plum pie</password><password>pear</password>".into(), "pear"),
            ("- name: DB_PASSWORD\n  value: plumpie".into(), "plumpie"),
            ("curl -s -u ann:plumpie https://a.test".into(), "plumpie"),
            ("aws_secret_access_key = plum/pie+and/custard".into(), "custard"),
            ("password: Plum4pie$x".into(), "pie"),
            ("db.test:5432:shop:ann:plumpie".into(), "plumpie"),
            ("-----BEGIN PRIVATE KEY-----\nMIIEvplumpieAAAABBBB\n".into(), "plumpie"),
            ("signing_key: 9f8e7d6c5b4a".into(), "9f8e7d6c5b4a"),
            (r#"{"text":"{\"apiKey\": \"plum pie\"}"}"#.into(), "plum pie"),
            ("-H 'Authorization: Bearer abc123def456'".into(), "abc123def456"),
        ] {
            assert!(!masked(&text).contains(secret) && masked(&text).contains(MASK), "{text}");
        }
    }

    #[test]
    fn code_and_prose_stay() {
        for text in [
            "token = lexer.next()",
            "password: String,",
            "max_tokens=128000",
            "PWD=/srv/shop",
            "next_page_token: Cg81aXz9",
        ] {
            assert_eq!(masked(text), text);
        }
    }
}
