//! Long conversations: which fold each request gets.

use ctxfold::{Recall, SqliteStore};
use ctxfold_testkit::{Answer, Api, Provider, Received, count_tokens};

use crate::socket::{Socket, listen};
use crate::spy::Spy;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_long_conversation_fits_and_is_rewritten_only_at_folds() {
    for (api, script) in modes(&session(30)) {
        let provider = strict().start();
        let proxy = Setup::of(&provider).start().await;
        proxy.walk(api, &script).await;

        provider.assert_all_accepted();
        let sent = provider.requests();
        for (step, request) in sent.iter().enumerate().skip(1) {
            let text = request.text();
            assert!(text.contains(OPENING) && text.contains(script.marker(2 * step + 1)));
        }
        let is_rewritten: Vec<bool> =
            sent.windows(2).map(|two| !extends(&two[1], &two[0])).collect();
        let folds = is_rewritten.iter().filter(|is| **is).count();
        assert!((2..=5).contains(&folds), "{api:?}: {folds} folds");
        assert!(!is_rewritten.windows(2).any(|two| two == [true, true]), "old usage made a fold");
        assert_eq!(proxy.metric("folds_total{reason=\"trigger\"}").await, folds);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_headers_give_both_sizes_and_a_handle_that_recalls_every_message() {
    for api in Api::ALL {
        let provider = strict().start();
        let setup = Setup::of(&provider);
        let (proxy, script) = (setup.start().await, session(36));
        proxy.send(api, &script.prefix(18)).await;
        let reply = proxy.send(api, &script).await;

        let body = script.body(api);
        for (name, real) in
            [("before", count_tokens(api, &body)), ("after", last(&provider).tokens)]
        {
            let said: usize =
                reply.header(&format!("x-ctxfold-tokens-{name}")).unwrap().parse().unwrap();
            assert!(said.abs_diff(real) < real / 5, "{name}: {said} for {real}");
        }
        assert!(last(&provider).text().contains(reply.handle().unwrap()));
        let recall = Recall::of_handle(setup.store.clone(), reply.handle().unwrap()).await.unwrap();
        let originals = api.messages(&body).iter().filter(|message| message["role"] != "system");
        for (original, number) in originals.zip(1..) {
            assert_eq!(recall.message(number).await.unwrap().json(), original.to_string());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_gives_the_same_bytes() {
    for api in Api::ALL {
        let (folder, provider) = (tempfile::tempdir().unwrap(), strict().start());
        let start = async || {
            let store = Spy::on(SqliteStore::open(folder.path().join("store.db")).unwrap());
            Setup { store, ..Setup::of(&provider) }.start().await
        };
        let script = session(19);
        start().await.walk(api, &script.prefix(18)).await;
        let before = last(&provider);
        assert!(before.text().contains(FOLD));

        start().await.send(api, &script.prefix(18)).await;
        assert!(last(&provider).raw == before.raw);
        start().await.send(api, &script).await;
        assert!(extends(&last(&provider), &before));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_keeps_the_count_of_a_provider_that_counts_lower() {
    let lower = |request: &Received| Answer::text("ok").with_prompt_tokens(request.tokens * 7 / 10);
    let provider = Provider::builder().respond(lower).start();
    let (setup, script) = (Setup::of(&provider), session(17));
    setup.start().await.walk(Api::Chat, &script).await;
    assert_eq!(last(&provider).body, script.body(Api::Chat));
    assert!(last(&provider).tokens > WINDOW);

    until(async || setup.store.count("set_fact(\"count") > 2).await;
    assert_eq!(setup.start().await.send(Api::Chat, &script).await.handle(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_is_in_the_store_when_its_request_reaches_the_upstream() {
    let (listener, url) = listen().await;
    let setup = Setup::at(url);
    let proxy = setup.start().await;
    for (steps, folds) in [(1, 0), (18, 1)] {
        let call = tokio::spawn(got(proxy.call(Api::Chat, &session(steps).body(Api::Chat))));
        let mut upstream = Socket::accept(&listener).await;
        assert_eq!(setup.store.count("add_fold"), folds);
        upstream.start_stream().await;
        drop(upstream);
        call.await.unwrap().ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn forks_rewinds_and_sub_agents_each_get_their_own_view() {
    for api in Api::ALL {
        let provider = strict().start();
        let (proxy, main) = (Setup::of(&provider).start().await, session(40));
        let handle_of = async |script| proxy.send(api, &script).await.handle().map(String::from);
        let first = handle_of(main.prefix(18)).await.unwrap();
        let second = handle_of(main.clone()).await.unwrap();
        assert_ne!(first, second);

        assert_eq!(handle_of(main.prefix(19)).await.as_ref(), Some(&first), "a rewind");
        assert!(!last(&provider).text().contains(main.marker(41)));
        assert_eq!(handle_of(main.prefix(5)).await, None, "a rewind to before any fold");

        let late_fork = main.prefix(19).text(39, "another result");
        assert_eq!(handle_of(late_fork).await.as_ref(), Some(&first));
        assert!(last(&provider).text().contains("another result"));
        let early_fork = handle_of(main.prefix(18).text(5, "another result")).await.unwrap();
        assert_ne!(early_fork, first);

        let sub_agent = handle_of(session(18).text(1, "Count the spoons")).await.unwrap();
        assert!(sub_agent != first && !last(&provider).text().contains(OPENING));
        assert_eq!(handle_of(main.clone()).await, Some(second));
        provider.assert_all_accepted();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_outlasts_a_new_system_prompt_and_moved_cache_markers() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let marked = |steps: usize| {
        let mut script = session(steps).text(0, format!("It is step {steps}."));
        script.turns[2 * steps + 1].cache_ttl = Some("5m");
        script
    };
    let first = proxy.send(Api::Anthropic, &marked(18)).await;
    let second = proxy.send(Api::Anthropic, &marked(19)).await;
    assert_eq!(first.handle().unwrap(), second.handle().unwrap());
    assert!(last(&provider).text().contains("It is step 19."));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_result_larger_than_the_window_is_clipped() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    for api in Api::ALL {
        proxy.walk(api, &session(3).pad(5, 2 * WINDOW)).await;
    }
    provider.assert_all_accepted();
}

#[tokio::test(flavor = "multi_thread")]
async fn tools_and_cached_tokens_count_and_pinned_text_is_carried() {
    let provider = strict().start();
    let config = "[proxy]\nsummaries = false\n[compaction]\npinned = [\"Never push to main.\"]";
    let proxy = Setup::of(&provider).config(config).start().await;
    for api in Api::ALL {
        let mut tools = session(1).body(api)["tools"].take();
        let tool = if api == Api::Chat { &mut tools[0]["function"] } else { &mut tools[0] };
        tool["description"] = "It runs a command for you. ".repeat(450).into();
        proxy.walk(api, &session(12).field("tools", tools)).await;
        assert!(last(&provider).text().contains("Never push to main."));
    }
    provider.assert_all_accepted();
    assert_eq!(proxy.metric("truncations_total").await, 0);
}
