//! Retries, deadlines and what errors may say.
#![cfg(feature = "http")]

mod http_support;

use std::time::{Duration, SystemTime};

use ctxfold::{Format, HttpModel, ModelError};
use ctxfold_testkit::{Answer, Provider};
use http_support::*;
use serde_json::json;

fn busy(status: u16) -> Answer {
    Answer::error(status, "Busy.").with_header("retry-after-ms", "1")
}

#[tokio::test]
async fn passing_faults_are_retried() {
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error"}});
    let others = [
        busy(400).with_header("x-should-retry", "true"),
        busy(429).with_header("retry-after", "500"),
        Answer::error(503, "Busy.").with_header("retry-after", "0"),
        Answer::text("Lost").broken_after(1),
        events([overloaded]),
    ];
    for answer in [408, 409, 429, 500, 529].map(busy).into_iter().chain(others) {
        let (provider, model) = scripted(Format::Anthropic, [answer.clone()]);
        assert_eq!(ask(&model).await.map(|reply| reply.text()), Ok("ok".into()), "{answer:?}");
        assert_eq!(provider.requests().len(), 2);
    }
}

#[tokio::test]
async fn retries_are_bounded() {
    let (provider, model) = scripted(Format::Chat, vec![busy(500); 9]);
    assert!(matches!(ask(&model).await, Err(ModelError::Provider { status: 500, .. })));
    assert_eq!(provider.requests().len(), 3);
}

#[tokio::test]
async fn lasting_faults_and_long_waits_are_not_retried() {
    let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let wait = |text| Answer::error(429, "Busy.").with_header("retry-after", text);
    for answer in [
        busy(400),
        busy(401),
        busy(500).with_header("x-should-retry", "false"),
        wait("121"),
        wait("1e99"),
        wait("90"),
        wait(&later),
        Answer::json(429, json!({"error": {"code": "insufficient_quota", "message": "Pay."}})),
        Answer::error(500, "conversation roles must alternate user and assistant roles"),
        Answer::error(500, "Context size has been exceeded").with_header("x-should-retry", "true"),
        Answer::json(200, json!({"error": "No model is loaded."})),
        Answer::raw(200, "text/html", "<h1>Sign in</h1>"),
        Answer::error(307, "Moved.").with_header("location", "/v1/chat/completions"),
    ] {
        let (provider, model) = scripted(Format::Chat, [answer.clone()]);
        let error = ask(&model.timeout(Duration::from_secs(60))).await.unwrap_err();
        assert!(matches!(error, ModelError::Provider { .. } | ModelError::Overflow { .. }));
        assert_eq!(provider.requests().len(), 1, "{answer:?}");
    }
}

#[tokio::test]
async fn a_stream_cut_after_some_text_is_an_error_and_is_not_retried() {
    let texts = [
        json!({"choices": [{"delta": {"content": "Hi"}}]}),
        json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hi"}}),
        json!({"type": "response.output_text.delta", "delta": "Hi"}),
    ];
    for (format, text) in FORMATS.into_iter().zip(texts) {
        for answer in [events([text.clone()]), events([text]).broken_after(1)] {
            let (provider, model) = scripted(format, [answer]);
            assert!(matches!(ask(&model).await, Err(ModelError::Other(_))));
            assert_eq!(provider.requests().len(), 1);
        }
    }
}

#[tokio::test]
async fn deadlines_end_a_silent_call() {
    let limit = Duration::from_millis(100);
    for answer in [Answer::hang(), Answer::text("Slow").paced(Duration::from_secs(60))] {
        let (_provider, model) = scripted(Format::Chat, [answer.clone(), answer]);
        assert_eq!(ask(&model.clone().timeout(limit)).await, Err(ModelError::Timeout(limit)));
        let model = model.timeout(Duration::MAX).idle_timeout(limit).max_retries(0);
        assert_eq!(ask(&model).await, Err(ModelError::Timeout(limit)));
    }
}

#[tokio::test]
async fn an_endless_reply_is_cut_off() {
    let huge = Answer::raw(200, "application/json", "[".repeat(65 << 20));
    let (_provider, model) = scripted(Format::Chat, [huge]);
    assert_eq!(ask(&model).await.unwrap_err().to_string(), "the reply is larger than 64 MiB");
}

#[tokio::test]
async fn an_overflow_is_recognised_in_every_api() {
    for (format, named) in FORMATS.into_iter().zip([Some(1), Some(1), None]) {
        let provider = Provider::builder().window(1).start();
        let error = ask(&model(format, &provider)).await.unwrap_err();
        assert!(matches!(error, ModelError::Overflow { window, .. } if window == named), "{error}");
        assert_eq!(provider.requests().len(), 1);
    }
}

#[tokio::test]
async fn errors_and_debug_hold_no_secret_and_stay_one_short_line() {
    let provider = Provider::builder()
        .respond(|request| {
            let auth = request.header("authorization").unwrap_or_default();
            let echo = format!("\u{1b}[2J{auth}\n{} hunter@2 {}", request.path, "é".repeat(9000));
            Answer::error(401, echo)
        })
        .start();
    let url = provider.url().replace("//", "//me:hunter%402@") + "?key=hunter3";
    let basic = HttpModel::new(Format::Chat, &url, "m").unwrap();
    for model in [basic.clone(), basic.api_key("sk-hunter4")] {
        let error = ask(&model).await.unwrap_err().to_string();
        let shown = format!("{error} {model:?}");
        assert!(!shown.contains("hunter") && !shown.contains("bWU6"), "{shown}");
        assert!(error.contains("401") && error.chars().count() < 1100);
        assert!(!error.contains(char::is_control));
    }
}

#[tokio::test]
async fn what_follows_the_end_of_a_stream_does_not_decide_its_error() {
    let (error, end) = ("error: {\"code\":\"context_length_exceeded\"}\n\n", "data: [DONE]\n\n");
    for format in FORMATS {
        for (body, is_overflow) in [([error, end], true), ([end, error], false)] {
            // Under this label the provider sends it as one chunk.
            let (_provider, model) =
                scripted(format, [Answer::raw(200, "text/plain", body.concat())]);
            let error = ask(&model).await.unwrap_err();
            assert_eq!(matches!(error, ModelError::Overflow { .. }), is_overflow, "{error}");
        }
    }
}
