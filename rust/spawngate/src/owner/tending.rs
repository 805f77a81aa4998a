//! What the keeper does for a gate: refresh its entry, see its children end, and wake its waiters.

use std::time::Duration;

use spawngate_protocol::{Instant, Now, State, scope};
use spawngate_system::{Events, Host};

use super::schedule::{LOOK, POLL};
use super::state::Owner;

/// A keeper that is this late was stopped or stuck, and other gates may have begun to skip its waiters.
const LATE: Duration = Duration::from_millis(250);
/// Each watch is a descriptor.
const HOLDER_WATCHES: usize = 16;
/// About this many gates review a pool in each period of refresh, however many it has.
const REVIEWERS: usize = 16;

impl<H: Host> Owner<H> {
    /// When the keeper must come back, if nothing wakes it. `None` once the gate needs no more tending.
    pub fn tend(&mut self, events: Events) -> Option<Instant> {
        let now = self.host.now();
        if self.is_closed() {
            self.leave();
            return (!self.has_left()).then_some(now.instant + LOOK);
        }
        if events.watches_lost {
            self.schedule.stop_watching();
            self.remove_bell();
            self.slots.iter_mut().for_each(|(_, own)| own.watch = None);
        }
        let has_ended = self.tend_children(events, now.instant);
        if self.is_about_to_close() {
            return Some(now.instant);
        }
        let is_refreshed = self.refresh_if_due(now.instant);
        if self.queue.is_empty() {
            self.tend_without_waiters(now.instant);
        } else if has_ended
            || events.exit
            || events.change
            || self.schedule.look == Instant::NEVER
            || now.instant >= self.schedule.look
            || (is_refreshed && self.schedule.doze.is_none())
            || !self.may_doze_on(now.instant)
        {
            self.look(now);
        }
        if self.takes_readings() && self.schedule.take_reading(now.instant) {
            self.read_saved_in_background(now.instant);
            self.check_entry();
        }
        let sample = self.sample_processes(now.instant).unwrap_or(Instant::NEVER);
        let others = sample.min(self.tend_promises(now.instant)).min(self.tend_records(now.instant));
        self.schedule.promised = self.next_duty(now.instant).min(others);
        Some(self.schedule.promised)
    }

    /// One that dozes and holds nothing reads what is saved when it wakes.
    fn takes_readings(&self) -> bool {
        self.schedule.doze.is_none() || !self.slots.is_empty()
    }

    fn tend_without_waiters(&mut self, now: Instant) {
        self.schedule.stop_watching();
        if now.since(self.schedule.looked) > LOOK {
            self.remove_bell();
        } else {
            // Others may be waiting for the release of the slot that it has just been granted.
            self.membership.prepare();
        }
        if self.nesting.is_program { self.look_for_enclosed(now) } else { self.retry_lost_ledger(now) }
    }

    fn tend_children(&mut self, events: Events, now: Instant) -> bool {
        let polls = now >= self.schedule.poll;
        if polls {
            self.schedule.poll = now + POLL;
            self.watch_children(now);
        }
        let has_changed = self.collect_children(|own| events.exit || (polls && own.watch.is_none()));
        if has_changed {
            self.announce_ends();
        }
        has_changed
    }

    fn refresh_if_due(&mut self, now: Instant) -> bool {
        if now < self.schedule.refresh {
            return false;
        }
        self.schedule.refresh = now + self.settings.options.refresh;
        self.membership.keep_from_cleaners();
        self.memory.ledger.iter_mut().for_each(|ledger| ledger.membership.keep_from_cleaners());
        if self.membership.parked().is_some() {
            return false;
        }
        // If every gate read every other at each refresh, a thousand idle ones would keep a core busy.
        let peers = self.membership.reader.snapshot.peers.len();
        if peers <= REVIEWERS || self.host.nonce() as usize % peers < REVIEWERS {
            self.review();
            self.review_promises();
        } else {
            self.connect();
            self.settle_children();
            self.membership.reader.unpin();
        }
        self.membership.hold_marker();
        self.expire_promises();
        self.announce();
        true
    }

    /// For a gate that has no waiters, whose looks would do the same.
    fn retry_lost_ledger(&mut self, now: Instant) {
        let is_due = now >= self.schedule.look;
        if is_due && self.membership.fault().is_some() {
            self.connect();
        }
        if self.membership.fault().is_none() {
            self.schedule.look = Instant::NEVER;
        } else if is_due || self.schedule.look > now + LOOK {
            self.schedule.look = now + LOOK;
        }
    }

