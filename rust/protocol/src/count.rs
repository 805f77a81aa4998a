//! What is counted: all that the entries publish, less what is proven to have ended or is counted twice.
//!
//! The count starts as the sum of the headers, and everything here can only lower it, so a gate that finds room need do
//! none of it. A slot of an entry that can be read is left out for one of these reasons, and for no other:
//!
//! | The slot | Is left out when |
//! |---|---|
//! | is tied to no process, as are all of a plain entry | its owner is [`State::Gone`] or [`State::Stale`] |
//! | is that of a spawn which its owner did not finish | no process runs that could be its child; see `orphans.rs` |
//! | is tied to a process that we can see | that process has ended, and its group too if that is followed |
//! | is tied to one in another pid namespace | its entry is stale, or its boot, its namespace's pid 1 or that process has ended |
//! | is a program in another pid namespace | its owner is gone or stale, since the marker's lock lasts as long as it |
//! | was adopted, or its process was | another slot counts the same process |
//! | is borrowed | as far as its lender covers it; see `loans.rs` |
//!
//! Three things here are no proof, and docs/guarantees.md lists them among the exceptions. One is the search for the child
//! of an unfinished spawn. Another is staleness, which for unseen children has a limit even where their owner set none. The last is that an entry which cannot be read counts
//! as nothing and is reported, so that junk in the directory blocks no start.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::budget::{Bucket, is_recent};
use crate::format::{Child, Entry, OwnerId, Slot, scope};
use crate::orphans::{Orphans, assign};
use crate::process::{Group, Identity, Lock, Process, Sighting};
use crate::time::{Instant, Now};
use crate::usage::Usage;

/// For how long the unseen children of an owner that is gone still count, if its entry never goes stale.
const UNSEEN_CHILDREN_COUNT_FOR: Duration = Duration::from_secs(300);
/// An owner puts off watching a new child, so readers ask the machine in full about one that is younger than this.
const WATCHED_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Also an owner that has not been examined.
    Running,
    Stopped,
    /// It has not refreshed its entry in time, so only its children count.
    Stale,
    /// Dead or closed, so only its children count.
    Gone,
}

/// What the machine says. Each answer errs on the side of life.
pub trait Evidence {
    /// `None` only on proof that no such process runs. A zombie does not run.
    fn inspect(&self, pid: u32) -> Option<Sighting>;
    /// A cheaper proof of the same, which succeeds once the process's parent has seen it exit.
    fn was_reaped(&self, pid: u32) -> bool;
    /// False only on proof that no member runs.
    fn group_runs(&mut self, group: Group) -> bool;
    /// Of a process in another pid namespace. False only on proof that it has ended, and its group too.
    fn foreign_child_runs(&mut self, child: Child) -> bool;
    /// The processes that this owner may have started, from that `start` on.
    fn orphans(&mut self, owner: Process, after: u64) -> Orphans;
    /// Of the owner that is being examined.
    fn marker_lock(&self) -> Lock;
}

/// One reader at one instant.
pub struct Examiner<'a> {
    identity: &'a Identity,
    scope: u32,
    now: Now,
    /// The reader's own. It applies to plain entries, which name none.
    stale_after: Option<Duration>,
}

impl<'a> Examiner<'a> {
    pub fn new(identity: &'a Identity, now: Now, stale_after: Option<Duration>) -> Self {
        Self { identity, scope: scope(identity), now, stale_after }
    }

    /// By the owner's process alone. After `Gone` the entry must be read again: its last version may name a child.
    pub fn life_of(&self, id: OwnerId, entry: &Entry, evidence: &impl Evidence) -> State {
        let seen = match id {
            OwnerId::Plain { pid } => evidence.inspect(pid),
            // Its pid means nothing here, but the lock on its marker ends with its process.
            OwnerId::Gate { scope, .. } if scope != self.scope => {
                return match evidence.marker_lock() {
                    Lock::Abandoned => State::Gone,
                    Lock::Unknown if self.is_from_another_boot(entry) => State::Gone,
                    Lock::Held | Lock::Unknown => State::Running,
                };
            }
            OwnerId::Gate { process, .. } if process == self.identity.process => return State::Running,
            OwnerId::Gate { process, .. } => find(process, evidence),
        };
        seen.map_or(State::Gone, |seen| if seen.stopped { State::Stopped } else { State::Running })
    }

