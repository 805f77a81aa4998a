//! Who must stay awake. Waiters that the same things keep back form a line, in which none can go before those ahead of
//! it. So only the front of a line needs to watch the ledger, and whoever leaves a place wakes those just behind it.

use std::time::Duration;

use crate::budget::Charge;
use crate::format::{Header, Waiter, fingerprint};
use crate::time::Instant;

/// This many gates of each line watch, so that one is ready while another takes its turn, or hangs.
pub const FRONT: usize = 2;
/// This many may watch where those ahead would not wake them.
const WATCHERS: usize = 8;
const POLL_FOR_EACH_AHEAD: Duration = Duration::from_millis(2);
/// A command with this many more ahead of it than the cap leaves the ledger, which every gate must list.
const PARKED_BEYOND: usize = 32;
/// It is called back while this many more than the cap are still ahead, so it is there when its turn comes.
const RECALLED_WITHIN: usize = 16;

/// Where a gate's first waiter stands in one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// It is part of stored names.
    pub line: u64,
    pub since: Instant,
    /// Only its own gate can see what keeps it, so it neither relies on others nor can be relied on.
    pub is_held: bool,
}

/// How a gate hears that its turn may have come. One with several places takes the first of these that any needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Post {
    Watch,
    Poll(Duration),
    /// With how many are ahead.
    Doze(usize),
}

impl Post {
    /// `is_covered`: [`FRONT`] of those `ahead` run, and will ring.
    pub fn of(ahead: usize, is_covered: bool) -> Self {
        match ahead {
            _ if is_covered => Self::Doze(ahead),
            ..WATCHERS => Self::Watch,
            _ => Self::Poll(POLL_FOR_EACH_AHEAD.saturating_mul(ahead as u32)),
        }
    }

    /// For a place that is held. Its gate sees for itself when that ends, so it need not hurry to the ledger.
    pub fn of_held(ahead: usize, look: Duration) -> Self {
        if ahead < FRONT { Self::Watch } else { Self::Poll(look) }
    }

    pub fn may_park(self, limit: u32) -> bool {
        matches!(self, Self::Doze(ahead) if ahead >= limit as usize + PARKED_BEYOND)
    }
}

/// How many at the head of a line must be in the ledger.
pub fn never_parked(limit: u32) -> usize {
    limit as usize + RECALLED_WITHIN
}

impl Header {
    pub fn places(&self) -> Vec<Place> {
        let mut places = Vec::<Place>::new();
        for waiter in &self.waiters {
            let (line, is_held) = (self.line_of(waiter), waiter.blocked_locally);
            if !places.iter().any(|it| (it.line, it.is_held) == (line, is_held)) {
                places.push(Place { line, since: waiter.since, is_held });
            }
        }
        places
    }

    fn line_of(&self, waiter: &Waiter) -> u64 {
        let lender = self.inside.first().map_or(0, |slot| slot.since.0);
        let mut terms = [self.limit.unwrap_or(0).into(), lender, 0, 0, 0, 0, 0];
        if waiter.charge == Charge::Automatic {
            terms[2] = 1 + u64::from(waiter.deferrable) + 2 * u64::from(waiter.stays);
            if let Some(budget) = self.budget.filter(|_| !self.observe) {
                let counts = [budget.live, budget.starting, budget.burst].map(u64::from);
                terms[3..6].copy_from_slice(&counts);
                terms[6] = budget.rate.to_bits();
            }
        }
        let line = fingerprint(terms.map(u64::to_le_bytes).as_flattened());
        waiter
            .memory
            .map_or(line, |need| fingerprint([line, need.domain].map(u64::to_le_bytes).as_flattened()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;
    use crate::format::{Need, SlotName};

    fn waiter(since: u64, charge: Charge) -> Waiter {
        Waiter {
            since: Instant(since),
            charge,
            weight: 1,
            more: 0,
            deferrable: true,
            stays: false,
            blocked_locally: false,
            memory: None,
        }
    }

    fn header(waiters: &[Waiter]) -> Header {
        Header {
            limit: Some(4),
            budget: Some(Budget::default()),
            waiters: waiters.into(),
            ..Header::default()
        }
    }

    #[test]
    fn a_gate_has_one_place_in_each_line() {
        let held = Waiter { blocked_locally: true, ..waiter(4, Charge::User) };
        let waiters =
            [waiter(1, Charge::Interactive), waiter(2, Charge::User), waiter(3, Charge::Automatic), held];
        let places = header(&waiters).places();
        let found: Vec<_> =
            places.iter().map(|it| (it.since.0, it.line == places[0].line, it.is_held)).collect();
        assert_eq!(found, [(1, true, false), (3, false, false), (4, true, true)]);
    }

    #[test]
    fn only_the_first_two_places_that_are_held_watch() {
        let look = Duration::from_secs(1);
        assert_eq!(
            [1, 2, 3].map(|ahead| Post::of_held(ahead, look)),
            [Post::Watch, Post::Poll(look), Post::Poll(look)]
        );
    }

    #[test]
    fn whatever_could_let_a_later_waiter_go_first_makes_another_line() {
        let restore = waiter(1, Charge::Automatic);
        let (usual, budget) = (header(&[restore]), Budget::default());
        let paced = |budget| Header { budget: Some(budget), ..usual.clone() };
        let headers = [
            usual.clone(),
            header(&[Waiter { deferrable: false, ..restore }]),
            header(&[Waiter { stays: true, ..restore }]),
            header(&[Waiter { stays: true, deferrable: false, ..restore }]),
            header(&[Waiter { memory: Some(Need { bytes: 1, domain: 0 }), ..restore }]),
            header(&[Waiter { memory: Some(Need { bytes: 1, domain: 7 }), ..restore }]),
            Header { limit: Some(5), ..usual.clone() },
            Header { observe: true, ..usual.clone() },
            Header { inside: vec![SlotName { pid: 1, start: 1, since: Instant(1) }], ..usual.clone() },
            paced(Budget { live: 9, ..budget }),
            paced(Budget { starting: 9, ..budget }),
            paced(Budget { burst: 9, ..budget }),
            paced(Budget { rate: 9.0, ..budget }),
        ];
        let lines: std::collections::BTreeSet<_> = headers.iter().map(|it| it.places()[0].line).collect();
        assert_eq!(lines.len(), headers.len());
        assert_eq!(usual.places()[0].line, 0xfe71_6877_d2cb_5c92, "it is part of stored names");
    }
}
