//! Compaction with no model and no server.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

use ctxfold::{CompactOptions, Compactor, Transcript};

use crate::session::Session;
use crate::{median, milliseconds, parse_time, peak_memory};

const FOLDED_TOKENS: usize = 200_000;

pub(crate) async fn fold() {
    let tokens = |body: String| Transcript::parse(body).unwrap().history().tokens();
    let sizes = (600_000..).step_by(10_000);
    let mut bodies = sizes.map(|bytes| Session::new(0, bytes).body(false));
    let body = bodies.find(|body| tokens(body.clone()) >= FOLDED_TOKENS).unwrap();
    let compactor = Compactor::default();
    let options = CompactOptions::new(compactor.budget(FOLDED_TOKENS, None).unwrap());
    let (mut parses, mut reads, mut folds) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..21 {
        parses.push(parse_time(&body));
        let (copy, started) = (body.clone(), Instant::now());
        let mut transcript = Transcript::parse(copy).unwrap();
        reads.push(milliseconds(started));
        let started = Instant::now();
        let result = compactor.compact(transcript.history_mut(), &options).await.unwrap();
        folds.push(milliseconds(started));
        assert!(result.fold.is_some());
    }
    let (parse, read, fold) = (median(parses), median(reads), median(folds));
    println!(
        "A fold of {FOLDED_TOKENS} tokens ({} kB): {fold:.1} ms, {:.1} parses of {parse:.2} ms; \
         reading and counting them first: {read:.1} ms",
        body.len() / 1000,
        fold / parse,
    );
}

pub(crate) fn compact() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("session.json");
    for megabytes in [10, 100] {
        std::fs::write(&path, Session::new(0, megabytes * 1_000_000).body(false)).unwrap();
        let run = |_| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_ctxfold"));
            command.args(["compact", "--window", "200k"]).arg(&path);
            let started = Instant::now();
            let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            // The output is larger than a pipe holds, so the process is still there to be measured.
            process.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            let memory = peak_memory(process.id());
            assert!(process.wait_with_output().unwrap().status.success());
            (milliseconds(started), memory)
        };
        let (times, memories): (Vec<f64>, Vec<f64>) = (0..5).map(run).unzip();
        let (time, memory) = (median(times), median(memories));
        println!("ctxfold compact on {megabytes} MB: {time:.0} ms, {memory:.0} MB at most");
    }
}
