//! How many sessions each client may resume as a user before the budget applies.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::time::Instant;

const SIZE: u32 = 4;
const REFILL_ONE: Duration = Duration::from_millis(2500);

/// A hash of whatever the daemon calls its client; requests that name none share one allowance.
pub type Client = Option<i64>;

#[derive(Debug, Default)]
pub struct Allowances {
    full_at: FxHashMap<Client, Instant>,
}

impl Allowances {
    pub(crate) fn has(&self, client: Client, now: Instant) -> bool {
        self.full_at.get(&client).is_none_or(|full_at| full_at.since(now) <= REFILL_ONE * (SIZE - 1))
    }

    pub fn spend(&mut self, client: Client, now: Instant) {
        // Forgetting full allowances just before the map would grow bounds it by the recent clients.
        if self.full_at.len() == self.full_at.capacity() {
            self.full_at.retain(|_, full_at| *full_at > now);
        }
        let full_at = self.full_at.entry(client).or_default();
        *full_at = now.max(*full_at) + REFILL_ONE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_at_once_then_one_every_two_and_a_half_seconds() {
        let (mut allowances, start) = (Allowances::default(), Instant(5));
        for _ in 0..4 {
            assert!(allowances.has(Some(1), start));
            allowances.spend(Some(1), start);
        }
        assert!(!allowances.has(Some(1), start + Duration::from_millis(2499)));
        assert!(allowances.has(Some(1), start + Duration::from_millis(2500)));
        assert!(allowances.has(Some(2), start) && allowances.has(None, start));
    }

    #[test]
    fn a_crowd_of_clients_gives_none_of_them_a_new_allowance() {
        let mut allowances = Allowances::default();
        (0..400).for_each(|spent| allowances.spend(Some(spent / 4), Instant(5)));
        assert!((0..100).all(|client| !allowances.has(Some(client), Instant(5))));
    }

    #[test]
    fn clients_that_have_gone_are_forgotten() {
        let mut allowances = Allowances::default();
        for client in 0..100_000 {
            allowances.spend(Some(client), Instant(0) + Duration::from_secs(client as u64));
        }
        assert!(allowances.full_at.capacity() < 64);
    }
}
