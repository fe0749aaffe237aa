//! This build's hub, started with no API server on a disk that the released hub wrote.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::time_provider::{DefaultTimeProvider, TimeProvider};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use crate::machine::{Hub, Machine};

const ARCHIVE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../fixtures/format-1/node.tar.gz"
);
pub const KUBELET: &str = "kubelet";
pub const JSON: &str = "application/json";

pub struct Node {
    hub: Option<Hub>,
    pub machine: Machine,
    pods: SocketAddr,
}

/// The day on which the fixture was written, when its certificates were valid.
#[derive(Debug)]
struct Then(UnixTime);

impl TimeProvider for Then {
    fn current_time(&self) -> Option<UnixTime> {
        Some(self.0)
    }
}

pub fn unpacked() -> Machine {
    let machine = Machine::new();
    let mut unpack = Command::new("tar");
    unpack.args(["--no-same-owner", "-xzf", ARCHIVE, "-C"]);
    assert!(unpack.arg(machine.path("")).status().unwrap().success());
    machine
}

impl Node {
    pub fn start() -> Self {
        let machine = unpacked();
        // The stored serving certificate names no other loopback address. The port is below
        // those that the kernel hands out, so it stays free.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(17000..32000)).take(100);
        let free = ports.find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok());
        let pods = free.unwrap().local_addr().unwrap();
        let config = machine.config().replace("off", &pods.to_string());
        let run_dir = machine.path("run");
        machine.write("hub.yaml", format!("{config}ipam: {{runDir: {run_dir:?}}}"));
        let hub = Some(machine.start(None));
        Self { hub, machine, pods }
    }

    pub fn restart(&mut self) {
        assert!(self.hub.take().unwrap().terminate().success());
        self.hub = Some(self.machine.start(None));
    }

    pub fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.machine.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.file(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.file(name)).unwrap()
    }

    /// The status code and the body. `caller` is [`KUBELET`], or the name of a token's file.
    pub fn ask(&self, caller: &str, accept: &str, request: &str, body: &str) -> (u16, Vec<u8>) {
        let (address, tls, authorization) = if caller == KUBELET {
            (self.machine.kubelet, self.as_kubelet(), String::new())
        } else {
            let header = format!("Authorization: Bearer {}\r\n", self.text(caller));
            (self.pods, self.as_pod(), header)
        };
        let connection = ClientConnection::new(Arc::new(tls), address.ip().into()).unwrap();
        let socket = TcpStream::connect(address).unwrap();
        let time_limit = Some(Duration::from_secs(60));
        socket.set_read_timeout(time_limit).unwrap();
        let mut stream = StreamOwned::new(connection, socket);
        let request = format!(
            "{request} HTTP/1.0\r\n{authorization}Accept: {accept}\r\nContent-Type: {JSON}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = Vec::new();
        if let Err(cause) = stream.read_to_end(&mut response) {
            assert_eq!(cause.kind(), ErrorKind::UnexpectedEof, "{cause}");
        }
        let head = response.windows(4).position(|end| end == b"\r\n\r\n");
        let code = str::from_utf8(&response[9..12]).unwrap().parse().unwrap();
        (code, response.split_off(head.unwrap() + 4))
    }

    /// A kubelet that still trusts the local authority from before the upgrade.
    fn as_kubelet(&self) -> ClientConfig {
        let pem = self.file("node.pem");
        let chain = vec![CertificateDer::from_pem_slice(&pem).unwrap()];
        self.trusting("local-ca.pem", Arc::new(DefaultTimeProvider))
            .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(&pem).unwrap())
            .unwrap()
    }

    fn as_pod(&self) -> ClientConfig {
        let written = Duration::from_secs(self.text("written-at").trim().parse().unwrap());
        let then = Then(UnixTime::since_unix_epoch(written));
        self.trusting("ca.pem", Arc::new(then))
            .with_no_client_auth()
    }

    fn trusting(
        &self,
        authority: &str,
        clock: Arc<dyn TimeProvider>,
    ) -> rustls::ConfigBuilder<ClientConfig, rustls::client::WantsClientCert> {
        let mut roots = RootCertStore::empty();
        let authority = CertificateDer::from_pem_slice(&self.file(authority)).unwrap();
        roots.add(authority).unwrap();
        #[expect(deprecated, reason = "ring is the workspace's only provider")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        ClientConfig::builder_with_details(provider, clock)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
    }
}
