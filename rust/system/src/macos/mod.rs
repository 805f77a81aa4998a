//! macOS: sysctl and kqueue.

mod machine;
mod sensors;
mod watcher;

pub use self::machine::{Machine, machine_id};
pub use self::sensors::{memory, own_memory, process_table};
pub use self::watcher::{Watch, Watcher};
pub use crate::elsewhere::{Flag, search_foreign};
