//! One attempt at a slot: what must be known first, the protocol's admission, and what follows from its decision.

use std::task::Waker;
use std::time::Duration;

use spawngate_protocol::{
    Ask, Attempt, BUSY_PAUSE, Charge, Claim, Conditions, Decision, Effort, Instant, Mode, Nest, Now,
    OwnEntry, Pool, Pressure, Request, Share, Ticket, Tries, Trouble, Usage, Verdict, WaitReason, Waiting,
};
use spawngate_system::{Host, IoError, Precision};

use super::effects::Errand;
use super::own_slots::SlotId;
use super::recording::Occupancy;
use super::state::Owner;
use crate::error::Error;
use crate::settings::PressureSource;

/// For a parked command whose turn has come. One in the ledger has as long to take its own.
const TIME_TO_RETURN: Duration = Duration::from_secs(1);
const YIELD_PAUSE: Duration = Duration::from_millis(10);

/// A request, from its first attempt to its last.
#[derive(Debug)]
pub struct PendingRequest {
    ticket: Ticket,
    request: Request,
    label: Option<String>,
    /// Woken when the request should attempt again.
    waker: Waker,
    tries: Tries,
    /// While it is in the queue.
    awaits: Option<WaitReason>,
    /// By the end of a wait the holder has gone, so the log is given the pool as it was when `awaits` last changed.
    occupancy: Option<Occupancy>,
    /// In the queue, as of its latest attempt.
    place: Instant,
    yields_until: Option<Instant>,
    granted: Option<SlotId>,
}

impl PendingRequest {
    pub(crate) fn new(ticket: Ticket, request: Request, label: Option<String>, waker: Waker) -> Self {
        Self {
            ticket,
            request,
            label,
            waker,
            tries: Tries::default(),
            awaits: None,
            occupancy: None,
            place: request.since,
            yields_until: None,
            granted: None,
        }
    }

