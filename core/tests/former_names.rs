//! What was written against a release's names still compiles.

use holdfast_core::ipam::{Attachment, Lease, Pod, PodFate, WarmPool};
use holdfast_core::routing::{Endpoint, EndpointAction, Fate, Knowledge, Residents, ServiceRules};
use holdfast_core::site_log::{PATIENCE, QUORUM_TIMEOUT};

#[test]
fn former_names_stand_for_the_present_ones() {
    let _: for<'a> fn(&'a WarmPool, &Attachment) -> Option<&'a [Lease]> = WarmPool::leases;
    let _: fn(&mut WarmPool, &Pod, PodFate) = WarmPool::handle_fate;
    let _: fn(&Knowledge, ServiceRules, bool, &Endpoint) -> Fate = Knowledge::fate;
    let _: fn(&Residents, &Knowledge, ServiceRules, bool, u64, &Endpoint) -> Fate = Residents::fate;
    assert_eq!(Fate::Kept, EndpointAction::Kept);
    assert_eq!(PATIENCE, QUORUM_TIMEOUT);
}
