//! A gate, as any number of threads may call it. A method that takes no [`Caller`] is slow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use spawngate_protocol::{
    Fair, Input, Inputs, Instant, OnLedgerError, Pause, Pressure, RequestOptions, Slot, SlotName, Submission,
};
use spawngate_system::Host;

use super::caller::{Blocking, Caller};
use super::keeper::Keeper;
use super::shared::SharedState;
use crate::effects::Task;
use crate::error::Error;
use crate::lifecycle::Phase;
use crate::log::{LogForwarder, LogRecords};
use crate::operations;
use crate::operator::{MemoryReport, Operator};
use crate::owner::Owner;
use crate::requests::{self, Outcome, PendingRequest, Prepared};
use crate::settings::Settings;
use crate::shares;
use crate::slots::{Peak, SlotId, Tie};
use crate::state::State;
use crate::status::Status;
use crate::timers::POLL_INTERVAL;

pub enum Origin {
    New,
    /// A forked child is a new owner. It has its parent's pause, and none of its slots.
    Forked(Option<Pause>),
}

pub struct Gate<H: Host> {
    shared: Arc<SharedState<H>>,
    keeper: Arc<Keeper<H>>,
    request_ids: AtomicU64,
}

impl<H: Host> Gate<H> {
    /// Joins the pool. A ledger that cannot be used is no error here; see [`Gate::check_ledger`].
    pub fn join(
        keeper: &Arc<Keeper<H>>,
        settings: &Settings,
        origin: Origin,
        forwarder: LogForwarder,
    ) -> Result<Self, Error> {
        let (is_forked, inherited) = match origin {
            Origin::New => (false, None),
            Origin::Forked(pause) => (true, pause),
        };
        let shared =
            Arc::new(SharedState::new(keeper.host().clone(), settings.clone(), is_forked, forwarder));
        keeper.enrol(&shared, settings)?;
        shared.run(vec![Task::ReadSaved]);
        shared.blocking(|state| state.owner.connect());
        let recovered = shared.recover_pause();
        shared.blocking(|State { owner: Owner { local, ledgers, .. }, .. }| {
            match recovered {
                Some(pause) => local.guards.begin_pause(pause, &local.settings.options, &mut local.effects),
                None => local.guards.set_pause(inherited, &mut local.effects),
            }
            ledgers.pool.prepare();
        });
        Ok(Self { shared, keeper: keeper.clone(), request_ids: AtomicU64::new(0) })
    }

    /// Fails as a request would.
    pub fn check_ledger(&self) -> Result<(), Error> {
        self.shared.peek(|it| {
            match (it.local.settings.options.on_ledger_error, it.ledgers.pool.errors().error()) {
                (OnLedgerError::Raise, Some(error)) => Err(error.clone().into()),
                _ => Ok(()),
            }
        })
    }

    pub fn host(&self) -> &H {
        &self.shared.host
    }

    /// What the gate has had to say since this was last called.
    pub fn take_log_records(&self) -> LogRecords {
        self.shared.outbox.take()
    }

    /// For a forked child to call on its parent's gate. It takes no lock that the parent may have held.
    pub fn origin_of_child(&self) -> Origin {
        Origin::Forked(self.shared.pause.inherit().flatten())
    }

    pub fn is_closed(&self) -> bool {
        self.shared.is_closed()
    }

    pub fn limit(&self, caller: &impl Caller) -> u32 {
        self.with(caller, |owner| owner.terms().limit)
    }

    /// For a waiter's notice: a status that is cheap however long the queue is, and how many stand ahead.
    pub fn standing(&self) -> (Status, u32) {
        self.shared.run(vec![Task::ReadSaved]);
        self.shared.twice_if_unsure(|state| operations::standing(&mut state.owner))
    }

    /// `waker` is woken on another thread, and must not block.
    pub fn request(
        &self,
        options: RequestOptions,
        made: Instant,
        label: Option<String>,
        waker: Waker,
    ) -> PendingRequest {
        PendingRequest::new(Submission {
            id: self.request_ids.fetch_add(1, Ordering::Relaxed),
            options,
            made,
            label,
            kind: None,
            waker,
        })
    }

    /// `pressure` answers [`Outcome::NeedsPressure`].
    pub fn attempt(
        &self,
        caller: &impl Caller,
        pending: &mut PendingRequest,
        pressure: Option<Pressure>,
    ) -> Result<Outcome, Error> {
        self.keep(caller);
        let mut prepared = Prepared::default();
        loop {
            match self.with(caller, |owner| requests::attempt(owner, pending, pressure, &mut prepared)) {
                None => {}
                // Nobody will wake it, so it must poll.
                Some(Ok(Outcome::Wait(reason, span))) if !self.shared.is_kept.load(Ordering::Relaxed) => {
                    return Ok(Outcome::Wait(reason, span.min(POLL_INTERVAL)));
                }
                Some(outcome) => return outcome,
            }
        }
    }

