//! `ctxfold store` and `--store`.

use crate::support::*;
use crate::workplace::*;

#[test]
fn list_shows_the_newest_first() {
    let place = Workplace::new();
    let handle = place.folded("garden", "hello");
    place.chat("厨房", "hello\n").success();
    let listed = place.listed();
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], ["厨房", "garden"]);
    assert_eq!([&listed[0]["messages"], &listed[1]["messages"]], [2, 26]);
    let table = place.run(&["store", "list"]).success().out();
    let row: Vec<&str> = table.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(row[1..], ["ago", "never", "26", "-", "-", "garden", "hello"]);
    assert_eq!(listed[1]["fold"], handle);
}

#[test]
fn forget_goes_on_after_an_unknown_name_and_spares_a_shared_start() {
    let place = Workplace::new();
    for name in ["a", "b"] {
        place.chat(name, "the same start\n").success();
    }
    place.run(&["store", "forget", "nobody", "a"]).code(1).says("\"nobody\"").says("Forgot a.");
    assert_eq!(place.listed().len(), 1);
    place.run(&["recall", "b", "--message", "1"]).success().stdout("the same start");
}

#[test]
fn prune_takes_only_what_is_older() {
    let place = Workplace::new();
    place.chat("a", "hello\n").success();
    let prune = |age| place.run(&["store", "prune", "--older-than", age]);
    for age in ["30d", "18446744073709551615s"] {
        prune(age).success().says("Forgot 0 conversations");
    }
    for age in ["30", "d", "1.5d", "18446744073709551615w"] {
        prune(age).code(2).says("such as 30d");
    }
    prune("0s").success().says("Forgot 1 conversation.");
    assert!(place.listed().is_empty());
}

#[test]
fn a_missing_store_is_not_created() {
    let place = Workplace::new();
    place.run(&["store", "list"]).success().stdout("").says("no conversations");
    place.run(&["store", "forget", "a"]).code(1);
    place.run(&["store", "prune", "--older-than", "1d"]).success();
    place.run(&["recall", "a", "word"]).code(1).says("no such file").says("no store at");
    place.run(&["mcp"]).success();
    assert!(!place.store().parent().unwrap().exists());
}

#[test]
fn the_flag_beats_the_variable_and_a_foreign_file_is_left_alone() {
    let place = Workplace::new();
    let file = place.folder.path().join("notes.txt");
    std::fs::write(&file, OPENING).unwrap();
    place.run(&["store", "list", "--store", "notes.txt"]).code(1).says("notes.txt");
    assert_eq!(std::fs::read_to_string(file).unwrap(), OPENING);
}

#[test]
fn a_wrong_url_is_refused_and_not_repeated() {
    let place = Workplace::new();
    for (url, cause) in [
        ("mysql://me:hunter2@127.0.0.1/app", "must start with postgres://"),
        ("host=127.0.0.1 password=hunter2", "must start with postgres://"),
        ("postgres://me:x@hunter2@127.0.0.1/app", "%40"),
        ("postgres://me:hunter2@127.0.0.1/app?sslmode=on", "sslmode"),
    ] {
        for command in [&["store", "list"][..], &["chat"], &["mcp"], &["recall", "a", "b"]] {
            let run = place.run(&[command, &["--store", url]].concat()).code(2);
            assert!(!run.says(cause).err().contains("hunter2"));
        }
    }
}

#[test]
fn a_url_without_its_scheme_is_not_taken_for_a_file() {
    for url in ["me:xyzzy@127.0.0.1:0/db", "me:xyzzy/xyzzy@127.0.0.1/db", "127.0.0.1:0/db"] {
        let refused = ctxfold(&["store", "list", "--store", url]).assert().code(2);
        assert!(!String::from_utf8_lossy(&refused.get_output().stderr).contains("xyzzy"));
        refused.says("must start with postgres://");
    }
}
