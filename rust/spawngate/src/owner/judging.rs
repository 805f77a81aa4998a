//! Verdicts on requests and waiters, by the gate's snapshot and the queue.

use std::time::Duration;

use spawngate_protocol::{
    Ask, Attempt, Charge, Effort, Instant, Judgement, Now, Share, Ticket, Turns, Verdict,
};
use spawngate_system::Host;

use super::state::Owner;

/// A gate with a waiter behind others examines them more often than this.
const UNWATCHED: Duration = Duration::from_millis(750);

impl<H: Host> Owner<H> {
    pub(super) fn verdict(&mut self, attempt: &Attempt<'_>, effort: Effort) -> Verdict {
        if effort == Effort::ListAndProbe {
            self.rescan();
            self.follow_operator();
            if !self.judge(attempt).verdict.is_go() || self.may_cramp(attempt) {
                self.settle_children();
            }
        }
        let mut judgement = self.judge(attempt);
        let is_cramped = self.may_cramp(attempt);
        if effort == Effort::Snapshot || (judgement.verdict.is_go() && !is_cramped) {
            return judgement.verdict;
        }
        if is_cramped {
            self.probe(|peer| peer.entry.header.waiting > 0);
        }
        self.probe_holders();
        judgement = self.judge(attempt);
        while judgement.is_behind && self.skip_absent_rivals(attempt.now.instant) {
            judgement = self.judge(attempt);
        }
        if !(judgement.verdict.lacks_room() && self.find_nest(attempt.since).is_some()) {
            return judgement.verdict;
        }
        let verdict = self.judge(attempt).verdict;
        let borrows = verdict.lacks_room() && self.borrowed_share(attempt).is_some();
        if borrows { Verdict::Go { spends_token: false } } else { verdict }
    }

    /// For a request whose verdict was a go.
    pub(super) fn share(&mut self, ticket: Ticket, attempt: &Attempt<'_>) -> Share {
        let borrows = !self.nesting.inside.is_empty() && !self.judge(attempt).verdict.is_go();
        if let Some(share) = borrows.then(|| self.borrowed_share(attempt)).flatten() {
            return share;
        }
        if !self.may_cramp(attempt) {
            return Share { weight: attempt.max_weight, loan: None, memory: None };
        }
        let real = self.conditions(attempt.ask.charge, attempt.now);
        let rivals = self.membership.reader.snapshot.rivals(self.pacing.spending.checkpoint, attempt.now);
        Share { weight: self.queue.largest_weight(ticket, attempt, real, rivals), loan: None, memory: None }
    }

    /// Whether others could keep an elastic request from its most.
    fn may_cramp(&self, attempt: &Attempt<'_>) -> bool {
        attempt.max_weight > attempt.ask.weight && {
            let real = self.conditions(attempt.ask.charge, attempt.now);
            real.usage.in_use.saturating_add(attempt.max_weight) > real.limit
                || self.membership.reader.snapshot.anyone_waits()
                || !self.queue.is_empty()
        }
    }

    /// Judges all of the gate's waiters.
    pub(super) fn take_turns(&mut self, now: Now) -> Turns {
        let changed = self.queue.recharge(|request| request.charge(&self.pacing.allowances, now.instant));
        let mut turns = Turns { changed, ..Turns::default() };
        let nest = self.queue.first_since().and_then(|since| self.find_nest(since));
        loop {
            let real = self.conditions(Charge::Automatic, now);
            let can_borrow = |ask: &Ask| {
                nest.as_ref().is_some_and(|nest| {
                    nest.share(ask, ask.weight, &real).is_some()
                        || nest.settled_weight(ask.weight, real.limit).is_some()
                })
            };
            let rivals = self.membership.reader.snapshot.rivals(self.pacing.spending.checkpoint, now);
            self.queue.take_turns(real, rivals, can_borrow, now.instant, &mut turns);
            if !(turns.is_behind && self.skip_absent_rivals(now.instant)) {
                return turns;
            }
        }
    }

    pub(super) fn judge(&mut self, attempt: &Attempt<'_>) -> Judgement {
        let real = self.conditions(attempt.ask.charge, attempt.now);
        let (snapshot, own) = (&mut self.membership.reader.snapshot, self.pacing.spending.checkpoint);
        self.queue.judge(attempt, real, || snapshot.rivals(own, attempt.now))
    }

    /// Skips the gates whose waiters are in the way but are dead, stopped or hung. Returns whether any were.
    pub(super) fn skip_absent_rivals(&mut self, now: Instant) -> bool {
        let before = self.membership.reader.snapshot.gates_in_line(now);
        self.probe(|peer| peer.fairness.is_in_the_way());
        let (snapshot, granted) = (&mut self.membership.reader.snapshot, self.reports.counters.granted);
        // A waiter that could go at our last look and can go now seems hung. But if we looked away for long and a
        // slot was granted meanwhile, it may only have had its turn taken from it.
        let (looked, had_granted) = std::mem::replace(&mut self.schedule.examined_rivals, (now, granted));
        let is_in_doubt = now.since(looked) > UNWATCHED
            && (had_granted != granted
                || snapshot.peers.iter().any(|peer| peer.entry.header.updated > looked));
        for peer in &mut snapshot.peers {
            if is_in_doubt {
                peer.fairness.restart_timeout(now);
            }
            peer.fairness.skip_if_absent(peer.state, now);
        }
        snapshot.gates_in_line(now) < before
    }
}
