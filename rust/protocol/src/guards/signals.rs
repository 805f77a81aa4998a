//! The machine's signals, and the level that each stands at.

use super::pressure::Pressure;

/// On a larger machine a twentieth of the memory is still plenty, so shares are of this much at most.
const MEMORY_SCALE: u64 = 32 << 30;

/// Each is a percentage, higher when things are worse, or `None` if it could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub memory: Option<f64>,
    pub stalls: Option<f64>,
    pub cgroup_memory: Option<f64>,
    pub cgroup_tasks: Option<f64>,
}

/// A level begins at `from`, and lasts until the signal is below `until`.
#[derive(Clone, Copy)]
struct Band {
    from: f64,
    until: f64,
}

struct Signal {
    of: fn(&Reading) -> Option<f64>,
    /// What it is a percentage of.
    words: &'static str,
    elevated: Band,
    critical: Band,
}

const SIGNALS: [Signal; 4] = [
    Signal {
        of: |reading| reading.memory,
        words: "of the machine's memory is taken",
        elevated: Band { from: 85.0, until: 80.0 },
        critical: Band { from: 95.0, until: 90.0 },
    },
    Signal {
        of: |reading| reading.stalls,
        words: "of the time is lost waiting for memory",
        elevated: Band { from: 5.0, until: 2.0 },
        critical: Band { from: 20.0, until: 10.0 },
    },
    Signal {
        of: |reading| reading.cgroup_memory,
        words: "of the cgroup's memory limit is taken",
        elevated: Band { from: 80.0, until: 75.0 },
        critical: Band { from: 90.0, until: 85.0 },
    },
    Signal {
        of: |reading| reading.cgroup_tasks,
        words: "of the cgroup's task limit is taken",
        elevated: Band { from: 80.0, until: 75.0 },
        critical: Band { from: 90.0, until: 85.0 },
    },
];

/// A limit of nothing is always reached.
pub fn percent(taken: u64, limit: u64) -> f64 {
    if limit == 0 { 100.0 } else { 100.0 * taken as f64 / limit as f64 }
}

pub fn memory_taken(available: u64, total: u64) -> Option<f64> {
    let scale = total.min(MEMORY_SCALE);
    (scale > 0).then(|| percent(scale.saturating_sub(available), scale))
}

#[derive(Debug, Default)]
pub struct Signals {
    reading: Reading,
    /// Kept while a signal cannot be read, so that a hiccup does not undo its hysteresis.
    levels: [Pressure; SIGNALS.len()],
}

impl Signals {
    pub fn note(&mut self, reading: Reading) {
        self.reading = reading;
        for (signal, level) in SIGNALS.iter().zip(&mut self.levels) {
            let Some(value) = (signal.of)(&reading) else { continue };
            let was = *level;
            let is_in = |band: Band, of_band| value >= if was >= of_band { band.until } else { band.from };
            *level = if is_in(signal.critical, Pressure::Critical) {
                Pressure::Critical
            } else if is_in(signal.elevated, Pressure::Elevated) {
                Pressure::Elevated
            } else {
                Pressure::Ok
            };
        }
    }

    pub fn level(&self) -> Pressure {
        self.known().map(|(.., level)| level).max().unwrap_or_default()
    }

    /// The signals that are critical, in words.
    pub fn causes(&self) -> String {
        let critical = self.known().filter(|(.., level)| *level == Pressure::Critical);
        critical.map(|(value, words, _)| format!("{value:.0}% {words}")).collect::<Vec<_>>().join(", and ")
    }

    fn known(&self) -> impl Iterator<Item = (f64, &'static str, Pressure)> {
        let both = SIGNALS.iter().zip(self.levels);
        both.filter_map(|(signal, level)| Some(((signal.of)(&self.reading)?, signal.words, level)))
    }
}

#[cfg(test)]
mod tests;
