//! The calls on a gate that take more than one of its parts, other than requests.

use std::time::Duration;

use spawngate_protocol::{
    BuildNotes, Charge, Child, CommandNotes, Entry, Instant, MAX_NESTING, MAX_SLOTS, Mode, NOTABLE_RUN,
    Pause, Slot, SlotName, Trip, run_of, scope,
};
use spawngate_system::Host;

use crate::effects::Task;
use crate::error::Error;
use crate::local::Local;
use crate::owner::Owner;
use crate::searches::{Finding, Search};
use crate::slots::{Peak, SlotId, Tie};
use crate::status::{Status, StatusSource};
use crate::stored::StateChange;
use crate::timers::Timer;

/// A program that ends sooner has started no sandbox that could ask about it, and need not pay for a FIFO.
const LISTEN_AFTER: Duration = Duration::from_millis(50);

/// `None` once it is released. Closing the gate releases all but those that are being spawned.
pub fn slot<H: Host>(owner: &Owner<H>, id: SlotId) -> Option<&Slot> {
    owner
        .local
        .slots
        .table()
        .get(id)
        .filter(|_| !owner.local.lifecycle.is_closed() || owner.local.slots.is_spawning(id))
}

pub fn details<H: Host>(owner: &mut Owner<H>, id: SlotId) -> Option<(Vec<String>, Option<Peak>)> {
    let slot = slot(owner, id)?;
    let (items, so_far) = (slot.item_names(), slot.memory.as_ref().map(|promise| promise.peak));
    Some((items, so_far.map(|so_far| owner.local.slots.peaks.share(id, so_far))))
}

pub fn tie<H: Host>(owner: &mut Owner<H>, id: SlotId, pid: u32, tie: Tie) -> Result<(), Error> {
    let (is_quiet, local) = (owner.local.is_quiet(&owner.ledgers.pool), &mut owner.local);
    let before = local.slots.table().version();
    refresh_when_notable(local);
    let line = local.slots.tie(id, pid, tie, is_quiet, &mut local.searches, &mut local.timers)?;
    if let Some(line) = line.filter(|_| !owner.ledgers.pool.snapshot().has_older_owner()) {
        owner.append_tie(line, before);
    }
    Ok(())
}

pub fn release_ended<H: Host>(owner: &mut Owner<H>, id: SlotId) {
    let (is_quiet, local) = (owner.local.is_quiet(&owner.ledgers.pool), &mut owner.local);
    local.slots.release_ended(id, is_quiet, &mut local.searches);
}

/// Before a command's request. The log then gets a record of its run.
pub fn begin_command<H: Host>(owner: &mut Owner<H>, made: Instant, jobs: Option<u32>) {
    let (local, build) = (&mut owner.local, jobs.map(|wanted| BuildNotes { wanted, ..Default::default() }));
    (local.command, local.slots.peaks.is_of_command) =
        (Some(CommandNotes { made, build, ..Default::default() }), true);
}

/// A command that is killed is logged from its entry, which must therefore show that it has lasted long enough.
fn refresh_when_notable<H: Host>(local: &mut Local<H>) {
    let notable = local.command.as_ref().map(|notes| notes.made + NOTABLE_RUN);
    notable.filter(|it| *it > local.host.instant()).inspect(|it| local.timers.set_by(Timer::Refresh, *it));
}

pub fn shrink<H: Host>(owner: &mut Owner<H>, id: SlotId, jobs: u32, wants: u32) {
    let local = &mut owner.local;
    let notes = local.command.as_mut().and_then(|it| it.build.as_mut());
    if let Some((notes, slot)) = notes.zip(local.slots.table().get(id)) {
        notes.note_share(slot, local.host.instant());
    }
    local.slots.shrink(id, jobs, wants);
}

