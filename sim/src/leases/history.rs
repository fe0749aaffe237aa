//! What the clients of one site Lease saw, and whether that could have happened. Drills use it too.

use std::time::Duration;

use holdfast_core::site_log::era;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};
use serde::Serialize;

const CHECKER_TIMEOUT: Duration = Duration::from_secs(120);

/// The Lease as a client was shown it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Sighting {
    /// Its resource version.
    pub version: u64,
    /// Its holder.
    pub holder: String,
    /// Its `renewTime`. No two writes of one holder have the same.
    pub renewed: String,
}

/// What a client asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Call {
    /// A get.
    Read,
    /// Makes the client the holder, with this `renewTime`: an update of this version, or a create.
    Take(Option<u64>, String),
}

/// What it was told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Outcome {
    /// The Lease as it now is, if there is one.
    Shown(Option<Sighting>),
    /// 409.
    Conflict,
    /// An error, or nothing. A write may have been made all the same.
    Unknown,
}

/// One call, timed by a clock that all share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Exchange {
    /// The name under which the client would hold the Lease.
    pub client: String,
    /// When it asked.
    pub began: Duration,
    /// When it had its answer.
    pub ended: Duration,
    /// What it asked.
    pub call: Call,
    /// Its answer.
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
enum Step {
    Read(Option<Sighting>),
    Write(Option<u64>, Sighting),
    Refuse(Option<u64>),
}

/// A register with a conditional write. A new era may lose renewals, but never a change of holder.
#[derive(Clone)]
struct Register;

impl Model for Register {
    /// `None` until it has been seen.
    type State = Option<Option<Sighting>>;
    type Op = Step;
    type Metadata = ();

    fn init() -> Self::State {
        None
    }

    fn step(state: &Self::State, step: &Step) -> (bool, Self::State) {
        let holds = |test: &dyn Fn(Option<&Sighting>) -> bool| {
            state.as_ref().is_none_or(|lease| test(lease.as_ref()))
        };
        let version = |lease: Option<&Sighting>| lease.map(|it| it.version);
        match step {
            Step::Read(shown) => {
                let is_restamped = |(old, new): (&Sighting, &Sighting)| {
                    era(new.version) > era(old.version) && new.holder == old.holder
                };
                let fits = |lease: Option<&Sighting>| {
                    lease == shown.as_ref() || lease.zip(shown.as_ref()).is_some_and(is_restamped)
                };
                (holds(&fits), Some(shown.clone()))
            }
            Step::Write(expected, new) => {
                let fits = holds(&|lease| version(lease) == *expected);
                (
                    fits && Some(new.version) > *expected,
                    Some(Some(new.clone())),
                )
            }
            Step::Refuse(expected) => (holds(&|it| version(it) != *expected), state.clone()),
        }
    }
}

impl Exchange {
    /// Whether it took or renewed the Lease.
    pub fn is_won(&self) -> bool {
        matches!(self.call, Call::Take(..)) && self.shown().is_some()
    }

    fn shown(&self) -> Option<&Sighting> {
        match &self.outcome {
            Outcome::Shown(shown) => shown.as_ref(),
            Outcome::Conflict | Outcome::Unknown => None,
        }
    }
}

/// Fails unless the history is linearizable.
pub fn check_linearizable(history: &[Exchange]) -> Result<(), String> {
    let sightings = || history.iter().filter_map(|it| Some((it, it.shown()?)));
    let last_era = sightings().map(|(_, shown)| era(shown.version)).max();
    let may_have_changed = |expected: &Option<u64>| {
        let is_unsettled = |it: &Exchange| {
            it.outcome == Outcome::Unknown
                && matches!(&it.call, Call::Take(on, _) if on == expected)
        };
        expected.is_some_and(|it| Some(era(it)) < last_era) || history.iter().any(is_unsettled)
    };
    let steps = history.iter().filter_map(|exchange| {
        let (step, ended) = match (&exchange.call, &exchange.outcome) {
            (Call::Read, Outcome::Shown(shown)) => (Step::Read(shown.clone()), exchange.ended),
            (Call::Take(on, _), Outcome::Shown(Some(new))) => {
                (Step::Write(*on, new.clone()), exchange.ended)
            }
            (Call::Take(on, _), Outcome::Conflict) if !may_have_changed(on) => {
                (Step::Refuse(*on), exchange.ended)
            }
            // It took effect if anybody saw it, and before they did.
            (Call::Take(on, renewed), Outcome::Unknown) => {
                let is_it = |it: &Sighting| it.holder == exchange.client && it.renewed == *renewed;
                let seen = sightings().filter(|(_, shown)| is_it(shown));
                let (by, new) = seen.min_by_key(|(by, shown)| (shown.version, by.ended))?;
                (Step::Write(*on, new.clone()), by.ended.max(exchange.began))
            }
            _ => return None,
        };
        let micros = |at: Duration| i64::try_from(at.as_micros()).unwrap_or(i64::MAX);
        Some(Operation::<Register> {
            client_id: None,
            call_time: micros(exchange.began),
            return_time: micros(ended),
            op: step,
            metadata: None,
        })
    });
    match check_operations_timeout(&Vec::from_iter(steps), CHECKER_TIMEOUT) {
        CheckResult::Ok => Ok(()),
        CheckResult::Illegal => Err("the history is not linearizable".into()),
        CheckResult::Unknown => Err("the history is too tangled to check".into()),
    }
}