    pub fn is_queued(&self) -> bool {
        self.awaits.is_some()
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

pub enum Step {
    Done(Result<Outcome, Error>),
    /// Run the errands, and attempt again.
    NeedsErrands,
}

/// The errands that one call has had run. None is asked for twice, so a slow one cannot keep a call from its end.
#[derive(Default)]
pub struct Prepared {
    saved: bool,
    signals: bool,
    searches: bool,
    limits: bool,
    cgroups: bool,
    measurement: Option<Precision>,
    /// What a gate that only observes would have answered for want of memory.
    observed: Option<Verdict>,
}

impl<H: Host> Owner<H> {
    pub fn attempt(
        &mut self,
        pending: &mut PendingRequest,
        told: Option<Pressure>,
        prepared: &mut Prepared,
    ) -> Step {
        if let Err(closed) = self.while_open() {
            return Step::Done(Err(closed));
        }
        if let Some(outcome) = self.wait_on(pending).filter(|_| told.is_none()) {
            return Step::Done(Ok(outcome));
        }
        if self.membership.parked().is_some() {
            self.publish(None);
        }
        if self.yields_to_parked(pending) {
            return Step::Done(Ok(Outcome::Retry(YIELD_PAUSE)));
        }
        // A scanner opens each new version of the entry. Joining again would give it one just before each claim.
        let was_busy = self.membership.forget_busy();
        self.connect();
        let step = self.try_attempt(pending, told, prepared).map_or(Step::NeedsErrands, Step::Done);
        if was_busy && pending.granted.is_none() && self.membership.trouble().is_none() {
            self.publish(None);
        }
        if pending.granted.is_none() && self.promises_trouble().is_none() {
            self.publish_promises(None);
        }
        match step {
            Step::Done(Ok(Outcome::Granted(..))) => self.end_wait(pending),
            Step::Done(Err(_)) => self.leave_queue(pending),
            _ => {}
        }
        step
    }

    /// Takes a request out of the queue, and frees a slot that never reached its caller.
    pub fn abort(&mut self, pending: &mut PendingRequest) {
        self.end_wait(pending);
        pending.granted.map(|id| self.release(id));
    }

    /// A caller may wake for no reason. Behind others in a long queue, that must not cost a reading of them all.
    fn wait_on(&self, pending: &PendingRequest) -> Option<Outcome> {
        let awaiting = pending.awaits.filter(|_| self.schedule.doze.is_some())?;
        let left = pending.request.deadline().since(self.host.instant());
        (!left.is_zero() && self.queue.is_asleep(pending.ticket)).then_some(Outcome::Wait(awaiting, left))
    }

    fn yields_to_parked(&self, pending: &mut PendingRequest) -> bool {
        self.is_back_too_soon() && {
            let now = self.host.instant();
            now < pending.request.deadline().min(*pending.yields_until.get_or_insert(now + TIME_TO_RETURN))
        }
    }

    /// `None` if errands must come first.
    fn try_attempt(
        &mut self,
        pending: &mut PendingRequest,
        told: Option<Pressure>,
        prepared: &mut Prepared,
    ) -> Option<Result<Outcome, Error>> {
        let now = self.host.now();
        let charge = pending.request.charge(&self.pacing.allowances, now.instant);
        if let Some(pressure) = told {
            self.guards.told_at = now.instant;
            self.set_pressure(pressure);
        } else if charge == Charge::Automatic && self.settings.options.pressure == PressureSource::Caller {
            return Some(Ok(Outcome::NeedsPressure));
        }
        if self.needs_readings(&pending.request, charge, now.instant, prepared) {
            return None;
        }
        self.follow_operator();

        let PendingRequest { ticket, request, .. } = *pending;
        let (memory, is_enforced) = (request.options.memory, self.settings.options.mode == Mode::Enforce);
        let most = memory.and_then(|_| self.memory.limits.most(self.settings.memory_floor));
        let too_large = memory.zip(most).filter(|(asked, (most, _))| asked > most && is_enforced);
        if let Some((asked, (most, is_of_cgroup))) = too_large.filter(|_| !pending.is_queued()) {
            return Some(Err(Error::TooLarge { asked, most, is_of_cgroup }));
        }
        // A limit has been lowered while it waited, which is no mistake of its caller's.
        let is_outgrown =
            too_large.is_some() || (pending.is_queued() && request.options.weight > self.limit());
        let ask = request.ask(charge, now.instant);
        pending.place = self.queue.place_of(ticket, &request);
        let attempt = Attempt {
            ask: Ask { queues: ask.queues && !is_outgrown, ..ask },
            memory,
            max_weight: request.max_weight(self.limit()),
            since: pending.place,
            label: pending.label.as_deref(),
            now,
            on_ledger_error: self.settings.options.on_ledger_error,
        };
        let mut pool = Admission {
            owner: self,
            ticket,
            place: None,
            has_joined_promises: false,
            only_promises: prepared.observed.is_some(),
        };
        let decision = spawngate_protocol::attempt(&mut pool, &attempt, &mut pending.tries);
        if self.looks_closer(&decision, &attempt, prepared) {
            return None;
        }
        let (weight, limit) = (request.options.weight, self.limit());
        Some(match decision {
            Decision::Grant(grant) => {
                let weight = grant.weight();
                self.count_observed(&request, &attempt, prepared.observed);
                Ok(Outcome::Granted(*pending.granted.insert(self.grant(&request, &attempt, grant)), weight))
            }
            Decision::Fail => Err(self
                .fault()
                .or(self.promises_fault())
                .cloned()
                .unwrap_or_else(|| self.always_busy())
                .into()),
            Decision::Postpone => {
                self.effects.caller_retries = true;
                Ok(Outcome::Retry(BUSY_PAUSE))
            }
            Decision::Wait(_) | Decision::Refuse(_) if self.settle_for_less(&mut pending.request) => {
                Ok(Outcome::Retry(Duration::ZERO))
            }
            _ if weight > limit && !pending.is_queued() => Err(Error::TooHeavy { weight, limit }),
            // The cap was lowered during this attempt.
            _ if weight > limit && !is_outgrown => Ok(Outcome::Retry(Duration::ZERO)),
            Decision::Retry(pause) => Ok(Outcome::Retry(pause)),
            // What was counted for want of a search may be what is in the way.
            _ if self.searches.any_wanted() && !std::mem::replace(&mut prepared.searches, true) => {
                return None;
            }
            Decision::Refuse(_) if self.may_be_behind_the_hung(&attempt) => Ok(Outcome::Retry(YIELD_PAUSE)),
            Decision::Refuse(refusal) => Err(self.refuse(&request, &attempt, refusal)),
            Decision::Wait(awaiting) => {
                let need = self.need(&attempt);
                self.enqueue(Waiting::new(ticket, request, &attempt, awaiting, need, pending.waker.clone()));
                let is_new_cause = pending.awaits.map(WaitReason::name) != Some(awaiting.name());
                if is_new_cause || pending.occupancy.as_ref().is_none_or(|it| it.holder.is_none()) {
                    pending.occupancy = Some(self.occupancy(Some(awaiting)));
                }
                if pending.awaits.replace(awaiting).is_none() {
                    self.reports.counters.enforced.count(Verdict::Wait(awaiting));
                }
                pending.tries.start_over();
                pending.yields_until = None;
                Ok(Outcome::Wait(awaiting, request.deadline().since(self.host.instant())))
            }
        })
    }

    /// Whether a decision that was against a request's memory must be made again.
    fn looks_closer(&mut self, decision: &Decision, attempt: &Attempt<'_>, prepared: &mut Prepared) -> bool {
        let verdict = match *decision {
            Decision::Wait(awaiting) => Verdict::Wait(awaiting),
            Decision::Refuse(refusal) => Verdict::Refuse(refusal),
            _ => return false,
        };
        if !verdict.lacks_memory() {
            return false;
        }
        if self.has_unlocated_cgroups() && !std::mem::replace(&mut prepared.cgroups, true) {
            self.effects.errands.push(Errand::LocateCgroups);
            return true;
        }
        if let Some(precision) = self.next_survey(attempt, prepared.measurement) {
            prepared.measurement = Some(precision);
            self.effects.errands.push(Errand::Measurement(precision));
            return true;
        }
        self.settings.options.mode == Mode::Observe && prepared.observed.replace(verdict).is_none()
    }

    /// A waiter that leaves its turn unused is passed after a second, and a command that does not queue would never
    /// see that second go by. So it looks on until the turn is taken, which is mostly at once.
    fn may_be_behind_the_hung(&self, attempt: &Attempt<'_>) -> bool {
        let fits = |now: Conditions| now.usage.in_use.saturating_add(attempt.ask.weight) <= now.limit;
        self.settings.options.is_command
            && !attempt.ask.queues
            && attempt.ask.charge != Charge::Automatic
            && attempt.memory.is_none()
            && fits(self.conditions(Charge::Interactive, attempt.now))
            && attempt.now.instant.since(attempt.since) < attempt.ask.remaining.min(2 * TIME_TO_RETURN)
            && self.membership.reader.snapshot.peers.iter().any(|peer| peer.fairness.has_unused_turn())
    }

    fn always_busy(&self) -> IoError {
        IoError::invalid("other programs keep its files open", self.settings.location.path())
    }

    fn needs_readings(
        &mut self,
        request: &Request,
        charge: Charge,
        now: Instant,
        prepared: &mut Prepared,
    ) -> bool {
        let saved = self.saved_is_stale(now) && !std::mem::replace(&mut prepared.saved, true);
        let signals = charge == Charge::Automatic
            && self.signals_are_stale(now)
            && !std::mem::replace(&mut prepared.signals, true);
        self.effects.errands.extend(saved.then_some(Errand::ReadSaved));
        self.effects.errands.extend(signals.then_some(Errand::ReadSignals));
        let limits = request.options.memory.is_some() && !std::mem::replace(&mut prepared.limits, true);
        if limits {
            self.forget_old_readings(now);
            self.effects.errands.push(Errand::ReadLimits);
        }
        saved || signals || limits
    }

    fn enqueue(&mut self, waiting: Waiting) {
        if self.queue.insert(waiting) || self.has_moved_nest() {
            self.publish(None);
            self.membership.prepare();
        }
        if self.membership.is_outside {
            self.enter_queue();
        }
        self.effects.wakes_keeper = true;
    }

    fn end_wait(&mut self, pending: &mut PendingRequest) {
        if let Some(cause) = pending.awaits.zip(pending.occupancy.take()) {
            self.record_wait(&pending.request, pending.label.as_deref(), cause, pending.granted.is_some());
            self.leave_queue(pending);
        }
    }

    fn leave_queue(&mut self, pending: &mut PendingRequest) {
        if pending.awaits == Some(WaitReason::Memory) {
            self.queue.look_for_memory_at_once();
        }
        if pending.awaits.take().is_none() {
            return;
        }
        let PendingRequest { ticket, request, .. } = *pending;
        // A granted request's claim has taken it out already.
        let left = self.queue.remove(ticket);
        let place = left.as_ref().map_or(pending.place, Waiting::place);
        let served = pending.granted.map(|_| self.host.instant());
        if self.queue.pass_turn(ticket, &request, place, served) || left.is_some() {
            self.announce();
        }
    }
}

/// The owner, as the protocol sees it during one attempt.
struct Admission<'a, H: Host> {
    owner: &'a mut Owner<H>,
    ticket: Ticket,
    /// The request's place in the queue, which its claim stands in for. So a grant takes one write, not two.
    place: Option<Waiting>,
    /// From then on the ledger of memory has a part in the attempt.
    has_joined_promises: bool,
    /// The request's memory is promised, whether or not there is room for it.
    only_promises: bool,
}

impl<H: Host> Pool for Admission<'_, H> {
    fn publish(&mut self, claim: &Claim) {
        self.place = self.place.take().or(self.owner.queue.remove(self.ticket));
        self.owner.publish(Some(claim));
    }

