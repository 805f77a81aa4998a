//! Where readings of the machine meet the guards.

use std::io;
use std::time::Duration;

use rustc_hash::FxHashSet;
use spawngate_protocol::{
    Instant, Memory, Mode, ProcessTrees, Reading, Row, SignalChange, Trip, memory_taken, percent,
};
use spawngate_system::Host;

use super::effects::Errand;
use super::state::Owner;
use crate::settings::PressureSource;
use crate::text::shortened;

const GROWERS_NAMED: usize = 3;
/// A little less than the time between two looks, so that each look asks.
const TOLD_PRESSURE_LASTS: Duration = Duration::from_millis(400);

pub struct Signals {
    pub memory: io::Result<Memory>,
    pub kernel: io::Result<Reading>,
    pub declared: Option<Memory>,
}

impl<H: Host> Owner<H> {
    pub fn note_signals(&mut self, signals: Signals) {
        let memory = self.known("the available memory is unknown", signals.memory);
        let mut kernel = self
            .known("the cgroup's limits and memory stalls are unknown", signals.kernel)
            .unwrap_or_default();
        let of_declared = signals.declared.map(|it| percent(it.total - it.available, it.total));
        kernel.cgroup_memory = kernel.cgroup_memory.into_iter().chain(of_declared).reduce(f64::max);
        let memory = memory.and_then(|memory| memory_taken(memory.available, memory.total));
        let now = self.host.instant();
        // The first reading starts the breaker, whose samples are the keeper's work.
        self.effects.wakes_keeper |= self.guards.monitor.sample_due_in(now).is_none();
        let notes = &mut self.effects.notes;
        match self.guards.monitor.note_signals(Reading { memory, ..kernel }, now) {
            Some(SignalChange::Critical(causes)) => notes.warn(format!("the pressure is critical: {causes}")),
            Some(SignalChange::NoLongerCritical) => {
                notes.info("the machine's signals are no longer critical")
            }
            None => {}
        }
        self.set_pressure(self.guards.monitor.level());
    }

    /// A trip goes on to [`Owner::trip`].
    pub fn note_processes(&mut self, table: io::Result<Vec<Row>>) -> Option<Trip> {
        (self.guards.is_counting_processes, self.effects.wakes_keeper) = (false, true);
        let children = self.slots.iter().filter_map(|(_, own)| Some(own.slot().tied()?.pid));
        let roots: FxHashSet<_> = children.chain([self.host.identity().process.pid]).collect();
        let table = self.known("the growth breaker cannot read the process table", table);
        let trees = table.map(|table| {
            ProcessTrees::count(
                &table.iter().map(|row| (row.process.pid, row.parent)).collect::<Vec<_>>(),
                &roots,
            )
        });
        let trip = self.guards.monitor.breaker.note(trees, self.host.instant());
        self.set_pressure(self.guards.monitor.level());
        trip
    }

    /// For tests: all of the breaker's spans shrink with the one between its samples.
    pub fn sample_every(&mut self, often: Duration) {
        self.guards.monitor.breaker.often = often;
    }

    pub(super) fn signals_are_stale(&self, now: Instant) -> bool {
        self.settings.options.pressure == PressureSource::Sensors
            && self.guards.monitor.fresh_level(now).is_none()
    }

    /// While automatic work waits, the pressure is kept fresh. The program's callable could block the keeper, so a
    /// waiter is woken to call it.
    pub(super) fn refresh_pressure_for_waiters(&mut self, now: Instant) {
        if !self.queue.has_automatic() {
            return;
        }
        if self.signals_are_stale(now) {
            self.effects.errands.push(Errand::ReadSignals);
        } else if self.settings.options.pressure == PressureSource::Caller
            && now.since(self.guards.told_at) > TOLD_PRESSURE_LASTS
        {
            self.effects.wakers.extend(self.queue.choose_pressure_reader());
        }
    }

    /// Begins the breaker's next sample if it is due, and otherwise says when it is.
    pub(super) fn sample_processes(&mut self, now: Instant) -> Option<Instant> {
        let due_in = self.guards.monitor.sample_due_in(now).filter(|_| !self.guards.is_counting_processes)?;
        if !due_in.is_zero() {
            return Some(now + due_in);
        }
        self.guards.is_counting_processes = true;
        self.effects.errands.push(Errand::CountProcesses);
        None
    }

    /// A sensor that fails is logged once, and again only if it has worked in between.
    pub(super) fn known<T>(&mut self, unknown: &'static str, reading: io::Result<T>) -> Option<T> {
        let logged = &mut self.reports.logged_sensors;
        match &reading {
            Ok(_) => logged.retain(|failing| *failing != unknown),
            Err(_) if logged.contains(&unknown) => {}
            Err(error) => {
                logged.push(unknown);
                self.effects.notes.warn(format!("{unknown}: {error}"));
            }
        }
        reading.ok()
    }

    /// As for a pause, the saved settings must have been read just before.
    pub fn trip(&mut self, trip: &Trip) {
        if self.is_closed() {
            return;
        }
        let growth = format!("{} processes, and {:.0} more each second", trip.total, trip.rate);
        let named = |(pid, rate): &(u32, f64)| format!("{} by {rate:.0}/s", self.root_name(*pid));
        let growers = trip.growers.iter().take(GROWERS_NAMED).map(named).collect::<Vec<_>>().join(", ");
        self.effects.notes.warn(format!("the growth breaker has tripped at {growth}; fastest: {growers}"));
        // Only a resume that comes after this may reset it, so all earlier ones must be known.
        self.review();
        self.guards.tripped_after = Some(self.pool_pause().resumed);
        if self.settings.options.mode == Mode::Enforce {
            // The gate is open.
            let _ = self.pause(&format!("the growth breaker tripped at {growth}"));
        }
    }

    fn root_name(&self, pid: u32) -> String {
        let mut slots = self.slots.iter().map(|(_, own)| own.slot());
        match slots.find(|slot| slot.tied().is_some_and(|child| child.pid == pid)).map(|slot| &slot.label) {
            Some(Some(label)) => format!("pid {pid} ({:?})", shortened(label)),
            Some(None) => format!("pid {pid}"),
            None => format!("pid {pid} (this program)"),
        }
    }
}
