//! Who gets a range's addresses when there are too few.

/// One node's claim on the addresses that no pod has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    /// How many it has.
    pub(super) spare: u32,
    /// How many its targets call for.
    pub(super) wanted: u32,
    /// How many of those are for pods that wait.
    pub(super) waiting: u32,
}

impl Claim {
    pub(super) fn shortfall(self) -> usize {
        self.wanted.saturating_sub(self.spare) as usize
    }
}

/// One address that a claim calls for. The order of the fields is the order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    no_pod_waits: bool,
    round: u32,
    /// Between equals an address stays where it is, so that shares come to rest.
    pub(super) empty: bool,
    /// The claim's index.
    pub(super) claim: usize,
}

/// The places that `supply` addresses fill: waiting pods first, then spares, a round at a time.
pub(super) fn fill(claims: &[Claim], supply: usize) -> Vec<Place> {
    let mut places = Vec::new();
    for (index, claim) in claims.iter().enumerate() {
        places.extend((0..claim.wanted).map(|nth| Place {
            no_pod_waits: nth >= claim.waiting,
            round: nth.checked_sub(claim.waiting).unwrap_or(nth),
            empty: nth >= claim.spare,
            claim: index,
        }));
    }
    places.sort_unstable();
    places.truncate(supply);
    places
}
