//! The processes on `cloud`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use serde_json::{Value, json};

use super::{Cluster, Login, Options, START_TIMEOUT, Signing, Timings};
use crate::addresses::{
    API_ADDRESSES, API_PORT, CLOUD, KUBERNETES_SERVICE, SERVICE_RANGE, loopback,
};
use crate::host::{Process, Request, Service};
use crate::pki::{YEAR, new_key, user_in_file};
use crate::{folder, wait};

pub(super) const ETCD: SocketAddr = loopback(2379);
pub(super) const ADMIN: &str = "admin";
const WEBHOOK: SocketAddr = loopback(9443);
const CTRL_NAMESPACE: &str = "holdfast-system";
/// A process that has ended this often while starting will not get any further.
const HOPELESS_CRASHES: u32 = 3;

impl Cluster {
    pub(super) async fn start_control_plane(&self, options: &Options) -> Result<()> {
        self.write_keys()?;
        self.run(CLOUD, Process::Etcd, self.etcd()).await?;
        self.until_started(CLOUD, "etcd to listen", || async {
            Ok(self.connect(CLOUD, ETCD).await.map(drop).ok())
        })
        .await?;
        self.run(CLOUD, Process::ApiServer, self.api_server(options))
            .await?;
        let client = self.client().await?;
        self.until_started(CLOUD, "the API server to be ready", || async {
            client
                .request_text(http::Request::get("/readyz").body(Vec::new())?)
                .await?;
            Ok(Some(()))
        })
        .await?;
        self.run(
            CLOUD,
            Process::ControllerManager,
            self.controller_manager(options)?,
        )
        .await?;
        self.run(CLOUD, Process::Scheduler, self.component("kube-scheduler")?)
            .await?;
        if options.manifests {
            self.apply_holdfast().await?;
        }
        self.start_controllers(options.controllers).await?;
        let accounts = Api::<ServiceAccount>::namespaced(client, "default");
        self.until_started(CLOUD, "the controller manager to start", || async {
            Ok(accounts.get_opt("default").await?.map(drop))
        })
        .await?;
        if options.kubeadm {
            self.prepare_for_real_nodes().await?;
        }
        Ok(())
    }

    pub(super) async fn run(&self, host: &str, process: Process, service: Service) -> Result<()> {
        self.init(host, Request::Run(process, service))
            .await
            .map(drop)
    }

    /// Waits for a sign that a host has started, but not for a process that keeps crashing.
    pub(super) async fn until_started<T, F>(
        &self,
        host: &str,
        what: &str,
        probe: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        use Process::{
            ApiServer, Containerd, ControllerManager, Ctrl, Etcd, Hub, Kubelet, Scheduler,
        };
        let processes: &[Process] = match host {
            CLOUD => &[Etcd, ApiServer, ControllerManager, Scheduler, Ctrl(0)],
            // Until the node has joined, its kubelet is meant to keep ending.
            _ if self.0.folder.is_machine(host) => &[Hub, Containerd],
            _ => &[Hub, Containerd, Kubelet],
        };
        let hopeless = async {
            loop {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                for &process in processes {
                    if self.process(host, process).await?.crashes >= HOPELESS_CRASHES {
                        bail!(
                            "{process} on {host} keeps ending: {}",
                            folder::last_line(&self.log(host, process))
                        );
                    }
                }
            }
        };
        tokio::select! {
            started = wait::until(what, START_TIMEOUT, probe) => started,
            failure = hopeless => failure,
        }
    }

    pub(super) fn pki_file(&self, name: &str) -> PathBuf {
        self.0.folder.pki().join(name)
    }

    fn write_keys(&self) -> Result<()> {
        let names = [
            "localhost",
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
            "kubernetes.default.svc.cluster.local",
        ];
        let addresses = [
            API_ADDRESSES[0].ip(),
            API_ADDRESSES[1].ip(),
            loopback(0).ip(),
            KUBERNETES_SERVICE.into(),
        ];
        self.0
            .authority
            .server(&names, &addresses)?
            .save(&self.pki_file("api-server.pem"))?;
        let tokens = new_key()?;
        folder::write(&self.pki_file("tokens.key"), tokens.serialize_pem())?;
        folder::write(&self.pki_file("tokens.pub"), tokens.public_key_pem())?;
        // Kubelets trust the CA that their kubeconfig names.
        let to_kubelets = self.0.authority.client(ADMIN, &["system:masters"], YEAR)?;
        to_kubelets.save(&self.pki_file("to-kubelets.pem"))?;
        folder::write(&self.pki_file("node-tokens.csv"), self.node_tokens())?;
        self.enrol(ADMIN, ADMIN, &["system:masters"]).map(drop)
    }

    /// Gives a user on `cloud` a certificate, and returns its kubeconfig.
    fn enrol(&self, name: &str, user: &str, groups: &[&str]) -> Result<PathBuf> {
        let credentials = self.pki_file(&format!("{name}.pem"));
        self.credentials(user, groups, YEAR)?.save(&credentials)?;
        self.write_cloud_kubeconfig(name, user_in_file(&credentials))
    }

    fn write_cloud_kubeconfig(&self, name: &str, user: Value) -> Result<PathBuf> {
        let path = self.pki_file(&format!("{name}.kubeconfig"));
        folder::write(
            &path,
            self.0
                .authority
                .kubeconfig(loopback(API_PORT), user)
                .to_string(),
        )?;
        Ok(path)
    }

