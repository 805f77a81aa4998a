//! What the tests of several modules start from.

use std::task::Waker;
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use crate::{
    Bounds, Budget, Charge, Child, Conditions, Debts, Decision, Entry, Footprint, Header, HeldItems, Input,
    Inputs, Instant, Intent, ItemList, Limits, Loan, Measurement, Member, Memory, MemoryView, Mode, Nesting,
    Now, Order, OwnWaiters, OwnerId, Process, Promise, Rank, Request, RequestOptions, Sizing, Slot, SlotName,
    State, Submission, Turns, Usage, Uses, View, WaitReason, WantedMemory, decide, overlap, turns,
};

pub const SECOND: Duration = Duration::from_secs(1);

/// The seed is fixed, so a failure comes back at each run and needs no file to remember it.
pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn at_ms(ms: u64) -> Now {
    Now { instant: Instant(ms * 1_000_000), unix_ms: 1_790_000_000_000 + ms as i64 }
}

pub fn weighing(in_use: u32) -> Usage {
    Usage { in_use, ..Usage::default() }
}

/// An empty pool with the default budget.
pub fn idle(limit: u32) -> Conditions {
    let (budget, mode, usage) = (Budget::default(), Mode::Enforce, Usage::default());
    Conditions { limit, budget, mode, paused: None, critical: false, user_starting: 0, usage, owed: 0 }
}

/// Of the slot of a [`program`].
pub fn name(pid: u32) -> SlotName {
    SlotName { pid, start: 5, since: Instant(pid.into()) }
}

/// A command's slot, which is the older the lower its pid. With `lenders`, all of it is borrowed.
pub fn program(pid: u32, weight: u32, lenders: &[u32]) -> Slot {
    let loan = Loan { units: weight, from: names(lenders) };
    Slot {
        program: Some(Child { pid, start: 5, group: None }),
        loan: Some(loan).filter(|_| !lenders.is_empty()),
        starting: None,
        ..Slot::starting(Instant(pid.into()), weight, Charge::Interactive, None)
    }
}

/// The same with a `memory`, which it takes from `lenders` first.
pub fn promising(pid: u32, bytes: u64, lenders: &[u32]) -> Slot {
    let promise = Promise { bytes, inside: names(lenders), ..Promise::default() };
    Slot { memory: Some(promise.into()), ..program(pid, 1, &[]) }
}

/// Each letter is an item.
pub fn list(letters: &str) -> ItemList {
    ItemList::new(letters.chars().map(Into::into).collect())
}

/// The slot, with these items of that list.
pub fn with_items(slot: Slot, letters: &str, of: &str) -> Slot {
    let items = HeldItems { names: list(letters).names.join(","), list: list(of).summary.list };
    Slot { items: Some(items.into()), ..slot }
}

pub fn names(pids: &[u32]) -> Vec<SlotName> {
    pids.iter().copied().map(name).collect()
}

pub fn holding<const N: usize>(slots: [Slot; N]) -> Entry {
    let header = Header { usage: slots.iter().map(Slot::usage).sum(), ..Header::default() };
    Entry { header, slots: Some(slots.into()), ..Entry::default() }
}

/// A gate whose waiters run `inside` the slots of these programs.
pub fn waiting(asks: &[Ask], inside: &[u32]) -> Entry {
    let waiters = asks.iter().map(|ask| ask.request(u32::MAX, bounds_of(&machine(0))).as_waiter()).collect();
    Entry {
        header: Header { waiters, inside: names(inside), notifies: true, ..Header::default() },
        ..holding([])
    }
}

pub fn changed(mut entry: Entry, change: impl FnOnce(&mut Header)) -> Entry {
    change(&mut entry.header);
    entry
}

pub fn running(entry: &Entry) -> Member<'_> {
    let id = OwnerId::Gate { process: Process { pid: 7, start: 5 }, scope: 0 };
    Member { id, stem: &entry.header.name, state: State::Running, entry, skipped_until: Instant(0) }
}

