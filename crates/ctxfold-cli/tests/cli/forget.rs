//! `ctxfold store forget`, on what a proxy has stored and while it runs.

use ctxfold_testkit::{Api, Script};

use crate::serve::serve;
use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

const SECRET: &str = "hunter2";

fn with_secret() -> Script {
    script().text(1, format!("Log in with the password {SECRET}."))
}

fn is_on_disk(place: &Workplace, text: &str) -> bool {
    let entries = walkdir::WalkDir::new(place.store().parent().unwrap()).into_iter().flatten();
    let mut files = entries.filter_map(|entry| std::fs::read(entry.path()).ok());
    files.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

#[test]
fn one_handle_takes_the_copies_under_other_models_keys_and_apis() {
    let place = Workplace::new();
    let (_server, url) = serve(&place, &["--no-summary"]);
    let reply = post(&url, Api::Chat, &with_secret());
    post(&url, Api::Chat, &with_secret().field("model", "another"));
    post_as("sk-another", &url, Api::Chat, &with_secret());
    post(&url.replace(Api::Chat.path(), Api::Anthropic.path()), Api::Anthropic, &with_secret());
    let kept = post(&url, Api::Chat, &script());
    assert!(place.listed().len() == 3 && is_on_disk(&place, SECRET));

    let told = place.run(&["store", "forget", handle_in(&reply)]).success().err();
    assert!(told.matches("its copy").count() == 2 && told.contains(handle_in(&kept)), "{told}");
    assert!(!is_on_disk(&place, SECRET));
    place.run(&["recall", handle_in(&kept), "--message", "1"]).success().stdout(OPENING);
}

#[test]
fn an_operator_lists_and_forgets_by_caller() {
    let place = Workplace::new();
    let (_server, url) = serve(&place, &["--no-summary"]);
    let own = post(&url, Api::Chat, &with_secret());
    post_as("sk-another", &url, Api::Chat, &script());
    let caller = place.feed(&["store", "caller"], &format!("{KEY}\r\n")).success().out();
    let listed = place.run(&["store", "list", "--json", "--caller", caller.trim()]).json();
    assert!(listed[0]["name"] == handle_in(&own) && listed[1].is_null(), "{listed}");

    let forget = || place.run(&["store", "forget", "--caller", caller.trim()]);
    forget().success().says("Forgot 1 conversation.");
    assert!(place.listed().len() == 1 && !is_on_disk(&place, SECRET));
    forget().code(1).says("nothing from the caller");
}

#[test]
fn with_no_messages_there_is_no_text_to_forget() {
    let place = Workplace::new();
    let (_server, url) = serve(&place, &["--no-summary", "--no-messages"]);
    post(&url, Api::Chat, &with_secret());
    assert!(place.last_prompt().contains(SECRET));
    assert!(place.listed().len() == 1 && !is_on_disk(&place, SECRET));
}

#[test]
fn another_callers_conversation_that_differs_only_in_its_calls_stays() {
    let place = Workplace::new();
    let (_server, url) = serve(&place, &["--no-summary"]);
    let [own, _] = ["alice", "bob"].map(|name| {
        let script = script().call("c8", "bash", serde_json::json!({"command": name}));
        post_as(name, &url, Api::Chat, &script)
    });
    place.run(&["store", "forget", handle_in(&own)]).success().says("were kept");
    assert_eq!(place.listed().len(), 1);
}
