//! A pool on a simulated machine, for tests that tell a story step by step.

use std::time::Duration;

use spawngate::{Blocking, Options, Outcome, SlotId, Tie};
use spawngate_protocol::{Budget, Intent, RequestOptions, WaitReason};
use spawngate_system::{Clock, Events};

use crate::daemon::{Daemon, Request};
use crate::machine::{Life, Machine, Who};
use crate::solo::Solo;
use crate::witness::Terms;

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);

pub struct Pool {
    pub solo: Solo,
    pub options: Options,
}

impl Pool {
    pub fn new(limit: u32) -> Self {
        Self::paced(limit, Budget::default())
    }

    pub fn paced(limit: u32, budget: Budget) -> Self {
        let terms = Terms { budget, ..Terms::cap(limit) };
        Self { solo: Solo::new(Machine::new(terms)), options: terms.options() }
    }

    pub fn join(&self) -> Daemon {
        self.solo.join(self.options.clone())
    }

    pub fn pass(&self, span: Duration) {
        let machine = &mut *self.solo.machine();
        machine.now = machine.now + span;
    }

    /// Plays the gate's keeper for at most `span`. Returns after how long it woke a waiter, if it did.
    pub fn keep(&self, gate: &Daemon, span: Duration) -> Option<Duration> {
        let mut passed = Duration::ZERO;
        loop {
            let tick = gate.tick(Events { change: passed.is_zero(), ..Events::default() });
            if !tick.wake.is_empty() || passed == span {
                return (!tick.wake.is_empty()).then_some(passed);
            }
            let nap = tick.again_in.expect("an open gate").min(span - passed);
            self.pass(nap);
            passed += nap;
        }
    }

    pub fn spawn(&self, gate: &Daemon) -> Who {
        self.tie_to_child(gate, take(gate, RequestOptions::default()).expect("a free slot"), Tie::default())
    }

    pub fn tie_to_child(&self, gate: &Daemon, id: SlotId, tie: Tie) -> Who {
        let now = gate.host().instant();
        let child = self.solo.machine().processes.start_child(gate.host().who, now);
        let pid = self.solo.machine().processes[child].pid;
        gate.tie(&Blocking, id, pid, tie).expect("an untied slot");
        child
    }

    pub fn set_life(&self, gate: &Daemon, life: Life) {
        self.solo.machine().processes[gate.host().who].life = life;
    }

    /// What a newcomer leaves of the files that it finds.
    pub fn files_after_a_visit(&self) -> usize {
        self.join().close();
        self.solo.machine().names().len()
    }
}

pub fn declared(intent: Intent) -> RequestOptions {
    RequestOptions { intent: Some(intent), ..RequestOptions::default() }
}

pub fn queued() -> RequestOptions {
    RequestOptions { wait: Some(true), ..RequestOptions::default() }
}

pub fn take(gate: &Daemon, options: RequestOptions) -> Option<SlotId> {
    let mut request =
        gate.request(RequestOptions { timeout: Some(Duration::ZERO), wait: Some(false), ..options }, None);
    if let Ok(Outcome::Granted(id, _)) = gate.settle(&mut request) { Some(id) } else { None }
}

pub fn wait(gate: &Daemon, options: RequestOptions) -> (Request, WaitReason, Duration) {
    let mut request = gate.request(options, None);
    match gate.settle(&mut request) {
        Ok(Outcome::Wait(reason, deadline)) => (request, reason, deadline),
        other => panic!("{other:?} instead of a wait"),
    }
}

/// How many automatic starts the bucket allows now.
pub fn drain(gate: &Daemon) -> usize {
    (0..100)
        .map_while(|_| take(gate, declared(Intent::Automation)).map(|id| gate.release(&Blocking, id)))
        .count()
}
