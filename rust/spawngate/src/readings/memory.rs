//! Readings of memory: for a decision, and for the peaks of the gate's own slots.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use spawngate_protocol::{
    CgroupPair, Instant, Limits, Measurement, MemoryView, Sampling, Uses, WantedMemory,
};

use super::sensor_errors::SensorErrors;
use crate::log::LogRecords;

/// A grant on a measurement of this age is as safe as one that was made then, since `available` has not fallen meanwhile.
const MEASUREMENT_LASTS: Duration = Duration::from_millis(250);
const USES_UNKNOWN: &str = "what slots use is unknown, so each promises its whole memory";

pub struct MemoryReadings {
    floor: Option<u64>,
    limits: Limits,
    /// With when it was taken.
    measurement: Option<(Measurement, Instant)>,
    sampling: Sampling,
    errors: SensorErrors,
}

impl MemoryReadings {
    pub fn new(floor: Option<u64>) -> Self {
        let (limits, measurement, sampling, errors) = Default::default();
        Self { floor, limits, measurement, sampling, errors }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn view(&self) -> MemoryView<'_> {
        MemoryView {
            limits: &self.limits,
            measurement: self.measurement.as_ref().map(|(it, _)| it),
            floor: self.floor,
        }
    }

    /// What a request for memory says about the limits that it is under.
    pub fn bounds(&self) -> WantedMemory {
        let most = self.limits.most(self.floor).map(|(most, _)| most);
        WantedMemory { domain: self.limits.domain(), most, ..WantedMemory::default() }
    }

    pub fn is_bound_by_cgroup(&self) -> bool {
        self.limits.most(self.floor).is_some_and(|(_, is_of_cgroup)| is_of_cgroup)
    }

    pub fn note_limits(
        &mut self,
        (limits, read): (Limits, io::Result<()>),
        now: Instant,
        log: &mut LogRecords,
    ) {
        self.errors.check(
            "memory cannot be read, so promises are held only against the totals that are known",
            read,
            log,
        );
        self.measurement.take_if(|(_, taken)| now.since(*taken) > MEASUREMENT_LASTS);
        // A cgroup never moves to another parent, so what was located stays true.
        self.limits = Limits { located: std::mem::take(&mut self.limits.located), ..limits };
    }

    pub fn note_located(&mut self, located: BTreeMap<CgroupPair, bool>) {
        self.limits.located = located;
    }

    pub fn note_measurement(
        &mut self,
        (measurement, read): (Measurement, io::Result<()>),
        now: Instant,
        log: &mut LogRecords,
    ) -> &Uses {
        self.errors.check(USES_UNKNOWN, read, log);
        &self.measurement.insert((measurement, now)).0.uses
    }

    pub fn note_sample(
        &mut self,
        uses: io::Result<Uses>,
        took: Duration,
        gates: u32,
        log: &mut LogRecords,
    ) -> Uses {
        self.sampling.note(took, gates);
        self.errors.check(USES_UNKNOWN, uses, log).unwrap_or_default()
    }

    /// With the age of the youngest slot whose size is learned, if there has been one.
    pub fn sampling_pause(&self, age: Option<Duration>) -> Duration {
        age.map_or(self.sampling.pause(), |age| self.sampling.pause_for_learning(age))
    }

    pub fn restart_sampling(&mut self) {
        self.sampling = Sampling::default();
    }
}
