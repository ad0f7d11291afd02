//! The one TLS implementation.
#![allow(deprecated, reason = "ring has no post-quantum key exchange, but kube and rcgen are built on it too")]

use std::sync::Arc;

use tokio_rustls::rustls::crypto::{
    CryptoProvider,
    ring::{default_provider, kx_group},
};

/// The default offers P-384 first, which is many times slower, and the operator shakes hands with each cluster often.
pub fn provider() -> Arc<CryptoProvider> {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
}

/// A server that has P-384 at all makes the client start again with that.
pub fn server_provider() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider { kx_groups: vec![kx_group::X25519], ..default_provider() })
}
