//! What a model's tokens cost in money: by the user's own prices, or else by Pydantic's `genai-prices` list.

use std::collections::BTreeMap;

use ctxfold_core::Prices;
use serde::{Deserialize, Serialize};

/// The day on which the version of the list that `Cargo.toml` pins was released.
pub const PRICE_LIST_DATE: &str = "2026-10-30";

/// The `[prices]` table, by the provider's name for each model.
pub type OwnPrices = BTreeMap<String, OwnPrice>;

/// One model's prices in the configuration, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnPrice {
    input: f64,
    output: f64,
    /// Like `cache_write`, it is `input` if it is not given.
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

/// One model's prices, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Price {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// For a cache that lasts an hour.
    pub long_cache_write: f64,
    pub output: f64,
    /// Whether it is the user's, and not the list's.
    pub is_own: bool,
}

impl OwnPrice {
    pub(crate) fn is_valid(&self) -> bool {
        let all = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        all.into_iter().flatten().all(|price| price.is_finite() && price >= 0.0)
    }
}

impl Price {
    /// The price of `model` at the provider that has this URL. `None` if it is not known.
    pub fn of(model: &str, url: &str, own: &OwnPrices) -> Option<Self> {
        let given = own.get(model).map(|OwnPrice { input, output, cache_read, cache_write }| {
            let (cache_read, cache_write) =
                (cache_read.unwrap_or(*input), cache_write.unwrap_or(*input));
            Self {
                input: *input,
                cache_read,
                cache_write,
                long_cache_write: cache_write,
                output: *output,
                is_own: true,
            }
        });
        given.or_else(|| listed(model, url))
    }

    /// As multiples of the price of plain input, unless that is free.
    pub fn relative(&self, is_cache_long: bool) -> Option<Prices> {
        let write = if is_cache_long { self.long_cache_write } else { self.cache_write };
        let [cache_read, cache_write, output] =
            [self.cache_read, write, self.output].map(|price| price / self.input);
        (self.input > 0.0).then_some(Prices { cache_read, cache_write, output })
    }
}

/// The list prices whole requests, so each rate is that of a small request with one kind of token. Higher
/// rates for very long prompts are thereby left out.
#[cfg(feature = "price-list")]
fn listed(model: &str, url: &str) -> Option<Price> {
    use genai_prices::{PriceRequest, Usage, UsageKey as Key, calculate};
    let rate = |keys: &[Key]| {
        let usage = Usage::from_iter(keys.iter().map(|key| (key.clone(), 1000.0)));
        let request = PriceRequest::new(model, &usage);
        // A gateway's address says nothing, so then the model's name must show whose it is.
        let price =
            calculate(&request.clone().with_provider_api_url(url)).or_else(|_| calculate(&request));
        Some(price.ok()?.total_price * 1000.0)
    };
    Some(Price {
        input: rate(&[Key::INPUT_TOKENS]).filter(|price| *price > 0.0)?,
        cache_read: rate(&[Key::INPUT_TOKENS, Key::CACHE_READ_TOKENS])?,
        cache_write: rate(&[Key::INPUT_TOKENS, Key::CACHE_WRITE_TOKENS])?,
        long_cache_write: rate(&[
            Key::INPUT_TOKENS,
            Key::CACHE_WRITE_TOKENS,
            Key::CACHE_WRITE_1H_TOKENS,
        ])?,
        output: rate(&[Key::OUTPUT_TOKENS])?,
        is_own: false,
    })
}

#[cfg(not(feature = "price-list"))]
fn listed(_model: &str, _url: &str) -> Option<Price> {
    None
}

#[cfg(all(test, feature = "price-list"))]
mod tests {
    use super::*;

    #[test]
    fn the_users_price_beats_the_lists_and_an_unknown_model_has_none() {
        let own = toml::from_str("m = { input = 2, output = 8, cache_read = 0.5 }").unwrap();
        let rates = |model| {
            let price = Price::of(model, "http://127.0.0.1:1", &own)?;
            Some(
                [
                    price.input,
                    price.cache_read,
                    price.cache_write,
                    price.long_cache_write,
                    price.output,
                ]
                .map(|rate| (rate * 100.0).round() / 100.0),
            )
        };
        assert_eq!(rates("claude-sonnet-4-5-20250929"), Some([3.0, 0.3, 3.75, 6.0, 15.0]));
        assert_eq!(rates("gpt-4.1"), Some([2.0, 0.5, 2.0, 2.0, 8.0]));
        assert_eq!(rates("m"), Some([2.0, 0.5, 2.0, 2.0, 8.0]));
        assert_eq!(rates("my-local-model"), None);
    }
}
