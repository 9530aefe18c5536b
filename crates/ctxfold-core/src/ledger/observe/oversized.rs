//! Calls and results of many megabytes. Reading one takes several copies of it, and the ledger
//! keeps only its ends and its errors, so its middle is left out first.

use std::borrow::Cow;

use crate::json::Node;
use crate::text::clip::clip_text;
use crate::text::notable_lines::error_lines;

const MAX_BYTES: usize = 8 << 20;
const KEPT_TOKENS: usize = 200_000;

/// `text`, or its ends if it is huge. JSON that is huge only for its long strings stays JSON.
pub(crate) fn bounded(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.len() <= MAX_BYTES {
        return text;
    }
    let json = Node::if_shallow(&text);
    let as_json = json.and_then(|json| json.with_ends_of_long_strings(MAX_BYTES));
    as_json.unwrap_or_else(|| clip_text(&text, KEPT_TOKENS, "omitted", error_lines).into()).into()
}
