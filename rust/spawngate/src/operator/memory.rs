//! The memory of a whole directory, which is the same for the status of each of its pools.

use rustc_hash::FxHashMap;
use spawngate_protocol::{Instant, Promised, Uses, balance, scope};
use spawngate_system::{Host, IoError, Precision};

use crate::diagnostic::Diagnostic;
use crate::ledger::{Onlooker, Reader, Reading, Rules};
use crate::measurement::{locate, measure, pairs_to_locate, read_limits};
use crate::settings::Settings;
use crate::status::{MemoryStatus, Status};

/// A slot's `memory`, what it uses, and its peak.
type Figures = (u64, Option<u64>, Option<u64>);

pub struct MemoryReport {
    memory: Option<MemoryStatus>,
    error: Option<IoError>,
    diagnostics: Vec<Diagnostic>,
    /// By each slot's `since` and pid.
    slots: FxHashMap<(Instant, u32), Figures>,
    uses: Uses,
}

impl MemoryReport {
    /// Measures the slots of all pools that have a `memory`.
    pub fn read<H: Host>(host: &H, settings: &Settings) -> Self {
        let rules = Rules::new(Some(settings.options.budget), &settings.options);
        let (reader, error) =
            match Onlooker::read(host, &settings.memory_location(host), Reading::Slots, Some(rules)) {
                Ok(onlooker) => (onlooker.reader, None),
                Err(error) => (Reader::default(), Some(error).filter(|error| !error.is_not_found())),
            };
        let (members, scope): (Vec<_>, _) = (reader.snapshot().members().collect(), scope(host.identity()));
        let (mut limits, _) = read_limits(host, settings.memory_limit);
        limits.located = locate(host, pairs_to_locate(&limits, &members));
        let (measured, _) =
            measure(host, &limits, &Promised::roots(&members, scope), Precision::Exact { one_in: 5 });
        let (promises, totals) = (Promised::among(&members, scope), measured.uses.totals(|_| true));
        let mut slots = FxHashMap::<_, Figures>::default();
        for (it, child) in promises.iter().filter_map(|it| Some((it, it.slot.tied()?))) {
            let found = it.root.and_then(|root| totals.get(&root.process())).copied().unwrap_or_default();
            // An adopted slot is there twice.
            let (bytes, used, peak) = slots.entry((it.slot.since, child.pid)).or_default();
            (*bytes, *used, *peak) = (
                it.promise.granted(),
                found.used().or(it.promise.used),
                found.peak().max(it.promise.peak).max(*peak),
            );
        }
        Self {
            memory: balance(&promises, &measured, settings.memory_floor)
                .map(|it| MemoryStatus::of(&it, scope)),
            error,
            diagnostics: reader.diagnostics().into_iter().map(Diagnostic::among_promises).collect(),
            slots,
            uses: measured.uses,
        }
    }

    pub fn uses(&self) -> &Uses {
        &self.uses
    }

    pub fn add_to(&self, status: &mut Status) {
        let is_known =
            !status.shared || status.problems.iter().any(|it| matches!(it, Diagnostic::PromisesUnusable(_)));
        status.problems.extend(self.error.clone().filter(|_| !is_known).map(Diagnostic::PromisesUnusable));
        status.problems.extend(
            self.diagnostics.iter().filter(|it| !status.problems.contains(it)).cloned().collect::<Vec<_>>(),
        );
        status.memory.clone_from(&self.memory);
        let waiters = status.owners.iter_mut().flat_map(|owner| &mut owner.waiters);
        for (waiter, memory) in waiters.zip(self.memory.iter().cycle()) {
            waiter.memory = waiter.memory.map(|bytes| waiter.sizing.needed(bytes, memory.room));
        }
        for slot in status.owners.iter_mut().flat_map(|owner| &mut owner.slots) {
            if let Some((bytes, used, peak)) = slot.pid.and_then(|pid| self.slots.get(&(slot.since, pid))) {
                (slot.memory, slot.memory_used, slot.memory_peak) = (Some(*bytes), *used, *peak);
            }
        }
    }
}