    /// Takes a request out of the queue, and frees a slot that never reached its caller.
    pub fn abort(&self, caller: &impl Caller, pending: &mut PendingRequest) {
        self.with(caller, |owner| requests::abort(owner, pending));
    }

    /// `None` once it is released.
    pub fn slot(&self, caller: &impl Caller, id: SlotId) -> Option<Slot> {
        self.with(caller, |owner| operations::slot(owner, id).cloned())
    }

    /// Its items, and its peak if it has a `memory`.
    pub fn details(&self, caller: &impl Caller, id: SlotId) -> (Vec<String>, Option<Peak>) {
        self.with(caller, |owner| operations::details(owner, id)).unwrap_or_default()
    }

    pub fn started(&self, caller: &impl Caller, id: SlotId) {
        self.with_slot(caller, id, |owner| owner.local.slots.started(id));
    }

    /// Until the slot is tied or released, closing the gate does not free it.
    pub fn begin_spawn(&self, caller: &impl Caller, id: SlotId) -> Result<(), Error> {
        self.with(caller, |owner| owner.while_open().map(|()| owner.local.slots.begin_spawn(id)))
    }

    /// The process that this thread's spawn had started when it was interrupted, if any.
    pub fn lost_child(&self, id: SlotId) -> Option<u32> {
        let children = self.host().children();
        self.shared.peek(|owner| owner.local.slots.lost_child(id, &children))
    }

    /// A process that has already ended releases the slot.
    pub fn tie(&self, caller: &impl Caller, id: SlotId, pid: u32, tie: Tie) -> Result<(), Error> {
        self.with_slot(caller, id, |owner| operations::tie(owner, id, pid, tie)).unwrap_or(Ok(()))
    }

    /// For a command, before its request, which was `made` then. A build says how many `jobs` it could use.
    pub fn begin_command(&self, made: Instant, jobs: Option<u32>) {
        self.with(&Blocking, |owner| operations::begin_command(owner, made, jobs));
    }

    /// For a command that is about to `exec`. The slot lasts as long as this process, or as the group to `follow`.
    pub fn become_program(&self, id: SlotId, follow: Option<u32>) {
        self.with(&Blocking, |owner| operations::become_program(owner, id, follow));
    }

    /// After that `exec` has failed: no size is learned from the slot.
    pub fn void_run(&self, id: SlotId) {
        self.with(&Blocking, |owner| operations::void_run(owner, id));
    }

    /// For a helper that must end before its program does. The program stays counted.
    pub fn leave_program(&self, id: SlotId) {
        self.with(&Blocking, |owner| owner.local.slots.leave_program(id));
    }

    /// For the environment of the slot's program: the name of that slot, and then those of the slots around it.
    pub fn slots_around(&self, id: SlotId) -> Vec<SlotName> {
        self.shared.peek(|owner| operations::slots_around(owner, id))
    }

    /// After a request has found no room: the weight of the innermost slot of the pool that it was made inside.
    pub fn lender_weight(&self) -> Option<u32> {
        self.shared.peek(operations::lender_weight)
    }

    /// How the gate's build stands among the others. `None` once it has ended.
    pub fn fair_share(&self, cores: Option<u32>) -> Option<Fair> {
        self.with(&Blocking, |owner| shares::fair(owner, cores))
    }

    /// Tries once to raise a build's share to the higher of `jobs`, or as near as is fair and free. Up to the lower it
    /// need not be fair. Returns the share.
    pub fn grow(&self, id: SlotId, jobs: (u32, u32), cores: Option<u32>) -> u32 {
        self.with_inputs(|owner, inputs| shares::grow(owner, id, jobs, cores, inputs))
    }

    /// How many jobs, up to `most`, memory leaves to the gate's build, if that has a size for each.
    pub fn memory_allows(&self, most: u32) -> u32 {
        self.with_inputs(|owner, inputs| shares::within_memory(owner, most, inputs))
    }

    /// Lowers a build's share to `jobs`, and tells the others how many it `wants`. The first call says that the share can
    /// move, and must come before the slot can lend.
    pub fn shrink(&self, id: SlotId, jobs: u32, wants: u32) {
        self.with(&Blocking, |owner| operations::shrink(owner, id, jobs, wants));
    }

    /// Returns whether the slot was still held.
    pub fn release(&self, caller: &impl Caller, id: SlotId) -> bool {
        self.with_slot(caller, id, |owner| owner.local.slots.release(id)) == Some(true)
    }

    /// The same, unless a process keeps the slot.
    pub fn release_untied(&self, caller: &impl Caller, id: SlotId) -> bool {
        let is_untied =
            |owner: &Owner<H>| operations::slot(owner, id).is_some_and(|slot| slot.tied().is_none());
        self.with(caller, |owner| is_untied(owner) && owner.local.slots.release(id))
    }