    fn look(&mut self, now: Now) {
        if self.look_once(now) {
            let due = self.schedule.look;
            let due = if self.look_once(now) { due.min(now.instant + POLL) } else { due };
            self.schedule.look = self.schedule.look.min(due);
        }
        if self.membership.parked().is_some() {
            self.membership.reader.unpin();
        }
    }

    /// Returns whether the gate may need another post than the one that it took.
    fn look_once(&mut self, now: Now) -> bool {
        let is_late = now.instant.since(self.schedule.look) > LATE;
        self.schedule.looked = now.instant;
        self.connect();
        self.rescan();
        let mut stand = self.take_post(now.instant);
        if stand.is_new {
            self.rescan();
            stand = self.take_post(now.instant);
        }
        self.follow_operator();
        // Dead holders are for the front to find. A command looks among them for a lender.
        if self.schedule.doze.is_none() || self.settings.options.is_command {
            self.probe_holders();
        }
        self.refresh_pressure_for_waiters(now.instant);
        self.look_for_freed_memory();
        let mut turns = self.take_turns(now);
        self.effects.wakers.append(&mut turns.wake);
        let has_moved = turns.changed || self.has_moved_nest();
        if self.renews_place(now.instant) || has_moved || (is_late && self.membership.parked().is_none()) {
            self.publish(None);
        }
        self.park_or_return(stand.post);
        if self.schedule.doze.is_some() {
            self.schedule.holder_watches.clear()
        } else {
            self.watch_holders()
        }

        let mut patience = self.patience(stand.post, now.instant);
        if (turns.is_behind && !turns.is_kept_for_memory) || turns.has_woken {
            // There is room, so whoever should take it may be hung.
            patience = patience.min(LOOK);
        }
        self.schedule.look = now.instant + patience;
        if self.schedule.doze.is_none() {
            let chance = turns.next_chance.map(|wait| now.instant + wait);
            self.schedule.look =
                self.unannounced_warm_ups(now.instant).chain(chance).fold(self.schedule.look, Instant::min);
        }
        has_moved || stand.is_new
    }

    /// When these end, their owners are in no state to say so.
    fn unannounced_warm_ups(&self, now: Instant) -> impl Iterator<Item = Instant> {
        let absent = self.membership.reader.snapshot.peers.iter().filter(|peer| peer.state != State::Running);
        absent
            .flat_map(|peer| peer.entry.slots())
            .filter_map(|slot| slot.starting)
            .filter(move |until| *until > now)
    }

    /// A holder that dies writes nothing, and nobody writes when the child of a dead or stopped one ends.
    fn watch_holders(&mut self) {
        let (scope, own_pid) = (scope(self.host.identity()), self.host.identity().process.pid);
        let mut pids = Vec::new();
        for peer in &self.membership.reader.snapshot.peers {
            if !peer.id.is_in(scope) || peer.entry.header.usage.in_use == 0 {
                continue;
            }
            if matches!(peer.state, State::Running | State::Stopped) {
                pids.push(peer.id.pid());
            }
            if peer.state != State::Running {
                let children = peer.entry.slots().iter().filter_map(|slot| slot.tied());
                pids.extend(children.map(|it| {
                    it.followed_group().and_then(|it| self.searches.last_member(it)).unwrap_or(it.pid)
                }));
            }
        }
        pids.retain(|pid| *pid != own_pid);
        pids.truncate(HOLDER_WATCHES);
        let watches = &mut self.schedule.holder_watches;
        watches.retain(|pid, _| pids.contains(pid));
        for pid in pids {
            if !watches.contains_key(&pid) {
                watches.extend(self.host.watch_process(pid).map(|watch| (pid, watch)));
            }
        }
    }

    fn next_duty(&self, now: Instant) -> Instant {
        let schedule = &self.schedule;
        let children = || self.slots.iter().map(|(_, own)| own).filter(|own| own.slot().tied().is_some());
        let polls = now < schedule.poll_until || children().any(|own| own.watch.is_none());
        let warm_ups = children().filter_map(|own| own.slot().starting);
        // A gate that looks every half second needs no wake-up of its own to read what is saved.
        let look_or_read = if schedule.look == Instant::NEVER { schedule.read_saved } else { schedule.look };
        let read = if self.takes_readings() { schedule.read_saved } else { Instant::NEVER };
        let check = schedule.doze.as_ref().map(|doze| doze.check.min(read));
        warm_ups
            .chain(polls.then_some(schedule.poll))
            .chain(check)
            .fold(schedule.refresh.min(look_or_read), Instant::min)
    }
}
