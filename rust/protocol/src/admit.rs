//! The one decision, and why admission never passes the cap.
//!
//! [`decide`] is a pure function of a view and a request. The runtime's `admission.rs` drives it in three steps:
//!
//! ```text
//! decide --> publish a Claim --> list the ledger, decide again --> Grant, or withdraw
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
//! did. [`Claim::confirm`] grants only if that count and the claim's weight fit under the cap. So together they fit.
//!
//! An elastic request claims the whole weight that it will hold, so nothing changes for it. A borrower's claim adds
//! to the count only what its lenders do not cover, and `loans.rs` says why such a count still bounds the slots that are
//! held.
//!
//! A build whose share grows claims the difference as a slot of its own. The next version of its entry has the two as one
//! slot of the same total weight, so fact 1 holds for each unit, and for each byte of its promise.
//!
//! The same argument covers the budget's `live` and `starting`, which are in the same write and the same count, and
//! its tokens, since a claim publishes the debt that it leaves. The queue and the guards can only turn a go into a
//! wait or a refusal, so the cap does not depend on them. Nor does it on memory, for which `resource/memory.rs` repeats
//! the argument, or on items, for which `resource/items.rs` does.
//!
//! Racers may all see each other and all withdraw. Each then lists again, so the last to withdraw sees the room.
//! `give_up.rs` bounds those retries. `fail_open.rs` is the one way to a grant without a usable ledger, and
//! docs/guarantees.md lists what else is outside the claim: adoption, entries that are damaged or stale, and the
//! plain entries of Orca's pool, which have no marker and end with their gate.

use crate::budget::{Charge, Checkpoint, TOKEN};
use crate::format::{HeldItems, Learned, Loan, Promise, Share, Slot, Spawn};
use crate::give_up::{CLAIM_SETTLES, Tries};
use crate::nesting::innermost_first;
use crate::queue::Walk;
use crate::request::{Request, RequestId};
use crate::resource::{Balance, ItemSupply, Offer, SlotSupply, fit_share};
use crate::shares::allowance;
use crate::time::Instant;
use crate::usage::Usage;
use crate::verdict::{Conditions, Mode, Refusal, Verdict, WaitReason};
use crate::view::{Input, View};

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Grant(Allocation),
    Wait(WaitReason),
    Refuse(Refusal),
    /// Read this, and decide again.
    Needs(Input),
}

/// What a request is given of each resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub weight: u32,
    pub loan: Option<Loan>,
    pub spends_token: bool,
    pub memory: Option<Box<Promise>>,
    pub items: Option<Box<HeldItems>>,
}

/// `id` is the request's own, so that it does not wait behind its own place in the queue.
pub fn decide(view: &View<'_>, id: RequestId, request: &Request) -> Decision {
    if request.memory().is_some() && view.memory.is_none() {
        return Decision::Needs(Input::Limits);
    }
    // Also where there is room, a share depends on the other builds, and items on which names are held.
    if (request.build.is_some() || view.items.is_some()) && !view.inputs.has(Input::Probe) {
        return Decision::Needs(Input::Probe);
    }
    let (mut walk, offer) = offer_to(view, id, request);
    let (decision, could_add_jobs) = match offer.verdict {
        Verdict::Go { spends_token } => match allocate(view, &mut walk, request, &offer, spends_token) {
            // Only a build that grows has no least.
            (Allocation { weight: 0, .. }, input) => (Decision::Wait(WaitReason::Cap), input),
            (allocation, input) => (Decision::Grant(allocation), input),
        },
        Verdict::Wait(reason) => (Decision::Wait(reason), None),
        Verdict::Refuse(refusal) => (Decision::Refuse(refusal), None),
    };
    let granted = if let Decision::Grant(allocation) = &decision { Some(allocation) } else { None };
    let is_whole = granted.is_some_and(|it| it.weight == request.weights().1);
    let borrows = granted.is_some_and(|it| it.loan.is_some());
    let observed = observed_memory(view, id, request).filter(|offer| offer.lacks_memory);
    let needs = [
        // What is in the way may have died, and a loan needs a lender that lives.
        (!is_whole || borrows || observed.is_some()).then_some(Input::Probe),
        (!is_whole && walk.supply.has_guessed() && (offer.is_behind || granted.is_some()))
            .then_some(Input::Limits),
        observed.unwrap_or(offer).needs,
        could_add_jobs,
        walk.needs().filter(|_| granted.is_some()),
    ];
    needs.into_iter().flatten().find(|input| !view.inputs.has(*input)).map_or(decision, Decision::Needs)
}

/// Whether a request that was not granted would be if nobody were waiting.
pub fn is_behind(view: &View<'_>, id: RequestId, request: &Request) -> bool {
    offer_to(view, id, request).1.is_behind
}

