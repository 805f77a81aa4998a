//! A gate's own waiters, in the order of their ranks.

use std::collections::BTreeMap;
use std::task::Waker;
use std::thread::{self, ThreadId};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::backlog::{Backlogs, Order, is_in_a_backlog};
use crate::budget::Charge;
use crate::format::{Described, MAX_WAITERS, Rank, Sizing, Waiter, WantedMemory};
use crate::liveness::TURN_TIMEOUT;
use crate::memory::Estimate;
use crate::request::{Bounds, Request, RequestId, RequestOptions};
use crate::time::Instant;
use crate::verdict::{Verdict, WaitReason};

/// A request as its caller made it.
#[derive(Clone, Debug)]
pub struct Submission {
    pub id: RequestId,
    pub options: RequestOptions,
    pub made: Instant,
    pub label: Option<String>,
    /// Present if its size is learned.
    pub kind: Option<String>,
    /// Woken when the request should be attempted again.
    pub waker: Waker,
}

struct OwnWaiter {
    submission: Submission,
    published: Waiter,
    /// What keeps it back, if only its own gate can see that.
    local_reason: Option<WaitReason>,
    /// The thread of its last attempt. The tasks of an event loop share one, and get stuck together.
    thread: ThreadId,
    /// When it was woken for its turn, if it has not been attempted since.
    woken: Option<Instant>,
    is_stuck: bool,
    /// Whether it was woken to read the pressure, and has not been attempted since.
    reads_pressure: bool,
}

impl OwnWaiter {
    /// Returns whether other gates need to be told.
    fn set_state(&mut self, reason: Option<WaitReason>, lacks_memory: bool) -> bool {
        let before = (self.published, self.local_reason);
        self.local_reason = reason.filter(|reason| reason.is_local());
        self.published.blocked_locally = self.local_reason.is_some() || self.is_stuck;
        self.published.memory.iter_mut().for_each(|memory| memory.lacking = lacks_memory);
        before != (self.published, self.local_reason)
    }
}

#[derive(Default)]
pub struct OwnWaiters {
    waiters: BTreeMap<(Rank, RequestId), OwnWaiter>,
    ranks: FxHashMap<RequestId, Rank>,
    /// `None` where the oldest goes first.
    backlogs: Option<Backlogs>,
    version: u64,
}

impl OwnWaiters {
    pub fn new(order: Order) -> Self {
        Self { backlogs: (order == Order::Turns).then(Backlogs::default), ..Self::default() }
    }

    /// Rises whenever what the gate publishes about its waiters may have changed.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// How many there are besides the one that a claim stands in for.
    pub fn len_without(&self, claimed: Option<RequestId>) -> u32 {
        (self.waiters.len() - usize::from(claimed.is_some_and(|id| self.contains(id))))
            .try_into()
            .unwrap_or(u32::MAX)
    }

    pub fn contains(&self, id: RequestId) -> bool {
        self.ranks.contains_key(&id)
    }

    pub fn has_automatic(&self) -> bool {
        self.waiters.last_key_value().is_some_and(|((rank, _), _)| rank.is_automatic)
    }

    /// Whether one is kept back by something that only this gate can see, or has been woken and has not come yet.
    pub fn needs_polling(&self) -> bool {
        self.waiters.values().any(|it| it.local_reason.is_some() || it.woken.is_some())
    }

    /// Whether a request has its place, and nothing has woken it.
    pub fn is_asleep(&self, id: RequestId) -> bool {
        self.get(id).is_some_and(|it| it.woken.is_none() && !it.reads_pressure)
    }

    /// Nothing is set aside for such a waiter. It is still woken for its turn, since its thread may be stuck only in
    /// waiting for that very request.
    pub(crate) fn is_stuck(&self, id: RequestId) -> bool {
        self.get(id).is_some_and(|it| it.is_stuck)
    }

    /// Where a request stands, or would stand.
    pub fn rank_of(&self, Submission { id, options, made, .. }: &Submission, charge: Charge) -> Rank {
        let in_backlog = || self.backlogs.as_ref()?.place_for(*id, options);
        Rank::new(charge, self.ranks.get(id).map(|rank| rank.since).or_else(in_backlog).unwrap_or(*made))
    }

