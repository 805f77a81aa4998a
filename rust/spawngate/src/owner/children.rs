//! A slot's life after its grant: started, tied to a process, released. And the slots of adopted processes.

use std::time::Duration;

use spawngate_protocol::{Charge, Child, Instant, MAX_SLOTS, Slot, scope};
use spawngate_system::Host;

use super::effects::Errand;
use super::own_slots::{OwnSlot, SlotId};
use super::schedule::POLL;
use super::state::{Owner, Phase};
use crate::error::Error;
use crate::searches::Search;

/// Each watch is a descriptor, which every spawn must copy. So the rest get theirs once the spawning has stopped.
const CHILD_WATCHES: usize = 32;
/// Polling goes on for this long after the last child that needs it, so that a run of short ones never has to wake
/// the keeper.
const LINGER: Duration = Duration::from_secs(1);

/// How a slot follows a process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tie {
    pub group: bool,
    /// The longest that the slot goes on starting.
    pub warm_up: Duration,
    /// The caller is about to wait for the process, so a short one need never be watched.
    pub awaited: bool,
}

impl<H: Host> Owner<H> {
    /// `None` once it is released.
    pub fn slot(&self, id: SlotId) -> Option<&Slot> {
        self.slots.get(id).filter(|_| !self.is_closed() || self.slots.is_spawning(id))
    }

    pub fn started(&mut self, id: SlotId) {
        if self.slot(id).is_some_and(|slot| slot.starting.is_some()) {
            self.slots.change(id, |slot| slot.starting = None);
            self.announce();
        }
    }

    /// A process that has already ended releases the slot.
    pub fn tie(&mut self, id: SlotId, pid: u32, tie: Tie) -> Result<(), Error> {
        let Some(earlier) = self.slot(id).map(Slot::tied) else { return Ok(()) };
        if let Some(child) = earlier.filter(|child| child.pid != pid) {
            return Err(Error::AlreadyTied { first: child.pid, pid });
        }
        let seen = self.host.inspect(pid);
        // A leader that has already ended may have left its group running.
        let group = tie.group.then(|| self.host.group_of(pid).unwrap_or(pid));
        if group.is_some() && group == self.host.group_of(self.host.identity().process.pid) {
            return Err(Error::OwnGroup(pid));
        }
        let new = Child { pid, start: seen.map_or(0, |seen| seen.start), group };
        let child = earlier.map_or(new, |earlier| Child { group: group.or(earlier.group), ..earlier });
        child.followed_group().into_iter().for_each(|group| self.searches.forget(group));
        if seen.is_none() && !self.group_runs(child) {
            self.release(id);
            return Ok(());
        }
        let warm_until = (!tie.warm_up.is_zero()).then(|| self.host.instant() + tie.warm_up);
        // One that is live has given up its place among the starting, which another may have by now.
        self.slots
            .change(id, |slot| (slot.child, slot.starting) = (Some(child), slot.starting.and(warm_until)));
        if self.is_closed() {
            self.leave();
            return Ok(());
        }
        // The end of the child before, if that is still to be published, needs no write of its own.
        if let Some(last) = self.schedule.last_tied.replace(id).filter(|last| self.was_reaped(*last)) {
            self.slots.remove(last);
        }
        self.announce();
        self.follow(id, seen.is_some() && !tie.awaited && !self.end_can_wait(id));
        Ok(())
    }

    /// Returns whether the slot was still held.
    pub fn release(&mut self, id: SlotId) -> bool {
        let was_held = self.slot(id).is_some() && self.slots.remove(id).is_some();
        match was_held {
            true if self.is_closed() => self.leave(),
            true => self.announce(),
            false => {}
        }
        was_held
    }

    /// Releases a slot unless a process keeps it.
    pub fn release_untied(&mut self, id: SlotId) -> bool {
        self.slot(id).is_some_and(|slot| slot.tied().is_none()) && self.release(id)
    }

    /// Releases a tied slot if its process, or its whole group, has ended.
    pub fn release_ended(&mut self, id: SlotId) {
        let Some(child) = self.slot(id).and_then(|slot| slot.tied()) else { return };
        if self.end_can_wait(id) && self.was_reaped(id) {
            return;
        }
        if (self.host.was_reaped(child.pid) || self.host.find(child.process()).is_none())
            && !self.group_runs(child)
        {
            self.release(id);
        }
    }

    /// Counts a process that already runs. `None` if it has ended.
    pub fn adopt(&mut self, pid: u32) -> Result<Option<SlotId>, Error> {
        self.while_open()?;
        let start = self.host.inspect(pid).map(|seen| seen.start);
        // The pid of a group's leader still names the group once the leader has ended.
        let is_it = |slot: &&Slot| {
            slot.tied().is_some_and(|child| {
                child.pid == pid && start.map_or(child.group.is_some(), |start| child.process().may_be(start))
            })
        };
        if let Some((id, _)) = self.slots.iter().find(|(_, own)| is_it(&own.slot())) {
            return Ok(Some(id));
        }
        if self.slots.len() >= MAX_SLOTS {
            return Err(Error::TooManySlots(pid));
        }
        self.connect();
        self.rescan();
        self.probe_holders();
        let scope = scope(self.host.identity());
        let peers = self.membership.reader.snapshot.peers.iter().filter(|peer| peer.id.is_in(scope));
        let counted = peers.flat_map(|peer| peer.entry.slots()).find(is_it).cloned();
        let uncounted = start.map(|start| Slot {
            since: self.host.instant(),
            weight: 1,
            charge: Charge::Interactive,
            starting: None,
            label: None,
            child: Some(Child { pid, start, group: None }),
            program: None,
            loan: None,
            memory: None,
            adopted: true,
        });
        let Some(slot) = counted.or(uncounted) else { return Ok(None) };
        let has_promise = slot.memory.is_some();
        let id = self.slots.add_adopted(slot);
        if has_promise {
            self.join_promises();
            self.effects.errands.push(Errand::ReadLimits);
        }
        self.announce();
        self.follow(id, start.is_some());
        Ok(Some(id))
    }

