//! Whether followed groups, and orphans in other pid namespaces, still run.
//!
//! Finding out takes a walk of the process table, which is too slow for a gate's lock. So each counts as running until
//! a search, made outside the lock, has found nothing.

use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Child, Group, Instant};
use spawngate_system::Host;

/// Forgetting a result only costs another search, and a new group may come to have an ended one's number.
const KEPT_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Search {
    /// For a member of a group whose first process has ended.
    Group(Group),
    Foreign(Child),
}

impl Search {
    /// Slow: the pid of a process that keeps the slot.
    pub fn run(self, host: &impl Host) -> Option<u32> {
        match self {
            Self::Group(group) => host.search_group(group),
            Self::Foreign(child) => host.search_foreign(child),
        }
    }

    pub fn is_about(self, child: Child) -> bool {
        self == Self::Foreign(child) || child.followed_group().map(Self::Group) == Some(self)
    }
}

#[derive(Default)]
pub struct Searches {
    /// What each search found, and when.
    found: FxHashMap<Search, (Option<u32>, Instant)>,
    wanted: Vec<Search>,
}

impl Searches {
    pub fn runs(&mut self, host: &impl Host, search: Search) -> bool {
        match (self.found.get(&search), search) {
            (Some((None, at)), _) if host.instant().since(*at) < KEPT_FOR => false,
            (Some((Some(member), _)), Search::Group(group)) if host.is_member(*member, group) => true,
            (Some((Some(pid), _)), Search::Foreign(_)) if host.inspect(*pid).is_some() => true,
            (_, Search::Group(group)) if host.has_vanished(group) => false,
            (_, Search::Foreign(_)) if !host.sees_every_namespace() => true,
            _ => {
                if !self.wanted.contains(&search) {
                    self.wanted.push(search);
                }
                true
            }
        }
    }

    /// For a group that is new, whatever was known under its number.
    pub fn forget(&mut self, group: Group) {
        self.found.remove(&Search::Group(group));
    }

    pub fn last_member(&self, group: Group) -> Option<u32> {
        self.found.get(&Search::Group(group))?.0
    }

    pub fn any_wanted(&self) -> bool {
        !self.wanted.is_empty()
    }

    pub fn take_wanted(&mut self) -> Vec<Search> {
        std::mem::take(&mut self.wanted)
    }

    /// Returns whether the gate should act on it.
    pub fn note(&mut self, search: Search, pid: Option<u32>, now: Instant) -> bool {
        if self.found.len() == self.found.capacity() {
            self.found.retain(|_, (_, at)| now.since(*at) < KEPT_FOR);
        }
        self.found.insert(search, (pid, now)).is_none_or(|(before, _)| pid.is_none() || before != pid)
    }
}
