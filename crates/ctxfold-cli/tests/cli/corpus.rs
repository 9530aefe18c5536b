//! Recorded transcripts of real agents. `CTXFOLD_CORPUS` must name a folder with `claude-code`,
//! `codex`, `mini-swe-agent`, `kimi`, `tau-bench` and `other` in it. `--nocapture` shows the figures.

use std::fs;
use std::path::PathBuf;

use ctxfold::{Format, History, Message, Meter};
use ctxfold_testkit::{Api, Rules, count_tokens, texts};
use serde_json::{Value, json};

use crate::support::*;

fn files(agent: &str) -> Vec<PathBuf> {
    let corpus = std::env::var_os("CTXFOLD_CORPUS").expect("CTXFOLD_CORPUS names a folder");
    let entries = fs::read_dir(PathBuf::from(corpus).join(agent)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    assert!(!files.is_empty(), "no files for {agent}");
    files
}

/// The messages that a model would be sent.
fn messages(text: &str) -> Vec<Value> {
    let mut records = match serde_json::from_str::<Value>(text) {
        Ok(file) => file.get("traj").unwrap_or(&file["messages"]).as_array().unwrap().clone(),
        Err(_) => from_lines(text),
    };
    for record in records.iter_mut().filter(|record| record["role"] == "_system_prompt") {
        record["role"] = "system".into();
    }
    let is_sent = |role: &str| role != "exit" && !role.starts_with('_');
    records.retain(|record| is_sent(record["role"].as_str().unwrap()));
    records
}

/// A request with only the fields that providers read.
fn request(messages: &[Value]) -> Value {
    let mut messages = messages.to_vec();
    for message in &mut messages {
        message.as_object_mut().unwrap().remove("extra");
    }
    json!({"model": "recorded", "messages": messages})
}

/// Some recordings end on a call that was never answered. Its result must still be accepted.
fn pending_results(messages: &[Value]) -> Vec<Value> {
    let calls = messages.last().and_then(|last| last["tool_calls"].as_array());
    let result =
        |call: &Value| json!({"role": "tool", "tool_call_id": call["id"], "content": "ok"});
    calls.into_iter().flatten().map(result).collect()
}

fn check_compaction(agent: &str, window: usize) {
    let files = files(agent);
    let mut largest = 0;
    for file in &files {
        let name = file.display();
        let run = ctxfold(&["compact", "--window", &window.to_string()]).arg(file).assert();
        let original = messages(&fs::read_to_string(file).unwrap());
        let compacted = [messages(&run.success().out()), pending_results(&original)].concat();
        let compacted = request(&compacted);
        assert_eq!(Rules::LENIENT.validate(Api::Chat, &compacted), Ok(()), "{name}");
        let tokens = count_tokens(Api::Chat, &compacted);
        assert!(tokens <= window, "{name}: {tokens} tokens");
        largest = largest.max(tokens);

        let opening = original.into_iter().find(|message| message["role"] == "user").unwrap();
        let kept = texts(Api::Chat, &compacted).join("\n");
        for text in texts(Api::Chat, &request(&[opening])) {
            assert!(kept.contains(text.trim()), "{name}: the opening request is not whole");
        }
    }
    println!("{agent}: {} files, the largest result {largest} of {window} tokens", files.len());
}

#[test]
#[ignore = "needs the recordings that CTXFOLD_CORPUS names"]
fn mini_swe_agent_compacts() {
    check_compaction("mini-swe-agent", 16_000);
}

#[test]
#[ignore = "needs the recordings that CTXFOLD_CORPUS names"]
fn kimi_compacts() {
    check_compaction("kimi", 16_000);
}

#[test]
#[ignore = "needs the recordings that CTXFOLD_CORPUS names"]
fn tau_bench_compacts() {
    check_compaction("tau-bench", 5_000);
}

#[test]
#[ignore = "needs the recordings that CTXFOLD_CORPUS names"]
fn logs_become_valid_requests_that_fit() {
    for (agent, api) in [("claude-code", Api::Anthropic), ("codex", Api::Responses)] {
        for file in files(agent) {
            let run = ctxfold(&["compact", "--window", "16k"]).arg(&file).assert();
            let (body, name) = (run.success().json(), file.display());
            assert_eq!(ctxfold_testkit::validate(api, &body), Ok(()), "{name}");
            let cap = body["max_tokens"].as_u64().unwrap_or(0) as usize;
            assert!(count_tokens(api, &body) + cap <= 16_000, "{name}");
        }
    }
}

/// The relative error of each step's count, made before its prompt size is known.
fn anchored_errors(messages: &[Value]) -> Vec<f64> {
    let (mut history, mut meter) = (History::new(Format::Chat), Meter::default());
    let mut errors = Vec::new();
    for message in messages {
        if let Some(recorded) = message["extra"]["response"]["usage"]["prompt_tokens"].as_u64() {
            if meter.reported().is_some() {
                errors.push(meter.count(&history) as f64 / recorded as f64 - 1.0);
            }
            meter.measure(&history, recorded as usize);
        }
        history.push(Message::parse(Format::Chat, &message.to_string()).unwrap()).unwrap();
    }
    errors
}

#[test]
#[ignore = "needs the recordings that CTXFOLD_CORPUS names"]
fn anchored_counts_are_within_3_percent_for_95_percent_of_steps() {
    let (mut close, mut steps) = (0, 0);
    for file in files("mini-swe-agent") {
        let errors = anchored_errors(&messages(&fs::read_to_string(&file).unwrap()));
        let misses: Vec<_> = errors.iter().enumerate().filter(|(_, e)| e.abs() > 0.03).collect();
        println!("{}: {} steps, missed {misses:.3?}", file.display(), errors.len());
        close += errors.len() - misses.len();
        steps += errors.len();
    }
    println!("{close} of {steps} steps are within 3%");
    assert!(steps > 0 && close * 100 >= steps * 95);
}

#[test]
#[ignore = "needs the recordings that CTXFOLD_CORPUS names"]
fn other_formats_have_the_manifests_calls_or_are_refused_by_name() {
    for file in files("other") {
        let name = file.file_name().unwrap().to_str().unwrap();
        let manifest = fs::read_to_string(file.with_file_name("../MANIFEST.tsv")).unwrap();
        let row = manifest.lines().find(|row| row.starts_with(&format!("other/{name}"))).unwrap();
        let calls = row.split_once("calls=").unwrap().1.split(';').next().unwrap().trim();
        let done = ctxfold(&["inspect", "--json", file.to_str().unwrap()]).assert();
        match name.split('-').next() {
            Some("cursor") => _ = done.code(1).says("a Cursor transcript"),
            Some("openhands") => _ = done.code(1).says("OpenHands events"),
            _ => assert_eq!(done.success().json()["tool_calls"].to_string(), calls, "{name}"),
        }
    }
}
