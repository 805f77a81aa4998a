//! What can hold back a gate's automatic work from within: its own pause, the pressure, and the growth breaker.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use rustc_hash::FxHashSet;
use spawngate_protocol::{
    Event, Instant, Memory, Mode, Monitor, Pause, Pressure, ProcessTrees, Reading, Row, SignalChange, Slot,
    Trip, memory_taken, percent,
};

use crate::effects::{Effects, Task};
use crate::readings::SensorErrors;
use crate::settings::{Options, PressureSource};
use crate::stored::StateChange;
use crate::text::shortened;
use crate::timers::{Timer, Timers};

const GROWERS_NAMED: usize = 3;
/// A little less than the time between two polls, so that each poll asks.
const TOLD_PRESSURE_LASTS: Duration = Duration::from_millis(400);

pub struct Signals {
    pub memory: io::Result<Memory>,
    pub kernel: io::Result<Reading>,
    pub declared: Option<Memory>,
}

#[derive(Default)]
pub struct Guards {
    pause: Option<Pause>,
    pressure: Pressure,
    /// When a caller last brought a reading from the program's own callable.
    told_at: Instant,
    monitor: Monitor,
    is_counting_processes: bool,
    /// While the breaker is tripped: the pool's last resume before it was.
    tripped_after: Option<u64>,
    errors: SensorErrors,
}

impl Guards {
    pub fn pause(&self) -> &Option<Pause> {
        &self.pause
    }

    pub fn pressure(&self) -> Pressure {
        self.pressure
    }

    /// A gate that is already paused keeps its first reason.
    pub fn begin_pause(&mut self, pause: Pause, options: &Options, effects: &mut Effects) {
        if self.pause.is_none() {
            let (is, reason) = (if options.mode == Mode::Observe { "would be" } else { "is" }, &pause.reason);
            effects.log.warn(format!(
                "automatic work {is} paused: {reason}; to lift the pause, run: {}",
                resume_command(options)
            ));
            effects.events.push((Event::Paused, reason.clone()));
            self.set_pause(Some(pause), effects);
        }
    }

    pub fn set_pause(&mut self, pause: Option<Pause>, effects: &mut Effects) {
        effects.has_new_pause |= self.pause != pause;
        self.pause = pause;
    }

    pub fn resume(&mut self, effects: &mut Effects) {
        effects.state_changes.push(StateChange::ForgetPause);
        self.reset_breaker();
        self.end_pause(effects);
    }

    /// An operator's resume also lifts the gate's own pause, and resets its breaker. `resumed` is the pool's last.
    pub fn follow_operator(&mut self, resumed: u64, effects: &mut Effects) {
        if self.tripped_after.is_some_and(|after_resume| after_resume < resumed) {
            self.reset_breaker();
        }
        if self.pause.as_ref().is_some_and(|pause| pause.after_resume < resumed) {
            effects.state_changes.push(StateChange::ForgetPauseBefore(resumed));
            self.end_pause(effects);
        }
    }

    pub fn needs_signals(&self, source: PressureSource, now: Instant) -> bool {
        source == PressureSource::Sensors && self.monitor.fresh_level(now).is_none()
    }

    pub fn needs_telling(&self, source: PressureSource, now: Instant) -> bool {
        source == PressureSource::Caller && now.since(self.told_at) > TOLD_PRESSURE_LASTS
    }

    pub fn note_told(&mut self, pressure: Pressure, now: Instant) {
        (self.pressure, self.told_at) = (pressure, now);
    }

    pub fn note_signals(&mut self, signals: Signals, now: Instant, effects: &mut Effects) {
        let log = &mut effects.log;
        let memory = self.errors.check("the available memory is unknown", signals.memory, log);
        let kernel =
            self.errors.check("the cgroup's limits and memory stalls are unknown", signals.kernel, log);
        let (mut kernel, of_declared) = (
            kernel.unwrap_or_default(),
            signals.declared.map(|it| percent(it.total - it.available, it.total)),
        );
        kernel.cgroup_memory = kernel.cgroup_memory.into_iter().chain(of_declared).reduce(f64::max);
        let memory = memory.and_then(|memory| memory_taken(memory.available, memory.total));
        // The first reading starts the breaker, whose samples are the keeper's work.
        effects.wakes_keeper |= self.monitor.sample_due_in(now).is_none();
        match self.monitor.note_signals(Reading { memory, ..kernel }, now) {
            Some(SignalChange::Critical(causes)) => log.warn(format!("the pressure is critical: {causes}")),
            Some(SignalChange::NoLongerCritical) => log.info("the machine's signals are no longer critical"),
            None => {}
        }
        self.pressure = self.monitor.level();
    }

