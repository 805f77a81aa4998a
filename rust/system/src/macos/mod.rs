//! macOS: sysctl and kqueue. What is said of the kernel here is from Apple's xnu sources and manual pages.
//!
//! It links no framework, since the helper of a command forks without an `exec`, which frameworks do not allow.

mod kqueue;
mod machine;
mod sensors;
mod watcher;

pub use self::machine::{Machine, machine_id, orca_machine_id, start_second};
pub use self::sensors::{cpu_time, memory, own_memory, process_table, total_memory};
pub use self::watcher::{Watch, Watcher};
pub use crate::elsewhere::{Flag, command_line, search_foreign};
