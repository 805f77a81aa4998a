//! Whether followed groups, and orphans in other pid namespaces, still run, and which children a killed owner has left.
//!
//! Finding out takes a walk of the process table, which is too slow for a gate's lock. So each counts as running until
//! a search, made outside the lock, has found nothing.

use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Child, Group, Instant, Orphans, Process, Slot};
use spawngate_system::{Directory, Host};

/// Forgetting a result only costs another search, and a new group may come to have an ended one's number.
const KEPT_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Search {
    /// For a member of a group whose first process has ended.
    Group(Group),
    Foreign(Child),
    /// For the children that this owner started from that `start` on.
    Orphans(Process, u64),
}

pub enum Finding {
    /// The pid of a process that keeps the slot.
    Keeper(Option<u32>),
    Orphans(Orphans),
}

impl Search {
    /// Slow.
    pub fn run<H: Host>(self, host: &H) -> Finding {
        match self {
            Self::Group(group) => Finding::Keeper(host.search_group(group)),
            Self::Foreign(child) => Finding::Keeper(host.search_foreign(child)),
            Self::Orphans(owner, after) => Finding::Orphans(match (host.process_table(), host.start_now()) {
                (Ok(table), Some(now)) => {
                    Orphans::among(&table, owner, after, (now, host.start_second()), |pid| {
                        host.command_line(pid)
                    })
                }
                (Err(error), _) if H::Directory::is_shortage(error.raw_os_error()) => Orphans::NotSearched,
                _ => Orphans::Hidden,
            }),
        }
    }

    pub fn is_about(self, child: Child) -> bool {
        self == Self::Foreign(child) || child.followed_group().map(Self::Group) == Some(self)
    }

    pub fn is_about_slot(self, slot: &Slot) -> bool {
        slot.tied().is_some_and(|child| self.is_about(child))
            || (matches!(self, Self::Orphans(..)) && slot.spawn.is_some())
    }
}

#[derive(Default)]
pub struct Searches {
    /// What each search found, and when.
    found: FxHashMap<Search, (Option<u32>, Instant)>,
    orphans: FxHashMap<Search, (Orphans, Instant)>,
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
                self.want(search);
                true
            }
        }
    }

    /// An old result serves until there is a new one.
    pub fn orphans(&mut self, host: &impl Host, owner: Process, after: u64) -> Orphans {
        let search = Search::Orphans(owner, after);
        if self.orphans.get(&search).is_none_or(|(_, at)| host.instant().since(*at) >= KEPT_FOR) {
            self.want(search);
        }
        self.orphans.get(&search).map_or(Orphans::NotSearched, |(found, _)| found.clone())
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
    pub fn note(&mut self, search: Search, finding: Finding, now: Instant) -> bool {
        let pid = match finding {
            Finding::Keeper(pid) => pid,
            Finding::Orphans(found) => {
                self.orphans.retain(|_, (_, at)| now.since(*at) < KEPT_FOR);
                return self
                    .orphans
                    .insert(search, (found.clone(), now))
                    .is_none_or(|(before, _)| before != found);
            }
        };
        if self.found.len() == self.found.capacity() {
            self.found.retain(|_, (_, at)| now.since(*at) < KEPT_FOR);
        }
        self.found.insert(search, (pid, now)).is_none_or(|(before, _)| pid.is_none() || before != pid)
    }

    fn want(&mut self, search: Search) {
        if !self.wanted.contains(&search) {
            self.wanted.push(search);
        }
    }
}
