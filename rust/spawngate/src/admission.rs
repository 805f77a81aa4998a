//! The one driver of an admission: decide, claim, list, decide again, and commit or withdraw. `admit.rs` of the protocol
//! says why that keeps the cap.

use std::time::Duration;

use spawngate_protocol::{
    Allocation, Charge, Claim, Course, Decision, Grant, Health, Input, Learned, Refusal, Tries, WaitReason,
    Withdrawal, course, hangs_on_a_claim,
};
use spawngate_system::Host;

use crate::inquiry::{Attempt, Inquiry, Observed};
use crate::ledger::{Claimed, OwnEntry, Publisher};
use crate::slots::SlotId;
use crate::stored::StateChange;

/// While it waits for holders to come back, a request checks this often whether they fill the pool.
const RECOVERY_POLL: Duration = Duration::from_millis(100);

pub enum Admitted {
    Granted {
        id: SlotId,
        weight: u32,
        observed: Option<Observed>,
    },
    Wait(WaitReason),
    Refuse(Refusal),
    Needs(Input),
    /// There may yet be room. Attempt again after this long.
    Retry(Duration),
    /// A file of the ledger is busy. Attempt again in a moment.
    Postpone,
    /// The ledger cannot be used, and the gate does not fail open.
    Fail,
}

pub struct Admission<'a, 'owner, H: Host> {
    inquiry: &'a mut Inquiry<'owner, H>,
    attempt: &'a Attempt<'a>,
    tries: &'a mut Tries,
}

impl<'a, 'owner, H: Host> Admission<'a, 'owner, H> {
    pub fn new(inquiry: &'a mut Inquiry<'owner, H>, attempt: &'a Attempt<'a>, tries: &'a mut Tries) -> Self {
        Self { inquiry, attempt, tries }
    }

    /// One attempt at a slot. It never sleeps, and leaves no claim in the ledger but a granted one.
    pub fn run(mut self, publisher: &mut Publisher<H>) -> Admitted {
        if let Some(pause) = self.stay_out_of_crowd() {
            return Admitted::Retry(pause);
        }
        // A claim in a full pool would only be in the way of others, so it is made only if the last listing had room.
        let mut decision = self.inquiry.decide_at_once(self.attempt);
        if decision == Decision::Needs(Input::Probe) || !self.inquiry.recovery_left().is_zero() {
            decision = self.list_and_decide();
        }
        if let (Decision::Grant(allocation), true) = (&decision, self.may_grant()) {
            let against = match self.race(publisher, allocation.clone()) {
                Ok(granted) => return granted,
                Err(against) => against,
            };
            // Behind a busy file, the withdrawal is left to the next attempt or to whichever call comes first.
            if self.health() != Health::Busy {
                let draft = self.inquiry.local.draft(self.inquiry.ledgers, None);
                publisher.publish(self.inquiry.ledgers, &draft);
            }
            decision = self.list_and_decide();
            if matches!(decision, Decision::Grant(_)) && !self.tries.collide() {
                decision = against;
            }
        }
        match (self.course(), decision) {
            (Course::Fail, _) => Admitted::Fail,
            (Course::Postpone, _) => {
                self.tries.postpone();
                Admitted::Postpone
            }
            (_, Decision::Grant(_)) if !self.inquiry.recovery_left().is_zero() => {
                Admitted::Retry(self.inquiry.recovery_left().min(RECOVERY_POLL))
            }
            (_, Decision::Grant(_)) => Admitted::Retry(self.tries.jitter(self.inquiry.local.host.nonce())),
            (_, Decision::Needs(input)) => Admitted::Needs(input),
            (_, Decision::Wait(reason)) => Admitted::Wait(reason),
            (_, Decision::Refuse(refusal)) => {
                let view = self.inquiry.view();
                let hangs = hangs_on_a_claim(&view, self.attempt.submission.id, &self.attempt.request(&view));
                hangs
                    .then(|| self.tries.second_look())
                    .flatten()
                    .map_or(Admitted::Refuse(refusal), Admitted::Retry)
            }
        }
    }

    /// In a burst on a busy machine, many gates can find room before any has published its claim. All of them would claim,
    /// and read all the others. So a new request that is willing to wait lets those that are ahead of it publish first.
    fn stay_out_of_crowd(&mut self) -> Option<Duration> {
        let (submission, now) = (self.attempt.submission, self.inquiry.now().instant);
        if !submission.options.queues()
            || self.inquiry.local.waiters.contains(submission.id)
            || !self.inquiry.is_crowded()
        {
            return None;
        }
        self.inquiry.list();
        let left = submission.options.deadline(submission.made).since(now);
        let pause =
            self.inquiry.is_crowded().then(|| self.tries.step_back(self.inquiry.local.host.nonce()))?;
        pause.filter(|pause| *pause < left)
    }

