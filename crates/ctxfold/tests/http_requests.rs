//! What the clients send, and where.
#![cfg(feature = "http")]

mod http_support;

use ctxfold::internal::http::{BaseUrl, client_builder};
use ctxfold::{Format, HttpModel, Message, Prompt, ToolSpec};
use ctxfold_testkit::{Answer, Api, Provider};
use http_support::*;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

#[tokio::test]
async fn each_api_gets_its_own_request_and_nothing_more() {
    let (schema, user) = (json!({"type": "object"}), json!({"role": "user", "content": "Hello"}));
    let function = json!({"name": "ls", "description": "Lists.", "parameters": schema});
    let bodies = [
        json!({
            "model": "test-model", "stream": true, "stream_options": {"include_usage": true},
            "messages": [{"role": "system", "content": "Be brief."}, user], "max_tokens": 99,
            "tools": [{"type": "function", "function": function}],
        }),
        json!({
            "model": "test-model", "stream": true, "system": "Be brief.", "messages": [user],
            "tools": [{"name": "ls", "description": "Lists.", "input_schema": schema}],
            "max_tokens": 99,
        }),
        json!({
            "model": "test-model", "stream": true, "instructions": "Be brief.", "input": [user],
            "store": false, "include": ["reasoning.encrypted_content"], "max_output_tokens": 99,
            "tools": [{
                "type": "function", "name": "ls", "description": "Lists.", "parameters": schema,
                "strict": false,
            }],
        }),
    ];
    for (format, body) in FORMATS.into_iter().zip(bodies) {
        let provider = Provider::builder().api_key("sk-1").start();
        let mut prompt = hello(format);
        prompt.system = Some("Be brief.".into());
        prompt.tools = vec![ToolSpec::new("ls", "Lists.", schema.clone())];
        prompt.max_output_tokens = Some(99);
        let model = model(format, &provider).api_key("sk-1\n").header("X-Team", "a");
        send(&model, &prompt).await.unwrap();
        let request = &provider.requests()[0];
        assert_eq!(request.body, body);
        assert_eq!(request.header("x-team"), Some("a"));
        for name in ["anthropic-version", "x-api-key"] {
            assert_eq!(request.header(name).is_some(), format == Format::Anthropic);
        }
    }
}