    fn withdraw(&mut self) {
        self.place.take().map(|place| self.owner.queue.insert(place));
        // Behind a busy file it is left to the next attempt, or to whichever call comes first.
        if self.trouble() != Some(Trouble::Busy) {
            self.owner.publish(None);
        }
    }

    fn list(&mut self) -> OwnEntry {
        let in_pool = self.owner.scan();
        let Owner { memory, host, .. } = self.owner;
        let ledger = memory.ledger.as_mut().filter(|_| self.has_joined_promises);
        ledger.map(|it| it.membership.scan(host)).filter(|own| *own == OwnEntry::Missing).unwrap_or(in_pool)
    }

    fn trouble(&self) -> Option<Trouble> {
        self.owner.membership.trouble().or(self.owner.promises_trouble().filter(|_| self.has_joined_promises))
    }

    fn report_vanishing_entry(&mut self) {
        let cause = "something removes this gate's entry as soon as it is written";
        self.owner.membership.fail(IoError::invalid(cause, self.owner.settings.location.path()));
    }

    fn conditions(&self, attempt: &Attempt<'_>) -> Conditions {
        self.owner.conditions(attempt.ask.charge, attempt.now)
    }

    fn verdict(&mut self, attempt: &Attempt<'_>, effort: Effort) -> Verdict {
        let verdict = self.owner.verdict(attempt, effort);
        // One that will not queue for memory is refused before it is paced, as at a full cap.
        let is_paced = matches!(verdict, Verdict::Wait(_)) && !attempt.ask.may_queue();
        if attempt.memory.is_none() || !(verdict.is_go() || is_paced) {
            return verdict;
        }
        if !std::mem::replace(&mut self.has_joined_promises, true) {
            self.owner.join_promises();
        }
        if self.only_promises { verdict } else { self.owner.ration(verdict, attempt, effort) }
    }

    fn share(&mut self, attempt: &Attempt<'_>) -> Share {
        Share { memory: self.owner.promise(attempt), ..self.owner.share(self.ticket, attempt) }
    }

    fn nest(&self, attempt: &Attempt<'_>) -> Option<Nest> {
        self.owner.nest(attempt.since)
    }

    fn unsettled_claims(&self, attempt: &Attempt<'_>) -> Usage {
        self.owner.membership.reader.snapshot.unsettled_claims(attempt, self.owner.limit())
    }

    fn memory_hangs_on_a_claim(&mut self, attempt: &Attempt<'_>) -> bool {
        self.owner.memory_hangs_on_a_claim(attempt)
    }

    fn last_plain_admit(&self, now: Now) -> Option<i64> {
        self.owner.membership.reader.snapshot.last_plain_admit(now)
    }

    fn instant(&self) -> Instant {
        self.owner.host.instant()
    }

    fn random(&self) -> u32 {
        self.owner.host.nonce()
    }
}
