//! Masking keys and passwords in text that goes to someone who need not see them.

use std::sync::LazyLock;

use leakguard::{Kind, Mask, Redactor};
use regex::bytes::Regex;

use super::notable_lines::pattern;
use crate::json::splice;

const MASK: &str = "[secret]";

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
    Redactor::only(&kinds).mask(Mask::fixed(MASK))
});

/// Any other is told by the name that it is given. Quotes may be escaped, as in a call's arguments.
static BY_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?:(?i:secret|passw(?:or)?d|passphrase|pwd|token|credential|(?:api|access|private|secret|signing|encryption)[_-]?key)(?:_\w+)?|_(?:KEY|PASS))"#,
        r#"\\?["']?[ \t]*[:=][ \t]*(?:\\?["']([^"'\\\n]{4,})\\?["']|([^\s"'\\]{6,}))"#,
        r#"|(?i:\b(?:bearer|authorization: basic)|--password|--token|--api-key) ([\w.~+/=-]{8,})"#,
    ))
});

/// `text` with each key and password replaced by a mark.
pub(crate) fn masked(text: &str) -> String {
    let text = BY_FORM.clean(text);
    let secret = |found: regex::bytes::Captures| {
        let bare = found.get(2).or(found.get(3)).filter(|value| {
            let is_assigned = found[0].contains(&b'=') && !found[0].contains(&b' ');
            is_literal(value.as_bytes(), is_assigned)
        });
        Some((found.get(1).or(bare)?.range(), MASK))
    };
    splice(&text, BY_NAME.captures_iter(text.as_bytes()).filter_map(secret).collect())
}

/// Whether a value without quotes is a secret itself, and not code, a path or a count. Code spaces
/// its assignments, and files of variables do not.
fn is_literal(value: &[u8], is_assigned: bool) -> bool {
    let is_code = value.starts_with(b"$")
        || value.starts_with(b"/")
        || value.starts_with(MASK.as_bytes())
        || value.contains(&b'(');
    !is_code && (is_assigned || value.iter().any(u8::is_ascii_digit))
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
            ("signing_key: 9f8e7d6c5b4a".into(), "9f8e7d6c5b4a"),
            (r#"{"text":"{\"apiKey\": \"plum pie\"}"}"#.into(), "plum pie"),
            ("-H 'Authorization: Bearer abc123def456'".into(), "abc123def456"),
        ] {
            assert!(!masked(&text).contains(secret) && masked(&text).contains(MASK), "{text}");
        }
    }

    #[test]
    fn code_and_prose_stay() {
        for text in
            ["token = lexer.next()", "password: String,", "max_tokens=128000", "PWD=/srv/shop"]
        {
            assert_eq!(masked(text), text);
        }
    }
}
