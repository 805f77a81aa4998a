//! What happens to the owners from outside.

use std::time::Duration;

use spawngate_protocol::Instant;

use super::LASTS;
use super::world::World;
use crate::machine::{HOUR, Kind, Life, Platform, Who};
use crate::witness::{Hold, Load};

const HALF_A_SECOND: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Fate {
    Exit(Who),
    Reap(Who),
    Kill(usize),
    Stop(usize),
    Continue(Who),
    StepWallClock,
    Clean,
    /// A program without a gate writes a plain entry, and runs for a while.
    PlainProgram,
}

impl World {
    pub fn schedule(&mut self, after: Duration, fate: Fate) {
        self.fates.insert((self.machine.now + after, self.random.u64(..)), fate);
    }

    pub fn plan_fates(&mut self) {
        let plan = self.plan;
        if plan.terms.platform != Platform::Linux {
            (1..8).for_each(|halves| self.schedule(self.idle() + halves * HALF_A_SECOND, Fate::Clean));
        }
        for _ in 0..3 {
            let mut seat = || self.random.usize(..plan.owners);
            let fates = [
                (plan.kills, Fate::Kill(seat())),
                (plan.stops, Fate::Stop(seat())),
                (plan.plain, Fate::PlainProgram),
                (true, Fate::StepWallClock),
            ];
            for (_, fate) in fates.into_iter().filter(|(is_planned, _)| *is_planned) {
                let after = self.micros(LASTS.as_micros() as u64);
                self.schedule(after, fate);
            }
        }
    }

    /// What stands for the cleaner's three days: a little more than a period of refresh, and a stop if there are any.
    fn idle(&self) -> Duration {
        Duration::from_millis(if self.plan.stops { 7500 } else { 3500 })
    }

    /// In the middle of a call.
    pub fn tempt_fate(&mut self, seat: usize) {
        match self.random.u32(..12 * u32::from(self.plan.preemption) * self.plan.owners as u32 / 4) {
            0 | 1 if self.plan.kills => self.befall(Fate::Kill(seat)),
            2 if self.plan.stops => self.befall(Fate::Stop(seat)),
            _ => {}
        }
    }

    pub fn befall(&mut self, fate: Fate) {
        let now = self.machine.now;
        let running = |world: &Self, seat: usize| {
            world.seats[seat].who.filter(|who| world.machine.processes[*who].life == Life::Running)
        };
        match fate {
            Fate::Exit(who) if self.machine.processes[who].is_alive() => {
                self.machine.end(who, Life::Zombie);
                self.waiters.bury(who, now);
                self.fire_watches(Some(who));
                let after = self.micros(50_000);
                self.schedule(after, Fate::Reap(who));
            }
            Fate::Exit(_) => {}
            Fate::Reap(who) => self.machine.end(who, Life::Reaped),
            Fate::Kill(seat) => {
                let Some(who) = running(self, seat) else { return };
                self.waiters.last_token = now;
                self.seats[seat].due = now;
                self.befall(Fate::Exit(who));
            }
            Fate::Stop(seat) => {
                let Some(who) = running(self, seat) else { return };
                let span = self.micros(4_000_000);
                self.machine.processes[who].life = Life::Stopped;
                self.seats[seat].stopped_until = now + span + Duration::from_nanos(1);
                self.waiters.excused.push(who);
                self.schedule(span, Fate::Continue(who));
            }
            Fate::Continue(who) => self.machine.processes[who].life = Life::Running,
            Fate::StepWallClock => {
                let step = HOUR.as_millis() as i64;
                self.machine.booted_unix_ms += if self.random.bool() { step } else { -step };
                self.waiters.last_token = if self.plan.plain { now } else { self.waiters.last_token };
                self.machine.witness.holds.iter_mut().for_each(|hold| hold.is_aged |= hold.is_plain);
            }
            Fate::Clean => self.cleaned += self.machine.clean(self.idle()),
            Fate::PlainProgram => self.run_plain_program(now),
        }
    }

    fn run_plain_program(&mut self, now: Instant) {
        let who = self.machine.processes.start_owner(0, now);
        // A pid that is never used again: a plain entry cannot tell its writer from a stranger.
        let (pid, unix_ms) = (100_000 + who as u32, self.machine.unix_ms());
        self.machine.processes[who].pid = pid;
        let load = Load {
            weight: self.random.u32(1..3),
            automatic: 1,
            starting: self.random.u32(..2),
            ..Load::default()
        };
        let entry = serde_json::json!({
            "schemaVersion": 1, "pid": pid, "updatedAt": unix_ms, "terminals": load.weight,
            "automaticInFlight": load.starting, "automaticLive": 1 - load.starting, "automaticAdmits": [unix_ms],
        });
        self.machine.plant(format!("{pid}.json"), Kind::Regular, entry.to_string());
        self.machine.witness.holds.push(Hold { is_plain: true, ..Hold::new(who, 0, load, now) });
        self.waiters.last_token = now;
        self.fire_watches(None);
        let life = self.micros(2_000_000);
        self.schedule(life, Fate::Exit(who));
    }
}
