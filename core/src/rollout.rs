//! Which pods of a DaemonSet to replace now, when its rollout passes over held nodes.

use std::collections::BTreeSet;

/// A connected node that has, or should have, one of the DaemonSet's pods.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// Its pool.
    pub pool: Option<&'a str>,
    /// Whether its link has held since its last outage.
    pub is_steady: bool,
    /// Whether its pod has an earlier template, and is not being deleted.
    pub is_outdated: bool,
    /// Whether its pod has been ready for long enough.
    pub is_available: bool,
}

/// The places whose pods to delete, by their index. `missing` more nodes should have a pod and have
/// none. An outdated pod that does not serve goes at no cost; of the others, one in a pool at a time.
pub fn to_replace(places: &[Place<'_>], missing: usize, max_unavailable: usize) -> Vec<usize> {
    let unavailable = || places.iter().filter(|it| !it.is_available);
    let mut busy = BTreeSet::from_iter(unavailable().filter_map(|it| it.pool));
    let mut budget = max_unavailable.saturating_sub(missing + unavailable().count());
    let mut chosen = Vec::new();
    for (index, place) in places
        .iter()
        .enumerate()
        .filter(|(_, it)| it.is_outdated && it.is_steady)
    {
        if !place.is_available {
            chosen.push(index);
        } else if budget > 0 && place.pool.is_none_or(|pool| busy.insert(pool)) {
            budget -= 1;
            chosen.push(index);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a pool's letter, or `-`, and then: `o` outdated, `u` unavailable, `f` flickering.
    fn plan(places: &str, missing: usize, max_unavailable: usize) -> Vec<usize> {
        let places = places.split(' ').map(|word| Place {
            pool: Some(&word[..1]).filter(|it| *it != "-"),
            is_steady: !word.contains('f'),
            is_outdated: word.contains('o'),
            is_available: !word.contains('u'),
        });
        to_replace(&Vec::from_iter(places), missing, max_unavailable)
    }

    #[test]
    fn what_goes() {
        let cases: [(_, _, _, &[usize]); 8] = [
            ("Ao Bo Co", 0, 2, &[0, 1]),
            ("Ao Ao Bo -o -o", 0, 9, &[0, 2, 3, 4]),
            ("Au Bo", 0, 1, &[]),
            ("Au Ao Bo", 0, 2, &[2]),
            ("Ao Bo", 1, 1, &[]),
            ("Aou Aou Bo", 0, 1, &[0, 1]),
            ("Aof Bo", 0, 1, &[1]),
            ("A B", 0, 1, &[]),
        ];
        for (places, missing, max_unavailable, expected) in cases {
            assert_eq!(plan(places, missing, max_unavailable), expected, "{places}");
        }
    }
}
