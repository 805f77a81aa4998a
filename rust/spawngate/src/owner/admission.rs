//! One attempt at a slot: what must be known first, the protocol's admission, and what follows from its decision.

use std::task::Waker;
use std::time::Duration;

use spawngate_protocol::{
    Attempt, Awaiting, BUSY_PAUSE, Charge, Claim, Conditions, Decision, Effort, Entry, Grant, Instant, Mode,
    Nest, Now, OwnEntry, Pool, Pressure, Refusal, Request, Share, Ticket, Tries, Trouble, Usage, Verdict,
    Waiting, scope,
};
use spawngate_system::{Fault, Host};

use super::effects::Errand;
use super::own_slots::SlotId;
use super::state::Owner;
use crate::error::Error;
use crate::refusal::{RefusalKind, Refused};
use crate::settings::PressureSource;
use crate::status::largest_holders;
use crate::stored::StateChange;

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
    awaits: Option<Awaiting>,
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
    Wait(Awaiting, Duration),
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
        if let Step::Done(Ok(Outcome::Granted(..)) | Err(_)) = step {
            self.leave_queue(pending);
        }
        step
    }

    /// Takes a request out of the queue, and frees a slot that never reached its caller.
    pub fn abort(&mut self, pending: &mut PendingRequest) {
        self.leave_queue(pending);
        pending.granted.map(|id| self.release(id));
    }

    /// A caller may wake for no reason. Behind others in a long queue, that must not cost a reading of them all.
    fn wait_on(&self, pending: &PendingRequest) -> Option<Outcome> {
        let awaiting = pending.awaits.filter(|_| self.schedule.doze.is_some())?;
        let left = pending.request.deadline().since(self.host.instant());
        (!left.is_zero() && self.queue.is_asleep(pending.ticket, &pending.request))
            .then_some(Outcome::Wait(awaiting, left))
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
        if self.needs_readings(charge, now.instant, prepared) {
            return None;
        }
        self.follow_operator();

        let PendingRequest { ticket, request, .. } = *pending;
        let attempt = Attempt {
            ask: request.ask(charge, now.instant),
            max_weight: request.max_weight(self.limit()),
            since: request.since,
            label: pending.label.as_deref(),
            now,
            on_ledger_error: self.settings.options.on_ledger_error,
        };
        let mut pool = Admission { owner: self, ticket, request, place: None };
        let decision = spawngate_protocol::attempt(&mut pool, &attempt, &mut pending.tries);
        let (weight, limit) = (request.options.weight, self.limit());
        Some(match decision {
            Decision::Grant(grant) => {
                let weight = grant.weight();
                Ok(Outcome::Granted(*pending.granted.insert(self.grant(&request, &attempt, grant)), weight))
            }
            Decision::Fail => {
                Err(self.membership.fault().cloned().unwrap_or_else(|| self.always_busy()).into())
            }
            Decision::Postpone => {
                self.effects.caller_retries = true;
                Ok(Outcome::Retry(BUSY_PAUSE))
            }
            Decision::Wait(_) | Decision::Refuse(_) if self.settle_for_less(&mut pending.request) => {
                Ok(Outcome::Retry(Duration::ZERO))
            }
            _ if weight > limit => Err(Error::TooHeavy { weight, limit }),
            Decision::Retry(pause) => Ok(Outcome::Retry(pause)),
            // What was counted for want of a search may be what is in the way.
            _ if self.searches.any_wanted() && !std::mem::replace(&mut prepared.searches, true) => {
                return None;
            }
            Decision::Refuse(refusal) => Err(self.refuse(&attempt, refusal)),
            Decision::Wait(awaiting) => {
                self.enqueue(Waiting::new(ticket, request, &attempt, awaiting, pending.waker.clone()));
                if pending.awaits.replace(awaiting).is_none() {
                    self.reports.counters.enforced.count(Verdict::Wait(awaiting));
                }
                pending.tries.start_over();
                pending.yields_until = None;
                Ok(Outcome::Wait(awaiting, request.deadline().since(self.host.instant())))
            }
        })
    }

    fn always_busy(&self) -> Fault {
        Fault::invalid("other programs keep its files open", self.settings.location.path())
    }

    fn needs_readings(&mut self, charge: Charge, now: Instant, prepared: &mut Prepared) -> bool {
        let saved = self.saved_is_stale(now) && !std::mem::replace(&mut prepared.saved, true);
        let signals = charge == Charge::Automatic
            && self.signals_are_stale(now)
            && !std::mem::replace(&mut prepared.signals, true);
        self.effects.errands.extend(saved.then_some(Errand::ReadSaved));
        self.effects.errands.extend(signals.then_some(Errand::ReadSignals));
        saved || signals
    }

    fn grant(&mut self, request: &Request, attempt: &Attempt<'_>, grant: Grant) -> SlotId {
        let now = attempt.now;
        self.count_observed(attempt);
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

    fn refuse(&mut self, attempt: &Attempt<'_>, refusal: Refusal) -> Error {
        self.count_observed(attempt);
        self.reports.counters.enforced.count(Verdict::Refuse(refusal));
        let Conditions { usage, limit, .. } = self.conditions(attempt.ask.charge, attempt.now);
        let own = Entry { header: self.own_header(), ..Entry::default() };
        Error::Refused(Box::new(Refused {
            reason: refusal.reason,
            at_cap: refusal.at_cap,
            retry_after: refusal.retry_after.map(|wait| wait.as_secs_f64()),
            in_use: usage.in_use,
            limit,
            holders: largest_holders(self.members(&own), scope(self.host.identity()), attempt.now.instant),
            label: attempt.label.map(Into::into),
            kind: RefusalKind::of(refusal),
            pool: self.settings.options.pool.clone(),
            orca: self.settings.options.orca,
        }))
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

    fn leave_queue(&mut self, pending: &mut PendingRequest) {
        if pending.awaits.take().is_some() && self.queue.remove(pending.ticket, &pending.request).is_some() {
            self.announce();
        }
    }

    /// Counts and logs what a gate that only observes would have done.
    fn count_observed(&mut self, attempt: &Attempt<'_>) {
        if self.settings.options.mode != Mode::Observe {
            return;
        }
        let verdict = self.conditions(attempt.ask.charge, attempt.now).table_verdict(&attempt.ask);
        self.reports.counters.observed.count(verdict);
        let would = match verdict {
            Verdict::Go { .. } => return,
            Verdict::Wait(awaiting) => format!("made a request wait for {}", awaiting.words()),
            Verdict::Refuse(Refusal { reason, deferred: true, .. }) => {
                format!("deferred a request ({})", reason.name())
            }
            Verdict::Refuse(Refusal { reason, .. }) => format!("refused a request ({})", reason.name()),
        };
        self.effects.notes.info(format!("observe mode: would have {would}"));
    }
}

/// The owner, as the protocol sees it during one attempt.
struct Admission<'a, H: Host> {
    owner: &'a mut Owner<H>,
    ticket: Ticket,
    request: Request,
    /// The request's place in the queue, which its claim stands in for. So a grant takes one write, not two.
    place: Option<Waiting>,
}

