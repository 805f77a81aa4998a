//! All that is under a gate's lock, and how it stays in its ledgers.
//!
//! Every call does a bounded amount of work, on the ledgers and on single processes. What is slow, or calls out, is left
//! in the effects for whoever lets go of the lock.

use spawngate_protocol::{Event, Health, Input, Inputs, Now, TieLine, scope};
use spawngate_system::Host;

use crate::error::Error;
use crate::inquiry::{Inquiry, LastExamined, lost};
use crate::ledger::{Ledgers, PeerOf, Publisher};
use crate::local::{Local, Terms};
use crate::reports::Reports;
use crate::settings::Settings;

const EXAMINED_ON_JOINING: usize = 16;

pub struct Owner<H: Host> {
    pub local: Local<H>,
    pub ledgers: Ledgers<H>,
    pub reports: Reports,
    publisher: Publisher<H>,
    last_examined: LastExamined,
    /// The weight of its slots at the end of its last call.
    held: u32,
}

impl<H: Host> Owner<H> {
    /// It touches nothing until it connects.
    pub fn new(host: H, settings: Settings, is_forked: bool) -> Self {
        Self {
            ledgers: Ledgers::new(&host, &settings),
            reports: Reports::default(),
            publisher: Publisher::new(host.clone()),
            last_examined: LastExamined::default(),
            held: 0,
            local: Local::new(host, settings, is_forked),
        }
    }

    pub fn while_open(&self) -> Result<(), Error> {
        if self.local.lifecycle.is_closed() {
            Err(Error::Closed(self.local.settings.options.pool.clone()))
        } else {
            Ok(())
        }
    }

    pub fn terms(&self) -> Terms {
        self.local.terms(&self.ledgers.pool)
    }

    /// Makes sure that the gate is in the pool's ledger at its path, or has an error that says why not.
    pub fn connect(&mut self) {
        let is_attached = self.ledgers.pool.check_attached();
        if is_attached && self.ledgers.pool.health() == Health::Usable {
            return;
        }
        if !is_attached {
            self.local.settings.follow_user(&self.local.host);
            self.local.saved.note_new_ledger();
        }
        let draft = self.local.draft(&self.ledgers, None);
        let has_moved = self.publisher.begin_joining_pool(&mut self.ledgers.pool, &draft);
        self.ledgers.pool.scan();
        self.clear_away_the_dead();
        if !self.ledgers.pool.snapshot().anyone_waits() {
            self.ledgers.pool.tidy();
        }
        self.ledgers.pool.finish_joining();
        self.local.note_losses(&mut self.ledgers);
        if has_moved && !self.local.slots.table().is_empty() && self.ledgers.pool.health() == Health::Usable {
            self.local.effects.announce(Event::Trouble, lost("this gate's ledger was removed or replaced"));
        }
        // The ledger of memory has probably gone with it.
        if has_moved && self.ledgers.memory.has_entry() {
            self.connect_memory();
        }
    }

    /// The same for the ledger of memory.
    pub fn connect_memory(&mut self) {
        if self.ledgers.memory.check_attached() && self.ledgers.memory.health() == Health::Usable {
            return;
        }
        let (draft, rules) = (self.local.draft(&self.ledgers, None), self.local.rules(&self.ledgers.pool));
        self.publisher.begin_joining_memory(&mut self.ledgers.memory, &draft);
        self.ledgers.memory.scan();
        self.ledgers.memory.probe(&mut self.local.searches, rules, |_| true);
        self.ledgers.memory.finish_joining();
        self.local.note_losses(&mut self.ledgers);
    }

    /// Writes each entry that no longer says what it should.
    pub fn publish(&mut self) {
        let [pool, memory] = self.publisher.outdated(&self.ledgers, &self.local.draft(&self.ledgers, None));
        if memory {
            self.connect_memory();
        }
        if pool {
            self.connect();
        }
        if pool || memory {
            let draft = self.local.draft(&self.ledgers, None);
            self.publisher.publish(&mut self.ledgers, &draft);
        }
        self.hand_over();
        if !self.local.settings.options.single_request {
            let written = self.ledgers.each().into_iter().zip([pool, memory]).filter(|(_, it)| *it);
            written.for_each(|(ledger, _)| ledger.prepare());
        }
    }

