//! A slot's life after its grant: started, tied to a process, and released when that ends.

use std::collections::BTreeMap;
use std::time::Duration;

use spawngate_protocol::{
    Charge, Child, Grant, Instant, MAX_SLOTS, Share, Slot, Spawn, TieLine, Uses, mature_promise,
};
use spawngate_system::Host;

use super::peaks::Peaks;
use super::table::{SlotId, SlotTable};
use crate::error::Error;
use crate::searches::{Search, Searches};
use crate::timers::{Timer, Timers};

/// Children that have no watch are checked this often.
const POLL: Duration = Duration::from_millis(30);
/// Each watch is a descriptor, which every spawn must copy. So the rest get theirs once the spawning has stopped.
const CHILD_WATCHES: usize = 32;
/// Polling goes on for this long after the last child that needs it, so that a run of short ones never has to wake
/// the keeper.
const LINGER: Duration = Duration::from_secs(1);
/// A change in use that is below both of these, in bytes and as one part in so many, is not worth a write.
const SLIGHT: (u64, u64) = (256 << 10, 64);

/// How a slot follows a process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tie {
    pub group: bool,
    /// The longest that the slot goes on starting.
    pub warm_up: Duration,
    /// The caller is about to wait for the process, so a short one need never be watched.
    pub awaited: bool,
}

struct Followed<Watch> {
    child: Child,
    /// Of its process. The rest of a group is polled, since a member can leave it without ending.
    watch: Option<Watch>,
    /// The process has ended, and only its group keeps the slot.
    has_ended: bool,
}

pub struct OwnSlots<H: Host> {
    host: H,
    table: SlotTable,
    followed: BTreeMap<SlotId, Followed<H::Watch>>,
    /// The slots whose process a helper is starting, each with the earliest `start` that the process can have.
    spawning: BTreeMap<SlotId, u64>,
    /// The hash of this process's command line, once a spawn has needed it.
    own_command: Option<u32>,
    last_tied: Option<SlotId>,
    last_tied_at: Option<Instant>,
    polls_until: Instant,
    pub peaks: Peaks,
}

impl<H: Host> OwnSlots<H> {
    pub fn new(host: H, table: SlotTable) -> Self {
        let (followed, spawning, last_tied, last_tied_at, polls_until, peaks) = Default::default();
        Self {
            host,
            table,
            followed,
            spawning,
            own_command: None,
            last_tied,
            last_tied_at,
            polls_until,
            peaks,
        }
    }

    pub fn table(&self) -> &SlotTable {
        &self.table
    }

    pub fn is_spawning(&self, id: SlotId) -> bool {
        self.spawning.contains_key(&id)
    }

    pub fn any_spawning(&self) -> bool {
        !self.spawning.is_empty()
    }

    /// The processes of the slots that have a `memory`.
    pub fn promised_roots(&self) -> impl Iterator<Item = Child> {
        self.table.iter().filter(|(_, slot)| slot.memory.is_some()).filter_map(|(_, slot)| slot.tied())
    }

    pub fn add_granted(&mut self, grant: Grant) -> SlotId {
        self.table.add(grant.into_slot())
    }

    /// Returns the slot's new weight.
    pub fn grow(&mut self, id: SlotId, grant: Grant) -> u32 {
        self.table.change(id, |slot| grant.add_to(slot));
        self.table.get(id).map_or(0, |slot| slot.weight)
    }

    /// Lowers a build's weight to `weight`, unless it is lower, and says how much it `wants`.
    pub fn shrink(&mut self, id: SlotId, weight: u32, wants: u32) {
        let share = Some(Share { wants: Some(wants) });
        if self.table.get(id).is_some_and(|slot| weight < slot.weight || slot.share != share) {
            self.table.change(id, |slot| {
                slot.share = share;
                slot.shrink_to(weight);
            });
        }
    }

    /// The one way to a slot without a grant. Its process runs already, so refusing it would only hide it.
    pub fn add_adopted(&mut self, slot: Slot, runs: bool, timers: &mut Timers) -> SlotId {
        let id =
            self.table.add(Slot { adopted: true, child: slot.tied(), program: None, spawn: None, ..slot });
        self.follow(id, runs, timers);
        id
    }

    /// Returns whether the slot was still held.
    pub fn release(&mut self, id: SlotId) -> bool {
        self.followed.remove(&id);
        self.spawning.remove(&id);
        self.table.remove(id).map(|slot| self.peaks.note_end(id, slot)).is_some()
    }

