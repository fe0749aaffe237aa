//! What can be chosen about a control plane.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How to start a [`super::Cluster`].
#[derive(Clone, Debug)]
pub struct Options {
    /// A new or empty folder for its files. By default, a temporary one.
    pub dir: Option<PathBuf>,
    /// How soon Kubernetes gives up on a node.
    pub timings: Timings,
    /// How many replicas of `holdfast-ctrl` to run. By default, two.
    pub controllers: u8,
    /// Whether to apply `deploy/manifests`, as by default.
    pub manifests: bool,
    /// How long the certificates that the controller manager signs last. By default, a year.
    pub signing_duration: Option<Duration>,
    /// More flags for kube-apiserver.
    pub api_server_flags: Vec<String>,
    /// Whether real nodes boot systemd and join with `kubeadm join`, and kubeadm's add-ons run.
    pub kubeadm: bool,
    /// How kubelets prove who they are.
    pub login: Login,
    /// Which client certificates the cluster signs, and with what.
    pub signing: Signing,
    /// Whether the controller signs hubs' certificates. By default, wherever `signing` calls for it.
    pub own_signer: Option<bool>,
}

/// How kubelets prove who they are. Only nodes named `edge-N` can do without a certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Login {
    /// With a client certificate
    #[default]
    Certificate,
    /// With a token in their kubeconfig
    Token,
    /// With tokens from a plugin that needs the uplink, as on EKS
    Exec,
}

/// Which client certificates the cluster signs, and with what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Signing {
    /// All, with the CA that signed the API server's
    #[default]
    OneCa,
    /// All, with a CA of their own, as on k3s and RKE2
    TwoCas,
    /// None but kubelets', as on EKS
    NoClients,
}

/// What a later process must know of how a testbed was started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Traits {
    pub kubeadm: bool,
    pub login: Login,
    pub signing: Signing,
    pub has_own_signer: bool,
}

impl Options {
    /// For a cluster on which the chart is yet to be installed.
    pub fn without_holdfast() -> Self {
        Self {
            controllers: 0,
            manifests: false,
            // No kube-proxy runs on `cloud`, so the API server must call the webhook's pods itself.
            api_server_flags: vec!["--enable-aggregator-routing".to_owned()],
            ..Self::default()
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dir: None,
            timings: Timings::default(),
            controllers: 2,
            manifests: true,
            signing_duration: None,
            api_server_flags: Vec::new(),
            kubeadm: false,
            login: Login::default(),
            signing: Signing::default(),
            own_signer: None,
        }
    }
}

/// How soon Kubernetes gives up on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timings {
    /// A dead node's pods go within a minute.
    #[default]
    Compressed,
    /// Kubernetes' own defaults.
    Production,
}

impl Timings {
    /// The duration of a node's lease. The kubelet renews it four times in that span.
    pub fn lease_duration(self) -> Duration {
        self.seconds(8, 40)
    }

    /// How long a lease may go without renewal before its node is NotReady.
    pub fn node_grace(self) -> Duration {
        self.seconds(20, 50)
    }

    /// How long a pod stays on a node that is NotReady.
    pub fn toleration(self) -> Duration {
        self.seconds(5, 300)
    }

    /// The `settle` of the pools that the testbed makes; `None` leaves the default.
    pub fn settle(self) -> Option<String> {
        (self == Self::Compressed).then(|| "8s".to_owned())
    }

    fn seconds(self, compressed: u64, production: u64) -> Duration {
        Duration::from_secs(match self {
            Self::Compressed => compressed,
            Self::Production => production,
        })
    }
}
