//! Who waits, and for what. A waiter may sleep through any number of changes, so its reason is worked out here.

use std::time::Duration;

use spawngate_protocol::{
    Ask, Conditions, Described, Intent, Member, Mode, Paused, Remarks, Usage, Verdict, WaitReason, Waiter,
};

use super::describe::StatusSource;
use super::fields::WaiterStatus;

impl StatusSource<'_> {
    /// `usage` is the pool's.
    pub(super) fn describe_waiters(&self, member: &Member<'_>, usage: Usage) -> Vec<WaiterStatus> {
        let header = &member.entry.header;
        let conditions = Conditions {
            limit: header.limit.unwrap_or(self.limit),
            budget: header.budget.unwrap_or(self.budget),
            mode: if header.observe { Mode::Observe } else { Mode::Enforce },
            paused: self.pool_pause.since_unix_ms.map(|_| Paused::Pool),
            critical: false,
            user_starting: 0,
            usage,
            owed: self.owed,
        };
        let describe = |Described { waiter, label, reason }| WaiterStatus {
            label,
            reason: reason.unwrap_or_else(|| reason_of(&waiter, &conditions).into()),
            weight: waiter.weight,
            memory: waiter.memory.map(|need| need.bytes),
            charge: waiter.charge,
            age: self.now.instant.since(waiter.since).as_secs_f64(),
        };
        Remarks::waiters_of(member.entry).into_iter().map(describe).collect()
    }
}

fn reason_of(waiter: &Waiter, conditions: &Conditions) -> &'static str {
    let ask = Ask {
        intent: waiter.deferrable.then_some(Intent::Automation),
        charge: waiter.charge,
        weight: waiter.weight,
        queues: true,
        defers: false,
        remaining: Duration::MAX,
    };
    match conditions.verdict(&ask) {
        Verdict::Wait(awaiting) => awaiting.name(),
        _ if waiter.blocked_locally => "own_gate",
        _ if waiter.memory.is_some() => WaitReason::Memory.name(),
        _ => "turn",
    }
}
