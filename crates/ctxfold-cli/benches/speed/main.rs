//! The speed of the proxy, of a fold and of `ctxfold compact`, each beside its baseline.
//!
//! Arguments choose among `delay`, `excerpts`, `fold`, `compact` and `streams`. If `LITELLM` is the path of
//! that program, its proxy is measured too, and likewise another build of ctxfold in `BASELINE`.

mod offline;
mod proxied;
mod servers;
mod session;

use std::time::Instant;

#[tokio::main]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    let wants = |name| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);
    if wants("delay") {
        proxied::delay().await;
    }
    if wants("excerpts") {
        proxied::excerpts().await;
    }
    if wants("fold") {
        offline::fold().await;
    }
    if wants("compact") {
        offline::compact();
    }
    if wants("streams") {
        proxied::streams(10, "32k").await;
        proxied::streams(20, "64k").await;
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

/// The time to parse `body` into a `serde_json::Value`, without that to free it.
fn parse_time(body: &str) -> f64 {
    let started = Instant::now();
    let _value: serde_json::Value = std::hint::black_box(serde_json::from_str(body).unwrap());
    milliseconds(started)
}

/// A process's peak resident size in MB. Linux only.
fn peak_memory(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<f64>().ok());
    kibibytes.map_or(f64::NAN, |size| size * 1024.0 / 1e6)
}