    /// In order.
    pub(crate) fn requests(
        &self,
        bounds: Bounds,
        now: Instant,
    ) -> impl Iterator<Item = (RequestId, Request)> {
        self.waiters.iter().map(move |((rank, id), it)| {
            let Submission { options, made, .. } = &it.submission;
            (*id, options.request(*rank, it.published.charge, options.deadline(*made).since(now), bounds))
        })
    }

    /// Those to publish, less the one that a claim stands in for. Any that could hold up another gate come first.
    pub fn front(&self, claimed: Option<RequestId>) -> Vec<Waiter> {
        let waiters = || self.all_but(claimed).map(|it| it.published).filter(|it| !is_in_a_backlog(it.since));
        let free = waiters().filter(|it| !it.blocked_locally);
        as_many_as_fit(free.chain(waiters().filter(|it| it.blocked_locally)))
    }

    /// For people. There are none if [`OwnWaiters::front`] says it all.
    pub fn described(&self, claimed: Option<RequestId>) -> Vec<Described> {
        let first = || self.all_but(claimed).take(MAX_WAITERS);
        if self.backlogs.is_none()
            && first().all(|it| it.submission.label.is_none() && it.local_reason.is_none())
        {
            return Vec::new();
        }
        let describe = |it: &OwnWaiter| Described {
            waiter: Waiter { since: it.submission.made, ..it.published },
            label: it.submission.label.clone(),
            reason: it.local_reason.map(|reason| reason.name().into()),
        };
        first().map(describe).collect()
    }

    /// After an attempt that ended in a wait. It replaces any place that the request has.
    pub fn enqueue(&mut self, submission: &Submission, request: &Request, reason: WaitReason) {
        let mut waiter = OwnWaiter {
            submission: submission.clone(),
            published: request.as_waiter(),
            local_reason: None,
            thread: thread::current().id(),
            woken: None,
            is_stuck: false,
            reads_pressure: false,
        };
        waiter.set_state(Some(reason), reason == WaitReason::Memory);
        let shown = |it: &OwnWaiter| (it.published, it.local_reason);
        self.version += u64::from(self.take(submission.id).as_ref().map(shown) != Some(shown(&waiter)));
        self.put(waiter);
    }

    /// If the request was its client's first, the next gets a place: at the end if this one was `served`, and else this
    /// one's. Returns whether that is a change beyond the request's own leaving.
    pub fn remove(&mut self, id: RequestId, served: Option<Instant>) -> bool {
        let Some(OwnWaiter { submission, published, .. }) = self.take(id) else { return false };
        self.version += 1;
        let next = self.backlogs.as_mut().and_then(|it| it.leave(id, &submission.options, published.since));
        let Some(mut next) = next.and_then(|next| self.take(next)) else { return false };
        next.published.since = served.unwrap_or(published.since).max(next.submission.made);
        self.put(next);
        true
    }

    /// Returns the wakers of all.
    pub fn clear(&mut self) -> Vec<Waker> {
        let old = std::mem::replace(self, Self { version: self.version + 1, ..Self::default() });
        old.waiters.into_values().map(|it| it.submission.waker).collect()
    }

    /// Applies what a walk down the queue found for a waiter. Returns its waker if it should now be attempted.
    pub fn note_turn(
        &mut self,
        id: RequestId,
        verdict: Verdict,
        lacks_memory: bool,
        now: Instant,
    ) -> Option<Waker> {
        let waiter = self.waiters.get_mut(&(*self.ranks.get(&id)?, id))?;
        if let Verdict::Wait(reason) = verdict {
            waiter.woken.take_if(|_| !waiter.is_stuck);
            self.version += u64::from(waiter.set_state(Some(reason), lacks_memory));
            return None;
        }
        self.version += u64::from(waiter.set_state(None, lacks_memory));
        let waker = waiter.woken.is_none().then(|| waiter.submission.waker.clone());
        waiter.woken.get_or_insert(now);
        waker
    }

