//! One walk down the whole queue, which merges the gate's own waiters with everyone else's.

use super::fairness::Fairness;
use super::line::{Line, Terms, Turn};
use crate::budget::Budget;
use crate::format::{Header, Rank, Waiter};
use crate::request::Ask;
use crate::time::Instant;
use crate::verdict::{Conditions, Mode, Verdict};

/// Another gate that has waiters.
pub struct Rival<'a> {
    waiters: &'a [Waiter],
    terms: Terms,
    fairness: &'a mut Fairness,
    best_turn: Option<Turn>,
}

impl<'a> Rival<'a> {
    /// `owed_by` gives what the pool owes by a budget.
    pub(crate) fn new(
        header: &'a Header,
        fairness: &'a mut Fairness,
        owed_by: impl FnOnce(Budget) -> u64,
    ) -> Self {
        let budget = header.budget.filter(|_| !header.observe);
        let (limit, owed) = (header.limit.unwrap_or(0), budget.map_or(0, owed_by));
        let terms = Terms { limit, budget, owed, is_own: false };
        Self { waiters: &header.waiters, terms, fairness, best_turn: None }
    }
}

pub struct Walk<'a> {
    line: Line,
    own_terms: Terms,
    rivals: Vec<Rival<'a>>,
    /// The rivals' waiters in their order, each with its rival's position.
    theirs: Vec<(&'a Waiter, usize)>,
    passed: usize,
}

impl<'a> Walk<'a> {
    pub fn new(real: Conditions, rivals: Vec<Rival<'a>>, now: Instant) -> Self {
        let mut theirs = Vec::new();
        for (position, rival) in rivals.iter().enumerate() {
            theirs.extend(rival.waiters.iter().map(|waiter| (waiter, position)));
        }
        theirs.sort_by_key(|(waiter, _)| waiter.rank());
        let budget = Some(real.budget).filter(|_| real.mode == Mode::Enforce);
        let own_terms = Terms { limit: real.limit, budget, owed: real.owed, is_own: true };
        Self { line: Line::new(real, now), own_terms, rivals, theirs, passed: 0 }
    }

    /// Goes past the rivals' waiters that stand before `rank`.
    pub fn advance_to(&mut self, rank: Rank) {
        while let Some((waiter, position)) = self.theirs.get(self.passed).filter(|(it, _)| it.rank() < rank) {
            let rival = &mut self.rivals[*position];
            let turn = self.line.set_aside_for(waiter, &rival.terms);
            rival.best_turn = Some(rival.best_turn.map_or(turn, |best| best.min(turn)));
            self.passed += 1;
        }
    }

    pub fn go_past_own(&mut self, waiter: &Waiter) {
        self.line.set_aside_for(waiter, &self.own_terms);
    }

    /// For a request that stands here.
    pub fn verdict(&self, ask: &Ask) -> Verdict {
        self.line.left_for(ask).verdict(ask)
    }

    /// What is free once a request that stands here has gone, and each waiter behind it that can.
    pub fn spare_after(mut self, ask: &Ask, own_behind: impl Iterator<Item = &'a Waiter>) -> u32 {
        self.line.take(ask);
        let theirs = self.theirs[self.passed..].iter().map(|(waiter, at)| (*waiter, &self.rivals[*at].terms));
        let mut behind: Vec<_> = theirs.chain(own_behind.map(|waiter| (waiter, &self.own_terms))).collect();
        behind.sort_by_key(|(waiter, _)| waiter.rank());
        behind.into_iter().for_each(|(waiter, terms)| self.line.set_aside_if_ready(waiter, terms));
        self.line.spare()
    }

    /// Returns the waiters that it has passed which have their slots, and need memory.
    pub fn finish(self) -> Vec<Waiter> {
        for rival in self.rivals {
            if let Some(turn) = rival.best_turn {
                rival.fairness.note_turn(turn, self.line.now);
            }
        }
        self.line.needing_memory
    }
}
