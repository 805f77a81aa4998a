//! How a gate with waiters learns that its turn may have come. `queue/watchers.rs` of the protocol has the rule.
//!
//! A gate that sleeps relies on the gate before it. That one wakes it on leaving, is watched in case it dies, and is
//! checked now and then in case it has been stopped.

use std::time::Duration;

use rustc_hash::FxHashMap;
use spawngate_protocol::{Health, Member, Place, Process, Rank, State, WATCHERS, Waiter, scope};
use spawngate_system::{Host, Notice};

use crate::ledger::Ledger;
use crate::searches::Searches;
use crate::timers::POLL_INTERVAL;

/// With this many gates ahead, one that sleeps trades its entry for a ticket. One that cannot sleep polls, since every
/// change would wake it, and a user has few inotify instances.
pub const FAR: usize = 8;
const POLL_FOR_EACH_AHEAD: Duration = Duration::from_millis(2);
/// A sleeper checks the queue for itself in the end, for what nothing else shows, such as a frozen cgroup.
const SLEEP_FOR_EACH_AHEAD: Duration = Duration::from_secs(2);
const CHECK_PREDECESSOR: Duration = Duration::from_millis(1500);
/// With more ahead than this, those checks are rarer in proportion. So they cost little however long the queue is.
const CHECKED_IN_TIME: usize = 16;
/// Each watch is a descriptor.
const HOLDER_WATCHES: usize = 16;

pub struct Sleep<H: Host> {
    host: H,
    /// Where it stood at the end of its last call.
    place: Option<Place>,
    /// How many gates wait before it. While it sleeps, only those of its group count.
    ahead: usize,
    /// The gate that it sleeps behind. `None` while it watches.
    predecessor: Option<Process>,
    /// Of that gate while it sleeps, and else of the holders, by pid.
    watches: FxHashMap<u32, H::Watch>,
    /// While it watches: its pool's waiters that other pools must leave memory for.
    queued_for_memory: Vec<Waiter>,
}

impl<H: Host> Sleep<H> {
    pub fn new(host: H) -> Self {
        Self {
            host,
            place: None,
            ahead: 0,
            predecessor: None,
            watches: FxHashMap::default(),
            queued_for_memory: Vec::new(),
        }
    }

    pub fn is_asleep(&self) -> bool {
        self.predecessor.is_some()
    }

    pub fn ahead(&self) -> usize {
        self.ahead
    }

    pub fn is_far(&self) -> bool {
        self.is_asleep() && self.ahead >= FAR
    }

    /// Whether it wants to be woken by every change in its ledgers.
    pub fn watches_ledgers(&self) -> bool {
        !self.is_asleep() && self.ahead < FAR
    }

    pub fn queued_for_memory(&self) -> &[Waiter] {
        &self.queued_for_memory
    }

    pub fn set_queued_for_memory(&mut self, waiters: Vec<Waiter>) {
        self.queued_for_memory = if self.is_asleep() { Vec::new() } else { waiters };
    }

    pub fn forget_waiter(&mut self, rank: Rank) {
        self.queued_for_memory.retain(|waiter| waiter.since != rank.since);
    }

    /// Chooses between watching and sleeping, by the last listing. Returns whether the gate has just begun to listen, and
    /// so may have missed a wake-up since that listing.
    pub fn choose(&mut self, pool: &mut Ledger<H>, place: Place) -> bool {
        let (ahead, _) =
            place.neighbours(pool.stem(), pool.snapshot().members(), scope(self.host.identity()));
        // Nobody would wake a gate whose entry could not be written.
        let may_sleep = ahead.len() >= WATCHERS && pool.health() == Health::Usable;
        let running = if may_sleep { self.nearest_running(ahead.iter().rev(), |_| ()) } else { Vec::new() };
        let in_group = ahead.len();
        let is_new = running.len() == WATCHERS && pool.listen();
        self.predecessor =
            running.first().copied().filter(|_| running.len() == WATCHERS && pool.is_listening());
        self.ahead = if self.is_asleep() { in_group } else { place.gates_ahead(pool.snapshot().members()) };
        is_new
    }

