//! How many renewals a hub may have under way.
//!
//! When the API server is slow for all, every hub wants a delegate and every hub stands in. Their
//! retries alone would keep it slow, so a stand-in whose renewals fail sends fewer.

const FIRST_LIMIT: usize = 2;

#[derive(Debug)]
pub(super) struct Allowance {
    under_way: usize,
    limit: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            under_way: 0,
            limit: FIRST_LIMIT,
        }
    }
}

impl Allowance {
    pub fn has_room(&self) -> bool {
        self.under_way < self.limit
    }

    pub fn handle_started(&mut self) {
        self.under_way += 1;
    }

    /// The limit grows only while it is in use, so that a quiet spell earns no burst.
    pub fn handle_ended(&mut self, stored: bool) {
        self.limit = match stored {
            true => self.limit.max(self.under_way * 4),
            false => self.limit.div_ceil(2),
        };
        self.under_way = self.under_way.saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts as many of 99 as it may, ends them all, and says how many they were.
    fn round(allowance: &mut Allowance, stored: bool) -> usize {
        while allowance.has_room() && allowance.under_way < 99 {
            allowance.handle_started();
        }
        let count = allowance.under_way;
        (0..count).for_each(|_| allowance.handle_ended(stored));
        count
    }

    #[test]
    fn failures_leave_one_at_a_time_and_successes_soon_bring_all_back() {
        let mut allowance = Allowance::default();
        let outcomes = [
            true, true, true, false, false, false, true, true, true, true, true,
        ];
        let counts = outcomes.map(|stored| round(&mut allowance, stored));
        assert_eq!(counts, [2, 8, 32, 99, 1, 1, 1, 4, 16, 64, 99]);
    }
}
