//! The witness of the queue. It judges only where no honest view of the ledger could excuse a gate.

use std::time::Duration;

use spawngate_protocol::Instant;

use super::STALE_AFTER;
use super::world::World;
use crate::machine::{Life, Who};
use crate::witness::{Hold, Load, Rule};

/// Well under the 500 ms after which a waiter looks anyway, so only events and timers can meet it.
const WOKEN_WITHIN: Duration = Duration::from_millis(100);
/// The death of an owner that only waits, or is in another namespace, fires no watch.
const LOOKED_WITHIN: Duration = Duration::from_millis(600);
const PASSED_AFTER: Duration = Duration::from_secs(1);
const STARVING: Duration = Duration::from_secs(1);
const PASSED_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Waiter {
    pub owner: Who,
    pub ticket: u64,
    pub load: Load,
    /// Just before and just after it took its place, which is when it was made unless it was in a backlog.
    pub made: (Instant, Instant),
    /// By when its place was published.
    pub queued: Instant,
    /// The time from which a lack of slots gets the request refused: its timeout, or its start if it waits only to
    /// be paced.
    pub gives_up: Instant,
}

#[derive(Default)]
pub struct Waiters {
    /// In the order in which they are owed a slot.
    waiting: Vec<Waiter>,
    /// Owners whose waiters may have been passed, for a stop or for a turn that they could not see.
    pub excused: Vec<Who>,
    /// The last instant at which a token may have been taken for good.
    pub last_token: Instant,
    /// When an owner last died with a waiter in the queue.
    last_death: Instant,
    /// The waiter that could go, and since when.
    ready: Option<(Waiter, Instant)>,
    pub served: u64,
    pub turns_passed: u64,
}

impl Waiters {
    pub fn join(&mut self, waiter: Waiter) {
        self.waiting.push(waiter);
        self.waiting.sort_by_key(|waiter| (waiter.load.automatic, waiter.made));
    }

    pub fn bury(&mut self, owner: Who, now: Instant) {
        if self.waiting.extract_if(.., |waiter| waiter.owner == owner).count() > 0 {
            self.last_death = now;
        }
    }

    pub fn leave(&mut self, leaves: impl Fn(&Waiter) -> bool) {
        self.waiting.retain(|waiter| !leaves(waiter));
    }
}

impl World {
    /// After a grant by an attempt that began at `asked`. It must have left room, beside all that was held throughout
    /// the attempt, for everyone ahead of it: all of them if it queues or is automatic, and else those who are starving.
    pub fn judge_order(&mut self, granted: Waiter, asked: Instant, keeps_order: bool) {
        let (machine, terms) = (&mut self.machine, self.plan.terms);
        let throughout = |hold: &Hold| hold.is_certain(&machine.processes) && hold.since < asked;
        let held = machine.witness.load(machine.now, throughout).plus(granted.load);
        let ahead = self.waiters.waiting.iter().filter(|it| {
            let is_older = (it.load.automatic, it.made.1) < (granted.load.automatic, granted.made.0);
            // Only its own gate knows that a waiter is about to be refused, and then gathers nothing for it.
            let is_refused = it.owner == granted.owner
                && it.gives_up <= machine.now
                && held.weight - granted.load.weight + it.load.weight > terms.limit;
            let is_owed = !is_refused && (keeps_order || asked.since(it.made.1) >= STARVING);
            is_older && is_owed && it.queued < asked && !self.waiters.excused.contains(&it.owner)
        });
        let Some(first) = ahead.min_by_key(|it| (it.load.automatic, it.made)) else { return };
        let both = held.plus(first.load);
        let budget = terms.budget;
        let within_budget =
            budget.burst > 1 && both.starting <= budget.starting && both.automatic <= budget.live;
        let fits = both.weight <= terms.limit && (first.load.automatic == 0 || within_budget);
        let story = |_: &_| format!("{granted:?} went at {asked:?} ahead of {first:?}, making {held:?}");
        machine.witness.require(
            if keeps_order { Rule::OldestFirst } else { Rule::NobodyStarves },
            fits,
            story,
        );
    }

