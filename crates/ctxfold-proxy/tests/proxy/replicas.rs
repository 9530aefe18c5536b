//! Several proxies on one store.

use std::time::Duration;

use ctxfold::Store;
use ctxfold_testkit::{Answer, Api, Received};

use crate::support::*;

fn asks_for_summary(request: &Received) -> bool {
    request.text().contains("hand-over note")
}

#[tokio::test(flavor = "multi_thread")]
async fn racers_send_the_winners_bytes_even_if_one_has_never_seen_the_caller() {
    let higher =
        |request: &Received| Answer::text("ok").with_prompt_tokens(request.tokens * 13 / 10);
    let provider = strict().respond(higher).start();
    let setup = Setup::of(&provider);
    let (one, other, script) = (setup.start().await, setup.start().await, session(18));
    // Only one is calibrated, so their folds would differ.
    one.send(Api::Chat, &script.prefix(5)).await;
    until(async || setup.store.count("set_fact(\"accepted") == 1).await;
    tokio::join!(one.send(Api::Chat, &script), other.send(Api::Chat, &script));
    let sent = provider.requests();
    assert!(sent[1].raw == sent[2].raw);
    assert_eq!(setup.store.list().await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn racers_pay_no_more_for_summaries_than_one_replica_in_either_strategy() {
    for config in ["", "[compaction]\nstrategy = 'simple'"] {
        let slowly = |request: &Received| match asks_for_summary(request) {
            true => Answer::text("Goal: mend the till.").delayed(Duration::from_millis(300)),
            false => Answer::text("ok"),
        };
        let (provider, alone) =
            (strict().respond(slowly).start(), strict().respond(slowly).start());
        Setup::of(&alone).config(config).start().await.walk(Api::Chat, &session(16)).await;
        let needed = alone.requests().into_iter().filter(asks_for_summary).count();
        let setup = Setup::of(&provider).config(config);
        let (one, other) = (setup.start().await, setup.start().await);
        for step in session(16).prefixes() {
            tokio::join!(one.send(Api::Chat, &step), other.send(Api::Chat, &step));
            tokio::join!(one.settle(), other.settle());
        }
        let (asked, steps): (Vec<_>, Vec<_>) =
            provider.requests().into_iter().partition(asks_for_summary);
        assert_eq!(asked.len(), needed, "{config}");
        assert!(steps.chunks(2).all(|twins| twins[0].raw == twins[1].raw), "{config}");
        assert!(steps.last().unwrap().text().contains("Goal: mend the till."), "{config}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_that_one_learns_is_used_by_anothers_very_next_step() {
    let provider = strict().start();
    let setup = Setup::of(&provider).window(None);
    let (one, other) = (setup.start().await, setup.start().await);
    other.send(Api::Chat, &session(1)).await;
    one.send(Api::Chat, &session(18)).await;
    until(async || setup.store.count("set_fact(\"window") == 1).await;
    other.send(Api::Chat, &session(18).text(1, "Another task")).await;
    assert_eq!(overflows(&provider), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_with_no_new_fold_reads_the_store_once_and_repeats_write_only_one_renewal() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let (one, other, script) = (setup.start().await, setup.start().await, session(19));
    one.send(Api::Chat, &script.prefix(18)).await;
    one.send(Api::Chat, &script.prefix(12)).await;
    until(async || setup.store.count("set_fact(\"count") > 0).await;
    let (reads, writes) = (setup.store.reads(), setup.store.writes().len());
    for steps in [19, 19, 12, 12, 3] {
        other.send(Api::Chat, &script.prefix(steps)).await;
    }
    until(async || setup.store.count("renew_fold") > 0).await;
    assert_eq!((setup.store.reads(), setup.store.writes().len()), (reads + 5, writes + 1));
}
