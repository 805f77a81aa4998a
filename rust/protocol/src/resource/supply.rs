//! What is left of every resource, as a walk goes down the queue.

use super::contender::Contender;
use super::memory::{Balance, MemoryOffer, MemorySupply};
use super::slots::{SlotOffer, SlotSupply};
use crate::format::{Loan, Promise, Waiter, WantedMemory};
use crate::liveness::Standing;
use crate::request::Want;
use crate::verdict::{Mode, Verdict, WaitReason};
use crate::view::{Input, View};

/// What one contender could have.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub verdict: Verdict,
    /// It would go if nobody were waiting.
    pub is_behind: bool,
    /// What could change the verdict.
    pub needs: Option<Input>,
    pub lacks_memory: bool,
    slots: SlotOffer,
    /// Present if the contender has a place in the queue for memory, which all pools share.
    memory: Option<MemoryOffer>,
}

impl Offer {
    /// The bytes that other pools must leave for it.
    pub fn queued_bytes(&self) -> Option<u64> {
        self.memory.map(|offer| offer.unborrowed).filter(|bytes| *bytes > 0)
    }

    pub fn weight(&self) -> u32 {
        self.slots.weight
    }

    pub fn is_inside_a_build(&self) -> bool {
        self.slots.is_inside_a_build()
    }

    pub fn loan(&self, more: u32) -> Option<Loan> {
        self.slots.loan(more)
    }
}

pub struct Supply<'a> {
    view: &'a View<'a>,
    slots: SlotSupply<'a>,
    memory: Option<MemorySupply<'a>>,
    /// The other limits on memory that waiters so far were under.
    other_limits: Vec<(u64, Option<u64>)>,
    has_guessed: bool,
}

impl<'a> Supply<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        let memory = view.memory.map(|memory| MemorySupply::new(view, memory));
        Self { view, slots: SlotSupply::new(view), memory, other_limits: Vec::new(), has_guessed: false }
    }

    pub fn offer(&mut self, contender: &Contender<'_>) -> Offer {
        let mut offer = Offer::default();
        for want in &contender.request.wants {
            match *want {
                Want::Slots { least, .. } => self.add_slots(contender, least, &mut offer),
                Want::Memory(wanted) => self.add_memory(contender, wanted, &mut offer),
            }
        }
        offer
    }

    /// Takes out what is offered to a waiter, or what it gathers. No slot is kept for one that lacks memory.
    pub fn set_aside(&mut self, contender: &Contender<'_>, offer: &Offer) -> Standing {
        let mut holds_up = false;
        for want in &contender.request.wants {
            match (*want, &mut self.memory, offer.memory) {
                (Want::Slots { most, .. }, ..) if !offer.lacks_memory => {
                    self.slots.set_aside(contender, most, &offer.slots);
                    holds_up |= offer.slots.standing != Standing::Blocked;
                }
                (Want::Memory(wanted), Some(supply), Some(memory)) => {
                    holds_up |=
                        supply.set_aside(wanted.bytes, contender.inside, &[], contender.request.rank, memory);
                }
                _ => {}
            }
        }
        self.has_guessed |= holds_up && self.memory.is_none() && contender.request.memory().is_some();
        standing(offer.verdict.is_go(), holds_up)
    }

    /// For a waiter of another pool, which lacks nothing but memory. Its gate sees these `cgroups` above itself.
    pub fn set_aside_elsewhere(&mut self, waiter: &Waiter, cgroups: &[u64]) -> Standing {
        let Some((supply, wanted)) = self.memory.as_mut().zip(waiter.memory) else {
            return Standing::Blocked;
        };
        let offer = supply.offer(wanted.bytes, &[], cgroups, false);
        standing(!offer.is_lacking, supply.set_aside(wanted.bytes, &[], cgroups, waiter.rank(), offer))
    }

    /// Whether slots are set aside for a waiter whose memory was not read, and so was taken to be there.
    pub fn has_guessed(&self) -> bool {
        self.has_guessed
    }

    /// From here on, an elastic waiter has only its least set aside.
    pub fn forbid_extras(&mut self) {
        self.slots.forbid_extras();
    }

    pub fn spare_slots(&mut self, offer: &Offer) -> u32 {
        self.slots.spare(&offer.slots)
    }

    /// For this gate's request.
    pub fn promise(&self, bytes: u64) -> Box<Promise> {
        let inside = self.memory.as_ref().map(|it| it.lenders(&self.view.nesting.inside)).unwrap_or_default();
        Promise { bytes, inside, ..Promise::default() }.into()
    }

    /// For this gate's request.
    pub fn balance(&self) -> Option<Balance<'a>> {
        self.memory.as_ref()?.balance(&self.view.nesting.inside)
    }

    fn add_slots(&mut self, contender: &Contender<'_>, weight: u32, offer: &mut Offer) {
        offer.slots = self.slots.offer(contender, weight);
        offer.verdict = offer.slots.verdict;
        let fits_in_pool = || contender.conditions.verdict(&contender.request.policy, weight).is_go();
        offer.is_behind = !offer.verdict.is_go()
            && (offer.slots.is_behind || (!offer.is_inside_a_build() && fits_in_pool()));
    }

    fn add_memory(&mut self, contender: &Contender<'_>, wanted: WantedMemory, offer: &mut Offer) {
        let (policy, (weight, _)) = (&contender.request.policy, contender.request.weights());
        if self.memory.is_none() || contender.conditions.mode == Mode::Observe {
            return;
        }
        // A pool that is full holds up no other, so a waiter queues for memory only once it could have had its slots.
        let has_place = offer.verdict.is_go()
            || (offer.verdict == Verdict::Wait(WaitReason::Cap) && self.slots.was_passed(contender, weight));
        // One that will not queue for memory is refused before it is paced, as at a full cap.
        let is_paced = matches!(offer.verdict, Verdict::Wait(_)) && !policy.may_queue();
        if !(has_place || is_paced || offer.slots.standing == Standing::Gathering) {
            return;
        }
        if let Some(supply) =
            self.memory.as_ref().filter(|_| wanted.limits() == self.view.bounds.memory.limits())
        {
            let memory = supply.offer(wanted.bytes, contender.inside, &[], !policy.may_queue());
            (offer.lacks_memory, offer.needs) = (memory.is_lacking, memory.needs);
            offer.is_behind = if memory.is_lacking { memory.is_behind } else { offer.is_behind };
            offer.memory = has_place.then_some(memory);
        } else {
            // Its limits cannot be read from here. Only the first waiter under them is sure to be awake to say.
            let is_first = !self.other_limits.contains(&wanted.limits());
            self.other_limits.extend(is_first.then_some(wanted.limits()));
            offer.lacks_memory = wanted.lacking || !is_first;
        }
        if offer.lacks_memory && (offer.verdict.is_go() || is_paced) {
            offer.verdict = Verdict::without_memory(policy);
        }
    }
}

fn standing(can_go: bool, holds_up: bool) -> Standing {
    match (can_go, holds_up) {
        (true, _) => Standing::Ready,
        (false, true) => Standing::Gathering,
        (false, false) => Standing::Blocked,
    }
}
