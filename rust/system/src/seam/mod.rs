//! All that a gate asks of a machine. Each platform answers it, and so does the simulated machine of the tests.
//!
//! A call that is marked *slow* can take long on a healthy machine, and is never made under a gate's lock.

mod io_error;
mod ledgers;
mod machine;
mod storage;
mod threads;

pub(crate) use self::io_error::not_a_file;
pub use self::io_error::{IoError, is_busy};
pub use self::ledgers::{Directory, KEPT_FOR, Ledgers, Location, Notice, Version};
pub use self::machine::{Clock, Environment, Precision, Processes, Sensors};
pub use self::storage::{FileKind, Storage};
pub use self::threads::{Events, Job, Threads, Turn};

pub trait Host:
    Clock + Processes + Environment + Sensors + Ledgers + Storage + Threads + Clone + Send + Sync + 'static
{
}
