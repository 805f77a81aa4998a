//! Where readings of memory come in: for a verdict, and for the peaks of the gate's own slots.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use spawngate_protocol::{
    CgroupPair, Child, Event, Instant, Limits, Promised, Record, Sampling, Slot, Uses, scope,
};
use spawngate_system::Host;

use super::effects::Errand;
use super::schedule::LOOK;
use super::state::Owner;
use crate::measurement::{Measurement, pairs_to_locate};
use crate::sizes::size;
use crate::text::shortened;

/// A change that is below both of these, in bytes and as one part in so many, is not worth a write.
const SLIGHT: (u64, u64) = (256 << 10, 64);
const USES_UNKNOWN: &str = "what slots use is unknown, so each promises its whole memory";

impl<H: Host> Owner<H> {
    pub fn note_limits(&mut self, (limits, read): (Limits, io::Result<()>)) {
        self.known("memory cannot be read, so requests are not held to what is unknown", read);
        let has_moved = !limits.ids().eq(self.memory.limits.ids());
        // A cgroup never moves to another parent, so what was located stays true.
        self.memory.limits = Limits { located: std::mem::take(&mut self.memory.limits.located), ..limits };
        if has_moved && !self.is_closed() {
            self.announce_promises();
        }
    }

    pub fn cgroups_to_locate(&self) -> BTreeSet<CgroupPair> {
        pairs_to_locate(&self.memory.limits, &self.promise_members())
    }

    pub(super) fn has_unlocated_cgroups(&self) -> bool {
        self.cgroups_to_locate().iter().any(|pair| !self.memory.limits.located.contains_key(pair))
    }

    pub fn note_located(&mut self, located: BTreeMap<CgroupPair, bool>) {
        self.memory.limits.located = located;
    }

    /// What a measurement begins from.
    pub fn plan_survey(&self) -> (Limits, Vec<Child>) {
        (self.memory.limits.clone(), self.promised_roots())
    }

    pub fn note_survey(&mut self, (measurement, read): (Measurement, io::Result<()>)) {
        self.known(USES_UNKNOWN, read);
        self.note_own_uses(&measurement.uses);
        self.memory.measurement = Some((measurement, self.host.instant()));
    }

    /// The processes to measure, and how many gates may be doing the same.
    pub fn plan_sample(&self) -> (Vec<Child>, u32) {
        let gates = self.memory.ledger.as_ref().map_or(0, |ledger| ledger.membership.count_owners());
        (self.own_roots().collect(), gates.max(1))
    }

    pub fn note_sample(&mut self, uses: io::Result<Uses>, took: Duration, gates: u32) {
        self.memory.sampling.note(took, gates);
        if let Some(uses) = self.known(USES_UNKNOWN, uses) {
            self.note_own_uses(&uses);
        }
    }

    /// For a status, so that it never shows a peak which the gate then forgets.
    pub fn note_own_uses(&mut self, uses: &Uses) {
        let differs = |was: Option<u64>, is: Option<u64>| {
            is.is_some_and(|is| was.is_none_or(|was| was.abs_diff(is) > SLIGHT.0.max(is / SLIGHT.1)))
        };
        let changes = self.slots.iter().filter_map(|(id, own)| {
            let (promise, found) = (own.slot().memory.as_ref()?, uses.get(&own.slot().tied()?.process())?);
            let (used, peak) = (found.used(), found.peak().max(promise.peak));
            (differs(promise.used, used) || differs(promise.peak, peak)).then_some((id, used, peak))
        });
        for (id, used, peak) in changes.collect::<Vec<_>>() {
            let note =
                |slot: &mut Slot| slot.memory.iter_mut().for_each(|it| (it.used, it.peak) = (used, peak));
            self.slots.change(id, note);
        }
        if !self.is_closed() && !self.is_about_to_close() {
            self.announce_promises();
        }
    }

    /// The keeper's share. Returns when it is next needed.
    pub(super) fn tend_promises(&mut self, now: Instant) -> Instant {
        let Some(ledger) = &mut self.memory.ledger else { return Instant::NEVER };
        if self.slots.promises > 0 && now >= self.memory.next_sample {
            ledger.is_written &= ledger.is_connected();
            self.announce_promises();
        }
        if now >= self.memory.next_sample {
            let has_roots = self.own_roots().next().is_some();
            self.effects.errands.extend(has_roots.then_some(Errand::SampleMemory));
            self.memory.next_sample = Instant::NEVER;
            if !has_roots {
                self.memory.sampling = Sampling::default();
            }
        }
        if self.memory.next_sample == Instant::NEVER && self.slots.promises > 0 {
            let has_roots = self.own_roots().next().is_some();
            let pause =
                has_roots.then(|| self.memory.sampling.pause()).or(self.promises_fault().map(|_| LOOK));
            self.memory.next_sample = pause.map_or(Instant::NEVER, |pause| now + pause);
        }
        self.memory.next_sample
    }

    /// So that people can choose the number.
    pub(super) fn log_peaks(&mut self) {
        for slot in std::mem::take(&mut self.slots.ended_promises) {
            let (Some(promise), Some(child)) = (&slot.memory, slot.tied()) else { continue };
            let label = slot.label.iter().map(|it| format!(" ({:?})", shortened(it))).collect::<String>();
            let peak = promise
                .peak
                .map_or("unknown, since it was too short to measure or the system does not say".into(), size);
            let (pool, asked) = (&self.settings.options.pool, size(promise.bytes));
            self.effects.notes.info(format!(
                "{pool}: the slot of pid {}{label} has ended; it asked for {asked}, and its memory peak was {peak}",
                child.pid
            ));
            let (label, memory, memory_peak) = (slot.label.clone(), Some(promise.bytes), promise.peak);
            let record = Record { label, memory, memory_peak, ..self.new_record(Event::Peak) };
            self.record(record);
        }
    }

    /// Those of all gates, as far as they can be measured from here.
    pub(super) fn promised_roots(&self) -> Vec<Child> {
        Promised::roots(&self.promise_members(), scope(self.host.identity()))
    }

    fn own_roots(&self) -> impl Iterator<Item = Child> {
        self.slots
            .iter()
            .map(|(_, own)| own.slot())
            .filter(|slot| slot.memory.is_some())
            .filter_map(Slot::tied)
    }
}
