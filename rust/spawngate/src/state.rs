//! The top of what is under a gate's lock: the end of each call, the keeper's tick, and closing.

use std::time::Duration;

use spawngate_protocol::{Bucket, Health, Input, Inputs, Instant, Place};
use spawngate_system::{Directory, Events, Host};

use crate::all_pools::Findings;
use crate::effects::{Effects, Task};
use crate::learning::Learning;
use crate::lifecycle::Phase;
use crate::owner::Owner;
use crate::readings::SavedSettings;
use crate::settings::Settings;
use crate::stored::StateChange;
use crate::timers::{POLL_INTERVAL, Timer};
use crate::waiting::Waiting;

/// With more than this, the keeper is called to drop them.
const SPENT_PINS: usize = 256;
/// A keeper that is this late was stopped or stuck, and other gates may have begun to skip its waiters.
const LATE: Duration = Duration::from_millis(250);
/// About this many gates review a pool in each period of refresh, however many it has.
const REVIEWERS: usize = 16;

pub struct State<H: Host> {
    pub owner: Owner<H>,
    waiting: Waiting,
}

impl<H: Host> State<H> {
    pub fn new(host: H, settings: Settings, is_forked: bool) -> Self {
        Self { owner: Owner::new(host, settings, is_forked), waiting: Waiting::default() }
    }

    /// Called each time, just before the lock is let go.
    pub fn finish(&mut self) -> Effects {
        self.settle();
        let (local, ledgers) = (&mut self.owner.local, &mut self.owner.ledgers);
        let mut effects = std::mem::take(&mut local.effects);
        let has_many_pins =
            ledgers.each().into_iter().any(|it| it.reader_mut().spent_pins().len() > SPENT_PINS);
        effects.wakes_keeper |= local.timers.take_advance() || has_many_pins;
        effects.tasks.extend(local.searches.take_wanted().into_iter().map(Task::Search));
        effects
            .tasks
            .extend((ledgers.has_health(Health::Busy) && !effects.caller_retries).then_some(Task::Rejoin));
        effects.state_changes.retain(|_| local.settings.options.state_dir.is_some());
        effects.tasks.extend((!effects.state_changes.is_empty()).then_some(Task::StoreState));
        effects
    }

    /// Returns when the keeper must come back, if nothing wakes it. `None` once the gate has left its ledgers.
    pub fn tick(&mut self, events: Events) -> Option<Instant> {
        let now = self.owner.local.host.instant();
        // A check of the queue can change what the gate publishes, which calls for one more.
        for events in [events, Events::default()] {
            if !self.owner.local.lifecycle.is_closed() {
                self.run_timers(events, now);
            }
            self.settle();
            if self.owner.local.timers.get(Timer::CheckQueue) > now {
                break;
            }
        }
        match self.owner.local.lifecycle.phase() {
            Phase::Left => None,
            Phase::Closing => Some(now + POLL_INTERVAL),
            Phase::Open | Phase::Retiring => Some(self.owner.local.timers.promise()),
        }
    }

    /// For the keeper to drop, outside the lock.
    pub fn take_spent_pins(&mut self) -> Vec<<H::Directory as Directory>::Pin> {
        self.owner
            .ledgers
            .each()
            .into_iter()
            .flat_map(|it| std::mem::take(it.reader_mut().spent_pins()))
            .collect()
    }

    /// Returns the input that must be read first, if there is one.
    pub fn check_queue(&mut self, inputs: Inputs) -> Option<Input> {
        self.waiting.check(&mut self.owner, inputs)
    }

    pub fn note_pool_search(&mut self, found: Findings) {
        self.waiting.note_search(&mut self.owner, found);
    }

    /// After a file was busy.
    pub fn rejoin(&mut self) {
        if !self.is_leaving() {
            self.reconnect(Health::Busy);
        }
    }

    /// Frees the slots that no process is tied to. The entry stays for as long as the others, or a debt, do.
    pub fn close(&mut self) {
        let local = &mut self.owner.local;
        local.effects.wakes_keeper = true;
        if local.lifecycle.is_closed() {
            return;
        }
        local.slots.collect(&mut local.searches);
        local.slots.keep_only_children();
        if !local.waiters.is_empty() {
            local.effects.wakers.extend(local.waiters.clear());
            self.publish_and_wake();
        }
        self.stop_waiting();
        self.mark_clean();
        self.owner.local.lifecycle.advance_to(Phase::Closing);
    }