    /// Before time moves on to `until`, with nothing happening meanwhile.
    pub fn judge_sleep(&mut self, until: Instant) {
        self.excuse_the_blind(until);
        let (now, plan) = (self.machine.now, self.plan);
        let Some(head) = self.ready_waiter() else { return self.waiters.ready = None };
        let since = self.waiters.ready.filter(|(last, _)| *last == head).map_or(now, |(_, since)| since);
        self.waiters.ready = Some((head, since));
        let token_in = Duration::from_secs_f64(f64::from(head.load.automatic) / plan.terms.budget.rate);
        let within = match (plan.stops, plan.namespaces > 1 || plan.polls) {
            (true, _) => PASSED_WITHIN,
            (false, true) => LOOKED_WITHIN,
            (false, false) => WOKEN_WITHIN,
        };
        let due = since.max(self.waiters.last_token + token_in) + within;
        let is_prompt = until <= due.max(self.waiters.last_death + LOOKED_WITHIN);
        let story = |_: &_| format!("{head:?} could go from {since:?}, and still sleeps at {until:?}");
        self.machine.witness.require(Rule::NoWaiterSleepsByAFreeSlot, is_prompt, story);
    }

    /// The end of a child whose owner is stopped is seen only in its own namespace. A waiter elsewhere leaves
    /// its turn unused, and is passed like one that hangs.
    fn excuse_the_blind(&mut self, until: Instant) {
        let (processes, witness) = (&self.machine.processes, &self.machine.witness);
        for waiter in self.waiters.waiting.iter().filter(|it| until.since(it.queued) >= PASSED_AFTER) {
            let is_unseen_end = |hold: &Hold| {
                let owner = &processes[hold.owner];
                owner.namespace != processes[waiter.owner].namespace
                    && owner.life == Life::Stopped
                    && hold.child.is_some_and(|child| !processes[child].is_alive())
            };
            if !self.waiters.excused.contains(&waiter.owner) && witness.load(until, is_unseen_end).weight > 0
            {
                self.waiters.excused.push(waiter.owner);
            }
        }
    }

    /// The first waiter that the budget does not keep back, if it fits beside all that any gate may still count.
    fn ready_waiter(&self) -> Option<Waiter> {
        let (processes, witness, terms) = (&self.machine.processes, &self.machine.witness, self.plan.terms);
        let is_stopped = |who: Who| processes[who].life == Life::Stopped;
        // An owner that is stopped in a call may hold a reservation.
        if self.waiters.waiting.is_empty()
            || self.seats.iter().any(|it| !it.is_idle && it.who.is_some_and(is_stopped))
        {
            return None;
        }
        let may_count = |hold: &Hold| {
            let is_recent = |child: Who| self.machine.now.since(processes[child].ended) < 2 * STALE_AFTER;
            let is_presumed = self.plan.namespaces > 1 && witness.is_gone(hold.owner, processes);
            hold.is_possible(processes)
                || is_stopped(hold.owner)
                || (is_presumed && hold.child.is_some_and(is_recent))
        };
        let held = witness.load(self.machine.now, may_count);
        let has_budget = held.starting < terms.budget.starting && held.automatic < terms.budget.live;
        let mut in_line = self.waiters.waiting.iter().filter(|it| it.load.automatic == 0 || has_budget);
        // One that is stopped is passed only once it could go, and may gather its weight until then.
        let fits = |it: &Waiter| held.weight + it.load.weight <= terms.limit;
        let first = in_line.find(|it| !is_stopped(it.owner) || !fits(it)).copied().filter(fits)?;
        // Of two that took their places during the same steps, either may be ahead.
        let may_be_ahead =
            |it: &Waiter| it.load.automatic == first.load.automatic && it.made.0 <= first.made.1;
        in_line.all(|it| fits(it) || !may_be_ahead(it)).then_some(first)
    }
}
