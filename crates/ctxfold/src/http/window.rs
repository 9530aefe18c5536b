//! Asking a provider for a model's window.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ctxfold_core::wire::{count, text};
use futures_util::future::join_all;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::connection::Connection;
use super::read::Source;
use super::url::BaseUrl;

/// For each of the two rounds of questions.
const DEADLINE: Duration = Duration::from_secs(3);
/// How long "unknown" is believed.
const MISS_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct WindowCache {
    answer: Mutex<Option<Answer>>,
    has_replied: AtomicBool,
}

struct Answer {
    window: Option<usize>,
    at: Instant,
    had_replied: bool,
}

impl WindowCache {
    /// Ollama and LM Studio load a model on its first call, and only then know its window.
    pub(super) fn note_reply(&self) {
        self.has_replied.store(true, Ordering::Relaxed);
    }

    pub(super) async fn get(&self, connection: &Connection, model: &str) -> Option<usize> {
        let mut answer = self.answer.lock().await;
        let had_replied = self.has_replied.load(Ordering::Relaxed);
        let holds = |known: &&Answer| {
            known.window.is_some()
                || (known.had_replied == had_replied && known.at.elapsed() < MISS_LIFETIME)
        };
        if let Some(known) = answer.as_ref().filter(holds) {
            return known.window;
        }
        let window = discover(connection, model).await;
        *answer = Some(Answer { window, at: Instant::now(), had_replied });
        window
    }
}

async fn discover(connection: &Connection, model: &str) -> Option<usize> {
    let base = BaseUrl::parse(connection.format, connection.endpoint.as_str()).ok()?;
    let listing = fetch(connection, Some(base.join("models")), None).await;
    let only = match entries(&listing) {
        [only] if listing["has_more"] != true => Some(only),
        _ => None,
    };
    let entry = named(&listing, model).or(only);
    if let Some(window) = entry.and_then(listed_window) {
        return Some(window);
    }
    let model = entry.and_then(|entry| entry["id"].as_str()).unwrap_or(model);
    let mut own_page = base.join("models");
    own_page.path_segments_mut().ok()?.push(model);
    let mut props = base.beside_v1("props");
    if let Some(url) = &mut props {
        url.query_pairs_mut().append_pair("model", model);
    }
    let questions = [
        (props, None),
        (base.beside_v1("api/ps"), None),
        (base.beside_v1("api/v1/models"), None),
        (base.beside_v1("api/v0/models"), None),
        (base.beside_v1("api/show"), Some(json!({ "model": model }).to_string())),
        (Some(own_page), None),
    ];
    let answers = join_all(questions.map(|(url, body)| fetch(connection, url, body))).await;
    let [llama, ollama, studio, old_studio, modelfile, own_page] = &answers[..] else {
        return None;
    };
    size(&llama["default_generation_settings"]["n_ctx"])
        .or_else(|| size(&named(ollama, model)?["context_length"]))
        .or_else(|| loaded_window(named(studio, model)?))
        .or_else(|| loaded_window(named(old_studio, model)?))
        .or_else(|| num_ctx(text(modelfile, "parameters")))
        .or_else(|| listed_window(own_page))
}

/// The JSON at `url`; null for any failure, since most servers lack most of these pages.
async fn fetch(connection: &Connection, url: Option<Url>, body: Option<String>) -> Value {
    let fetching = async {
        let response = connection.request(url?, body).send().await.ok()?;
        let response = response.status().is_success().then_some(response)?;
        let mut bytes = Vec::new();
        Source::new(response, DEADLINE).fill(&mut bytes, |_| false).await.ok()?;
        serde_json::from_slice(&bytes).ok()
    };
    timeout(DEADLINE.min(connection.timeout), fetching).await.ok().flatten().unwrap_or_default()
}

fn entries(listing: &Value) -> &[Value] {
    let lists = [&listing["data"], &listing["models"], listing];
    lists.into_iter().find_map(Value::as_array).map_or(&[], Vec::as_slice)
}

fn named<'a>(listing: &'a Value, model: &str) -> Option<&'a Value> {
    // Gemini adds a prefix, and Ollama a default tag.
    fn bare(name: &str) -> &str {
        name.trim_start_matches("models/").trim_end_matches(":latest")
    }
    let is_it = |name: &Value| name.as_str().is_some_and(|name| bare(name) == bare(model));
    let by = |key| entries(listing).iter().find(|entry| is_it(&entry[key]));
    ["id", "key", "model", "name"].into_iter().find_map(by).or_else(|| {
        entries(listing).iter().find(|entry| {
            items(&entry["aliases"]).any(is_it)
                || items(&entry["loaded_instances"]).any(|instance| is_it(&instance["id"]))
        })
    })
}

fn listed_window(entry: &Value) -> Option<usize> {
    // A server that loads models lists what they were trained for, which says nothing of the load.
    let loads_models = !entry["meta"]["n_ctx_train"].is_null()
        || !entry["loaded_instances"].is_null()
        || matches!(text(entry, "state"), "loaded" | "not-loaded");
    let limits = [
        &entry["max_model_len"],
        &entry["max_input_tokens"],
        &entry["context_length"],
        &entry["top_provider"]["context_length"],
        &entry["context_window"],
        &entry["max_context_length"],
        &entry["inputTokenLimit"],
    ];
    loaded_window(entry).or(limits.into_iter().filter_map(size).min().filter(|_| !loads_models))
}

fn loaded_window(entry: &Value) -> Option<usize> {
    let instances = items(&entry["loaded_instances"]).map(|it| &it["config"]["context_length"]);
    let fields = [&entry["meta"]["n_ctx"], &entry["loaded_context_length"]];
    instances.chain(fields).filter_map(size).min()
}

/// The window that an Ollama model will be loaded with, if its Modelfile sets one.
fn num_ctx(parameters: &str) -> Option<usize> {
    let setting = parameters.lines().find_map(|line| line.trim().strip_prefix("num_ctx"))?;
    setting.trim().parse().ok().filter(|tokens| *tokens > 0)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn size(value: &Value) -> Option<usize> {
    count(value).filter(|tokens| *tokens > 0)
}
