use std::path::PathBuf;

use spawngate_protocol::MAX_SLOTS;
use spawngate_system::IoError;

use crate::arguments::ArgumentError;
use crate::refusal::Refused;
use crate::sizes::size;

/// Why a call did nothing. All but the first three are mistakes of the caller's.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Refused(Box<Refused>),
    #[error("this gate on the pool {0:?} has been closed")]
    Closed(String),
    #[error(transparent)]
    Ledger(#[from] IoError),

    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error("{name} must be a path: {cause}")]
    NoPath { name: &'static str, cause: String },
    #[error("{0} must be a path without a NUL character")]
    NulInPath(&'static str),
    #[error("stale_after must be None or more than refresh ({0} s), or a healthy gate would be ignored")]
    StaleBeforeRefresh(f64),
    #[error(
        "directory {directory:?} already has a Gate.orca() of this process, and both would write {pid}.json; share that gate"
    )]
    SecondPlainWriter { directory: PathBuf, pid: u32 },
    #[error("weight must be a whole number from 1 to the cap of {limit}, not {weight}")]
    TooHeavy { weight: u32, limit: u32 },
    #[error("weight must be at most {count}, which is the number of items, not {weight}")]
    TooFewItems { weight: u32, count: u32 },
    #[error("items cannot be used in Orca's pool, whose entries have no place for them")]
    ItemsOfOrca,
    #[error(
        "memory must be at most {}, which is {} less the floor, not {}",
        size(*most),
        if *is_of_cgroup { "the cgroup's limit" } else { "all of the machine's" },
        size(*asked)
    )]
    TooLarge { asked: u64, most: u64, is_of_cgroup: bool },
    #[error(
        "group cannot be followed: pid {0} is in this program's own process group; start it with start_new_session=True"
    )]
    OwnGroup(u32),
    #[error("pid must be {first}, to which this slot is already tied, not {pid}")]
    AlreadyTied { first: u32, pid: u32 },
    #[error("pid {0} cannot be adopted: a gate holds at most {MAX_SLOTS} slots")]
    TooManySlots(u32),
}
