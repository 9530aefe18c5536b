//! A store that fails, forgets or is damaged never stops a request.

use ctxfold::store::StoredFold;
use ctxfold::{Recall, Store};
use ctxfold_testkit::Api;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn while_it_fails_folds_are_kept_in_memory_and_they_are_saved_once_it_works() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let (proxy, script) = (setup.start().await, session(30));
    setup.store.fail(true);
    proxy.walk(Api::Chat, &script).await;

    provider.assert_all_accepted();
    let rewrites = provider.requests().windows(2).filter(|two| !extends(&two[1], &two[0])).count();
    assert!((2..=5).contains(&rewrites), "{rewrites} rewrites");
    assert_eq!(proxy.get("/healthz").await.ok().json()["store"], "failing");
    assert!(proxy.metric("store_errors_total").await > 0);

    setup.store.fail(false);
    let handle = proxy.send(Api::Chat, &script).await.handle().unwrap().to_owned();
    until(async || {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        assert_eq!(proxy.send(Api::Chat, &script).await.handle(), Some(&*handle));
        setup.store.count("add_fold") > 0
    })
    .await;
    let recall = Recall::of_handle(setup.store.clone(), &handle).await.unwrap();
    assert!(recall.message(1).await.unwrap().json().contains(OPENING));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_conversation_that_was_forgotten_is_folded_and_stored_anew() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let proxy = setup.start().await;
    let first = proxy.send(Api::Chat, &session(18)).await;
    assert!(setup.store.forget(first.handle().unwrap()).await.unwrap());

    let second = proxy.send(Api::Chat, &session(19)).await;
    let recall = Recall::of_handle(setup.store.clone(), second.handle().unwrap()).await.unwrap();
    assert!(recall.message(1).await.unwrap().json().contains(OPENING));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_fold_is_replaced_and_the_store_stays_in_use() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let first = setup.start().await.send(Api::Chat, &session(18)).await;
    let sound = setup.store.fold(first.handle().unwrap()).await.unwrap().unwrap();
    let mut damaged = StoredFold::new("damaged", sound.tip, sound.format, "{");
    (damaged.lookup, damaged.generation) = (sound.lookup, 1);
    setup.store.add_fold(damaged, Vec::new()).await.unwrap();

    let proxy = setup.start().await;
    let second = proxy.send(Api::Chat, &session(19)).await;
    assert!(setup.store.fold(second.handle().unwrap()).await.unwrap().is_some());
    assert_eq!(proxy.metric("store_errors_total").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_that_opens_late_is_taken_up_with_its_secret() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    setup.store.fail(true);
    let late = setup.start().await;
    let passing = late.send(Api::Chat, &session(18)).await;
    assert_eq!(late.send(Api::Chat, &session(19)).await.handle(), passing.handle());
    assert_eq!(late.metric("store_up").await, 0);

    setup.store.fail(false);
    until(async || late.metric("store_up").await == 1).await;
    assert_eq!(setup.store.writes(), [""; 0]);
    let lasting = late.send(Api::Chat, &session(19)).await;
    assert_eq!(setup.start().await.send(Api::Chat, &session(20)).await.handle(), lasting.handle());
    assert_eq!(late.metric("folds_total{reason=\"trigger\"}").await, 2);
}
