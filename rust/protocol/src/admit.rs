//! Admission, and why it never passes the cap.
//!
//! A gate takes a slot in three steps. Each type below can be built only from the one before it:
//!
//! ```text
//! Claim --publish--> Published --list--> Seen --decide--> Grant, or Withdraw
//! ```
//!
//! **Claim:** among gates that have the same cap and a usable ledger, the slots held at any instant fit under it.
//!
//! It rests on three facts.
//!
//! 1. A slot is in every version of its owner's entry, from its claim's publication until its release or its
//!    process's end. The owner alone writes the entry, in one atomic step, and adds slots only from a [`Grant`].
//! 2. A listing gives, for each entry that was published before it began, that version or a later one.
//!    docs/ledger.md says how, on file systems whose listings miss a name that is being renamed.
//! 3. The count of a listing leaves out only slots that have ended, or that another slot counts. See `count.rs`.
//!
//! Take the slots that are held at some instant, and of them the one whose claim was published last. Its gate listed
//! after that, and so after all the others were published. By 1 and 2 the listing had them all, and by 3 the count
//! did. [`Seen::decide`] grants only if that count and the claim's weight fit under the cap. So together they fit.
//!
//! An elastic request claims the whole weight that it will hold, so nothing changes for it. A borrower's claim adds
//! to the count only what its lender does not cover, and `lending/loans.rs` says why such a count still bounds the
//! slots that are held.
//!
//! The same argument covers the budget's `live` and `starting`, which are in the same write and the same count, and
//! its tokens, since a claim publishes the debt that it leaves. The queue and the guards can only turn a go into a
//! wait or a refusal, so the cap does not depend on them. Nor does it on memory, for which `memory/rule.rs` repeats
//! the argument.
//!
//! Racers may all see each other and all withdraw. Each then looks again, so the last to withdraw sees the room.
//! `give_up.rs` bounds those retries. `fail_open.rs` is the one way to a grant without a usable ledger, and
//! docs/guarantees.md lists what else is outside the claim: adoption, entries that are damaged or stale, and the
//! plain entries of Orca's pool, which have no marker and end with their gate.

use std::time::Duration;

use crate::budget::{Charge, Checkpoint, TOKEN};
use crate::fail_open::{self, Course, Trouble};
use crate::format::Slot;
use crate::give_up::Tries;
use crate::lending::Nest;
use crate::request::{Attempt, Share};
use crate::time::{Instant, Now};
use crate::usage::Usage;
use crate::verdict::{Conditions, Refusal, Verdict, WaitReason};

/// What an admission needs of its gate and the gate's ledger.
pub trait Pool {
    /// Replaces the gate's entry with one that has its slots and `claim`.
    fn publish(&mut self, claim: &Claim);
    /// Replaces it with one that has no claim, as soon as it can.
    fn withdraw(&mut self);
    /// Lists the ledger, and brings the snapshot of the other entries up to date.
    fn list(&mut self) -> OwnEntry;
    /// What has gone wrong in any step of this attempt.
    fn trouble(&self) -> Option<Trouble>;
    /// Makes it trouble that the gate's entry is removed as fast as it is published.
    fn report_vanishing_entry(&mut self);