/// A forked helper goes on keeping the gate, which closes when the slot ends.
pub fn become_program<H: Host>(owner: &mut Owner<H>, id: SlotId, follow: Option<u32>) {
    let local = &mut owner.local;
    local.slots.become_program(id, follow, &mut local.timers);
    local.lifecycle.become_program();
    // The helper has no stream to report on, so a command stores the first version of a new kind's run itself.
    let kind = local.slots.table().get(id).and_then(|slot| slot.learned.as_ref());
    local.learn(kind.is_some_and(|it| local.learning.estimate(&it.kind).is_new()));
    local.guards.stop_sampling();
    refresh_when_notable(local);
    local.timers.cancel(Timer::SearchPools);
    local.timers.set(Timer::UpdateFifo, local.host.instant() + LISTEN_AFTER);
    owner.publish();
    owner.ledgers.each().into_iter().for_each(|ledger| ledger.share_marker());
}

/// For a command whose `exec` has failed.
pub fn void_run<H: Host>(owner: &mut Owner<H>, id: SlotId) {
    let local = &mut owner.local;
    let run = local.slots.table().get(id).and_then(|slot| run_of(slot, true, 0, local.host.instant()));
    run.into_iter().for_each(|run| _ = local.learning.note_run(&run.voided(), true));
}

/// The name of one of the gate's slots, as if it were tied to this process, and then those of the slots around it.
pub fn slots_around<H: Host>(owner: &Owner<H>, id: SlotId) -> Vec<SlotName> {
    let (local, process) = (&owner.local, owner.local.host.identity().process);
    let own =
        slot(owner, id).map(|slot| SlotName { pid: process.pid, start: process.start, since: slot.since });
    let (found, named) = (local.surroundings.nesting(), &local.settings.slots_around);
    let unnamed = found.inside.iter().chain(&found.detached).filter(|name| !named.contains(name));
    own.into_iter().chain(named.iter().chain(unnamed).copied()).take(MAX_NESTING).collect()
}

/// The weight of the innermost slot of the pool that the gate was last found to run inside.
pub fn lender_weight<H: Host>(owner: &Owner<H>) -> Option<u32> {
    let nesting = owner.local.surroundings.nesting();
    let is_around = |slot: &&Slot| {
        slot.name().is_some_and(|it| nesting.inside.contains(&it) || nesting.detached.contains(&it))
    };
    let slots = owner.ledgers.pool.snapshot().members().flat_map(|member| member.entry.slots());
    slots.filter(is_around).max_by_key(|slot| slot.since).map(|slot| slot.weight)
}

/// Counts a process that already runs. `None` if it has ended.
pub fn adopt<H: Host>(owner: &mut Owner<H>, pid: u32) -> Result<Option<SlotId>, Error> {
    owner.while_open()?;
    let (start, scope) =
        (owner.local.host.inspect(pid).map(|seen| seen.start), scope(owner.local.host.identity()));
    // The pid of a group's leader still names the group once the leader has ended.
    let is_it = |slot: &Slot| {
        slot.tied().is_some_and(|child| {
            child.pid == pid && start.map_or(child.group.is_some(), |start| child.process().may_be(start))
        })
    };
    let table = owner.local.slots.table();
    if let Some((id, _)) = table.iter().find(|(_, slot)| is_it(slot)) {
        return Ok(Some(id));
    }
    if table.entry().slots().len() >= MAX_SLOTS {
        return Err(Error::TooManySlots(pid));
    }
    owner.connect();
    owner.ledgers.pool.scan();
    owner.probe_pool(|peer| peer.takes_something());
    let (local, members) =
        (&mut owner.local, owner.ledgers.pool.snapshot().members().filter(|it| it.id.is_in(scope)));
    let counted = members.flat_map(|member| member.entry.slots()).find(|slot| is_it(slot)).cloned();
    let uncounted = start.map(|start| Slot {
        child: Some(Child { pid, start, group: None }),
        starting: None,
        ..Slot::starting(local.host.instant(), 1, Charge::Interactive, None)
    });
    Ok(counted.or(uncounted).map(|slot| {
        // A promise is published with the cgroups above its gate.
        local.effects.tasks.extend(slot.memory.is_some().then_some(Task::ReadLimits));
        local.slots.add_adopted(slot, start.is_some(), &mut local.timers)
    }))
}