    /// The error is the decision that stood against the claim.
    fn race(&mut self, publisher: &mut Publisher<H>, allocation: Allocation) -> Result<Admitted, Decision> {
        let ended = match self.claim(publisher, allocation) {
            Err(Withdrawal::Amend(amended)) => self.claim(publisher, amended),
            first => first,
        };
        ended.map_err(|withdrawal| match withdrawal {
            Withdrawal::Lost(against) => against,
            Withdrawal::Amend(amended) => Decision::Grant(amended),
        })
    }

    fn claim(
        &mut self,
        publisher: &mut Publisher<H>,
        allocation: Allocation,
    ) -> Result<Admitted, Withdrawal> {
        let submission = self.attempt.submission;
        let spawn = submission.options.spawn.map(|spawn| self.inquiry.local.slots.describe_spawn(spawn));
        let view = self.inquiry.view();
        let claim = Claim::new(
            &view,
            submission.id,
            &self.attempt.request(&view),
            allocation.clone(),
            submission.label.as_deref(),
        )
        .for_spawn(spawn)
        .of_kind(
            submission
                .kind
                .clone()
                .zip(submission.options.memory)
                .map(|(kind, bytes)| Learned { kind, bytes }),
        );
        let draft = self.inquiry.local.draft(self.inquiry.ledgers, Some((submission.id, self.attempt.rank)));
        let claimed = publisher.claim(self.inquiry.ledgers, &draft, &claim);
        self.proceed(&allocation)?;

        // An entry that could not be written is missing too, but that has its error already.
        if self.inquiry.list() == OwnEntry::Missing && self.health() == Health::Usable {
            if !self.tries.is_last() {
                return Err(Withdrawal::Amend(allocation));
            }
            self.inquiry.ledgers.pool.fail("something removes this gate's entry as soon as it is written");
        }
        let decision = self.inquiry.decide(self.attempt);
        self.proceed(&allocation)?;

        let (seen, now) = (self.inquiry.view(), self.inquiry.local.host.instant());
        let grant = claim.confirm(&seen, &self.attempt.request(&seen), decision, now, self.tries)?;
        let observed = self.attempt.observed(&seen);
        let (id, weight) = self.commit(claimed, grant);
        Ok(Admitted::Granted { id, weight, observed })
    }

    fn commit(&mut self, claimed: Claimed<'_, H>, grant: Grant) -> (SlotId, u32) {
        let (now, Attempt { submission, rank, charge, .. }) = (self.inquiry.now(), *self.attempt);
        let local = &mut *self.inquiry.local;
        // The entry has the claim as a slot of its own, so it is left to be written again.
        if let Some(id) = self.attempt.adds_to {
            return (id, local.slots.grow(id, grant));
        }
        grant.checkpoint().into_iter().for_each(|checkpoint| local.spending.note(checkpoint, now.unix_ms));
        match charge {
            Charge::User => local.allowances.spend(submission.options.client, now.instant),
            Charge::Automatic => {
                local.guards.note_automatic_start(now.instant);
                local
                    .effects
                    .state_changes
                    .extend((!local.lifecycle.is_winding_down()).then_some(StateChange::MarkRunning));
            }
            Charge::Interactive => {}
        }
        let id = local.slots.add_granted(grant);
        local.sleep.forget_waiter(rank);
        // With `order="turns"`, the client's next waiter now has a place, which the claim did not publish.
        if !local.waiters.remove(submission.id, Some(local.host.instant())) {
            claimed.commit(&local.draft(self.inquiry.ledgers, None));
        }
        (id, local.slots.table().get(id).map_or(0, |slot| slot.weight))
    }

    fn list_and_decide(&mut self) -> Decision {
        self.inquiry.list();
        let decision = self.inquiry.decide_at_once(self.attempt);
        if decision != Decision::Needs(Input::Probe) {
            return decision;
        }
        if let Some(reason) = self.inquiry.joins_long_queue(self.attempt) {
            return Decision::Wait(reason);
        }
        // The program may know of an exit that the keeper has not seen yet.
        self.inquiry.local.slots.collect(&mut self.inquiry.local.searches);
        self.inquiry.decide(self.attempt)
    }

    fn proceed(&self, claimed: &Allocation) -> Result<(), Withdrawal> {
        if self.may_grant() { Ok(()) } else { Err(Withdrawal::Lost(Decision::Grant(claimed.clone()))) }
    }

    fn may_grant(&self) -> bool {
        self.course() == Course::Proceed && self.inquiry.recovery_left().is_zero()
    }

    fn course(&self) -> Course {
        course(self.tries.weigh(self.health()), self.inquiry.local.settings.options.on_ledger_error)
    }

    fn health(&self) -> Health {
        self.inquiry.health(self.attempt.submission.options.memory.is_some())
    }
}
