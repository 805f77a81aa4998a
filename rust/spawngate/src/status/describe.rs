//! Making a status out of the entries.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use spawngate_protocol::{
    Bucket, Budget, Conditions, Header, Holding, Instant, Loans, Member, Mode, Now, Paused, PoolPause,
    Remarks, Slot, State, Usage, counted_slots, holdings,
};
use spawngate_system::{IoError, Location};

use super::fields::{BudgetStatus, Holder, OwnerStatus, PauseStatus, SlotStatus, Status};
use super::variables::ignored_variables;
use super::waiters::describe_waiters;
use crate::diagnostic::Diagnostic;
use crate::text::pid_words;

const HOLDERS_NAMED: usize = 3;

pub fn largest_holders(members: &[Member<'_>], scope: u32, now: Instant) -> Vec<Holder> {
    let mut holdings = holdings(members, scope);
    holdings.retain(|it| it.usage.in_use > 0);
    holdings.sort_by_key(|it| (Reverse(it.usage.in_use), it.member.id.pid()));
    let holder = |Holding { member: Member { id, state, entry, .. }, usage, oldest, .. }| Holder {
        name: entry.header.name.clone(),
        pid: id.pid(),
        foreign: !id.is_in(scope),
        state,
        in_use: usage.in_use,
        oldest_age: oldest.map(|since| now.since(since).as_secs_f64()),
    };
    holdings.into_iter().take(HOLDERS_NAMED).map(holder).collect()
}

/// Everything that a status is made from.
pub struct StatusSource<'a> {
    pub pool: &'a str,
    pub location: &'a Location,
    pub members: Vec<Member<'a>>,
    pub scope: u32,
    pub limit: u32,
    pub has_saved_limit: bool,
    pub budget: Budget,
    pub owed: u64,
    pub pool_pause: PoolPause,
    pub error: Option<&'a IoError>,
    pub problems: Vec<Diagnostic>,
    /// The variables that the reader ignores.
    pub ignored: &'a [String],
    pub now: Now,
}

