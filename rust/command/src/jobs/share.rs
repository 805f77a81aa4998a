//! A share, and the numbers of jobs that are compared with it.

use std::env;

pub const UNLIMITED: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Share {
    pub jobs: u32,
    /// Cargo and nextest accept numbers that are relative to this.
    pub cores: u32,
}

impl Share {
    pub fn or_lower(self, asked: Option<u32>) -> u32 {
        asked.map_or(self.jobs, |asked| asked.min(self.jobs))
    }

    /// Returns `None` for text that is no number of jobs. Such text is left for the tool to judge.
    pub fn parse(self, text: &str) -> Option<u32> {
        match text.trim() {
            "default" | "num-cpus" => Some(self.cores),
            number => Some(self.resolve(number.parse().ok()?)),
        }
    }

    /// A negative number means so many fewer than the cores.
    pub fn resolve(self, number: i64) -> u32 {
        let jobs = if number < 0 { (i64::from(self.cores) + number).max(1) } else { number };
        jobs.try_into().unwrap_or(UNLIMITED)
    }

    pub fn in_variable(self, name: &str) -> Option<u32> {
        match self.parse(&env::var(name).ok()?)? {
            0 if name == "CTEST_PARALLEL_LEVEL" => Some(UNLIMITED),
            0 => None,
            jobs => Some(jobs),
        }
    }
}
