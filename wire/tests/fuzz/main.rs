//! Runs the targets of `fuzz/` on a stable toolchain, on mutations of sound inputs.
//!
//! `HOLDFAST_SEED` picks other mutations.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod corpus;
#[path = "../../../fuzz/src/lib.rs"]
mod targets;

use fastrand::Rng;

/// What means something to one parser or another.
const TOKENS: &[&[u8]] = &[
    b"\"",
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"\n",
    b" ",
    b"null",
    b"-",
    b"0",
    b"\\u0000",
    b"\"items\":[",
    b"=",
    b"!",
    b"(",
    b")",
    b" in ",
    b"%",
    b"%2F",
    b"&",
    b"?",
    b"/",
    b"..",
    b"\0",
    b"\x80",
    b"\xff\xff\xff\xff\x07",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

fn mutate(input: &mut Vec<u8>, other: &[u8], rng: &mut Rng) {
    let stretch = |length: usize, rng: &mut Rng| {
        let start = rng.usize(..=length);
        start..length.min(start + rng.usize(1..40))
    };
    let at = stretch(input.len(), rng);
    let token = rng.choice(TOKENS).unwrap().iter().copied();
    // Most keep the length, since protobuf's prefixes refuse any other change at once.
    match (rng.u8(..12), &mut input[at.clone()]) {
        (0..3, [byte, ..]) => *byte ^= 1 << rng.u8(..8),
        (3..5, [byte, ..]) => *byte = rng.u8(..),
        (5..7, bytes) => bytes
            .iter_mut()
            .zip(token)
            .for_each(|(byte, new)| *byte = new),
        (7, _) => drop(input.drain(at)),
        (8, _) => input.truncate(at.start),
        (9, _) => drop(input.splice(at, other[stretch(other.len(), rng)].iter().copied())),
        _ => drop(input.splice(at.start..at.start, token)),
    }
}

fn fuzz(target: fn(&[u8]) -> bool, corpus: &[Vec<u8>], rounds: usize) {
    let seed = std::env::var("HOLDFAST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (rng, mut parsed) = (&mut Rng::with_seed(seed), 0);
    for sound in corpus {
        assert!(target(sound), "refused: {}", sound.escape_ascii());
    }
    for _ in 0..rounds {
        let mut input = rng.choice(corpus).unwrap().clone();
        for _ in 0..rng.u8(1..4) {
            mutate(&mut input, rng.choice(corpus).unwrap(), rng);
        }
        let outcome = std::panic::catch_unwind(|| target(&input));
        assert!(outcome.is_ok(), "seed {seed}: {}", input.escape_ascii());
        parsed += usize::from(outcome.unwrap());
    }
    assert!(
        (rounds / 20..rounds).contains(&parsed),
        "{parsed} of {rounds} inputs were parsed, so the mutations show little"
    );
}

#[test]
fn requests() {
    fuzz(targets::request, &corpus::requests(), 20_000);
}

#[test]
fn selectors() {
    fuzz(targets::selector, &corpus::selectors(), 20_000);
}

#[test]
fn lists() {
    fuzz(targets::list, &corpus::lists(), 3_000);
}

#[test]
fn watches() {
    fuzz(targets::watch, &corpus::watches(), 3_000);
}

#[test]
fn conversions() {
    fuzz(targets::conversion, &corpus::bodies(), 10_000);
}
