//! A report as one HTML page, which loads nothing and runs only its own script.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use ctxfold::internal::Report;
use ring::digest::{SHA256, digest};

const HTML: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// They run as one module, in this order.
const SCRIPT: &str = concat!(
    include_str!("text.js"),
    include_str!("lists.js"),
    include_str!("charts.js"),
    include_str!("overview.js"),
    include_str!("folds.js"),
    include_str!("search.js"),
    include_str!("keys.js"),
    include_str!("main.js"),
);

pub(crate) fn render(title: &str, report: &Report) -> String {
    // A browser hashes the text after it has dropped the CRs that a checkout may add.
    let [style, script] = [STYLE, SCRIPT].map(|text| text.replace('\r', ""));
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src '{}'; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'",
        hash(&script),
        hash(&style)
    );
    let data = serde_json::json!({"title": title, "report": report}).to_string();
    // The data goes in last, so that nothing in it is taken for a slot.
    HTML.replacen("{{policy}}", &policy, 1)
        .replacen("{{style}}", &style, 1)
        .replacen("{{script}}", &script, 1)
        .replacen("{{data}}", &inert(&data), 1)
}

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())))
}

/// The same JSON, with nothing that could end its element or act on a terminal or an editor.
fn inert(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        let is_layout = matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if c == '<' || c.is_control() || is_layout {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
