//! Functions under the names that a release exported them by.

use crate::ipam::{Attachment, IpConfig, Pod, PodLifecycle, WarmPool};
use crate::routing::{Endpoint, EndpointAction, Knowledge, Residents, ServiceRules};

impl WarmPool {
    /// The former name of [`Self::ip_configs`].
    pub fn leases(&self, attachment: &Attachment) -> Option<&[IpConfig]> {
        self.ip_configs(attachment)
    }

    /// The former name of [`Self::handle_lifecycle`].
    pub fn handle_fate(&mut self, pod: &Pod, lifecycle: PodLifecycle) {
        self.handle_lifecycle(pod, lifecycle);
    }
}

impl Knowledge {
    /// The former name of [`Self::action`].
    pub fn fate(
        &self,
        rules: ServiceRules,
        served_here: bool,
        endpoint: &Endpoint,
    ) -> EndpointAction {
        self.action(rules, served_here, endpoint)
    }
}

impl Residents {
    /// The former name of [`Self::action`].
    pub fn fate(
        &self,
        known: &Knowledge,
        rules: ServiceRules,
        served_here: bool,
        version: u64,
        endpoint: &Endpoint,
    ) -> EndpointAction {
        self.action(known, rules, served_here, version, endpoint)
    }
}
