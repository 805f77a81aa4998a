//! The parts of an owner, and what follows from them without asking the machine.

use spawngate_protocol::{
    Allowances, Bucket, Budget, Charge, Conditions, Entry, Header, Instant, Limits, Member, Mode, Monitor,
    Now, Overrides, OwnerId, Pause, Paused, Place, PoolPause, Pressure, Process, Queue, Remarks, Sampling,
    SlotName, Spending, State, Tally, Unsaved, Usage, VERSION, counted, scope,
};
use spawngate_system::{Host, Location};

use super::effects::{Effects, Errand};
use super::own_slots::OwnSlots;
use super::schedule::Schedule;
use crate::diagnostic::Diagnostic;
use crate::error::Error;
use crate::ledger::{Membership, PromiseLedger};
use crate::measurement::Measurement;
use crate::searches::Searches;
use crate::settings::{DEFAULT_LIMIT, Settings};
use crate::status::{Counters, Holder, largest_holders};
use crate::stored::{Saved, StateChange};

pub struct Owner<H: Host> {
    pub(super) host: H,
    pub(super) settings: Settings,
    pub(super) phase: Phase,
    pub(super) slots: OwnSlots<H::Watch>,
    pub(super) queue: Queue,
    pub(super) pacing: Pacing,
    pub(super) membership: Membership<H>,
    pub(super) published: Published,
    pub(super) searches: Searches,
    pub(super) nesting: Nesting,
    pub(super) memory: MemoryState<H>,
    pub(super) saved: SavedReading,
    pub(super) guards: Guards,
    pub(super) reports: Reports,
    pub(super) unwritten: Unwritten,
    pub(super) schedule: Schedule<H::Watch>,
    pub(super) effects: Effects,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Open,
    /// The program has dropped the gate, which closes once it holds nothing.
    Retiring,
    /// Closed, but its last entry could not be written yet, or a spawn is still under way.
    Closing,
    Closed,
}

pub struct Pacing {
    pub allowances: Allowances,
    pub spending: Spending,
}

#[derive(Default)]
pub struct Published {
    /// As it was last written.
    pub header: Header,
    /// Kept for its capacity.
    pub bytes: Vec<u8>,
    /// What adopted and borrowed slots count a second time. It holds only until an entry changes.
    pub overlap: Usage,
    /// The places in the queue that it had when the last call ended.
    pub places: Vec<Place>,
    /// Whether the ledger has been listed since the last write.
    pub is_listed_since: bool,
}

/// Only a command has any of this.
#[derive(Default)]
pub struct Nesting {
    /// Read when the pool first has no room.
    pub ancestors: Option<Vec<Process>>,
    /// The slots around its request.
    pub inside: Vec<SlotName>,
    /// Its process has become the program, and a helper tends the gate.
    pub is_program: bool,
}

/// A gate has none of this until a request has a `memory`.
pub struct MemoryState<H: Host> {
    pub ledger: Option<Box<PromiseLedger<H>>>,
    /// As the latest request found them.
    pub limits: Limits,
    /// With when it was taken.
    pub measurement: Option<(Measurement, Instant)>,
    /// Read when there is a promise that is old enough to be around this process.
    pub ancestors: Option<Vec<Process>>,
    /// The slots around its requests.
    pub inside: Vec<SlotName>,
    /// The last verdict was a go only because nothing else could ever end.
    pub breaks_deadlock: bool,
    /// The slots that were held, and the waiters that were ahead, at the last look.
    pub in_the_way: (u32, u32),
    pub sampling: Sampling,
    pub next_sample: Instant,
}

impl<H: Host> Default for MemoryState<H> {
    fn default() -> Self {
        let (ledger, limits, measurement, ancestors, inside, breaks_deadlock, in_the_way, sampling) =
            Default::default();
        Self {
            ledger,
            limits,
            measurement,
            ancestors,
            inside,
            breaks_deadlock,
            in_the_way,
            sampling,
            next_sample: Instant::NEVER,
        }
    }
}

/// The saved settings' folder is looked up again when either of these changes: a gate that had no descriptors may
/// have misread the machine and the user's home.
#[derive(Clone, PartialEq)]
pub struct SavedKey {
    pub(super) location: Location,
    pub(super) recoveries: u32,
}