pub fn using(uses: &[(u32, u64)]) -> Uses {
    let footprint = |least| Footprint { least, most: least, spike: u64::MAX };
    Uses::of(uses.iter().map(|(pid, used)| (Process { pid: *pid, start: 5 }, footprint(*used), None)))
}

/// Of 1,000 bytes, so its floor is 100.
pub fn machine(available: u64) -> Limits {
    Limits { machine: Some(Memory { available, total: 1000 }), ..Limits::default() }
}

pub fn bounds_of(limits: &Limits) -> WantedMemory {
    WantedMemory {
        domain: limits.domain(),
        most: limits.most(None).map(|it| it.0),
        ..WantedMemory::default()
    }
}

/// A request that queues. Its id is the millisecond at which it was made.
#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub id: u64,
    pub charge: Charge,
    pub options: RequestOptions,
}

pub fn person(made_ms: u64) -> Ask {
    let options = RequestOptions { wait: Some(true), ..RequestOptions::default() };
    Ask { id: made_ms, charge: Charge::Interactive, options }
}

pub fn robot(made_ms: u64) -> Ask {
    Ask { charge: Charge::Automatic, ..person(made_ms).with(|it| it.intent = Some(Intent::Automation)) }
}

impl Ask {
    pub fn with(mut self, change: impl FnOnce(&mut RequestOptions)) -> Self {
        change(&mut self.options);
        self
    }

    pub fn weight(self, weight: u32) -> Self {
        self.with(|it| it.weight = weight)
    }

    pub fn up_to(self, weight: u32) -> Self {
        self.with(|it| it.max_weight = Some(weight))
    }

    pub fn memory(self, bytes: u64) -> Self {
        self.with(|it| it.memory = Some(bytes))
    }

    pub fn sized(self, sizing: Sizing, bytes: u64) -> Self {
        self.memory(bytes).with(|it| it.sizing = sizing)
    }

    pub fn at_once(self) -> Self {
        self.with(|it| it.wait = Some(false))
    }

    pub fn rank(self) -> Rank {
        Rank::new(self.charge, at_ms(self.id).instant)
    }

    pub fn submission(self) -> Submission {
        let (made, waker) = (at_ms(self.id).instant, Waker::noop().clone());
        Submission { id: self.id, options: self.options, made, label: None, kind: None, waker }
    }

    pub fn request(self, limit: u32, memory: WantedMemory) -> Request {
        self.options.request(self.rank(), self.charge, 9 * SECOND, Bounds { limit, items: None, memory })
    }
}

/// All that a view borrows. It is seen at 5,000 ms, and at first every input has been read.
pub struct Scene {
    pub conditions: Conditions,
    pub items: Option<ItemList>,
    pub own: Entry,
    /// The other gates of the pool, and those of the ledger of memory. Their stems are `0`, `1` and so on.
    pub pool: Vec<Entry>,
    pub elsewhere: Vec<Entry>,
    /// Applied to each of those.
    pub examine: fn(&mut Member<'_>),
    pub own_waiters: OwnWaiters,
    pub nesting: Nesting,
    pub debts: Debts,
    pub limits: Option<Limits>,
    pub measurement: Option<Measurement>,
    pub unread: Vec<Input>,
}

impl Scene {
    pub fn new(limit: u32) -> Self {
        Self {
            conditions: idle(limit),
            own: changed(holding([]), |it| it.pool = "ours".into()),
            items: None,
            pool: Vec::new(),
            elsewhere: Vec::new(),
            examine: |_| (),
            own_waiters: OwnWaiters::new(Order::Oldest),
            nesting: Nesting::default(),
            debts: Debts::default(),
            limits: None,
            measurement: None,
            unread: Vec::new(),
        }
    }

    /// With the same cap, unless it has one.
    pub fn beside(mut self, mut entry: Entry) -> Self {
        entry.header.name = self.pool.len().to_string();
        entry.header.limit.get_or_insert(self.conditions.limit);
        self.pool.push(entry);
        self
    }

    pub fn and_elsewhere(mut self, mut entry: Entry) -> Self {
        entry.header.name = self.elsewhere.len().to_string();
        self.elsewhere.push(entry);
        self
    }

