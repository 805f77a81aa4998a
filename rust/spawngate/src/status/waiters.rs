//! Who waits, and for what. A waiter may sleep through any number of changes, so its reason is worked out here.

use spawngate_protocol::{Conditions, Described, Instant, Policy, Request, Verdict, WaitReason, Waiter};

use super::fields::WaiterStatus;

pub fn describe_waiters(waiters: Vec<Described>, conditions: &Conditions, now: Instant) -> Vec<WaiterStatus> {
    let describe = |Described { waiter, label, reason }| WaiterStatus {
        label,
        reason: reason.unwrap_or_else(|| reason_of(&waiter, conditions).into()),
        weight: waiter.weight,
        memory: waiter.memory.map(|memory| memory.bytes),
        sizing: waiter.memory.unwrap_or_default().sizing,
        charge: waiter.charge,
        age: now.since(waiter.since).as_secs_f64(),
    };
    waiters.into_iter().map(describe).collect()
}

fn reason_of(waiter: &Waiter, conditions: &Conditions) -> &'static str {
    match conditions
        .verdict(&Policy { defers: false, ..Request::of_waiter(waiter, None).policy }, waiter.weight)
    {
        Verdict::Wait(reason) => reason.name(),
        _ if waiter.blocked_locally => "own_gate",
        _ if waiter.memory.is_some() => WaitReason::Memory.name(),
        _ => "turn",
    }
}