    /// `before` is the state that this version of the entry had. A stale one has lost its untied slots here, so it
    /// stays stale until it is read again.
    pub fn state_of(&self, life: State, before: State, entry: &Entry) -> State {
        match life {
            _ if entry.header.closed => State::Gone,
            State::Gone => life,
            _ if before == State::Stale || self.is_stale(entry, None) => State::Stale,
            _ => life,
        }
    }

    /// Takes out of the reader's copy of an entry the slots that have ended.
    pub fn discount(&self, id: OwnerId, state: State, entry: &mut Entry, evidence: &mut impl Evidence) {
        let is_absent = matches!(state, State::Gone | State::Stale);
        let is_visible = id.is_in(self.scope);
        let unseen_children_count =
            state == State::Gone && !is_visible && self.children_may_run(id, entry, evidence);
        let untied_spawns_count =
            is_absent && (is_visible || unseen_children_count) && self.finish_spawns(id, entry, evidence);
        let mut counts = |slot: &Slot| match slot.tied() {
            None if is_absent && slot.spawn.is_some() => untied_spawns_count,
            None => !is_absent,
            Some(child) if !is_visible => {
                !is_absent
                    || (unseen_children_count && slot.program.is_none() && evidence.foreign_child_runs(child))
            }
            // A running owner publishes a child's end in a moment. Only whoever reaped the child can know sooner,
            // and must not be refused meanwhile.
            Some(child)
                if state == State::Running && (child.group.is_some() || !self.may_be_unwatched(slot)) =>
            {
                child.group.is_some() || !evidence.was_reaped(child.pid)
            }
            Some(child) => {
                find(child.process(), evidence).is_some()
                    || child.followed_group().is_some_and(|group| evidence.group_runs(group))
            }
        };
        let (header, mut none) = (&mut entry.header, Vec::new());
        let slots = entry.slots.as_mut().unwrap_or(&mut none);
        let before: Usage = slots.iter().map(Slot::usage).sum();
        slots.retain_mut(|slot| {
            // Only its owner could have said that an open-ended start is over.
            let is_left = |until| is_absent && until == Instant::NEVER;
            slot.starting = slot.starting.filter(|until| *until > self.now.instant && !is_left(*until));
            counts(slot)
        });
        let after: Usage = slots.iter().map(Slot::usage).sum();
        // A plain entry has totals and no slots, so a present owner's totals are lowered and not replaced.
        header.usage = if is_absent { after } else { header.usage - (before - after) };
        header.oldest = slots.iter().map(|slot| slot.since).min();
        if is_absent {
            (header.waiting, header.claim) = (0, None);
            header.waiters.clear();
            header.inside.clear();
            header.detached.clear();
        }
    }

    /// Whether the discounted entry of an owner that is gone must stay in the ledger. `bucket` is the reader's.
    pub fn still_matters(&self, entry: &Entry, bucket: Bucket) -> bool {
        let header = &entry.header;
        let buckets = [header.budget.as_ref().map(Bucket::of), Some(bucket)];
        let is_owed = header.bucket.is_some_and(|checkpoint| {
            buckets.iter().flatten().any(|bucket| !bucket.is_repaid(checkpoint, self.now.instant))
        });
        // Commands end at once, and each would find a full bucket.
        let has_recent_admit =
            entry.is_of_run && entry.admits.iter().any(|admit| is_recent(*admit, self.now.unix_ms));
        !header.usage.is_nothing() || has_recent_admit || (is_owed && !self.is_from_another_boot(entry))
    }

    /// Ties the unfinished spawns of an absent owner to the processes that it left. Returns whether those that are still
    /// untied count.
    fn finish_spawns(&self, id: OwnerId, entry: &mut Entry, evidence: &mut impl Evidence) -> bool {
        let earliest = entry.slots().iter().filter_map(|slot| Some(slot.spawn.as_ref()?.after)).min();
        let (OwnerId::Gate { process: owner, .. }, Some(after)) = (id, earliest) else { return false };
        let mut orphans = match evidence.orphans(owner, after) {
            Orphans::NotSearched => return true,
            Orphans::Hidden => return self.children_may_run(id, entry, evidence),
            Orphans::Found(orphans) => orphans,
        };
        orphans.retain(|orphan| find(orphan.process(), evidence).is_some());
        let is_visible = id.is_in(self.scope);
        let children = assign(entry.slots(), &orphans, is_visible);
        if !is_visible {
            return children.iter().any(Option::is_some);
        }
        for (slot, child) in
            entry.slots.iter_mut().flatten().zip(children).filter(|(it, _)| it.spawn.is_some())
        {
            // A group may outlive all the members that a search could tell.
            slot.child = child.or(slot.child.filter(|earlier| earlier.group.is_some()));
        }
        false
    }

