//! The one way to write a gate's entries.
//!
//! Other code only changes the gate's state. At the end of each call [`Publisher::publish`] writes the entries whose
//! content has changed, unless [`Publisher::append_tie`] has published the change. An admission writes its claim through
//! [`Publisher::claim`], and the [`Claimed`] that it gets borrows the publisher. So nothing can write another version, and
//! erase the claim, until the admission has decided.

use spawngate_protocol::{
    Claim, CommandNotes, Header, Health, Names, OwnWaiters, Remarks, RequestId, Slot, Spending, TieLine,
    Usage, VERSION, encode_plain, ticket_name,
};
use spawngate_system::Host;

use super::ledgers::Ledgers;
use super::single::Ledger;
use crate::settings::Settings;
use crate::slots::SlotTable;

/// In characters.
const ITEMS_SHOWN: usize = 100;

/// All that a gate has to say.
pub struct Draft<'a> {
    pub settings: &'a Settings,
    pub slots: &'a SlotTable,
    pub waiters: &'a OwnWaiters,
    pub spending: &'a Spending,
    pub command: Option<&'a CommandNotes>,
    /// The waiter that a claim stands in for. So a grant takes one write, not two.
    pub claimed: Option<RequestId>,
    /// The headers of the two entries, less what the fields above give.
    pub pool: Header,
    pub memory: Header,
    /// Other gates must be able to find it, although it may hold nothing.
    pub needs_entry: bool,
    pub prefers_ticket: bool,
}

impl Draft<'_> {
    pub fn pool_header(&self, claim: Option<&Claim>) -> Header {
        let (claimed, waiting) = (claim.map(Claim::slot), self.waiters.len_without(self.claimed));
        Header {
            name: self.settings.options.name.clone(),
            usage: self.slots.usage() + claimed.map(Slot::usage).unwrap_or_default(),
            oldest: self.slots.oldest().or(claimed.map(|slot| slot.since)),
            claim: claimed.map(Slot::usage),
            claims_memory: claimed.is_some_and(|slot| slot.memory.is_some()),
            bucket: claim.and_then(Claim::checkpoint).or(self.spending.checkpoint),
            waiting,
            waiters: self.waiters.front(self.claimed),
            notifies: true,
            ..self.pool.clone()
        }
    }

    pub fn remarks(&self) -> Remarks {
        let names = self.settings.options.items.iter().flat_map(|list| &list.names);
        let items = names.flat_map(|name| [','].into_iter().chain(name.chars())).skip(1).take(ITEMS_SHOWN);
        Remarks {
            waiters: self.waiters.described(self.claimed),
            ignored: self.settings.ignored.clone(),
            items: Some(items.collect()).filter(|it: &String| !it.is_empty()),
            ..self.remarks_on_owner()
        }
    }

    fn remarks_on_owner(&self) -> Remarks {
        Remarks { cwd: self.settings.cwd.clone(), command: self.command.cloned(), ..Remarks::default() }
    }

    fn pool_version(&self) -> Version<&Header> {
        let flags = u64::from(self.needs_entry) + 2 * u64::from(self.prefers_ticket);
        Version { counters: [self.slots.version(), self.waiters.version(), flags], header: &self.pool }
    }

    fn memory_version(&self) -> Version<&Header> {
        Version { counters: [self.slots.promises_version(), 0, 0], header: &self.memory }
    }
}

/// Equal for drafts that give the same entry.
#[derive(Default)]
struct Version<H = Header> {
    counters: [u64; 3],
    header: H,
}

impl Version<&Header> {
    fn differs_from(&self, published: &Version) -> bool {
        self.counters != published.counters || *self.header != published.header
    }

    fn cloned(self) -> Version {
        Version { counters: self.counters, header: self.header.clone() }
    }
}

pub struct Publisher<H> {
    host: H,
    /// Chosen when a ledger is first opened, since only then is the host sure of this process's identity.
    nonce: Option<u32>,
    /// Of the pool's entry, and of that in the ledger of memory.
    published: [Version; 2],
    /// Kept for its capacity.
    bytes: Vec<u8>,
}

/// A claim that every listing which begins from now on will find. Dropping it leaves the claim to be withdrawn by the
/// next [`Publisher::publish`].
pub struct Claimed<'a, H> {
    publisher: &'a mut Publisher<H>,
    /// What the entries say besides the claim. `None` for a ledger that was not written.
    written: [Option<Version>; 2],
}

