//! The loop of attempts and sleeps. There is no other thread, so the keeper's work is done while it sleeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;

use spawngate::{Blocking, Error, Gate, Outcome, SlotId};
use spawngate_protocol::{Request, RequestOptions};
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

/// Returns the slot and its weight. A signal that ends the wait ends the process, once the wait is in the log.
pub fn acquire(gate: &Gate<System>, options: RequestOptions, flags: &Flags) -> Result<(SlotId, u32), Error> {
    let (host, woken) = (gate.host(), Arc::<Woken>::default());
    let request = Request { options, since: host.instant() };
    let mut pending = gate.request(request, flags.label.clone(), woken.clone().into());
    let (mut notices, mut interruption) = (Notices::new(request, flags.is_quiet), None);
    let acquired = loop {
        woken.0.store(false, Ordering::Relaxed);
        let outcome = gate.attempt(&Blocking, &mut pending, None);
        output::warn(gate.take_log_records());
        match outcome {
            Err(error) => break Err(error),
            Ok(Outcome::Granted(slot, weight)) => break Ok((slot, weight)),
            Ok(Outcome::Retry(pause)) => host.sleep(pause),
            Ok(Outcome::NeedsPressure) => unreachable!("the pressure comes from the sensors"),
            Ok(Outcome::Wait(awaiting, longest)) => {
                let interruption = interruption.get_or_insert_with(Interruption::catch);
                notices.give_if_due(gate, awaiting);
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
