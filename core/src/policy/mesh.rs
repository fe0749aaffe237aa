//! Which members of a pool could hear which. Only those that could are witnesses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::Moment;
use crate::hearing::{Heard, Hearing};

/// A hub that says nothing of its peers may have been removed since it was last shown to be there.
const PROOF_LASTS: Duration = Duration::from_mins(15);
/// Longer than a witness needs to outlast a node, at any interval.
const NEWS_LASTS: Duration = Duration::from_mins(6);

/// What a node's own renewal shows of its hub.
///
/// The hub of release 0.1.0 adds nothing at rest, so the controller leaves a *probe* on such a
/// lease. A hub removes that annotation, and a kubelet without one carries it along.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HubSign {
    /// The hub says whom it hears.
    Reports(Hearing),
    /// The probe has gone.
    Cleared,
    /// The probe is still there, or what a hub said on an earlier renewal.
    Carried,
    /// Nothing.
    None,
}

/// Why one member is no witness against another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deafness {
    /// It has not said that it hears the other since they joined, or since a fault was mended.
    NotYet,
    /// It did not hear the other while that was alive, or one of them has no hub.
    Shown,
}

/// A witness, a node that it cannot hear, and why.
pub type DeafPair<'a> = (&'a str, &'a str, Deafness);

/// What the renewals have shown of a peer.
#[derive(Clone, Copy)]
pub(super) struct Liveness {
    /// It was alive while a hub that now says [`Heard::No`] was calling it.
    pub lived_unheard: bool,
    pub renews_itself: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
enum Hub {
    #[default]
    Unseen,
    Unproven,
    Absent,
    /// It was there at this moment, and says nothing of its peers.
    Mute(Moment),
    Reports(Hearing),
}

#[derive(Debug, Default)]
struct Listener {
    hub: Hub,
    deaf_to: BTreeMap<String, Deafness>,
    /// When it ceased to be deaf to a member, for [`NEWS_LASTS`].
    hears_since: BTreeMap<String, Moment>,
}

#[derive(Debug, Default)]
pub(super) struct Mesh {
    listeners: BTreeMap<String, Listener>,
}

impl Mesh {
    /// As an earlier controller left it.
    pub fn recall<'a>(
        members: impl IntoIterator<Item = &'a str>,
        deaf: impl IntoIterator<Item = DeafPair<'a>>,
    ) -> Self {
        let listener = |name: &str| (name.to_owned(), Listener::default());
        let mut mesh = Self {
            listeners: members.into_iter().map(listener).collect(),
        };
        for (witness, node, why) in deaf {
            mesh.set(witness, node, Err(why));
        }
        mesh
    }

    pub fn join(&mut self, node: &str) {
        if self.listeners.contains_key(node) {
            return;
        }
        let mut newcomer = Listener::default();
        for (name, listener) in &mut self.listeners {
            listener.deaf_to.insert(node.to_owned(), Deafness::NotYet);
            newcomer.deaf_to.insert(name.clone(), Deafness::NotYet);
        }
        self.listeners.insert(node.to_owned(), newcomer);
    }

    pub fn leave(&mut self, node: &str) {
        self.listeners.remove(node);
        for listener in self.listeners.values_mut() {
            listener.deaf_to.remove(node);
        }
    }

