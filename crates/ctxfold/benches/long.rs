//! What a long conversation costs: `cargo bench -p ctxfold --bench long`.
//!
//! It has no harness, since each figure needs the history that came before it.

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ctxfold::{
    CompactOptions, Compactor, Context, Format, MemoryStore, Message, SqliteStore, Store,
    ToolResult,
};
use serde_json::json;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A step's cost is the mean over this many, which take in several compactions.
const SPAN: usize = 500;
const RUNS: usize = 5;

/// A call and its result of `lines` lines.
fn step(n: usize, lines: usize) -> Outcome<Vec<Message>> {
    let (id, arguments) = (format!("call_{n}"), json!({"command": format!("make unit_{n}")}));
    let function = json!({"name": "shell", "arguments": arguments.to_string()});
    let call = json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]});
    let line =
        |line| format!("src/unit_{n}.rs:{line}: compiled \"part_{line}\" with no warnings\n");
    let result = ToolResult::ok(id, (0..lines).map(line).collect::<String>());
    let mut messages = vec![Message::parse(Format::Chat, &call.to_string())?];
    messages.extend(Message::tool_results(Format::Chat, &[result]));
    Ok(messages)
}

async fn start(store: Arc<dyn Store>, window: usize) -> Outcome<(Context, CompactOptions)> {
    let mut context = Context::open(store, "long", Format::Chat).await?;
    context.append(Message::user(Format::Chat, "Build every unit.")).await?;
    Ok((context, CompactOptions::new(Compactor::default().budget(window, Some(window / 8))?)))
}

async fn steps(name: &str, store: Arc<dyn Store>) -> Outcome {
    let (mut context, options) = start(store, 8_000).await?;
    let (compactor, mut times) = (Compactor::default(), Vec::new());
    for n in 0..10_000 {
        let (messages, start) = (step(n, 8)?, Instant::now());
        context.compact_if_due(&compactor, &options).await?;
        black_box(context.view());
        context.extend(messages).await?;
        times.push(start.elapsed());
    }
    for end in [1_000, 10_000] {
        let mean = times[end - SPAN..end].iter().sum::<Duration>() / SPAN as u32;
        println!("a step at {end} steps, {name}: {mean:.2?}");
    }
    Ok(())
}

/// Stores a conversation of 100 MB, and gives it as a JSON array.
async fn build(path: &Path) -> Outcome<String> {
    let (mut context, options) = start(Arc::new(SqliteStore::open(path)?), 128_000).await?;
    let (mut jsons, mut bytes) = (Vec::new(), 0);
    while bytes < 100_000_000 {
        let messages = step(jsons.len() / 2, 80)?;
        bytes += messages.iter().map(|message| message.json().len()).sum::<usize>();
        jsons.extend(messages.iter().map(|message| message.json().to_owned()));
        context.extend(messages).await?;
        context.compact_if_due(&Compactor::default(), &options).await?;
    }
    Ok(format!("[{}]", jsons.join(",")))
}

/// Runs in a new process, so that the peak of memory is its own.
async fn reopen(path: &str) -> Outcome {
    let start = Instant::now();
    let mut context =
        Context::open(Arc::new(SqliteStore::open(path)?), "long", Format::Chat).await?;
    let (shown, all) = (context.view().len(), context.len());
    println!("reopen and view {shown} of {all} messages: {:.2?}, peak {}", start.elapsed(), peak());

    let start = Instant::now();
    black_box(context.recall().search("src/unit_77.rs").await?);
    println!("  then search them all: {:.2?}, peak {}", start.elapsed(), peak());

    let (start, compactor) = (Instant::now(), Compactor::default());
    context.compact(&compactor, &CompactOptions::new(compactor.budget(32_000, None)?)).await?;
    println!("  then the first compaction: {:.2?}, peak {}", start.elapsed(), peak());
    Ok(())
}

fn peak() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    peak.map_or("unknown", str::trim).into()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [word, path] if word == "reopen" => return reopen(path).await,
        // `cargo test --all-targets` runs this too, without the flag.
        _ if !arguments.contains(&"--bench".into()) => return Ok(()),
        _ => {}
    }
    let folder = tempfile::tempdir()?;
    steps("in memory", Arc::new(MemoryStore::new())).await?;
    steps("in SQLite", Arc::new(SqliteStore::open(folder.path().join("steps.db"))?)).await?;

    let path = folder.path().join("long.db");
    let text = build(&path).await?;
    println!("{} bytes as JSON, {} in the store", text.len(), path.metadata()?.len());
    let mut best = Duration::MAX;
    for _ in 0..RUNS {
        let start = Instant::now();
        let parsed: serde_json::Value = serde_json::from_str(&text)?;
        best = best.min(start.elapsed());
        black_box(parsed);
    }
    println!("one serde_json parse, best of {RUNS}: {best:.2?}");
    let status = Command::new(std::env::current_exe()?).arg("reopen").arg(&path).status()?;
    if status.success() { Ok(()) } else { Err("reopening failed".into()) }
}
