//! The container runtime's requests.

use std::net::IpAddr;

use super::WarmPool;
use crate::ipam::book::Assignment;
use crate::ipam::{Attachment, Family, IpConfig, Pod};

/// Bounds the memory that refused requests take.
const MOST_WAITING: usize = 1024;

/// A request for a sandbox's addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddRequest {
    /// The interface that needs them.
    pub attachment: Attachment,
    /// The pod, without which nothing is kept from one sandbox to the next.
    pub pod: Option<Pod>,
    /// The sandbox's network namespace, if the hub can see that it exists.
    pub netns: Option<String>,
}

/// Why a sandbox gets no address now. A later attempt may succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The node has no settings.
    #[error("this node has no address ranges: set spec.ipam on its NodePool")]
    NoRanges,
    /// The book is new, and the cloud has not said yet which pods have addresses.
    #[error("this node has not yet learned from the cloud which addresses its pods have")]
    Recovering,
    /// The warm pool is empty.
    #[error("this node has no warm {0} address: see its WarmIPReady condition")]
    Empty(Family),
    /// A pod asks for an address that is not this node's to give.
    #[error(
        "{0} is in use, or is neither warm on this node nor an excluded address of the pool's ranges: list it in spec.ipam.exclude"
    )]
    NotToBeHad(IpAddr),
}

impl WarmPool {
    /// Gives a sandbox one address of each family: those that its pod had, if it had any.
    pub fn add(&mut self, request: AddRequest) -> Result<Vec<IpConfig>, Refusal> {
        self.add_at(request, &[])
    }

    /// The same, with the `wanted` addresses for their families.
    pub fn add_at(
        &mut self,
        request: AddRequest,
        wanted: &[IpAddr],
    ) -> Result<Vec<IpConfig>, Refusal> {
        if let Some(ip_configs) = self.ip_configs(&request.attachment) {
            return Ok(ip_configs.to_vec());
        }
        let earlier = request.pod.as_ref().and_then(|pod| {
            let mut assignments = self.book.assignments.iter();
            assignments.position(|it| it.continues_in(pod, &request.attachment))
        });
        let waiter = match &request.pod {
            Some(pod) => format!("{}/{}", pod.namespace, pod.name),
            None => request.attachment.container.clone(),
        };
        let ip_configs = self.choose(earlier.map(|index| &self.book.assignments[index]), wanted);
        if matches!(ip_configs, Err(Refusal::Empty(_))) && self.refused_at.len() < MOST_WAITING {
            self.refused_at.insert(waiter.clone(), self.now);
        }
        if let (Err(Refusal::Empty(_)), Some(index)) = (&ip_configs, earlier) {
            self.drop_if_useless(index);
        }
        let ip_configs = ip_configs?;
        self.refused_at.remove(&waiter);
        if let Some(index) = earlier {
            for address in self.book.assignments.remove(index).addresses() {
                if ip_configs
                    .iter()
                    .all(|ip_config| ip_config.address != address)
                {
                    self.cool(address);
                }
            }
        }
        let pool = self.book.settings.as_ref().map(|it| it.pool.clone());
        self.book.assignments.push(Assignment {
            pod: request.pod,
            attachment: Some(request.attachment),
            netns: request.netns,
            stopped: false,
            pool: pool.unwrap_or_default(),
            ip_configs: ip_configs.clone(),
        });
        Ok(ip_configs)
    }

    /// Ends an attachment. Its addresses stay its pod's until the pod is known to be gone, since a
    /// sandbox's restart looks the same as a pod's end.
    pub fn delete(&mut self, attachment: &Attachment, pod: Option<&Pod>) {
        self.stop(|it| match &it.attachment {
            Some(own) => own == attachment,
            None => pod.is_some_and(|pod| it.is_of(pod)),
        });
    }

