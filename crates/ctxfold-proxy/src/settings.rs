//! What a proxy is made from.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::HeaderMap;
use ctxfold::internal::Origin;
use ctxfold::{Config, Model, Store, StoreError};
use futures_util::future::BoxFuture;

/// Opens the store. Until it has succeeded, it is called again and again.
pub type OpenStore =
    Arc<dyn Fn() -> BoxFuture<'static, Result<Arc<dyn Store>, StoreError>> + Send + Sync>;

/// What a proxy is made from.
#[derive(Clone)]
pub struct Settings {
    /// The provider's base URL, with or without `/v1`.
    pub upstream: String,
    /// The thresholds, the strategy and the `[proxy]` table.
    pub config: Config,
    /// The window of every model. Unset, it is found for each.
    pub window: Option<usize>,
    /// Where folds are kept.
    pub store: OpenStore,
    /// A model that writes the summaries in place of the upstream's.
    pub summary_model: Option<Arc<dyn Model>>,
    /// The one user that it serves, if it serves only one.
    pub owner: Option<Owner>,
}

/// The user that a proxy of `ctxfold run` belongs to.
#[derive(Clone)]
pub struct Owner {
    /// Tells this user from the store's others. All of the user's folds are in one scope.
    pub id: String,
    /// A secret, such as `/run-4f1c…`, that every request's path must start with.
    pub prefix: String,
    /// Whether a connection from the first address to the second may be served.
    pub admits: fn(SocketAddr, SocketAddr) -> bool,
    /// The command's name and folder.
    pub origin: Origin,
    /// The agent that the command is, if it is a known one.
    pub agent: Option<Arc<dyn KnownAgent>>,
}

/// What `ctxfold run` knows of the agent that it started.
pub trait KnownAgent: Send + Sync {
    /// Whether a request with these headers is from a program that the agent started.
    fn is_from_child(&self, headers: &HeaderMap) -> bool;

    /// The size of prompt at which the agent compacts a conversation with this model itself.
    fn compacts_at(&self, model: &str, headers: &HeaderMap) -> Option<usize>;
}

impl Settings {
    pub(crate) fn agent(&self) -> Option<&dyn KnownAgent> {
        self.owner.as_ref()?.agent.as_deref()
    }
}
