//! A gate's own side: its parts, and what follows from them and from its ledgers without asking the machine.

use spawngate_protocol::{
    Allowances, Bounds, Budget, BuildNotes, CommandNotes, Conditions, Header, Input, Inputs, Instant, Member,
    Mode, NO_CAP, Now, Overrides, OwnWaiters, OwnerId, Paused, PoolPause, Pressure, Rank, RequestId,
    Requester, Run, Spending, State, Unsaved, View, overlap, run_of, scope,
};
use spawngate_system::Host;

use crate::effects::Effects;
use crate::guards::Guards;
use crate::learning::Learning;
use crate::ledger::{Draft, Ledger, Ledgers, Rules};
use crate::lifecycle::{Lifecycle, Phase};
use crate::readings::{MemoryReadings, SavedSettings, Surroundings};
use crate::recovery::{Recovery, Stake};
use crate::searches::Searches;
use crate::settings::{DEFAULT_LIMIT, Settings};
use crate::sleep::Sleep;
use crate::slots::{OwnSlots, SlotTable};
use crate::stored::RunFile;
use crate::timers::{Timer, Timers};

/// Of a process that is deeper than this, the outermost cgroups are left out.
const MOST_CGROUPS: usize = 64;

/// Each part keeps its own fields private, and calls no other.
pub struct Local<H: Host> {
    pub host: H,
    pub settings: Settings,
    pub lifecycle: Lifecycle,
    pub slots: OwnSlots<H>,
    pub searches: Searches,
    pub waiters: OwnWaiters,
    pub sleep: Sleep<H>,
    pub allowances: Allowances,
    pub spending: Spending,
    pub guards: Guards,
    pub saved: SavedSettings,
    pub memory: MemoryReadings,
    pub learning: Learning,
    pub surroundings: Surroundings,
    pub recovery: Recovery,
    /// Present from the request of a command on.
    pub command: Option<CommandNotes>,
    pub timers: Timers,
    pub effects: Effects,
}

/// The cap, the budget and the pause that are in force.
#[derive(Clone, Copy, PartialEq)]
pub struct Terms {
    pub limit: u32,
    /// Nobody has set a cap, so the gate takes that of the pool's other gates.
    pub follows_limit: bool,
    pub budget: Budget,
    pub overrides: Overrides,
    pub pool_pause: PoolPause,
    pub paused: Option<Paused>,
}

impl<H: Host> Local<H> {
    pub fn new(host: H, settings: Settings, is_forked: bool) -> Self {
        let (options, now, mut timers) = (&settings.options, host.instant(), Timers::default());
        timers.set(Timer::Refresh, now + options.refresh);
        timers.set(Timer::ReadSaved, SavedSettings::next_reading(now));
        Self {
            lifecycle: Lifecycle::new(is_forked),
            slots: OwnSlots::new(host.clone(), SlotTable::new(&options.name, &options.pool)),
            searches: Searches::default(),
            waiters: OwnWaiters::new(options.order),
            sleep: Sleep::new(host.clone()),
            allowances: Allowances::default(),
            spending: Spending::default(),
            guards: Guards::default(),
            saved: SavedSettings::default(),
            memory: MemoryReadings::new(settings.memory_floor),
            learning: Learning::default(),
            surroundings: Surroundings::default(),
            recovery: Recovery::default(),
            command: None,
            timers,
            effects: Effects::default(),
            host,
            settings,
        }
    }

    pub fn build_notes(&mut self) -> Option<&mut BuildNotes> {
        self.command.as_mut()?.build.as_mut()
    }

    pub fn is_idle(&self) -> bool {
        self.slots.table().is_empty() && self.waiters.is_empty()
    }

    pub fn terms(&self, pool: &Ledger<H>) -> Terms {
        let (snapshot, options, saved) = (pool.snapshot(), &self.settings.options, self.saved.values());
        let (overrides, pool_pause) =
            (saved.in_force(snapshot.saved_copy, &self.settings), saved.pause.max(snapshot.pool_pause));
        let cap = self.settings.cap(overrides.limit);
        let of_gate = self.guards.pause().as_ref().map(|_| Paused::Gate);
        let default = if options.is_build { NO_CAP } else { DEFAULT_LIMIT };
        let followed = match cap {
            _ if !options.follows_pool => None,
            None => snapshot.lowest_limit(),
            // Another gate's shorter list is no reason to leave items of this one unused.
            Some(cap) if Some(cap) == options.item_count() => {
                snapshot.lowest_set_limit().filter(|it| *it < cap)
            }
            Some(_) => None,
        };
        Terms {
            limit: followed.or(cap).unwrap_or(default),
            follows_limit: options.follows_pool && (cap.is_none() || followed.is_some()),
            budget: overrides
                .budget
                .over(snapshot.lowest_budget().filter(|_| options.follows_pool).unwrap_or(options.budget)),
            overrides,
            pool_pause,
            paused: pool_pause.since_unix_ms.map(|_| Paused::Pool).or(of_gate),
        }
    }

