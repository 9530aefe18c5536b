//! A tally's tokens as money or, where a price is not known, as tokens of plain input.

use ctxfold::internal::{Price, Prices};
use ctxfold_proxy::{Calls, ModelTally, Tokens};
use serde::Serialize;

use super::Savings;

/// The cache that lasts an hour costs this many times plain input.
const LONG_WRITE: f64 = 2.0;

/// The sums over all models.
#[derive(Debug, Default, Serialize)]
pub(super) struct Totals {
    pub(super) real: Calls,
    pub(super) otherwise: Tokens,
    pub(super) summaries: Calls,
    pub(super) cost: Cost,
}

/// What the input and the summaries cost. The agent's own output is the same either way.
#[derive(Debug, Default, Serialize)]
pub(super) struct Cost {
    /// Summaries included.
    pub(super) with_ctxfold: f64,
    pub(super) without: f64,
    pub(super) summaries: f64,
    pub(super) unit: Unit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unit {
    #[default]
    DollarsAtOwnPrices,
    DollarsAtListPrices,
    /// No price is known for this model.
    InputTokens(String),
}

impl Savings {
    pub(super) fn totals(&self) -> Totals {
        let (models, mut totals) = (&self.tally.models, Totals::default());
        let prices = Vec::from_iter(
            models.iter().map(|own| Price::of(&own.model, &own.upstream, &self.prices)),
        );
        // A model whose requests were left as they were needs no price, if another has one.
        let needs_price = |own: &ModelTally| {
            own.otherwise != own.real.tokens()
                || own.summaries.count > 0
                || prices.iter().all(Option::is_none)
        };
        let unknown =
            models.iter().zip(&prices).find(|(own, price)| price.is_none() && needs_price(own));
        totals.cost.unit = match unknown {
            Some((own, _)) => Unit::InputTokens(own.model.clone()),
            None if prices.iter().flatten().all(|price| price.is_own) => Unit::DollarsAtOwnPrices,
            None => Unit::DollarsAtListPrices,
        };
        for (own, price) in models.iter().zip(&prices) {
            let price = if unknown.is_some() { Some(in_input_tokens(own)) } else { *price };
            let [real, otherwise, summaries] =
                [own.real.tokens(), own.otherwise, own.summaries.tokens()]
                    .map(|tokens| price.map_or(0.0, |price| cost(tokens, &price)));
            let (with, without) =
                if self.is_shadow { (otherwise, real) } else { (real, otherwise) };
            totals.cost.with_ctxfold += with + summaries;
            totals.cost.without += without;
            totals.cost.summaries += summaries;
            totals.real += own.real;
            totals.otherwise += own.otherwise;
            totals.summaries += own.summaries;
        }
        totals
    }
}

/// The usual ratios between prices, for a million tokens as real prices are.
fn in_input_tokens(model: &ModelTally) -> Price {
    let Prices { cache_read, cache_write, output } = Prices::default();
    let cache_write = if model.charges_for_writes { cache_write } else { 1.0 };
    let [input, cache_read, cache_write, long_cache_write, output] =
        [1.0, cache_read, cache_write, LONG_WRITE, output].map(|ratio| ratio * 1e6);
    Price { input, cache_read, cache_write, long_cache_write, output, is_own: false }
}

fn cost(tokens: Tokens, price: &Price) -> f64 {
    let each = [
        (tokens.plain, price.input),
        (tokens.cached, price.cache_read),
        (tokens.written, price.cache_write),
        (tokens.written_long, price.long_cache_write),
        (tokens.output, price.output),
    ];
    each.into_iter().map(|(count, price)| count as f64 * price / 1e6).sum()
}