    /// The longest that it may go without checking the queue.
    pub fn interval(&self) -> Duration {
        match self.ahead {
            ahead if self.is_asleep() => SLEEP_FOR_EACH_AHEAD.saturating_mul(ahead as u32),
            ..FAR => POLL_INTERVAL,
            ahead => POLL_FOR_EACH_AHEAD.saturating_mul(ahead as u32).min(POLL_INTERVAL),
        }
    }

    /// The same for checking its predecessor, if it has one.
    pub fn predecessor_interval(&self) -> Option<Duration> {
        let with_watch = CHECK_PREDECESSOR.mul_f32((self.ahead as f32 / CHECKED_IN_TIME as f32).max(1.0));
        self.predecessor.map(|it| if self.watches.contains_key(&it.pid) { with_watch } else { POLL_INTERVAL })
    }

    pub fn predecessor_runs(&self) -> bool {
        self.predecessor.and_then(|it| self.host.find(it)).is_some_and(|seen| !seen.stopped)
    }

    /// Has the keeper woken by the end of each process that could give the gate its turn and would write nothing.
    pub fn watch_processes(&mut self, pool: &Ledger<H>, searches: &Searches) {
        let mut pids = self.predecessor.map_or_else(|| self.holders(pool, searches), |it| vec![it.pid]);
        pids.retain(|pid| *pid != self.host.identity().process.pid);
        pids.truncate(HOLDER_WATCHES);
        self.watches.retain(|pid, _| pids.contains(pid));
        for pid in pids {
            if !self.watches.contains_key(&pid) {
                self.watches.extend(self.host.watch_process(pid).map(|watch| (pid, watch)));
            }
        }
    }

    /// For a gate that has no waiters, or has lost its watches.
    pub fn reset(&mut self) {
        *self = Self { place: self.place, ..Self::new(self.host.clone()) };
    }

    /// At the end of each call, once the gate's entry says that it stands at `place`. A claim that was withdrawn within the
    /// call has given up no place.
    pub fn wake_those_behind(&mut self, pool: &mut Ledger<H>, place: Option<Place>) {
        let Some(vacated) = std::mem::replace(&mut self.place, place).filter(|old| Some(*old) != place)
        else {
            return;
        };
        // A gate that relies on the place has seen it, and so had published before the write that gave it up.
        if !pool.is_listed_since_write() {
            pool.scan();
        }
        if pool.reader().has_fifos() {
            let (_, behind) =
                vacated.neighbours(pool.stem(), pool.snapshot().members(), scope(self.host.identity()));
            self.nearest_running(behind.iter(), |member| pool.notify(member.stem, Notice::MovedUp));
        }
    }

    /// Goes along `gates` until it has met as many that can be relied on as there are watchers. `meet` is given each that
    /// lives, since one that seems hung may only be asleep.
    fn nearest_running<'a>(
        &self,
        gates: impl Iterator<Item = &'a Member<'a>>,
        meet: impl Fn(&Member<'_>),
    ) -> Vec<Process> {
        let (scope, now) = (scope(self.host.identity()), self.host.instant());
        let running = gates.filter_map(|member| {
            let process = member.id.process_in(scope)?;
            let seen = self.host.find(process)?;
            meet(member);
            (!seen.stopped && member.skipped_until <= now).then_some(process)
        });
        running.take(WATCHERS).collect()
    }

    /// A holder that dies writes nothing, and nobody writes when the child of a dead or stopped one ends.
    fn holders(&self, pool: &Ledger<H>, searches: &Searches) -> Vec<u32> {
        let (scope, mut pids) = (scope(self.host.identity()), Vec::new());
        for member in
            pool.snapshot().members().filter(|it| it.id.is_in(scope) && it.entry.header.usage.in_use > 0)
        {
            if matches!(member.state, State::Running | State::Stopped) {
                pids.push(member.id.pid());
            }
            let children = member
                .entry
                .slots()
                .iter()
                .filter_map(|slot| slot.tied())
                .filter(|_| member.state != State::Running);
            pids.extend(
                children
                    .map(|it| it.followed_group().and_then(|it| searches.last_member(it)).unwrap_or(it.pid)),
            );
        }
        pids
    }
}
