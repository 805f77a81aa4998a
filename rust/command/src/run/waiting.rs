//! The loop of attempts and sleeps. There is no other thread, so the keeper's work is done while it sleeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;

use spawngate::{Blocking, Error, Gate, Outcome, SlotId};
use spawngate_protocol::{Instant, Reason, RequestOptions, WaitReason};
use spawngate_system::{Clock, Interruption, System};

use super::flags::Flags;
use super::notice::Notices;
use crate::output;

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Returns the slot and its weight.
///
/// A nested command may ask for more slots than it could ever have. It then takes the weight of the slot that it runs
/// inside, unless that would hide a deadlock: only `--jobs` tells the program how much it got.
pub fn acquire(
    gate: &Gate<System>,
    options: RequestOptions,
    made: Instant,
    flags: &Flags,
) -> Result<(SlotId, u32), Error> {
    let lent =
        || Some(gate.lender_weight()?.min(gate.limit(&Blocking))).filter(|lent| *lent < options.weight);
    // The entries of Orca's pool do not say who waits, so a deadlock could not be found there.
    let error = match wait_for(gate, options, made, flags, || flags.options.orca && lent().is_some()) {
        Ok(Some(granted)) => return Ok(granted),
        Ok(None) => None,
        Err(error) => Some(error),
    };
    let can_settle = match &error {
        None | Some(Error::TooHeavy { .. }) => true,
        Some(Error::Refused(it)) => {
            options.weight > it.limit || (it.reason == Reason::Deadlock && flags.jobs.is_some())
        }
        Some(_) => false,
    };
    let weight = match (lent().filter(|_| can_settle), error) {
        (None, Some(error)) => return Err(error),
        (lent, _) => lent.unwrap_or(1),
    };
    let (asked, pool) = (options.weight, &flags.options.pool);
    output::complain(&format!(
        "{asked} slots of {pool} can never be free or lent here, so it takes the {weight} of the slot that it runs inside"
    ));
    acquire(gate, RequestOptions { weight, max_weight: None, ..options }, made, flags)
}

/// `None` if it `gives_up` on a full pool. A signal that ends the wait ends the process, once the wait is in the log.
fn wait_for(
    gate: &Gate<System>,
    options: RequestOptions,
    made: Instant,
    flags: &Flags,
    gives_up: impl Fn() -> bool,
) -> Result<Option<(SlotId, u32)>, Error> {
    let (host, woken) = (gate.host(), Arc::<Woken>::default());
    let mut pending =
        gate.request(options, made, flags.label.clone(), woken.clone().into()).of_kind(flags.kind.clone());
    let (mut notices, mut interruption) = (Notices::new(options, made, flags.is_quiet), None);
    let acquired = loop {
        woken.0.store(false, Ordering::Relaxed);
        let outcome = gate.attempt(&Blocking, &mut pending, None);
        output::warn(gate.take_log_records());
        match outcome {
            Err(error) => break Err(error),
            Ok(Outcome::Granted(slot, weight)) => break Ok(Some((slot, weight))),
            Ok(Outcome::Wait(WaitReason::Cap, _)) if gives_up() => {
                gate.abort(&Blocking, &mut pending);
                break Ok(None);
            }
            Ok(Outcome::Retry(pause)) => host.sleep(pause),
            Ok(Outcome::NeedsPressure) => unreachable!("the pressure comes from the sensors"),
            Ok(Outcome::Wait(reason, longest)) => {
                let interruption = interruption.get_or_insert_with(Interruption::catch);
                notices.give_if_due(gate, reason);
                let until = notices.next.min(host.instant() + longest);
                host.keep(|| {
                    output::warn(gate.take_log_records());
                    let is_over = woken.0.load(Ordering::Relaxed) || interruption.has_come();
                    Some(until.since(host.instant())).filter(|left| !left.is_zero() && !is_over)
                });
            }
        }
        if let Some(interruption) = interruption.take_if(|it| it.has_come()) {
            gate.abort(&Blocking, &mut pending);
            gate.close();
            interruption.finish();
        }
    };
    if let Some(interruption) = interruption {
        interruption.finish();
    }
    acquired
}
