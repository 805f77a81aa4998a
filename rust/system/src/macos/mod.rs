//! macOS: sysctl and kqueue.

mod machine;
mod watcher;

pub use self::machine::{Machine, machine_id};
pub use self::watcher::{Watch, Watcher};
pub use crate::elsewhere::{Flag, MachineSensors, search_foreign};