    pub fn rules(&self, pool: &Ledger<H>) -> Rules {
        Rules::new(Some(self.terms(pool).budget), &self.settings.options)
    }

    /// After a listing.
    pub fn note_losses(&mut self, ledgers: &mut Ledgers<H>) {
        let stake = Stake { holds: !self.slots.table().is_empty(), waits: !self.waiters.is_empty() };
        let [in_pool, in_memory] = ledgers.each().map(|ledger| ledger.reader_mut().take_loss());
        in_pool.copies.into_iter().for_each(|copies| self.saved.note_lost_copies(copies));
        [in_pool, in_memory].iter().for_each(|loss| self.recovery.note(&self.host, loss, stake));
    }

    /// From the slots whose size is learned: those that have ended, and with `running` the others too.
    pub fn learn(&mut self, running: bool) {
        let ended = std::mem::take(&mut self.slots.peaks.to_learn_from);
        if ended.is_empty() && !running {
            return;
        }
        let (scope, now) = (scope(self.host.identity()), self.host.instant());
        let held = self.slots.table().iter().filter(|_| running).map(|(_, slot)| (slot, false));
        for (slot, has_ended) in ended.iter().map(|slot| (slot, true)).chain(held) {
            let Some(run) = run_of(slot, has_ended, scope, now) else { continue };
            if let Some(estimate) = self.learning.note_run(&run, has_ended) {
                self.waiters.resize(&run.kind, estimate);
            }
        }
    }

    /// `files` were read from `began` on, after these runs were `stored`.
    pub fn note_runs(&mut self, kind: u64, files: Vec<RunFile>, stored: &[Run], began: Instant) {
        if let Some((kind, estimate)) = self.learning.note_files(kind, files, stored, began) {
            self.waiters.resize(kind, estimate);
        }
    }

    /// When the slots that have a `memory` are next to be measured.
    pub fn next_sample(&self) -> Instant {
        let now = self.host.instant();
        now + self.memory.sampling_pause(self.slots.peaks.youngest_learner.map(|since| now.since(since)))
    }

    pub fn follow_operator(&mut self, pool: &Ledger<H>) {
        self.guards.follow_operator(self.terms(pool).pool_pause.resumed, &mut self.effects);
    }

    /// Whether nobody is near to needing a slot of this gate, and whoever comes to can prove that its process has ended.
    pub fn is_quiet(&self, pool: &Ledger<H>) -> bool {
        let (snapshot, scope) = (pool.snapshot(), scope(self.host.identity()));
        self.lifecycle.phase() == Phase::Open
            && !self.settings.options.orca
            && (self.slots.table().usage() + snapshot.usage()).in_use <= self.terms(pool).limit / 2
            && self.waiters.is_empty()
            && !snapshot.anyone_waits()
            && snapshot.peers.iter().all(|peer| peer.names.id.process_in(scope).is_some())
    }