/// The bytes that a request needs, and how memory stands for it after the waiters before it.
pub fn shortage<'a>(view: &'a View<'a>, id: RequestId, request: &Request) -> Option<(u64, Balance<'a>)> {
    let (walk, offer) = offer_to(view, id, request);
    offer.bytes().or(request.memory().map(|it| it.bytes)).zip(walk.supply.balance())
}

/// What a gate that only observes would have answered.
pub fn observed(view: &View<'_>, id: RequestId, request: &Request) -> Verdict {
    let by_budget = view.conditions.table_verdict(&request.policy, request.weights().0);
    let lacks_memory = observed_memory(view, id, request).is_some_and(|offer| offer.lacks_memory);
    if lacks_memory && !matches!(by_budget, Verdict::Refuse(_)) {
        Verdict::without_memory(&request.policy)
    } else {
        by_budget
    }
}

fn observed_memory(view: &View<'_>, id: RequestId, request: &Request) -> Option<Offer> {
    request.memory().filter(|_| view.conditions.mode == Mode::Observe)?;
    let enforcing =
        View { conditions: Conditions { mode: Mode::Enforce, ..view.conditions }, ..view.clone() };
    Some(offer_to(&enforcing, id, request).1)
}

/// Whether a refusal is due only to claims that other gates may be about to take back.
///
/// Of racers that ask for the same under the same cap, one wins. One that asks for more, for memory, or under a lower
/// cap, may withdraw and leave unused what this request could have had.
pub fn hangs_on_a_claim(view: &View<'_>, id: RequestId, request: &Request) -> bool {
    let headers = || view.others().iter().map(|member| &member.entry.header);
    if !headers().chain(view.memory_others().iter().map(|it| &it.entry.header)).any(|it| it.claim.is_some()) {
        return false;
    }
    let same =
        (Some(Usage::of_slot(request.weights().0, request.policy.charge, true)), Some(view.conditions.limit));
    let unsettled: Usage = headers()
        .filter(|header| view.now.instant.since(header.updated) < CLAIM_SETTLES)
        .filter(|header| (header.claim, header.limit) != same || header.claims_memory)
        .filter_map(|header| header.claim)
        .sum();
    let conditions = Conditions { usage: view.conditions.usage - unsettled, ..view.conditions };
    offer_to(&View { conditions, ignores_claims: true, ..view.clone() }, id, request).1.verdict.is_go()
}

fn offer_to<'a>(view: &'a View<'a>, id: RequestId, request: &Request) -> (Walk<'a>, Offer) {
    let mut walk = Walk::new(view, Some(id));
    // In a full pool the waiters before it could take nothing that this request could have.
    let is_full = view.conditions.usage.in_use >= view.conditions.limit;
    if !(is_full && view.nesting.is_empty()) {
        walk.advance_to(request);
    }
    let offer = walk.supply.offer(&walk.own_contender(request.clone()));
    (walk, offer)
}

/// An elastic request takes what is left once each waiter behind it that could go has had its least. Also returns the
/// input that could give a build memory for more jobs.
fn allocate(
    view: &View<'_>,
    walk: &mut Walk<'_>,
    request: &Request,
    offer: &Offer,
    spends_token: bool,
) -> (Allocation, Option<Input>) {
    let (least, mut promise) = (offer.weight(), request.memory().map(|it| walk.supply.promise(it, offer)));
    let fair = request.build.map_or(u32::MAX, |it| allowance(view, it.cores, offer.is_inside_a_build()));
    let mut more = request.weights().1.min(fair).saturating_sub(least);
    if more > 0 {
        let contender = walk.own_contender(request.clone());
        walk.supply.forbid_extras();
        walk.supply.set_aside(&contender, offer);
        while walk.step(|offer| offer.is_some_and(|it| it.verdict.is_go())).is_some() {}
        more = more.min(walk.supply.spare_slots(&contender, offer));
    }
    let (mut weight, mut needs) = (least + more, None);
    if let Some((promise, build)) = promise.as_mut().zip(request.build) {
        (weight, needs) = fit_share(&walk.supply, build, (least, weight), promise);
    }
    let (loan, items) = (offer.loan(weight - least), walk.supply.choose_items(weight));
    (Allocation { weight, loan, spends_token, memory: promise.map(Box::new), items }, needs)
}

/// A slot that is wanted, and the pool's debt after its token, if it takes one.
#[derive(Debug)]
pub struct Claim {
    slot: Slot,
    checkpoint: Option<Checkpoint>,
}

/// A claim that had room in a listing which began after its publication.
#[derive(Debug)]
pub struct Grant(Claim);

/// Why a claim does not stand.
#[derive(Debug, PartialEq)]
pub enum Withdrawal {
    /// With the decision that stood against it.
    Lost(Decision),
    /// There is room, but the entry does not say what it should. It is published again at once, with this.
    Amend(Allocation),
}