/// Fails if two clients could both believe that they held the Lease. Each does from its answer
/// until `duration` after it asked.
pub fn check_one_holder(history: &[Exchange], duration: Duration) -> Result<(), String> {
    let won = history.iter().filter(|it| it.is_won());
    let mut terms = Vec::from_iter(won.filter(|it| it.ended < it.began + duration));
    terms.sort_by_key(|it| it.ended);
    let mut longest: Option<&Exchange> = None;
    for term in terms {
        if let Some(rival) = longest.filter(|it| it.client != term.client)
            && term.ended < rival.began + duration
        {
            let (one, other, at) = (&rival.client, &term.client, term.ended);
            return Err(format!("{one} and {other} both held the Lease at {at:.1?}"));
        }
        longest = longest.filter(|it| it.began > term.began).or(Some(term));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Conflict, Unknown};
    use super::*;

    const NEW_ERA: u64 = 1 << 32;

    fn shown(version: u64, holder: &str) -> Outcome {
        let (holder, renewed) = (holder.to_owned(), String::new());
        Outcome::Shown(Some(Sighting {
            version,
            holder,
            renewed,
        }))
    }

    /// `a` takes the Lease at version 1, and then the calls follow each other.
    fn history(calls: &[(&str, Option<u64>, Outcome)]) -> Vec<Exchange> {
        let first = ("a", Some(0), shown(1, "a"));
        let calls = [&first].into_iter().chain(calls).zip(0..);
        Vec::from_iter(calls.map(|((client, on, outcome), turn)| Exchange {
            client: (*client).into(),
            began: Duration::from_secs(2 * turn),
            ended: Duration::from_secs(2 * turn + 1),
            call: on.map_or(Call::Read, |on| Call::Take(Some(on), String::new())),
            outcome: outcome.clone(),
        }))
    }

    #[test]
    fn each_planted_fault_is_found_and_each_honest_history_passes() {
        let taken = ("b", Some(1), shown(2, "b"));
        let cases = [
            (true, vec![taken.clone(), ("a", Some(1), Conflict)]),
            (
                true,
                vec![("b", Some(1), Unknown), ("a", None, shown(1, "a"))],
            ),
            (
                true,
                vec![("b", Some(1), Unknown), ("a", None, shown(2, "b"))],
            ),
            (true, vec![("b", None, shown(NEW_ERA, "a"))]),
            (false, vec![taken.clone(), ("c", Some(1), shown(3, "c"))]),
            (false, vec![taken.clone(), ("c", None, shown(1, "a"))]),
            (false, vec![taken, ("c", None, shown(NEW_ERA, "a"))]),
            (false, vec![("b", Some(1), Conflict)]),
            (false, vec![("b", None, Outcome::Shown(None))]),
            (false, vec![("b", None, shown(2, "c"))]),
            (
                false,
                vec![("a", None, shown(2, "b")), ("b", Some(1), Unknown)],
            ),
        ];
        for (is_honest, calls) in cases {
            let verdict = check_linearizable(&history(&calls));
            assert_eq!(verdict.is_ok(), is_honest, "{calls:?}");
        }
    }

    #[test]
    fn a_lease_that_is_taken_early_has_two_holders() {
        let history = history(&[("b", Some(1), shown(2, "b"))]);
        assert!(check_one_holder(&history, Duration::from_secs(3)).is_ok());
        assert!(check_one_holder(&history, Duration::from_secs(4)).is_err());
    }
}
