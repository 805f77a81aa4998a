//! A gate's own waiters, and their turns among everyone else's.

use std::collections::BTreeMap;
use std::task::Waker;
use std::thread::{self, ThreadId};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog::{Backlogs, Order, is_in_a_backlog};
use super::fairness::TURN_TIMEOUT;
use super::walk::{Rival, Walk};
use crate::budget::Charge;
use crate::format::{Described, MAX_WAITERS, Need, Rank, Waiter};
use crate::memory::HEAD_LOOKS;
use crate::request::{Ask, Attempt, Request, Ticket};
use crate::time::Instant;
use crate::verdict::{Conditions, Verdict, WaitReason};

pub struct Waiting {
    ticket: Ticket,
    request: Request,
    waiter: Waiter,
    label: Option<String>,
    /// What keeps it back, if only its own gate can see that.
    kept_by: Option<WaitReason>,
    waker: Waker,
    /// On which it last attempted. The tasks of an event loop share one, and are stuck together.
    thread: ThreadId,
    /// When it was woken for its turn, if it has not attempted since.
    woken: Option<Instant>,
    /// Whether it was woken to read the pressure, and has not attempted since.
    reads_pressure: bool,
    /// Whether memory is all that it waits for.
    gathers: bool,
    /// When it is next woken to look for that, if it is the gate's first to wait for it.
    looks_at: Instant,
}

impl Waiting {
    pub fn new(
        ticket: Ticket,
        request: Request,
        attempt: &Attempt<'_>,
        awaiting: WaitReason,
        memory: Option<Need>,
        waker: Waker,
    ) -> Self {
        let waiter = Waiter {
            since: attempt.since,
            charge: attempt.ask.charge,
            weight: attempt.ask.weight,
            more: attempt.max_weight - attempt.ask.weight,
            deferrable: attempt.ask.is_deferrable(),
            stays: attempt.ask.stays(),
            blocked_locally: awaiting.is_local(),
            memory,
        };
        Self {
            ticket,
            request,
            waiter,
            label: attempt.label.map(Into::into),
            kept_by: Some(awaiting).filter(|it| it.is_local()),
            waker,
            thread: thread::current().id(),
            woken: None,
            reads_pressure: false,
            gathers: awaiting == WaitReason::Memory,
            looks_at: attempt.now.instant + HEAD_LOOKS,
        }
    }

    pub fn place(&self) -> Instant {
        self.waiter.since
    }
}

pub struct Judgement {
    pub verdict: Verdict,
    /// It would be a go if nobody were waiting.
    pub is_behind: bool,
    /// The waiters ahead that have their slots, and need memory.
    pub needing_memory: Vec<Waiter>,
}

/// What one walk down the whole queue found.
#[derive(Default)]
pub struct Turns {
    /// Of the own waiters that would no longer be told to wait.
    pub wake: Vec<Waker>,
    /// After how long a token comes, or a waiter must look for memory.
    pub next_chance: Option<Duration>,
    /// Whether an own waiter waits only for those ahead of it.
    pub is_behind: bool,
    /// Whether slots are set aside for waiters that need memory. Room in the pool is then no sign of a hung gate.
    pub is_kept_for_memory: bool,
    /// Whether what the entry says of the waiters is out of date.
    pub changed: bool,
    /// Whether one has been woken, now or before, and has not attempted since.
    pub has_woken: bool,
}

impl Turns {
    fn note_chance(&mut self, wait: Duration) {
        self.next_chance = Some(self.next_chance.map_or(wait, |sooner| sooner.min(wait)));
    }
}

#[derive(Default)]
pub struct Queue {
    waiting: BTreeMap<(Rank, Ticket), Waiting>,
    ranks: FxHashMap<Ticket, Rank>,
    /// `None` where the oldest goes first.
    backlogs: Option<Backlogs>,
}

impl Queue {
    pub fn new(order: Order) -> Self {
        Self { backlogs: (order == Order::Turns).then(Backlogs::default), ..Self::default() }
    }

