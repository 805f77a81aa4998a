//! What follows from a decision on a request, or from an event: a refusal's text, the counters, and records for the log.

use std::borrow::Cow;
use std::sync::Arc;

use spawngate_protocol::{
    CommandNotes, Cycle, Event, Input, Inputs, NOT_LEARNED, NOTABLE_WAIT, Now, Reason, Record, Refusal,
    RequestId, Sizing, Slot, Submission, Verdict, WaitReason, ms_rounded_up, record_of_run, shortage,
};
use spawngate_system::Host;

use super::diagnostics::Diagnostics;
use super::recorder::Recorder;
use super::wait_causes::WaitCauses;
use crate::diagnostic::Diagnostic;
use crate::error::Error;
use crate::inquiry::{Attempt, Observed};
use crate::ledger::Ledgers;
use crate::local::Local;
use crate::messages::Advice;
use crate::occupancy::Occupancy;
use crate::refusal::{RefusalKind, Refused, describe_cycle};
use crate::sizes::size;
use crate::status::{Counters, MemoryStatus, largest_holders};
use crate::text::shortened;

const MOST_WORDS: usize = 1000;

#[derive(Default)]
pub struct Reports {
    counters: Counters,
    pub recorder: Recorder,
    pub problems: Diagnostics,
    pub wait_causes: WaitCauses,
}

impl Reports {
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn diagnostics<H: Host>(&self, local: &Local<H>, ledgers: &Ledgers<H>) -> Vec<Diagnostic> {
        self.problems.all(local, ledgers)
    }

    pub fn count_wait(&mut self, reason: WaitReason) {
        self.counters.enforced.count(Verdict::Wait(reason));
    }

    /// `would_have` is what a gate that only observes would have answered.
    pub fn count_grant<H: Host>(
        &mut self,
        local: &mut Local<H>,
        submission: &Submission,
        would_have: Option<Observed>,
    ) {
        self.counters.granted += 1;
        self.count_observed(local, submission, would_have);
    }

    /// `cycle` is for a deadlock.
    pub fn refuse<H: Host>(
        &mut self,
        local: &mut Local<H>,
        ledgers: &Ledgers<H>,
        attempt: &Attempt<'_>,
        (refusal, cycle): (Refusal, Option<Cycle>),
        now: Now,
        inputs: Inputs,
    ) -> Error {
        let (view, submission) =
            (local.view(ledgers, now, inputs, inputs.has(Input::Limits)), attempt.submission);
        let short = (refusal.reason == Reason::Memory)
            .then(|| shortage(&view, submission.id, &attempt.request(&view)));
        let (memory_needed, memory) =
            short.flatten().map(|(needed, balance)| (needed, MemoryStatus::of(&balance, view.scope))).unzip();
        let refused = Refused {
            reason: refusal.reason,
            at_cap: refusal.at_cap,
            retry_after: refusal.retry_after.map(|wait| wait.as_secs_f64()),
            in_use: view.conditions.usage.in_use,
            limit: view.conditions.limit,
            holders: largest_holders(&view.members, view.scope, now.instant),
            label: submission.label.clone(),
            weight: submission.options.weight,
            advice: Advice::of(&submission.options, local.command.is_some()),
            sizing: submission.options.sizing,
            memory_needed,
            memory_free: memory.as_ref().map(|memory| memory.free),
            memory,
            cycle: cycle.as_deref().map(describe_cycle),
            kind: RefusalKind::of(refusal),
            pool: local.settings.options.pool.clone(),
            orca: local.settings.options.orca,
        };
        let occupancy = Occupancy::of(&view, refused.memory_needed.map(|_| WaitReason::Memory));
        let longest = self.wait_causes.longest(submission.id, now.instant);
        let holder = longest.as_ref().and_then(|(_, it)| it.holder()).or(occupancy.holder()).cloned();
        let event = if refusal.deferred { Event::Deferred } else { Event::Refused };
        let record = Record {
            reason: Some(refusal.reason.name().into()),
            detail: refused.detail().map(cut),
            holder,
            ..new_record(local, event, occupancy)
        };
        let would_have = attempt.observed(&view);
        self.count_observed(local, submission, would_have);
        self.counters.enforced.count(Verdict::Refuse(refusal));
        self.recorder.add(with_wait(local, submission, record));
        Error::Refused(refused.into())
    }

    /// Returns whether a command's notes now name another cause.
    pub fn note_wait<H: Host>(
        &mut self,
        local: &mut Local<H>,
        id: RequestId,
        reason: WaitReason,
        occupancy: &Arc<Occupancy>,
    ) -> bool {
        let now = local.host.instant();
        self.wait_causes.note(id, reason, occupancy, now);
        let Some(notes) = &mut local.command else { return false };
        let Some((reason, occupancy)) = self.wait_causes.longest(id, now) else { return false };
        let cause = |notes: &CommandNotes| (notes.awaited.clone(), notes.holder.as_ref().map(|it| it.pid));
        let before = cause(notes);
        (notes.awaited, notes.holder) = (Some(reason.name().into()), occupancy.holder().cloned());
        cause(notes) != before
    }

    /// For a request that leaves the queue, other than by a refusal.
    pub fn record_wait<H: Host>(&mut self, local: &Local<H>, submission: &Submission, is_granted: bool) {
        let now = local.host.instant();
        let cause = (now.since(submission.made) >= NOTABLE_WAIT)
            .then(|| self.wait_causes.longest(submission.id, now));
        if let Some((reason, occupancy)) = cause.flatten() {
            let is_new = reason == WaitReason::Memory && submission.options.sizing == Sizing::New;
            let detail = if is_granted { is_new.then_some(NOT_LEARNED) } else { Some("it gave up") };
            let (reason, detail) = (Some(reason.name().into()), detail.map(Into::into));
            self.recorder.add(with_wait(
                local,
                submission,
                Record { reason, detail, ..new_record(local, Event::Waited, occupancy) },
            ));
        }
    }

