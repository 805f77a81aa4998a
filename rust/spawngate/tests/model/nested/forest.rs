//! Trees of jobs, and what the manual says of them: what they take, and which are deadlocked. It reads no ledger.

use fastrand::Rng;

use crate::host::POOLS;

/// Bytes, and so few that the floor is 0.
pub const MEMORY: u64 = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Planned,
    /// The number says in which order the requests were made.
    Waiting(u32),
    /// With the part of its weight that it has borrowed.
    Running(u32),
    Ended,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub parent: Option<usize>,
    /// Its parent does not wait for it, and is not its parent in the process table.
    pub is_detached: bool,
    /// Or else a daemon, which ties its slot to a child.
    pub is_command: bool,
    pub pool: usize,
    pub weight: u32,
    /// 0 for none.
    pub memory: u64,
    /// By its own process, from the moment that it starts.
    pub uses: u64,
    pub stage: Stage,
}

#[derive(Debug)]
pub struct Forest {
    pub caps: [u32; POOLS.len()],
    /// Each comes after its parent.
    pub jobs: Vec<Job>,
}

impl Forest {
    pub fn random(random: &mut Rng) -> Self {
        let (caps, pools) = (POOLS.map(|_| random.u32(1..=4)), random.usize(1..=POOLS.len()));
        let (roots, with_memory) = (random.usize(1..=6), random.u8(..5));
        let mut forest = Self { caps, jobs: Vec::new() };
        for position in 0..roots + random.usize(2..=14) {
            let (parent, pool) =
                ((position >= roots).then(|| random.usize(..position)), random.usize(..pools));
            // Only `run` names its slot in the environment, which is all that a detached process has to go by.
            let can_detach =
                parent.is_some_and(|it| forest.path(it, true).all(|it| forest.jobs[it].is_command));
            let is_detached = can_detach && random.u8(..6) == 0;
            let most = if random.bool() { MEMORY / 3 } else { MEMORY };
            let memory = if random.u8(..4) < with_memory { random.u64(1..=most) } else { 0 };
            forest.jobs.push(Job {
                parent,
                is_detached,
                is_command: random.u8(..4) > 0,
                pool,
                weight: if random.bool() { 1 } else { random.u32(1..=caps[pool]) },
                memory,
                uses: random.u64(..=memory / 2),
                stage: Stage::Planned,
            });
        }
        forest
    }

    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.jobs.len()).filter(move |it| self.jobs[*it].parent == parent)
    }

    pub fn is_within_limits(&self) -> bool {
        let runs = |it: usize| matches!(self.jobs[it].stage, Stage::Running(_));
        (0..POOLS.len()).all(|pool| self.slots(pool, &runs) <= self.caps[pool])
            && self.memory(&runs) <= MEMORY
    }

    /// Whether it is the youngest of some waiters that are deadlocked, and would not be without any one of them.
    pub fn must_be_refused(&self, waiter: usize) -> bool {
        let Stage::Waiting(own) = self.jobs[waiter].stage else { return false };
        let is_older = |it: &usize| matches!(self.jobs[*it].stage, Stage::Waiting(made) if made < own);
        let older: Vec<_> = self.deadlocked().into_iter().filter(is_older).collect();
        (0..1 << older.len()).any(|chosen: u32| {
            let others = older.iter().enumerate().filter(|(bit, _)| chosen & (1 << bit) != 0);
            let cycle: Vec<_> = others.map(|(_, it)| *it).chain([waiter]).collect();
            let without = |gone: &usize| cycle.iter().copied().filter(|it| it != gone).collect();
            self.left_waiting(cycle.clone()) == cycle
                && cycle.iter().all(|gone| self.left_waiting(without(gone)).is_empty())
        })
    }

    /// The waiters that would never be served, in any order.
    pub fn deadlocked(&self) -> Vec<usize> {
        let waits = |it: &usize| matches!(self.jobs[*it].stage, Stage::Waiting(_));
        self.left_waiting((0..self.jobs.len()).filter(waits).collect())
    }

    /// Lets every slot end that can, serves a waiter that then fits, and so on.
    fn left_waiting(&self, mut waiters: Vec<usize>) -> Vec<usize> {
        while let Some(served) = waiters.iter().position(|it| self.fits_in_the_end(*it, &waiters)) {
            waiters.remove(served);
        }
        waiters
    }

    fn fits_in_the_end(&self, waiter: usize, waiters: &[usize]) -> bool {
        let stays = |slot: usize| waiters.iter().any(|it| self.path(*it, false).skip(1).any(|it| it == slot));
        let (counts, Job { pool, memory, .. }) = (|it| it == waiter || stays(it), &self.jobs[waiter]);
        self.slots(*pool, &counts) <= self.caps[*pool] && (*memory == 0 || self.memory(&counts) <= MEMORY)
    }

    /// A job, and then those that it was started by.
    fn path(&self, job: usize, past_detaching: bool) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(job), move |it| {
            self.jobs[*it].parent.filter(|_| past_detaching || !self.jobs[*it].is_detached)
        })
    }

    fn slots(&self, pool: usize, counts: &dyn Fn(usize) -> bool) -> u32 {
        let of_roots = self.children(None).map(|root| self.slots_below(root, pool, counts));
        of_roots.map(|(own, wanted)| own + wanted).sum()
    }

    /// What a tree takes from the pool, and what it wants to borrow from the slots above it. A waiter would borrow all.
    fn slots_below(&self, top: usize, pool: usize, counts: &dyn Fn(usize) -> bool) -> (u32, u32) {
        let below = self.children(Some(top)).map(|child| self.slots_below(child, pool, counts));
        let (own, wanted) = below.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let job = &self.jobs[top];
        if job.pool != pool || !counts(top) {
            return (own, wanted);
        }
        let borrowed = if let Stage::Running(borrowed) = job.stage { borrowed } else { job.weight };
        (own + job.weight - borrowed, borrowed + wanted.saturating_sub(job.weight))
    }

    fn memory(&self, counts: &dyn Fn(usize) -> bool) -> u64 {
        let is_top = |it: &usize| self.jobs[*it].parent.is_none() || self.jobs[*it].is_detached;
        (0..self.jobs.len()).filter(is_top).map(|top| self.memory_below(top, counts)).sum()
    }

    /// The most that a tree of processes may come to use.
    fn memory_below(&self, top: usize, counts: &dyn Fn(usize) -> bool) -> u64 {
        let attached = self.children(Some(top)).filter(|it| !self.jobs[*it].is_detached);
        let (below, job) = (attached.map(|child| self.memory_below(child, counts)).sum(), &self.jobs[top]);
        if counts(top) { job.memory.max(job.uses + below) } else { below }
    }
}
