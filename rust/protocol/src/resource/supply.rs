//! What is left of every resource, as a walk goes down the queue.

use super::account::Balance;
use super::contender::Contender;
use super::items::ItemSupply;
use super::memory::{MemoryOffer, MemorySupply};
use super::slots::{SlotOffer, SlotSupply};
use crate::format::{HeldItems, ItemSummary, Loan, Promise, Sizing, Waiter, WantedMemory};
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
    /// What other pools must leave for a waiter that wants this. They do not see its lenders.
    pub fn queued(&self, wanted: WantedMemory) -> Option<WantedMemory> {
        let MemoryOffer { bytes, unborrowed, .. } = self.memory.filter(|it| it.unborrowed > 0)?;
        Some(if unborrowed == bytes {
            wanted
        } else {
            WantedMemory { bytes: unborrowed, sizing: Sizing::Declared, ..wanted }
        })
    }

    /// What must be free for it, if it came as far as the queue for memory.
    pub fn bytes(&self) -> Option<u64> {
        self.memory.map(|offer| offer.bytes)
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
    /// From when a contender first wants them.
    items: Option<ItemSupply<'a>>,
    memory: Option<MemorySupply<'a>>,
    /// The other limits on memory that waiters so far were under.
    other_limits: Vec<(u64, Option<u64>)>,
    has_guessed: bool,
}

impl<'a> Supply<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        let memory = view.memory.map(|memory| MemorySupply::new(view, memory));
        Self {
            view,
            slots: SlotSupply::new(view),
            items: None,
            memory,
            other_limits: Vec::new(),
            has_guessed: false,
        }
    }

    pub fn offer(&mut self, contender: &Contender<'_>) -> Offer {
        let mut offer = Offer::default();
        for want in &contender.request.wants {
            match *want {
                Want::Slots { least, .. } => self.add_slots(contender, least, &mut offer),
                Want::Items(list) => self.add_items(contender, list, &mut offer),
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
                (Want::Items(list), ..) if holds_up => self.items().set_aside(offer.weight(), list),
                (Want::Memory(_), Some(supply), Some(memory)) => {
                    holds_up |= supply.set_aside(contender.inside, &[], contender.request.rank, memory);
                }
                _ => {}
            }
        }
        self.has_guessed |= holds_up && self.memory.is_none() && contender.request.needed_memory().is_some();
        standing(offer.verdict.is_go(), holds_up)
    }

    /// For a waiter of another pool, which lacks nothing but memory. Its gate sees these `cgroups` above itself.
    pub fn set_aside_elsewhere(&mut self, waiter: &Waiter, cgroups: &[u64]) -> Standing {
        let Some((supply, wanted)) = self.memory.as_mut().zip(waiter.memory) else {
            return Standing::Blocked;
        };
        let offer = supply.offer(wanted, &[], cgroups, false);
        standing(!offer.is_lacking, supply.set_aside(&[], cgroups, waiter.rank(), offer))
    }

    /// Whether slots are set aside for a waiter whose memory was not read, and so was taken to be there.
    pub fn has_guessed(&self) -> bool {
        self.has_guessed
    }

    /// From here on, an elastic waiter has only its least set aside.
    pub fn forbid_extras(&mut self) {
        self.slots.forbid_extras();
    }

    /// How many more slots, each with its item, this gate's request could take.
    pub fn spare_slots(&mut self, contender: &Contender<'_>, offer: &Offer) -> u32 {
        let items = self.view.bounds.items.map(|list| self.items().spare(contender, list));
        self.slots.spare(&offer.slots).min(items.unwrap_or(u32::MAX))
    }

    /// For this gate's request.
    pub fn choose_items(&self, weight: u32) -> Option<Box<HeldItems>> {
        self.items.as_ref()?.choose(weight)
    }

    /// How many more bytes this gate's request could take, and the input that could raise that.
    pub fn spare_bytes(&self) -> (u64, Option<Input>) {
        let enforced = self.memory.as_ref().filter(|_| self.view.conditions.mode == Mode::Enforce);
        enforced.map_or((u64::MAX, None), |it| (it.spare(&self.view.nesting.inside), it.measuring()))
    }

    /// For this gate's request.
    pub fn promise(&self, wanted: WantedMemory, offer: &Offer) -> Promise {
        let inside = self.memory.as_ref().map(|it| it.lenders(&self.view.nesting.inside)).unwrap_or_default();
        let (bytes, above_room) = offer.memory.map_or((wanted.bytes, 0), |it| (it.bytes, it.above_room));
        Promise { bytes: bytes + above_room, above_room, inside, ..Promise::default() }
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

    /// A cap is never above the number of items, so they are lacking mostly where a slot could be borrowed.
    fn add_items(&mut self, contender: &Contender<'_>, list: ItemSummary, offer: &mut Offer) {
        if offer.verdict.is_go() && self.items().spare(contender, list) < offer.weight() {
            offer.verdict = contender.verdict_when_full(offer.weight());
            offer.is_behind = self.items().unheld(list) >= offer.weight();
        }
    }

    fn items(&mut self) -> &mut ItemSupply<'a> {
        self.items.get_or_insert_with(|| ItemSupply::new(self.view))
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
            self.memory.as_mut().filter(|_| wanted.limits() == self.view.bounds.memory.limits())
        {
            let memory = supply.offer(wanted, contender.inside, &[], !policy.may_queue());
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
