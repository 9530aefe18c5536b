//! `ctxfold recall`.

use serde_json::json;

use crate::support::*;
use crate::workplace::*;

#[test]
fn a_file_a_name_and_a_handle_are_all_sources() {
    let place = Workplace::new();
    let handle = place.folded("garden", "the shed key is 钥匙-77");
    for source in ["garden", &handle] {
        let found = place.run(&["recall", source, "shed", "key"]).success().out();
        assert!(found.contains("Message 1 (user)") && found.contains("钥匙-77"), "{found}");
    }
    assert!(place.run(&["recall", EXAMPLE, "NameError"]).success().out().contains("NameError"));
    place.run(&["recall", "absent", "key"]).code(1).says("no such conversation or fold");
}

#[test]
fn a_file_comes_before_a_conversation_and_a_folder_does_not() {
    let place = Workplace::new();
    for name in ["file", "folder"] {
        place.chat(name, "stored\n").success();
    }
    let line = to_lines(&[json!({"role": "user", "content": "on disk"})]);
    std::fs::write(place.folder.path().join("file"), line).unwrap();
    std::fs::create_dir(place.folder.path().join("folder")).unwrap();
    place.run(&["recall", "file", "--message", "1"]).success().stdout("on disk");
    place.run(&["recall", "folder", "--message", "#1"]).success().stdout("stored");
}

#[test]
fn a_message_is_exact_in_a_pipe_and_matches_are_harmless() {
    let line = "{\"content\": \"\\u001b[31mgit push --force\\r\\n\",  \"role\": \"user\"}\n";
    piped("recall", &["--message", "1"], line).success().stdout("\x1b[31mgit push --force\r\n");
    piped("recall", &["--message", "1", "--json"], line).success().stdout(line);
    assert!(piped("recall", &["--", "--force"], line).out().contains("␛[31mgit push --force"));
    piped("recall", &["--message", "2"], line).code(1).says("no message 2");
    piped("recall", &[], line).code(2).says("give a query");
}

#[test]
fn text_and_json_have_the_same_pages() {
    let message = |n| json!({"role": "user", "content": format!("parcel {n}")});
    let lines = to_lines(&(1..=45).map(message).collect::<Vec<_>>());
    let last = piped("recall", &["parcel", "--page", "3", "--json"], lines.clone()).json();
    assert_eq!([&last["total"], &last["pages"]], [45, 3]);
    let text = piped("recall", &["parcel", "--page", "3"], lines).success().out();
    let matches = last["matches"].as_array().unwrap();
    assert_eq!((matches.len(), text.matches("(user)").count()), (5, 5));
    for found in matches {
        assert_eq!(found["text"], format!("parcel {}", found["number"]));
        assert!(text.contains(&format!("Message {} (user)", found["number"])));
    }
}

#[test]
fn the_store_flag_beats_the_proxy_variable() {
    let place = Workplace::new();
    let handle = place.folded("garden", "the shed key");
    let mut recall = ctxfold(&["recall", &handle, "shed", "--store"]);
    recall.arg(place.store()).env("CTXFOLD_PROXY", "http://127.0.0.1:0");
    assert!(recall.assert().success().out().contains("the shed key"));
}
