//! Serving an archive to containerd as a registry on loopback.
//!
//! `ctr images import` would read every layer, and hash each three times. A pull reads only the layers that the node
//! lacks, and hashes each twice.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    thread,
};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::sync::oneshot;

use super::{
    archive::{Archive, Blob},
    tar_file,
};

pub const REPOSITORY: &str = "nestkube-loading";

/// It serves until it is dropped. The tag of an image is its position in the archive.
pub struct Registry {
    address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Registry {
    pub fn serve(archive: Arc<Archive>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, (_stop, stopped)) = (listener.local_addr()?, oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let router =
            Router::new().route(&format!("/v2/{REPOSITORY}/{{kind}}/{{reference}}"), get(answer)).with_state(archive);
        let serving = async {
            tokio::select! { _ = axum::serve(listener, router) => {}, _ = stopped => {} }
        };
        thread::spawn(move || runtime.block_on(serving));
        Ok(Self { address, _stop })
    }

    /// The name by which containerd pulls the archive's image at `position`.
    pub fn name_of(&self, position: usize) -> String {
        format!("{}/{REPOSITORY}:{position}", self.address)
    }
}

/// containerd asks for a tag to learn a manifest's type and digest, and for everything else by its digest.
async fn answer(State(archive): State<Arc<Archive>>, Path((_, reference)): Path<(String, String)>) -> Response {
    let tagged = reference.parse().ok().and_then(|position: usize| archive.images.get(position));
    let (digest, media_type) = match tagged {
        Some(image) => (image.target.digest.clone(), image.target.media_type.clone()),
        None => (reference, "application/octet-stream".into()),
    };
    let (length, body) = match archive.blob(&digest) {
        Ok(Blob::Made(content)) => (content.len() as u64, Body::from(content)),
        Ok(Blob::InArchive(extent)) => {
            let chunks = tar_file::chunks(extent.clone()).map(move |chunk| archive.tar.read(chunk));
            (extent.end - extent.start, Body::from_stream(futures::stream::iter(chunks)))
        }
        Err(error) => return (StatusCode::NOT_FOUND, error.to_string()).into_response(),
    };
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_LENGTH, length.to_string())];
    (headers, [("Docker-Content-Digest", digest)], body).into_response()
}