    pub fn note_automatic_start(&mut self, now: Instant) {
        self.monitor.breaker.note_automatic_start(now);
    }

    /// The keeper's share: begins the breaker's next sample if it is due.
    pub fn tick(&mut self, now: Instant, timers: &mut Timers, effects: &mut Effects) {
        let due_in = self.monitor.sample_due_in(now).filter(|_| !self.is_counting_processes);
        timers.set(Timer::CountProcesses, due_in.map_or(Instant::NEVER, |due_in| now + due_in));
        if timers.expire(Timer::CountProcesses, now) {
            self.is_counting_processes = true;
            effects.tasks.push(Task::CountProcesses);
        }
    }

    /// `roots` are the pids of the program and of its slots.
    pub fn note_processes(
        &mut self,
        table: io::Result<Vec<Row>>,
        roots: &FxHashSet<u32>,
        now: Instant,
        effects: &mut Effects,
    ) -> Option<Trip> {
        (self.is_counting_processes, effects.wakes_keeper) = (false, true);
        let table =
            self.errors.check("the growth breaker cannot read the process table", table, &mut effects.log);
        let parents =
            table.map(|table| table.iter().map(|row| (row.process.pid, row.parent)).collect::<Vec<_>>());
        let trip =
            self.monitor.breaker.note(parents.map(|parents| ProcessTrees::count(&parents, roots)), now);
        self.pressure = self.monitor.level();
        trip
    }

    /// Only a resume later than `resumed` resets the breaker. Returns the reason for a pause.
    pub fn trip(&mut self, trip: &Trip, resumed: u64, slots: &[Slot], effects: &mut Effects) -> String {
        let growth = format!("{} processes, and {:.0} more each second", trip.total, trip.rate);
        let named = |(pid, rate): &(u32, f64)| format!("{} by {rate:.0}/s", root_name(*pid, slots));
        let growers = trip.growers.iter().take(GROWERS_NAMED).map(named).collect::<Vec<_>>().join(", ");
        effects.log.warn(format!("the growth breaker has tripped at {growth}; fastest: {growers}"));
        self.tripped_after = Some(resumed);
        format!("the growth breaker tripped at {growth}")
    }

    /// For a gate that starts nothing more.
    pub fn stop_sampling(&mut self) {
        self.monitor = Monitor::default();
    }

    /// For tests: all of the breaker's spans shrink with the one between its samples.
    pub fn sample_every(&mut self, often: Duration) {
        self.monitor.breaker.often = often;
    }

    fn end_pause(&mut self, effects: &mut Effects) {
        if self.pause.is_some() {
            effects.announce(Event::Resumed, "this gate's pause is lifted");
            self.set_pause(None, effects);
        }
    }

    fn reset_breaker(&mut self) {
        if self.tripped_after.take().is_some() {
            self.monitor.breaker.reset();
            self.pressure = self.monitor.level();
        }
    }
}

fn root_name(pid: u32, slots: &[Slot]) -> String {
    match slots.iter().find(|slot| slot.tied().is_some_and(|child| child.pid == pid)).map(|slot| &slot.label)
    {
        Some(Some(label)) => format!("pid {pid} ({:?})", shortened(label)),
        Some(None) => format!("pid {pid}"),
        None => format!("pid {pid} (this program)"),
    }
}

fn resume_command(options: &Options) -> String {
    let quoted = |path: &PathBuf| format!(" --directory '{}'", path.to_string_lossy().replace('\'', r"'\''"));
    let directory = options.directory.as_ref().map(quoted).unwrap_or_default();
    format!("spawngate resume {}{}{directory}", options.pool, if options.orca { " --orca" } else { "" })
}
