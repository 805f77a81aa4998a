//! The end of each call on an owner, and of the owner itself.

use spawngate_protocol::Trouble;
use spawngate_system::{Directory, Host};

use super::effects::{Effects, Errand};
use super::own_slots::OwnSlots;
use super::state::{Owner, Phase};
use crate::ledger::Reader;
use crate::stored::StateChange;

/// With more than this, the keeper is called to drop them.
const SPENT_PINS: usize = 256;

impl<H: Host> Owner<H> {
    /// Called each time, just before the lock is let go.
    pub fn take_effects(&mut self) -> Effects {
        if self.is_about_to_close() {
            self.close();
        }
        self.ring_for_vacated_places();
        self.log_problems();
        self.log_peaks();
        self.plan_copying();
        self.plan_writing();
        let has_many_pins = self.readers().any(|reader| reader.spent_pins.len() > SPENT_PINS);
        self.effects.wakes_keeper |= has_many_pins;
        self.effects.errands.extend(self.searches.take_wanted().into_iter().map(Errand::Search));
        if [self.membership.trouble(), self.promises_trouble()].contains(&Some(Trouble::Busy))
            && !self.effects.caller_retries
        {
            self.effects.errands.push(Errand::Rejoin);
        }
        std::mem::take(&mut self.effects)
    }

    /// For the keeper to drop, outside the lock.
    pub fn take_spent_pins(&mut self) -> Vec<<H::Directory as Directory>::Pin> {
        self.readers().flat_map(|reader| std::mem::take(&mut reader.spent_pins)).collect()
    }

    /// Frees the slots that no process is tied to. The entry stays for as long as the others, or a debt, do.
    pub fn close(&mut self) {
        if !self.is_closed() {
            self.phase = Phase::Closing;
            self.effects.wakers.extend(std::mem::take(&mut self.queue).into_wakers());
            self.schedule.stop_watching();
            self.collect_children(|_| true);
            self.slots.keep_only_children();
            if !self.published.places.is_empty() && self.membership.check_attached() {
                self.publish(None);
                self.ring_for_vacated_places();
            }
            self.remove_bell();
            self.store(StateChange::MarkClean { is_forked: self.guards.is_forked });
            self.hurry_records();
        }
        self.leave();
        self.effects.wakes_keeper = true;
    }

    /// Closes the gate as soon as it holds nothing.
    pub fn retire(&mut self) {
        if self.phase == Phase::Open {
            self.phase = Phase::Retiring;
            self.settle_children();
        }
    }

    /// The program is ending in good order, perhaps with no later chance to close the gate. It may still use it, so
    /// this takes nothing away: an idle gate removes its files, and joins again at its next call.
    pub fn wind_down(&mut self) {
        if self.is_closed() {
            return;
        }
        self.guards.is_winding_down = true;
        self.hurry_records();
        self.store(StateChange::MarkClean { is_forked: self.guards.is_forked });
        self.settle_children();
        if self.is_idle() && !self.owes() {
            self.remove_bell();
            self.leave_promises();
            self.membership.leave(false);
        }
    }

    /// After a file was busy.
    pub fn rejoin(&mut self) {
        // If it was one that we read, our own entry there is up to date, and nothing else would join that ledger again.
        if self.promises_trouble() == Some(Trouble::Busy) {
            self.expire_promises();
        }
        if self.is_closed() { self.leave() } else { self.announce() }
    }

    /// The last step of closing. The keeper repeats it for as long as it fails.
    pub(super) fn leave(&mut self) {
        if self.has_left() {
            return;
        }
        // Readers count only the children of a gate that has closed, so the last version must name them all.
        if self.slots.any_spawning() {
            return self.announce();
        }
        self.log_peaks();
        let has_left_promises = self.leave_promises();
        // Whoever started a command may remove its directory as soon as the program has ended.
        let has_place = self.membership.check_attached() || !self.nesting.is_program;
        let outlasts = has_place && self.leaves_something();
        self.published.header.closed = true;
        let earlier = self.membership.begin_joining();
        if outlasts {
            self.attach_and_publish();
        } else {
            self.membership.withdraw(&self.host, &self.settings);
        }
        self.membership.finish_joining(earlier);
        if self.membership.trouble().is_none() && has_left_promises {
            self.membership.leave(outlasts);
            (self.phase, self.slots) = (Phase::Closed, OwnSlots::default());
        }
    }

    fn readers(&mut self) -> impl Iterator<Item = &mut Reader<H::Directory>> {
        let of_promises = self.memory.ledger.iter_mut().map(|ledger| &mut ledger.membership.reader);
        of_promises.chain([&mut self.membership.reader])
    }

    /// A plain entry cannot say that it is closed, so it may stay only where its pid is about to end.
    fn leaves_something(&self) -> bool {
        match &self.settings.options {
            options if options.orca => options.is_command && self.owes() && self.slots.is_empty(),
            _ => self.owes() || !self.slots.is_empty(),
        }
    }

    fn owes(&self) -> bool {
        self.pacing.spending.checkpoint.is_some_and(|it| !self.bucket().is_repaid(it, self.host.instant()))
    }
}
