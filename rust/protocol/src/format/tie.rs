//! A line that an owner appends to its published entry, to name the child of a slot that has a `spawn`.
//!
//! It changes no count, so a reader that has missed it is only less informed, as if it had read a moment earlier. Whoever
//! needs the child of such a slot reads the entry again.

use serde::{Deserialize, Serialize};

use super::slot::{Child, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TieLine {
    /// Its position among the slots of that version.
    pub slot: usize,
    pub child: Child,
}

impl TieLine {
    pub fn encode(&self) -> Vec<u8> {
        // Nothing in it can fail to serialize.
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        line.push(b'\n');
        line
    }

    /// `lines` follow the slots. One that is only half written does not parse, and so says nothing.
    pub(super) fn apply_all(lines: &[u8], slots: &mut [Slot]) {
        if slots.iter().all(|slot| slot.spawn.is_none()) {
            return;
        }
        let ties = lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        for Self { slot, child } in ties {
            if let Some(slot) = slots.get_mut(slot).filter(|slot| slot.spawn.is_some()) {
                (slot.child, slot.spawn, slot.starting) = (Some(child), None, None);
            }
        }
    }
}
