//! The `[providers]` and `[models]` tables, and the client that they describe.
#![cfg_attr(not(feature = "http"), allow(dead_code))]

use std::collections::BTreeMap;
use std::fmt;

use ctxfold_core::Format;
use serde::Deserialize;

use super::Config;
use crate::Error;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Provider {
    r#type: String,
    base_url: String,
    api_key: String,
    api_key_env: String,
    custom_headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Model {
    provider: String,
    model: String,
    max_context_size: Option<usize>,
}

/// Which model to use. What is set here beats the configuration.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ModelChoice {
    /// A name under `[models]`, or with `base_url` the provider's own name for the model. Unset,
    /// it is `default_model`.
    pub name: Option<String>,
    /// Where the provider is.
    pub base_url: Option<String>,
    /// The provider's API.
    pub api: Option<Format>,
    /// The key to send.
    pub api_key: Option<String>,
}

impl Config {
    /// The `max_context_size` of the model with this name, or of the default one.
    pub fn window(&self, name: Option<&str>) -> Option<usize> {
        self.named(name.unwrap_or(&self.default_model))?.max_context_size
    }

    /// The `max_context_size` of the model that its provider knows by this name.
    #[doc(hidden)]
    pub fn window_of_provider_model(&self, name: &str) -> Option<usize> {
        let is_it = |(key, model): &(&String, &Model)| {
            model.model == name || model.model.is_empty() && *key == name
        };
        self.models.iter().filter(is_it).find_map(|(_, model)| model.max_context_size)
    }

    /// A client for the chosen model; none if no model is named, here or in `choice`.
    #[cfg(feature = "http")]
    pub fn model(&self, choice: &ModelChoice) -> Result<Option<crate::HttpModel>, Error> {
        let name = choice.name.as_deref().unwrap_or(&self.default_model);
        if name.is_empty() {
            return match choice.base_url {
                Some(_) => Err(Error::Config("a base URL was given, but no model is named".into())),
                None => Ok(None),
            };
        }
        let (model, provider) = self.entries(name, choice)?;
        let api = choice.api.map_or_else(|| provider.api(), Ok)?;
        let url = choice.base_url.as_deref().unwrap_or(&provider.base_url);
        let mut client = crate::HttpModel::new(
            api,
            url,
            if model.model.is_empty() { name } else { &model.model },
        )?;
        // A provider's secrets go to its own address only.
        let is_own_url = url.trim_end_matches('/') == provider.base_url.trim_end_matches('/');
        for (header, value) in provider.custom_headers.iter().filter(|_| is_own_url) {
            client = client.header(header, value);
        }
        let key = match &choice.api_key {
            None if is_own_url => provider.key()?,
            key => key.clone(),
        };
        if let Some(key) = key {
            client = client.api_key(key);
        }
        Ok(Some(match model.max_context_size {
            Some(window) => client.max_context_size(window),
            None => client,
        }))
    }

    fn named(&self, name: &str) -> Option<&Model> {
        self.models
            .get(name)
            .or_else(|| self.models.values().find(|model| !name.is_empty() && model.model == name))
    }

    fn entries(&self, name: &str, choice: &ModelChoice) -> Result<(Model, Provider), Error> {
        let model = self.named(name);
        let provider = model.and_then(|model| self.providers.get(&model.provider));
        let problem = match (model, provider) {
            (None, _) if choice.base_url.is_none() => {
                format!(
                    "the model `{name}` is not under [models] in the configuration, and no base URL was given"
                )
            }
            (Some(model), None) if choice.base_url.is_none() => {
                format!(
                    "the model `{name}` names the provider `{}`, which is not under [providers]",
                    model.provider
                )
            }
            _ => {
                return Ok((
                    model.cloned().unwrap_or_default(),
                    provider.cloned().unwrap_or_default(),
                ));
            }
        };
        Err(Error::Config(problem))
    }
}

impl Provider {
    fn api(&self) -> Result<Format, Error> {
        match self.r#type.as_str() {
            "" | "openai_legacy" | "openai" | "kimi" => Ok(Format::Chat),
            "openai_responses" => Ok(Format::Responses),
            "anthropic" => Ok(Format::Anthropic),
            "gemini" | "google_genai" => Ok(Format::Gemini),
            other => Err(Error::Config(format!(
                "the provider type `{other}` is not supported: use openai_legacy, kimi, openai_responses, anthropic or gemini"
            ))),
        }
    }

    fn key(&self) -> Result<Option<String>, Error> {
        let name = &self.api_key_env;
        if !self.api_key.is_empty() || name.is_empty() {
            return Ok(Some(self.api_key.clone()).filter(|key| !key.is_empty()));
        }
        // People paste the key itself here, and then it must not be shown.
        let is_a_name =
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let shown = if is_a_name { format!(" {name}") } else { String::new() };
        let unset =
            |_| Error::Config(format!("the variable{shown} that api_key_env names is not set"));
        std::env::var(name).map(Some).map_err(unset)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Provider").field("type", &self.r#type).finish_non_exhaustive()
    }
}

impl fmt::Debug for ModelChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ModelChoice")
            .field("name", &self.name)
            .field("api", &self.api)
            .finish_non_exhaustive()
    }
}
