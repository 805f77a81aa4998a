//! What a gate with waiters does whenever something may have changed: work out whose turn it is, and wake them.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Input, Inputs, Instant, Place, Pressure, State, Turns, Verdict};
use spawngate_system::{Host, Notice};

use crate::all_pools::{Findings, PoolSearch};
use crate::effects::Task;
use crate::ledger::Ledgers;
use crate::local::{Local, Terms};
use crate::occupancy::Occupancy;
use crate::owner::Owner;
use crate::readings::SavedSettings;
use crate::timers::{POLL_INTERVAL, Timer};

/// Memory comes free with no event.
const MEMORY_POLL: Duration = Duration::from_millis(250);
/// Watching costs a listing for each change. Whoever releases a slot wakes the gate whose turn it is, so a sleeper that has
/// moved up waits this long to be woken before it begins to watch. In a fast queue nobody then watches.
const WATCH_AFTER: Duration = Duration::from_millis(5);
/// A sleeper that is far down the queue drops the entries that it has read, if the pool has more gates than this.
const REMEMBERED: usize = 64;
/// A request has waited this long before all pools are searched for it. A deadlock takes three searches to be refused.
const SEARCH_AFTER: Duration = Duration::from_secs(1);
/// A search that has found a deadlock is repeated after this long.
const CONFIRM_AFTER: Duration = Duration::from_millis(500);
/// A search that finds nothing of note is repeated after this many times as long as the last.
const SEARCH_BACKOFF: u32 = 16;

/// All of a gate's own state that can give a waiter its turn.
type Signature = ([u64; 2], Terms, bool);

/// The checks of the queue, and the searches through all pools, for one run of waiting.
#[derive(Default)]
pub struct Waiting {
    /// As the last check found it.
    checked: Option<Signature>,
    /// A check has been handed to another thread, for its slow readings.
    is_handed_over: bool,
    /// Something has happened since that check began.
    is_overtaken: bool,
    search_pause: Duration,
}

impl Waiting {
    /// At the end of each call.
    pub fn schedule<H: Host>(&mut self, local: &mut Local<H>, ledgers: &Ledgers<H>) {
        if local.waiters.is_empty() {
            (self.checked, self.search_pause) = (None, Duration::ZERO);
        } else if !self.is_handed_over && self.checked != Some(signature(local, ledgers)) {
            local.timers.set(Timer::CheckQueue, Instant(0));
        }
    }

    /// The keeper's share. It makes the check itself unless that takes a slow reading.
    pub fn begin_check<H: Host>(&mut self, owner: &mut Owner<H>) {
        if self.is_handed_over {
            self.is_overtaken = true;
        } else if self.check(owner, Inputs::default()).is_some() {
            self.is_handed_over = true;
            owner.local.effects.tasks.push(Task::CheckQueue);
        }
    }

    /// Returns the input that must be read first, if there is one.
    pub fn check<H: Host>(&mut self, owner: &mut Owner<H>, inputs: Inputs) -> Option<Input> {
        if let Some(place) = Place::of(&owner.local.waiters.front(None)) {
            if place.wants_memory() && !inputs.has(Input::Limits) {
                return Some(Input::Limits);
            }
            let turns = self.find_turns(owner, place, inputs);
            if turns.needs.is_some() {
                return turns.needs;
            }
            self.act_on(owner, turns, inputs);
        }
        self.is_handed_over = false;
        if std::mem::take(&mut self.is_overtaken) {
            owner.local.timers.set(Timer::CheckQueue, Instant(0));
        }
        None
    }

    /// When a gate that has moved up must check the queue. It may put that off only if a release would wake it, and no
    /// gate wakes it when a token is due or memory comes free.
    pub fn check_after_moving_up<H: Host>(Owner { local, ledgers, .. }: &Owner<H>, now: Instant) -> Instant {
        let is_woken_by_release = !local.waiters.has_automatic()
            && Place::of(&local.waiters.front(None)).is_some_and(|place| !place.wants_memory())
            && !ledgers.pool.snapshot().has_older_owner();
        if is_woken_by_release { now + WATCH_AFTER } else { now }
    }

    /// Whether a sleeper may sleep on. It also keeps up with what only its own gate can see.
    pub fn may_sleep_on<H: Host>(owner: &mut Owner<H>, now: Instant) -> bool {
        let (local, pool) = (&mut owner.local, &mut owner.ledgers.pool);
        local.timers.set(
            Timer::CheckPredecessor,
            local.sleep.predecessor_interval().map_or(Instant::NEVER, |it| now + it),
        );
        refresh_own_state(local, now);
        if pool.has_lost_fifo() {
            pool.stop_listening();
        }
        local.sleep.predecessor_runs() && pool.check_attached() && pool.is_listening()
    }