    /// Where a request stands, or would stand.
    pub fn place_of(&self, ticket: Ticket, request: &Request) -> Instant {
        let Some(backlogs) = &self.backlogs else { return request.since };
        self.ranks.get(&ticket).map_or_else(|| backlogs.place_for(ticket, request), |(_, place)| *place)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> u32 {
        self.waiting.len().try_into().unwrap_or(u32::MAX)
    }

    /// When its first request was made.
    pub fn first_since(&self) -> Option<Instant> {
        self.waiting.values().next().map(|waiting| waiting.request.since)
    }

    pub fn has_automatic(&self) -> bool {
        self.waiting.last_key_value().is_some_and(|(_, last)| last.waiter.charge == Charge::Automatic)
    }

    /// Those to publish. Any that could hold up another gate come before those that could not.
    pub fn front(&self) -> Vec<Waiter> {
        let waiters =
            || self.waiting.values().map(|waiting| waiting.waiter).filter(|it| !is_in_a_backlog(it.since));
        let (free, blocked) =
            (waiters().filter(|it| !it.blocked_locally), waiters().filter(|it| it.blocked_locally));
        as_many_as_fit(free.chain(blocked))
    }

    /// For people. There are none if [`Queue::front`] says it all.
    pub fn described(&self) -> Vec<Described> {
        let first = self.waiting.values().take(MAX_WAITERS);
        if self.backlogs.is_none() && first.clone().all(|it| it.label.is_none() && it.kept_by.is_none()) {
            return Vec::new();
        }
        let describe = |it: &Waiting| Described {
            waiter: Waiter { since: it.request.since, ..it.waiter },
            label: it.label.clone(),
            reason: it.kept_by.map(|awaiting| awaiting.name().into()),
        };
        first.map(describe).collect()
    }

    /// The first of those that wait for nothing but memory.
    pub fn gathering(&self) -> Vec<Waiter> {
        as_many_as_fit(self.waiting.values().filter(|it| it.gathers).map(|it| it.waiter))
    }

    /// For when some memory is known to have come free.
    pub fn look_for_memory_at_once(&mut self) {
        self.waiting.values_mut().for_each(|waiting| waiting.looks_at = Instant(0));
    }

    /// Replaces any place that the request has. Returns whether other gates need to be told.
    pub fn insert(&mut self, waiting: Waiting) -> bool {
        let shown = |it: &Waiting| (it.waiter, it.gathers, it.kept_by);
        let is_news = self.remove(waiting.ticket).as_ref().map(shown) != Some(shown(&waiting));
        if let Some(backlogs) = &mut self.backlogs {
            backlogs.join(waiting.ticket, &waiting.request, waiting.waiter.since);
        }
        self.ranks.insert(waiting.ticket, waiting.waiter.rank());
        self.waiting.insert((waiting.waiter.rank(), waiting.ticket), waiting);
        is_news
    }

    /// Until the request is inserted again, or [`Queue::pass_turn`] is called, it is still its client's first if it was.
    pub fn remove(&mut self, ticket: Ticket) -> Option<Waiting> {
        self.waiting.remove(&(self.ranks.remove(&ticket)?, ticket))
    }

    /// For a request that has left `place` for good. If it was its client's first, the next gets a place: at the end
    /// if it was `served`, and else its own. Returns whether one did.
    pub fn pass_turn(
        &mut self,
        ticket: Ticket,
        request: &Request,
        place: Instant,
        served: Option<Instant>,
    ) -> bool {
        let next = self.backlogs.as_mut().and_then(|backlogs| backlogs.leave(ticket, request, place));
        let Some(mut next) = next.and_then(|next| self.remove(next)) else { return false };
        next.waiter.since = served.unwrap_or(place).max(next.request.since);
        self.insert(next)
    }

    /// Whether a request has its place, and nothing has woken it.
    pub fn is_asleep(&self, ticket: Ticket) -> bool {
        let found = self.ranks.get(&ticket).and_then(|rank| self.waiting.get(&(*rank, ticket)));
        found.is_some_and(|it| it.woken.is_none() && !it.reads_pressure)
    }

    pub fn into_wakers(self) -> impl Iterator<Item = Waker> {
        self.waiting.into_values().map(|waiting| waiting.waker)
    }

    /// An automatic waiter that can read the pressure for all. One that has not answered may be stuck, so each call
    /// chooses another.
    pub fn choose_pressure_reader(&mut self) -> Option<Waker> {
        let automatic = self.waiting.range_mut(((true, Instant(0)), 0)..).map(|(_, waiting)| waiting);
        let chosen = automatic.into_iter().find(|waiting| !waiting.reads_pressure)?;
        chosen.reads_pressure = true;
        Some(chosen.waker.clone())
    }

    /// An allowance that is spent or refilled moves a waiter between the two classes. Returns whether any moved.
    pub fn recharge(&mut self, charge_of: impl Fn(&Request) -> Charge) -> bool {
        let moved =
            self.waiting.iter().filter(|(_, waiting)| charge_of(&waiting.request) != waiting.waiter.charge);
        let keys: Vec<_> = moved.map(|(key, _)| *key).collect();
        for key in &keys {
            if let Some(mut waiting) = self.waiting.remove(key) {
                waiting.waiter.charge = charge_of(&waiting.request);
                self.insert(waiting);
            }
        }
        !keys.is_empty()
    }

    /// The verdict on `real`, after those ahead in the queue have had their share.
    pub fn judge<'a>(
        &self,
        attempt: &Attempt<'_>,
        real: Conditions,
        rivals: impl FnOnce() -> Vec<Rival<'a>>,
    ) -> Judgement {
        let alone = real.verdict(&attempt.ask);
        // In a full pool nobody ahead could take anything.
        let rivals = (real.usage.in_use < real.limit).then(rivals);
        let Some(rivals) = rivals.filter(|rivals| !(rivals.is_empty() && self.is_empty())) else {
            return Judgement { verdict: alone, is_behind: false, needing_memory: Vec::new() };
        };
        let walk = self.walk_to(attempt, real, rivals);
        let verdict = walk.verdict(&attempt.ask);
        let needing_memory = walk.finish();
        Judgement { verdict, is_behind: alone.is_go() && !verdict.is_go(), needing_memory }
    }

