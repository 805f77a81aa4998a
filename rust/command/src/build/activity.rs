//! Whether a build is idle.

use std::time::Duration;

use spawngate_protocol::{Child, IDLE_AFTER, Instant, Process, Trees};
use spawngate_system::{Clock, Processes, Sensors, System, cpu_time};

const SAMPLE_EVERY: Duration = Duration::from_millis(500);
/// A server that waits for requests still wakes for its timers.
const NEGLIGIBLE: Duration = Duration::from_millis(20);

pub struct Activity {
    /// Since then no token has come back, and no process has started, ended or used the CPU.
    quiet_since: Instant,
    next_sample: Instant,
    returns: u64,
    processes: Vec<Process>,
    /// Their CPU time at an instant that is at most [`IDLE_AFTER`] ago.
    used_then: (Instant, Duration),
    is_idle: bool,
}

impl Activity {
    pub fn new(now: Instant) -> Self {
        Self {
            quiet_since: now,
            next_sample: now + SAMPLE_EVERY,
            returns: 0,
            processes: Vec::new(),
            used_then: (now, Duration::ZERO),
            is_idle: false,
        }
    }

    /// `returns` counts the tokens that have come back. While that rises, the process table need not be read.
    pub fn is_idle(&mut self, host: &System, returns: u64) -> bool {
        let now = host.instant();
        if returns != self.returns {
            *self = Self { returns, ..Self::new(now) };
        } else if now >= self.next_sample {
            self.sample(host, now);
        }
        self.is_idle
    }

    /// If the processes cannot be seen, the build seems idle. That may give it more jobs, but it cannot hang.
    fn sample(&mut self, host: &System, now: Instant) {
        let Process { pid, start } = host.identity().process;
        let tree =
            Trees::find(&host.process_table().unwrap_or_default(), &[Child { pid, start, group: None }]);
        let processes: Vec<_> = tree.members.iter().flatten().map(|row| row.process).collect();
        let used: Duration = processes.iter().filter_map(|it| cpu_time(it.pid)).sum();
        let is_active = processes != self.processes || used > self.used_then.1 + NEGLIGIBLE;
        if is_active {
            (self.quiet_since, self.processes) = (now, processes);
        }
        if is_active || now.since(self.used_then.0) >= IDLE_AFTER {
            self.used_then = (now, used);
        }
        (self.is_idle, self.next_sample) = (now.since(self.quiet_since) >= IDLE_AFTER, now + SAMPLE_EVERY);
    }
}