#[test]
fn base_urls_lead_to_the_endpoint() {
    for (format, base, endpoint) in [
        (Format::Chat, "", "/v1/chat/completions"),
        (Format::Chat, "/v1/", "/v1/chat/completions"),
        (Format::Chat, "/v1/chat/completions", "/v1/chat/completions"),
        (Format::Chat, "/api/paas/v4", "/api/paas/v4/chat/completions"),
        (Format::Chat, "/v1beta/openai/", "/v1beta/openai/chat/completions"),
        (Format::Responses, "/openai?api-version=1", "/openai/responses?api-version=1"),
        (Format::Anthropic, "/v1", "/v1/messages"),
        (Format::Anthropic, "/anthropic/", "/anthropic/v1/messages"),
    ] {
        let base = BaseUrl::parse(format, &format!("https://a.test{base}")).unwrap();
        assert_eq!(base.endpoint(format, "m").as_str(), format!("https://a.test{endpoint}"));
    }
    for bad in ["", "localhost:8080", "ftp://me:hunter2@a.test", "http://me:hunter2@"] {
        let error = HttpModel::new(Format::Chat, bad, "m").unwrap_err().to_string();
        assert!(error.contains("base URL") && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn the_output_cap_changes_its_name_once_the_server_asks() {
    let refusal = "Unsupported parameter: 'max_tokens' is not supported with this model. Use \
                   'max_completion_tokens' instead.";
    let (provider, model) = scripted(Format::Chat, [Answer::error(400, refusal)]);
    let mut prompt = hello(Format::Chat);
    prompt.max_output_tokens = Some(50);
    send(&model.clone().max_retries(0), &prompt).await.unwrap();
    send(&model, &prompt).await.unwrap();
    let requests = provider.requests();
    let sent = |key| requests.iter().map(|r| r.body[key] == 50).collect::<Vec<_>>();
    assert_eq!(sent("max_tokens"), [true, false, false]);
    assert_eq!(sent("max_completion_tokens"), [false, true, true]);
}

#[tokio::test]
async fn a_refused_extra_is_left_out_or_lowered() {
    let cap = "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens for m";
    for (format, refusal, key, then) in [
        (Format::Chat, "Unknown field: stream_options", "stream_options", Value::Null),
        (Format::Anthropic, cap, "max_tokens", json!(4096)),
        (Format::Responses, "Encrypted content is not supported here.", "include", Value::Null),
    ] {
        let (provider, model) = scripted(format, [Answer::error(400, refusal)]);
        ask(&model).await.unwrap();
        let requests = provider.requests();
        assert_ne!(requests[0].body[key], then);
        assert_eq!(requests[1].body[key], then);
    }
}

#[tokio::test]
async fn the_newest_block_is_marked_for_the_cache_with_four_markers_at_most() {
    let (provider, model) = scripted(Format::Anthropic, []);
    let marked = |role| {
        let block = json!({"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}});
        let message = json!({"role": role, "content": [block]});
        Message::parse(Format::Anthropic, &message.to_string()).unwrap()
    };
    let mut prompt = Prompt::new(["user", "assistant", "user", "assistant"].map(marked).into());
    prompt.messages.push(Message::user(Format::Anthropic, "Go on."));
    prompt.cache = true;
    send(&model, &prompt).await.unwrap();
    let body = &provider.requests()[0].body;
    let is_marked = |message: &Value| message["content"][0]["cache_control"].is_object();
    let markers: Vec<_> = Api::Anthropic.messages(body).iter().map(is_marked).collect();
    assert_eq!(markers, [false, true, true, true, true]);
}

#[tokio::test]
async fn leading_system_messages_join_anthropics_system_field() {
    let (provider, model) = scripted(Format::Anthropic, []);
    let mut prompt = hello(Format::Anthropic);
    prompt.messages.insert(0, Message::system(Format::Anthropic, "Two."));
    prompt.system = Some("One.".into());
    send(&model, &prompt).await.unwrap();
    let body = &provider.requests()[0].body;
    let block = |text| json!({"type": "text", "text": text});
    assert_eq!(body["system"], json!([block("One."), block("Two.")]));
    assert_eq!(body["messages"], json!([{"role": "user", "content": "Hello"}]));
}

#[tokio::test]
async fn a_bad_header_or_message_fails_the_call_before_anything_is_sent() {
    let (provider, model) = scripted(Format::Chat, []);
    for bad in [model.clone().api_key("hunter2\nx"), model.clone().header("key: hunter2", "")] {
        let error = ask(&bad).await.unwrap_err().to_string();
        assert!(error.contains("header") && !error.contains("hunter2"), "{error}");
    }
    let error = send(&model, &hello(Format::Anthropic)).await.unwrap_err();
    assert!(error.to_string().contains("anthropic format"), "{error}");
    assert!(provider.all_requests().is_empty());
}

#[tokio::test]
async fn a_ready_made_body_goes_as_it_is_with_the_callers_headers() {
    let provider = Provider::builder().api_key("theirs").start();
    let endpoint = provider.endpoint(Api::Chat).parse().unwrap();
    let client = client_builder(&endpoint).unwrap().build().unwrap();
    let mut headers = HeaderMap::new();
    headers.insert("authorization", "Bearer theirs".parse().unwrap());
    headers.insert("content-length", "1".parse().unwrap());
    let model = HttpModel::from_parts(Format::Chat, client, endpoint, headers, "m");
    let body = r#"{"stream":true, "model":"m","messages":[{"role":"user","content":"Hi"}]}"#;
    assert_eq!(model.send_body(body.into(), &mut |_| {}).await.unwrap().text(), "ok");
    assert_eq!(provider.requests()[0].raw, body.as_bytes());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn plain_http_needs_no_certificates() {
    const NAME: &str = "plain_http_needs_no_certificates";
    if std::env::var_os(NAME).is_none() {
        // Certificates are loaded once in a process, so the test runs again in one without them.
        let empty = tempfile::tempdir().unwrap();
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", NAME])
            .env(NAME, "1")
            .env("SSL_CERT_DIR", empty.path())
            .env_remove("SSL_CERT_FILE")
            .output()
            .unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let (_provider, model) = scripted(Format::Chat, []);
    assert_eq!(ask(&model).await.unwrap().text(), "ok");
    assert!(HttpModel::new(Format::Chat, "http://a.test", "m").is_ok());
    let error = HttpModel::new(Format::Chat, "https://a.test", "m").unwrap_err();
    assert!(error.to_string().contains("certificates"), "{error}");
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}
