//! A gate's second entry, in the ledger that all pools of its directory share. It has the slots that have a `memory`,
//! and the waiters that gather it. It is written, read and outlived like any other.

use spawngate_protocol::{Entry, OwnEntry, Slot, Trouble, Usage};
use spawngate_system::{Host, IoError};

use super::membership::Membership;
use crate::settings::Settings;

pub struct PromiseLedger<H: Host> {
    pub membership: Membership<H>,
    /// The gate's own entry, without any claim.
    pub own: Entry,
    /// Which change of the gate's slots `own` has.
    pub slots_version: u64,
    /// Whether the ledger has `own`, and nothing more.
    pub is_written: bool,
    settings: Settings,
    bytes: Vec<u8>,
}

impl<H: Host> PromiseLedger<H> {
    /// `settings` are the gate's. It touches nothing until it is attached.
    pub fn new(host: &H, settings: &Settings) -> Self {
        Self {
            membership: Membership::reading_slots(),
            own: Entry::default(),
            slots_version: 0,
            is_written: false,
            settings: settings.of_memory(host),
            bytes: Vec::new(),
        }
    }

    pub fn is_connected(&mut self) -> bool {
        self.membership.check_attached() && self.membership.trouble().is_none()
    }

    /// Opens the ledger if need be, and publishes `own`.
    pub fn join(&mut self, host: &H) {
        let earlier = self.membership.begin_joining();
        self.membership.attach(host, &mut self.settings);
        self.own.header.boot.clone_from(&host.identity().boot);
        self.is_written = false;
        if self.membership.trouble().is_none() {
            self.publish(host, None);
        }
        self.membership.finish_joining(earlier);
    }

    pub fn publish(&mut self, host: &H, claim: Option<&Slot>) {
        let slots: Vec<_> = self.own.slots.iter().flatten().chain(claim).collect();
        let header = &mut self.own.header;
        (header.updated, header.claim) = (host.instant(), claim.map(Slot::usage));
        header.usage = slots.iter().map(|slot| slot.usage()).sum::<Usage>();
        self.bytes.clear();
        let written = serde_json::to_writer(&mut self.bytes, header).and_then(|()| {
            self.bytes.push(b'\n');
            serde_json::to_writer(&mut self.bytes, &slots)
        });
        self.bytes.push(b'\n');
        match written {
            Ok(()) => self.membership.publish(&self.bytes),
            Err(error) => self.membership.fail(IoError::invalid(error, self.settings.location.path())),
        }
        self.is_written = claim.is_none() && self.membership.trouble().is_none();
    }

    /// Outside an admission, so it puts back an entry that was removed.
    pub fn rescan(&mut self, host: &H) {
        if self.membership.scan(host) == OwnEntry::Missing && self.membership.trouble().is_none() {
            self.publish(host, None);
        }
    }

    /// The entry stays for as long as it has slots. Returns false if it must be tried again.
    pub fn leave(&mut self, host: &H, may_rejoin: bool) -> bool {
        let is_attached = self.membership.check_attached();
        let outlasts = !self.own.slots().is_empty() && (is_attached || may_rejoin);
        if outlasts {
            // Others ignore the claims of a closed entry. The gate goes on if this fails, so only this version says so.
            self.own.header.closed = true;
            self.join(host);
            (self.own.header.closed, self.is_written) = (false, false);
        } else {
            self.membership.begin_joining();
            self.membership.withdraw(host, &self.settings);
        }
        // Where there is no ledger to be had, there is no entry that could go on counting.
        let is_done = match self.membership.trouble() {
            None => true,
            Some(Trouble::Unusable) => !is_attached,
            Some(Trouble::Busy) => false,
        };
        if is_done {
            self.membership.leave(outlasts);
        }
        is_done
    }
}