    /// At the end of each call.
    pub fn finish<H: Host>(&mut self, local: &mut Local<H>, ledgers: &mut Ledgers<H>) {
        self.problems.log(local, ledgers);
        self.record_events(local, ledgers);
        self.recorder.schedule(
            local.lifecycle.is_ending(),
            || local.host.instant(),
            &mut local.timers,
            &mut local.effects,
        );
    }

    /// Makes records of what the gate's parts have noted, with the pool as it is now.
    pub fn record_events<H: Host>(&mut self, local: &mut Local<H>, ledgers: &mut Ledgers<H>) {
        let (events, ended, killed) = (
            std::mem::take(&mut local.effects.events),
            std::mem::take(&mut local.slots.peaks.to_log),
            ledgers.take_killed(),
        );
        let run = local.command.as_ref().zip(ended.first()).and_then(|(notes, slot)| {
            let now = local.host.now();
            record_of_run(notes, slot, now.instant, now).map(|record| of_gate(local, record))
        });
        let has_peak = ended.iter().any(|slot| slot.memory.is_some() && slot.tied().is_some());
        if events.is_empty() && !has_peak && killed.is_empty() && run.is_none() {
            return;
        }
        // Headers alone count a borrowed or adopted slot twice.
        ledgers.pool.read_slots();
        let occupancy = Occupancy::of(&local.view(ledgers, local.host.now(), Inputs::default(), false), None);
        for record in killed.into_iter().chain(run) {
            self.recorder.add(Record { holder: record.holder.clone(), ..occupancy.clone().fill_in(record) });
        }
        for (event, words) in events {
            let detail = Some(cut(&words));
            self.recorder.add(Record { detail, ..new_record(local, event, occupancy.clone()) });
        }
        ended.into_iter().for_each(|slot| self.record_peak(local, slot, occupancy.clone()));
    }

    /// So that people can choose the number.
    fn record_peak<H: Host>(&mut self, local: &mut Local<H>, slot: Slot, occupancy: Occupancy) {
        let (Some(promise), Some(child)) = (&slot.memory, slot.tied()) else { return };
        // Nobody chose a size for a shim's build.
        if promise.per_job.is_some_and(|it| it.is_optional) {
            return;
        }
        let label = slot.label.iter().map(|it| format!(" ({:?})", shortened(it))).collect::<String>();
        let peak = promise
            .peak
            .map_or("unknown, since it was too short to measure or the system does not say".into(), size);
        let (pool, asked) = (&local.settings.options.pool, size(promise.granted()));
        local.effects.log.info(format!(
            "{pool}: the slot of pid {}{label} has ended; it asked for {asked}, and its memory peak was {peak}",
            child.pid
        ));
        let (memory, memory_peak) = (Some(promise.granted()), promise.peak);
        self.recorder.add(Record {
            detail: slot.has_unlearned_size().then_some(NOT_LEARNED.into()),
            label: slot.label,
            memory,
            memory_peak,
            ..new_record(local, Event::Peak, occupancy)
        });
    }

    fn count_observed<H: Host>(
        &mut self,
        local: &mut Local<H>,
        submission: &Submission,
        would_have: Option<Observed>,
    ) {
        let Some(Observed(verdict, occupancy)) = would_have else { return };
        self.counters.observed.count(verdict);
        let (reason, would) = match verdict {
            Verdict::Go { .. } => return,
            Verdict::Wait(reason) => (reason.name(), format!("made a request wait for {}", reason.words())),
            Verdict::Refuse(Refusal { reason: Reason::Memory, .. }) => {
                (Reason::Memory.name(), "turned a request away for its memory".into())
            }
            Verdict::Refuse(Refusal { reason, deferred, .. }) => (
                reason.name(),
                format!("{} a request ({})", if deferred { "deferred" } else { "refused" }, reason.name()),
            ),
        };
        local.effects.log.info(format!("observe mode: would have {would}"));
        let (reason, detail) = (Some(reason.into()), Some(format!("would have {would}").into()));
        self.recorder.add(about(
            submission,
            Record { reason, detail, ..new_record(local, Event::Observed, occupancy) },
        ));
    }
}

fn new_record<H: Host>(local: &Local<H>, event: Event, occupancy: Occupancy) -> Record {
    occupancy.fill_in(of_gate(local, Record::new(event, local.host.unix_ms())))
}

fn of_gate<H: Host>(local: &Local<H>, record: Record) -> Record {
    let (name, pid) = (local.settings.options.name.clone(), local.host.identity().process.pid);
    Record { name, pid, cwd: local.command.as_ref().and_then(|_| local.settings.cwd.clone()), ..record }
}

fn cut(words: &str) -> Cow<'static, str> {
    words.chars().take(MOST_WORDS).collect()
}

/// A reader finds the start of a wait by subtraction. Measured after the record's time and rounded up, it is never late.
fn with_wait<H: Host>(local: &Local<H>, submission: &Submission, record: Record) -> Record {
    let waited = local.host.instant().since(submission.made);
    let waited_ms = if waited >= NOTABLE_WAIT { ms_rounded_up(waited) } else { 0 };
    Record { waited_ms, longest_wait_ms: waited_ms, ..about(submission, record) }
}

fn about(submission: &Submission, record: Record) -> Record {
    // What a new kind needs follows from the room, and not from its bytes.
    let is_sized = submission.options.sizing != Sizing::New;
    let (label, memory) =
        (submission.label.clone(), submission.options.memory.filter(|bytes| is_sized && *bytes > 0));
    Record { label, memory, ..record }
}