    pub fn plan_search<H: Host>(owner: &Owner<H>) -> PoolSearch {
        let local = &owner.local;
        PoolSearch {
            settings: local.settings.clone(),
            stem: owner.ledgers.stem().into(),
            program: local.slots.table().iter().find_map(|(_, slot)| slot.program),
            seeks_cycles: !local.waiters.is_empty() && guards_nested_waiters(local, &owner.ledgers),
        }
    }

    pub fn note_search<H: Host>(&mut self, owner: &mut Owner<H>, found: Findings) {
        let (now, local) = (owner.local.host.instant(), &mut owner.local);
        for youngest in found.cycles.iter().filter_map(|cycle| cycle.first()) {
            if youngest.stem != owner.ledgers.stem() {
                owner.ledgers.pool.notify(&youngest.stem, Notice::Urgent);
            }
        }
        if found.nesting != *local.surroundings.nesting() && !local.waiters.is_empty() {
            local.timers.set(Timer::CheckQueue, Instant(0));
        }
        // A gate that was asked answers at once, if it has anything to say.
        let (has_asked, last_pause) = (found.has_asked, self.search_pause.max(SEARCH_AFTER));
        self.search_pause = last_pause.saturating_mul(if has_asked { 2 } else { SEARCH_BACKOFF });
        // A sandbox that has been found inside a program may yet be detached from it.
        let has_enclosed = !found.encloses.is_empty();
        let pause = match local.surroundings.note_findings(found, owner.ledgers.stem()) {
            true => Some(CONFIRM_AFTER),
            false if has_enclosed => Some(SEARCH_AFTER),
            false if local.waiters.is_empty() => None,
            false => Some(if has_asked { last_pause / 2 } else { self.search_pause }),
        };
        pause.into_iter().for_each(|pause| local.timers.set(Timer::SearchPools, now + pause));
        local
            .effects
            .wakers
            .extend(local.surroundings.deadlocked().and_then(|rank| local.waiters.waker_at(rank, now)));
    }

    fn find_turns<H: Host>(&mut self, owner: &mut Owner<H>, place: Place, inputs: Inputs) -> Turns {
        let now = owner.local.host.now();
        owner.connect();
        let is_nested = guards_nested_waiters(&owner.local, &owner.ledgers);
        let (mut inquiry, _) = owner.inquire(now, inputs, is_nested);
        inquiry.list();
        // A sleeper whose turn has come is about to leave the queue, so it need not begin to watch.
        let may_leave = inquiry.local.sleep.is_asleep() && !inquiry.local.waiters.needs_polling();
        if let Some(turns) = may_leave.then(|| inquiry.turns_if_all_go()).flatten() {
            self.checked = Some(signature(inquiry.local, inquiry.ledgers));
            return turns;
        }
        // A gate listens first and then lists, so either it sees a change or it is woken by it.
        for _ in 0..3 {
            let (sleep, Ledgers { pool, memory, .. }) = (&mut inquiry.local.sleep, &mut *inquiry.ledgers);
            let is_new = [
                sleep.choose(pool, place),
                pool.watch(sleep.watches_ledgers()),
                inputs.has(Input::Limits) && memory.watch(sleep.watches_ledgers()),
            ];
            if !is_new.contains(&true) {
                break;
            }
            inquiry.list();
        }
        self.checked = Some(signature(inquiry.local, inquiry.ledgers));
        refresh_own_state(inquiry.local, now.instant);
        inquiry.local.waiters.mark_stuck(now.instant);
        inquiry.turns()
    }

