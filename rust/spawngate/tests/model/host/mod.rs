//! The seam as steps of the simulated machine, and the ways in which a test may break it.

mod folder;
mod port;
mod simulated;
mod storage;

pub use self::port::{Call, Flaw, Port, error_of};
pub use self::simulated::{POOLS, Simulated};
pub use self::storage::Disk;