    /// The weight of an elastic request that may go: what is free, less the most that the waiters ahead
    /// would take and the least that those behind need.
    pub fn largest_weight<'a>(
        &'a self,
        ticket: Ticket,
        attempt: &Attempt<'_>,
        real: Conditions,
        rivals: Vec<Rival<'a>>,
    ) -> u32 {
        let behind =
            self.waiting.range((rank_of(attempt), 0)..).filter(|(_, waiting)| waiting.ticket != ticket);
        let spare =
            self.walk_to(attempt, real, rivals).spare_after(&attempt.ask, behind.map(|(_, it)| &it.waiter));
        attempt.max_weight.min(attempt.ask.weight + spare)
    }

    fn walk_to<'a>(&self, attempt: &Attempt<'_>, real: Conditions, rivals: Vec<Rival<'a>>) -> Walk<'a> {
        let (rank, mut walk) = (rank_of(attempt), Walk::new(real, rivals, attempt.now.instant));
        for own in self.waiting.range(..(rank, 0)).map(|(_, waiting)| &waiting.waiter) {
            walk.advance_to(own.rank());
            walk.go_past_own(own);
        }
        walk.advance_to(rank);
        walk
    }

    /// Judges all of the gate's waiters in one walk, and adds what it finds to `turns`.
    pub fn take_turns(
        &mut self,
        real: Conditions,
        rivals: Vec<Rival<'_>>,
        can_borrow: impl Fn(&Ask) -> bool,
        now: Instant,
        turns: &mut Turns,
    ) {
        (turns.is_behind, turns.next_chance) = (false, None);
        let is_overdue = |own: &&Waiting| own.woken.is_some_and(|woken| now.since(woken) >= TURN_TIMEOUT);
        let stuck: FxHashSet<_> = self.waiting.values().filter(is_overdue).map(|own| own.thread).collect();
        let (mut walk, mut has_head) = (Walk::new(real, rivals, now), false);
        for own in self.waiting.values_mut() {
            walk.advance_to(own.waiter.rank());
            let ask = own.request.ask(own.waiter.charge, now);
            let verdict = match walk.verdict(&ask) {
                Verdict::Wait(awaiting) if awaiting.is_for_room() && can_borrow(&ask) => {
                    Verdict::Go { spends_token: false }
                }
                verdict => verdict,
            };
            let gathers = verdict.is_go() && own.waiter.memory.is_some() && ask.may_queue();
            let is_blocked = match verdict {
                // Only a request can read the memory. The first does so for all, since none can go before it.
                _ if gathers && own.gathers && own.woken.is_none() && (has_head || now < own.looks_at) => {
                    if !has_head {
                        turns.note_chance(own.looks_at.since(now));
                    }
                    false
                }
                Verdict::Wait(awaiting) if ask.weight <= real.limit => {
                    if let WaitReason::Token(wait) = awaiting {
                        turns.note_chance(wait);
                    }
                    turns.is_behind |= real.verdict(&ask).is_go();
                    own.woken = None;
                    let kept_by = Some(awaiting).filter(|it| it.is_local());
                    turns.changed |= std::mem::replace(&mut own.kept_by, kept_by) != kept_by;
                    awaiting.is_local()
                }
                // Its thread or its event loop may be stuck, and must then not hold up the pool.
                _ => {
                    turns.wake.extend(own.woken.is_none().then(|| own.waker.clone()));
                    own.woken.get_or_insert(now);
                    turns.has_woken = true;
                    stuck.contains(&own.thread)
                }
            };
            turns.changed |= std::mem::replace(&mut own.waiter.blocked_locally, is_blocked) != is_blocked;
            let gathers = gathers && !is_blocked;
            turns.changed |= std::mem::replace(&mut own.gathers, gathers) != gathers;
            has_head |= gathers;
            walk.go_past_own(&own.waiter);
        }
        turns.is_kept_for_memory = !walk.finish().is_empty();
    }
}

/// In a header, where one that has a memory takes the room of two.
fn as_many_as_fit(waiters: impl Iterator<Item = Waiter>) -> Vec<Waiter> {
    let mut taken = 0;
    let fits = |waiter: &Waiter| {
        taken += 1 + usize::from(waiter.memory.is_some());
        taken <= MAX_WAITERS
    };
    waiters.take_while(fits).collect()
}

fn rank_of(attempt: &Attempt<'_>) -> Rank {
    (attempt.ask.charge == Charge::Automatic, attempt.since)
}

#[cfg(test)]
mod tests;