impl StatusSource<'_> {
    pub fn describe(mut self) -> Status {
        let counted = counted_slots(&self.members, self.scope);
        let (_, covered) = Loans::of_weights(&counted.iter().map(|it| it.slot).collect::<Vec<_>>());
        let mut slots = counted.iter().zip(covered).peekable();
        let (mut owners, mut usage) = (Vec::new(), Usage::default());
        for (position, member) in self.members.iter().enumerate() {
            let own = std::iter::from_fn(|| slots.next_if(|(it, _)| it.member == position));
            let (owner, counted) = self.describe_owner(member, own.map(|(it, borrowed)| (it.slot, borrowed)));
            usage = usage + counted;
            owners.push(owner);
        }
        for (owner, member) in owners.iter_mut().zip(&self.members) {
            let Remarks { cwd, waiters, .. } = Remarks::of(member.entry);
            owner.cwd = cwd;
            owner.waiters =
                describe_waiters(waiters, &self.conditions_of(&member.entry.header, usage), self.now.instant);
        }
        owners.retain(|owner| owner.state != State::Gone || !owner.slots.is_empty());
        owners.sort_by_key(|owner| (Reverse(owner.in_use), owner.pid));
        let mut problems: Vec<_> = self.error.cloned().map(Diagnostic::LedgerUnusable).into_iter().collect();
        problems.append(&mut self.problems);
        problems.extend(self.different_items().or(self.disagreement()).into_iter().chain(ignored_variables(
            self.ignored,
            self.running(),
            self.scope,
        )));
        Status {
            pool: self.pool.into(),
            directory: self.location.path().to_string_lossy().into_owned(),
            limit: self.limit,
            in_use: usage.in_use,
            waiting: owners.iter().fold(0, |sum, owner| owner.waiting.saturating_add(sum)),
            shared: self.error.is_none(),
            problems,
            owners,
            budget: BudgetStatus {
                limits: self.budget,
                live_in_use: usage.automatic,
                starting_in_use: usage.starting,
                tokens: Bucket::of(&self.budget).tokens(self.owed),
            },
            pauses: self.pauses(),
            memory: None,
            paused: None,
            pressure: None,
            counters: None,
        }
    }

    /// `counted` has those of its slots that no other counts, each with what it has borrowed.
    fn describe_owner<'a>(
        &self,
        member: &Member<'_>,
        counted: impl Iterator<Item = (&'a Slot, u32)>,
    ) -> (OwnerStatus, Usage) {
        let header = &member.entry.header;
        let age = |since: Instant| self.now.instant.since(since).as_secs_f64();
        // A plain entry has totals and no slots.
        let unlisted = header.usage - member.entry.slots().iter().map(Slot::usage).sum();
        let (mut usage, mut slots) = (unlisted, Vec::new());
        for (slot, borrowed) in counted {
            usage = usage + Usage { in_use: slot.weight - borrowed, ..slot.usage() };
            slots.push(SlotStatus {
                label: slot.label.clone(),
                weight: slot.weight,
                borrowed,
                items: slot.item_names(),
                charge: slot.charge,
                starting: slot.starting.is_some(),
                pid: slot.tied().map(|child| child.pid),
                orphan: member.state == State::Gone,
                age: age(slot.since),
                memory: slot.memory.as_ref().map(|promise| promise.granted()),
                memory_used: None,
                memory_peak: None,
                since: slot.since,
            });
        }
        let owner = OwnerStatus {
            name: header.name.clone(),
            pid: member.id.pid(),
            cwd: None,
            foreign: !member.id.is_in(self.scope),
            state: member.state,
            in_use: usage.in_use,
            waiting: header.waiting,
            limit: self.limit_of(header),
            mode: header.limit.map(|_| if header.observe { "observe" } else { "enforce" }),
            slots,
            waiters: Vec::new(),
        };
        (owner, usage)
    }

    /// A gate may not have heard yet that the saved cap has been removed.
    fn limit_of(&self, header: &Header) -> Option<u32> {
        let unsaved = header.unsaved.filter(|_| !self.has_saved_limit);
        unsaved.map_or(header.limit, |it| it.limit.or(Some(self.limit)))
    }

    fn running(&self) -> impl Iterator<Item = &Member<'_>> {
        self.members.iter().filter(|member| member.state != State::Gone)
    }

    fn disagreement(&self) -> Option<Diagnostic> {
        let headers =
            self.running().map(|member| &member.entry.header).filter(|header| !header.borrows_limit);
        // A gate that has never been asked has no thread. It takes up a saved cap at its first request.
        let headers =
            headers.filter(|header| !self.has_saved_limit || header.usage.in_use > 0 || header.waiting > 0);
        let limits: BTreeSet<_> = headers.filter_map(|header| self.limit_of(header)).collect();
        let (lowest, highest) = (*limits.first()?, *limits.last()?);
        (lowest != highest).then_some(Diagnostic::LimitsDisagree { lowest, highest })
    }

    fn different_items(&self) -> Option<Diagnostic> {
        let mut listing = self.members.iter().filter_map(|it| Some((it, it.entry.header.items?)));
        let first = listing.next()?;
        let other = listing.find(|(_, items)| items.list != first.1.list)?;
        Some(Diagnostic::ItemsDiffer([first, other].map(|(Member { id, entry, .. }, items)| {
            let (pid, names) =
                (pid_words(id.pid(), !id.is_in(self.scope)), Remarks::parse(&entry.remarks).items);
            format!(
                "{} ({pid}) has {}, starting {:?}",
                entry.header.name,
                items.count,
                names.unwrap_or_default()
            )
        })))
    }

    /// By which a gate judges its waiters. `usage` is the pool's.
    fn conditions_of(&self, header: &Header, usage: Usage) -> Conditions {
        Conditions {
            limit: header.limit.unwrap_or(self.limit),
            budget: header.budget.unwrap_or(self.budget),
            mode: if header.observe { Mode::Observe } else { Mode::Enforce },
            paused: self.pool_pause.since_unix_ms.map(|_| Paused::Pool),
            critical: false,
            user_starting: 0,
            usage,
            owed: self.owed,
        }
    }

    fn pauses(&self) -> Vec<PauseStatus> {
        let age = |since_ms: i64| self.now.unix_ms.saturating_sub(since_ms).max(0) as f64 / 1000.0;
        let of_pool = self.pool_pause.since_unix_ms.map(|since| PauseStatus {
            reason: "an operator paused the pool".into(),
            age: age(since),
            name: None,
            pid: None,
        });
        let of_gates = self.running().filter_map(|member| {
            let header = &member.entry.header;
            let pause =
                header.pause.as_ref().filter(|pause| pause.after_resume >= self.pool_pause.resumed)?;
            Some(PauseStatus {
                reason: pause.reason.clone(),
                age: age(pause.since_unix_ms),
                name: Some(header.name.clone()),
                pid: Some(member.id.pid()),
            })
        });
        of_pool.into_iter().chain(of_gates).collect()
    }
}
