//! A slot while a helper starts its process, which may run before anyone knows its pid.

use spawngate_system::Host;

use super::own_slots::SlotId;
use super::state::Owner;
use crate::error::Error;

impl<H: Host> Owner<H> {
    /// Until the slot is tied or released, closing the gate does not free it.
    pub fn begin_spawn(&mut self, id: SlotId) -> Result<(), Error> {
        self.while_open()?;
        if let Some(own) = self.slots.get_mut(id) {
            own.spawned_after = Some(self.host.start_now().unwrap_or(0));
        }
        Ok(())
    }

    /// For a spawn that was interrupted: the one of `children` that it most likely started.
    pub fn lost_child(&self, id: SlotId, children: &[u32]) -> Option<u32> {
        let earliest = self.slots.iter().find(|(it, _)| *it == id)?.1.spawned_after?;
        let is_tied =
            |pid| self.slots.iter().any(|(_, own)| own.slot().tied().is_some_and(|it| it.pid == pid));
        let started = children.iter().filter_map(|pid| Some((self.host.inspect(*pid)?.start, *pid)));
        let new = started.filter(|(start, pid)| *start >= earliest && !is_tied(*pid));
        new.max_by_key(|(start, _)| *start).map(|(_, pid)| pid)
    }
}