    /// Ends every attachment to `network` that is not among `valid`.
    pub fn collect_garbage(&mut self, network: &str, valid: &[Attachment]) {
        let stale = |own: &Attachment| own.network == network && !valid.contains(own);
        self.stop(|it| it.attachment.as_ref().is_some_and(stale));
    }

    /// The addresses of a live attachment.
    pub fn ip_configs(&self, attachment: &Attachment) -> Option<&[IpConfig]> {
        let mut assignments = self.book.assignments.iter();
        let assignment = assignments.find(|it| it.is_attached_as(attachment))?;
        Some(&assignment.ip_configs)
    }

    /// Whether any sandbox could get an address. A node that is merely full still serves its
    /// pods' restarts, and must not look broken: the runtime would make it NotReady.
    pub fn status(&self) -> Result<(), Refusal> {
        match self.book.assignments.is_empty() {
            true => self.choose(None, &[]).map(drop),
            false => Ok(()),
        }
    }

    /// Addresses of another site must not fill the node while their pod waits for new ones. Those
    /// that only lack their grant are kept, since it may come back.
    fn drop_if_useless(&mut self, index: usize) {
        let addresses: Vec<_> = self.book.assignments[index].addresses().collect();
        if addresses.iter().all(|it| self.book.granted.contains(it)) {
            self.book.assignments.remove(index);
            addresses.into_iter().for_each(|address| self.cool(address));
        }
    }

    fn choose(
        &self,
        earlier: Option<&Assignment>,
        wanted: &[IpAddr],
    ) -> Result<Vec<IpConfig>, Refusal> {
        let mut ip_configs = earlier.map_or_else(Vec::new, |it| self.still_valid(it));
        let is_unwanted = |it: &IpConfig| {
            !wanted.contains(&it.address)
                && wanted
                    .iter()
                    .any(|other| other.is_ipv4() == it.address.is_ipv4())
        };
        ip_configs.retain(|ip_config| !is_unwanted(ip_config));
        let kept_some = !ip_configs.is_empty();
        let lacking = Vec::from_iter(
            wanted
                .iter()
                .filter(|it| ip_configs.iter().all(|own| own.address != **it)),
        );
        let settings = match &self.book.settings {
            Some(settings) if self.knows_its_pods() => settings,
            _ if kept_some && lacking.is_empty() => return Ok(ip_configs),
            Some(_) => return Err(Refusal::Recovering),
            None => return Err(Refusal::NoRanges),
        };
        for &address in lacking {
            let is_own = earlier.is_some_and(|it| it.addresses().any(|own| own == address));
            let is_free = is_own || !self.book.assigned().contains(&address);
            let warm = self
                .book
                .warm()
                .find(|ip_config| ip_config.address == address);
            let ip_config = warm.or(settings
                .ranges
                .static_ip_config(address)
                .filter(|_| is_free));
            ip_configs.push(ip_config.ok_or(Refusal::NotToBeHad(address))?);
        }
        for family in settings.ranges.families() {
            let of_family = |ip_config: &IpConfig| Family::of(ip_config.address) == family;
            if ip_configs.iter().any(of_family) {
                continue;
            }
            match self.book.warm().find(of_family) {
                Some(ip_config) => ip_configs.push(ip_config),
                // A family added since the pod began is no reason to keep it from restarting.
                None if kept_some => {}
                None => return Err(Refusal::Empty(family)),
            }
        }
        ip_configs.sort_by_key(|ip_config| ip_config.address);
        Ok(ip_configs)
    }

    /// A pod keeps an address that its range has lost, but not one from another site's LAN.
    fn still_valid(&self, earlier: &Assignment) -> Vec<IpConfig> {
        let settings = self.book.settings.as_ref();
        let same_site = settings.is_none_or(|it| it.pool == earlier.pool);
        (earlier.ip_configs.iter())
            .filter(|old| self.book.granted.contains(&old.address))
            .filter_map(|&old| {
                self.book
                    .ip_config(old.address)
                    .or(same_site.then_some(old))
            })
            .collect()
    }
}