pub fn note_search<H: Host>(owner: &mut Owner<H>, search: Search, found: Finding) {
    let (local, has_keeper) = (&mut owner.local, matches!(found, Finding::Keeper(Some(_))));
    if !local.searches.note(search, found, local.host.instant()) || local.lifecycle.is_closed() {
        return;
    }
    if !local.waiters.is_empty() {
        local.timers.set(Timer::CheckQueue, Instant(0));
    }
    if !has_keeper {
        local.slots.collect_after(search, &mut local.searches);
        if owner.ledgers.pool.check_attached() {
            owner.probe_pool(|peer| peer.entry.slots().iter().any(|slot| search.is_about_slot(slot)));
        }
    }
}

/// Only a resume that comes after a pause may lift it, so the saved settings must have been read just before.
pub fn pause<H: Host>(owner: &mut Owner<H>, reason: &str) -> Result<(), Error> {
    owner.while_open()?;
    owner.review(|peer| !peer.file.is_ticket());
    let (after_resume, local) = (owner.terms().pool_pause.resumed, &mut owner.local);
    if local.guards.pause().is_none() {
        let pause = Pause { reason: reason.into(), since_unix_ms: local.host.unix_ms(), after_resume };
        local.effects.state_changes.push(StateChange::KeepPause(pause.clone()));
        local.guards.begin_pause(pause, &local.settings.options, &mut local.effects);
    }
    Ok(())
}

/// As for a pause, the saved settings must have been read just before.
pub fn trip<H: Host>(owner: &mut Owner<H>, trip: &Trip) {
    if owner.while_open().is_err() {
        return;
    }
    owner.review(|_| false);
    let (resumed, local) = (owner.terms().pool_pause.resumed, &mut owner.local);
    let reason = local.guards.trip(trip, resumed, local.slots.table().entry().slots(), &mut local.effects);
    if local.settings.options.mode == Mode::Enforce {
        // The gate is open.
        let _ = pause(owner, &reason);
    }
}

/// `None` once the gate is closed. The saved settings should have been read just before.
pub fn status<H: Host>(owner: &mut Owner<H>) -> Option<Status> {
    owner.while_open().ok()?;
    owner.review(|_| true);
    owner.ledgers.pool.tidy();
    owner.publish();
    Some(describe(owner))
}

/// A status that opens no ticket, and how many requests stand before the gate's first.
pub fn standing<H: Host>(owner: &mut Owner<H>) -> (Status, u32) {
    owner.review(|peer| !peer.file.is_ticket());
    let first = owner.local.waiters.front(None).first().map(|waiter| waiter.rank());
    let waiters = owner.ledgers.pool.snapshot().members().flat_map(|member| &member.entry.header.waiters);
    let (ahead, status) = (waiters.filter(|it| Some(it.rank()) < first).count() as u32, describe(owner));
    if owner.local.sleep.is_far() {
        owner.ledgers.pool.reader_mut().shrink();
    }
    (status, ahead)
}

fn describe<H: Host>(owner: &Owner<H>) -> Status {
    let (local, pool, terms) = (&owner.local, &owner.ledgers.pool, owner.terms());
    let (draft, now) = (local.draft(&owner.ledgers, None), local.host.now());
    let mut own = Entry { header: draft.pool_header(None), ..draft.slots.entry().clone() };
    let _ = draft.remarks().write(&mut own.remarks);
    let mut members = local.members(pool);
    members[0].entry = &own;
    let source = StatusSource {
        pool: &local.settings.options.pool,
        location: &local.settings.location,
        members,
        scope: scope(local.host.identity()),
        limit: terms.limit,
        has_saved_limit: terms.overrides.limit.is_some(),
        budget: terms.budget,
        owed: pool.snapshot().debts().owed(&terms.budget, local.spending.checkpoint, now),
        pool_pause: terms.pool_pause,
        error: pool.errors().error(),
        problems: owner.reports.diagnostics(local, &owner.ledgers),
        ignored: &local.settings.ignored,
        now,
    };
    with_own_state(owner, source.describe())
}

pub fn with_own_state<H: Host>(owner: &Owner<H>, status: Status) -> Status {
    let (paused, pressure) = (Some(owner.terms().paused.is_some()), Some(owner.local.guards.pressure()));
    Status { paused, pressure, counters: Some(owner.reports.counters().clone()), ..status }
}
