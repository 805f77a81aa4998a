//! How many jobs a build asks the pool for, and whether its program is to get a jobserver.

use std::env;
use std::ffi::OsString;

use spawngate::SLOTS_VARIABLE;
use spawngate::arguments::parse_count;
use spawngate_protocol::{NO_CAP, PerJob, RequestOptions};

use super::range::Jobs;
use crate::jobs::{self, Call, Caller, JOBS_VARIABLE, JOBSERVER_VARIABLE, Share, Tool, Variables};

/// What is known of a build before its gate is opened.
#[derive(Clone, Copy)]
pub struct Wish {
    pub jobs: Jobs,
    pub cores: u32,
    pub call: Option<Call>,
    pub caller: Caller,
    pub per_job: Option<PerJob>,
    pub has_items: bool,
}

#[derive(Clone, Copy)]
#[cfg_attr(windows, expect(dead_code, reason = "no share moves there"))]
pub struct Build {
    pub wish: Wish,
    pub least: u32,
    /// All that it could use. Only a build that is idle gets more than `fair_most` of that.
    pub most: u32,
    pub fair_most: u32,
    /// Present if it keeps to a fair part of the cores.
    pub cores: Option<u32>,
    /// The program, if that is to get a jobserver.
    pub client: Option<Tool>,
    /// The build around it has a jobserver, so each job but the first needs one of its tokens.
    pub needs_outer_tokens: bool,
}

impl Build {
    /// `limit` is the pool's.
    pub fn new(wish: Wish, words: &[OsString], limit: u32) -> Self {
        let Wish { jobs, cores, call, caller, per_job, has_items } = wish;
        let needs_outer_tokens = !has_items && has_outer_jobserver();
        // Items, or a number in the program's arguments, cannot be taken back. A stranger's jobserver stays in charge.
        let is_fixed = has_items || (caller == Caller::Run && jobs::has_placeholder(words));
        let client =
            call.filter(|call| cfg!(unix) && !is_fixed && call.would_keep_to_a_jobserver(words)).filter(
                |call| call.asked.is_none_or(|jobs| jobs > 1) && (needs_outer_tokens || !call.has_jobserver),
            );
        let asked = if jobs == Jobs::Auto { call } else { client }.and_then(|call| call.asked);
        let (least, most) = match jobs {
            Jobs::Auto => (1, asked.unwrap_or(cores)),
            Jobs::Exactly(jobs) if per_job.is_some() => (1, jobs),
            Jobs::Exactly(jobs) => (jobs.min(limit), jobs),
            Jobs::Between(least, most) => (least, most),
            Jobs::UpToCores(least) => (least, cores.max(least)),
        };
        let most = most.min(asked.unwrap_or(NO_CAP)).clamp(1, NO_CAP);
        // The ledger bounds it too, but only if the build around it is in the same pool.
        let fair_most = most.min(outer_share().filter(|_| !needs_outer_tokens).unwrap_or(NO_CAP));
        let shares_cores = jobs == Jobs::Auto || (matches!(jobs, Jobs::UpToCores(_)) && limit >= NO_CAP);
        Self {
            wish,
            least: if needs_outer_tokens { 1 } else { least.min(fair_most) },
            most,
            fair_most,
            cores: shares_cores.then_some(cores),
            client: client.filter(|_| most > 1).map(|call| call.tool),
            needs_outer_tokens,
        }
    }

    pub fn request(&self, options: RequestOptions) -> RequestOptions {
        let per_job = self.wish.per_job;
        RequestOptions {
            weight: self.least,
            max_weight: Some(self.fair_most).filter(|_| !self.needs_outer_tokens),
            memory: per_job.map(|it| it.needed(self.least)).or(options.memory),
            build: Some(spawngate_protocol::Build { cores: self.cores, per_job, grows: false }),
            ..options
        }
    }

    /// For a share that stays as it is. Changes the program's arguments, and returns the variables to set for it.
    pub fn tell(&self, words: &mut Vec<OsString>, jobs: u32) -> Variables {
        let mut variables = jobs::tell(words, Share { jobs, cores: self.wish.cores }, self.wish.caller);
        variables.extend(env::var_os(JOBSERVER_VARIABLE).map(|_| (JOBSERVER_VARIABLE, OsString::new())));
        variables
    }
}

#[cfg(unix)]
fn has_outer_jobserver() -> bool {
    super::jobserver::OuterJobserver::open().is_some()
}

#[cfg(windows)]
fn has_outer_jobserver() -> bool {
    false
}

/// The share that the build around this one started with. A process may outlive a jobserver, whose share has then ended.
fn outer_share() -> Option<u32> {
    env::var_os(SLOTS_VARIABLE).filter(|_| env::var_os(JOBSERVER_VARIABLE).is_none_or(|it| it.is_empty()))?;
    parse_count(&env::var(JOBS_VARIABLE).ok()?).ok()
}
