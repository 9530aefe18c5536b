//! The estimator's speed, beside that of exact counting with o200k.

use ctxfold_core::estimate_tokens;
use divan::{Bencher, black_box, counter::BytesCount};

const KINDS: [&str; 3] = ["code", "english", "chinese"];

fn main() {
    divan::main();
}

/// About a megabyte of text.
fn text(kind: &str) -> String {
    let page = match kind {
        "english" => include_str!("../tests/texts/english.txt"),
        "chinese" => include_str!("../tests/texts/chinese.txt"),
        _ => concat!(
            include_str!("../tests/texts/rust.txt"),
            include_str!("../tests/texts/python.txt"),
            include_str!("../tests/texts/typescript.txt"),
            include_str!("../tests/texts/go.txt"),
        ),
    };
    page.repeat(1_000_000 / page.len())
}

fn measure(bencher: Bencher, kind: &str, count: impl Fn(&str) -> usize) {
    let text = text(kind);
    // Both counters build their tables on first use.
    black_box(count("warm"));
    bencher.counter(BytesCount::of_str(&text)).bench_local(|| count(black_box(&text)));
}

#[divan::bench(args = KINDS)]
fn estimate(bencher: Bencher, kind: &str) {
    measure(bencher, kind, estimate_tokens);
}

#[divan::bench(args = KINDS)]
fn estimate_by_line(bencher: Bencher, kind: &str) {
    measure(bencher, kind, |text| text.lines().map(estimate_tokens).sum());
}

#[divan::bench(args = KINDS, sample_count = 10)]
fn tiktoken(bencher: Bencher, kind: &str) {
    measure(bencher, kind, |text| tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len());
}
