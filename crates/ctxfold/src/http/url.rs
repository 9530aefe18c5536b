//! From the base URL that a user gives to the URLs of an API.

use std::fmt;

use ctxfold_core::Format;
use ctxfold_core::wire::{StreamEndpoint, client_for, route_at_path};
use reqwest::Url;

use crate::ModelError;

/// The URL that an API's paths sit under, such as `https://host/v1`. Its query is kept on them all.
#[derive(Clone, PartialEq, Eq)]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// Reads a base URL, or a whole endpoint. An error never repeats it, since it may hold a key.
    pub fn parse(format: Format, text: &str) -> Result<Self, ModelError> {
        let invalid = |why: &dyn fmt::Display| {
            ModelError::Other(format!("the base URL must look like https://host/v1: {why}"))
        };
        let mut url = Url::parse(text.trim()).map_err(|why| invalid(&why))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it does not start with http:// or https://"));
        }
        url.set_fragment(None);
        let api = client_for(format);
        let path = url.path().trim_end_matches('/');
        let route = route_at_path(path).filter(|route| route.format == format);
        let path = match route.and_then(|route| route.split(path)) {
            Some((base, _)) => base.to_owned(),
            None if path.is_empty() || api.adds_version_to_base_url() && !ends_in_version(path) => {
                format!("{path}/{}", api.version())
            }
            None => path.to_owned(),
        };
        url.set_path(&path);
        if let Some(StreamEndpoint { parameter: (name, _), .. }) = api.stream_endpoint() {
            remove_parameter(&mut url, name);
        }
        Ok(Self(url))
    }

    /// Where requests in this format for this model are posted.
    pub fn endpoint(&self, format: Format, model: &str) -> Url {
        for_streams(format, self.join(&client_for(format).path(model)))
    }

    /// The URL of `path`, such as `models`, under this one.
    pub fn join(&self, path: &str) -> Url {
        self.under(self.0.path(), path)
    }

    /// The URL of `path` beside `/v1`, where local servers keep their own APIs.
    pub fn beside_v1(&self, path: &str) -> Option<Url> {
        Some(self.under(self.0.path().strip_suffix("/v1")?, path))
    }

    fn under(&self, root: &str, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{}", root.trim_end_matches('/'), path.trim_start_matches('/')));
        url
    }
}

impl fmt::Debug for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&display_url(&self.0))
    }
}

/// A URL without its credentials and query, fit for a message.
pub fn display_url(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The endpoint for streamed replies, given the URL that a model's endpoints start with.
pub fn for_streams(format: Format, mut url: Url) -> Url {
    if let Some(StreamEndpoint { suffix, parameter: (name, value) }) =
        client_for(format).stream_endpoint()
    {
        url.set_path(&format!("{}{suffix}", url.path()));
        remove_parameter(&mut url, name);
        url.query_pairs_mut().append_pair(name, value);
    }
    url
}

fn remove_parameter(url: &mut Url, name: &str) {
    let pairs = url.query().into_iter().flat_map(|query| query.split('&'));
    let kept = Vec::from_iter(pairs.filter(|pair| pair.split('=').next() != Some(name))).join("&");
    url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
}

fn ends_in_version(path: &str) -> bool {
    let last = path.rsplit('/').next().unwrap_or_default();
    matches!(last.as_bytes(), [b'v', b'0'..=b'9', ..])
}
