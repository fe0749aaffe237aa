//! What a drill's things are called on the cluster.

/// The `app` label of the workload's pods, and the name of its Deployment and Service.
pub(super) const WORKLOAD_APP: &str = "workload";
/// The `app` label of pods that must never be ready.
pub(super) const NEVER_READY_APP: &str = "never-ready";

/// The Lease that a drill's candidates compete for, and the name of their ServiceAccount.
pub(super) const SITE_LEASE: &str = "site-lease";

/// Every drill has an `edge-1`. Where drills share a control plane, a prefix keeps them apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    prefix: String,
}

impl Names {
    pub fn numbered(number: usize) -> Self {
        Self {
            prefix: format!("d{number}-"),
        }
    }

    pub fn on_cluster(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn in_drill(&self, name: &str) -> String {
        name.strip_prefix(&self.prefix).unwrap_or(name).to_owned()
    }

    pub fn namespace(&self) -> String {
        self.on_cluster("drill")
    }

    pub fn site(&self) -> String {
        self.on_cluster(super::file::SITE)
    }
}
