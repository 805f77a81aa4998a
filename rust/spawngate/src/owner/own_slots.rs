//! A gate's own slots, with their totals and their JSON kept ready, so that a write costs little for each.

use std::collections::BTreeMap;

use spawngate_protocol::{Charge, Grant, Instant, Slot, Usage};

/// Never reused within a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId(u64);

pub struct OwnSlot<Watch> {
    slot: Slot,
    json: Vec<u8>,
    /// Of its process. The rest of a group is polled, since a member can leave it without ending.
    pub watch: Option<Watch>,
    /// The process that it was tied to has ended, and only its group keeps it.
    pub has_outlived_child: bool,
    /// While a helper starts its process: the earliest `start` that the process can have.
    pub spawned_after: Option<u64>,
}

impl<Watch> OwnSlot<Watch> {
    fn new(slot: Slot) -> Self {
        // Nothing in a slot can fail to serialize.
        Self {
            json: serde_json::to_vec(&slot).unwrap_or_default(),
            slot,
            watch: None,
            has_outlived_child: false,
            spawned_after: None,
        }
    }

    pub fn slot(&self) -> &Slot {
        &self.slot
    }
}

pub struct OwnSlots<Watch> {
    pub usage: Usage,
    pub user_starting: u32,
    pub children: u32,
    pub adopted: u32,
    /// Those that have a `memory`, and a number that rises whenever one of them changes.
    pub promises: u32,
    pub promises_version: u64,
    /// Until their peaks are logged.
    pub ended_promises: Vec<Slot>,
    slots: BTreeMap<SlotId, OwnSlot<Watch>>,
    next: u64,
}

impl<Watch> Default for OwnSlots<Watch> {
    fn default() -> Self {
        Self {
            usage: Usage::default(),
            user_starting: 0,
            children: 0,
            adopted: 0,
            promises: 0,
            promises_version: 0,
            ended_promises: Vec::new(),
            slots: BTreeMap::new(),
            next: 0,
        }
    }
}

impl<Watch> OwnSlots<Watch> {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn get(&self, id: SlotId) -> Option<&Slot> {
        self.slots.get(&id).map(OwnSlot::slot)
    }

    pub fn is_spawning(&self, id: SlotId) -> bool {
        self.slots.get(&id).is_some_and(|own| own.spawned_after.is_some())
    }

    pub fn get_mut(&mut self, id: SlotId) -> Option<&mut OwnSlot<Watch>> {
        self.slots.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &OwnSlot<Watch>)> {
        self.slots.iter().map(|(id, own)| (*id, own))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (SlotId, &mut OwnSlot<Watch>)> {
        self.slots.iter_mut().map(|(id, own)| (*id, own))
    }

    pub fn add_granted(&mut self, grant: Grant) -> SlotId {
        self.add(grant.into_slot())
    }

    /// The one way to a slot without a grant. Its process runs already, so refusing it would only hide it.
    pub fn add_adopted(&mut self, slot: Slot) -> SlotId {
        self.add(Slot { adopted: true, child: slot.tied(), program: None, ..slot })
    }

    pub fn remove(&mut self, id: SlotId) -> Option<OwnSlot<Watch>> {
        let own = self.take(id)?;
        self.ended_promises.extend(own.slot.memory.is_some().then(|| own.slot.clone()));
        Some(own)
    }

    pub fn change(&mut self, id: SlotId, change: impl FnOnce(&mut Slot)) {
        if let Some(OwnSlot { mut slot, watch, has_outlived_child, .. }) = self.take(id) {
            change(&mut slot);
            self.put(id, OwnSlot { watch, has_outlived_child, ..OwnSlot::new(slot) });
        }
    }

    pub fn any_spawning(&self) -> bool {
        self.slots.values().any(|own| own.spawned_after.is_some())
    }

    pub fn keep_only_children(&mut self) {
        let has_none = |own: &OwnSlot<Watch>| own.slot.tied().is_none() && own.spawned_after.is_none();
        let untied: Vec<_> = self.iter().filter(|(_, own)| has_none(own)).map(|(id, _)| id).collect();
        for id in untied {
            self.remove(id);
        }
        // Nobody is left to say that these have started.
        let is_open_ended =
            |own: &OwnSlot<Watch>| own.slot.tied().is_some() && own.slot.starting == Some(Instant::NEVER);
        for id in self.iter().filter(|(_, own)| is_open_ended(own)).map(|(id, _)| id).collect::<Vec<_>>() {
            self.change(id, |slot| slot.starting = None);
        }
        self.slots.values_mut().for_each(|own| own.watch = None);
    }

    pub fn oldest(&self) -> Option<Instant> {
        // Only an adopted slot can be older than those before it.
        let candidates = if self.adopted > 0 { self.slots.len() } else { 1 };
        self.slots.values().take(candidates).map(|own| own.slot.since).min()
    }

    /// Appends the slots' line of an entry.
    pub fn write(&self, claim: Option<&Slot>, into: &mut Vec<u8>) -> serde_json::Result<()> {
        into.push(b'[');
        for own in self.slots.values() {
            into.extend_from_slice(&own.json);
            into.push(b',');
        }
        match claim {
            Some(slot) => serde_json::to_writer(&mut *into, slot)?,
            None => _ = into.pop_if(|last| *last == b','),
        }
        into.extend_from_slice(b"]\n");
        Ok(())
    }

    fn add(&mut self, slot: Slot) -> SlotId {
        self.next += 1;
        self.put(SlotId(self.next), OwnSlot::new(slot));
        SlotId(self.next)
    }

    fn take(&mut self, id: SlotId) -> Option<OwnSlot<Watch>> {
        let own = self.slots.remove(&id)?;
        self.usage = self.usage - own.slot.usage();
        self.tally(&own.slot, u32::saturating_sub);
        Some(own)
    }

    fn put(&mut self, id: SlotId, own: OwnSlot<Watch>) {
        self.usage = self.usage + own.slot.usage();
        self.tally(&own.slot, u32::saturating_add);
        self.slots.insert(id, own);
    }

    fn tally(&mut self, slot: &Slot, apply: fn(u32, u32) -> u32) {
        let user_starting = slot.charge == Charge::User && slot.starting.is_some();
        self.user_starting = apply(self.user_starting, user_starting.into());
        self.children = apply(self.children, slot.tied().is_some().into());
        self.adopted = apply(self.adopted, slot.adopted.into());
        self.promises = apply(self.promises, slot.memory.is_some().into());
        self.promises_version += u64::from(slot.memory.is_some());
    }
}
