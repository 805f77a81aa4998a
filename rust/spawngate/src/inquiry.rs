//! Bringing a view up to date until it is enough for a decision. It reads the ledgers and probes processes, and has no
//! way to write an entry.

use std::time::Duration;

use spawngate_protocol::{
    Charge, Decision, Event, Health, Input, Inputs, Instant, Mode, Now, Rank, Request, Submission, Turns,
    Verdict, View, WaitReason, decide, is_behind, observed, turns,
};
use spawngate_system::Host;

use crate::ledger::{Ledgers, OwnEntry};
use crate::local::Local;
use crate::occupancy::Occupancy;
use crate::sleep::FAR;
use crate::slots::SlotId;

/// A gate with a waiter behind others examines them more often than this.
const UNWATCHED: Duration = Duration::from_millis(750);
/// With this many gates in the middle of their first write, a new request may pause before it claims.
const CROWD: usize = 8;

/// A request at the start of one attempt.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub submission: &'a Submission,
    pub rank: Rank,
    pub charge: Charge,
    /// Of racers that each claim all that is free, none may ever win. So in the end each takes only its least.
    pub is_elastic: bool,
    /// The slot that its grant becomes part of.
    pub adds_to: Option<SlotId>,
}

impl Attempt<'_> {
    /// A listing can change the cap, so this is worked out for each view.
    pub fn request(&self, view: &View<'_>) -> Request {
        let Submission { options, made, .. } = self.submission;
        let mut options = *options;
        options.max_weight.take_if(|_| !self.is_elastic);
        options.request(self.rank, self.charge, options.deadline(*made).since(view.now.instant), view.bounds)
    }

    /// `None` unless the gate only observes.
    pub fn observed(&self, view: &View<'_>) -> Option<Observed> {
        let verdict = || observed(view, self.submission.id, &self.request(view));
        (view.conditions.mode == Mode::Observe).then(|| Observed(verdict(), Occupancy::of(view, None)))
    }
}

/// What a gate that only observes would have answered, and the pool as it was then.
pub struct Observed(pub Verdict, pub Occupancy);

/// When a gate last examined the waiters in its way, and the version of its own slots then.
#[derive(Default)]
pub struct LastExamined(Instant, u64);

pub struct Inquiry<'a, H: Host> {
    pub local: &'a mut Local<H>,
    pub ledgers: &'a mut Ledgers<H>,
    last_examined: &'a mut LastExamined,
    /// All of it is judged at the instant at which it began.
    now: Now,
    /// The slow ones that were read for it.
    inputs: Inputs,
    has_memory_ledger: bool,
    is_probed: bool,
}

impl<'a, H: Host> Inquiry<'a, H> {
    pub fn new(
        (local, ledgers, last_examined): (&'a mut Local<H>, &'a mut Ledgers<H>, &'a mut LastExamined),
        now: Now,
        inputs: Inputs,
        has_memory_ledger: bool,
    ) -> Self {
        local.surroundings.expire_lineage();
        let mut inquiry =
            Self { local, ledgers, last_examined, now, inputs, has_memory_ledger, is_probed: false };
        inquiry.find_lenders_of_memory();
        inquiry
    }

    pub fn now(&self) -> Now {
        self.now
    }

    pub fn view(&self) -> View<'_> {
        let inputs = if self.is_probed { self.inputs.with(Input::Probe) } else { self.inputs };
        self.local.view(self.ledgers, self.now, inputs, self.has_memory_ledger)
    }

    /// How long it is until a listing can be trusted to show every holder. A gate that only observes does not wait.
    pub fn recovery_left(&self) -> Duration {
        match self.local.settings.options.mode {
            Mode::Enforce => self.local.recovery.time_left(self.ledgers, self.now.instant),
            Mode::Observe => Duration::ZERO,
        }
    }

    /// The worse of the ledgers that a request must be published in.
    pub fn health(&self, wants_memory: bool) -> Health {
        self.ledgers.pool.health().max(if wants_memory {
            self.ledgers.memory.health()
        } else {
            Health::Usable
        })
    }

    pub fn list(&mut self) -> OwnEntry {
        let in_pool = self.ledgers.pool.scan();
        if in_pool == OwnEntry::Missing
            && self.ledgers.pool.health() == Health::Usable
            && !self.local.slots.table().is_empty()
        {
            self.local.effects.announce(Event::Trouble, lost("this gate's entry was removed"));
        }
        let among_promises = self.has_memory_ledger.then(|| self.ledgers.memory.scan());
        self.is_probed = false;
        self.local.note_losses(self.ledgers);
        self.local.follow_operator(&self.ledgers.pool);
        self.find_lenders_of_memory();
        among_promises.filter(|_| self.ledgers.memory.has_entry()).map_or(in_pool, |it| it.max(in_pool))
    }

    /// On the view as it is.
    pub fn decide_at_once(&self, attempt: &Attempt<'_>) -> Decision {
        let view = self.view();
        decide(&view, attempt.submission.id, &attempt.request(&view))
    }

    /// Whether the last listing showed many gates in the middle of their first write, and too little room for them all.
    pub fn is_crowded(&self) -> bool {
        let snapshot = self.ledgers.pool.snapshot();
        let arriving = snapshot.peers.iter().filter(|peer| peer.file.is_arriving()).count();
        arriving >= CROWD
            && snapshot.usage().in_use as usize + arriving
                >= self.local.terms(&self.ledgers.pool).limit as usize
    }