    /// The limits, and the count of the gate's slots and the snapshot. The gate's claim is not in it.
    fn conditions(&self, attempt: &Attempt<'_>) -> Conditions;
    /// The verdict on those conditions, after the waiters ahead have had their share. It is a go if a loan would do.
    fn verdict(&mut self, attempt: &Attempt<'_>, effort: Effort) -> Verdict;
    /// What the request is given, after a verdict that was a go.
    fn share(&mut self, attempt: &Attempt<'_>) -> Share;
    /// The slot that the request may borrow from, if any.
    fn nest(&self, attempt: &Attempt<'_>) -> Option<Nest>;
    /// The part of the count that other gates have reserved and may be about to take back.
    fn unsettled_claims(&self, attempt: &Attempt<'_>) -> Usage;
    /// Whether the request would have its memory if other gates took back what they have just reserved.
    fn memory_hangs_on_a_claim(&mut self, attempt: &Attempt<'_>) -> bool;
    /// The latest token that a plain entry has taken, in Unix milliseconds.
    fn last_plain_admit(&self, now: Now) -> Option<i64>;

    fn instant(&self) -> Instant;
    fn random(&self) -> u32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnEntry {
    Listed,
    /// Something has removed it, so other gates may not have counted it.
    Missing,
}

/// How much a gate does to find room before it gives a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Nothing: the snapshot is taken as it is.
    Snapshot,
    /// It checks that whatever stands in the way is still alive.
    Probe,
    /// It lists the ledger first, and then does the same.
    ListAndProbe,
}

#[derive(Debug)]
pub enum Decision {
    Grant(Grant),
    Wait(WaitReason),
    Refuse(Refusal),
    /// There may yet be room. Attempt again after this long.
    Retry(Duration),
    /// A file of the ledger is busy. Attempt again in a moment.
    Postpone,
    /// The ledger cannot be used, and the gate does not fail open.
    Fail,
}

/// A slot that is wanted, and the pool's debt after its token, if it takes one.
#[derive(Debug)]
pub struct Claim {
    slot: Slot,
    checkpoint: Option<Checkpoint>,
}

/// A claim that every listing which begins from now on will find.
struct Published(Claim);

/// A published claim whose gate has listed the ledger since.
struct Seen(Claim);

/// A claim that had room in that listing.
#[derive(Debug)]
pub struct Grant(Claim);

/// Why a claim does not stand, with the verdict that stood against it.
enum Withdraw {
    Lost(Verdict),
    /// There may be room, but the entry does not say what it should. It is published again at once.
    Amend(Verdict),
}

impl Claim {
    fn new(pool: &mut impl Pool, attempt: &Attempt<'_>, verdict: Verdict) -> Self {
        let (Attempt { ask, label, now, .. }, Share { weight, loan, memory }) =
            (*attempt, pool.share(attempt));
        let checkpoint = (verdict == Verdict::Go { spends_token: true }).then(|| Checkpoint {
            at: now.instant,
            owed: pool.conditions(attempt).owed + TOKEN,
            plain_until: pool.last_plain_admit(now).unwrap_or(0),
        });
        // A borrower is part of work that was admitted already, and that may be all that `budget.live` allows.
        let charge = if loan.is_some() { Charge::Interactive } else { ask.charge };
        Self { slot: Slot { loan, memory, ..Slot::starting(now.instant, weight, charge, label) }, checkpoint }
    }

    fn fits(&self, pool: &impl Pool, attempt: &Attempt<'_>, seen: &Conditions) -> bool {
        match &self.slot.loan {
            None => seen.usage.in_use.saturating_add(self.slot.weight) <= seen.limit,
            Some(loan) => pool.nest(attempt).is_some_and(|nest| nest.covers(self.slot.weight, loan, seen)),
        }
    }

    fn is_within(&self, share: &Share) -> bool {
        self.slot.weight <= share.weight
            && self.slot.loan.is_some() == share.loan.is_some()
            && self.slot.memory == share.memory
    }

    pub fn slot(&self) -> &Slot {
        &self.slot
    }

    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.checkpoint
    }

    fn publish(
        self,
        pool: &mut impl Pool,
        attempt: &Attempt<'_>,
        tries: &Tries,
    ) -> Result<Published, Withdraw> {
        pool.publish(&self);
        self.unless_stopped_by_trouble(pool, attempt, tries).map(Published)
    }

    fn unless_stopped_by_trouble(
        self,
        pool: &impl Pool,
        attempt: &Attempt<'_>,
        tries: &Tries,
    ) -> Result<Self, Withdraw> {
        if course(pool, attempt, tries) == Course::Proceed {
            Ok(self)
        } else {
            Err(Withdraw::Lost(self.as_verdict()))
        }
    }

    fn as_verdict(&self) -> Verdict {
        Verdict::Go { spends_token: self.checkpoint.is_some() }
    }
}

impl Published {
    fn list(self, pool: &mut impl Pool, tries: &Tries) -> Result<Seen, Withdraw> {
        // An entry that could not be written is missing too, which is trouble already.
        if pool.list() == OwnEntry::Missing && pool.trouble().is_none() {
            if !tries.is_last() {
                return Err(Withdraw::Amend(self.0.as_verdict()));
            }
            pool.report_vanishing_entry();
        }
        Ok(Seen(self.0))
    }
}

impl Seen {
    fn decide(
        self,
        pool: &mut impl Pool,
        attempt: &Attempt<'_>,
        tries: &mut Tries,
    ) -> Result<Grant, Withdraw> {
        let verdict = pool.verdict(attempt, Effort::Probe);
        let claim = self.0.unless_stopped_by_trouble(pool, attempt, tries)?;
        let seen = pool.conditions(attempt);
        // The verdict has looked at the cap too. It is checked here so that the proof needs nothing of the policy.
        let fits = claim.fits(pool, attempt, &seen);
        match verdict {
            Verdict::Go { .. } if !claim.is_within(&pool.share(attempt)) => Err(Withdraw::Amend(verdict)),
            Verdict::Go { spends_token: false } if fits => Ok(Grant(claim)),
            Verdict::Go { spends_token: true } if fits => {
                check_token(&claim, pool.instant(), seen, attempt, tries).map(|()| Grant(claim))
            }
            _ => Err(Withdraw::Lost(verdict)),
        }
    }
}

/// Later gates learn of the pool's debt from the claim, so the claim must own to all that its listing showed.
fn check_token(
    claim: &Claim,
    now: Instant,
    seen: Conditions,
    attempt: &Attempt<'_>,
    tries: &mut Tries,
) -> Result<(), Withdraw> {
    let go = Verdict::Go { spends_token: true };
    if tries.repeats_after_stall(now.since(attempt.now.instant)) {
        return Err(Withdraw::Lost(go));
    }
    if claim.checkpoint.is_some_and(|published| published.owed >= seen.owed + TOKEN) {
        return Ok(());
    }
    if !tries.is_last() {
        return Err(Withdraw::Amend(go));
    }
    // For a request that has lost every race for a token, the bucket is as good as empty.
    let empty = Conditions { owed: u64::from(seen.budget.burst) * TOKEN, ..seen };
    let without_token = empty.verdict(&attempt.ask);
    if without_token.is_go() { Ok(()) } else { Err(Withdraw::Lost(without_token)) }
}

impl Grant {
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.0.checkpoint
    }

    pub fn weight(&self) -> u32 {
        self.0.slot.weight
    }

    pub fn into_slot(self) -> Slot {
        self.0.slot
    }
}

/// One attempt at a slot. It never sleeps, and leaves no claim in the ledger but a granted one.
pub fn attempt(pool: &mut impl Pool, attempt: &Attempt<'_>, tries: &mut Tries) -> Decision {
    // Of racers that each claim all that is free, none may ever win.
    let max_weight = if tries.is_last() { attempt.ask.weight } else { attempt.max_weight };
    let attempt = &Attempt { max_weight, ..*attempt };
    // A claim in a full pool would only be in the way of others, so it is made only if the snapshot has room.
    let mut verdict = pool.verdict(attempt, Effort::Snapshot);
    if !verdict.is_go() || pool.share(attempt).weight < max_weight {
        verdict = pool.verdict(attempt, Effort::ListAndProbe);
    }
    if verdict.is_go() && course(pool, attempt, tries) == Course::Proceed {
        verdict = match race(pool, attempt, verdict, tries) {
            Ok(grant) => return Decision::Grant(grant),
            Err(against) => tries.after_withdrawal(pool.verdict(attempt, Effort::ListAndProbe), against),
        };
    }
    match (course(pool, attempt, tries), verdict) {
        (Course::Fail, _) => Decision::Fail,
        (Course::Postpone, _) => {
            tries.postpone();
            Decision::Postpone
        }
        (_, Verdict::Go { .. }) => Decision::Retry(tries.jitter(pool.random())),
        (_, Verdict::Wait(awaiting)) => Decision::Wait(awaiting),
        (_, Verdict::Refuse(refusal)) => {
            let hangs = if verdict.lacks_memory() {
                pool.memory_hangs_on_a_claim(attempt)
            } else {
                hangs_on_a_claim(pool, attempt)
            };
            let pause = hangs.then(|| tries.second_look()).flatten();
            pause.map_or(Decision::Refuse(refusal), Decision::Retry)
        }
    }
}

/// The error is the verdict that stood against the claim, which has been taken back.
fn race(
    pool: &mut impl Pool,
    attempt: &Attempt<'_>,
    go: Verdict,
    tries: &mut Tries,
) -> Result<Grant, Verdict> {
    let mut round = |verdict| {
        let published = Claim::new(pool, attempt, verdict).publish(pool, attempt, tries)?;
        published.list(pool, tries)?.decide(pool, attempt, tries)
    };
    let ended = match round(go) {
        Err(Withdraw::Amend(verdict)) => round(verdict),
        first => first,
    };
    ended.map_err(|(Withdraw::Lost(against) | Withdraw::Amend(against))| {
        pool.withdraw();
        against
    })
}

fn hangs_on_a_claim(pool: &impl Pool, attempt: &Attempt<'_>) -> bool {
    let (seen, unsettled) = (pool.conditions(attempt), pool.unsettled_claims(attempt));
    let without_them = Conditions { usage: seen.usage - unsettled, ..seen };
    (!unsettled.is_nothing() && without_them.verdict(&attempt.ask).is_go())
        || pool.nest(attempt).is_some_and(|nest| nest.hangs_on_a_claim(&attempt.ask))
}

fn course(pool: &impl Pool, attempt: &Attempt<'_>, tries: &Tries) -> Course {
    fail_open::course(pool.trouble().map(|trouble| tries.weigh(trouble)), attempt.on_ledger_error)
}

#[cfg(test)]
mod tests;