#[derive(Default)]
pub struct SavedReading {
    pub values: Saved,
    pub key: Option<SavedKey>,
    pub read_at: Instant,
    /// Until then a request need not read them itself.
    pub fresh_until: Instant,
    /// They, or the ledger, have changed since the two were compared.
    pub may_need_copying: bool,
}

#[derive(Default)]
pub struct Guards {
    pub pause: Option<Pause>,
    pub pressure: Pressure,
    /// When a caller last brought a reading from the program's own callable.
    pub told_at: Instant,
    pub monitor: Monitor,
    pub is_counting_processes: bool,
    /// While the breaker is tripped: the pool's last resume before it was.
    pub tripped_after: Option<u64>,
    pub is_forked: bool,
    /// The program is ending in good order, so nothing that it starts now counts toward a crash.
    pub is_winding_down: bool,
}

/// For the pool's log.
#[derive(Default)]
pub struct Unwritten {
    pub tally: Tally,
    /// Something has come since the last call ended.
    pub is_new: bool,
    pub due: Option<Instant>,
    /// When it may make all its writes at once again.
    pub rested: Instant,
    /// The ledger was unusable too when the last write began. That is reported, and mostly has the same cause.
    pub is_excused: bool,
    pub problem: Option<Diagnostic>,
}

#[derive(Default)]
pub struct Reports {
    pub counters: Counters,
    pub state_dir: Option<Diagnostic>,
    pub keeper: Option<Diagnostic>,
    pub saved_copy: Option<Diagnostic>,
    /// Whether a problem outside the ledger may have changed.
    pub has_news: bool,
    /// What the log already has.
    pub logged_problems: Vec<Diagnostic>,
    pub logged_fault: bool,
    pub logged_promises_fault: bool,
    pub logged_sensors: Vec<&'static str>,
}

impl<H: Host> Owner<H> {
    /// It touches nothing until it connects.
    pub fn new(host: H, settings: Settings, is_forked: bool) -> Self {
        let options = &settings.options;
        let header = Header {
            version: VERSION,
            name: options.name.clone(),
            stale_after_ms: options
                .stale_after
                .map(|span| u64::try_from(span.as_millis()).unwrap_or(u64::MAX)),
            borrows_budget: options.is_command,
            observe: options.mode == Mode::Observe,
            ..Header::default()
        };
        let (allowances, spending) = Default::default();
        Self {
            phase: Phase::Open,
            slots: OwnSlots::default(),
            queue: Queue::new(options.order),
            pacing: Pacing { allowances, spending },
            membership: Membership::default(),
            published: Published { header, ..Published::default() },
            searches: Searches::default(),
            nesting: Nesting::default(),
            memory: MemoryState::default(),
            saved: SavedReading::default(),
            guards: Guards { is_forked, ..Guards::default() },
            reports: Reports::default(),
            unwritten: Unwritten::default(),
            schedule: Schedule::new(host.instant(), options.refresh),
            effects: Effects::default(),
            host,
            settings,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closing | Phase::Closed)
    }

    /// Whether it needs no more tending.
    pub fn has_left(&self) -> bool {
        self.phase == Phase::Closed
    }

    pub fn own_pause(&self) -> &Option<Pause> {
        &self.guards.pause
    }

    pub fn limit(&self) -> u32 {
        let borrowed = || self.borrows_limit().then(|| self.membership.reader.snapshot.lowest_limit())?;
        self.settings.cap(self.overrides().limit).or_else(borrowed).unwrap_or(DEFAULT_LIMIT)
    }

    pub fn pool_pause(&self) -> PoolPause {
        self.saved.values.pause.max(self.membership.reader.snapshot.pool_pause)
    }

    pub(super) fn while_open(&self) -> Result<(), Error> {
        if self.is_closed() { Err(Error::Closed(self.settings.options.pool.clone())) } else { Ok(()) }
    }

    pub(super) fn borrows_limit(&self) -> bool {
        self.settings.options.is_command && self.settings.cap(self.overrides().limit).is_none()
    }

    pub(super) fn budget(&self) -> Budget {
        let options = &self.settings.options;
        let borrowed = options.is_command.then(|| self.membership.reader.snapshot.lowest_budget());
        self.overrides().budget.over(borrowed.flatten().unwrap_or(options.budget))
    }

