//! Linux: /proc, futexes, pidfds and inotify.

mod flag;
mod machine;
mod namespaces;
mod pid;
mod sensors;
mod stat;
mod text;
mod watcher;

pub use self::flag::Flag;
pub use self::machine::{Machine, machine_id, orca_machine_id};
pub use self::namespaces::search_foreign;
pub use self::pid::{own_pid, remember_pid};
pub use self::sensors::MachineSensors;
pub use self::stat::{command_line, cpu_time, start_second};
pub use self::watcher::{Watch, Watcher};
