//! A request from its first attempt to its last: what must be read before an admission, and what follows from it.

use std::time::Duration;

use spawngate_protocol::{
    BUSY_PAUSE, Charge, Estimate, Input, Inputs, Instant, Mode, Now, Place, Pressure, Reason, Refusal,
    RequestOptions, Submission, TURN_TIMEOUT, Tries, WaitReason, WantedMemory, is_behind, turns,
};
use spawngate_system::{Host, IoError};

use crate::admission::{Admission, Admitted};
use crate::effects::Task;
use crate::error::Error;
use crate::inquiry::Attempt;
use crate::occupancy::Occupancy;
use crate::owner::Owner;
use crate::settings::PressureSource;
use crate::slots::SlotId;
use crate::timers::Timer;

/// For a request that expects another gate to act in a moment.
const SHORT_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub struct PendingRequest {
    submission: Submission,
    tries: Tries,
    /// What it was last told to wait for, while it is in the queue.
    wait: Option<WaitReason>,
    granted: Option<SlotId>,
}

impl PendingRequest {
    pub(crate) fn new(submission: Submission) -> Self {
        Self { submission, tries: Tries::default(), wait: None, granted: None }
    }

    pub fn is_queued(&self) -> bool {
        self.wait.is_some()
    }

    /// Before the first attempt: its size is to be learned from the runs of this kind.
    pub fn of_kind(mut self, kind: Option<String>) -> Self {
        kind.as_ref().inspect(|_| self.submission.options.set_estimate(Estimate::default()));
        self.submission.kind = kind;
        self
    }

    fn time_left(&self, now: Instant) -> Duration {
        self.submission.options.deadline(self.submission.made).since(now)
    }
}

/// After anything but a grant, the caller must attempt again or abort the request.
#[derive(Debug)]
pub enum Outcome {
    /// With its weight.
    Granted(SlotId, u32),
    /// Attempt again when woken, or after this long.
    Wait(WaitReason, Duration),
    /// A race was lost or a file was busy, and there may still be room. Attempt again after this long.
    Retry(Duration),
    /// The request is automatic. Attempt again with what the program's callable says of the pressure.
    NeedsPressure,
}

/// The tasks that one call has had run. None is asked for twice, so a slow one cannot keep a call from its end.
#[derive(Default)]
pub struct Prepared {
    inputs: Inputs,
    saved: bool,
    copies: bool,
    signals: bool,
    searches: bool,
}

/// `None` if the tasks that it has asked for must run first.
pub fn attempt<H: Host>(
    owner: &mut Owner<H>,
    pending: &mut PendingRequest,
    told: Option<Pressure>,
    prepared: &mut Prepared,
) -> Option<Result<Outcome, Error>> {
    if let Err(closed) = owner.while_open() {
        return Some(Err(closed));
    }
    if let Some(outcome) = sleep_on(owner, pending).filter(|_| told.is_none()) {
        return Some(Ok(outcome));
    }
    // On Windows, antivirus software briefly locks each new file. Rejoining writes a file just before the claim, which
    // would then always find it busy.
    owner.ledgers.each().into_iter().for_each(|ledger| ledger.forget_busy());
    owner.connect();
    owner.local.slots.release_last_if_reaped();

    let (local, options) = (&mut owner.local, pending.submission.options);
    let now = local.host.now();
    let charge = options.charge(&local.allowances, now.instant);
    if let Some(pressure) = told {
        local.guards.note_told(pressure, now.instant);
    } else if charge == Charge::Automatic && local.settings.options.pressure == PressureSource::Caller {
        return Some(Ok(Outcome::NeedsPressure));
    }
    if asks_for_readings(owner, &pending.submission, charge, now.instant, prepared) {
        return None;
    }
    if let Some(kind) = &pending.submission.kind {
        pending.submission.options.set_estimate(owner.local.learning.estimate(kind));
    }
    owner.local.follow_operator(&owner.ledgers.pool);
    let outcome = admit(owner, pending, charge, now, prepared);
    match outcome {
        Some(Ok(Outcome::Granted(..))) => end_wait(owner, pending),
        Some(Err(_)) => leave_queue(owner, pending),
        _ => {}
    }
    outcome
}

/// Takes a request out of the queue, and frees a slot that never reached its caller.
pub fn abort<H: Host>(owner: &mut Owner<H>, pending: &mut PendingRequest) {
    end_wait(owner, pending);
    pending.granted.filter(|_| !owner.local.lifecycle.is_closed()).map(|id| owner.local.slots.release(id));
}

/// A caller may wake for no reason. Far down a long queue, that must not cost a reading of the whole queue.
fn sleep_on<H: Host>(owner: &Owner<H>, pending: &PendingRequest) -> Option<Outcome> {
    let reason = pending.wait.as_ref().filter(|_| owner.local.sleep.is_asleep())?;
    let left = pending.time_left(owner.local.host.instant());
    (!left.is_zero() && owner.local.waiters.is_asleep(pending.submission.id))
        .then_some(Outcome::Wait(*reason, left))
}

