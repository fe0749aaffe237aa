//! A CSI node plugin whose volumes are plain folders. It registers with a real kubelet.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use holdfast_proto::csi::node_server::{Node, NodeServer};
use holdfast_proto::csi::{Empty, NodeInfo, Publication, Unpublication};
use holdfast_proto::plugin_registration::registration_server::{Registration, RegistrationServer};
use holdfast_proto::plugin_registration::{self, Outcome, PluginInfo};
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;
use tonic::{Request, Response, Status};

/// The flags of `holdfast-testbed csi-plugin`.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The driver's name
    #[arg(long)]
    pub driver: String,
    /// The most volumes that it reports to fit on the node; 0 for no limit
    #[arg(long, default_value_t = 0)]
    pub volume_limit: i64,
    /// Where the kubelet looks for plugins
    #[arg(long, default_value = "/var/lib/kubelet/plugins_registry")]
    pub registration_dir: PathBuf,
}

impl Args {
    /// The kubelet sends the socket's escaped path as the HTTP/2 authority, and the `h2` crate
    /// allows escapes there only before an `@`.
    fn socket(&self) -> PathBuf {
        self.registration_dir
            .join(format!("{}@testbed.sock", self.driver))
    }
}

/// Serves until it is dropped. Like a driver that loses power, it leaves its socket behind.
pub async fn run(args: Args) -> Result<()> {
    let socket = args.socket();
    fs::create_dir_all(&args.registration_dir)?;
    fs::remove_file(&socket).ok();
    let listener = UnixListener::bind(&socket)
        .with_context(|| format!("cannot listen on {}", socket.display()))?;
    let server = Server::builder()
        .add_service(RegistrationServer::new(args.clone()))
        .add_service(NodeServer::new(args));
    let connections = UnixListenerStream::new(listener);
    Ok(server.serve_with_incoming(connections).await?)
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Registration for Args {
    async fn get_info(&self, _: Request<plugin_registration::Empty>) -> Reply<PluginInfo> {
        Ok(Response::new(PluginInfo {
            r#type: "CSIPlugin".into(),
            name: self.driver.clone(),
            endpoint: self.socket().display().to_string(),
            supported_versions: vec!["1.0.0".into()],
        }))
    }

    async fn notify_registration_status(
        &self,
        outcome: Request<Outcome>,
    ) -> Reply<plugin_registration::Empty> {
        eprintln!("the kubelet says: {:?}", outcome.get_ref());
        Ok(Response::new(plugin_registration::Empty {}))
    }
}

#[tonic::async_trait]
impl Node for Args {
    async fn node_get_info(&self, _: Request<Empty>) -> Reply<NodeInfo> {
        Ok(Response::new(NodeInfo {
            node_id: "testbed".into(),
            max_volumes_per_node: self.volume_limit,
        }))
    }

    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<Empty> {
        Ok(Response::new(Empty {}))
    }

    /// Each volume holds one file, `driver`, with the driver's name.
    async fn node_publish_volume(&self, volume: Request<Publication>) -> Reply<Empty> {
        let folder = Path::new(&volume.get_ref().target_path);
        fs::create_dir_all(folder)?;
        fs::write(folder.join("driver"), &self.driver)?;
        Ok(Response::new(Empty {}))
    }

    async fn node_unpublish_volume(&self, volume: Request<Unpublication>) -> Reply<Empty> {
        let folder = Path::new(&volume.get_ref().target_path);
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        Ok(Response::new(Empty {}))
    }
}
