//! A folder with a node's files, and loopback addresses that no other test uses.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Machine {
    folder: tempfile::TempDir,
    /// Nothing listens here.
    pub api: SocketAddr,
    pub kubelet: SocketAddr,
    pub plain: SocketAddr,
    admin: SocketAddr,
    peers: SocketAddr,
}

/// Killed when it is dropped.
pub struct Hub(Child);

pub fn certificate(user: &str) -> (String, String) {
    let (key, mut params) = (
        rcgen::KeyPair::generate().unwrap(),
        rcgen::CertificateParams::default(),
    );
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, user);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

/// cargo names it, but a shell between the two drops that variable, whose name has a hyphen. A
/// test's own executable is in `deps`, below the programs.
pub fn program(name: &str) -> PathBuf {
    let named = std::env::var_os(format!("CARGO_BIN_EXE_{name}")).map(PathBuf::from);
    let own = std::env::current_exe().unwrap();
    named.unwrap_or_else(|| own.parent().unwrap().with_file_name(name))
}

pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The status code and the body; `None` if there is no answer.
pub fn http(address: SocketAddr, request: &str, body: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).ok()?;
    let request = format!(
        "{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    Some((
        response.split(' ').nth(1)?.parse().ok()?,
        response.split_once("\r\n\r\n")?.1.to_owned(),
    ))
}

impl Machine {
    pub fn new() -> Self {
        let host = [
            127,
            fastrand::u8(1..),
            fastrand::u8(..),
            fastrand::u8(1..255),
        ];
        let [api, kubelet, plain, admin, peers] =
            [16443, 16261, 16260, 16267, 16270].map(|port| (host, port).into());
        let machine = Self {
            folder: tempfile::tempdir().unwrap(),
            api,
            kubelet,
            plain,
            admin,
            peers,
        };
        let (node_certificate, node_key) = certificate("system:node:edge-1");
        machine.write("node.pem", node_certificate + &node_key);
        machine.write("ca.pem", certificate("kubernetes").0);
        machine.write("kubelet.conf", machine.kubeconfig());
        machine.write("hub.yaml", machine.config());
        machine
    }

    pub fn config(&self) -> String {
        let Self {
            kubelet,
            plain,
            admin,
            peers,
            ..
        } = self;
        format!(
            "kubeconfig: kubelet.conf
stateDir: state
listen:
  kubelet: {kubelet}
  pods: off
  plainHttp: {plain}
  admin: {admin}
  peers: {peers}
"
        )
    }

    pub fn kubeconfig(&self) -> String {
        format!(
            "current-context: node
contexts:
- {{name: admin, context: {{cluster: cloud, user: admin}}}}
- {{name: node, context: {{cluster: cloud, user: node}}}}
clusters:
- name: cloud
  cluster:
    server: https://{}
    certificate-authority: ca.pem
users:
- {{name: admin, user: {{token: unused}}}}
- name: node
  user:
    client-certificate: node.pem
    client-key: node.pem
",
            self.api
        )
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Starts a hub, with systemd's credentials in a folder if one is given, and waits until it is ready.
    pub fn start(&self, credentials: Option<&Path>) -> Hub {
        let hub = Hub(self
            .command()
            .envs(credentials.map(|folder| ("CREDENTIALS_DIRECTORY", folder)))
            .stderr(Stdio::null())
            .spawn()
            .unwrap());
        until("the hub to be ready", || {
            http(self.admin, "GET /readyz", "").is_some_and(|(code, _)| code == 200)
        });
        hub
    }

    /// The one line with which a hub refuses to start.
    pub fn complaint(&self) -> String {
        let mut hub = Hub(self.command().stderr(Stdio::piped()).spawn().unwrap());
        until("the hub to give up", || hub.0.try_wait().unwrap().is_some());
        let complaint = std::io::read_to_string(hub.0.stderr.take().unwrap()).unwrap();
        assert_eq!(
            (hub.0.wait().unwrap().code(), complaint.lines().count()),
            (Some(1), 1),
            "{complaint}"
        );
        complaint
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&http(self.admin, "GET /status", "").unwrap().1).unwrap()
    }

    pub fn post_event(&self) -> u16 {
        http(
            self.plain,
            "POST /api/v1/namespaces/default/events",
            r#"{"metadata":{"name":"e"}}"#,
        )
        .unwrap()
        .0
    }

    fn command(&self) -> Command {
        let mut command = Command::new(program("holdfast-hub"));
        command
            .args(["run", "--config"])
            .arg(self.path("hub.yaml"))
            .env_remove("RUST_LOG")
            .env_remove("CREDENTIALS_DIRECTORY");
        command
    }
}

impl Hub {
    pub fn terminate(mut self) -> ExitStatus {
        kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