impl<H: Host> Pool for Admission<'_, H> {
    fn publish(&mut self, claim: &Claim) {
        self.place = self.place.take().or(self.owner.queue.remove(self.ticket, &self.request));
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
        self.owner.scan()
    }

    fn trouble(&self) -> Option<Trouble> {
        self.owner.membership.trouble()
    }

    fn report_vanishing_entry(&mut self) {
        let cause = "something removes this gate's entry as soon as it is written";
        self.owner.membership.fail(Fault::invalid(cause, self.owner.settings.location.path()));
    }

    fn conditions(&self, attempt: &Attempt<'_>) -> Conditions {
        self.owner.conditions(attempt.ask.charge, attempt.now)
    }

    fn verdict(&mut self, attempt: &Attempt<'_>, effort: Effort) -> Verdict {
        self.owner.verdict(attempt, effort)
    }

    fn share(&mut self, attempt: &Attempt<'_>) -> Share {
        self.owner.share(self.ticket, attempt)
    }

    fn nest(&self, attempt: &Attempt<'_>) -> Option<Nest> {
        self.owner.nest(attempt.since)
    }

    fn unsettled_claims(&self, attempt: &Attempt<'_>) -> Usage {
        self.owner.membership.reader.snapshot.unsettled_claims(attempt, self.owner.limit())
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
