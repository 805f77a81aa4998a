//! The loop of attempts and sleeps. There is no other thread, so the keeper's work is done while it sleeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;

use spawngate::{Blocking, Error, Gate, Outcome, SlotId};
use spawngate_protocol::{Request, RequestOptions};
use spawngate_system::{Clock, System};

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

/// The slot, and its weight.
pub fn acquire(gate: &Gate<System>, options: RequestOptions, flags: &Flags) -> Result<(SlotId, u32), Error> {
    let (host, woken) = (gate.host(), Arc::<Woken>::default());
    let request = Request { options, since: host.instant() };
    let mut pending = gate.request(request, flags.label.clone(), woken.clone().into());
    let mut notices = Notices::new(request, flags.is_quiet);
    loop {
        woken.0.store(false, Ordering::Relaxed);
        let outcome = gate.attempt(&Blocking, &mut pending, None)?;
        output::warn(gate.take_notes());
        match outcome {
            Outcome::Granted(slot, weight) => return Ok((slot, weight)),
            Outcome::Retry(pause) => host.sleep(pause),
            Outcome::NeedsPressure => unreachable!("the pressure comes from the sensors"),
            Outcome::Wait(awaiting, longest) => {
                notices.give_if_due(gate, awaiting);
                let until = notices.next.min(host.instant() + longest);
                host.keep(|| {
                    output::warn(gate.take_notes());
                    Some(until.since(host.instant()))
                        .filter(|left| !left.is_zero() && !woken.0.load(Ordering::Relaxed))
                });
            }
        }
    }
}
