//! What is set aside for each waiter, from the head of the queue down.

use crate::budget::{Bucket, Budget, Charge, TOKEN};
use crate::format::Waiter;
use crate::request::{Ask, STARVING};
use crate::time::Instant;
use crate::usage::Usage;
use crate::verdict::{Conditions, Paused, USER_STARTING};

/// The limits by which a waiter's own gate will judge it.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub limit: u32,
    /// `None` for a gate that only observes.
    pub budget: Option<Budget>,
    /// What the pool owes by that budget.
    pub owed: u64,
    pub is_own: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// It could go now, so its share is set aside.
    Ready,
    /// It is too heavy for what is free, or is behind another that waits for memory. Its share is kept for it.
    Gathering,
    /// It could not go, and holds up nobody.
    Blocked,
}

pub struct Line {
    real: Conditions,
    pub now: Instant,
    set_aside: Usage,
    /// The weight in that which is for people who are starving.
    for_the_starving: u32,
    /// What elastic waiters would take on top of what is set aside.
    wished: u32,
    users: u32,
    /// Those for which a slot is set aside, and that need memory too.
    pub needing_memory: Vec<Waiter>,
}

impl Line {
    pub fn new(real: Conditions, now: Instant) -> Self {
        Self {
            real,
            now,
            set_aside: Usage::default(),
            for_the_starving: 0,
            wished: 0,
            users: 0,
            needing_memory: Vec::new(),
        }
    }

    pub fn set_aside_for(&mut self, waiter: &Waiter, terms: &Terms) -> Turn {
        let usage = self.real.usage + self.set_aside;
        let own_user = terms.is_own && waiter.charge == Charge::User;
        let kept_back = match terms.budget {
            None => false,
            Some(budget) if waiter.charge == Charge::Automatic => {
                let owed = terms.owed.saturating_add(self.tokens_set_aside());
                (waiter.deferrable
                    && (usage.automatic >= budget.live || self.real.paused == Some(Paused::Pool)))
                    || usage.starting >= budget.starting
                    || !Bucket::of(&budget).wait(owed).is_zero()
            }
            Some(_) => own_user && self.real.user_starting + self.users >= USER_STARTING,
        };
        if waiter.blocked_locally || kept_back || usage.in_use >= terms.limit {
            return Turn::Blocked;
        }
        if waiter.charge != Charge::Automatic && self.now.since(waiter.since) >= STARVING {
            self.for_the_starving = self.for_the_starving.saturating_add(waiter.weight);
        }
        if usage.in_use.saturating_add(waiter.weight) > terms.limit {
            self.set_aside.in_use = self.set_aside.in_use.saturating_add(waiter.weight);
            return Turn::Gathering;
        }
        self.set_aside = self.set_aside + Usage::of_slot(waiter.weight, waiter.charge, true);
        self.wished = self.wished.saturating_add(waiter.more);
        self.users += u32::from(own_user);
        let Some(need) = waiter.memory else { return Turn::Ready };
        // Only the first is sure to be awake, and to show by its writes that it is not hung.
        let is_first =
            self.needing_memory.iter().all(|it| it.memory.is_none_or(|it| it.domain != need.domain));
        self.needing_memory.push(*waiter);
        if is_first { Turn::Ready } else { Turn::Gathering }
    }

    /// The same for one that is behind the request, which gathers nothing yet and gets only its least.
    pub fn set_aside_if_ready(&mut self, waiter: &Waiter, terms: &Terms) {
        let before = self.set_aside;
        if self.set_aside_for(&Waiter { more: 0, memory: None, ..*waiter }, terms) == Turn::Gathering {
            self.set_aside = before;
        }
    }

    /// For a request that goes.
    pub fn take(&mut self, ask: &Ask) {
        self.set_aside = self.set_aside + Usage::of_slot(ask.weight, ask.charge, true);
    }

    pub fn spare(&self) -> u32 {
        self.real.limit.saturating_sub((self.real.usage + self.set_aside).in_use).saturating_sub(self.wished)
    }

    /// What is left for a request that stands here.
    pub fn left_for(&self, ask: &Ask) -> Conditions {
        let jumps = !ask.queues && ask.charge != Charge::Automatic;
        let kept =
            if jumps { Usage { in_use: self.for_the_starving, ..Usage::default() } } else { self.set_aside };
        Conditions {
            usage: self.real.usage + kept,
            owed: self.real.owed.saturating_add(self.tokens_set_aside()),
            user_starting: self.real.user_starting + self.users,
            ..self.real
        }
    }