    fn may_be_unwatched(&self, slot: &Slot) -> bool {
        slot.program.is_none() && self.now.instant.since(slot.since) <= WATCHED_WITHIN
    }

    /// Of an owner that is gone, and whose children cannot be seen. When pid 1 of a namespace ends, all of it does.
    fn children_may_run(&self, id: OwnerId, entry: &Entry, evidence: &impl Evidence) -> bool {
        let namespace_ended = || id.pid() == 1 && evidence.marker_lock() != Lock::Held;
        !self.is_from_another_boot(entry)
            && !self.is_stale(entry, Some(UNSEEN_CHILDREN_COUNT_FOR))
            && !namespace_ended()
    }

    fn is_from_another_boot(&self, entry: &Entry) -> bool {
        let (theirs, ours) = (&entry.header.boot, &self.identity.boot);
        !theirs.is_empty() && !ours.is_empty() && theirs != ours
    }

    /// `at_latest` stands in for a `stale_after` of never.
    fn is_stale(&self, entry: &Entry, at_latest: Option<Duration>) -> bool {
        let header = &entry.header;
        // A gate that has made no request has no keeper to refresh its entry, and that is no fault.
        if header.usage.is_nothing() && header.waiting == 0 {
            return false;
        }
        match entry.updated_unix_ms {
            Some(updated) => {
                let age = Duration::from_millis(self.now.unix_ms.saturating_sub(updated).max(0) as u64);
                self.stale_after.is_some_and(|stale_after| age > stale_after)
            }
            None => (header.stale_after_ms.map(Duration::from_millis).or(at_latest))
                .is_some_and(|stale_after| self.now.instant.since(header.updated) > stale_after),
        }
    }
}

fn find(process: Process, evidence: &impl Evidence) -> Option<Sighting> {
    evidence.inspect(process.pid).filter(|seen| process.may_be(seen.start))
}

/// One owner, with what counts of its entry.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub id: OwnerId,
    pub stem: &'a str,
    pub state: State,
    pub entry: &'a Entry,
    /// Its waiters are ignored until then, because it is stopped or hung.
    pub skipped_until: Instant,
}

/// A slot, and the position of its owner among the members.
pub struct CountedSlot<'a> {
    pub member: usize,
    pub slot: &'a Slot,
}

/// The members' slots, with one for each process.
pub fn counted_slots<'a>(members: &[Member<'a>], scope: u32) -> Vec<CountedSlot<'a>> {
    let twice: FxHashSet<_> = counted_twice(members, scope).into_iter().collect();
    let mut counted = Vec::new();
    for (member, Member { entry, .. }) in members.iter().enumerate() {
        let slots = entry.slots().iter().enumerate().filter(|(index, _)| !twice.contains(&(member, *index)));
        counted.extend(slots.map(|(_, slot)| CountedSlot { member, slot }));
    }
    counted
}

/// The slots whose process another slot counts, each as the position of its member and its position there.
///
/// A slot that moved from one file to another could be missed in both by one listing. So an adopter copies it, and
/// readers keep one of the two: a running owner's if there is one, and never the lighter.
fn counted_twice(members: &[Member<'_>], scope: u32) -> Vec<(usize, usize)> {
    let is_gone = |member: usize| members[member].state == State::Gone;
    let tied = |adopted: bool, gone: bool| {
        let chosen =
            (0..members.len()).filter(move |it| members[*it].id.is_in(scope) && is_gone(*it) == gone);
        chosen.flat_map(move |member| {
            let slots = members[member].entry.slots().iter().enumerate();
            let slots = slots.filter(move |(_, slot)| slot.adopted == adopted);
            slots.filter_map(move |(index, slot)| Some((slot.tied()?.process(), (member, index))))
        })
    };
    let (mut twice, mut adopters) = (Vec::new(), FxHashMap::default());
    for (process, position) in tied(true, false).chain(tied(true, true)) {
        if *adopters.entry(process).or_insert(position) != position {
            twice.push(position);
        }
    }
    let weight = |(member, index): (usize, usize)| members[member].entry.slots()[index].weight;
    for (process, original) in tied(false, false).chain(tied(false, true)) {
        if let Some(adopter) = adopters.remove(&process) {
            let adopter_stands_in = is_gone(original.0) && weight(adopter) >= weight(original);
            twice.push(if adopter_stands_in { original } else { adopter });
        }
    }
    twice
}

#[cfg(test)]
mod tests;
