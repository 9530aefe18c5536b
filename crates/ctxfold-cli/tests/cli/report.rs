//! `ctxfold report`. What the page does in a browser is tested in `e2e/`.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;
use crate::workplace::*;

fn report_in(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    let data: Value = serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap();
    data["report"].clone()
}

fn reported(place: &Workplace, args: &[&str]) -> Value {
    report_in(&place.run(&[&["report", "-o", "-"], args].concat()).success().out())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn total(point: &Value) -> u64 {
    list(&point["kinds"]).iter().map(|tokens| tokens.as_u64().unwrap()).sum()
}

#[test]
fn a_file_has_the_figures_of_its_replay() {
    let place = Workplace::new();
    let report = reported(&place, &[EXAMPLE, "--window", "4k"]);
    let replay = place.run(&["replay", EXAMPLE, "--window", "4k", "--json"]).success().json();
    let (points, folds) = (list(&report["points"]), list(&report["folds"]));
    let (last, scored) = (&points[points.len() - 2], &replay["policies"][0]);
    assert_eq!(report["is_simulated"], true);
    assert_eq!((&report["steps"], points.len() - 1), (&replay["steps"], 25));
    assert_eq!(folds.len(), scored["folds"]);
    assert_eq!(points[..25].iter().map(total).max().unwrap(), scored["peak_tokens"]);
    assert_eq!(last["endless_tokens"], replay["files"][0]["tokens"]);
    let cost = last["cost"].as_f64().unwrap() / last["endless_cost"].as_f64().unwrap();
    assert!((cost - scored["cost"].as_f64().unwrap()).abs() < 0.001);
    for fold in folds {
        assert_eq!(total(&points[fold["point"].as_u64().unwrap() as usize]), fold["tokens_after"]);
    }
    assert!(place.provider.requests().is_empty());
}

#[test]
fn a_stand_in_summary_is_one_line() {
    for window in ["4k", "6k", "8k"] {
        let folds =
            reported(&Workplace::new(), &[EXAMPLE, "--window", window])["folds"].to_string();
        assert!(folds.contains("tokens would go here.]"), "{window}");
        assert!(!folds.contains("would stand here"), "{window}");
    }
}

#[test]
fn a_clipped_message_is_shown_beside_its_original() {
    let mut messages = chat_messages();
    messages[3]["content"] = "the pump is dry\n".repeat(3000).into();
    let page = piped("report", &["-o", "-", "--window", "4k"], to_lines(&messages)).success().out();
    let report = report_in(&page);
    let seen = list(&report["folds"][0]["view"]).last().unwrap();
    assert_eq!((&seen["as"], &seen["number"]), (&json!("clipped"), &json!(3)));
    assert!(seen["tokens"].as_u64().unwrap() < 4000);
    assert_eq!(report["messages"][2]["text"], messages[3]["content"]);
}

#[test]
fn a_stored_conversation_has_its_own_folds_and_no_assumed_window() {
    let place = Workplace::new();
    let first = place.folded("garden", "hello");
    let second = place.folded("garden", "again");
    place.chat("garden", "and now?\n").success();

    let report = reported(&place, &["garden", "--strategy", "simple"]);
    let folds = list(&report["folds"]);
    assert_eq!([&report["is_simulated"], &report["window"]], [&json!(false), &Value::Null]);
    assert_eq!(folds.iter().map(|fold| &fold["handle"]).collect::<Vec<_>>(), [&first, &second]);
    assert_eq!((list(&report["messages"]).len(), &report["steps"]), (54, &json!(27)));
    let sent = place.provider.requests().pop().unwrap().body;
    assert_eq!(folds[1]["view"][0]["text"], sent["messages"][0]["content"]);
    assert_eq!(reported(&place, &["garden", "--window", "9k"])["window"], 9000);

    let report = reported(&place, &[&first]);
    assert_eq!((list(&report["messages"]).len(), list(&report["folds"]).len()), (26, 1));
    assert_eq!(report["folds"][0]["point"], report["steps"]);
    assert_eq!(total(list(&report["points"]).last().unwrap()), report["folds"][0]["tokens_after"]);

    place.chat("garden", "/undo\n").success();
    assert_eq!(list(&reported(&place, &["garden"])["folds"]).len(), 1);
}

#[test]
fn text_cannot_leave_the_data() {
    let text = "</script><!--<script>{{script}}{{data}}\u{2028}\u{202e}\u{1b}[2J\u{9b}\0";
    let input = json!([{"role": "user", "content": text}]).to_string();
    let page = piped("report", &["-o", "-"], input).success().out();
    let report = report_in(&page);
    assert_eq!(report["messages"][0]["text"], text);
    assert_eq!((&report["steps"], list(&report["points"]).len()), (&json!(0), 1));
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(!page.contains("<!--") && !page.contains(['\u{2028}', '\u{202e}', '\u{1b}', '\u{9b}']));
}

#[test]
fn the_page_grows_in_step_with_the_conversation() {
    let size = |turns| {
        let said = long_turns(turns);
        let turn = |line| [("user", line), ("assistant", "ok")];
        let message = |(role, text)| json!({"role": role, "content": text});
        let messages: Vec<_> = said.lines().flat_map(turn).map(message).collect();
        let run = piped("report", &["-o", "-", "--window", "4k"], to_lines(&messages));
        report_in(&run.success().out()).to_string().len()
    };
    assert!(size(800) < 5 * size(200));
}

#[test]
fn the_source_is_never_written() {
    let place = Workplace::new();
    let file = place.folder.path().join("talk.json");
    fs::copy(EXAMPLE, &file).unwrap();
    fs::hard_link(&file, place.folder.path().join("same.html")).unwrap();
    for target in ["talk.json", "./talk.json", "same.html"] {
        place.run(&["report", "talk.json", "-o", target]).code(2).says("choose another");
    }
    assert_eq!(fs::read(file).unwrap(), fs::read(EXAMPLE).unwrap());

    place.chat("a", "hello\n").success();
    for target in ["data/store.db", "data/store.db-wal"] {
        place.run(&["report", "a", "-o", target]).code(2).says("choose another");
    }
    assert_eq!(place.listed().len(), 1);
    place.run(&["report", "b", "-o", "b.html"]).code(1).says("no such conversation");
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_the_page() {
    use std::os::unix::fs::PermissionsExt;

    let place = Workplace::new();
    let page = place.folder.path().join("page.html");
    for _new_then_replaced in 0..2 {
        place.run(&["report", EXAMPLE, "-o", "page.html"]).success().stdout("");
        assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::set_permissions(&page, fs::Permissions::from_mode(0o644)).unwrap();
    }
    assert!(!fs::read_to_string(page).unwrap().contains(env!("CARGO_MANIFEST_DIR")));
}
