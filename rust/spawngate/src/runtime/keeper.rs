//! The gates of one process, and the one thread that tends them.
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
use super::shared::SharedOwner;
use crate::diagnostic::Diagnostic;
use crate::error::Error;
use crate::log::{Level, LogRecord, LogRecords};
use crate::owner::Errand;
use crate::settings::Settings;

/// Each gate takes three descriptors and reads all the others, so many of them on one pool are a mistake.
const CROWD: usize = 64;

type Shared<H> = Arc<SharedOwner<H>>;

pub struct Keeper<H: Host> {
    host: H,
    gates: Mutex<Gates<H>>,
}

struct Gates<H: Host> {
    open: Vec<Enrolled<H>>,
    /// Those that have made a request. They are kept here until they have left their ledgers.
    tended: Vec<Shared<H>>,
    has_thread: bool,
    has_warned_of_crowd: bool,
}

struct Enrolled<H: Host> {
    owner: Weak<SharedOwner<H>>,
    ledger: PathBuf,
    is_plain: bool,
}

impl<H: Host> Keeper<H> {
    /// A host has one keeper.
    pub fn new(host: H) -> Arc<Self> {
        let gates =
            Gates { open: Vec::new(), tended: Vec::new(), has_thread: false, has_warned_of_crowd: false };
        Arc::new(Self { host, gates: gates.into() })
    }

    pub fn host(&self) -> &H {
        &self.host
    }

    pub(super) fn open_gates(&self) -> Vec<Shared<H>> {
        lock(&self.gates).open.iter().filter_map(|gate| gate.owner.upgrade()).collect()
    }

    /// Before a new gate writes anything.
    pub(super) fn enrol(&self, owner: &Shared<H>, settings: &Settings) -> Result<(), Error> {
        let (ledger, is_plain) = (self.host.resolve(&settings.location.path()), settings.options.orca);
        let gates = &mut *lock(&self.gates);
        gates.open.retain(|gate| gate.owner.upgrade().is_some_and(|owner| !owner.is_closed()));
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
            owner.outbox.add(LogRecords(vec![LogRecord { level: Level::Alarm, text }]));
        }
        gates.open.push(Enrolled { owner: Arc::downgrade(owner), ledger, is_plain });
        Ok(())
    }

    /// Has the thread tend a gate. If the thread cannot be started, the gate has a problem, and its next call tries
    /// again.
    pub(super) fn keep(self: &Arc<Self>, owner: &Shared<H>, caller: &impl Caller) {
        if owner.is_kept.load(Ordering::Relaxed) {
            return;
        }
        let mut gates = lock(&self.gates);
        if !gates.tended.iter().any(|other| Arc::ptr_eq(other, owner)) {
            gates.tended.push(owner.clone());
        }
        let keeper = Arc::downgrade(self);
        let start = || self.host.start_keeper(Box::new(move |events| keeper.upgrade()?.turn(events)));
        let started = if gates.has_thread { Ok(()) } else { start() };
        gates.has_thread = started.is_ok();
        drop(gates);
        self.host.wake_keeper();
        owner.is_kept.store(started.is_ok(), Ordering::Relaxed);
        let problem = started.err().map(|error| Diagnostic::NoKeeper(error.to_string()));
        owner.with(caller, |owner| owner.note_keeper(problem));
    }

    pub(super) fn is_tending(&self, owner: &Shared<H>) -> bool {
        lock(&self.gates).tended.iter().any(|other| Arc::ptr_eq(other, owner))
    }

    /// After the last gate, waits for the threads to end, so that a closed gate leaves nothing behind.
    pub(super) fn dismiss(&self, owner: &Shared<H>) {
        self.stop_tending(owner);
        let has_work = || !lock(&self.gates).tended.is_empty();
        if !has_work() {
            self.host.wake_keeper();
            self.host.join_threads(&has_work);
        }
    }

    fn stop_tending(&self, owner: &Shared<H>) {
        lock(&self.gates).tended.retain(|other| !Arc::ptr_eq(other, owner));
    }

    fn turn(&self, events: Events) -> Option<Duration> {
        let (mut due, mut errands) = (Instant::NEVER, Vec::new());
        let tended = lock(&self.gates).tended.clone();
        for owner in tended {
            let done = owner.in_background(|owner| (owner.tend(events), owner.take_spent_pins()));
            match done.answer.0 {
                Some(next) => due = due.min(next),
                None => self.stop_tending(&owner),
            }
            errands.extend(done.errands.into_iter().map(|errand| (owner.clone(), errand)));
        }
        self.hand_over(errands);
        let mut gates = lock(&self.gates);
        gates.has_thread = !gates.tended.is_empty();
        // A gate that came during this turn has woken the keeper, so its sleep will end at once.
        let longest = if due == Instant::NEVER { Duration::ZERO } else { due.since(self.host.instant()) };
        gates.has_thread.then_some(longest)
    }

    fn hand_over(&self, mut errands: Vec<(Shared<H>, Errand)>) {
        if errands.is_empty() {
            return;
        }
        // A home folder that hangs should hold up nothing else.
        errands.sort_by_key(|(_, errand)| errand.needs_home());
        let errands = Arc::new(errands);
        let handed = errands.clone();
        let job = move || handed.iter().for_each(|(owner, errand)| owner.run_in_background(*errand));
        if self.host.spawn(Box::new(job)).is_err() {
            errands.iter().for_each(|(owner, errand)| owner.run_without_a_thread(*errand));
        }
    }
}
