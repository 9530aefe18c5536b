//! Shadow mode changes nothing that the provider or the client sees.

use ctxfold_testkit::{Api, Provider};

use crate::support::*;

async fn shadowing(provider: &Provider) -> Running {
    let mut setup = Setup::of(provider).config("");
    setup.config.proxy.shadow = true;
    setup.start().await
}

#[tokio::test]
async fn every_request_and_reply_is_as_it_would_be_with_no_proxy() {
    for (api, script) in modes(&session(24)) {
        let [provider, twin] = [(); 2].map(|()| Provider::builder().start());
        let proxy = shadowing(&provider).await;
        let direct = proxy.at(twin.url());
        for (count, step) in script.prefixes().enumerate() {
            // Spaces that no serialiser of ours would write.
            let body = format!(" {:#}\n", api.posted(step.body(api)).1);
            let send = |to: &Running| {
                got(to.call(api, &step.body(api)).bearer_auth(KEY).body(body.clone()))
            };
            let (through, alone) = (send(&proxy).await.ok(), send(&direct).await);
            proxy.settle().await;
            assert_eq!(last(&provider).raw, body.as_bytes(), "{api:?}");
            assert_eq!(provider.requests().len(), count + 1, "no summary is asked for");
            assert_eq!(through.text, alone.text);
            assert!(through.headers.keys().all(|name| !name.as_str().starts_with("x-ctxfold")));
        }
        assert!(
            proxy.get("/metrics").await.text.contains("ctxfold_folds_total"),
            "it would have folded"
        );
    }
}

#[tokio::test]
async fn a_request_that_is_too_long_is_refused_as_it_would_be() {
    let provider = strict().start();
    let proxy = shadowing(&provider).await;
    assert_eq!(proxy.send_as(KEY, Api::Chat, &session(24)).await.status, 400);
    assert_eq!((provider.requests().len(), overflows(&provider)), (1, 1));
}
