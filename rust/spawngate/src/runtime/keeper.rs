//! The gates of one process, and the one thread that serves them.
//!
//! It runs from the first request until the last gate closes. It calls nothing of the program's, and hands what is
//! slow to short-lived threads, so neither can keep an entry from being refreshed.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use spawngate_protocol::Instant;
use spawngate_system::{Events, Host, lock};

use super::caller::Caller;
use super::shared::SharedState;
use crate::diagnostic::Diagnostic;
use crate::effects::Task;
use crate::error::Error;
use crate::log::{Level, LogRecord, LogRecords};
use crate::reports::Source;
use crate::settings::Settings;

/// Each gate takes three descriptors and reads all the others, so many of them on one pool are a mistake.
const CROWD: usize = 64;

type Shared<H> = Arc<SharedState<H>>;

pub struct Keeper<H: Host> {
    host: H,
    gates: Mutex<Gates<H>>,
}

struct Gates<H: Host> {
    open: Vec<Enrolled<H>>,
    /// Those that have made a request. They are kept here until they have left their ledgers.
    served: Vec<Shared<H>>,
    has_thread: bool,
    has_warned_of_crowd: bool,
}

struct Enrolled<H: Host> {
    shared: Weak<SharedState<H>>,
    ledger: PathBuf,
    is_plain: bool,
}

impl<H: Host> Keeper<H> {
    /// A host has one keeper.
    pub fn new(host: H) -> Arc<Self> {
        let gates =
            Gates { open: Vec::new(), served: Vec::new(), has_thread: false, has_warned_of_crowd: false };
        Arc::new(Self { host, gates: gates.into() })
    }

    pub fn host(&self) -> &H {
        &self.host
    }

    pub(super) fn open_gates(&self) -> Vec<Shared<H>> {
        lock(&self.gates).open.iter().filter_map(|gate| gate.shared.upgrade()).collect()
    }

    /// Before a new gate writes anything.
    pub(super) fn enrol(&self, shared: &Shared<H>, settings: &Settings) -> Result<(), Error> {
        let (ledger, is_plain) = (self.host.resolve(&settings.location.path()), settings.options.orca);
        let gates = &mut *lock(&self.gates);
        gates.open.retain(|gate| gate.shared.upgrade().is_some_and(|shared| !shared.is_closed()));
        let beside = || gates.open.iter().filter(|gate| gate.ledger.as_os_str() == ledger.as_os_str());
        if is_plain && beside().any(|gate| gate.is_plain) {
            return Err(Error::SecondPlainWriter {
                directory: ledger,
                pid: self.host.identity().process.pid,
            });
        }
        if beside().count() >= CROWD && !std::mem::replace(&mut gates.has_warned_of_crowd, true) {
            let text = format!(
                "this process has more than {CROWD} open gates on the pool {:?}. Each takes descriptors and reads \
                 all the others, and one that runs out of descriptors cannot keep the cap; share one Gate instead",
                settings.options.pool
            );
            shared.outbox.add(LogRecords(vec![LogRecord { level: Level::Alarm, text }]));
        }
        gates.open.push(Enrolled { shared: Arc::downgrade(shared), ledger, is_plain });
        Ok(())
    }

    /// Has the thread serve a gate. If the thread cannot be started, the gate has a problem, and its next call tries
    /// again.
    pub(super) fn keep(self: &Arc<Self>, shared: &Shared<H>, caller: &impl Caller) {
        if shared.is_kept.load(Ordering::Relaxed) {
            return;
        }
        let mut gates = lock(&self.gates);
        if !gates.served.iter().any(|other| Arc::ptr_eq(other, shared)) {
            gates.served.push(shared.clone());
        }
        let keeper = Arc::downgrade(self);
        let start = || self.host.start_keeper(Box::new(move |events| keeper.upgrade()?.turn(events)));
        let started = if gates.has_thread { Ok(()) } else { start() };
        gates.has_thread = started.is_ok();
        drop(gates);
        self.host.wake_keeper();
        shared.is_kept.store(started.is_ok(), Ordering::Relaxed);
        let problem = started.err().map(|error| Diagnostic::NoKeeper(error.to_string()));
        shared.with(caller, |state| {
            state.owner.reports.recorder.note_keeper(problem.is_none());
            state.owner.reports.problems.note(Source::Keeper, problem);
        });
    }

    pub(super) fn is_serving(&self, shared: &Shared<H>) -> bool {
        lock(&self.gates).served.iter().any(|other| Arc::ptr_eq(other, shared))
    }

    /// After the last gate, waits for the threads to end, so that a closed gate leaves nothing behind.
    pub(super) fn dismiss(&self, shared: &Shared<H>) {
        self.stop_serving(shared);
        let has_work = || !lock(&self.gates).served.is_empty();
        if !has_work() {
            self.host.wake_keeper();
            self.host.join_threads(&has_work);
        }
    }

    fn stop_serving(&self, shared: &Shared<H>) {
        lock(&self.gates).served.retain(|other| !Arc::ptr_eq(other, shared));
    }

    fn turn(&self, events: Events) -> Option<Duration> {
        let (mut due, mut tasks) = (Instant::NEVER, Vec::new());
        let served = lock(&self.gates).served.clone();
        for shared in served {
            let done = shared.in_background(|state| (state.tick(events), state.take_spent_pins()));
            match done.answer.0 {
                Some(next) => due = due.min(next),
                None => self.stop_serving(&shared),
            }
            tasks.extend(done.tasks.into_iter().map(|task| (shared.clone(), task)));
        }
        self.hand_over(tasks);
        let mut gates = lock(&self.gates);
        gates.has_thread = !gates.served.is_empty();
        // A gate that came during this turn has woken the keeper, so its sleep will end at once.
        let longest = if due == Instant::NEVER { Duration::ZERO } else { due.since(self.host.instant()) };
        gates.has_thread.then_some(longest)
    }

    fn hand_over(&self, mut tasks: Vec<(Shared<H>, Task)>) {
        if tasks.is_empty() {
            return;
        }
        // A home folder that hangs should hold up nothing else.
        tasks.sort_by_key(|(_, task)| task.needs_home());
        let tasks = Arc::new(tasks);
        let handed = tasks.clone();
        let job = move || handed.iter().for_each(|(shared, task)| shared.run_in_background(*task));
        if self.host.spawn(Box::new(job)).is_err() {
            tasks.iter().for_each(|(shared, task)| shared.run_without_a_thread(*task));
        }
    }
}
