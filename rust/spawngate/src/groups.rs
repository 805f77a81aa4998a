//! Whether followed process groups still run.
//!
//! Finding a member of a group whose leader has ended takes a walk of the process table, which is too slow for a
//! gate's lock. So a group counts as running until a search, made outside the lock, has found it empty.

use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Group, Instant};
use spawngate_system::Host;

/// Forgetting a result only costs another search, and a new group may come to have an ended one's number.
const KEPT_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Groups {
    /// The member that each search found, and when.
    found: FxHashMap<Group, (Option<u32>, Instant)>,
    to_search: Vec<Group>,
}

impl Groups {
    /// For a group whose first process has ended.
    pub fn runs(&mut self, host: &impl Host, group: Group) -> bool {
        match self.found.get(&group) {
            Some((None, at)) if host.instant().since(*at) < KEPT_FOR => false,
            Some((Some(member), _)) if host.is_member(*member, group) => true,
            _ if host.has_vanished(group) => false,
            _ => {
                if !self.to_search.contains(&group) {
                    self.to_search.push(group);
                }
                true
            }
        }
    }

    /// For a group that is new, whatever was known under its number.
    pub fn forget(&mut self, group: Group) {
        self.found.remove(&group);
    }

    pub fn last_member(&self, group: Group) -> Option<u32> {
        self.found.get(&group)?.0
    }

    pub fn needs_search(&self) -> bool {
        !self.to_search.is_empty()
    }

    pub fn take_searches(&mut self) -> Vec<Group> {
        std::mem::take(&mut self.to_search)
    }

    /// The answer is whether the gate should act on it.
    pub fn note(&mut self, group: Group, member: Option<u32>, now: Instant) -> bool {
        if self.found.len() == self.found.capacity() {
            self.found.retain(|_, (_, at)| now.since(*at) < KEPT_FOR);
        }
        self.found.insert(group, (member, now)).is_none_or(|(before, _)| member.is_none() || before != member)
    }
}