    pub(super) fn overrides(&self) -> Overrides {
        self.saved.values.in_force(self.membership.reader.snapshot.saved_copy, &self.settings)
    }

    pub(super) fn unsaved(&self) -> Option<Unsaved> {
        let (options, is_gate) = (&self.settings.options, !self.settings.options.is_command);
        (self.overrides() != Overrides::default()).then(|| Unsaved {
            limit: self.settings.cap(None).or(is_gate.then_some(DEFAULT_LIMIT)),
            budget: is_gate.then_some(options.budget),
        })
    }

    pub(super) fn bucket(&self) -> Bucket {
        Bucket::of(&self.budget())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.slots.is_empty() && self.queue.is_empty()
    }

    pub(super) fn is_about_to_close(&self) -> bool {
        self.phase == Phase::Retiring && self.is_idle()
    }

    pub(super) fn paused(&self) -> Option<Paused> {
        let of_gate = self.guards.pause.as_ref().map(|_| Paused::Gate);
        self.pool_pause().since_unix_ms.map(|_| Paused::Pool).or(of_gate)
    }

    pub(super) fn owed(&self, now: Now) -> u64 {
        self.membership.reader.snapshot.owed(&self.bucket(), self.pacing.spending.checkpoint, now)
    }

    /// The gate and the pool as last seen, without any claim of its own.
    pub(super) fn conditions(&self, charge: Charge, now: Now) -> Conditions {
        let (options, others) = (&self.settings.options, self.membership.reader.snapshot.usage());
        Conditions {
            limit: self.limit(),
            budget: self.budget(),
            mode: options.mode,
            paused: self.paused(),
            critical: self.guards.pressure == Pressure::Critical,
            user_starting: self.slots.user_starting,
            usage: counted(self.slots.usage, others, self.published.overlap),
            owed: if charge == Charge::Automatic { self.owed(now) } else { 0 },
        }
    }

    /// As it is now, which the ledger may not have. The slots are left out.
    pub(super) fn own_header(&self) -> Header {
        Header {
            usage: self.slots.usage,
            oldest: self.slots.oldest(),
            waiting: self.queue.len(),
            waiters: self.queue.front(),
            pause: self.guards.pause.clone(),
            limit: Some(self.limit()),
            budget: Some(self.budget()),
            unsaved: self.unsaved(),
            ..self.published.header.clone()
        }
    }

    pub(super) fn own_entry(&self) -> Entry {
        let slots = self.slots.iter().map(|(_, own)| own.slot().clone()).collect();
        Entry { header: self.own_header(), slots: Some(slots), ..Entry::default() }
    }

    pub(super) fn remarks(&self) -> Remarks {
        Remarks { waiters: self.queue.described(), ignored: self.settings.ignored.clone() }
    }

    /// This owner first, and then the others.
    pub(super) fn members<'a>(&'a self, entry: &'a Entry) -> Vec<Member<'a>> {
        [self.as_member(entry)].into_iter().chain(self.membership.reader.snapshot.members()).collect()
    }

    pub(super) fn largest_holders(&self, now: Instant) -> Vec<Holder> {
        let own = Entry { header: self.own_header(), ..Entry::default() };
        largest_holders(self.members(&own), scope(self.host.identity()), now)
    }

    pub(super) fn as_member<'a>(&self, entry: &'a Entry) -> Member<'a> {
        let identity = self.host.identity();
        Member {
            id: OwnerId::Gate { process: identity.process, scope: scope(identity) },
            state: State::Running,
            entry,
        }
    }

    /// Whatever may free a waiter calls this.
    pub(super) fn wake_keeper_for_waiters(&mut self) {
        self.effects.wakes_keeper |= !self.queue.is_empty();
    }

    pub(super) fn wake_keeper_by(&mut self, due: Instant) {
        if due < self.schedule.promised {
            (self.schedule.promised, self.effects.wakes_keeper) = (due, true);
        }
    }

    /// Does nothing for a gate that has no `state_dir`.
    pub(super) fn store(&mut self, change: StateChange) {
        if self.settings.options.state_dir.is_some() {
            self.effects.state_changes.push(change);
            self.effects.errands.push(Errand::StoreState);
        }
    }
}