    /// Wakes the waiter that has this rank, whatever its turn.
    pub fn waker_at(&mut self, rank: Rank, now: Instant) -> Option<Waker> {
        let (_, waiter) = self.waiters.range_mut((rank, 0)..=(rank, RequestId::MAX)).next()?;
        waiter.woken.get_or_insert(now);
        Some(waiter.submission.waker.clone())
    }

    /// A thread or an event loop that leaves one turn unused would leave the next unused too. So none of its waiters
    /// holds up the pool until it makes an attempt again.
    pub fn mark_stuck(&mut self, now: Instant) {
        let is_overdue = |it: &&OwnWaiter| it.woken.is_some_and(|woken| now.since(woken) >= TURN_TIMEOUT);
        let stuck: FxHashSet<_> = self.waiters.values().filter(is_overdue).map(|it| it.thread).collect();
        for waiter in self.waiters.values_mut().filter(|it| it.is_stuck != stuck.contains(&it.thread)) {
            waiter.is_stuck = !waiter.is_stuck;
            waiter.published.blocked_locally = waiter.is_stuck || waiter.local_reason.is_some();
            self.version += 1;
        }
    }

    /// An automatic waiter that can read the pressure for all. One that has not answered may be stuck, so each call
    /// chooses another.
    pub fn choose_pressure_reader(&mut self) -> Option<Waker> {
        let mut automatic = self.waiters.range_mut((Rank::new(Charge::Automatic, Instant(0)), 0)..);
        let (_, chosen) = automatic.find(|(_, it)| !it.reads_pressure)?;
        chosen.reads_pressure = true;
        Some(chosen.submission.waker.clone())
    }

    /// An allowance that is spent or refilled moves a waiter between people and automatic work.
    pub fn recharge(&mut self, charge_of: impl Fn(&RequestOptions) -> Charge) {
        let moved =
            self.waiters.values().filter(|it| charge_of(&it.submission.options) != it.published.charge);
        for id in moved.map(|it| it.submission.id).collect::<Vec<_>>() {
            if let Some(mut waiter) = self.take(id) {
                waiter.published.charge = charge_of(&waiter.submission.options);
                self.put(waiter);
                self.version += 1;
            }
        }
    }

    /// Of those whose size is learned, with repeats.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.waiters.values().filter_map(|it| it.submission.kind.as_deref())
    }

    /// Gives the waiters of a kind the size that has just been worked out for it.
    pub fn resize(&mut self, kind: &str, estimate: Estimate) {
        for waiter in self.waiters.values_mut().filter(|it| it.submission.kind.as_deref() == Some(kind)) {
            let before = waiter.published.memory;
            waiter.submission.options.set_estimate(estimate);
            waiter.published.memory =
                before.map(|it| WantedMemory { bytes: estimate.bytes(), sizing: estimate.sizing(), ..it });
            self.version += u64::from(waiter.published.memory != before);
        }
    }

    fn all_but(&self, id: Option<RequestId>) -> impl Iterator<Item = &OwnWaiter> {
        self.waiters.values().filter(move |it| Some(it.submission.id) != id)
    }

    fn get(&self, id: RequestId) -> Option<&OwnWaiter> {
        self.waiters.get(&(*self.ranks.get(&id)?, id))
    }

    fn take(&mut self, id: RequestId) -> Option<OwnWaiter> {
        self.waiters.remove(&(self.ranks.remove(&id)?, id))
    }

    fn put(&mut self, waiter: OwnWaiter) {
        let (id, rank) = (waiter.submission.id, waiter.published.rank());
        if let Some(backlogs) = &mut self.backlogs {
            backlogs.join(id, &waiter.submission.options, rank.since);
        }
        self.ranks.insert(id, rank);
        self.waiters.insert((rank, id), waiter);
    }
}

/// In a header, where a waiter that has a memory takes the room of two, or of three if that is learned.
pub fn as_many_as_fit(waiters: impl Iterator<Item = Waiter>) -> Vec<Waiter> {
    let mut taken = 0;
    let fits = |waiter: &Waiter| {
        taken += waiter.memory.map_or(1, |it| if it.sizing == Sizing::Declared { 2 } else { 3 });
        taken <= MAX_WAITERS
    };
    waiters.take_while(fits).collect()
}

#[cfg(test)]
mod tests;
