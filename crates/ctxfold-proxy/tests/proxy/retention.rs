//! How long a proxied conversation is kept, and in what form.

use std::time::{Duration, SystemTime};

use ctxfold::store::Removal;
use ctxfold::{Context, Format, Message, Recall, SqliteStore, Store};
use ctxfold_testkit::{Answer, Api};
use serde_json::json;

use crate::spy::Spy;
use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

async fn days_left(setup: &Setup, handle: &str) -> Option<u64> {
    let expires = setup.store.fold(handle).await.unwrap().unwrap().expires?;
    let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
    Some((left + DAY / 2).as_secs() / DAY.as_secs())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_conversation_lasts_30_days_unless_the_user_chooses() {
    let provider = strict().start();
    for (line, days) in
        [("", Some(30)), ("retention = '1w'", Some(7)), ("retention = 'forever'", None)]
    {
        let setup = Setup::of(&provider).config(&format!("[proxy]\nsummaries = false\n{line}"));
        let reply = setup.start().await.send(Api::Chat, &session(18)).await;
        assert_eq!(days_left(&setup, reply.handle().unwrap()).await, days, "{line}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_days_count_from_the_last_use_even_if_that_makes_no_fold() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let first = setup.start().await.send(Api::Chat, &session(18)).await;
    let handle = first.handle().unwrap();
    let mut aged = setup.store.fold(handle).await.unwrap().unwrap();
    aged.expires = Some(SystemTime::now() + DAY);
    setup.store.remove(Removal::Folds(vec![handle.into()])).await.unwrap();
    setup.store.add_fold(aged, Vec::new()).await.unwrap();

    let proxy = setup.start().await;
    for _ in 0..3 {
        assert_eq!(proxy.send(Api::Chat, &session(19)).await.handle(), Some(handle));
    }
    until(async || setup.store.count("renew_fold") > 0).await;
    assert_eq!((days_left(&setup, handle).await, setup.store.count("renew_fold")), (Some(30), 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_its_own_old_folds_expire_and_they_can_come_back() {
    let provider = strict().start();
    let setup = Setup::of(&provider).config("[proxy]\nsummaries = false\nretention = '1s'");
    let mut notes = Context::open(setup.store.clone(), "notes", Format::Chat).await.unwrap();
    notes.append(Message::user(Format::Chat, "Keep this.")).await.unwrap();
    let patient = setup.clone().config("[proxy]\nsummaries = false").start().await;
    let kept = patient.send_as(OTHER_KEY, Api::Chat, &session(18)).await;
    let reply = setup.start().await.send(Api::Chat, &session(18)).await;
    assert_eq!(setup.store.count("add_fold"), 2);
    until(async || setup.store.fold(reply.handle().unwrap()).await == Ok(None)).await;
    let mut names =
        Vec::from_iter(setup.store.list().await.unwrap().into_iter().map(|entry| entry.name));
    names.retain(|name| name != "notes");
    assert_eq!(names, [kept.handle().unwrap()]);
    assert!(setup.store.conversation("notes").await.unwrap().is_some());

    let back = patient.send(Api::Chat, &session(19)).await;
    let recall = Recall::of_handle(setup.store.clone(), back.handle().unwrap()).await.unwrap();
    assert_eq!(recall.message(1).await.unwrap().text(), OPENING);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_conversation_that_the_second_format_holds_goes_on_and_gets_no_expiry() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    std::fs::write(&path, include_bytes!("../../../ctxfold/tests/fixtures/store-v2.db")).unwrap();
    let store = Spy::on(SqliteStore::open(path).unwrap());
    store.set_fact("accepted trcdx6k9bv9s9az7", "true", Duration::MAX).await.unwrap();
    // The upstream is part of a lookup, so it is one that is always the same and never answers.
    let setup = Setup { store: store.clone(), ..Setup::at("http://127.0.0.1:0/v1".into()) };
    let proxy = setup.start().await;
    for len in [15, 25] {
        let turn = [("assistant", "A row. ".repeat(1000)), ("user", "More.".into())];
        let said =
            [("user", "List the rows.".to_owned())].into_iter().chain(turn.into_iter().cycle());
        let messages = said.take(len).map(|(role, text)| json!({"role": role, "content": text}));
        let body = json!({"model": "m", "messages": Vec::from_iter(messages)});
        assert_eq!(got(proxy.call(Api::Chat, &body).bearer_auth(KEY)).await.status, 502);
    }

    let newest = store.list().await.unwrap().into_iter().find(|entry| entry.messages == 25);
    let fold = store.fold(&newest.unwrap().name).await.unwrap().unwrap();
    assert_eq!((fold.parent.as_deref(), fold.expires), (Some("ccp8ph7j8e32b0d2"), None));
    assert_eq!(days_left(&setup, "ccp8ph7j8e32b0d2").await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_messages_nothing_readable_is_stored_and_folds_still_outlast_a_restart() {
    let summary = "The password hunter2 was set, and the till was then repaired step by step.";
    let provider = strict().respond(move |_| Answer::text(summary)).start();
    let setup = Setup::of(&provider).config("[proxy]\nkeep_messages = false");
    let script = session(18).text(1, "Log in with the password hunter2.");
    setup.start().await.walk(Api::Chat, &script).await;
    let before = last(&provider);
    assert!(before.text().contains(summary));

    assert!(setup.store.count("set_fact(\"summary") > 0 && setup.store.count("add_fold") == 1);
    let written = setup.store.writes().concat();
    assert!(["hunter2", FOLD, script.marker(3)].iter().all(|text| !written.contains(text)));
    setup.start().await.send(Api::Chat, &script).await;
    assert!(last(&provider).raw == before.raw && setup.store.count("add_fold") == 1);
}
