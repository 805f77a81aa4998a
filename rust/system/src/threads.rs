//! Our threads in somebody else's program. None of them takes a signal, and none outlives the last gate.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::family;
use crate::mutex::lock;
use crate::os::Watcher;
use crate::seam::{Events, Job, Turn};

const STACK: usize = 512 * 1024;
/// How often the keeper looks while it has no descriptor to sleep on, or after a panic.
const BLIND_SLEEP: Duration = Duration::from_millis(30);
/// Giving up the directory watcher takes the kernel some milliseconds, so a run of waits keeps it.
const SHED_AFTER: Duration = Duration::from_secs(1);
const JOIN_WITHIN: Duration = Duration::from_secs(1);

/// Starts a thread that has every signal blocked from its first instruction.
pub fn spawn_quietly(name: &str, job: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    family::with_signals_blocked(|| thread::Builder::new().name(name.into()).stack_size(STACK).spawn(job))
}

#[derive(Default)]
pub struct OwnThreads {
    pub watcher: Arc<Watcher>,
    /// How many are running a job.
    pub workers: Arc<AtomicU64>,
    /// A new keeper can start before the last has quite ended. Only the very last closes the watcher.
    keepers: Arc<Mutex<usize>>,
    /// Each with a channel that closes when it ends, since a thread cannot be joined with a timeout.
    started: Mutex<Vec<(JoinHandle<()>, Receiver<()>)>>,
    /// In a process that must have no threads, what they would do.
    put_off: Option<Mutex<PutOff>>,
}

#[derive(Default)]
struct PutOff {
    turn: Option<Turn>,
    jobs: Vec<Job>,
}

impl OwnThreads {
    pub fn none() -> Self {
        Self { put_off: Some(Mutex::default()), ..Self::default() }
    }

    /// Does what was put off, until the keeper ends or `longest` gives `None`.
    pub fn keep(&self, mut longest: impl FnMut() -> Option<Duration>) {
        let Some(put_off) = &self.put_off else { return };
        let Some(mut turn) = lock(put_off).turn.take() else { return };
        serve(&self.watcher, |events| {
            let sleep = turn(events);
            let jobs = std::mem::take(&mut lock(put_off).jobs);
            jobs.into_iter().for_each(|job| job());
            Some(sleep?.min(longest()?))
        });
        lock(put_off).turn = Some(turn);
    }

    pub fn start_keeper(&self, turn: Turn) -> io::Result<()> {
        if let Some(put_off) = &self.put_off {
            lock(put_off).turn = Some(turn);
            return Ok(());
        }
        let keeper = Keeper::new(self.watcher.clone(), self.keepers.clone());
        self.spawn("spawngate", move || keeper.run(turn))
    }

    pub fn start_worker(&self, job: Job) -> io::Result<()> {
        if let Some(put_off) = &self.put_off {
            lock(put_off).jobs.push(job);
            return Ok(());
        }
        let workers = self.workers.clone();
        self.spawn("spawngate-work", move || {
            workers.fetch_add(1, Ordering::Relaxed);
            job();
            workers.fetch_sub(1, Ordering::Relaxed);
        })
    }

    fn spawn(&self, name: &str, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (runs, ended) = channel();
        let thread = spawn_quietly(name, move || {
            job();
            drop(runs);
        })?;
        let mut started = lock(&self.started);
        started.retain(|(thread, _)| !thread.is_finished());
        started.push((thread, ended));
        Ok(())
    }

    pub fn join(&self, has_new_work: &dyn Fn() -> bool) {
        let (mut started, began) = (std::mem::take(&mut *lock(&self.started)), Instant::now());
        while let Some((thread, ended)) = started.pop_if(|_| began.elapsed() < JOIN_WITHIN && !has_new_work())
        {
            match ended.recv_timeout(Duration::from_millis(1)) {
                Err(RecvTimeoutError::Disconnected) => _ = thread.join(),
                _ => started.push((thread, ended)),
            }
        }
        lock(&self.started).append(&mut started);
    }
}

struct Keeper {
    watcher: Arc<Watcher>,
    keepers: Arc<Mutex<usize>>,
}

impl Keeper {
    /// Opens the watcher at once, so that the request which starts the keeper can watch its child.
    fn new(watcher: Arc<Watcher>, keepers: Arc<Mutex<usize>>) -> Self {
        *lock(&keepers) += 1;
        watcher.open();
        Self { watcher, keepers }
    }

    fn run(self, turn: Turn) {
        serve(&self.watcher, turn);
        self.watcher.shed();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let mut keepers = lock(&self.keepers);
        *keepers -= 1;
        if *keepers == 0 {
            self.watcher.close();
        }
    }
}

/// Takes turns and sleeps, until a turn gives `None`.
fn serve(watcher: &Watcher, mut turn: impl FnMut(Events) -> Option<Duration>) {
    let mut changed_at = Instant::now();
    loop {
        let is_open = watcher.open();
        let events = if is_open { watcher.drain() } else { Events::ANY };
        let Ok(turned) = catch_unwind(AssertUnwindSafe(|| turn(events))) else {
            thread::sleep(BLIND_SLEEP);
            continue;
        };
        let Some(longest) = turned else { return };
        if events.change {
            changed_at = Instant::now();
        } else if changed_at.elapsed() > SHED_AFTER {
            watcher.shed();
        }
        if is_open { watcher.sleep(longest) } else { thread::sleep(longest.min(BLIND_SLEEP)) }
    }
}