impl<H: Host> Claimed<'_, H> {
    /// `granted` is the draft once the claim has become a slot, which the entries then need not be written for.
    pub fn commit(self, granted: &Draft<'_>) {
        let granted = [granted.pool_version(), granted.memory_version()];
        for ((published, written), granted) in
            self.publisher.published.iter_mut().zip(self.written).zip(granted)
        {
            if let Some(written) = written {
                *published = Version { counters: granted.counters, ..written };
            }
        }
    }
}

impl<H: Host> Publisher<H> {
    pub fn new(host: H) -> Self {
        Self { host, nonce: None, published: Default::default(), bytes: Vec::new() }
    }

    /// For each ledger, whether its entry is not what `draft` says.
    pub fn outdated(&self, ledgers: &Ledgers<H>, draft: &Draft<'_>) -> [bool; 2] {
        let is_outdated =
            ledgers.pool.needs_writing() || draft.pool_version().differs_from(&self.published[0]);
        [ledgers.pool.is_in_use() && is_outdated, self.is_memory_outdated(&ledgers.memory, draft)]
    }

    /// Opens the pool's ledger if need be, and publishes there. Returns whether the gate has had to move to a new one.
    /// [`Ledger::finish_joining`] must follow.
    pub fn begin_joining_pool(&mut self, ledger: &mut Ledger<H>, draft: &Draft<'_>) -> bool {
        let has_moved =
            ledger.begin_joining(draft.settings.location.clone(), || self.names(draft.settings.options.orca));
        self.write_pool(ledger, draft, None);
        has_moved
    }

    /// The same for the ledger of memory.
    pub fn begin_joining_memory(&mut self, ledger: &mut Ledger<H>, draft: &Draft<'_>) {
        ledger.begin_joining(draft.settings.memory_location(&self.host), || self.names(false));
        self.write_memory(ledger, draft, None);
    }

    /// Writes the entries that are out of date.
    pub fn publish(&mut self, ledgers: &mut Ledgers<H>, draft: &Draft<'_>) {
        let [pool, memory] = self.outdated(ledgers, draft);
        // First, so that a crash in between leaves no orphan without its promise.
        if memory {
            self.write_memory(&mut ledgers.memory, draft, None);
        }
        if pool {
            self.write_pool(&mut ledgers.pool, draft, None);
        }
    }

