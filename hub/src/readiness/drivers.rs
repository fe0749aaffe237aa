//! Which CSI drivers run now. The CSINode cannot say, so the hub asks them as the kubelet does.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures::FutureExt;
use holdfast_core::readiness::Driver;
use holdfast_proto::csi::node_client::NodeClient;
use holdfast_proto::plugin_registration::registration_client::RegistrationClient;
use holdfast_proto::{csi, plugin_registration};
use tokio::task::JoinHandle;

/// A driver may have to ask its cloud before it can describe the node.
const DRIVER_TIMEOUT: Duration = Duration::from_secs(10);
const ASK_AGAIN_AFTER_ANSWER: Duration = Duration::from_secs(2);
const ASK_AGAIN_AFTER_SILENCE: Duration = Duration::from_millis(300);
/// An older answer does not show that a driver runs now.
const ANSWER_LIFETIME: Duration = Duration::from_secs(3);
const FIRST_ANSWER_GRACE: Duration = Duration::from_secs(1);

type Answer = Option<(String, Driver)>;

struct Socket {
    found: Instant,
    answer: Option<(Instant, Answer)>,
    asking: Option<JoinHandle<(Instant, Answer)>>,
}

/// The sockets in the kubelet's registration folder. One that hangs delays no other.
pub struct Registry {
    folder: PathBuf,
    sockets: BTreeMap<PathBuf, Socket>,
}

impl Registry {
    pub fn new(folder: PathBuf) -> Self {
        let sockets = BTreeMap::new();
        Self { folder, sockets }
    }

    /// The drivers that have just answered, by name. It asks again where that is due.
    pub async fn running(&mut self) -> BTreeMap<String, Driver> {
        let folder = self.folder.clone();
        let paths = tokio::task::spawn_blocking(move || sockets_in(&folder, 2)).await;
        let paths = paths.unwrap_or_default();
        self.sockets.retain(|path, _| paths.contains(path));
        let mut running = BTreeMap::new();
        for path in paths {
            let socket = self.sockets.entry(path.clone()).or_insert_with(|| Socket {
                found: Instant::now(),
                answer: None,
                asking: None,
            });
            if let Some(task) = socket.asking.take_if(|task| task.is_finished()) {
                socket.answer = task.now_or_never().and_then(Result::ok);
            }
            let due = match &socket.answer {
                Some((at, Some((name, driver)))) => {
                    if at.elapsed() < ANSWER_LIFETIME {
                        running.insert(name.clone(), driver.clone());
                    }
                    at.elapsed() >= ASK_AGAIN_AFTER_ANSWER
                }
                Some((at, None)) => at.elapsed() >= ASK_AGAIN_AFTER_SILENCE,
                None => true,
            };
            if due && socket.asking.is_none() {
                socket.asking = Some(crate::supervisor::short_lived(async move {
                    let answer = tokio::time::timeout(DRIVER_TIMEOUT, ask(&path)).await;
                    (Instant::now(), answer.ok().flatten())
                }));
            }
        }
        running
    }

    /// Whether a socket has only just been found, and has not answered yet.
    pub fn is_asking(&self) -> bool {
        let mut sockets = self.sockets.values();
        sockets.any(|it| it.answer.is_none() && it.found.elapsed() < FIRST_ANSWER_GRACE)
    }
}

fn sockets_in(folder: &Path, depth: u8) -> Vec<PathBuf> {
    let mut sockets = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_socket() => sockets.push(entry.path()),
            Ok(kind) if kind.is_dir() && depth > 0 => {
                sockets.extend(sockets_in(&entry.path(), depth - 1));
            }
            _ => {}
        }
    }
    sockets
}

/// The registrar is often a container of its own, so the driver behind it must answer too.
async fn ask(socket: &Path) -> Answer {
    let address = |path: &str| format!("unix://{}", path.trim_start_matches("unix://"));
    let socket = socket.to_str()?;
    let mut registrar = RegistrationClient::connect(address(socket)).await.ok()?;
    let info = registrar.get_info(plugin_registration::Empty {}).await;
    let info = Some(info.ok()?.into_inner()).filter(|it| it.r#type == "CSIPlugin")?;
    let endpoint = Some(info.endpoint.as_str()).filter(|it| !it.is_empty());
    let driver = NodeClient::connect(address(endpoint.unwrap_or(socket))).await;
    let node = driver.ok()?.node_get_info(csi::Empty {}).await.ok()?;
    let node = node.into_inner();
    let driver = Driver {
        node_id: node.node_id,
        volume_limit: Some(node.max_volumes_per_node).filter(|&limit| limit > 0),
    };
    Some((info.name, driver))
}
