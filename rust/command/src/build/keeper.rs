//! The helper's work for a build: keeping the slot's weight and the tokens equal, while both follow what is fair.
//!
//! A token is claimed in the ledger before it is handed out, and leaves the ledger only after it has come back.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use spawngate::{Blocking, Gate, SlotId};
use spawngate_protocol::{Demand, Fair, Instant, Target, Tokens};
use spawngate_system::{Clock, System, Threads, spawn_quietly};

use super::activity::Activity;
use super::jobserver::{Jobserver, OuterJobserver};
use super::request::Build;
use crate::jobs::{self, JOBSERVER_VARIABLE, Share, Variables};
use crate::output;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A development server may be idle for days, so an idle build is looked at less often.
const WHILE_IDLE: Duration = Duration::from_millis(250);
/// Memory takes far longer to read than the ledger.
const MEMORY_LASTS: Duration = Duration::from_millis(250);

pub struct ShareKeeper<'a> {
    share: HeldShare<'a>,
    moving: Option<Moving>,
}

/// The slot, and the tokens of the outer jobserver that stand behind its weight.
struct HeldShare<'a> {
    gate: &'a Gate<System>,
    slot: SlotId,
    build: Build,
    jobs: u32,
    outer: Option<OuterJobserver>,
    /// How many jobs memory was found to allow, and until when that holds.
    by_memory: (u32, Instant),
}

struct Moving {
    server: Arc<Jobserver>,
    descriptors: String,
    demand: Demand,
    activity: Activity,
}

impl<'a> ShareKeeper<'a> {
    /// Just after the grant of a slot with a weight of `jobs`.
    pub fn new(gate: &'a Gate<System>, slot: SlotId, jobs: u32, build: Build) -> Self {
        let mut share =
            HeldShare { gate, slot, build, jobs, outer: OuterJobserver::open(), by_memory: (0, Instant(0)) };
        let host = gate.host();
        if build.needs_outer_tokens {
            share.take_outer_tokens();
        }
        let moving = build.client.and_then(|_| {
            let created = Jobserver::create(host.nonce(), share.jobs);
            let say = |error: &_| {
                output::complain(&format!(
                    "cannot make a jobserver in the temporary directory, so the share is fixed: {error}"
                ))
            };
            let ((server, descriptors), now) = (created.inspect_err(say).ok()?, host.instant());
            share.shrink(share.jobs, build.most);
            let demand = Demand::new(build.least, build.most, now);
            Some(Moving { server: server.into(), descriptors, demand, activity: Activity::new(now) })
        });
        Self { share, moving }
    }

    pub fn has_jobserver(&self) -> bool {
        self.moving.is_some()
    }

    /// Changes the program's arguments, and returns the variables to set for it.
    pub fn tell(&self, words: &mut Vec<OsString>) -> Variables {
        let HeldShare { gate, build, jobs, .. } = self.share;
        let Some((moving, tool)) = self.moving.as_ref().zip(build.client) else {
            return build.tell(words, jobs);
        };
        let most = build.fair_most.min(build.cores.unwrap_or(u32::MAX)).min(gate.limit(&Blocking));
        let share = Share { jobs, cores: build.wish.cores };
        let mut variables =
            jobs::tell_of_jobserver(words, (tool, &moving.descriptors, most), share, build.wish.caller);
        variables.push((JOBSERVER_VARIABLE, moving.server.folder().into()));
        variables
    }

    /// Tokens go round on a thread of their own, so that a slow ledger does not hold up the build. Without that thread
    /// they go round at each look.
    pub fn start_in_helper(&self) {
        let Some(Moving { server, .. }) = &self.moving else { return };
        let (server, host) = (server.clone(), self.share.gate.host().clone());
        let _ = spawn_quietly("spawngate-jobs", move || {
            while server.wait_for_return().is_ok() {
                server.pass_on().then(|| host.wake_keeper());
            }
        });
    }

    /// Returns how long it may be until the next look.
    pub fn look(&mut self) -> Duration {
        let Self { share, moving: Some(Moving { server, demand, activity, .. }) } = self else {
            return Duration::MAX;
        };
        let (gate, build) = (share.gate, share.build);
        server.pass_on();
        let Some(fair) = gate.fair_share(build.cores) else { return LOOK_EVERY };
        let fair = Fair { share: fair.share.min(build.fair_most), ..fair };
        let (counts, unused) = server.counts();
        let tokens =
            Tokens { jobs: counts.jobs, unused, is_idle: activity.is_idle(gate.host(), counts.returns) };
        let target = demand.target(tokens, fair, gate.host().instant());
        let jobs = share.within_memory(target);
        let claimed = share.grow(target.least.min(jobs), jobs);
        if claimed < jobs {
            // Those who wait for memory may have come first. Each attempt measures it, so the next is put off.
            share.by_memory.0 = claimed;
        }
        share.shrink(server.resize(jobs.min(claimed).max(1)), target.wants);
        if target.wants == 0 { WHILE_IDLE } else { LOOK_EVERY }
    }

    /// When the build has ended, or will have no helper.
    pub fn finish(&mut self) {
        self.moving.take().inspect(|moving| moving.server.remove());
        self.share.outer.iter_mut().for_each(|outer| outer.keep_at_most(0));
    }
}

impl HeldShare<'_> {
    /// The outer build may have given back all of its unused tokens but one, and it grows again only after that one is
    /// taken. A fixed share cannot grow later, so if it gets just one token it waits for the outer helper's next look.
    fn take_outer_tokens(&mut self) {
        let (host, most) = (self.gate.host(), self.build.fair_most);
        let is_worth_waiting = self.build.client.is_none() && most > 2;
        let until = host.instant() + WHILE_IDLE + LOOK_EVERY;
        while self.grow(1, most) == 2 && is_worth_waiting && host.instant() < until {
            host.sleep(LOOK_EVERY / 2);
        }
    }

    /// The jobs of `target` that memory allows. An idle build starts no job, so it need give none back.
    fn within_memory(&mut self, target: Target) -> u32 {
        let (now, is_settled) = (self.gate.host().instant(), target.wants == 0 && target.jobs <= self.jobs);
        let Some(per_job) = self.build.wish.per_job.filter(|_| target.jobs > 1 && !is_settled) else {
            return target.jobs;
        };
        if now >= self.by_memory.1 {
            self.by_memory = (self.gate.memory_allows(target.jobs), now + MEMORY_LASTS);
        }
        target.jobs.min(self.by_memory.0).max(if per_job.is_optional { target.least } else { 1 })
    }

    /// Returns the share. Up to `least` it needs no outer token.
    fn grow(&mut self, least: u32, most: u32) -> u32 {
        let more = most.saturating_sub(self.jobs);
        self.outer.take_if(|outer| more > 0 && outer.has_ended());
        let most = least.max(self.jobs + self.outer.as_mut().map_or(more, |outer| outer.take(more)));
        if most > self.jobs {
            let jobs = self.gate.grow(self.slot, (least, most), self.build.cores);
            self.note(jobs);
        }
        self.jobs
    }

    fn shrink(&mut self, jobs: u32, wants: u32) {
        self.gate.shrink(self.slot, jobs, wants);
        self.note(jobs);
    }

    fn note(&mut self, jobs: u32) {
        self.jobs = jobs;
        self.outer.iter_mut().for_each(|outer| outer.keep_at_most(jobs.saturating_sub(1)));
    }
}