    /// After a listing: why a new request waits, if it is far down the queue. It needs no probe for that, since the keeper
    /// checks the queue for every new waiter, and wakes it if the dead were all that was in its way.
    pub fn joins_long_queue(&self, attempt: &Attempt<'_>) -> Option<WaitReason> {
        let (view, id) =
            (View { inputs: self.inputs.with(Input::Probe), ..self.view() }, attempt.submission.id);
        let waiters = view.others().iter().flat_map(|member| &member.entry.header.waiters);
        let is_far = waiters.filter(|waiter| waiter.rank() < attempt.rank).count() >= FAR;
        let is_new = !view.own_waiters.contains(id) && self.local.settings.slots_around.is_empty();
        match (is_new && is_far).then(|| decide(&view, id, &attempt.request(&view)))? {
            Decision::Wait(reason) => Some(reason),
            _ => None,
        }
    }

    /// After a listing. It probes if that could matter, and passes the waiters in the way that are dead, stopped or hung.
    pub fn decide(&mut self, attempt: &Attempt<'_>) -> Decision {
        let mut decision = self.decide_at_once(attempt);
        if decision != Decision::Needs(Input::Probe) {
            return decision;
        }
        self.probe();
        loop {
            decision = self.decide_at_once(attempt);
            let view = self.view();
            let (request, id) = (attempt.request(&view), attempt.submission.id);
            let is_held_up = match &decision {
                Decision::Grant(allocation) => allocation.weight < request.weights().1,
                Decision::Wait(_) | Decision::Refuse(_) => is_behind(&view, id, &request),
                Decision::Needs(_) => false,
            };
            let turns = is_held_up.then(|| turns(&view));
            if !turns.is_some_and(|turns| self.skip_absent(&turns, true)) {
                return decision;
            }
        }
    }

    /// The same for the whole queue.
    pub fn turns(&mut self) -> Turns {
        // Probing many holders takes long, and can only confirm that a waiter may go.
        if let Some(turns) = self.turns_if_all_go() {
            return turns;
        }
        self.probe();
        loop {
            let turns = turns(&self.view());
            if turns.needs.is_some() || !self.skip_absent(&turns, turns.is_anyone_behind) {
                return turns;
            }
        }
    }

    /// Without a probe. `None` if the pool is full.
    pub fn turns_at_once(&self) -> Option<Turns> {
        let view = self.view();
        (view.conditions.usage.in_use < view.conditions.limit).then(|| turns(&view))
    }

    /// The same, if each of the gate's own waiters may go.
    pub fn turns_if_all_go(&self) -> Option<Turns> {
        self.turns_at_once().filter(|it| !it.own.is_empty() && it.own.iter().all(|own| own.verdict.is_go()))
    }

    /// Finds out whether what is counted is real, and which slots are around the gate.
    pub fn probe(&mut self) {
        self.probe_holders();
        self.local.update_surroundings(self.ledgers, self.has_memory_ledger);
        // The first probe may have read an entry after it had found a lender alive, and that entry may have been written
        // after the lender's end. This one reads nothing new.
        if !self.local.surroundings.nesting().is_empty() {
            self.probe_holders();
        }
        self.is_probed = true;
    }

    fn probe_holders(&mut self) {
        let (terms, rules) = (self.local.terms(&self.ledgers.pool), self.local.rules(&self.ledgers.pool));
        let follows_pool = self.local.settings.options.follows_pool;
        self.ledgers.probe_pool(&mut self.local.searches, rules, |peer| {
            peer.takes_something()
                || (terms.follows_limit && peer.own_limit() == Some(terms.limit))
                || (follows_pool && peer.own_budget().is_some())
        });
        if self.has_memory_ledger {
            self.ledgers.memory.probe(&mut self.local.searches, rules, |_| true);
        }
    }

    /// Memory comes from a lender first, so its lenders matter also where there is room.
    fn find_lenders_of_memory(&mut self) {
        if self.inputs.has(Input::Limits) {
            self.local.update_surroundings(self.ledgers, self.has_memory_ledger);
        }
    }

    /// Notes who is in the way. If that `matters` to anyone, it skips those that are dead, stopped or hung, and returns
    /// whether there were any.
    fn skip_absent(&mut self, turns: &Turns, matters: bool) -> bool {
        let (now, rules, version) =
            (self.now.instant, self.local.rules(&self.ledgers.pool), self.local.slots.table().version());
        for (ledger, standings) in self.ledgers.each().into_iter().zip(&turns.in_the_way) {
            for (stem, _, liveness) in ledger.reader_mut().livenesses() {
                liveness.note_standing(standings.get(stem).copied().unwrap_or_default(), now);
            }
        }
        if !matters {
            return false;
        }
        self.ledgers.probe_pool(&mut self.local.searches, rules, |peer| peer.liveness.is_in_the_way());
        let LastExamined(examined, old_version) =
            std::mem::replace(self.last_examined, LastExamined(now, version));
        let (mut has_skipped, is_recovering) = (false, !self.recovery_left().is_zero());
        for (ledger, standings) in self.ledgers.each().into_iter().zip(&turns.in_the_way) {
            // A waiter that could go when we last examined it, and can go now, seems hung. But if that was long ago and a
            // slot was granted meanwhile, it may only have had its turn taken from it.
            let has_changed = old_version != version
                || ledger.snapshot().members().any(|it| it.entry.header.updated > examined);
            for (_, state, liveness) in ledger.reader_mut().livenesses() {
                if is_recovering || (has_changed && now.since(examined) > UNWATCHED) {
                    liveness.restart_timeout(now);
                }
                liveness.skip_if_absent(state, now);
            }
            let waiting = ledger
                .snapshot()
                .members()
                .filter(|it| it.skipped_until <= now && !it.entry.header.waiters.is_empty());
            has_skipped |= waiting.filter(|it| standings.contains_key(it.stem)).count() < standings.len();
        }
        has_skipped
    }
}

/// For an entry that has been published again, or is about to be.
pub fn lost(cause: &str) -> String {
    format!("{cause}, so its slots were not counted for a moment; it is published again")
}
