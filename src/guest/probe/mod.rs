//! The DNS probe: makes the lookups that the operator asks for, from inside a pod.

mod lookup;
mod protocol;

use std::{net::Ipv4Addr, sync::Arc};

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use futures::future::try_join_all;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use lookup::Resolver;
use protocol::{PATH, PORT, Request, Response, VERSION};

const MAX_LOOKUPS: usize = 64;

async fn answer(body: Bytes) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let request: Request = serde_json::from_slice(&body)?;
    if request.lookups.len() > MAX_LOOKUPS {
        return Err(format!("at most {MAX_LOOKUPS} lookups fit in one request").into());
    }
    let resolver = Arc::new(Resolver::from_resolv_conf(&std::fs::read("/etc/resolv.conf")?));
    let lookups = request.lookups.into_iter().map(|lookup| {
        let resolver = resolver.clone();
        tokio::task::spawn_blocking(move || resolver.run(&lookup))
    });
    let results = try_join_all(lookups).await?;
    Ok(serde_json::to_vec(&Response { version: VERSION, nonce: request.nonce, results })?)
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve() -> std::io::Result<()> {
    let handler =
        |body: Bytes| async { answer(body).await.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string())) };
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
    // As process 1 of its container, it gets no default handler.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        served = axum::serve(listener, Router::new().route(PATH, post(handler))) => served,
        _ = terminate.recv() => Ok(()),
    }
}