    /// The program is ending in good order, perhaps with no later chance to close the gate. It may still use it, so
    /// this takes nothing away: an idle gate removes its files, and joins again at its next call.
    pub fn wind_down(&mut self) {
        if self.owner.local.lifecycle.is_closed() {
            return;
        }
        self.mark_clean();
        self.owner.ledgers.pool.expire_ties();
        let local = &mut self.owner.local;
        local.lifecycle.wind_down();
        local.slots.collect(&mut local.searches);
        if local.is_idle() && !self.owes() {
            self.owner.reports.record_events(&mut self.owner.local, &mut self.owner.ledgers);
            self.owner.ledgers.each().into_iter().for_each(|ledger| _ = ledger.check_attached());
            self.owner.leave([false; 2]);
        }
    }

    /// Brings the ledgers, the logs and the timers into line with the gate's state.
    fn settle(&mut self) {
        if self.owner.local.lifecycle.phase() == Phase::Retiring && self.owner.local.is_idle() {
            self.close();
        }
        self.owner.local.note_losses(&mut self.owner.ledgers);
        self.owner.local.learn(false);
        if self.is_leaving() {
            self.leave();
        } else if !self.owner.local.effects.caller_retries {
            self.publish_and_wake();
        }
        let Owner { local, ledgers, reports, .. } = &mut self.owner;
        reports.finish(local, ledgers);
        local.learning.schedule(
            local.lifecycle.is_ending(),
            || local.host.instant(),
            &mut local.timers,
            &mut local.effects,
        );
        if local.lifecycle.is_closed() {
            return;
        }
        self.waiting.schedule(local, ledgers);
        let needs_memory_ledger =
            ledgers.memory.errors().error().is_some() && local.slots.table().promises() > 0;
        if (ledgers.pool.errors().error().is_some() || needs_memory_ledger)
            && !local.timers.is_set(Timer::Reconnect)
        {
            local.timers.set(Timer::Reconnect, local.host.instant() + POLL_INTERVAL);
        }
        if local.slots.table().promises() > 0 && local.slots.promised_roots().next().is_some() {
            local.timers.set_by(Timer::SampleMemory, local.next_sample());
        }
        // After a reboot, only a gate that sees the home can give the ledger its copies of the saved settings.
        let (pool, is_orca) = (&ledgers.pool, local.settings.options.orca);
        if pool.is_in_use()
            && pool.health() == Health::Usable
            && local.saved.take_may_need_copying()
            && !is_orca
        {
            let lags = local.saved.values().lags(pool.snapshot().saved_copy, pool.snapshot().pool_pause);
            if lags != (false, false) || local.saved.lost_copies().is_some() {
                local.effects.tasks.push(Task::CopySaved);
            } else if local.settings.location.mirror.is_some() && local.saved.values().has_any() {
                local.effects.tasks.push(Task::CheckMirrorCopy);
            }
        }
    }

    fn publish_and_wake(&mut self) {
        self.owner.publish();
        let local = &mut self.owner.local;
        local.sleep.wake_those_behind(&mut self.owner.ledgers.pool, Place::of(&local.waiters.front(None)));
    }

    fn run_timers(&mut self, events: Events, now: Instant) {
        if events.watches_lost {
            self.stop_waiting();
            self.owner.ledgers.pool.stop_listening();
            self.owner.local.slots.drop_watches(&mut self.owner.local.timers);
        }
        self.owner.ledgers.pool.expire_ties();
        let local = &mut self.owner.local;
        local.slots.tick(events.exit, &mut local.searches, &mut local.timers, now);
        if local.lifecycle.phase() == Phase::Retiring && local.is_idle() {
            return;
        }
        if self.owner.local.timers.expire(Timer::Reconnect, now) {
            self.reconnect(Health::Unusable);
        }
        if self.owner.local.timers.expire(Timer::Refresh, now) {
            self.refresh(now);
        }
        if self.owner.local.waiters.is_empty() {
            self.tick_idle(events, now)
        } else {
            self.tick_waiting(events, now)
        }
        if self.owner.local.timers.expire(Timer::ReadSaved, now) {
            self.read_saved(now);
        }
        if self.owner.local.timers.expire(Timer::SampleMemory, now) {
            self.sample_memory();
        }
        let Owner { local, reports, .. } = &mut self.owner;
        local.effects.tasks.extend(local.timers.expire(Timer::SearchPools, now).then_some(Task::SearchPools));
        local.guards.tick(now, &mut local.timers, &mut local.effects);
        Learning::tick(now, &mut local.timers, &mut local.effects);
        reports.recorder.tick(now, &mut local.timers, &mut local.effects);
    }

