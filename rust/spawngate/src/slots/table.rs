//! The slots themselves, with their totals and their JSON kept ready, so that a write costs little for each.

use spawngate_protocol::{Charge, Entry, Header, Instant, Slot, Usage};

/// Never reused within a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId(u64);

#[derive(Default)]
struct Counts {
    user_starting: u32,
    /// Those that another slot may count too, being adopted or borrowed.
    overlapping: u32,
    promises: u32,
}

pub struct SlotTable {
    /// The gate as a decision sees it: its name, its slots in the order of their ids, and their sum.
    entry: Entry,
    /// For each of those slots.
    rows: Vec<(SlotId, Vec<u8>)>,
    counts: Counts,
    last_id: u64,
    version: u64,
    promises_version: u64,
}

impl SlotTable {
    pub fn new(name: &str, pool: &str) -> Self {
        let header = Header { name: name.into(), pool: pool.into(), ..Header::default() };
        let entry = Entry { header, slots: Some(Vec::new()), ..Entry::default() };
        Self {
            entry,
            rows: Vec::new(),
            counts: Counts::default(),
            last_id: 0,
            version: 0,
            promises_version: 0,
        }
    }

    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn usage(&self) -> Usage {
        self.entry.header.usage
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.entry.header.oldest
    }

    pub fn user_starting(&self) -> u32 {
        self.counts.user_starting
    }

    pub fn has_overlap(&self) -> bool {
        self.counts.overlapping > 0
    }

    /// How many have a `memory`.
    pub fn promises(&self) -> u32 {
        self.counts.promises
    }

    /// Rises whenever a slot changes in a way that the pool must be told of.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The same for the ledger of memory.
    pub fn promises_version(&self) -> u64 {
        self.promises_version
    }

    pub fn get(&self, id: SlotId) -> Option<&Slot> {
        self.entry.slots().get(self.position(id)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &Slot)> {
        self.rows.iter().map(|(id, _)| *id).zip(self.entry.slots())
    }

    /// Appends the slots' line of an entry.
    pub fn write(&self, claim: Option<&Slot>, into: &mut Vec<u8>) -> serde_json::Result<()> {
        into.push(b'[');
        for (_, json) in &self.rows {
            into.extend_from_slice(json);
            into.push(b',');
        }
        match claim {
            Some(slot) => serde_json::to_writer(&mut *into, slot)?,
            None => _ = into.pop_if(|last| *last == b','),
        }
        into.extend_from_slice(b"]\n");
        Ok(())
    }

    pub(super) fn add(&mut self, slot: Slot) -> SlotId {
        self.last_id += 1;
        self.count(&slot, true);
        self.entry.header.oldest = Some(self.oldest().map_or(slot.since, |oldest| oldest.min(slot.since)));
        self.rows.push((SlotId(self.last_id), json_of(&slot)));
        self.entry.slots.get_or_insert_default().push(slot);
        SlotId(self.last_id)
    }

    pub(super) fn remove(&mut self, id: SlotId) -> Option<Slot> {
        let position = self.position(id)?;
        let slot = self.entry.slots.as_mut()?.remove(position);
        self.rows.remove(position);
        self.count(&slot, false);
        if self.oldest() == Some(slot.since) {
            self.entry.header.oldest = self.entry.slots().iter().map(|slot| slot.since).min();
        }
        Some(slot)
    }

    pub(super) fn change(&mut self, id: SlotId, change: impl FnOnce(&mut Slot)) {
        let Some((position, mut slot)) = self.position(id).zip(self.get(id).cloned()) else { return };
        self.count(&slot, false);
        change(&mut slot);
        self.count(&slot, true);
        self.rows[position].1 = json_of(&slot);
        self.entry.slots.get_or_insert_default()[position] = slot;
    }

    /// These figures are only for people, who read them in the ledger of memory.
    pub(super) fn set_use(&mut self, id: SlotId, used: Option<u64>, peak: Option<u64>) {
        let version = self.version;
        self.change(id, |slot| slot.memory.iter_mut().for_each(|it| (it.used, it.peak) = (used, peak)));
        self.version = version;
    }

    pub(super) fn position(&self, id: SlotId) -> Option<usize> {
        self.rows.binary_search_by_key(&id, |(id, _)| *id).ok()
    }

    fn count(&mut self, slot: &Slot, is_added: bool) {
        let (usage, counts) = (&mut self.entry.header.usage, &mut self.counts);
        *usage = if is_added { *usage + slot.usage() } else { *usage - slot.usage() };
        for (count, applies) in [
            (&mut counts.user_starting, slot.charge == Charge::User && slot.starting.is_some()),
            (&mut counts.overlapping, slot.adopted || slot.loan.is_some()),
            (&mut counts.promises, slot.memory.is_some()),
        ] {
            *count = if is_added { *count + u32::from(applies) } else { *count - u32::from(applies) };
        }
        self.version += 1;
        self.promises_version += u64::from(slot.memory.is_some());
    }
}

fn json_of(slot: &Slot) -> Vec<u8> {
    // Nothing in a slot can fail to serialize.
    serde_json::to_vec(slot).unwrap_or_default()
}