    /// Publishes a tie without a new version, if it is the only change since the slots had the version `before`.
    pub fn append_tie(&mut self, tie: TieLine, before: u64) {
        self.connect();
        let versions = [before, self.local.slots.table().version()];
        if self.publisher.append_tie(&mut self.ledgers.pool, tie, versions) {
            self.ledgers.pool.prepare();
        }
    }

    /// Leaves both ledgers. Each entry stays if `outlasts` says so. Returns false if it must be tried again.
    pub fn leave(&mut self, outlasts: [bool; 2]) -> bool {
        let last = self.local.draft(&self.ledgers, None);
        let has_left = self.publisher.leave(&mut self.ledgers, &last, outlasts);
        if has_left {
            self.hand_over();
            self.ledgers.memory.close(outlasts[1]);
            self.ledgers.pool.close(outlasts[0]);
        }
        has_left
    }

    /// With the publisher apart from it, which an admission needs for its claim. The ledger of memory is part of the
    /// inquiry if it is about memory, or if `is_nested` says that it is about waiters inside slots.
    pub fn inquire(
        &mut self,
        now: Now,
        inputs: Inputs,
        is_nested: bool,
    ) -> (Inquiry<'_, H>, &mut Publisher<H>) {
        let has_memory_ledger = is_nested || inputs.has(Input::Limits);
        if has_memory_ledger {
            self.connect_memory();
        }
        let parts = (&mut self.local, &mut self.ledgers, &mut self.last_examined);
        (Inquiry::new(parts, now, inputs, has_memory_ledger), &mut self.publisher)
    }

    /// Lists the pool's ledger, and examines the `wanted` owners in it.
    pub fn review(&mut self, wanted: impl Fn(&PeerOf<H::Directory>) -> bool) {
        self.connect();
        self.inquire(self.local.host.now(), Inputs::default(), false).0.list();
        self.local.slots.collect(&mut self.local.searches);
        self.probe_pool(wanted);
    }

    pub fn probe_pool(&mut self, wanted: impl Fn(&PeerOf<H::Directory>) -> bool) {
        let rules = self.local.rules(&self.ledgers.pool);
        self.ledgers.probe_pool(&mut self.local.searches, rules, wanted);
    }

    /// On joining. An owner that is missed here is found out when it is in the way.
    fn clear_away_the_dead(&mut self) {
        let (host, options) = (self.local.host.clone(), &self.local.settings.options);
        // Each command joins, so it takes an owner for alive if its pid is in use. A build must know the pool's true cap first.
        let (is_hasty, scope) = (options.single_request && !options.is_build, scope(host.identity()));
        let is_short = self.ledgers.pool.snapshot().peers.len() <= EXAMINED_ON_JOINING;
        self.probe_pool(|peer| {
            let seems_alive = || {
                let process = peer.names.id.process_in(scope).filter(|_| peer.is_present());
                process.is_some_and(|it| !host.was_reaped(it.pid))
            };
            let is_in_long_queue = !is_short && peer.entry.header.waiting > 0 && !peer.takes_something();
            !(is_in_long_queue || (is_hasty && seems_alive()))
        });
    }

    /// Once a release is published, wakes the gates whose turn that gives, if the last listing showed any that sleep. It only
    /// saves time: the watchers would wake them too.
    fn hand_over(&mut self) {
        let (held, pool) = (self.local.slots.table().usage().in_use, &mut self.ledgers.pool);
        let has_released = held < std::mem::replace(&mut self.held, held);
        if has_released && pool.reader().has_fifos() && pool.snapshot().anyone_waits() {
            pool.scan();
            let (inquiry, _) = self.inquire(self.local.host.now(), Inputs::default(), false);
            inquiry.turns_at_once().inspect(|turns| inquiry.ledgers.pool.wake_due(turns));
        }
    }
}