    /// The gate and its pool as last seen. The ledger of memory is in it if it `has_memory_ledger`.
    pub fn view<'a>(
        &'a self,
        ledgers: &'a Ledgers<H>,
        now: Now,
        inputs: Inputs,
        has_memory_ledger: bool,
    ) -> View<'a> {
        let (snapshot, table, terms) =
            (ledgers.pool.snapshot(), self.slots.table(), self.terms(&ledgers.pool));
        let (members, scope) = (self.members(&ledgers.pool), scope(self.host.identity()));
        let items = self.settings.options.items.as_deref();
        let twice = (table.has_overlap() || snapshot.has_overlap()).then(|| overlap(&members, scope));
        let conditions = Conditions {
            limit: terms.limit,
            budget: terms.budget,
            mode: self.settings.options.mode,
            paused: terms.paused,
            critical: self.guards.pressure() == Pressure::Critical,
            user_starting: table.user_starting(),
            usage: table.usage() + snapshot.usage() - twice.unwrap_or_default(),
            owed: snapshot.debts().owed(&terms.budget, self.spending.checkpoint, now),
        };
        View {
            now,
            scope,
            conditions,
            bounds: Bounds {
                limit: terms.limit,
                items: items.map(|it| it.summary),
                memory: self.memory.bounds(),
            },
            items,
            members,
            memory_members: if has_memory_ledger { self.members(&ledgers.memory) } else { Vec::new() },
            debts: snapshot.debts(),
            own_debt: self.spending.checkpoint,
            own_waiters: &self.waiters,
            nesting: self.surroundings.nesting(),
            memory: inputs.has(Input::Limits).then(|| self.memory.view()),
            inputs,
            ignores_claims: false,
        }
    }

    /// This gate first, and then the others.
    pub fn members<'a>(&'a self, ledger: &'a Ledger<H>) -> Vec<Member<'a>> {
        let (process, scope) = (self.host.identity().process, scope(self.host.identity()));
        let id = if self.settings.options.orca {
            OwnerId::Plain { pid: process.pid }
        } else {
            OwnerId::Gate { process, scope }
        };
        let entry = self.slots.table().entry();
        let own = Member { id, stem: ledger.stem(), state: State::Running, entry, skipped_until: Instant(0) };
        let mut members = Vec::with_capacity(1 + ledger.snapshot().peers.len());
        members.extend([own].into_iter().chain(ledger.snapshot().members()));
        members
    }

    pub fn update_surroundings(&mut self, ledgers: &Ledgers<H>, has_memory_ledger: bool) {
        let (identity, named) = (self.host.identity(), &self.settings.slots_around);
        let requester =
            Requester { process: identity.process, scope: scope(identity), stem: ledgers.stem(), named };
        let pool: Vec<_> = ledgers.pool.snapshot().members().collect();
        let memory: Vec<_> = ledgers.memory.snapshot().members().filter(|_| has_memory_ledger).collect();
        self.surroundings.update(&self.host, &requester, &pool, &memory);
    }

    /// What the gate's entries should say, without the waiter that a claim stands in for.
    pub fn draft(&self, ledgers: &Ledgers<H>, claimed: Option<(RequestId, Rank)>) -> Draft<'_> {
        let (options, terms, nesting) =
            (&self.settings.options, self.terms(&ledgers.pool), self.surroundings.nesting());
        let waits = self.waiters.len_without(claimed.map(|(id, _)| id)) > 0;
        let shared = |ledger: &Ledger<H>| Header {
            // A program's slot must outlast a helper that is killed or starved.
            stale_after_ms: (options.stale_after.filter(|_| !self.lifecycle.is_program()))
                .map(|span| u64::try_from(span.as_millis()).unwrap_or(u64::MAX)),
            inside: if waits { nesting.inside.clone() } else { Vec::new() },
            encloses: self.surroundings.encloses().into(),
            passes: if ledger.snapshot().anyone_waits() {
                ledger.snapshot().passes(self.host.instant())
            } else {
                Vec::new()
            },
            recovering: self.recovery.until(),
            closed: self.lifecycle.is_closed() && !self.slots.any_spawning(),
            ..Header::default()
        };
        let unsaved = (terms.overrides != Overrides::default()).then(|| Unsaved {
            limit: self.settings.cap(None).or((!options.follows_pool).then_some(DEFAULT_LIMIT)),
            budget: (!options.follows_pool).then_some(options.budget),
        });
        let queued = self
            .sleep
            .queued_for_memory()
            .iter()
            .filter(|it| waits && claimed.is_none_or(|(_, rank)| it.rank() != rank));
        Draft {
            settings: &self.settings,
            slots: self.slots.table(),
            waiters: &self.waiters,
            spending: &self.spending,
            command: self.command.as_ref(),
            claimed: claimed.map(|(id, _)| id),
            pool: Header {
                limit: Some(terms.limit),
                borrows_limit: terms.follows_limit,
                budget: Some(terms.budget),
                borrows_budget: options.follows_pool,
                items: options.items.as_ref().map(|list| list.summary),
                unsaved,
                observe: options.mode == Mode::Observe,
                pause: self.guards.pause().clone(),
                detached: if waits { nesting.detached.clone() } else { Vec::new() },
                ..shared(&ledgers.pool)
            },
            memory: Header {
                waiters: queued.copied().collect(),
                cgroups: self.memory.limits().ids().take(MOST_CGROUPS).collect(),
                ..shared(&ledgers.memory)
            },
            needs_entry: self.surroundings.awaits_word(),
            prefers_ticket: waits && self.sleep.is_far() && ledgers.pool.is_listening(),
        }
    }
}