impl Claim {
    pub fn new(
        view: &View<'_>,
        id: RequestId,
        request: &Request,
        allocation: Allocation,
        label: Option<&str>,
    ) -> Self {
        let (Allocation { weight, loan, spends_token, memory, items }, now) = (allocation, view.now);
        let checkpoint = spends_token.then(|| Checkpoint {
            at: now.instant,
            owed: view.conditions.owed + TOKEN,
            plain_until: view.debts.last_plain_admit(now).unwrap_or(0),
        });
        // A borrower is part of work that was admitted already, and that may be all that `budget.live` allows.
        let charge = if loan.is_some() { Charge::Interactive } else { request.policy.charge };
        let queued = view.own_waiters.contains(id).then_some(request.rank.since.min(now.instant));
        let share = request.build.map(|_| Share::default());
        Self {
            slot: Slot {
                loan,
                memory,
                items,
                queued,
                share,
                ..Slot::starting(now.instant, weight, charge, label)
            },
            checkpoint,
        }
    }

    pub fn for_spawn(mut self, spawn: Option<Spawn>) -> Self {
        self.slot.spawn = spawn.map(Box::new);
        self
    }

    pub fn of_kind(mut self, learned: Option<Learned>) -> Self {
        self.slot.learned = learned.map(Box::new);
        self
    }

    pub fn slot(&self) -> &Slot {
        &self.slot
    }

    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.checkpoint
    }

    /// `seen` is from a listing that began after the claim was published, and `decision` was made on it. `now` is when
    /// that listing ended.
    pub fn confirm(
        self,
        seen: &View<'_>,
        request: &Request,
        decision: Decision,
        now: Instant,
        tries: &mut Tries,
    ) -> Result<Grant, Withdrawal> {
        let Decision::Grant(allocation) = decision else { return Err(Withdrawal::Lost(decision)) };
        let Slot { weight, loan, memory, .. } = &self.slot;
        if *weight > allocation.weight
            || loan.is_some() != allocation.loan.is_some()
            || *memory != allocation.memory
            || (seen.items.is_some() && !ItemSupply::new(seen).has_room_for(&self.slot))
        {
            return Err(Withdrawal::Amend(allocation));
        }
        // The decision has looked at the cap too. It is checked here so that the proof needs nothing of the policy.
        if !SlotSupply::new(seen).has_room_for(*weight, loan.as_ref()) {
            return Err(Withdrawal::Lost(Decision::Grant(allocation)));
        }
        if allocation.spends_token {
            self.check_token(seen, request, allocation, now, tries)?;
        }
        Ok(Grant(self))
    }

    /// Later gates learn of the pool's debt from the claim, so the claim must include all the debt that its listing showed.
    fn check_token(
        &self,
        seen: &View<'_>,
        request: &Request,
        allocation: Allocation,
        now: Instant,
        tries: &mut Tries,
    ) -> Result<(), Withdrawal> {
        if tries.repeats_after_stall(now.since(seen.now.instant)) {
            return Err(Withdrawal::Lost(Decision::Grant(allocation)));
        }
        if self.checkpoint.is_some_and(|published| published.owed >= seen.conditions.owed + TOKEN) {
            return Ok(());
        }
        if !tries.is_last() {
            return Err(Withdrawal::Amend(allocation));
        }
        // For a request that has lost every race for a token, the bucket is as good as empty.
        let empty = Conditions { owed: u64::from(seen.conditions.budget.burst) * TOKEN, ..seen.conditions };
        match empty.verdict(&request.policy, self.slot.weight) {
            Verdict::Go { .. } => Ok(()),
            Verdict::Wait(reason) => Err(Withdrawal::Lost(Decision::Wait(reason))),
            Verdict::Refuse(refusal) => Err(Withdrawal::Lost(Decision::Refuse(refusal))),
        }
    }
}

impl Grant {
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.0.checkpoint
    }

    pub fn into_slot(self) -> Slot {
        self.0.slot
    }

    /// For a build that grows.
    pub fn add_to(self, slot: &mut Slot) {
        let Slot { weight, loan, memory, .. } = self.0.slot;
        slot.weight += weight;
        if let Some((promise, added)) = slot.memory.as_mut().zip(memory) {
            promise.bytes = promise.bytes.saturating_add(added.bytes);
            promise.inside = innermost_first([promise.inside.as_slice(), &added.inside].concat());
        }
        if let Some(Loan { units, from }) = loan {
            let held = slot.loan.take().unwrap_or_default();
            slot.loan =
                Some(Loan { units: held.units + units, from: innermost_first([held.from, from].concat()) });
        }
    }
}

#[cfg(test)]
mod tests;
