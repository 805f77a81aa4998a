//! What `run` says while it waits.

use std::io::{self, IsTerminal};
use std::time::Duration;

use spawngate::{Gate, Status, duration, pid_words, size};
use spawngate_protocol::{Instant, Intent, RequestOptions, Sizing, State, WaitReason};
use spawngate_system::{Clock, System};

use crate::output;

/// A person sees the wait, and needs one line. A shorter wait is not worth it.
const AT_A_TERMINAL: Duration = Duration::from_millis(300);
/// Whoever reads a log, or an agent, would take a long silence for a hang.
const FIRST_ELSEWHERE: Duration = Duration::from_secs(30);
const AGAIN_ELSEWHERE: Duration = Duration::from_secs(60);

pub struct Notices {
    pub next: Instant,
    options: RequestOptions,
    made: Instant,
    is_terminal: bool,
}

impl Notices {
    pub fn new(options: RequestOptions, made: Instant, is_quiet: bool) -> Self {
        let is_terminal = io::stderr().is_terminal();
        let first = made + if is_terminal { AT_A_TERMINAL } else { FIRST_ELSEWHERE };
        Self { next: if is_quiet { Instant::NEVER } else { first }, options, made, is_terminal }
    }

    pub fn give_if_due(&mut self, gate: &Gate<System>, reason: WaitReason) {
        let now = gate.host().instant();
        if now < self.next {
            return;
        }
        let (mut status, ahead) = gate.standing();
        if reason == WaitReason::Memory {
            status = gate.with_memory(status);
        }
        let mut line = self.explanation(&status, reason);
        if self.is_terminal {
            line.extend((status.waiting > 1).then(|| format!("; {} more waiting", status.waiting - 1)));
            self.next = Instant::NEVER;
        } else {
            let (place, waited) = (ahead + 1, now.since(self.made).as_secs_f64());
            let all = status.waiting.max(place);
            line += &format!("; place {place} of {all} in the queue, after {}", duration(waited));
            self.next = now + AGAIN_ELSEWHERE;
        }
        output::complain(&line);
    }

    fn is_automatic(&self) -> bool {
        matches!(self.options.intent, Some(Intent::AutomaticRestore | Intent::Automation))
    }

    fn explanation(&self, status: &Status, reason: WaitReason) -> String {
        let Status { pool, in_use, limit, budget, .. } = status;
        let weight = self.options.weight;
        let largest = status.owners.first().filter(|owner| owner.in_use > 0).map(|owner| {
            let name = if owner.name.is_empty() { "a program" } else { &owner.name };
            let orphans = if owner.state == State::Gone { "the orphans of " } else { "" };
            format!(", {} by {orphans}{name} ({})", owner.in_use, pid_words(owner.pid, owner.foreign))
        });
        let holders = format!("{in_use} of {limit} in use{}", largest.unwrap_or_default());
        // A command that sleeps behind others does not attempt again when a pause begins or ends.
        if status.paused == Some(true) && !self.options.defers && self.is_automatic() {
            return format!("waiting for the pause of {pool} to be lifted");
        }
        if reason == WaitReason::Pressure {
            return format!("waiting for {}", reason.words());
        }
        if in_use.saturating_add(weight) > *limit {
            let wanted = if weight == 1 { "a slot".into() } else { format!("{weight} slots") };
            return format!("waiting for {wanted} in {pool}: {holders}");
        }
        let own = status.owners.iter().find(|owner| owner.pid == std::process::id() && !owner.foreign);
        let waiter = own.and_then(|owner| owner.waiters.first());
        if let Some((asked, memory)) = waiter.and_then(|it| it.memory).zip(status.memory.as_ref()) {
            let is_new = waiter.is_some_and(|it| it.sizing == Sizing::New);
            let new = if is_new { ", since its size is not learned yet" } else { "" };
            let behind = if memory.free < asked { "" } else { ", behind those who came first" };
            return format!("waiting for {} of memory{new}{behind}; {memory}", size(asked));
        }
        let why = if self.is_automatic() {
            let (used, live, rate) = (budget.live_in_use, budget.limits.live, budget.limits.rate);
            format!("waiting for the automatic budget in {pool}: {used} of {live} live, {rate} new a second")
        } else {
            format!("waiting for its turn in {pool}: what is free is kept for those who came first")
        };
        if self.is_terminal { why } else { format!("{why}; {holders}") }
    }
}