    pub fn queued(mut self, asks: &[Ask]) -> Self {
        for ask in asks {
            self.own_waiters.enqueue(&ask.submission(), &self.request(*ask), WaitReason::Cap);
        }
        self
    }

    pub fn inside(self, pids: &[u32]) -> Self {
        Self { nesting: Nesting { inside: names(pids), ..self.nesting }, ..self }
    }

    pub fn detached(self, pids: &[u32]) -> Self {
        Self { nesting: Nesting { detached: names(pids), ..self.nesting }, ..self }
    }

    pub fn under(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    pub fn measured(self, uses: Uses) -> Self {
        Self { measurement: Some(Measurement { limits: self.limits.clone().expect("limits"), uses }), ..self }
    }

    pub fn unread(self, inputs: &[Input]) -> Self {
        Self { unread: inputs.into(), ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn view<'a>(&'a self) -> View<'a> {
        let members_of = |others: &'a [Entry]| {
            let mut members: Vec<_> = [&self.own].into_iter().chain(others).map(running).collect();
            members[1..].iter_mut().for_each(self.examine);
            members
        };
        let (members, measurement) = (members_of(&self.pool), self.measurement.as_ref());
        let published: Usage = members.iter().map(|it| it.entry.header.usage).sum();
        let all = [Input::Probe, Input::Limits, Input::Cgroups, Input::Uses, Input::SharedPages];
        View {
            now: at_ms(5000),
            scope: 0,
            conditions: Conditions {
                usage: self.conditions.usage + published - overlap(&members, 0),
                ..self.conditions
            },
            bounds: self.bounds(),
            items: self.items.as_ref(),
            members,
            memory_members: members_of(&self.elsewhere),
            debts: &self.debts,
            own_debt: None,
            own_waiters: &self.own_waiters,
            nesting: &self.nesting,
            memory: self.limits.as_ref().map(|limits| MemoryView { limits, measurement, floor: None }),
            inputs: all
                .into_iter()
                .filter(|it| !self.unread.contains(it))
                .fold(Inputs::default(), Inputs::with),
            ignores_claims: false,
        }
    }

    pub fn request(&self, ask: Ask) -> Request {
        ask.options.request(ask.rank(), ask.charge, 9 * SECOND, self.bounds())
    }

    pub fn decide(&self, ask: Ask) -> Decision {
        decide(&self.view(), ask.id, &self.request(ask))
    }

    pub fn goes(&self, ask: Ask) -> bool {
        self.share(ask).is_some()
    }

    /// The weight that it is granted, and how much of that is borrowed.
    pub fn share(&self, ask: Ask) -> Option<(u32, u32)> {
        match self.decide(ask) {
            Decision::Grant(it) => Some((it.weight, it.loan.map_or(0, |loan| loan.units))),
            Decision::Needs(input) => panic!("it needs {input:?}"),
            _ => None,
        }
    }

    pub fn promise(&self, ask: Ask) -> Option<Promise> {
        if let Decision::Grant(it) = self.decide(ask) { it.memory.map(|promise| *promise) } else { None }
    }

    pub fn needs(&self, ask: Ask) -> Option<Input> {
        if let Decision::Needs(input) = self.decide(ask) { Some(input) } else { None }
    }

    pub fn is_behind(&self, ask: Ask) -> bool {
        crate::is_behind(&self.view(), ask.id, &self.request(ask))
    }

    /// The largest `memory` with which it would be granted.
    pub fn most_memory(&self, ask: Ask) -> u64 {
        Vec::from_iter(1..=1000).partition_point(|bytes| self.goes(ask.memory(*bytes))) as u64
    }

    pub fn turns(&self) -> Turns {
        turns(&self.view())
    }

    fn bounds(&self) -> Bounds {
        let memory = self.limits.as_ref().map_or(bounds_of(&machine(0)), bounds_of);
        Bounds { limit: self.conditions.limit, items: self.items.as_ref().map(|list| list.summary), memory }
    }
}
