//! The other end, for `ctxfold recall` and `ctxfold mcp`.

use axum::http::HeaderValue;
use ctxfold::internal::http::{client_builder, describe, display_url};
use ctxfold::{Error, Format, Message, RecallRequest, StoreError};
use reqwest::{Client, StatusCode, Url, header};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{DEADLINE, NO_SUCH_FOLD, PATH};

/// Recall through a proxy. Its methods are those of [`ctxfold::Recall`], for the fold `handle`.
#[derive(Clone)]
pub struct RemoteRecall {
    client: Client,
    url: Url,
    has_key: bool,
}

impl RemoteRecall {
    /// `url` is the proxy's, with or without `/v1`, and `key` the one that the agent sends it.
    pub fn new(url: &str, key: Option<&str>) -> Result<Self, Error> {
        let url =
            Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::Config("the proxy must be a URL such as http://127.0.0.1:8484".into())
        })?;
        let mut headers = header::HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = key {
            // A login in the URL is sent as `authorization`.
            let (name, value) = match url.username() {
                "" => ("authorization", format!("Bearer {}", key.trim())),
                _ => ("x-api-key", key.trim().into()),
            };
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| Error::Config("the key has a character that no header can".into()))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client = client_builder(&url)?.default_headers(headers).timeout(DEADLINE * 2);
        Ok(Self { client: client.build().map_err(describe)?, url, has_key: key.is_some() })
    }

    /// One page of text, of at most `max_tokens`.
    pub async fn answer(
        &self,
        handle: &str,
        request: &RecallRequest,
        max_tokens: usize,
    ) -> Result<String, Error> {
        let RecallRequest { query, message, page, .. } = request;
        let asked = json!({
            "handle": handle, "query": query, "message": message, "page": page,
            "max_tokens": max_tokens,
        });
        self.field(&self.call("recall", asked).await?, "text")
    }

    /// The numbers of the messages that match, the best first.
    pub async fn search(&self, handle: &str, query: &str) -> Result<Vec<usize>, Error> {
        let found = self.call("search", json!({"handle": handle, "query": query})).await?;
        self.field(&found, "matches")
    }

    /// One message, byte for byte.
    pub async fn message(&self, handle: &str, number: usize) -> Result<Message, Error> {
        let found = self.call("message", json!({"handle": handle, "message": number})).await?;
        let format: Format = self.field::<String>(&found, "format")?.parse()?;
        Ok(Message::from_string(format, self.field(&found, "json")?)?)
    }

    async fn call(&self, route: &str, asked: Value) -> Result<Value, Error> {
        let (mut url, root) = (self.url.clone(), self.url.path().trim_end_matches('/'));
        url.set_path(&format!("{}{PATH}{route}", root.trim_end_matches("/v1")));
        let failed = |why| self.failure(describe(why));
        let response =
            self.client.post(url).body(asked.to_string()).send().await.map_err(failed)?;
        let status = response.status();
        let body = response.bytes().await.map_err(failed)?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let why = body["error"]["message"].as_str().and_then(|why| why.strip_prefix("ctxfold: "));
        match (status, why) {
            (StatusCode::OK, _) => Ok(body),
            (StatusCode::NOT_FOUND, Some(NO_SUCH_FOLD)) if !self.has_key => Err(Error::NotFound(
                "there is no fold with that handle for callers with no key; put the agent's in CTXFOLD_API_KEY".into(),
            )),
            (StatusCode::NOT_FOUND, Some(why)) => Err(Error::NotFound(why.into())),
            (_, Some(why)) => Err(self.failure(why)),
            (_, None) => Err(self.failure(format!("it answered {status}; is it ctxfold's proxy?"))),
        }
    }

    fn field<T: DeserializeOwned>(&self, body: &Value, name: &str) -> Result<T, Error> {
        T::deserialize(&body[name]).map_err(|_| self.failure("its answer is not ctxfold's"))
    }

    fn failure(&self, why: impl std::fmt::Display) -> Error {
        StoreError::Other(format!("{}: {why}", display_url(&self.url))).into()
    }
}
