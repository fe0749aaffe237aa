//! Divides the open requests among the callers, so that no greedy one locks the others out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::turn::{Turn, Turns};
use crate::answer::Refusal;
use crate::cache::Identity;

/// Requests and watches of all callers but the kubelet.
const MAX_OPEN_REQUESTS: usize = 4096;
/// Past this many holders, those with no open request are forgotten.
const MAX_IDLE_HOLDERS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    /// It is never turned away.
    Kubelet,
    /// Nor is it: a greedy pod may be what it has come to find.
    Technician,
    Known(Identity),
    /// Made-up tokens must not each get a share, so until one is known its address has it.
    InReview(IpAddr),
    Stranger(IpAddr),
}

#[derive(Default)]
pub(super) struct Shares {
    holders: Mutex<HashMap<Holder, Arc<Share>>>,
    open: Arc<AtomicUsize>,
}

struct Share {
    name: Arc<str>,
    open: AtomicUsize,
    /// The count that its requests add to.
    total: Arc<AtomicUsize>,
    is_reported: AtomicBool,
    turns: Turns,
}

/// One open request.
pub(super) struct Slot(Arc<Share>);

/// Nobody may hold more than is left for the others: one greedy caller gets half, a second a quarter.
fn has_room(own: usize, total: usize) -> bool {
    own < MAX_OPEN_REQUESTS.saturating_sub(total)
}

impl Shares {
    pub(super) fn enter(
        &self,
        holder: Holder,
        name: impl FnOnce() -> String,
    ) -> Result<Slot, Refusal> {
        let known = self.holders.lock().get(&holder).cloned();
        let share = known.unwrap_or_else(|| self.add(holder, name()));
        let own = share.open.load(Relaxed);
        if matches!(holder, Holder::Kubelet | Holder::Technician)
            || has_room(own, self.open.load(Relaxed))
        {
            return Ok(Slot::new(share));
        }
        if !share.is_reported.swap(true, Relaxed) {
            tracing::warn!(
                caller = &*share.name,
                open = own,
                "a caller has its share of the open requests; its next ones get 429"
            );
        }
        Err(Refusal::OverShare(share.name.to_string()))
    }

    pub(super) fn enter_unchecked(&self, holder: Holder, name: String) -> Slot {
        Slot::new(self.add(holder, name))
    }

    fn add(&self, holder: Holder, name: String) -> Arc<Share> {
        let mut holders = self.holders.lock();
        if holders.len() >= MAX_IDLE_HOLDERS {
            holders.retain(|_, share| Arc::strong_count(share) > 1);
        }
        let share = holders.entry(holder).or_insert_with(|| {
            Arc::new(Share {
                name: name.into(),
                open: AtomicUsize::new(0),
                total: match holder {
                    Holder::Kubelet | Holder::Technician => Arc::default(),
                    _ => self.open.clone(),
                },
                is_reported: AtomicBool::new(false),
                turns: Turns::default(),
            })
        });
        share.clone()
    }
}

impl Slot {
    fn new(share: Arc<Share>) -> Self {
        share.open.fetch_add(1, Relaxed);
        share.total.fetch_add(1, Relaxed);
        Self(share)
    }

    pub(super) fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub(super) async fn turn(&self) -> Turn<'_> {
        self.0.turns.take().await
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.total.fetch_sub(1, Relaxed);
        if self.0.open.fetch_sub(1, Relaxed) == 1 {
            self.0.is_reported.store(false, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(shares: &Shares, holder: Holder) -> Vec<Slot> {
        let slots = std::iter::from_fn(|| shares.enter(holder, || "greedy".into()).ok());
        slots.take(2 * MAX_OPEN_REQUESTS).collect()
    }

    #[test]
    fn each_greedy_caller_gets_half_of_what_is_left_and_the_kubelet_all_that_it_asks() {
        let shares = Shares::default();
        let stranger = |last| Holder::Stranger([10, 0, 0, last].into());
        let kubelet = take_all(&shares, Holder::Kubelet);
        let taken = [1, 2, 3].map(|last| take_all(&shares, stranger(last)));
        assert_eq!(kubelet.len(), 2 * MAX_OPEN_REQUESTS);
        assert_eq!(taken.each_ref().map(Vec::len), [2048, 1024, 512]);
        let refusal = shares.enter(stranger(1), String::new).err();
        assert_eq!(refusal, Some(Refusal::OverShare("greedy".into())));
        drop(taken);
        assert_eq!(take_all(&shares, stranger(3)).len(), 2048);
    }
}
