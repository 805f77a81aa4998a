//! Gates whose calls run one at a time, each to its end.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use spawngate::{Options, Status};
use spawngate_protocol::RequestOptions;
use spawngate_system::{Notice, lock};

use crate::daemon::Daemon;
use crate::host::{Call, Disk, Flaw, Port, Simulated, error_of};
use crate::machine::{HOUR, Ledger, Machine, Op, Reply, Who, folder_of};
use crate::watches::{Watched, Watches};
use crate::witness::{Hold, Load, Rule, Violation};

/// A gate that takes more steps than this in its life is taken to hang.
const MOST_STEPS: u32 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Use<'a> {
    Op(&'a Op),
    Call(Call),
}

/// Runs before a use of the machine, and may make it fail. It does not see the uses that it causes itself.
type Interceptor = Box<dyn FnMut(Who, Use<'_>) -> Option<io::ErrorKind> + Send>;

#[derive(Clone)]
pub struct Solo {
    machine: Arc<Mutex<Machine>>,
    interceptor: Arc<Mutex<Option<Interceptor>>>,
    pub disk: Arc<Disk>,
    pub listing_takes: Arc<Mutex<Duration>>,
    /// Without them nothing can be watched, and every gate polls.
    pub watches: Option<Arc<Mutex<Watches>>>,
}

struct Direct(Solo, Who, AtomicU32);

impl Direct {
    fn with_watches<T>(&self, act: impl FnOnce(&mut Watches) -> T) -> Option<T> {
        self.0.watches.as_ref().map(|watches| act(&mut lock(watches)))
    }

    fn intercept(&self, what: Use<'_>) -> Option<io::ErrorKind> {
        assert!(self.2.fetch_add(1, Ordering::Relaxed) < MOST_STEPS, "the gate hangs, at {what:?}");
        self.0.interceptor.try_lock().ok()?.as_mut()?(self.1, what)
    }
}

impl Port for Direct {
    fn call(&self, op: Op) -> Reply {
        if let Some(kind) = self.intercept(Use::Op(&op)) {
            return Reply::Failed(kind);
        }
        let machine = &mut *self.0.machine();
        if matches!(op, Op::EndListing(_)) {
            machine.now = machine.now + *lock(&self.0.listing_takes);
        }
        if matches!(&op, Op::Publish { to: name, .. } | Op::Remove(name) if folder_of(name).is_none()) {
            self.with_watches(|it| it.fire(&Watched::Ledgers));
        }
        machine.apply(self.1, &op, 0)
    }

    fn watch(&self, pid: Option<u32>) -> Option<Arc<()>> {
        self.with_watches(|it| it.add(self.1, pid.map_or(Watched::Ledgers, Watched::Process)))
    }

    fn listen(&self, fifo: &str) -> Option<Arc<()>> {
        self.with_watches(|it| it.add(self.1, Watched::Fifo(fifo.into())))
    }

    fn has_listeners(&self) -> bool {
        self.with_watches(|it| it.any(|watched| matches!(watched, Watched::Fifo(_)))) == Some(true)
    }

    fn has_listener(&self, fifo: &str) -> bool {
        self.with_watches(|it| it.any(|watched| *watched == Watched::Fifo(fifo.into()))) == Some(true)
    }

    fn notify(&self, fifo: &str, notice: Notice) {
        self.with_watches(|it| it.fire_with(&Watched::Fifo(fifo.into()), |events| events.note(notice)));
    }

    fn wake_keeper(&self) {
        self.with_watches(|it| it.wake_keeper(self.1));
    }

    fn allow(&self, call: Call) -> io::Result<()> {
        self.intercept(Use::Call(call)).map(error_of).map_or(Ok(()), Err)
    }
}

impl Solo {
    pub fn new(machine: Machine) -> Self {
        let (interceptor, listing_takes) = Default::default();
        let (machine, disk) = (Arc::new(machine.into()), Disk::with_home().into());
        Self { machine, interceptor, disk, listing_takes, watches: None }
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.try_lock().expect("one user at a time")
    }

    pub fn intercept(&self, with: impl FnMut(Who, Use<'_>) -> Option<io::ErrorKind> + Send + 'static) {
        *lock(&self.interceptor) = Some(Box::new(with));
    }

    pub fn stop_intercepting(&self) {
        let stopped = lock(&self.interceptor).take();
        drop(stopped);
    }

    pub fn process(&self, namespace: u64, flaw: Option<Flaw>) -> Simulated {
        let machine = &mut *self.machine();
        let who = machine.processes.start_owner(namespace, machine.now);
        let mut host = Simulated::new(Arc::new(Direct(self.clone(), who, 0.into())), machine, who, flaw);
        host.disk = self.disk.clone();
        host
    }

    /// A `spawngate run`, in a process that descends from that of `parent`.
    pub fn command(&self, options: Options, parent: Option<&Daemon>) -> Daemon {
        let host = self.process(0, None);
        self.machine().processes[host.who].parent = parent.map(|gate| gate.host().who);
        Daemon::join(&host, Options { follows_pool: true, single_request: true, ..options })
    }

    pub fn join(&self, options: Options) -> Daemon {
        Daemon::join(&self.process(0, None), options)
    }
}

/// For a machine on which no call is under way: a newcomer must count what is held, no more and no less, and once
/// every process has ended and two hours have passed, one more must leave the directory empty.
pub fn audit(machine: &Machine, flaw: Option<Flaw>) -> Result<(), Violation> {
    let (solo, options) = (Solo::new(machine.clone()), machine.witness.terms.options());
    let Machine { witness, processes, now, .. } = machine;
    let Status { in_use, memory, .. } = Daemon::join(&solo.process(0, flaw), options.clone()).status();
    let least = witness.weight(processes, |hold| hold.is_certain(processes));
    // Children in another namespace cannot be seen to end.
    let is_unseen = |owner: Who| processes[owner].namespace != 0;
    let may_count = |it: &Hold| it.is_possible(processes) || (it.child.is_some() && is_unseen(it.owner));
    let Load { weight: most, memory: most_memory, .. } = witness.load(*now, may_count);
    let story = |_: &_| format!("status says {in_use}, where {least} to {most} are held");
    solo.machine().witness.require(Rule::StatusIsExact, (least..=most).contains(&in_use), story);
    // So a request that was refused has left no promise, and one that was granted has.
    let (taken, least) = (
        memory.map_or(0, |it| it.promised + it.used),
        witness.memory(processes, |it| it.is_certain(processes)),
    );
    let story = |_: &_| format!("status says {taken} bytes, where {least} to {most_memory} are taken");
    solo.machine().witness.require(Rule::StatusIsExact, (least..=most_memory).contains(&taken), story);

    solo.machine().end_all();
    // Before the pids are free again, since nothing tells a plain entry's writer from a stranger with its pid.
    let last = solo.process(0, flaw);
    solo.machine().now = *now + 2 * HOUR;
    Daemon::join(&last, options.clone()).close();
    if witness.terms.memory.is_some() {
        let gate = Daemon::join(&solo.process(0, flaw), Options { pool: "other".into(), ..options });
        let _ = gate
            .settle(&mut gate.request(RequestOptions { memory: Some(1), ..RequestOptions::default() }, None));
        gate.close();
    }
    let machine = &mut *solo.machine();
    let mut left = machine.names();
    left.retain(|name| Ledger::of(name) != Ledger::Flag);
    machine.witness.require(Rule::NothingIsLeft, left.is_empty(), |_| format!("{left:?} are left"));
    machine.witness.violation.take().map_or(Ok(()), Err)
}