    fn tokens_set_aside(&self) -> u64 {
        u64::from(self.set_aside.starting) * TOKEN
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::fixtures::idle;

    fn line(in_use: u32, automatic: u32) -> Line {
        Line::new(Conditions { usage: Usage { in_use, automatic, starting: 0 }, ..idle(4) }, Instant(0))
    }

    fn goes(line: &Line, queues: bool) -> bool {
        let ask = Ask {
            intent: None,
            charge: Charge::Interactive,
            weight: 1,
            queues,
            defers: true,
            remaining: Duration::MAX,
        };
        line.left_for(&ask).verdict(&ask).is_go()
    }

    const LIGHT: Waiter = Waiter {
        since: Instant(0),
        charge: Charge::Interactive,
        weight: 1,
        more: 0,
        deferrable: true,
        stays: false,
        blocked_locally: false,
        memory: None,
    };
    const TERMS: Terms = Terms { limit: 4, budget: None, owed: 0, is_own: false };

    #[test]
    fn of_the_waiters_for_memory_only_the_first_of_each_domain_has_a_turn_to_leave_unused() {
        let mut line = Line::new(idle(4), Instant(0));
        let needing = |domain| Waiter { memory: Some(crate::Need { bytes: 1, domain }), ..LIGHT };
        let turns = [1, 1, 2].map(|domain| line.set_aside_for(&needing(domain), &TERMS));
        assert_eq!((turns, line.spare()), ([Turn::Ready, Turn::Gathering, Turn::Ready], 1));
        let mut behind = Line::new(idle(4), Instant(0));
        [1, 1].into_iter().for_each(|domain| behind.set_aside_if_ready(&needing(domain), &TERMS));
        assert_eq!(behind.spare(), 2);
    }

    #[test]
    fn the_last_slot_is_kept_for_the_head_except_from_a_request_that_does_not_queue() {
        let mut line = line(3, 0);
        assert_eq!(line.set_aside_for(&LIGHT, &TERMS), Turn::Ready);
        assert!(!goes(&line, true) && goes(&line, false));
    }

    #[test]
    fn a_request_that_does_not_queue_leaves_their_room_to_people_who_have_waited_a_second() {
        let passes = |waited, waiter| {
            let mut line = Line { now: Instant(0) + waited, ..line(3, 0) };
            line.set_aside_for(&waiter, &TERMS);
            goes(&line, false)
        };
        let others =
            [Waiter { charge: Charge::Automatic, ..LIGHT }, Waiter { blocked_locally: true, ..LIGHT }];
        assert!(passes(STARVING - Duration::from_nanos(1), LIGHT));
        assert_eq!([LIGHT, Waiter { weight: 2, ..LIGHT }].map(|it| passes(STARVING, it)), [false; 2]);
        assert_eq!(others.map(|it| passes(STARVING, it)), [true; 2]);
    }

    #[test]
    fn a_pause_of_the_pool_keeps_back_only_what_can_be_deferred() {
        let turn = |whose, deferrable| {
            let mut line = Line::new(Conditions { paused: Some(whose), ..idle(4) }, Instant(0));
            let terms = Terms { budget: Some(Budget::default()), ..TERMS };
            line.set_aside_for(&Waiter { charge: Charge::Automatic, deferrable, ..LIGHT }, &terms)
        };
        let turns = [turn(Paused::Pool, true), turn(Paused::Pool, false), turn(Paused::Gate, true)];
        assert_eq!(turns, [Turn::Blocked, Turn::Ready, Turn::Ready]);
    }

    #[test]
    fn a_heavy_waiter_gathers_its_weight() {
        let mut line = line(2, 0);
        assert_eq!(line.set_aside_for(&Waiter { weight: 3, ..LIGHT }, &TERMS), Turn::Gathering);
        assert!(!goes(&line, true));
    }

    #[test]
    fn a_waiter_that_could_not_go_holds_up_nobody() {
        let restore = Waiter { charge: Charge::Automatic, ..LIGHT };
        let paced = |live, owed| Terms { budget: Some(Budget { live, ..Budget::default() }), owed, ..TERMS };
        for (waiter, terms) in [
            (LIGHT, Terms { limit: 3, ..TERMS }),
            (Waiter { blocked_locally: true, ..LIGHT }, TERMS),
            (restore, paced(2, 0)),
            (restore, paced(8, 3 * TOKEN)),
        ] {
            let mut line = line(3, 2);
            assert_eq!(line.set_aside_for(&waiter, &terms), Turn::Blocked);
            assert!(goes(&line, true));
        }
    }
}
