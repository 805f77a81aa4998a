//! Verdicts on requests and waiters, by the gate's snapshot and the queue.

use std::time::Duration;

use spawngate_protocol::{Attempt, Charge, Effort, Instant, Judgement, Now, Turns, Verdict};
use spawngate_system::Host;

use super::state::Owner;

/// A gate with a waiter behind others examines them more often than this.
const UNWATCHED: Duration = Duration::from_millis(750);

impl<H: Host> Owner<H> {
    pub(super) fn verdict(&mut self, attempt: &Attempt<'_>, effort: Effort) -> Verdict {
        if effort == Effort::ListAndProbe {
            self.rescan();
            self.follow_operator();
            if !self.judge(attempt).verdict.is_go() {
                self.settle_children();
            }
        }
        let mut judgement = self.judge(attempt);
        if effort != Effort::Snapshot && !judgement.verdict.is_go() {
            self.probe_holders();
            judgement = self.judge(attempt);
            while judgement.is_behind && self.skip_absent_rivals(attempt.now.instant) {
                judgement = self.judge(attempt);
            }
        }
        judgement.verdict
    }

    /// Judges all of the gate's waiters.
    pub(super) fn take_turns(&mut self, now: Now) -> Turns {
        let changed = self.queue.recharge(|request| request.charge(&self.pacing.allowances, now.instant));
        let mut turns = Turns { changed, ..Turns::default() };
        loop {
            let real = self.conditions(Charge::Automatic, now);
            let rivals = self.membership.reader.snapshot.rivals(self.pacing.spending.checkpoint, now);
            self.queue.take_turns(real, rivals, now.instant, &mut turns);
            if !(turns.is_behind && self.skip_absent_rivals(now.instant)) {
                return turns;
            }
        }
    }

    fn judge(&mut self, attempt: &Attempt<'_>) -> Judgement {
        let real = self.conditions(attempt.ask.charge, attempt.now);
        let (snapshot, own) = (&mut self.membership.reader.snapshot, self.pacing.spending.checkpoint);
        self.queue.judge(attempt, real, || snapshot.rivals(own, attempt.now))
    }

    /// Skips the gates whose waiters are in the way but are dead, stopped or hung. The answer is whether any were.
    fn skip_absent_rivals(&mut self, now: Instant) -> bool {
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
