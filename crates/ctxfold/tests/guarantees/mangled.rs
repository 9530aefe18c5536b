//! No input causes a panic.

use ctxfold::{CompactOptions, Compactor, Transcript};
use ctxfold_testkit::{Api, Script, Shape, validate};
use futures_util::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use crate::case::{Case, cases, seeded};
use crate::support::{Request, budget};

/// What shells, patches, logs and folds are made of, between bars.
const FRAGMENTS: &str = "\n|\n|\r\n| | |\t|'|\"|\\|`|```|\n```\n|$(|)|<<|<<'EOF'\n|<<-|\nEOF\n|&&|;|>|>>|2>&1\
    |cat |sed -i |sed -n |cd |rm |mv |tee |echo |grep -n |bash -c |git |-|=|:|/|..|src/a.rs|é|中文|😀|İ\
    |\u{a0}|\u{0}|\u{1b}[31m|error: |Traceback|exit code: |99999999999999999999|12|{|}|[|]|- [ ] |- [x]\
    |*** Begin Patch\n|*** Update File: |diff --git |+++ b/|@@|<output>|</output>|<returncode>|<\
    |<system-reminder>|</system-reminder>|never |## |### |[ctxfold: compacted context]\
    |[end of compacted context]|def |fn ";

fn texts() -> impl Strategy<Value = String> {
    let fragment = select(FRAGMENTS.split('|').chain(["|"]).collect::<Vec<_>>());
    let piece = prop_oneof![9 => fragment.prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    (vec(piece, 0..14), select(&[1, 1, 1, 60][..]))
        .prop_map(|(pieces, n)| pieces.concat().repeat(n))
}

fn values() -> impl Strategy<Value = Value> {
    let plain =
        [json!(null), json!(true), json!(-1), json!(1e300), json!(u64::MAX), json!([]), json!({})];
    let names = "user assistant tool system text tool_use tool_result thinking reasoning message image function_call";
    let leaf = prop_oneof![
        select(plain.to_vec()),
        select(names.split(' ').collect::<Vec<_>>()).prop_map(Value::from),
        texts().prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![vec(inner.clone(), 1..3).prop_map(Value::from), objects(inner)]
    })
}

fn objects(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let keys =
        "command command cmd path file_path content patch input old_string todos status type text";
    vec((select(keys.split(' ').collect::<Vec<_>>()), values), 1..4).prop_map(Value::from_iter)
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(n, item)| (n.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().filter(|(key, _)| key != "tools");
    below
        .flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")))
        .chain([at.into()])
        .collect()
}

fn small_body(case: &Case) -> Value {
    Script::generate(case.seed, Shape { steps: 6, result_tokens: 200, huge_tokens: 0 })
        .body(case.api)
}

/// What can be read can be compacted or refused, and what is written can be read.
fn assert_survives(case: &Case, bytes: Vec<u8>) {
    let Ok(mut transcript) = Transcript::parse(bytes) else { return };
    let options = CompactOptions::new(budget(case.window % 2_000 + 1, 0));
    let compactor = case.compactor();
    if let Ok(result) =
        compactor.compact(transcript.history_mut(), &options).now_or_never().unwrap()
    {
        let written = transcript.write(options.budget());
        assert!(Transcript::parse(written).is_ok(), "{}", result.receipt);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_value_may_stand_anywhere(case in cases(), edits in vec((any::<Index>(), values()), 1..4)) {
        let mut body = small_body(&case);
        for (place, value) in edits {
            let pointer = place.get(&pointers(&body, "")).clone();
            *body.pointer_mut(&pointer).unwrap() = value;
        }
        assert_survives(&case, body.to_string().into());
    }

    #[test]
    fn any_bytes_may_be_damaged(
        case in cases(),
        edits in vec((any::<Index>(), 0..9usize, prop_oneof![vec(any::<u8>(), 0..3), Just(br"\ud83d".to_vec())]), 1..3),
    ) {
        let mut bytes = small_body(&case).to_string().into_bytes();
        for (place, length, new) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), new);
        }
        assert_survives(&case, bytes);
    }

    #[test]
    fn tools_may_take_and_give_any_text(
        api in select(&Api::ALL[..]),
        window in 700..3_000usize,
        steps in vec((objects(prop_oneof![3 => texts().prop_map(Value::from), 1 => values()]), texts(), texts()), 1..8),
    ) {
        let letters: String = (0..steps.len()).map(|n| format!(" A(c{n}) T(c{n}) A U")).collect();
        let mut script = Script::parse(&format!("U{letters}")).pad(3, 1_500);
        for (n, (arguments, output, words)) in steps.into_iter().enumerate() {
            script = script.call(&format!("c{n}"), "shell", arguments).text(4 * n + 2, output).text(4 * n + 4, words + ".");
        }
        let mut request = Request::new(api, &script, budget(window, 0));
        // The second pass reads the first one's text back.
        for window in [window, 650] {
            let result = request.compact_now(&Compactor::default()).unwrap();
            prop_assert!(result.estimated_tokens <= window);
            prop_assert_eq!(validate(api, &request.sent()), Ok(()));
            request = Request::of_body(api, request.sent(), budget(650, 0));
        }
    }
}
