//! A gate, as any number of threads may call it. A method that takes no [`Caller`] is slow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use spawngate_protocol::{OnLedgerError, Pause, Pressure, Request, Slot};
use spawngate_system::Host;

use super::caller::{Blocking, Caller};
use super::keeper::Keeper;
use super::shared::SharedOwner;
use crate::error::Error;
use crate::log::{LogForwarder, LogRecords};
use crate::operator::Operator;
use crate::owner::{Errand, LOOK, Outcome, Owner, PendingRequest, Prepared, SlotId, Step, Tie};
use crate::settings::Settings;
use crate::status::Status;

pub enum Origin {
    New,
    /// A forked child is a new owner. It has its parent's pause, and none of its slots.
    Forked(Option<Pause>),
}

pub struct Gate<H: Host> {
    owner: Arc<SharedOwner<H>>,
    keeper: Arc<Keeper<H>>,
    tickets: AtomicU64,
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
        let owner = Arc::new(SharedOwner::new(keeper.host().clone(), settings.clone(), is_forked, forwarder));
        keeper.enrol(&owner, settings)?;
        owner.run(vec![Errand::ReadSaved]);
        owner.blocking(Owner::join);
        let recovered = owner.recover_pause();
        owner.blocking(|owner| owner.begin(recovered, inherited));
        Ok(Self { owner, keeper: keeper.clone(), tickets: AtomicU64::new(0) })
    }

    /// Fails as a request would.
    pub fn check_ledger(&self) -> Result<(), Error> {
        self.owner.blocking(|owner| match (owner.settings().options.on_ledger_error, owner.fault()) {
            (OnLedgerError::Raise, Some(error)) => Err(error.clone().into()),
            _ => Ok(()),
        })
    }

    pub fn host(&self) -> &H {
        &self.owner.host
    }

    /// What the gate has had to say since this was last called.
    pub fn take_log_records(&self) -> LogRecords {
        self.owner.outbox.take()
    }

    /// For a forked child to call on its parent's gate. It takes no lock that the parent may have held.
    pub fn origin_of_child(&self) -> Origin {
        Origin::Forked(self.owner.pause.inherit().flatten())
    }

    pub fn is_closed(&self) -> bool {
        self.owner.is_closed()
    }

    pub fn limit(&self, caller: &impl Caller) -> u32 {
        self.owner.with(caller, |owner| owner.limit())
    }

    /// For a waiter's notice: a status that is cheap however long the queue is, and how many stand ahead.
    pub fn standing(&self) -> (Status, u32) {
        self.owner.run(vec![Errand::ReadSaved]);
        self.owner.twice_if_unsure(Owner::standing)
    }

    /// `waker` is woken on another thread, and must not block.
    pub fn request(&self, request: Request, label: Option<String>, waker: Waker) -> PendingRequest {
        PendingRequest::new(self.tickets.fetch_add(1, Ordering::Relaxed), request, label, waker)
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
            match self.owner.with(caller, |owner| owner.attempt(pending, pressure, &mut prepared)) {
                Step::NeedsErrands => {}
                // Nobody will wake it, so it must look for itself.
                Step::Done(Ok(Outcome::Wait(awaiting, span)))
                    if !self.owner.is_kept.load(Ordering::Relaxed) =>
                {
                    return Ok(Outcome::Wait(awaiting, span.min(LOOK)));
                }
                Step::Done(outcome) => return outcome,
            }
        }
    }

    /// Takes a request out of the queue, and frees a slot that never reached its caller.
    pub fn abort(&self, caller: &impl Caller, pending: &mut PendingRequest) {
        self.owner.with(caller, |owner| owner.abort(pending));
    }

    /// `None` once it is released.
    pub fn slot(&self, caller: &impl Caller, id: SlotId) -> Option<Slot> {
        self.owner.with(caller, |owner| owner.slot(id).cloned())
    }

    pub fn started(&self, caller: &impl Caller, id: SlotId) {
        self.owner.with(caller, |owner| owner.started(id));
    }

    /// Until the slot is tied or released, closing the gate does not free it.
    pub fn begin_spawn(&self, caller: &impl Caller, id: SlotId) -> Result<(), Error> {
        self.owner.with(caller, |owner| owner.begin_spawn(id))
    }

    /// The process that this thread's spawn had started when it was interrupted, if any.
    pub fn lost_child(&self, id: SlotId) -> Option<u32> {
        let children = self.host().children();
        self.owner.blocking(|owner| owner.lost_child(id, &children))
    }

    /// A process that has already ended releases the slot.
    pub fn tie(&self, caller: &impl Caller, id: SlotId, pid: u32, tie: Tie) -> Result<(), Error> {
        self.owner.with(caller, |owner| owner.tie(id, pid, tie))
    }

    /// For a command that is about to `exec`. The slot lasts as long as this process, or as the group to `follow`.
    pub fn become_program(&self, id: SlotId, follow: Option<u32>) {
        self.owner.blocking(|owner| owner.become_program(id, follow));
    }

    /// For a helper that must end before its program does. The program stays counted.
    pub fn leave_program(&self, id: SlotId) {
        self.owner.blocking(|owner| owner.leave_program(id));
    }

    /// Returns whether the slot was still held.
    pub fn release(&self, caller: &impl Caller, id: SlotId) -> bool {
        self.owner.with(caller, |owner| owner.release(id))
    }

    /// The same, unless a process keeps the slot.
    pub fn release_untied(&self, caller: &impl Caller, id: SlotId) -> bool {
        self.owner.with(caller, |owner| owner.release_untied(id))
    }

    /// For when the caller has seen the slot's process exit. Its group may live on.
    pub fn release_ended(&self, caller: &impl Caller, id: SlotId) {
        self.owner.with(caller, |owner| owner.release_ended(id));
    }

    /// Closes the gate as soon as it holds nothing.
    pub fn retire(&self, caller: &impl Caller) {
        self.owner.with(caller, Owner::retire);
    }

    /// Counts a process that already runs. `None` if it has ended.
    pub fn adopt(&self, pid: u32) -> Result<Option<SlotId>, Error> {
        self.keep(&Blocking);
        self.owner.blocking(|owner| owner.adopt(pid))
    }

    pub fn status(&self) -> Status {
        if self.keeper.is_tending(&self.owner) {
            self.keep(&Blocking);
        }
        self.owner.run(vec![Errand::ReadSaved]);
        if let Some(status) = self.owner.twice_if_unsure(Owner::status) {
            return self.with_memory(status);
        }
        let settings = self.owner.blocking(|owner| owner.settings().clone());
        let status = Operator { host: self.host(), settings: &settings }.status();
        self.owner.blocking(|owner| owner.with_own_state(status))
    }

    /// Measures the slots of all pools that have a `memory`.
    pub fn with_memory(&self, mut status: Status) -> Status {
        let settings = self.owner.blocking(|owner| owner.settings().clone());
        let uses = Operator { host: self.host(), settings: &settings }.add_memory(&mut status);
        self.owner.blocking(|owner| owner.note_own_uses(&uses));
        status
    }

    pub fn pause(&self, reason: &str) -> Result<(), Error> {
        self.owner.run(vec![Errand::ReadSaved]);
        self.owner.blocking(|owner| owner.pause(reason))
    }

    pub fn resume(&self) -> Result<(), Error> {
        self.owner.blocking(Owner::resume)
    }

    /// Frees the slots that are tied to no process. Waiters and later requests get [`Error::Closed`].
    pub fn close(&self) {
        close(&self.keeper, &self.owner);
    }

    /// For tests: shortens the breaker's spans.
    pub fn sample_every(&self, often: Duration) {
        self.owner.blocking(|owner| owner.sample_every(often));
    }

    /// Closes every gate of the keeper's process.
    pub fn close_all(keeper: &Arc<Keeper<H>>) {
        keeper.open_gates().iter().for_each(|owner| close(keeper, owner));
    }

    /// The process is ending in good order. Its gates stay usable, and need not be closed.
    pub fn wind_down_all(keeper: &Keeper<H>) {
        keeper.open_gates().iter().for_each(|owner| owner.blocking(Owner::wind_down));
    }

    fn keep(&self, caller: &impl Caller) {
        if !self.is_closed() {
            self.keeper.keep(&self.owner, caller);
        }
    }
}

fn close<H: Host>(keeper: &Arc<Keeper<H>>, owner: &Arc<SharedOwner<H>>) {
    // First, so that the last entry names no group that has ended.
    owner.blocking(Owner::settle_children);
    owner.blocking(Owner::close);
    if owner.blocking(|owner| owner.has_left()) {
        keeper.dismiss(owner);
    } else {
        keeper.keep(owner, &Blocking);
    }
}