    fn act_on<H: Host>(&mut self, owner: &mut Owner<H>, turns: Turns, inputs: Inputs) {
        note_causes(owner, &turns, inputs);
        let (local, ledgers) = (&mut owner.local, &mut owner.ledgers);
        let now = local.host.instant();
        for turn in &turns.own {
            local.effects.wakers.extend(local.waiters.note_turn(
                turn.id,
                turn.verdict,
                turn.lacks_memory,
                now,
            ));
        }
        local.sleep.watch_processes(&ledgers.pool, &local.searches);
        let mut next = now + local.sleep.interval();
        if local.waiters.needs_polling() {
            next = next.min(now + POLL_INTERVAL);
        }
        let goes = turns.own.iter().any(|own| own.verdict.is_go());
        if goes || !local.sleep.is_asleep() {
            ledgers.pool.wake_due(&turns);
        }
        if !local.sleep.is_asleep() {
            let chances = turns.next_token.into_iter().chain(turns.is_memory_short.then_some(MEMORY_POLL));
            next = chances
                .map(|wait| now + wait)
                .chain(unannounced_warm_ups(ledgers, now))
                .fold(next, Instant::min);
            // A gate that has slept has not kept up with what an operator has saved.
            let is_behind =
                local.saved.take_hint(ledgers.pool.snapshot().saved_copy) || local.saved.is_old(now);
            local
                .timers
                .set_by(Timer::ReadSaved, if is_behind { now } else { SavedSettings::next_reading(now) });
        }
        if inputs.has(Input::Limits) {
            local.sleep.set_queued_for_memory(turns.queued_for_memory);
        } else {
            // Only now is it certain that the check needs no limits. Removing a watch is an event too, so removing and
            // adding it in each check would start the next.
            ledgers.memory.watch(false);
            local.sleep.set_queued_for_memory(Vec::new());
        }
        local.timers.set(Timer::CheckQueue, next);
        local.timers.set(
            Timer::CheckPredecessor,
            local.sleep.predecessor_interval().map_or(Instant::NEVER, |it| now + it),
        );
        if self.search_pause.is_zero() || guards_nested_waiters(local, ledgers) {
            self.search_pause = self.search_pause.max(SEARCH_AFTER);
            local.timers.set_by(Timer::SearchPools, now + SEARCH_AFTER);
        }
        if local.sleep.is_far() && !goes && ledgers.pool.snapshot().peers.len() > REMEMBERED {
            ledgers.each().into_iter().for_each(|ledger| ledger.reader_mut().shrink());
        }
    }
}

/// For the log.
fn note_causes<H: Host>(Owner { local, ledgers, reports, .. }: &mut Owner<H>, turns: &Turns, inputs: Inputs) {
    reports.wait_causes.note_place(local.sleep.ahead());
    if !reports.wait_causes.is_time_to_note(local.host.instant()) {
        return;
    }
    let mut by_reason = FxHashMap::default();
    for turn in &turns.own {
        let Verdict::Wait(reason) = turn.verdict else { continue };
        let occupancy = by_reason.entry(reason.name()).or_insert_with(|| {
            let view = local.view(ledgers, local.host.now(), inputs, inputs.has(Input::Limits));
            Arc::new(Occupancy::of(&view, Some(reason)))
        });
        // A command that is killed is logged from its entry. One that is far down the queue must stay cheap.
        if reports.note_wait(local, turn.id, reason, occupancy) && !local.sleep.is_far() {
            ledgers.pool.expire();
        }
    }
}

fn signature<H: Host>(local: &Local<H>, ledgers: &Ledgers<H>) -> Signature {
    let versions = [local.slots.table().version(), local.waiters.version()];
    (versions, local.terms(&ledgers.pool), local.guards.pressure() == Pressure::Critical)
}

/// Whether its own waiters run inside a slot, or it watches for gates whose waiters do.
fn guards_nested_waiters<H: Host>(local: &Local<H>, ledgers: &Ledgers<H>) -> bool {
    let mut others = ledgers.pool.snapshot().members().filter(|_| !local.sleep.is_asleep());
    !local.surroundings.nesting().inside.is_empty()
        || others.any(|member| !member.entry.header.inside.is_empty())
}

/// Allowances refill with time. And while automatic work waits, the pressure is kept fresh.
fn refresh_own_state<H: Host>(local: &mut Local<H>, now: Instant) {
    local.waiters.recharge(|options| options.charge(&local.allowances, now));
    let source = local.settings.options.pressure;
    if local.waiters.has_automatic() && local.guards.needs_signals(source, now) {
        local.effects.tasks.push(Task::ReadSignals);
    } else if local.guards.needs_telling(source, now) {
        // The program's callable could block the keeper, so a waiter is woken to call it.
        local.effects.wakers.extend(local.waiters.choose_pressure_reader());
    }
}

/// When these end, their owners are in no state to say so.
fn unannounced_warm_ups<H: Host>(ledgers: &Ledgers<H>, now: Instant) -> impl Iterator<Item = Instant> {
    let absent = ledgers.pool.snapshot().members().filter(|member| member.state != State::Running);
    absent
        .flat_map(|member| member.entry.slots())
        .filter_map(|slot| slot.starting)
        .filter(move |until| *until > now)
}
