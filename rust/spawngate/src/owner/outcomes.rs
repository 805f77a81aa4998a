//! What follows from a decision on a request: its slot or its refusal, the gate's counters, and the log.

use std::time::Duration;

use spawngate_protocol::{
    Attempt, Charge, Conditions, Event, Grant, Mode, NOTABLE_WAIT, Reason, Record, Refusal, Request, Verdict,
    WaitReason,
};
use spawngate_system::Host;

use super::own_slots::SlotId;
use super::recording::Occupancy;
use super::state::Owner;
use crate::error::Error;
use crate::refusal::{RefusalKind, Refused};
use crate::sizes::size;
use crate::stored::StateChange;

impl<H: Host> Owner<H> {
    pub(super) fn grant(&mut self, request: &Request, attempt: &Attempt<'_>, grant: Grant) -> SlotId {
        let now = attempt.now;
        if let Some(asked) = attempt.memory.filter(|_| std::mem::take(&mut self.memory.breaks_deadlock)) {
            self.effects.notes.warn(format!(
                "{} of memory can never be free or lent here, so it goes with what the slot around it has",
                size(asked)
            ));
        }
        if let Some(checkpoint) = grant.checkpoint() {
            self.pacing.spending.note(checkpoint, now.unix_ms);
        }
        match attempt.ask.charge {
            Charge::User => self.pacing.allowances.spend(request.options.client, now.instant),
            Charge::Automatic => {
                self.guards.monitor.breaker.note_automatic_start(now.instant);
                if !self.guards.is_winding_down {
                    self.store(StateChange::MarkRunning);
                }
            }
            Charge::Interactive => {}
        }
        self.reports.counters.granted += 1;
        self.wake_keeper_for_waiters();
        self.slots.add_granted(grant)
    }

    pub(super) fn refuse(&mut self, request: &Request, attempt: &Attempt<'_>, refusal: Refusal) -> Error {
        self.count_observed(request, attempt, None);
        let memory = Verdict::Refuse(refusal).lacks_memory().then(|| self.shortage(attempt)).flatten();
        self.reports.counters.enforced.count(Verdict::Refuse(refusal));
        let Conditions { usage, limit, .. } = self.conditions(attempt.ask.charge, attempt.now);
        let refused = Refused {
            reason: refusal.reason,
            at_cap: refusal.at_cap,
            retry_after: refusal.retry_after.map(|wait| wait.as_secs_f64()),
            in_use: usage.in_use,
            limit,
            holders: self.largest_holders(attempt.now.instant),
            label: attempt.label.map(Into::into),
            weight: attempt.ask.weight,
            memory_needed: memory.as_ref().and(attempt.memory),
            memory_free: memory.as_ref().map(|memory| memory.free),
            memory,
            kind: RefusalKind::of(refusal),
            pool: self.settings.options.pool.clone(),
            orca: self.settings.options.orca,
        };
        let event = if refusal.deferred { Event::Deferred } else { Event::Refused };
        let detail = refused.why_not_full().or(refused.memory_needed.map(|_| "too little memory is free"));
        let occupancy = self.occupancy(refused.memory_needed.map(|_| WaitReason::Memory));
        let record = Record {
            reason: Some(refusal.reason.name().into()),
            detail: detail.map(Into::into),
            ..self.record_of(event, occupancy)
        };
        self.record(about(request, attempt.label, attempt.now.instant.since(request.since), record));
        Error::Refused(refused.into())
    }

    /// Counts and logs what a gate that only observes would have done.
    pub(super) fn count_observed(
        &mut self,
        request: &Request,
        attempt: &Attempt<'_>,
        on_memory: Option<Verdict>,
    ) {
        if self.settings.options.mode != Mode::Observe {
            return;
        }
        let verdict = self.conditions(attempt.ask.charge, attempt.now).table_verdict(&attempt.ask);
        let verdict = on_memory.filter(|_| !matches!(verdict, Verdict::Refuse(_))).unwrap_or(verdict);
        self.reports.counters.observed.count(verdict);
        let (reason, would) = match verdict {
            Verdict::Go { .. } => return,
            Verdict::Wait(awaiting) => {
                (awaiting.name(), format!("made a request wait for {}", awaiting.words()))
            }
            Verdict::Refuse(Refusal { reason, deferred, .. }) => {
                let (name, verb) = (reason.name(), if deferred { "deferred" } else { "refused" });
                let for_memory =
                    (reason == Reason::Memory).then(|| "turned a request away for its memory".into());
                (name, for_memory.unwrap_or_else(|| format!("{verb} a request ({name})")))
            }
        };
        self.effects.notes.info(format!("observe mode: would have {would}"));
        let (reason, detail) = (Some(reason.into()), Some(format!("would have {would}").into()));
        let record = Record { reason, detail, ..self.new_record(Event::Observed) };
        self.record(about(request, attempt.label, Duration::ZERO, record));
    }

    /// For a request that leaves the queue, other than by a refusal. `occupancy` is what made it wait.
    pub(super) fn record_wait(
        &mut self,
        request: &Request,
        label: Option<&str>,
        (awaited, occupancy): (WaitReason, Occupancy),
        is_granted: bool,
    ) {
        let waited = self.host.instant().since(request.since);
        if waited >= NOTABLE_WAIT {
            let detail = (!is_granted).then_some("it gave up".into());
            let record = Record {
                reason: Some(awaited.name().into()),
                detail,
                ..self.record_of(Event::Waited, occupancy)
            };
            self.record(about(request, label, waited, record));
        }
    }
}

fn about(request: &Request, label: Option<&str>, waited: Duration, record: Record) -> Record {
    let waited_ms = if waited >= NOTABLE_WAIT { waited.as_millis() as u64 } else { 0 };
    let (label, memory) = (label.map(Into::into), request.options.memory);
    Record { label, memory, waited_ms, longest_wait_ms: waited_ms, ..record }
}
