//! Decides when changes are saved: at once as a rule, and seldom for whatever changes all the time.
//!
//! Each save costs the flash some pages and syncs, however little it holds. So the thing that has
//! changed pays for a prompt save out of an allowance, and without one it waits. Any save takes all
//! that is waiting. There is no clock here.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);

/// A prompt save gathers changes for this long.
const GATHER: Duration = Duration::from_millis(500);
/// Routes change all the time in a large cluster, and are saved no more often than this.
const BETWEEN_ROUTES: Duration = Duration::from_secs(1);
/// No change waits longer.
const LONGEST_WAIT: Duration = Duration::from_secs(80);
/// After this long with no change a flurry is over, and there is nothing to gain by waiting.
const LULL: Duration = Duration::from_secs(3);

const VITAL_SUBJECT: Allowance = Allowance::new(30, 10);
const ORDINARY_SUBJECT: Allowance = Allowance::new(8, 60);
const READER: Allowance = Allowance::new(60, 10);
const LULLS: Allowance = Allowance::new(30, 30);

/// What has changed, as far as that bears on when it is saved.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    /// Always saved promptly. No pod can bring one about at will.
    Urgent,
    /// What an offline reboot needs. Only a subject that keeps changing waits.
    Vital { subject: u64 },
    /// A Service or its endpoints: vital, but it joins the others of its kind for a moment.
    Route { subject: u64 },
    /// Also waits if its reader keeps changing one subject after another.
    Ordinary { reader: u64, subject: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Urgency {
    Prompt,
    Deferred,
}

/// Call `note` or `hurry` for each change, and `take` once the time is `due`.
#[derive(Default)]
pub(super) struct Pace {
    waiting: Option<Waiting>,
    /// When each allowance that has been drawn on is whole again.
    debts: HashMap<u64, Instant>,
    lull_debt: Option<Instant>,
    last_save: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Waiting {
    Prompt { due: Instant },
    Deferred { first: Instant, last: Instant },
}

/// So many saves at once, and one more in each interval.
#[derive(Clone, Copy)]
struct Allowance {
    burst: u32,
    interval: Duration,
}

impl Change {
    pub(crate) fn vital(subject: impl Hash) -> Self {
        Self::Vital {
            subject: hash(subject),
        }
    }

    pub(crate) fn route(subject: impl Hash) -> Self {
        Self::Route {
            subject: hash(subject),
        }
    }

    pub(crate) fn ordinary(reader: impl Hash, subject: impl Hash) -> Self {
        Self::Ordinary {
            reader: hash(reader),
            subject: hash(subject),
        }
    }
}

impl Pace {
    pub(super) fn note(&mut self, change: Change, now: Instant) {
        let due = match (change, self.last_save) {
            (Change::Route { .. }, Some(last)) => (now + GATHER).max(last + BETWEEN_ROUTES),
            _ => now + GATHER,
        };
        if matches!(self.waiting, Some(Waiting::Prompt { due: sooner }) if sooner <= due) {
            return;
        }
        let is_paid = match change {
            Change::Urgent => true,
            Change::Vital { subject } | Change::Route { subject } => {
                self.pay(&[(subject, VITAL_SUBJECT)], now)
            }
            Change::Ordinary { reader, subject } => {
                self.pay(&[(subject, ORDINARY_SUBJECT), (reader, READER)], now)
            }
        };
        self.waiting = Some(match (is_paid, self.waiting) {
            (true, _) => Waiting::Prompt { due },
            (false, Some(Waiting::Deferred { first, .. })) => {
                Waiting::Deferred { first, last: now }
            }
            (false, Some(prompt)) => prompt,
            (false, None) => Waiting::Deferred {
                first: now,
                last: now,
            },
        });
    }

    /// Whatever is waiting is due.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.waiting = Some(Waiting::Prompt { due: now });
    }

    /// `None` if nothing is waiting.
    pub(super) fn due(&self) -> Option<Instant> {
        Some(match self.waiting? {
            Waiting::Prompt { due } => due,
            Waiting::Deferred { first, last } => match LULLS.draw(self.lull_debt, last) {
                Some(_) => (first + LONGEST_WAIT).min(last + LULL),
                None => first + LONGEST_WAIT,
            },
        })
    }

    /// A save begins.
    pub(super) fn take(&mut self, now: Instant) -> Urgency {
        self.last_save = Some(now);
        self.debts.retain(|_, debt| *debt > now);
        let Some(Waiting::Deferred { first, .. }) = self.waiting.take() else {
            return Urgency::Prompt;
        };
        if now < first + LONGEST_WAIT {
            self.lull_debt = LULLS.draw(self.lull_debt, now).or(self.lull_debt);
        }
        Urgency::Deferred
    }

    /// Draws on all of the allowances, or on none.
    fn pay(&mut self, payers: &[(u64, Allowance)], now: Instant) -> bool {
        let debts = payers.iter().map(|(payer, allowance)| {
            let debt = allowance.draw(self.debts.get(payer).copied(), now)?;
            Some((*payer, debt))
        });
        let debts: Option<Vec<_>> = debts.collect();
        debts.map(|debts| self.debts.extend(debts)).is_some()
    }
}

impl Allowance {
    const fn new(burst: u32, minutes: u32) -> Self {
        Self {
            burst,
            interval: MINUTE.saturating_mul(minutes),
        }
    }

    /// The debt after one more save, if that is allowed.
    fn draw(self, debt: Option<Instant>, now: Instant) -> Option<Instant> {
        let debt = debt.map_or(now, |debt| debt.max(now)) + self.interval;
        (debt <= now + self.interval * self.burst).then_some(debt)
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u32 = 24 * 3600;

    /// Plays what `changes` gives for each second. Returns the prompt saves, the deferred ones, and
    /// the longest wait.
    fn play(
        pace: &mut Pace,
        start: Instant,
        seconds: u32,
        changes: Script,
    ) -> (u32, u32, Duration) {
        let (mut prompt, mut deferred, mut longest, mut oldest) = (0, 0, Duration::ZERO, None);
        for second in 0..seconds {
            let now = start + Duration::from_secs(second.into());
            if let Some(due) = pace.due().filter(|due| *due <= now) {
                longest = longest.max(due - oldest.take().unwrap());
                match pace.take(due) {
                    Urgency::Prompt => prompt += 1,
                    Urgency::Deferred => deferred += 1,
                }
            }
            for change in changes(second) {
                pace.note(change, now);
                oldest.get_or_insert(now);
            }
        }
        (prompt, deferred, longest)
    }

    type Script = fn(u32) -> Vec<Change>;

    fn every(period: u32, second: u32, changes: &[Change]) -> Vec<Change> {
        changes[..if second.is_multiple_of(period) {
            changes.len()
        } else {
            0
        }]
            .to_vec()
    }

    fn lease(second: u32) -> Vec<Change> {
        let seen = ["got", "watched"].map(|how| Change::ordinary("pod", how));
        every(2, second, &seen)
    }

    #[test]
    fn whatever_is_busy_stays_within_a_days_syncs_and_still_gets_saved() {
        let scripts: [(&str, Script); 6] = [
            ("a lease", lease),
            ("a slower one", |at| {
                every(10, at, &[Change::ordinary("pod", 0)])
            }),
            ("fifty", |at| vec![Change::ordinary("pod", at % 50)]),
            ("ever new objects", |at| vec![Change::ordinary("pod", at)]),
            ("a flapping endpoint", |at| {
                every(2, at, &[Change::route(0)])
            }),
            ("flurries", |at| {
                every(1 + at % 20 / 10 * 9999, at, &[Change::ordinary("pod", 0)])
            }),
        ];
        for (name, script) in scripts {
            let (prompt, deferred, longest) =
                play(&mut Pace::default(), Instant::now(), DAY, script);
            // A prompt save syncs the log, the manifest and its folder; a deferred one mostly the log.
            let syncs = 3 * prompt + deferred + deferred / 8;
            assert!(
                syncs <= 2000,
                "{name}: {prompt} prompt, {deferred} deferred"
            );
            assert!(
                deferred > 0 && longest <= LONGEST_WAIT,
                "{name}: {longest:?}"
            );
        }
    }

    #[test]
    fn beside_a_busy_lease_all_else_is_prompt() {
        for (change, wait) in [
            (Change::Urgent, GATHER),
            (Change::vital("a new pod"), GATHER),
            (Change::ordinary("another pod", "a map"), GATHER),
            (Change::ordinary("pod", "a map"), GATHER),
            (Change::ordinary("pod", "got"), LULL),
        ] {
            let (mut pace, start) = (Pace::default(), Instant::now());
            play(&mut pace, start, 600, lease);
            let now = start + Duration::from_secs(600);
            pace.take(now);
            pace.note(change, now);
            assert_eq!(pace.due(), Some(now + wait), "{change:?}");
        }
    }

    #[test]
    fn routes_are_saved_a_second_apart_unless_something_else_is_due() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        pace.note(Change::route(0), start);
        assert_eq!(pace.due(), Some(start + GATHER));
        pace.take(start);
        pace.note(Change::route(1), start);
        assert_eq!(pace.due(), Some(start + BETWEEN_ROUTES));
        pace.note(Change::vital("a new pod"), start);
        pace.note(Change::route(2), start);
        assert_eq!(pace.due(), Some(start + GATHER));
    }

    #[test]
    fn a_pods_start_or_a_steady_trickle_of_new_ones_never_waits() {
        let scripts: [Script; 2] = [
            |at| every(1 + at / 20 * 9999, at, &[Change::vital("one pod")]),
            |at| every(5, at, &[Change::vital(at)]),
        ];
        for script in scripts {
            let (_, deferred, longest) = play(&mut Pace::default(), Instant::now(), 3600, script);
            assert_eq!((deferred, longest), (0, GATHER));
        }
    }
}