fn asks_for_readings<H: Host>(
    owner: &mut Owner<H>,
    submission: &Submission,
    charge: Charge,
    now: Instant,
    prepared: &mut Prepared,
) -> bool {
    let (local, recoveries) = (&mut owner.local, owner.ledgers.pool.errors().recoveries());
    let saved = local.saved.is_old(now) || local.saved.has_moved(&local.settings.location, recoveries);
    let signals =
        charge == Charge::Automatic && local.guards.needs_signals(local.settings.options.pressure, now);
    let wants_memory = submission.options.memory.is_some();
    let reads_memory = wants_memory && !prepared.inputs.has(Input::Limits);
    let wanted = [
        (Task::ReadSaved, saved && !std::mem::replace(&mut prepared.saved, true)),
        (
            Task::CopySaved,
            local.saved.lost_copies().is_some() && !std::mem::replace(&mut prepared.copies, true),
        ),
        (Task::ReadSignals, signals && !std::mem::replace(&mut prepared.signals, true)),
        (Task::ReadLimits, reads_memory),
    ];
    if wants_memory {
        prepared.inputs = prepared.inputs.with(Input::Limits);
    }
    local.effects.tasks.extend(wanted.iter().filter(|(_, is_wanted)| *is_wanted).map(|(task, _)| *task));
    local
        .effects
        .tasks
        .extend(submission.kind.as_ref().filter(|_| reads_memory).map(|it| local.learning.reading(it)));
    wanted.iter().any(|(_, is_wanted)| *is_wanted)
}

fn admit<H: Host>(
    owner: &mut Owner<H>,
    pending: &mut PendingRequest,
    charge: Charge,
    now: Now,
    prepared: &mut Prepared,
) -> Option<Result<Outcome, Error>> {
    let (is_queued, PendingRequest { submission, tries, .. }) = (pending.is_queued(), &mut *pending);
    if let Some(too_large) = too_large(owner, &submission.options).filter(|_| !is_queued) {
        return Some(Err(too_large));
    }
    if let Some(count) =
        owner.local.settings.options.item_count().filter(|it| *it < submission.options.weight)
    {
        return Some(Err(Error::TooFewItems { weight: submission.options.weight, count }));
    }
    let rank = owner.local.waiters.rank_of(submission, charge);
    let attempt = Attempt { submission, rank, charge, is_elastic: !tries.is_last(), adds_to: None };
    let is_nested = is_queued && !owner.local.surroundings.nesting().inside.is_empty();
    let (mut inquiry, publisher) = owner.inquire(now, prepared.inputs, is_nested);
    if submission.options.memory.is_some() && inquiry.local.surroundings.awaits_word() {
        inquiry.list();
    }
    if submission.options.memory.is_some() && inquiry.local.surroundings.awaits_word() {
        inquiry.local.surroundings.note_asked();
        inquiry.local.effects.tasks.push(Task::SearchPools);
        return Some(Ok(Outcome::Retry(2 * SHORT_PAUSE)));
    }
    let admitted = Admission::new(&mut inquiry, &attempt, tries).run(publisher);

    let (weight, limit) = (submission.options.weight, owner.terms().limit);
    let inputs = prepared.inputs;
    Some(match admitted {
        Admitted::Granted { id, weight, observed } => {
            owner.reports.count_grant(&mut owner.local, submission, observed);
            Ok(Outcome::Granted(*pending.granted.insert(id), weight))
        }
        Admitted::Needs(input) => {
            prepared.inputs = inputs.with(input);
            owner.local.effects.tasks.extend(Task::reading(input));
            return None;
        }
        Admitted::Fail => Err(ledger_error(owner).into()),
        Admitted::Postpone => {
            owner.local.effects.caller_retries = true;
            Ok(Outcome::Retry(BUSY_PAUSE))
        }
        _ if weight > limit && !is_queued => Err(Error::TooHeavy { weight, limit }),
        Admitted::Retry(pause) => Ok(Outcome::Retry(pause)),
        // What was counted for want of a search may be what is in the way.
        _ if owner.local.searches.any_wanted() && !std::mem::replace(&mut prepared.searches, true) => {
            return None;
        }
        Admitted::Refuse(_) if may_be_behind_the_hung(owner, &attempt, now, inputs) => {
            Ok(Outcome::Retry(SHORT_PAUSE))
        }
        Admitted::Refuse(refusal) => Err(owner.reports.refuse(
            &mut owner.local,
            &owner.ledgers,
            &attempt,
            (refusal, None),
            now,
            inputs,
        )),
        Admitted::Wait(reason) => match owner.local.surroundings.take_deadlock(rank) {
            Some(cycle) => {
                let refusal =
                    Refusal { reason: Reason::Deadlock, deferred: false, at_cap: false, retry_after: None };
                Err(owner.reports.refuse(
                    &mut owner.local,
                    &owner.ledgers,
                    &attempt,
                    (refusal, Some(cycle)),
                    now,
                    inputs,
                ))
            }
            None => {
                let occupancy = enqueue(owner, &attempt, reason, now, inputs);
                Ok(note_wait(owner, pending, reason, occupancy))
            }
        },
    })
}

