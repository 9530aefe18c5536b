//! A process that is killed, and a disk that fills up.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use ctxfold::{Context, Error, Format, Message, SqliteStore, StoreError};

use crate::child;
use crate::scene::{log, options, summarising};
use crate::sqlite_file::open;

/// The message with this number. Every third or so brings on a compaction.
fn message(number: usize) -> Message {
    let build = if number % 2 == 1 { Message::user } else { Message::assistant };
    build(Format::Chat, &log(number, 25))
}

/// Adds the next message and compacts if that is due, saying on stdout how far it has come.
async fn step(context: &mut Context) -> Result<(), Error> {
    context.append(message(context.len() + 1)).await?;
    println!("saved {}", context.len());
    let (compactor, options) = (summarising(), options(2500));
    if context.is_due(&compactor, options.budget()) {
        println!("compacting");
        context.compact(&compactor, &options).await?;
        println!("compacted");
    }
    Ok(())
}

fn last_saved<'a>(lines: impl DoubleEndedIterator<Item = &'a str>) -> usize {
    lines.rev().find_map(|line| line.strip_prefix("saved ")?.parse().ok()).unwrap_or(0)
}

async fn assert_intact(context: &Context, saved: usize) {
    assert!(context.len() >= saved, "{} of {saved} messages", context.len());
    for number in 1..=context.len() {
        assert_eq!(context.recall().message(number).await, Ok(message(number)));
    }
}

#[tokio::test]
#[ignore = "a child of a_killed_process_loses_no_acknowledged_message"]
async fn writer() {
    let Some(folder) = child::folder() else { return };
    println!("\nopening");
    let mut context = open(&folder, "a").await;
    loop {
        step(&mut context).await.unwrap();
    }
}

#[tokio::test]
async fn a_killed_process_loses_no_acknowledged_message() {
    let (mut kills, mut in_compaction) = (0, 0);
    while kills < 200 || in_compaction < 20 {
        assert!(kills < 2000, "too few kills came during a compaction");
        // A new store now and then, so that its creation is interrupted too.
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..10 {
            let [events, pause] = [(); 2].map(|()| getrandom::u32().unwrap());
            let mut child = child::command(&[], "crash::writer", folder.path()).spawn().unwrap();
            let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
            let mut lines = lines.skip_while(|line| line != "opening");
            let mut said: Vec<String> = lines.by_ref().take(1 + events as usize % 8).collect();
            std::thread::sleep(Duration::from_micros(u64::from(pause % 4000)));
            child.kill().unwrap();
            assert_eq!(child.wait().unwrap().code(), None, "the child ended by itself");
            said.extend(lines);

            kills += 1;
            in_compaction += usize::from(said.last().unwrap() == "compacting");
            assert_intact(
                &open(folder.path(), "a").await,
                last_saved(said.iter().map(String::as_str)),
            )
            .await;
        }
    }
    println!("{kills} kills, {in_compaction} during a compaction");
}

/// Writes until that fails, and gives the error.
async fn fill(context: &mut Context) -> Error {
    println!();
    loop {
        if let Err(error) = step(context).await {
            let text = error.to_string();
            assert!(
                text.contains("disk") && text.contains("full") && text.contains("store.db"),
                "{text}"
            );
            assert_intact(context, 5).await;
            return error;
        }
        assert!(context.len() < 5000, "the disk never filled");
    }
}

#[tokio::test]
#[ignore = "a child of a_full_disk_is_a_clear_error_that_loses_nothing"]
async fn on_a_small_disk() {
    let Some(folder) = child::folder() else { return };
    std::fs::write(folder.join("ballast"), [1; 400_000]).unwrap();
    let mut context = open(&folder, "a").await;
    assert!(matches!(fill(&mut context).await, Error::Store(StoreError::Full(_))));
    let second = SqliteStore::open(folder.join("second.db")).unwrap_err().to_string();
    assert!(second.contains("disk") && second.contains("full"), "{second}");

    std::fs::remove_file(folder.join("ballast")).unwrap();
    step(&mut context).await.unwrap();
    fill(&mut context).await;
    let saved = context.len();
    drop(context);
    assert_intact(&open(&folder, "a").await, saved).await;
}

#[tokio::test]
#[ignore = "a child of a_full_disk_is_a_clear_error_that_loses_nothing"]
async fn under_a_size_limit() {
    let Some(folder) = child::folder() else { return };
    fill(&mut open(&folder, "a").await).await;
}

/// Runs `on_a_small_disk` on a tmpfs in a mount namespace of its own, where the system allows one.
fn try_small_disk(folder: &Path) {
    let mount = r#"mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec "$@""#;
    let wrapper = ["unshare", "-Urm", "sh", "-c", mount, folder.to_str().unwrap()];
    match child::command(&wrapper, "crash::on_a_small_disk", folder).output() {
        Ok(output) if output.stdout.starts_with(b"mounted") => {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        _ => println!("no tmpfs can be mounted here, so only the size limit is tested"),
    }
}

#[tokio::test]
async fn a_full_disk_is_a_clear_error_that_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    try_small_disk(folder.path());

    let wrapper = ["sh", "-c", r#"trap '' XFSZ; ulimit -f 1500; exec "$@""#, "sh"];
    let output =
        child::command(&wrapper, "crash::under_a_size_limit", folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let saved = last_saved(str::from_utf8(&output.stdout).unwrap().lines());
    let mut context = open(folder.path(), "a").await;
    assert_eq!(context.len(), saved);
    assert_intact(&context, 5).await;
    step(&mut context).await.unwrap();
}
