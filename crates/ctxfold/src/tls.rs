//! The TLS provider of every client here.

use std::sync::Arc;

use rustls::{ClientConfig, ConfigBuilder, WantsVerifier};

/// The process-wide provider is the application's to choose, so ours is passed by hand.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small and portable")]
pub(crate) fn with_ring() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
}