/// If a limit is lowered while a request waits, that is no mistake of its caller's. So this is only for a new one.
fn too_large<H: Host>(owner: &Owner<H>, options: &RequestOptions) -> Option<Error> {
    let readings = &owner.local.memory;
    let wanted = WantedMemory {
        bytes: options.memory.filter(|_| owner.local.settings.options.mode == Mode::Enforce)?,
        sizing: options.sizing,
        ..readings.bounds()
    };
    let most = wanted.most.filter(|_| wanted.is_too_large())?;
    Some(Error::TooLarge { asked: wanted.bytes, most, is_of_cgroup: readings.is_bound_by_cgroup() })
}

fn ledger_error<H: Host>(owner: &Owner<H>) -> IoError {
    let always_busy =
        || IoError::invalid("other programs keep its files open", owner.local.settings.location.path());
    owner
        .ledgers
        .pool
        .errors()
        .error()
        .or(owner.ledgers.memory.errors().error())
        .cloned()
        .unwrap_or_else(always_busy)
}

/// A waiter that leaves its turn unused is passed after a second. A gate whose only request does not queue would never
/// see that second go by, so it tries again until the turn is taken, which is mostly at once.
fn may_be_behind_the_hung<H: Host>(
    owner: &Owner<H>,
    attempt: &Attempt<'_>,
    now: Now,
    inputs: Inputs,
) -> bool {
    let (Submission { id, options, made, .. }, Owner { local, ledgers, .. }) = (attempt.submission, owner);
    let mut peers = ledgers.pool.snapshot().peers.iter().chain(&ledgers.memory.snapshot().peers);
    local.settings.options.single_request
        && !options.queues()
        && !attempt.rank.is_automatic
        && now.instant.since(*made) < options.deadline(*made).since(now.instant).min(2 * TURN_TIMEOUT)
        && peers.any(|peer| peer.liveness.has_unused_turn())
        && {
            let view = local.view(ledgers, now, inputs, inputs.has(Input::Limits));
            is_behind(&view, *id, &attempt.request(&view))
        }
}

fn enqueue<H: Host>(
    owner: &mut Owner<H>,
    attempt: &Attempt<'_>,
    reason: WaitReason,
    now: Now,
    inputs: Inputs,
) -> Occupancy {
    let (local, pool) = (&mut owner.local, &owner.ledgers);
    let view = local.view(pool, now, inputs, inputs.has(Input::Limits));
    let (request, occupancy, is_first) =
        (attempt.request(&view), Occupancy::of(&view, Some(reason)), local.waiters.is_empty());
    local.waiters.enqueue(attempt.submission, &request, reason);
    local.timers.set(Timer::CheckQueue, Instant(0));
    // If every gate of a burst wrote an entry first, each would read all the others before any had its ticket.
    if let Some(place) = is_first.then(|| Place::of(&local.waiters.front(None))).flatten() {
        local.sleep.choose(&mut owner.ledgers.pool, place);
    }
    // Other pools see this waiter only through the ledger of memory. If that were left to the keeper's next check,
    // their later requests could take the memory first.
    if reason == WaitReason::Memory && !local.sleep.is_asleep() {
        let queued = turns(&local.view(&owner.ledgers, now, inputs, true)).queued_for_memory;
        local.sleep.set_queued_for_memory(queued);
    }
    occupancy
}

fn note_wait<H: Host>(
    owner: &mut Owner<H>,
    pending: &mut PendingRequest,
    reason: WaitReason,
    occupancy: Occupancy,
) -> Outcome {
    if !pending.is_queued() {
        owner.reports.count_wait(reason);
    }
    owner.reports.note_wait(&mut owner.local, pending.submission.id, reason, &occupancy.into());
    pending.wait = Some(reason);
    pending.tries.start_over();
    Outcome::Wait(reason, pending.time_left(owner.local.host.instant()))
}

/// For a request that leaves the queue, other than by a refusal.
fn end_wait<H: Host>(owner: &mut Owner<H>, pending: &mut PendingRequest) {
    if pending.is_queued() {
        owner.reports.record_wait(&owner.local, &pending.submission, pending.granted.is_some());
        leave_queue(owner, pending);
    }
}

fn leave_queue<H: Host>(owner: &mut Owner<H>, pending: &mut PendingRequest) {
    let (local, submission) = (&mut owner.local, &pending.submission);
    if pending.wait.take().is_some() {
        owner.reports.wait_causes.forget(submission.id);
        local.sleep.forget_waiter(local.waiters.rank_of(submission, Charge::Interactive));
        local.waiters.remove(submission.id, None);
    }
}