    pub fn claim(&mut self, ledgers: &mut Ledgers<H>, draft: &Draft<'_>, claim: &Claim) -> Claimed<'_, H> {
        let promise = Some(claim.slot()).filter(|slot| slot.memory.is_some());
        if promise.is_some() || self.is_memory_outdated(&ledgers.memory, draft) {
            self.write_memory(&mut ledgers.memory, draft, promise);
        }
        self.write_pool(&mut ledgers.pool, draft, Some(claim));
        let [pool, memory] = &mut self.published;
        let written = [Some(std::mem::take(pool)), promise.map(|_| std::mem::take(memory))];
        Claimed { publisher: self, written }
    }

    /// For a tie that took the slots from one of these versions to the other. Returns whether appending it has worked. If
    /// not, the entry is left out of date.
    pub fn append_tie(&mut self, pool: &mut Ledger<H>, tie: TieLine, [before, after]: [u64; 2]) -> bool {
        let published = &mut self.published[0].counters[0];
        let is_appended = *published == before && pool.append_tie(&tie.encode());
        if is_appended {
            *published = after;
        }
        is_appended
    }

    /// Before both ledgers are closed. Each entry is removed, or gets a last version if `outlasts` says so. Returns false if
    /// it must be tried again.
    pub fn leave(&mut self, ledgers: &mut Ledgers<H>, last: &Draft<'_>, [pool, memory]: [bool; 2]) -> bool {
        if memory {
            self.begin_joining_memory(&mut ledgers.memory, last);
            ledgers.memory.finish_joining();
        } else {
            ledgers.memory.withdraw_for_good();
        }
        // Where there is no ledger to be had, there is no entry that could go on counting.
        let has_left_memory = match ledgers.memory.health() {
            Health::Usable => true,
            Health::Unusable => !ledgers.memory.check_attached(),
            Health::Busy => false,
        };
        if pool {
            self.begin_joining_pool(&mut ledgers.pool, last);
            ledgers.pool.finish_joining();
        } else {
            ledgers.pool.withdraw_for_good();
        }
        has_left_memory && ledgers.pool.health() == Health::Usable
    }

    fn names(&mut self, is_plain: bool) -> Names {
        let (identity, nonce) = (self.host.identity(), *self.nonce.get_or_insert_with(|| self.host.nonce()));
        if is_plain { Names::for_plain(identity.process.pid) } else { Names::for_gate(identity, nonce) }
    }

    fn is_memory_outdated(&self, ledger: &Ledger<H>, draft: &Draft<'_>) -> bool {
        (ledger.has_entry() || Self::has_memory_content(draft))
            && (ledger.needs_writing() || draft.memory_version().differs_from(&self.published[1]))
    }

    fn has_memory_content(draft: &Draft<'_>) -> bool {
        draft.slots.promises() > 0 || !(draft.memory.waiters.is_empty() && draft.memory.inside.is_empty())
    }

    fn write_pool(&mut self, ledger: &mut Ledger<H>, draft: &Draft<'_>, claim: Option<&Claim>) {
        self.published[0] = draft.pool_version().cloned();
        let (header, options) = (self.stamped(draft.pool_header(claim)), &draft.settings.options);
        let is_empty = header.usage.is_nothing() && header.waiting == 0 && header.bucket.is_none();
        // A gate that makes one request is short-lived, so it writes nothing until it has something to say.
        if is_empty && options.single_request && !draft.needs_entry && !ledger.has_entry() {
            ledger.withdraw();
            return ledger.remove_ticket();
        }
        let ticket = (draft.prefers_ticket && !draft.needs_entry && !options.orca)
            .then(|| ticket_name(ledger.stem(), &header));
        self.bytes.clear();
        let encoded = if options.orca {
            self.encode_plain(&header, draft, claim)
        } else {
            self.encode(&header, |bytes| {
                draft.slots.write(claim.map(Claim::slot), bytes)?;
                draft.remarks().write(bytes)
            })
        };
        match encoded {
            Ok(()) => ledger.publish(&self.bytes, ticket.flatten().as_deref()),
            Err(error) => ledger.fail(error),
        }
        if header.waiting == 0 {
            ledger.remove_ticket();
        }
    }

    fn write_memory(&mut self, ledger: &mut Ledger<H>, draft: &Draft<'_>, claim: Option<&Slot>) {
        self.published[1] = draft.memory_version().cloned();
        // A daemon that has been in this ledger stays, since it is likely to want memory again.
        let stays = ledger.has_entry() && !draft.settings.options.single_request;
        if !(stays || claim.is_some() || Self::has_memory_content(draft)) {
            return ledger.withdraw();
        }
        let slots: Vec<_> =
            draft.slots.entry().slots().iter().filter(|it| it.memory.is_some()).chain(claim).collect();
        let header = self.stamped(Header {
            name: draft.settings.options.name.clone(),
            pool: draft.settings.options.pool.clone(),
            usage: slots.iter().map(|slot| slot.usage()).sum::<Usage>(),
            claim: claim.map(Slot::usage),
            waiting: draft.memory.waiters.len() as u32,
            ..draft.memory.clone()
        });
        self.bytes.clear();
        let encoded = self.encode(&header, |bytes| {
            serde_json::to_writer(&mut *bytes, &slots)?;
            bytes.push(b'\n');
            draft.remarks_on_owner().write(bytes)
        });
        match encoded {
            Ok(()) => ledger.publish(&self.bytes, None),
            Err(error) => ledger.fail(error),
        }
    }

    fn stamped(&self, header: Header) -> Header {
        Header {
            version: VERSION,
            boot: self.host.identity().boot.clone(),
            updated: self.host.instant(),
            ..header
        }
    }

    fn encode(
        &mut self,
        header: &Header,
        rest: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>,
    ) -> serde_json::Result<()> {
        serde_json::to_writer(&mut self.bytes, header)?;
        self.bytes.push(b'\n');
        rest(&mut self.bytes)
    }

    fn encode_plain(
        &mut self,
        header: &Header,
        draft: &Draft<'_>,
        claim: Option<&Claim>,
    ) -> serde_json::Result<()> {
        let (pid, now_ms) = (self.host.identity().process.pid, self.host.unix_ms());
        let admits =
            draft.spending.admits.iter().copied().chain(claim.and_then(Claim::checkpoint).map(|_| now_ms));
        let only_slot = draft.slots.entry().slots().first().or(claim.map(Claim::slot));
        let of_run = only_slot.filter(|_| draft.settings.options.single_request);
        encode_plain(&mut self.bytes, header, pid, now_ms, admits.collect(), of_run)
    }
}
