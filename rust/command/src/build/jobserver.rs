//! A jobserver that can take its tokens back.
//!
//! make returns a token and takes it again within microseconds, so with the usual single pipe nobody else could get it.
//! Here clients take tokens from one FIFO and return them to another, and we pass on those that the share still covers.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, io};

use spawngate_protocol::NO_CAP;
use spawngate_system::{TokenFifo, lock};

use crate::jobs::JOBSERVER_VARIABLE;

const FIFOS: [&str; 2] = ["unused", "returned"];

pub struct Jobserver {
    folder: PathBuf,
    unused: TokenFifo,
    returned: TokenFifo,
    counts: Mutex<Counts>,
}

/// Shares, so one more than the tokens.
#[derive(Clone, Copy)]
pub struct Counts {
    pub jobs: u32,
    target: u32,
    /// How many tokens have come back so far.
    pub returns: u64,
}

impl Jobserver {
    /// Also returns the program's descriptors, as `MAKEFLAGS` has them.
    pub fn create(nonce: u32, jobs: u32) -> io::Result<(Self, String)> {
        let folder = std::path::absolute(env::temp_dir())?.join(format!("spawngate-jobs-{nonce:08x}"));
        DirBuilder::new().mode(0o700).create(&folder)?;
        let [unused, returned] = FIFOS.map(|name| folder.join(name));
        let open = || {
            let counts = Mutex::new(Counts { jobs: 1, target: 1, returns: 0 });
            let fifos = (TokenFifo::create(&unused)?, TokenFifo::create(&returned)?);
            let server = Self { folder: folder.clone(), unused: fifos.0, returned: fifos.1, counts };
            server.resize(jobs);
            Ok((
                server,
                format!(
                    "{},{}",
                    TokenFifo::open_for_program(&unused)?,
                    TokenFifo::open_for_program(&returned)?
                ),
            ))
        };
        open().inspect_err(|_| _ = fs::remove_dir_all(&folder))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// With the number of tokens that lie unused.
    pub fn counts(&self) -> (Counts, u32) {
        let counts = lock(&self.counts);
        (*counts, self.unused.count())
    }

    /// More jobs must have been claimed. Fewer take effect as tokens come back. Returns the jobs that there can be now.
    pub fn resize(&self, target: u32) -> u32 {
        let mut counts = lock(&self.counts);
        self.unused.put(target.saturating_sub(counts.jobs));
        counts.jobs = counts.jobs.max(target) - self.unused.take(counts.jobs.saturating_sub(target));
        counts.target = target;
        counts.jobs
    }

    /// Returns whether any token was kept back.
    pub fn pass_on(&self) -> bool {
        let mut counts = lock(&self.counts);
        let returned = self.returned.take(NO_CAP);
        let kept = returned.min(counts.jobs - counts.target);
        self.unused.put(returned - kept);
        (counts.jobs, counts.returns) = (counts.jobs - kept, counts.returns + u64::from(returned));
        kept > 0
    }

    pub fn wait_for_return(&self) -> io::Result<()> {
        self.returned.wait_for_one()
    }

    /// A client that outlives the build goes on with the tokens that it has.
    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// The jobserver of the build around this one. It is opened by name, since make closes its descriptors for most recipes.
pub struct OuterJobserver {
    folder: PathBuf,
    unused: TokenFifo,
    returned: TokenFifo,
    held: u32,
}

impl OuterJobserver {
    pub fn open() -> Option<Self> {
        let folder = PathBuf::from(env::var_os(JOBSERVER_VARIABLE).filter(|it| !it.is_empty())?);
        let [unused, returned] = FIFOS.map(|name| TokenFifo::open(&folder.join(name)).ok());
        Some(Self { folder, unused: unused?, returned: returned?, held: 0 })
    }

    pub fn has_ended(&self) -> bool {
        !self.folder.exists()
    }

    /// Returns how many it got.
    pub fn take(&mut self, most: u32) -> u32 {
        let taken = self.unused.take(most);
        self.held += taken;
        taken
    }

    pub fn keep_at_most(&mut self, tokens: u32) {
        self.returned.put(self.held.saturating_sub(tokens));
        self.held = self.held.min(tokens);
    }
}
