//! The built-in pressure guard: the worst of the machine's signals and the growth breaker.

use std::time::Duration;

use super::breaker::Breaker;
use super::pressure::Pressure;
use super::signals::{Reading, Signals};
use crate::time::Instant;

/// For how long a reading of the signals serves.
const FRESH: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub enum SignalChange {
    /// With the signals that are, in words.
    Critical(String),
    NoLongerCritical,
}

#[derive(Debug, Default)]
pub struct Monitor {
    pub breaker: Breaker,
    signals: Signals,
    /// `None` until the gate's first automatic request, before which nothing is sampled.
    read_at: Option<Instant>,
}

impl Monitor {
    pub fn note_signals(&mut self, reading: Reading, now: Instant) -> Option<SignalChange> {
        let was_critical = self.signals.level() == Pressure::Critical;
        self.signals.note(reading);
        self.read_at = Some(now);
        match (was_critical, self.signals.level() == Pressure::Critical) {
            (false, true) => Some(SignalChange::Critical(self.signals.causes())),
            (true, false) => Some(SignalChange::NoLongerCritical),
            _ => None,
        }
    }

    pub fn level(&self) -> Pressure {
        self.signals.level().max(self.breaker.level())
    }

    /// `None` if the signals must be read first.
    pub fn fresh_level(&self, now: Instant) -> Option<Pressure> {
        self.read_at.filter(|read_at| now.since(*read_at) < FRESH).map(|_| self.level())
    }

    pub fn sample_due_in(&self, now: Instant) -> Option<Duration> {
        self.read_at.map(|_| self.breaker.due_in(self.level() == Pressure::Critical, now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_serves_for_a_second_and_only_a_change_is_told() {
        let at = |ms| Instant::default() + Duration::from_millis(ms);
        let full = Reading { memory: Some(99.0), ..Reading::default() };
        let mut monitor = Monitor::default();
        assert_eq!((monitor.fresh_level(at(0)), monitor.sample_due_in(at(0))), (None, None));
        assert!(matches!(monitor.note_signals(full, at(0)), Some(SignalChange::Critical(_))));
        assert_eq!(monitor.sample_due_in(at(0)), Some(Duration::ZERO));
        monitor.breaker.note(None, at(0));
        assert_eq!(monitor.sample_due_in(at(0)), Some(monitor.breaker.often));
        assert_eq!(monitor.fresh_level(at(999)), Some(Pressure::Critical));
        assert_eq!(monitor.fresh_level(at(1000)), None);
        assert_eq!(monitor.note_signals(full, at(1000)), None);
        assert_eq!(monitor.note_signals(Reading::default(), at(2000)), Some(SignalChange::NoLongerCritical));
        assert_eq!(monitor.fresh_level(at(2000)), Some(Pressure::Unknown));
    }
}
