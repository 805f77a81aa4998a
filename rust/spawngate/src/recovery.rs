//! The time in which a gate grants nothing, because its ledgers may lack the entries of running holders.
//!
//! Every holder checks at the same instants that its entries are where they should be, and writes those that are not. So
//! after a ledger was removed, or has gained a mirror, the count is whole again soon after the next such instant.

use std::time::Duration;

use spawngate_protocol::Instant;
use spawngate_system::Host;

use crate::ledger::{LOOK_EVERY, Ledgers, Loss};
use crate::readings::SavedSettings;

/// For all holders to wake and write.
const MARGIN: Duration = Duration::from_millis(500);
/// A directory is removed one file at a time, so a holder's entry may go this long before the gate's own. But an owner
/// that closes its gate and runs on looks the same, and that is common enough for the pause to be short.
const BEFORE_OWN_ENTRY: Duration = Duration::from_millis(20);

/// What a gate has in its ledgers.
#[derive(Clone, Copy)]
pub struct Stake {
    pub holds: bool,
    pub waits: bool,
}

#[derive(Default)]
pub struct Recovery {
    /// By what this gate has seen itself. It is published, for the gates that come to a new ledger and know nothing.
    until: Option<Instant>,
}

impl Recovery {
    pub fn until(&self) -> Option<Instant> {
        self.until
    }

    /// A gate that holds or waits finds a loss within seconds. An idle one may find it days late, so it waits only for
    /// holders that it knows of.
    pub fn note(&mut self, host: &impl Host, loss: &Loss, Stake { holds, waits }: Stake) {
        let until = if loss.is_own {
            let knows_one = || {
                loss.has_unseen_owner(host) || loss.has_running_child(host) || loss.has_running_owner(host)
            };
            (holds || waits || knows_one()).then(|| all_back_after(host.instant()))
        } else if waits && loss.has_running_child(host) {
            Some(host.instant() + MARGIN)
        } else {
            (waits && loss.has_running_owner(host)).then(|| host.instant() + BEFORE_OWN_ENTRY)
        };
        self.until = self.until.max(until);
    }

    /// By what any gate knows.
    pub fn time_left<H: Host>(&self, ledgers: &Ledgers<H>, now: Instant) -> Duration {
        let of_each = [&ledgers.pool, &ledgers.memory].into_iter().flat_map(|ledger| {
            // A later time is from another boot.
            let published =
                ledger.snapshot().recoveries().iter().filter(|it| **it <= all_back_after(now) + MARGIN);
            published.copied().chain(ledger.flag_since().map(all_back_after))
        });
        of_each.chain(self.until).max().map_or(Duration::ZERO, |until| until.since(now))
    }
}

fn all_back_after(change: Instant) -> Instant {
    SavedSettings::next_reading(change + LOOK_EVERY) + MARGIN
}