    pub fn handle_sign(
        &mut self,
        now: Moment,
        (node, members): (&str, &BTreeSet<String>),
        sign: &HubSign,
        liveness: impl Fn(&str) -> Option<Liveness>,
    ) {
        let Some(listener) = self.listeners.get_mut(node) else {
            return;
        };
        (listener.hears_since).retain(|_, since| now.since(*since) < NEWS_LASTS);
        listener.hub = match (sign, &listener.hub) {
            (HubSign::Reports(hearing), _) => Hub::Reports(hearing.clone()),
            (HubSign::Cleared, _) => Hub::Mute(now),
            (HubSign::Carried, _) => Hub::Absent,
            (HubSign::None, Hub::Mute(since)) => Hub::Mute(*since),
            (HubSign::None, _) => Hub::Unproven,
        };
        let marks = match sign {
            HubSign::Reports(hearing) => hearing.marks_of(members.iter().map(String::as_str)),
            _ => None,
        };
        // All members are known, so any other that was recalled has left while no controller ran.
        if marks.is_some() && self.listeners.len() > members.len() {
            let gone = self
                .listeners
                .keys()
                .filter(|name| !members.contains(*name));
            Vec::from_iter(gone.cloned())
                .iter()
                .for_each(|name| self.leave(name));
        }
        let is_mute = self.is_mute(node);
        for (index, peer) in members.iter().enumerate().filter(|(_, it)| *it != node) {
            let mark = marks.and_then(|it| it.get(index));
            let (hears, shown) = (Ok(now), Err(Deafness::Shown));
            // For a peer that does not speak for itself, what holds one way is taken to hold both.
            match mark {
                // Its hub answers, but its kubelet goes past that hub, which so has no proof to give.
                Some(Heard::Yes)
                    if self.lacks_hub(peer)
                        && liveness(peer).is_some_and(|it| it.renews_itself) => {}
                Some(Heard::Yes) if self.is_mute(peer) => self.set_both(node, peer, hears),
                Some(Heard::Yes) => {
                    self.set(node, peer, hears);
                    // The fault may be mended, and a peer that is cut off cannot say so.
                    let listener = self.listeners.get_mut(peer);
                    if let Some(why) = listener.and_then(|listener| listener.deaf_to.get_mut(node))
                        && liveness(peer).is_some_and(|it| !it.renews_itself)
                    {
                        *why = Deafness::NotYet;
                    }
                }
                Some(Heard::No) => match liveness(peer).filter(|it| it.lived_unheard) {
                    Some(it) if it.renews_itself && !self.is_mute(peer) => {
                        self.set(node, peer, shown);
                    }
                    Some(_) => self.set_both(node, peer, shown),
                    None => {}
                },
                _ if *sign == HubSign::Carried => self.set_both(node, peer, shown),
                _ if is_mute && self.is_mute(peer) => self.set_both(node, peer, hears),
                _ => {}
            }
        }
    }

    pub fn wants_probe(&self, now: Moment, node: &str) -> bool {
        self.listeners
            .get(node)
            .is_some_and(|listener| match listener.hub {
                Hub::Unproven => true,
                Hub::Mute(since) => now.since(since) > PROOF_LASTS,
                Hub::Unseen | Hub::Absent | Hub::Reports(_) => false,
            })
    }

    /// Whether `witness` would have heard `node`, were that alive.
    pub fn would_hear(&self, witness: &str, node: &str, members: &BTreeSet<String>) -> bool {
        self.listeners.get(witness).is_some_and(|listener| {
            let is_called = match &listener.hub {
                Hub::Reports(hearing) if hearing.is_partial() => {
                    let marks = hearing.marks_of(members.iter().map(String::as_str));
                    let mut marks = members.iter().zip(marks.unwrap_or_default());
                    marks.any(|(name, mark)| name == node && *mark != Heard::LeftToOthers)
                }
                _ => true,
            };
            is_called && !listener.deaf_to.contains_key(node)
        })
    }

    /// When `witness` began to hear `node`, if that was lately. An earlier silence is no evidence.
    pub fn hears_since(&self, witness: &str, node: &str) -> Option<Moment> {
        self.listeners.get(witness)?.hears_since.get(node).copied()
    }

    pub fn deaf_pairs(&self) -> impl Iterator<Item = DeafPair<'_>> {
        self.listeners.iter().flat_map(|(witness, listener)| {
            (listener.deaf_to.iter()).map(|(node, why)| (witness.as_str(), node.as_str(), *why))
        })
    }

    fn lacks_hub(&self, node: &str) -> bool {
        (self.listeners.get(node)).is_some_and(|listener| listener.hub == Hub::Absent)
    }

    fn is_mute(&self, node: &str) -> bool {
        (self.listeners.get(node)).is_some_and(|listener| matches!(listener.hub, Hub::Mute(_)))
    }

    fn set_both(&mut self, one: &str, other: &str, hearing: Result<Moment, Deafness>) {
        self.set(one, other, hearing);
        self.set(other, one, hearing);
    }

    /// `hearing` is when the node was heard, or why it is not.
    fn set(&mut self, witness: &str, node: &str, hearing: Result<Moment, Deafness>) {
        let Some(listener) = self.listeners.get_mut(witness) else {
            return;
        };
        match hearing {
            Ok(now) => {
                let was_deaf = listener.deaf_to.remove_entry(node);
                listener
                    .hears_since
                    .extend(was_deaf.map(|(node, _)| (node, now)));
            }
            Err(why) => {
                listener.deaf_to.insert(node.to_owned(), why);
            }
        }
    }
}
