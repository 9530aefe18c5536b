//! Sending a request body to one endpoint, with credentials, deadlines and retries.

use std::time::Duration;

use ctxfold_core::wire::{self, Outlook, client_for};
use ctxfold_core::{Format, Reply};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Url};
use tokio::time::{Instant, sleep, timeout};

use super::client::describe;
use super::read::read_reply;
use super::retry::Failure;
use super::secrets::Secrets;
use super::url::display_url;
use crate::model::retry_pauses;
use crate::{ModelError, OnText};

/// Headers that describe a body or a connection, and so cannot be carried over from another.
const FRAMING: [&str; 6] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "transfer-encoding",
];

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) format: Format,
    pub(super) api: &'static dyn wire::Client,
    pub(super) endpoint: Url,
    pub(super) timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) max_retries: usize,
    client: Client,
    headers: HeaderMap,
    /// Why a header could not be set, kept until there is a call to fail.
    bad_header: Option<String>,
}

impl Connection {
    pub(super) fn new(
        format: Format,
        client: Client,
        endpoint: Url,
        mut headers: HeaderMap,
    ) -> Self {
        let api = client_for(format);
        for name in FRAMING.into_iter().chain(["host"]) {
            headers.remove(name);
        }
        for (name, value) in api.headers() {
            headers.entry(*name).or_insert(HeaderValue::from_static(value));
        }
        Self {
            format,
            api,
            endpoint,
            timeout: Duration::from_secs(600),
            idle_timeout: Duration::from_secs(300),
            max_retries: 2,
            client,
            headers,
            bad_header: None,
        }
    }

    pub(super) fn set_header(&mut self, name: &str, value: &str) {
        let why = match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            // A bad name is often a whole "name: value" line, so it is not repeated either.
            (Err(_), _) => "a header's name has a character that HTTP does not allow".into(),
            (Ok(name), Err(_)) => format!("the {name} header has a control character in its value"),
            (Ok(name), _) if FRAMING.contains(&name.as_str()) => {
                format!("the {name} header is the client's own to set")
            }
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(true);
                match self.headers.try_insert(name, value) {
                    Ok(_) => return,
                    Err(_) => "there are too many headers".into(),
                }
            }
        };
        self.bad_header.get_or_insert(why);
    }

    pub(super) fn request(&self, url: Url, json: Option<String>) -> RequestBuilder {
        let method = if json.is_some() { Method::POST } else { Method::GET };
        let request = self.client.request(method, url).headers(self.headers.clone());
        match json {
            Some(json) => request.header(CONTENT_TYPE, "application/json").body(json),
            None => request,
        }
    }

    /// Sends `body` as part of a call that began at `started`.
    pub(super) async fn send(
        &self,
        body: &str,
        started: Instant,
        max_retries: Option<usize>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        if let Some(why) = &self.bad_header {
            return Err(ModelError::Other(why.clone()));
        }
        let left = || self.timeout.saturating_sub(started.elapsed());
        let mut pauses = retry_pauses(max_retries.unwrap_or(self.max_retries));
        loop {
            let mut has_spoken = false;
            let mut speak = |text: &str| {
                if !text.is_empty() {
                    has_spoken = true;
                    on_text(text);
                }
            };
            let failure = match timeout(left(), self.attempt(body, &mut speak)).await {
                Err(_) => return Err(ModelError::Timeout(self.timeout)),
                Ok(Err(failure)) => failure,
                Ok(Ok(mut reply)) => {
                    self.api.review(body, &mut reply);
                    if let Some(text) =
                        (!has_spoken).then(|| reply.text()).filter(|t| !t.is_empty())
                    {
                        on_text(&text);
                    }
                    return Ok(reply);
                }
            };
            // Text that has been passed on cannot be taken back.
            match failure.pause(pauses.next(), left()).filter(|_| !has_spoken) {
                Some(pause) => sleep(pause).await,
                None => return Err(self.secrets().clean(failure.error)),
            }
        }
    }

    async fn attempt(&self, body: &str, on_text: OnText<'_>) -> Result<Reply, Failure> {
        let request = self.request(self.endpoint.clone(), Some(body.to_owned()));
        let response = timeout(self.idle_timeout, request.send())
            .await
            .map_err(|_| Failure::new(ModelError::Timeout(self.idle_timeout), Outlook::Passing))?
            .map_err(|error| {
                let place = display_url(&self.endpoint);
                Failure::passing(format!("cannot reach {place}: {}", describe(error)))
            })?;
        let headers = response.headers().clone();
        read_reply(self, response, on_text).await.map_err(|failure| failure.advised_by(&headers))
    }

    fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_url(&self.endpoint);
        secrets.add_headers(&self.headers);
        // Credentials in the URL travel as a header, in base64.
        if let Ok(request) = self.client.get(self.endpoint.clone()).build() {
            secrets.add_headers(request.headers());
        }
        secrets
    }
}
