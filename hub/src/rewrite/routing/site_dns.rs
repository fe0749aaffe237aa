//! Serves the site's own DNS servers as the endpoints of the cluster's DNS Service.
//!
//! They have a Service of their own, so that nodes with no hub never send a query to a site.

use holdfast_core::routing::{Additions, Knowledge, Published, nearest};

use super::slice::Slice;
use crate::answer::Item;
use crate::cache::Views;

/// The Service that pods send their queries to.
pub(super) const CLUSTER_DNS: &str = "kube-system/kube-dns";
const OWN_SLICES: &str = "kube-system/holdfast-dns-";
const SLICES: (&str, &str) = ("discovery.k8s.io/v1", "endpointslices");

/// For IPv6 and for IPv4; `None` while the site has no server that is ready.
pub(super) type Servers = [Option<Additions>; 2];

#[derive(Default)]
pub(super) struct SiteDns {
    stamp: u64,
    slices: Vec<Published>,
}

impl SiteDns {
    /// Says whether the slices have changed.
    pub fn refresh(&mut self, views: &Views) -> bool {
        let stamp = views.census_stamp(SLICES.0, SLICES.1);
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        let census = views.census_of(SLICES.0, SLICES.1, OWN_SLICES);
        let versions = census.values().map(|(_, stored)| stored.version());
        if versions.eq(self.slices.iter().map(|slice| slice.version)) {
            return false;
        }
        let items = census
            .into_iter()
            .filter_map(|(key, (encoding, stored))| Item::open(key, encoding, &stored));
        let slices = items.filter_map(|item| Slice::read(&item));
        let own =
            slices.filter(|slice| Some(slice.service.as_str()) == OWN_SLICES.strip_suffix('-'));
        self.slices = own.map(|slice| slice.published).collect();
        true
    }

    pub fn servers(&self, known: &Knowledge) -> Servers {
        [false, true]
            .map(|is_ipv4| nearest(known, self.slices.iter().filter(|it| it.is_ipv4 == is_ipv4)))
    }
}