    /// Its data is in memory, so that a busy disk cannot stall the control plane.
    fn etcd(&self) -> Service {
        Service::new(self.0.folder.bin().join("etcd"))
            .flag("data-dir", "/run/etcd")
            .flag("listen-client-urls", format!("http://{ETCD}"))
            .flag("advertise-client-urls", format!("http://{ETCD}"))
            .flag("listen-peer-urls", format!("http://{}", loopback(2380)))
            .flag("experimental-watch-progress-notify-interval", "5s")
    }

    fn api_server(&self, options: &Options) -> Service {
        let toleration = options.timings.toleration().as_secs();
        let serving = self.pki_file("api-server.pem");
        let admin = self.pki_file("to-kubelets.pem");
        let mut service = Service::new(self.0.folder.bin().join("kube-apiserver"))
            .flag("etcd-servers", format!("http://{ETCD}"))
            .flag("advertise-address", API_ADDRESSES[0].ip())
            .flag("secure-port", API_PORT)
            .flag("service-cluster-ip-range", SERVICE_RANGE)
            .flag("authorization-mode", "Node,RBAC")
            .flag("enable-admission-plugins", "NodeRestriction")
            .flag("allow-privileged", true)
            .file("client-ca-file", self.0.client_authority.certificate_file())
            .file("tls-cert-file", &serving)
            .file("tls-private-key-file", &serving)
            .file("kubelet-client-certificate", &admin)
            .file("kubelet-client-key", &admin)
            .flag("kubelet-preferred-address-types", "InternalIP")
            .flag(
                "service-account-issuer",
                "https://kubernetes.default.svc.cluster.local",
            )
            .file("service-account-key-file", self.pki_file("tokens.pub"))
            .file(
                "service-account-signing-key-file",
                self.pki_file("tokens.key"),
            )
            .flag("default-not-ready-toleration-seconds", toleration)
            .flag("default-unreachable-toleration-seconds", toleration)
            .flag("enable-bootstrap-token-auth", true);
        if options.login != Login::Certificate {
            service = service.file("token-auth-file", self.pki_file("node-tokens.csv"));
        }
        service.arguments(&options.api_server_flags)
    }

    /// A client of the API server with its stock identity. It is the only replica.
    fn component(&self, program: &str) -> Result<Service> {
        Ok(Service::new(self.0.folder.bin().join(program))
            .file(
                "kubeconfig",
                self.enrol(program, &format!("system:{program}"), &[])?,
            )
            .flag("leader-elect", false)
            .flag("secure-port", 0)
            .flag("kube-api-qps", 200)
            .flag("kube-api-burst", 400))
    }

    fn controller_manager(&self, options: &Options) -> Result<Service> {
        let authority = &self.0.authority;
        let mut service = self
            .component("kube-controller-manager")?
            .flag("use-service-account-credentials", true)
            .file(
                "service-account-private-key-file",
                self.pki_file("tokens.key"),
            )
            .file("root-ca-file", authority.certificate_file())
            .flag("controllers", "*,bootstrapsigner,tokencleaner")
            .flag(
                "cluster-signing-duration",
                format!("{}s", options.signing_duration.unwrap_or(YEAR).as_secs()),
            )
            // It would make its default folder on the machine.
            .flag("flex-volume-plugin-dir", "/run/flex-volumes")
            .flag(
                "node-monitor-grace-period",
                format!("{}s", options.timings.node_grace().as_secs()),
            );
        let clients = &self.0.client_authority;
        let signers = [
            ("kubelet-serving", authority),
            ("kubelet-client", clients),
            ("kube-apiserver-client", clients),
        ];
        let count = signers.len() - usize::from(options.signing == Signing::NoClients);
        for (signer, by) in &signers[..count] {
            let flag = |file| format!("cluster-signing-{signer}-{file}-file");
            service = (service.file(&flag("cert"), by.certificate_file()))
                .file(&flag("key"), by.key_file());
        }
        Ok(match options.timings {
            Timings::Compressed => service.flag("node-monitor-period", "1s"),
            Timings::Production => service,
        })
    }

    async fn start_controllers(&self, replicas: u8) -> Result<()> {
        if replicas == 0 {
            return Ok(());
        }
        let program = self.program_on(CLOUD, "holdfast-ctrl")?;
        let token = self.token(CTRL_NAMESPACE, "holdfast-ctrl").await?;
        let kubeconfig = self.write_cloud_kubeconfig("holdfast-ctrl", json!({"token": token}))?;
        let mut backends = Vec::new();
        for replica in 0..replicas {
            let webhook = loopback(WEBHOOK.port() + 1 + u16::from(replica));
            let service = Service::new(program.clone())
                .arguments(["run"])
                .file("kubeconfig", &kubeconfig)
                .flag("namespace", CTRL_NAMESPACE)
                .flag("identity", Process::Ctrl(replica))
                .flag("webhook-listen", webhook)
                .flag("webhook-url", format!("https://{WEBHOOK}"))
                .flag("admin-listen", loopback(8080 + u16::from(replica)))
                .arguments(
                    self.0
                        .traits
                        .has_own_signer
                        .then_some("--hub-signer=holdfast"),
                );
            self.run(CLOUD, Process::Ctrl(replica), service).await?;
            backends.push(webhook);
        }
        self.init(
            CLOUD,
            Request::Relay {
                listen: WEBHOOK,
                backends,
            },
        )
        .await
        .map(drop)
    }
}