    /// Adds what the caller does not know, for a claim that is made now.
    pub fn describe_spawn(&mut self, spawn: Spawn) -> Spawn {
        let (host, pid) = (&self.host, self.host.identity().process.pid);
        let owner = *self.own_command.get_or_insert_with(|| host.command_line(pid).map_or(0, |it| it.whole));
        Spawn { after: host.start_now().unwrap_or(0), group: host.group_of(pid).unwrap_or(0), owner, ..spawn }
    }

    /// Until the slot is tied or released, closing the gate does not free it.
    pub fn begin_spawn(&mut self, id: SlotId) {
        let (Some(slot), now) = (self.table.get(id), self.host.start_now().unwrap_or(0)) else { return };
        self.spawning.insert(id, now);
        // A child is looked for soon after the published time, and an event loop may keep a spawn waiting for long.
        if slot.spawn.as_ref().is_some_and(|it| now.saturating_sub(it.after) > self.host.start_second() / 4) {
            self.table.change(id, |slot| slot.spawn.iter_mut().for_each(|spawn| spawn.after = now));
        }
    }

    /// For a spawn that was interrupted: the one of `children` that it most likely started.
    pub fn lost_child(&self, id: SlotId, children: &[u32]) -> Option<u32> {
        let (earliest, is_tied) =
            (*self.spawning.get(&id)?, |pid| self.followed.values().any(|it| it.child.pid == pid));
        let started = children.iter().filter_map(|pid| Some((self.host.inspect(*pid)?.start, *pid)));
        let new = started.filter(|(start, pid)| *start >= earliest && !is_tied(*pid));
        new.max_by_key(|(start, _)| *start).map(|(_, pid)| pid)
    }

    pub fn started(&mut self, id: SlotId) {
        if self.table.get(id).is_some_and(|slot| slot.starting.is_some()) {
            self.spawning.remove(&id);
            self.table.change(id, |slot| slot.starting = None);
        }
    }

    /// A process that has already ended releases the slot. In a pool that `is_quiet`, its end may be noticed late.
    /// Returns the line that would publish the change, if that needs no new version of the entry.
    pub fn tie(
        &mut self,
        id: SlotId,
        pid: u32,
        tie: Tie,
        is_quiet: bool,
        searches: &mut Searches,
        timers: &mut Timers,
    ) -> Result<Option<TieLine>, Error> {
        let Some(slot) = self.table.get(id) else { return Ok(None) };
        let earlier = slot.tied();
        if let Some(child) = earlier.filter(|child| child.pid != pid) {
            return Err(Error::AlreadyTied { first: child.pid, pid });
        }
        let (end_can_wait, now) = (self.end_can_wait(id, is_quiet), self.host.instant());
        let may_append = end_can_wait && self.may_append(id, tie, now);
        self.last_tied_at = Some(now);
        // A child that has ended has no start to read. Tying it with the earliest that it could have had leaves its release
        // to the next claim or poll, which saves a write.
        let earliest = self.spawning.get(&id).copied().filter(|_| may_append);
        let start = self.host.inspect(pid).map(|seen| seen.start).or(earliest);
        // A leader that has already ended may have left its group running.
        let group = tie.group.then(|| self.host.group_of(pid).unwrap_or(pid));
        if group.is_some() && group == self.host.group_of(self.host.identity().process.pid) {
            return Err(Error::OwnGroup(pid));
        }
        let new = Child { pid, start: start.unwrap_or(0), group };
        let child = earlier.map_or(new, |earlier| Child { group: group.or(earlier.group), ..earlier });
        child.followed_group().into_iter().for_each(|group| searches.forget(group));
        if start.is_none() && !group_runs(&self.host, child, searches) {
            // It was a run all the same, though too short to be measured.
            self.table.change(id, |slot| slot.child = Some(child));
            self.release(id);
            return Ok(None);
        }
        let warm_until = (!tie.warm_up.is_zero()).then(|| now + tie.warm_up);
        // A slot that is live has given up its place among the starting, which another may have by now.
        self.table.change(id, |slot| {
            (slot.child, slot.spawn, slot.starting) = (Some(child), None, slot.starting.and(warm_until))
        });
        self.spawning.remove(&id);
        self.last_tied = Some(id);
        self.follow(id, start.is_some() && !tie.awaited && !end_can_wait, timers);
        Ok(self.table.position(id).filter(|_| may_append).map(|slot| TieLine { slot, child }))
    }