    pub fn note_search(&mut self, search: Search, found: Option<u32>) {
        if !self.searches.note(search, found, self.host.instant()) || self.is_closed() {
            return;
        }
        self.wake_keeper_for_waiters();
        if found.is_some() {
            return;
        }
        let follows_it = |slot: &Slot| slot.tied().is_some_and(|child| search.is_about(child));
        if self.collect_children(|own| follows_it(own.slot())) {
            self.announce_ends();
        } else if self.membership.check_attached() {
            self.probe(|peer| peer.entry.slots().iter().any(follows_it));
        }
    }

    /// Before a refusal or a status: the program may know of an exit that the keeper has not seen yet.
    pub fn settle_children(&mut self) {
        if !self.is_closed() && self.collect_children(|_| true) {
            self.announce();
        }
    }

    /// After children have ended. A gate that closes for that needs no last version but the one that closing writes.
    pub(super) fn announce_ends(&mut self) {
        if !self.is_about_to_close() {
            self.announce();
        }
    }

    /// Drops the `wanted` slots whose process has ended, and ends warm-ups. Returns whether anything changed.
    pub(super) fn collect_children(&mut self, wanted: impl Fn(&OwnSlot<H::Watch>) -> bool) -> bool {
        if self.slots.children == 0 {
            return false;
        }
        let (host, now) = (&self.host, self.host.instant());
        let (mut ended, mut warmed) = (Vec::new(), Vec::new());
        for (id, own) in self.slots.iter_mut() {
            let Some(child) = own.slot().tied() else { continue };
            warmed.extend(own.slot().starting.filter(|until| *until <= now).map(|_| id));
            let runs = || host.is_running_child(child.pid) || host.find(child.process()).is_some();
            if !wanted(own) || (!own.has_outlived_child && runs()) {
                continue;
            }
            (own.has_outlived_child, own.watch) = (true, None);
            if !child.followed_group().is_some_and(|group| self.searches.runs(host, Search::Group(group))) {
                ended.push(id);
            }
        }
        for id in &warmed {
            self.slots.change(*id, |slot| slot.starting = None);
        }
        for id in &ended {
            self.slots.remove(*id);
        }
        !(ended.is_empty() && warmed.is_empty())
    }

    /// Gives a watch to children that have none, as far as there are watches to give.
    pub(super) fn watch_children(&mut self, now: Instant) {
        let watched = self.slots.iter().filter(|(_, own)| own.watch.is_some()).count();
        let most = if now < self.schedule.poll_until { CHILD_WATCHES } else { MAX_SLOTS };
        let unwatched =
            self.slots.iter_mut().filter(|(_, own)| own.watch.is_none() && !own.has_outlived_child);
        let tied = unwatched.filter_map(|(_, own)| Some((own.slot().tied()?, own)));
        for (child, own) in tied.take(most.saturating_sub(watched)) {
            let Some(watch) = self.host.watch_process(child.pid) else { return };
            // Checked after the watch is made, in case the pid has passed to a stranger.
            own.watch = self.host.find(child.process()).map(|_| watch);
        }
    }

    fn was_reaped(&self, id: SlotId) -> bool {
        let child = self.slots.get(id).and_then(Slot::tied);
        child.is_some_and(|child| child.group.is_none() && self.host.was_reaped(child.pid))
    }

    /// Whether the end of a slot's process may be left to the next write or poll. Nobody is near to needing the slot,
    /// and whoever comes to can prove that the process has ended.
    fn end_can_wait(&self, id: SlotId) -> bool {
        let (snapshot, scope) = (&self.membership.reader.snapshot, scope(self.host.identity()));
        self.slots.get(id).is_some_and(|slot| slot.charge == Charge::Interactive)
            && self.phase == Phase::Open
            && !self.settings.options.orca
            && (self.slots.usage + snapshot.usage()).in_use <= self.limit() / 2
            && self.queue.is_empty()
            && !snapshot.anyone_waits()
            && snapshot.peers.iter().all(|peer| peer.id.is_in(scope) && !peer.id.is_plain())
    }

    fn group_runs(&mut self, child: Child) -> bool {
        child.followed_group().is_some_and(|group| self.searches.runs(&self.host, Search::Group(group)))
    }

    /// Arranges for the keeper to see the end of a slot's process, and of its warm-up.
    fn follow(&mut self, id: SlotId, wants_watch: bool) {
        let now = self.host.instant();
        let may_watch = wants_watch && self.slots.children as usize <= CHILD_WATCHES;
        let Some(own) = self.slots.get_mut(id) else { return };
        own.watch =
            own.slot().tied().filter(|_| may_watch).and_then(|child| self.host.watch_process(child.pid));
        let mut due = own.slot().starting.unwrap_or(Instant::NEVER);
        self.effects.wakes_keeper |= own.slot().memory.is_some() && self.memory.next_sample == Instant::NEVER;
        if own.watch.is_none() {
            self.schedule.poll_until = now + LINGER;
            due = due.min(now + POLL);
        }
        self.wake_keeper_by(due);
    }
}
