//! The runtime that ships, in one simulated process: a gate, its keeper and its requests' wakers.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::task::Wake;
use std::time::Duration;

use spawngate::{
    Blocking, Error, Gate, Keeper, LogRecords, Options, Origin, Outcome, PendingRequest, Settings,
};
use spawngate_protocol::RequestOptions;
use spawngate_system::{Clock, Events, lock};

use crate::host::Simulated;

pub const CHANGE: Events =
    Events { change: true, moved_up: false, exit: false, asked: false, watches_lost: false };

pub struct Daemon {
    pub keeper: Arc<Keeper<Simulated>>,
    gate: Gate<Simulated>,
    woken: Arc<Mutex<Vec<u64>>>,
    tickets: Mutex<u64>,
}

pub struct Request {
    pub ticket: u64,
    pub pending: PendingRequest,
}

#[derive(Default)]
pub struct Tick {
    /// The tickets of the requests that have been woken since the last turn.
    pub wake: Vec<u64>,
    /// `None` if no keeper runs.
    pub again_in: Option<Duration>,
}

struct Woken(u64, Arc<Mutex<Vec<u64>>>);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        lock(&self.1).push(self.0);
    }
}

pub fn settings(host: &Simulated, options: Options) -> Settings {
    Settings::resolve(host, options, &mut LogRecords::default()).expect("valid options")
}

impl Daemon {
    pub fn join(host: &Simulated, options: Options) -> Self {
        let keeper = Keeper::new(host.clone());
        let joined = Gate::join(&keeper, &settings(host, options), Origin::New, |_| ());
        Self {
            keeper,
            gate: joined.expect("the only gate of its process"),
            woken: Arc::default(),
            tickets: Mutex::default(),
        }
    }

    pub fn request(&self, options: RequestOptions, label: Option<String>) -> Request {
        let ticket = *lock(&self.tickets) + 1;
        *lock(&self.tickets) = ticket;
        let waker = Arc::new(Woken(ticket, self.woken.clone())).into();
        Request { ticket, pending: self.gate.request(options, self.host().instant(), label, waker) }
    }

    pub fn attempt(&self, request: &mut Request) -> Result<Outcome, Error> {
        self.gate.attempt(&Blocking, &mut request.pending, None)
    }

    /// Attempts again at once after each lost race.
    pub fn settle(&self, request: &mut Request) -> Result<Outcome, Error> {
        let mut outcomes = (0..64).map(|_| self.attempt(request));
        outcomes.find(|outcome| !matches!(outcome, Ok(Outcome::Retry(_)))).expect("an end to the retries")
    }

    pub fn abort(&self, request: &mut Request) {
        self.gate.abort(&Blocking, &mut request.pending);
    }

    /// One turn of the keeper, without the jobs that it starts.
    pub fn turn(&self, events: Events) -> Tick {
        let again_in = self.host().turn_keeper(events);
        Tick { wake: std::mem::take(&mut lock(&self.woken)), again_in }
    }

    pub fn run_jobs(&self) {
        self.host().take_jobs().into_iter().for_each(|job| job());
    }

    /// A turn and its jobs. A job may wake a request, and may need the keeper sooner than the turn said.
    pub fn tick(&self, events: Events) -> Tick {
        let mut tick = self.turn(events);
        while self.host().has_jobs() {
            self.run_jobs();
            let next = self.turn(Events::default());
            tick = Tick { wake: [tick.wake, next.wake].concat(), again_in: next.again_in };
        }
        tick
    }
}

impl Deref for Daemon {
    type Target = Gate<Simulated>;

    fn deref(&self) -> &Self::Target {
        &self.gate
    }
}

impl Drop for Daemon {
    /// A job holds its gate, whose host holds the job.
    fn drop(&mut self) {
        self.host().take_jobs();
    }
}