    /// Before a claim, so that the end of the last child is published with the claim and needs no write of its own.
    pub fn release_last_if_reaped(&mut self) {
        if let Some(last) = self.last_tied.take().filter(|last| self.was_reaped(*last)) {
            self.release(last);
        }
    }

    /// Ties a slot to the gate's own process, which is about to `exec`, and to its group if it has one to `follow`.
    pub fn become_program(&mut self, id: SlotId, follow: Option<u32>, timers: &mut Timers) {
        let own = self.host.identity().process;
        let program = Child { pid: own.pid, start: own.start, group: follow };
        // A group can outlive the owner, so every reader must take it for a child.
        let child = follow.map(|_| program);
        self.table
            .change(id, |slot| (slot.program, slot.child, slot.starting) = (Some(program), child, None));
        self.table.get(id).inspect(|slot| self.peaks.note_tie(slot));
        self.followed.insert(id, Followed { child: program, watch: None, has_ended: false });
        timers.set(Timer::PollChildren, Instant(0));
    }

    /// Other pid namespaces count a `program` only while its helper holds the marker's lock, but they go on counting a
    /// `child`. In its own namespace the program remains a running owner.
    pub fn leave_program(&mut self, id: SlotId) {
        self.table.change(id, |slot| slot.child = slot.program.take());
    }

    /// Releases a tied slot if its process, or its whole group, has ended.
    pub fn release_ended(&mut self, id: SlotId, is_quiet: bool, searches: &mut Searches) {
        let Some(child) = self.table.get(id).and_then(Slot::tied) else { return };
        if self.end_can_wait(id, is_quiet) && self.was_reaped(id) {
            return;
        }
        let has_ended = self.host.was_reaped(child.pid) || self.host.find(child.process()).is_none();
        if has_ended && !group_runs(&self.host, child, searches) {
            self.release(id);
        }
    }

    /// Releases every slot whose process has ended. The program may know of an exit that the keeper has not seen yet.
    pub fn collect(&mut self, searches: &mut Searches) {
        self.collect_where(searches, |_| true);
    }

    /// After a search has found nothing.
    pub fn collect_after(&mut self, search: Search, searches: &mut Searches) {
        self.collect_where(searches, |it| search.is_about(it.child));
    }

    /// The keeper's share. `has_exit` says that some watched process has ended.
    pub fn tick(&mut self, has_exit: bool, searches: &mut Searches, timers: &mut Timers, now: Instant) {
        let polls = timers.expire(Timer::PollChildren, now);
        if polls {
            self.watch_children(now);
        }
        self.collect_where(searches, |it| has_exit || (polls && it.watch.is_none()));
        if now < self.polls_until || self.followed.values().any(|it| it.watch.is_none()) {
            timers.set_by(Timer::PollChildren, now + POLL);
        }
        let warm_ups = self.followed.keys().filter_map(|id| self.table.get(*id)?.starting);
        timers.set(Timer::EndWarmUp, warm_ups.fold(Instant::NEVER, Instant::min));
    }

    pub fn drop_watches(&mut self, timers: &mut Timers) {
        self.followed.values_mut().for_each(|it| it.watch = None);
        timers.set(Timer::PollChildren, Instant(0));
    }

    /// For a gate that closes: frees the slots that no process keeps.
    pub fn keep_only_children(&mut self) {
        let slots: Vec<_> =
            self.table.iter().map(|(id, slot)| (id, slot.tied().is_some(), slot.starting)).collect();
        for (id, is_tied, starting) in slots {
            if !is_tied && !self.is_spawning(id) {
                self.release(id);
            } else if is_tied && starting == Some(Instant::NEVER) {
                // Nobody is left to say that it has started.
                self.started(id);
            }
        }
        self.followed.values_mut().for_each(|it| it.watch = None);
    }

    pub fn note_uses(&mut self, uses: &Uses) {
        let differs = |was: Option<u64>, is: Option<u64>| {
            is.is_some_and(|is| was.is_none_or(|was| was.abs_diff(is) > SLIGHT.0.max(is / SLIGHT.1)))
        };
        let totals = uses.totals(|_| true);
        let changes = self.table.iter().filter_map(|(id, slot)| {
            let (promise, found) = (slot.memory.as_ref()?, totals.get(&slot.tied()?.process())?);
            let (used, peak) = (found.used(), found.peak().max(promise.peak));
            (differs(promise.used, used) || differs(promise.peak, peak)).then_some((id, used, peak))
        });
        for (id, used, peak) in changes.collect::<Vec<_>>() {
            self.table.set_use(id, used, peak);
            self.peaks.note(id, peak);
        }
    }

