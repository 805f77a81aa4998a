//! Signs that something has removed the entries of running owners, so that a listing shows too few slots.

use spawngate_protocol::{Entry, Overrides, OwnerId, PoolPause, Process, Slot, scope};
use spawngate_system::Host;

/// More would add nothing.
const MOST_HOLDERS: usize = 64;

#[derive(Default)]
pub struct Loss {
    /// The gate's own entry, or a whole directory, was removed.
    pub is_own: bool,
    /// What the ledger had of the saved settings before that.
    pub copies: Option<(Option<Overrides>, PoolPause)>,
    /// The owners whose entries had slots, and are gone. Mostly they have removed those themselves.
    holders: Vec<(OwnerId, Vec<Process>)>,
}

impl Loss {
    /// `entry` is the last version that was read.
    pub fn note_holder(&mut self, id: OwnerId, entry: &Entry) {
        if entry.header.usage.in_use > 0 && self.holders.len() < MOST_HOLDERS {
            self.holders
                .push((id, entry.slots().iter().filter_map(Slot::tied).map(|it| it.process()).collect()));
        }
    }

    pub fn add(&mut self, mut other: Self) {
        (self.is_own, self.copies) = (self.is_own || other.is_own, self.copies.or(other.copies));
        self.holders.append(&mut other.holders);
        self.holders.truncate(MOST_HOLDERS);
    }

    /// Whether a process runs that one of their slots was tied to.
    pub fn has_running_child(&self, host: &impl Host) -> bool {
        let visible = self.holders.iter().filter(|(id, _)| id.is_in(scope(host.identity())));
        visible.flat_map(|(_, children)| children).any(|child| host.find(*child).is_some())
    }

    /// Whether one of them runs that had tied no slot.
    pub fn has_running_owner(&self, host: &impl Host) -> bool {
        let untied = self.holders.iter().filter(|(_, children)| children.is_empty());
        untied.filter_map(|(id, _)| id.process_in(scope(host.identity()))).any(|it| host.find(it).is_some())
    }

    pub fn has_unseen_owner(&self, host: &impl Host) -> bool {
        self.holders.iter().any(|(id, _)| id.process_in(scope(host.identity())).is_none())
    }
}
