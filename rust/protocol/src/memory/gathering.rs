//! The queue for memory, which is one for all pools.
//!
//! A request gathers memory only once its pool has set a slot aside for it. So it waits for a slot while it holds
//! nothing, and for memory only behind older waiters that have their slots. No wait can lead round to itself, and a
//! pool that is full holds up no other.

use std::time::Duration;

use crate::budget::Charge;
use crate::count::{Member, State};
use crate::format::{Need, Rank, Waiter};
use crate::request::{Attempt, STARVING};
use crate::time::Instant;

/// Memory comes free with no event, so the first waiter of a gate looks this often.
pub const HEAD_LOOKS: Duration = Duration::from_millis(250);
/// Others cannot tell that its turn has come, so its gate writes this often to show that it is not hung.
pub const RENEW_PLACE: Duration = Duration::from_millis(400);
const PLACE_LAPSES: Duration = Duration::from_millis(1500);

/// A waiter for which memory is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gatherer<'a> {
    pub(super) rank: Rank,
    pub need: Need,
    /// Empty, which shares every limit, for one that is known to be in the request's own domain.
    pub cgroups: &'a [u64],
}

/// Those that go before a request. `in_pool` are the waiters ahead of it there, which are known also while they sleep.
///
/// Of another domain only the first counts. The rest wait behind it, perhaps for a limit that is none of ours. And a
/// request that `is_nested` yields to no other domain, whose first may be waiting for the slot around the request.
pub fn gatherers<'a>(
    attempt: &Attempt<'_>,
    domain: u64,
    is_nested: bool,
    in_pool: &[Waiter],
    others: &[Member<'a>],
) -> Vec<Gatherer<'a>> {
    let (now, is_automatic) = (attempt.now.instant, attempt.ask.charge == Charge::Automatic);
    let gatherer =
        |waiter: &Waiter, cgroups| Some(Gatherer { rank: waiter.rank(), need: waiter.memory?, cgroups });
    let mut all: Vec<_> = in_pool.iter().filter_map(|it| gatherer(it, &[])).collect();
    all.retain(|it| it.need.domain == domain);
    for header in others.iter().filter(|it| it.holds_its_place(now)).map(|it| &it.entry.header) {
        all.extend(header.waiters.iter().filter_map(|waiter| gatherer(waiter, &header.cgroups)));
    }
    all.sort_by_key(|it| it.rank);
    all.dedup_by_key(|it| (it.rank, it.need));

    let (jumps, mut domains) = (!attempt.ask.queues && !is_automatic, Vec::new());
    all.retain(|Gatherer { rank, need, .. }| {
        let is_first = !domains.contains(&need.domain);
        domains.extend(is_first.then_some(need.domain));
        *rank < (is_automatic, attempt.since)
            && (!jumps || now.since(rank.1) >= STARVING)
            && (need.domain == domain || (is_first && !is_nested))
    });
    all
}

impl Member<'_> {
    /// Of an owner in the ledger of memory: whether its waiters count.
    pub fn holds_its_place(&self, now: Instant) -> bool {
        self.state == State::Running && now.since(self.entry.header.updated) < PLACE_LAPSES
    }
}
