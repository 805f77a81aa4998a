//! Who is told the peaks of a gate's slots: the program, the log, and the learning of sizes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use spawngate_protocol::{Instant, Slot};

use super::table::SlotId;

/// A slot's highest use so far. It outlasts the slot, and reading it takes no lock.
#[derive(Clone, Default)]
pub struct Peak(Arc<AtomicU64>);

impl Peak {
    pub fn get(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|bytes| *bytes > 0)
    }
}

#[derive(Default)]
pub struct Peaks {
    shared: BTreeMap<SlotId, Peak>,
    /// The slots that have ended and may have a record in the log: those with a `memory`, and that of a command.
    pub to_log: Vec<Slot>,
    pub is_of_command: bool,
    /// The ended slots whose size is learned, until their runs are noted.
    pub to_learn_from: Vec<Slot>,
    /// The `since` of the youngest such slot that has had a process.
    pub youngest_learner: Option<Instant>,
}

impl Peaks {
    pub fn share(&mut self, id: SlotId, so_far: Option<u64>) -> Peak {
        self.shared.entry(id).or_insert_with(|| Peak(Arc::new(so_far.unwrap_or(0).into()))).clone()
    }

    pub(super) fn note(&self, id: SlotId, peak: Option<u64>) {
        if let Some((Peak(shared), bytes)) = self.shared.get(&id).zip(peak) {
            shared.store(bytes, Ordering::Relaxed);
        }
    }

    pub(super) fn note_tie(&mut self, slot: &Slot) {
        self.youngest_learner = self.youngest_learner.max(slot.learned.as_ref().map(|_| slot.since));
    }

    pub(super) fn note_end(&mut self, id: SlotId, slot: Slot) {
        self.shared.remove(&id);
        self.to_learn_from.extend(slot.learned.is_some().then(|| slot.clone()));
        self.to_log.extend((slot.memory.is_some() || self.is_of_command).then_some(slot));
    }
}
