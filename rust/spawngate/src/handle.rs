//! What a program holds. A fork copies these, and this is the one place that says what the copies mean.
//!
//! | In the child | Is |
//! |---|---|
//! | A gate | A new owner from its first use, with its parent's settings and pause |
//! | A request | A new request to that owner, as old as its parent's |
//! | A slot | Its parent's, so it does nothing |

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use spawngate_protocol::{Instant, Pressure, RequestOptions, Spawn};
use spawngate_system::{Clock, Epoch, PerProcess, System, lock};

use crate::error::Error;
use crate::log::{LogForwarder, LogRecords};
use crate::requests::{Outcome, PendingRequest};
use crate::runtime::{Caller, Gate, Keeper, Origin};
use crate::settings::Settings;
use crate::slots::SlotId;
use crate::waker::{Alarm, Waker};

static KEEPER: PerProcess<Arc<Keeper<System>>> = PerProcess::empty();

/// This process's. Two would take each other's wake-ups.
pub fn keeper() -> &'static Arc<Keeper<System>> {
    KEEPER.get_or_make(|_| Keeper::new(System::current().clone()))
}

/// Closes every gate that this process has used.
pub fn close_all() {
    KEEPER.get().inspect(|keeper| Gate::close_all(keeper));
}

/// The process is ending in good order. Its gates stay usable, and need not be closed.
pub fn wind_down_all() {
    KEEPER.get().inspect(|keeper| Gate::wind_down_all(keeper));
}

pub struct GateHandle {
    settings: Settings,
    forwarder: LogForwarder,
    gate: PerProcess<Result<Gate<System>, Error>>,
    /// Outside the gate, so that a child of a closed one knows it.
    is_closed: AtomicBool,
}

impl GateHandle {
    /// It touches nothing until [`GateHandle::join`].
    pub fn new(settings: Settings, forwarder: LogForwarder) -> Self {
        Self { settings, forwarder, gate: PerProcess::empty(), is_closed: false.into() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// This process's gate, if it has joined.
    pub fn joined(&self) -> Option<&Gate<System>> {
        self.gate.get()?.as_ref().ok()
    }

    /// Slow, the first time in each process.
    pub fn join(&self) -> Result<&Gate<System>, Error> {
        let joined = self.gate.get_or_make(|parent| {
            let origin = parent.and_then(|it| it.as_ref().ok()).map_or(Origin::New, Gate::origin_of_child);
            // Before any other thread can see it.
            Gate::join(keeper(), &self.settings, origin, self.forwarder)
                .inspect(|gate| self.close_if_closed(gate))
        });
        // A thread that closed it meanwhile found no gate yet.
        joined.as_ref().inspect(|gate| self.close_if_closed(gate)).map_err(Clone::clone)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst) || self.joined().is_some_and(Gate::is_closed)
    }

    /// Slow.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.joined().inspect(|gate| gate.close());
    }

    pub fn take_log_records(&self) -> LogRecords {
        self.joined().map(Gate::take_log_records).unwrap_or_default()
    }

    fn close_if_closed(&self, gate: &Gate<System>) {
        if self.is_closed.load(Ordering::SeqCst) {
            gate.close();
        }
    }
}

pub struct RequestHandle {
    options: RequestOptions,
    spawn: OnceLock<Spawn>,
    kind: OnceLock<String>,
    made: Instant,
    label: Option<String>,
    state: PerProcess<(Mutex<PendingRequest>, Arc<Alarm>)>,
}

impl RequestHandle {
    pub fn new(options: RequestOptions, label: Option<String>) -> Self {
        Self {
            options,
            spawn: OnceLock::new(),
            kind: OnceLock::new(),
            made: System::current().instant(),
            label,
            state: PerProcess::empty(),
        }
    }

    /// For a helper, before the first attempt.
    pub fn expect_child(&self, spawn: Spawn) {
        let _ = self.spawn.set(spawn);
    }

    /// Before the first attempt: its size is to be learned from the runs of this kind.
    pub fn learn_as(&self, kind: String) {
        let _ = self.kind.set(kind);
    }

    pub fn wants_memory(&self) -> bool {
        self.options.memory.is_some() || self.kind.get().is_some()
    }

    /// `gate` is this process's, of the same handle each time.
    pub fn attempt(
        &self,
        gate: &Gate<System>,
        caller: &impl Caller,
        pressure: Option<Pressure>,
    ) -> Result<Outcome, Error> {
        let (pending, alarm) = self.state.get_or_make(|_| {
            let alarm = Arc::<Alarm>::default();
            let options = RequestOptions { spawn: self.spawn.get().copied(), ..self.options };
            let pending = gate.request(options, self.made, self.label.clone(), alarm.clone().into());
            (pending.of_kind(self.kind.get().cloned()).into(), alarm)
        });
        alarm.reset();
        gate.attempt(caller, &mut lock(pending), pressure)
    }

    /// Has `waker` woken with `token` when the request should attempt again, or at once if it already should.
    pub fn wake_through(&self, waker: &Waker, token: u64) {
        match self.state.get() {
            Some((_, alarm)) => alarm.direct_to(waker, token),
            None => Alarm::due().direct_to(waker, token),
        }
    }

    pub fn is_queued(&self) -> bool {
        self.state.get().is_some_and(|(pending, _)| lock(pending).is_queued())
    }

    /// Leaves the queue, and frees a slot that never reached the caller.
    pub fn abort(&self, gate: &Gate<System>, caller: &impl Caller) {
        if let Some((pending, _)) = self.state.get() {
            gate.abort(caller, &mut lock(pending));
        }
    }
}

pub struct SlotHandle {
    gate: Arc<GateHandle>,
    /// `None` for a process that had ended before it was adopted.
    id: Option<SlotId>,
    epoch: Epoch,
}

impl SlotHandle {
    pub fn new(gate: Arc<GateHandle>, id: Option<SlotId>) -> Self {
        Self { gate, id, epoch: Epoch::current() }
    }

    pub fn gate(&self) -> &GateHandle {
        &self.gate
    }

    /// `None` where there is nothing to act on.
    pub fn own_id(&self) -> Option<SlotId> {
        self.id.filter(|_| self.epoch == Epoch::current())
    }
}
