//! Files as editors and shells save them give the same result.

use serde_json::{Value, json};

use crate::support::*;

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn result(file: impl Into<Vec<u8>>) -> Vec<Value> {
    let text = piped("compact", &[], file).success().out();
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
}

#[test]
fn encoding_line_ends_and_role_case_do_not_matter() {
    let messages = chat_messages();
    for text in [to_lines(&messages), format!("{:#}", json!({"messages": messages}))] {
        let (expected, marked) = (result(text.clone()), format!("\u{feff}{text}"));
        let variants: [(&str, Vec<u8>); 6] = [
            ("BOM", marked.clone().into()),
            ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
            ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
            ("CRLF", text.replace('\n', "\r\n").into()),
            ("blank lines", format!("\n{}", text.replace('\n', "\n \n")).into()),
            (
                "role case",
                text.replace("\"user\"", "\"User\"").replace("\"tool\"", "\"TOOL\"").into(),
            ),
        ];
        for (name, variant) in variants {
            assert_eq!(result(variant), expected, "{name}");
        }
    }
}

#[test]
fn pretty_printed_records_come_back_one_on_a_line() {
    let pretty: String = chat_messages().iter().map(|message| format!("{message:#}\n")).collect();
    let compacted = from_lines(&piped("compact", &[], pretty).success().out());
    assert_eq!(compacted, result(to_lines(&chat_messages())));
}

#[test]
fn a_lone_surrogate_is_replaced_in_the_fold_and_untouched_in_the_tail() {
    let last = r#"{"role":"assistant","content":"cut \ud83d"}"#;
    let text = to_lines(&chat_messages()).replace('🎉', r"\ud83c") + last;
    let compacted = piped("compact", &[], text).success().out();
    assert!(compacted.contains(&OPENING.replace('🎉', "\u{fffd}")), "{compacted}");
    assert_eq!(compacted.lines().last(), Some(last));
}

#[test]
fn a_torn_last_line_is_a_warning() {
    let whole = to_lines(&chat_messages());
    let last = r#"{"role":"assistant","content":"谢"#.as_bytes();
    for length in [1, 12, last.len() - 1] {
        let run = piped("compact", &[], [whole.as_bytes(), &last[..length]].concat()).success();
        run.says("warning: standard input: line 21 is cut short");
        assert_eq!(from_lines(&run.out()), result(whole.clone()));
    }
}