    /// After a sample.
    pub fn lower_mature_promises(&mut self, now: Instant) {
        let lower = self.table.iter().filter_map(|(id, slot)| Some((id, mature_promise(slot, now)?)));
        for (id, bytes) in lower.collect::<Vec<_>>() {
            self.table.change(id, |slot| slot.memory.iter_mut().for_each(|promise| promise.bytes = bytes));
        }
    }

    /// Releases the `wanted` slots whose process has ended, and ends the warm-ups that are over.
    fn collect_where(&mut self, searches: &mut Searches, wanted: impl Fn(&Followed<H::Watch>) -> bool) {
        if self.followed.is_empty() {
            return;
        }
        let (host, now) = (&self.host, self.host.instant());
        let (mut ended, mut warmed) = (Vec::new(), Vec::new());
        for (id, it) in &mut self.followed {
            warmed.extend(
                self.table.get(*id).and_then(|slot| slot.starting).filter(|until| *until <= now).map(|_| *id),
            );
            let runs = || host.is_running_child(it.child.pid) || host.find(it.child.process()).is_some();
            if wanted(it) && (it.has_ended || !runs()) {
                (it.has_ended, it.watch) = (true, None);
                ended.extend((!group_runs(host, it.child, searches)).then_some(*id));
            }
        }
        warmed.into_iter().for_each(|id| self.started(id));
        ended.into_iter().for_each(|id| _ = self.release(id));
    }

    /// Gives a watch to children that have none, as far as there are watches to give.
    fn watch_children(&mut self, now: Instant) {
        let watched = self.followed.values().filter(|it| it.watch.is_some()).count();
        let most = if now < self.polls_until { CHILD_WATCHES } else { MAX_SLOTS };
        let unwatched = self.followed.values_mut().filter(|it| it.watch.is_none() && !it.has_ended);
        for it in unwatched.take(most.saturating_sub(watched)) {
            let Some(watch) = self.host.watch_process(it.child.pid) else { return };
            // Checked after the watch is made, in case the pid has passed to a stranger.
            it.watch = self.host.find(it.child.process()).map(|_| watch);
        }
    }

    fn was_reaped(&self, id: SlotId) -> bool {
        self.followed
            .get(&id)
            .is_some_and(|it| it.child.group.is_none() && self.host.was_reaped(it.child.pid))
    }

    /// Whether a line in the entry can say all that a tie changes, and would save a write.
    fn may_append(&self, id: SlotId, tie: Tie, now: Instant) -> bool {
        // A promise is in the ledger of memory too, which other pools read without examining its owner.
        let is_simple = self.table.get(id).is_some_and(|slot| slot.spawn.is_some() && slot.memory.is_none());
        // The keeper writes a whole version at its next poll, so appending saves one only if spawns come faster than that.
        let is_in_run = self.last_tied_at.is_some_and(|last| now.since(last) < POLL);
        is_simple && is_in_run && self.is_spawning(id) && !tie.group && tie.warm_up.is_zero()
    }

    /// Whether the end of a slot's process may be left to the next write or poll.
    fn end_can_wait(&self, id: SlotId, is_quiet: bool) -> bool {
        is_quiet && self.table.get(id).is_some_and(|slot| slot.charge == Charge::Interactive)
    }

    /// Arranges for the keeper to see the end of a slot's process, and of its warm-up.
    fn follow(&mut self, id: SlotId, wants_watch: bool, timers: &mut Timers) {
        let Some((child, starting)) = self.table.get(id).and_then(|slot| Some((slot.tied()?, slot.starting)))
        else {
            return;
        };
        self.table.get(id).inspect(|slot| self.peaks.note_tie(slot));
        let may_watch = wants_watch && self.followed.len() < CHILD_WATCHES;
        let watch = may_watch.then(|| self.host.watch_process(child.pid)).flatten();
        timers.set_by(Timer::EndWarmUp, starting.unwrap_or(Instant::NEVER));
        if watch.is_none() {
            let now = self.host.instant();
            self.polls_until = now + LINGER;
            timers.set_by(Timer::PollChildren, now + POLL);
        }
        self.followed.insert(id, Followed { child, watch, has_ended: false });
    }
}

fn group_runs(host: &impl Host, child: Child, searches: &mut Searches) -> bool {
    child.followed_group().is_some_and(|group| searches.runs(host, Search::Group(group)))
}