    /// For when the caller has seen the slot's process exit. Its group may live on.
    pub fn release_ended(&self, caller: &impl Caller, id: SlotId) {
        self.with_slot(caller, id, |owner| operations::release_ended(owner, id));
    }

    /// Closes the gate as soon as it holds nothing.
    pub fn retire(&self, caller: &impl Caller) {
        self.with(caller, |Owner { local, .. }| {
            if local.lifecycle.phase() == Phase::Open {
                local.lifecycle.advance_to(Phase::Retiring);
                local.slots.collect(&mut local.searches);
            }
        });
    }

    /// Counts a process that already runs. `None` if it has ended.
    pub fn adopt(&self, pid: u32) -> Result<Option<SlotId>, Error> {
        self.keep(&Blocking);
        self.with(&Blocking, |owner| operations::adopt(owner, pid))
    }

    pub fn status(&self) -> Status {
        if self.keeper.is_serving(&self.shared) {
            self.keep(&Blocking);
        }
        self.shared.run(vec![Task::ReadSaved]);
        if let Some(status) = self.shared.twice_if_unsure(|state| operations::status(&mut state.owner)) {
            return self.with_memory(status);
        }
        let status = Operator { host: self.host(), settings: &self.settings() }.status();
        self.shared.peek(|owner| operations::with_own_state(owner, status))
    }

    /// Measures the slots of all pools that have a `memory`.
    pub fn with_memory(&self, mut status: Status) -> Status {
        let report = MemoryReport::read(self.host(), &self.settings());
        report.add_to(&mut status);
        // So that a status never shows a peak which the gate then forgets.
        self.with(&Blocking, |owner| owner.local.slots.note_uses(report.uses()));
        status
    }

    pub fn pause(&self, reason: &str) -> Result<(), Error> {
        self.shared.run(vec![Task::ReadSaved]);
        self.with(&Blocking, |owner| operations::pause(owner, reason))
    }

    pub fn resume(&self) -> Result<(), Error> {
        self.with(&Blocking, |owner| {
            owner.while_open().map(|()| owner.local.guards.resume(&mut owner.local.effects))
        })
    }

    /// Frees the slots that are tied to no process. Waiters and later requests get [`Error::Closed`].
    pub fn close(&self) {
        close(&self.keeper, &self.shared);
    }

    /// For tests: shortens the breaker's spans.
    pub fn sample_every(&self, often: Duration) {
        self.with(&Blocking, |owner| owner.local.guards.sample_every(often));
    }

    /// Closes every gate of the keeper's process.
    pub fn close_all(keeper: &Arc<Keeper<H>>) {
        keeper.open_gates().iter().for_each(|shared| close(keeper, shared));
    }

    /// The process is ending in good order. Its gates stay usable, and need not be closed.
    pub fn wind_down_all(keeper: &Keeper<H>) {
        keeper.open_gates().iter().for_each(|shared| shared.blocking(State::wind_down));
    }

    fn settings(&self) -> Settings {
        self.shared.peek(|owner| owner.local.settings.clone())
    }

    fn with<T: Send>(&self, caller: &impl Caller, act: impl FnOnce(&mut Owner<H>) -> T + Send) -> T {
        self.shared.with(caller, |state| act(&mut state.owner))
    }

    /// Reads each input that `act` asks for, and calls it again.
    fn with_inputs<T>(&self, act: impl Fn(&mut Owner<H>, Inputs) -> Result<T, Input>) -> T {
        let mut inputs = Inputs::default();
        loop {
            match self.shared.blocking(|state| act(&mut state.owner, inputs)) {
                Ok(answer) => return answer,
                Err(input) => {
                    self.shared.run(Task::reading(input).into_iter().collect());
                    inputs = inputs.with(input);
                }
            }
        }
    }

    /// `None` if the slot has been released.
    fn with_slot<T: Send>(
        &self,
        caller: &impl Caller,
        id: SlotId,
        act: impl FnOnce(&mut Owner<H>) -> T + Send,
    ) -> Option<T> {
        self.with(caller, |owner| operations::slot(owner, id).is_some().then(|| act(owner)))
    }

    fn keep(&self, caller: &impl Caller) {
        if !self.is_closed() {
            self.keeper.keep(&self.shared, caller);
        }
    }
}

fn close<H: Host>(keeper: &Arc<Keeper<H>>, shared: &Arc<SharedState<H>>) {
    // First, with the searches that it takes, so that the last entry names no group that has ended.
    shared.blocking(|State { owner: Owner { local, .. }, .. }| local.slots.collect(&mut local.searches));
    shared.blocking(State::close);
    if shared.peek(|owner| owner.local.lifecycle.phase() == Phase::Left) {
        keeper.dismiss(shared);
    } else {
        keeper.keep(shared, &Blocking);
    }
}
