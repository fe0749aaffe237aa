//! Finding out which addresses pods no longer have and, after a lost book, which they do have.

use std::net::IpAddr;
use std::time::Duration;

use super::WarmPool;
use crate::Moment;
use crate::ipam::book::{Assignment, Recovery};
use crate::ipam::{IpConfig, Pod};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// How long a connected kubelet may take to report a pod's address.
const REPORTING_LAG: Duration = Duration::from_secs(30);
/// How long a kubelet may take to stop a sandbox whose pod was deleted by force.
const STOPPING_LAG: Duration = Duration::from_secs(120);

/// What the API server says of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodLifecycle {
    /// It may run or run again.
    Alive,
    /// It is being deleted: it may still run, but gets no new sandbox.
    Ending,
    /// It has finished or no longer exists.
    Gone,
}

/// When to ask about a pod next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inquiry {
    due: Moment,
    pause: Duration,
    gone_since: Option<Moment>,
}

impl WarmPool {
    /// Ends the attachments whose network namespace no longer exists, as after a reboot.
    pub fn check_sandboxes(&mut self, exists: impl Fn(&str) -> bool) {
        self.stop(|it| it.netns.as_deref().is_some_and(|netns| !exists(netns)));
    }

    /// The pods to look up now: those whose sandbox has ended or cannot be watched.
    pub fn poll_inquiries(&mut self) -> Vec<Pod> {
        let assignments = self.book.assignments.iter();
        let doubtful = assignments.filter(|it| it.stopped || it.netns.is_none());
        let doubtful: Vec<&Pod> = doubtful.filter_map(|it| it.pod.as_ref()).collect();
        self.inquiries.retain(|pod, _| doubtful.contains(&pod));
        let mut due = Vec::new();
        for pod in doubtful {
            let inquiry = self.inquiries.entry(pod.clone()).or_insert(Inquiry {
                due: self.now,
                pause: FIRST_PAUSE,
                gone_since: None,
            });
            if inquiry.due <= self.now {
                inquiry.due = self.now + inquiry.pause;
                inquiry.pause = LONGEST_PAUSE.min(inquiry.pause * 2);
                due.push(pod.clone());
            }
        }
        due
    }

    /// Takes the answer to an inquiry.
    pub fn handle_lifecycle(&mut self, pod: &Pod, lifecycle: PodLifecycle) {
        let mut long_gone = false;
        if let Some(inquiry) = self.inquiries.get_mut(pod) {
            let since = inquiry.gone_since.unwrap_or(self.now);
            inquiry.gone_since = (lifecycle == PodLifecycle::Gone).then_some(since);
            long_gone = lifecycle == PodLifecycle::Gone
                && self.now.since(since.max(self.in_touch_since)) >= STOPPING_LAG;
        }
        if lifecycle != PodLifecycle::Alive {
            self.free(|it| it.is_of(pod) && (it.stopped || (long_gone && it.netns.is_none())));
        }
    }

    /// Whether the node's pods should be listed now, for [`handle_pods`](Self::handle_pods).
    pub fn wants_pods(&self) -> bool {
        match self.book.recovery {
            Recovery::Unlisted(_) => self.generation.is_some(),
            Recovery::Listed(_) => self.now.since(self.in_touch_since) >= REPORTING_LAG,
            Recovery::Blank | Recovery::Complete => false,
        }
    }

    /// Takes the node's unfinished pods with the addresses that their status shows.
    pub fn handle_pods(&mut self, pods: &[(Pod, Vec<IpAddr>)]) {
        if !self.wants_pods() {
            return;
        }
        for (pod, addresses) in pods {
            // The first listing may have shown the addresses from before the pod's last restart.
            let outdated = |it: &Assignment| it.addresses().ne(addresses.iter().copied());
            if !addresses.is_empty() {
                self.free(|it| it.is_of(pod) && it.attachment.is_none() && outdated(it));
            }
            let assigned = self.book.assigned();
            let ip_configs: Vec<IpConfig> = (addresses.iter())
                .filter(|it| !assigned.contains(it) && !self.book.released.contains(it))
                .filter_map(|&address| self.found_ip_config(address))
                .collect();
            let served = |it: &Assignment| it.is_of(pod) && it.attachment.is_some();
            if ip_configs.is_empty() || self.book.assignments.iter().any(served) {
                continue;
            }
            // With no pool's name, an address outside the ranges is not set up again from a guess.
            self.book.assignments.push(Assignment {
                pod: Some(pod.clone()),
                attachment: None,
                netns: None,
                stopped: false,
                pool: String::new(),
                ip_configs,
            });
        }
        self.book.recovery = match &self.book.recovery {
            Recovery::Unlisted(doubtful)
                if !doubtful.is_empty() || !self.book.assignments.is_empty() =>
            {
                Recovery::Listed(doubtful - &self.book.assigned())
            }
            _ => Recovery::Complete,
        };
    }

    pub(super) fn knows_its_pods(&self) -> bool {
        matches!(self.book.recovery, Recovery::Listed(_) | Recovery::Complete)
    }

    pub(super) fn stop(&mut self, ended: impl Fn(&Assignment) -> bool) {
        for assignment in &mut self.book.assignments {
            if !assignment.stopped && ended(assignment) {
                assignment.stopped = true;
                if let Some(pod) = &assignment.pod {
                    self.inquiries.remove(pod);
                }
            }
        }
        self.free(|it| it.stopped && it.pod.is_none());
    }

    fn free(&mut self, ended: impl Fn(&Assignment) -> bool) {
        let assignments = &mut self.book.assignments;
        let ended: Vec<_> = assignments.extract_if(.., |it| ended(it)).collect();
        for address in ended.iter().flat_map(Assignment::addresses) {
            self.cool(address);
        }
    }

    /// The prefix and gateway for an address in a pod's status, unless another plugin gave it out.
    fn found_ip_config(&self, address: IpAddr) -> Option<IpConfig> {
        let outside_the_ranges = IpConfig {
            address,
            prefix_length: if address.is_ipv4() { 32 } else { 128 },
            gateway: address,
        };
        let granted = self.book.granted.contains(&address);
        (self.book.ip_config(address)).or(granted.then_some(outside_the_ranges))
    }
}
