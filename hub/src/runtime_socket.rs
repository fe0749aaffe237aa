//! The way to the node's container runtime.

use std::io;
use std::path::PathBuf;

use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};

/// containerd's is last, since Docker has one there too, which serves no kubelet.
const USUAL_SOCKETS: [&str; 3] = [
    "/run/k3s/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/containerd/containerd.sock",
];

/// To the configured socket, or else to the first of the usual ones that answers.
pub(crate) fn channel(socket: Option<PathBuf>) -> Channel {
    let sockets = socket.map_or(USUAL_SOCKETS.map(PathBuf::from).to_vec(), |it| vec![it]);
    let connector = tower::service_fn(move |_| connect(sockets.clone()));
    Endpoint::from_static("http://runtime").connect_with_connector_lazy(connector)
}

async fn connect(sockets: Vec<PathBuf>) -> io::Result<TokioIo<UnixStream>> {
    for socket in &sockets {
        if let Ok(stream) = UnixStream::connect(socket).await {
            return Ok(TokioIo::new(stream));
        }
    }
    let tried = Vec::from_iter(sockets.iter().map(|it| it.to_string_lossy())).join(", ");
    Err(io::Error::other(format!(
        "nothing answers at {tried}; start it, or set runtimeSocket in the hub's configuration"
    )))
}
