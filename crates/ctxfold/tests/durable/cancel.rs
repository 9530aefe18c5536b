//! Dropping a turn at each of its awaits.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use ctxfold::{Agent, Context, MemoryStore, ToolSpec, tool_fn};
use ctxfold_testkit::{Answer, Api, Provider};
use serde_json::json;

use crate::agent::{cases, client, working};
use crate::scene::{Events, check, compactor, log, talk};
use crate::support::format;

/// Whether `future` ended within this many polls.
async fn ends_within(mut polls: usize, future: impl Future) -> bool {
    let mut future = pin!(future);
    std::future::poll_fn(|waker| match future.as_mut().poll(waker) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending if polls == 0 => Poll::Ready(false),
        Poll::Pending => {
            polls -= 1;
            Poll::Pending
        }
    })
    .await
}

#[tokio::test]
async fn a_turn_that_is_dropped_at_any_await_leaves_the_context_valid() {
    for (api, strategy) in cases() {
        for polls in 0.. {
            let provider = Provider::builder().window(3000).respond(working(3)).start();
            let store = Arc::new(MemoryStore::new());
            let open = async || Context::open(store.clone(), "a", format(api)).await.unwrap();
            let start = |context| {
                let agent = Agent::new(client(api, &provider), context).max_context_size(3000);
                agent.system("Be brief.").tool(check()).compactor(compactor(strategy))
            };
            let (mut agent, events) = Events::of(start(open().await));
            talk(agent.context_mut(), 0..10).await;
            let has_ended = ends_within(polls, agent.run("Go.")).await;
            let (finished, folds) = (events.all("result"), events.all("ended").len());

            agent.resume().await.unwrap();
            agent.run("Go on.").await.unwrap();
            assert_eq!(open().await.view(), agent.context().view());
            let (recall, mut stored) = (agent.context().recall(), String::new());
            for number in 1..=recall.len() {
                stored += &recall.message(number).await.unwrap().text();
            }
            assert!(finished.iter().all(|output| stored.contains(output)));
            provider.assert_all_accepted();
            if has_ended {
                assert!(polls > 10 && folds > 0, "{polls} polls, {folds} folds");
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_dropped_change_happens_wholly_or_not_at_all() {
    for polls in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let mut context = crate::sqlite_file::open(folder.path(), "a").await;
        let changes = async {
            talk(&mut context, 0..20).await;
            context.checkpoint().await.unwrap();
            context
                .compact(&crate::scene::summarising(), &crate::scene::options(3000))
                .await
                .unwrap();
            context.undo_compaction().await.unwrap();
            talk(&mut context, 20..21).await;
            context.revert(0).await.unwrap();
            context.clear().await.unwrap();
        };
        let has_ended = ends_within(polls, changes).await;
        talk(&mut context, 99..100).await;
        assert!([2, 42, 44].contains(&context.len()));
        assert_eq!(context.view().last().unwrap().text(), log(99, 12));
        assert_eq!(crate::sqlite_file::open(folder.path(), "a").await.view(), context.view());
        if has_ended {
            break;
        }
    }
}

#[tokio::test]
async fn an_agent_that_dies_between_two_tools_has_saved_the_first_result() {
    for api in Api::ALL {
        let calls = Answer::call("check", json!({"n": 7, "lines": 1})).with_call("hang", json!({}));
        let (provider, store) =
            (Provider::builder().queue([calls]).start(), Arc::new(MemoryStore::new()));
        let start = async || {
            let context = Context::open(store.clone(), "a", format(api)).await.unwrap();
            Agent::new(client(api, &provider), context).tool(check())
        };
        let reached = Arc::new(tokio::sync::Notify::new());
        let hang = tool_fn(ToolSpec::new("hang", "Never ends.", json!({"type": "object"})), {
            let reached = Arc::clone(&reached);
            move |_| {
                reached.notify_one();
                std::future::pending()
            }
        });
        let mut dying = start().await.tool(hang);
        tokio::select! {
            outcome = dying.run("Go.") => panic!("{outcome:?}"),
            () = reached.notified() => {}
        }

        start().await.resume().await.unwrap();
        provider.assert_all_accepted();
        let sent = provider.requests().pop().unwrap().text();
        assert!(
            sent.contains(log(7, 1).trim()) && sent.matches("interrupted").count() == 1,
            "{sent}"
        );
    }
}