    fn tick_waiting(&mut self, events: Events, now: Instant) {
        if events.moved_up {
            let due = Waiting::check_after_moving_up(&self.owner, now);
            self.owner.local.timers.set_by(Timer::CheckQueue, due);
        }
        let Owner { local, ledgers, .. } = &mut self.owner;
        self.waiting.schedule(local, ledgers);
        for kind in local.waiters.kinds() {
            let reading = local.learning.is_old(kind, now).then(|| local.learning.reading(kind));
            local.effects.tasks.extend(reading.filter(|task| !local.effects.tasks.contains(task)));
        }
        let due = local.timers.get(Timer::CheckQueue);
        if due != Instant(0) && now.since(due) > LATE && !local.sleep.is_asleep() {
            ledgers.pool.expire();
        }
        local.timers.cancel(Timer::UpdateFifo);
        let is_due = local.timers.expire(Timer::CheckQueue, now) || events.exit || events.change;
        if is_due
            || (local.timers.expire(Timer::CheckPredecessor, now)
                && !Waiting::may_sleep_on(&mut self.owner, now))
        {
            self.owner.local.timers.cancel(Timer::CheckPredecessor);
            self.waiting.begin_check(&mut self.owner);
        }
    }

    fn tick_idle(&mut self, events: Events, now: Instant) {
        self.stop_waiting();
        let (local, pool) = (&mut self.owner.local, &mut self.owner.ledgers.pool);
        let is_due = local.timers.expire(Timer::UpdateFifo, now);
        local.timers.set_by(Timer::ReadSaved, SavedSettings::next_reading(now));
        if local.lifecycle.is_program() {
            // A request in a sandbox wakes the helper, to be told whether it runs inside the program.
            // A helper that has waited may still hear notices about the queue, so it ignores all until it is due to listen.
            let is_early = is_due || local.timers.is_set(Timer::UpdateFifo);
            let may_be_asked = pool.is_listening() && events.change && !is_early;
            if (is_due || events.watches_lost) && pool.check_attached() {
                pool.listen();
            }
            local.effects.tasks.extend(may_be_asked.then_some(Task::SearchPools));
            return;
        }
        local.timers.cancel(Timer::SearchPools);
        if is_due {
            pool.stop_listening();
        } else if pool.is_listening() {
            // The FIFO is kept for a while, so that a run of waits needs only one.
            local.timers.set_by(Timer::UpdateFifo, now + POLL_INTERVAL);
        }
        // Others may be waiting for the release of a slot that it has just been granted.
        if pool.snapshot().anyone_waits() {
            pool.prepare();
        }
    }

    fn stop_waiting(&mut self) {
        let local = &mut self.owner.local;
        local.sleep.reset();
        local.timers.cancel(Timer::CheckQueue);
        local.timers.cancel(Timer::CheckPredecessor);
        self.owner.ledgers.each().into_iter().for_each(|ledger| _ = ledger.watch(false));
    }

    /// Joins again each ledger that has this health.
    fn reconnect(&mut self, health: Health) {
        if self.owner.ledgers.memory.health() == health {
            self.owner.connect_memory();
        }
        if self.owner.ledgers.pool.health() == health {
            self.owner.connect();
            self.owner.local.timers.set(Timer::CheckQueue, Instant(0));
        }
    }

