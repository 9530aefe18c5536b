//! Importing and exporting Kimi CLI's `context.jsonl`.

use ctxfold::{Compactor, Context, Format, Transcript};
use ctxfold_testkit::{Api, Rules};
use serde_json::{Value, json};

use crate::scene::{options, talk};

const FILE: &str = r#"{"role":"_system_prompt","content":"Be brief."}
{"role":"_checkpoint","id":0}
{"role":"user","content":"列出文件"}
{"role":"_checkpoint","id":1}
{"role":"assistant","content":[{"type":"think","think":"I should look.","encrypted":null}],"tool_calls":[{"type":"function","id":"Shell:0","function":{"name":"Shell","arguments":"{\"command\":\"ls\"}"}}]}
{"role":"_usage","token_count":900}
{"role":"tool","content":[{"type":"text","text":"a.rs"}],"tool_call_id":"Shell:0"}
{"role":"_checkpoint","id":2}
{"role":"assistant","content":[{"type":"think","think":"One file."},{"type":"text","text":"Only a.rs."}]}
{"role":"_usage","token_count":930}
{"role":"user","content":"Thanks. Now read it."}
"#;

async fn imported(file: &str) -> Context {
    let mut context = Context::in_memory(Format::Chat);
    context.import_kimi(&Transcript::parse(file).unwrap()).await.unwrap();
    context
}

#[tokio::test]
async fn an_import_has_the_counts_and_checkpoints_of_its_file() {
    let mut context = imported(FILE).await;
    assert_eq!((context.len(), context.token_count()), (5, 930));
    assert!((935..950).contains(&context.token_count_with_pending()));
    context.revert(2).await.unwrap();
    assert_eq!((context.len(), context.token_count()), (3, 900));
    assert!(context.token_count_with_pending() > 900);
    context.revert(0).await.unwrap();
    assert_eq!((context.len(), context.view()[0].text()), (0, "Be brief.".into()));
}

#[tokio::test]
async fn think_parts_are_sent_as_reasoning_and_stored_as_they_came() {
    let context = imported(FILE).await;
    let body = json!({"model": "m", "messages": context.view()});
    assert_eq!(Rules::DEEPSEEK.validate(Api::Chat, &body), Ok(()));
    assert!(!body.to_string().contains(r#""think""#));
    assert_eq!(body["messages"][2]["reasoning_content"], "I should look.");
    assert_eq!(context.view()[4].text(), "Only a.rs.");
    assert_eq!(context.recall().message(2).await.unwrap().json(), FILE.lines().nth(4).unwrap());
}

#[tokio::test]
async fn an_export_has_every_line_and_imports_again() {
    let context = imported(FILE).await;
    let file = context.export_kimi().await.unwrap();
    let lines = |file: &str| {
        file.lines().filter(|line| !line.contains("_usage")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(lines(&file), lines(FILE));
    let again = imported(&file).await;
    assert_eq!(again.view(), context.view());
    assert_eq!(again.token_count_with_pending(), context.token_count_with_pending());
}

#[tokio::test]
async fn a_folded_export_is_the_view() {
    let mut context = Context::in_memory(Format::Chat);
    context.set_system("Be brief.").await.unwrap();
    talk(&mut context, 0..30).await;
    context.compact(&Compactor::default(), &options(3000)).await.unwrap();
    let file = context.export_kimi().await.unwrap();
    let lines: Vec<Value> = file.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines[1], json!({"role": "_checkpoint", "id": 0}));
    assert_eq!(lines.last().unwrap()["token_count"], context.token_count_with_pending());
    assert_eq!(imported(&file).await.view(), context.view());
}

#[tokio::test]
async fn other_formats_are_refused() {
    let mut context = Context::in_memory(Format::Anthropic);
    assert!(context.import_kimi(&Transcript::parse(FILE).unwrap()).await.is_err());
    assert!(context.view().is_empty() && context.export_kimi().await.is_err());
}
