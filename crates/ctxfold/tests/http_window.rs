//! Finding a model's window in what each server lists.
#![cfg(feature = "http")]

mod http_support;

use std::time::Duration;

use ctxfold::{Format, HttpModel, Model};
use ctxfold_testkit::{Answer, Provider};
use http_support::*;
use serde_json::{Value, json};

async fn window_of(name: &str, pages: &[(&str, Value)]) -> Option<usize> {
    let route = |builder: ctxfold_testkit::ProviderBuilder, (path, page): &(&str, Value)| {
        builder.route(path, Answer::json(200, page.clone()))
    };
    let provider = pages.iter().fold(Provider::builder(), route).start();
    HttpModel::new(Format::Chat, &provider.url(), name).unwrap().window().await
}

fn listing(mut entry: Value) -> (&'static str, Value) {
    entry["id"] = "m".into();
    ("/v1/models", json!({"data": [{"id": "other", "context_length": 1}, entry]}))
}

#[tokio::test]
async fn every_listed_field_is_read() {
    for entry in [
        json!({"context_length": 4096}),
        json!({"max_input_tokens": 4096, "max_tokens": 64}),
        json!({"max_model_len": 4096}),
        json!({"context_window": 4096}),
        json!({"max_context_length": 4096}),
        json!({"context_length": 9000, "top_provider": {"context_length": 4096}}),
        json!({"meta": {"n_ctx": 4096, "n_ctx_train": 9000}}),
    ] {
        assert_eq!(window_of("m", &[listing(entry)]).await, Some(4096));
    }
}

#[tokio::test]
async fn local_servers_give_the_loaded_size_and_never_the_trained_one() {
    let trained = listing(json!({"meta": {"n_ctx_train": 9000}}));
    let instance = json!({"config": {"context_length": 4096}});
    for page in [
        ("/v1/models/m", json!({"max_input_tokens": 4096})),
        ("/props", json!({"default_generation_settings": {"n_ctx": 4096}})),
        ("/api/ps", json!({"models": [{"name": "m:latest", "context_length": 4096}]})),
        ("/api/show", json!({"parameters": "top_k 4\nnum_ctx    4096"})),
        ("/api/v1/models", json!({"models": [{"key": "m", "loaded_instances": [instance]}]})),
        ("/api/v0/models", json!({"data": [{"id": "m", "loaded_context_length": 4096}]})),
    ] {
        assert_eq!(window_of("m", &[trained.clone(), page]).await, Some(4096));
    }
    let unloaded = [
        trained,
        ("/api/ps", json!({"models": [{"name": "other", "context_length": 4096}]})),
        ("/api/show", json!({"model_info": {"llama.context_length": 9000}})),
        ("/api/v0/models", json!({"data": [{"id": "m", "max_context_length": 9000}]})),
    ];
    assert_eq!(window_of("m", &unloaded).await, None);
}

#[tokio::test]
async fn only_a_lone_model_answers_for_any_name() {
    let lone = json!({"data": [{"id": "a.gguf", "max_model_len": 4096}]});
    assert_eq!(window_of("any", &[("/v1/models", lone)]).await, Some(4096));
    assert_eq!(window_of("any", &[listing(json!({"context_length": 4096}))]).await, None);
}

#[tokio::test]
async fn the_provider_is_asked_once_and_not_at_all_when_the_size_is_given() {
    for format in FORMATS {
        let provider = Provider::builder().window(4096).list_window().api_key("k").start();
        let model = model(format, &provider).api_key("k");
        assert_eq!(model.clone().max_context_size(7).window().await, Some(7));
        assert!(provider.all_requests().is_empty());
        assert_eq!([model.clone().window().await, model.window().await], [Some(4096); 2]);
        assert_eq!(provider.all_requests().len(), 1);
    }
}

#[tokio::test]
async fn an_unknown_window_is_asked_for_again_after_the_first_reply() {
    let (provider, model) = scripted(Format::Chat, []);
    let listings = || provider.all_requests().iter().filter(|r| r.path == "/v1/models").count();
    for expected in [1, 2, 2] {
        assert_eq!([model.window().await, model.window().await], [None; 2]);
        assert_eq!(listings(), expected);
        ask(&model).await.unwrap();
    }
}

#[tokio::test]
async fn a_silent_listing_is_given_up() {
    let provider = Provider::builder().route("/v1/models", Answer::hang()).start();
    let model = model(Format::Chat, &provider).timeout(Duration::from_millis(100));
    assert_eq!(model.window().await, None);
}