    fn refresh(&mut self, now: Instant) {
        let owner = &mut self.owner;
        owner.local.timers.set(Timer::Refresh, now + owner.local.settings.options.refresh);
        // If every gate read every other at each refresh, a thousand idle ones would keep a core busy.
        let peers = owner.ledgers.pool.snapshot().peers.len();
        let is_chosen = peers <= REVIEWERS || owner.local.host.nonce() as usize % peers < REVIEWERS;
        if is_chosen && !owner.local.sleep.is_far() {
            owner.review(|_| true);
            owner.ledgers.pool.tidy();
            if owner.ledgers.memory.is_in_use() {
                owner.connect_memory();
                owner.ledgers.memory.scan();
                let rules = owner.local.rules(&owner.ledgers.pool);
                owner.ledgers.memory.probe(&mut owner.local.searches, rules, |_| true);
            }
            owner.local.timers.set_by(
                Timer::CheckQueue,
                if owner.local.sleep.is_asleep() { Instant::NEVER } else { Instant(0) },
            );
        } else {
            owner.connect();
            owner.local.slots.collect(&mut owner.local.searches);
            owner.ledgers.pool.reader_mut().shrink();
        }
        for ledger in owner.ledgers.each().into_iter().filter(|ledger| ledger.is_in_use()) {
            ledger.keep_from_cleaners();
            ledger.expire();
        }
    }

    /// A holder may write nothing for a long time and must be counted all along, so it also checks its entries.
    fn read_saved(&mut self, now: Instant) {
        let (holds, owner) = (!self.owner.local.slots.table().is_empty(), &mut self.owner);
        // A gate that sleeps and holds nothing reads them when it wakes.
        if holds || !owner.local.sleep.is_asleep() {
            owner.local.timers.set(Timer::ReadSaved, SavedSettings::next_reading(now));
            owner.local.saved.extend(now);
            owner.local.effects.tasks.push(Task::ReadSaved);
        }
        if holds && owner.ledgers.pool.health() == Health::Usable {
            owner.connect();
            if owner.ledgers.pool.has_lost_entry() {
                owner.inquire(owner.local.host.now(), Inputs::default(), false).0.list();
            }
        }
        if owner.local.slots.table().promises() > 0 {
            owner.connect_memory();
            if owner.ledgers.memory.has_lost_entry() {
                owner.ledgers.memory.scan();
            }
        }
    }

    fn sample_memory(&mut self) {
        if self.owner.local.slots.promised_roots().next().is_none() {
            return self.owner.local.memory.restart_sampling();
        }
        self.owner.connect_memory();
        self.owner.local.effects.tasks.push(Task::SampleMemory);
    }

    fn mark_clean(&mut self) {
        let local = &mut self.owner.local;
        local.effects.state_changes.push(StateChange::MarkClean { is_forked: local.lifecycle.is_forked() });
        local.learning.hurry();
        self.owner.reports.recorder.hurry();
    }

    /// Readers count only the children of a gate that has closed, so it cannot leave while a spawn is under way.
    fn is_leaving(&self) -> bool {
        self.owner.local.lifecycle.is_closed() && !self.owner.local.slots.any_spawning()
    }

    /// The last step of closing. The keeper repeats it for as long as it fails.
    fn leave(&mut self) {
        if self.owner.local.lifecycle.phase() == Phase::Left {
            return;
        }
        self.owner.reports.record_events(&mut self.owner.local, &mut self.owner.ledgers);
        let (owes, Owner { local, ledgers, .. }) = (self.owes(), &mut self.owner);
        // Whoever started a command may remove its directory as soon as the program has ended.
        let [in_pool, in_memory] =
            ledgers.each().map(|ledger| ledger.check_attached() || !local.lifecycle.is_program());
        let (options, table) = (&local.settings.options, local.slots.table());
        // A plain entry cannot say that it is closed, so it may stay only where its pid is about to end.
        let outlasts = if options.orca {
            options.single_request && owes && table.is_empty()
        } else {
            owes || !table.is_empty()
        };
        let outlasts = [outlasts && in_pool, table.promises() > 0 && in_memory];
        if self.owner.leave(outlasts) {
            self.owner.local.lifecycle.advance_to(Phase::Left);
        }
    }

    fn owes(&self) -> bool {
        let (local, bucket) = (&self.owner.local, Bucket::of(&self.owner.terms().budget));
        local.spending.checkpoint.is_some_and(|it| !bucket.is_repaid(it, local.host.instant()))
    }
}
